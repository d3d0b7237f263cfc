"""Runs many scenarios in one process, since importing torch is slow."""

import ctypes
import os
import traceback

import torch


def twice(source, out, count=None, stream=None, kernel=0):
    """Launches a kernel of kernels.cu, by default on the current stream."""
    stream = stream or torch.cuda.current_stream()
    pointers = (ctypes.c_void_p(each) for each in (source.data_ptr(), out.data_ptr(), stream.cuda_stream))
    ctypes.CDLL(os.environ["KERNELS"]).launch(*pointers, count or len(out), out.stride(0), kernel)
    return out


def run(names, repeats=1):
    for name, scenario in list(names.items()):
        if name.startswith("try_"):
            try:
                for _ in range(repeats):
                    scenario()
                torch.cuda.synchronize()
                print(name, "ok", flush=True)
            except Exception:
                print(name, "failed", traceback.format_exc(), flush=True)
