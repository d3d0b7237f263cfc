"""Run by test_pytest_plugin.py. Each test whose name has `bad` in it must fail, and no other."""

import ctypes
import subprocess
import sys

import pytest

PTX = b""".version 8.0
.target sm_80
.address_size 64
.entry poke(.param .u64 at) { .reg .u64 a; ld.param.u64 a, [at]; st.global.u32 [a], 1; ret; }
"""


def poke(offset):
    """Leaves the kernel running."""
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, kernel, memory = (ctypes.c_void_p() for _ in range(4))
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuModuleLoadData(ctypes.byref(module), PTX)
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"poke")
    cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(16))
    at = ctypes.c_uint64(memory.value + offset)
    assert not cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(at)), None)
    return cuda


@pytest.mark.parametrize("offset", [0, 16, 4, 16, 8], ids=["first", "bad", "between", "bad-again", "last"])
def test_poke(offset):
    poke(offset)


def test_bad_child():
    subprocess.run([sys.executable, __file__], check=True)


def test_bad_with_its_own_failure():
    poke(16)
    raise ValueError("the test's own")


def test_plain():
    assert "PYTEST_PLUGINS" not in subprocess.check_output(["env"], text=True)


if __name__ == "__main__":
    poke(16).cuCtxSynchronize()
