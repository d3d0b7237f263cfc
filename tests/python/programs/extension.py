"""As mistakes.py, in a C++ extension that PyTorch builds with its default flags. The argument is its folder."""

import sys
from pathlib import Path

import torch
from scenarios import run
from torch.utils.cpp_extension import load

FIXED = "--fixed" in sys.argv
SOURCES = [str(Path(__file__).with_name(name)) for name in ("extension.cpp", "kernels.cu")]
load("tested", SOURCES, extra_cuda_cflags=["-lineinfo"], build_directory=sys.argv[1], is_python_module=False)


def try_operators_and_a_kernel():
    assert torch.ops.tested.twice_next(torch.arange(3.0, device="cuda"), 3, True).tolist() == [2, 4, 6]


def try_kernel_that_overruns():
    torch.ops.tested.twice_next(torch.ones(3, device="cuda"), 3 if FIXED else 4, True)  # finds out-of-bounds


def try_launch_on_the_default_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        out = torch.ops.tested.twice_next(torch.ones(3, device="cuda"), 3, FIXED)  # finds stream-race
        torch.cuda.synchronize()
    assert out.tolist() == [4] * 3


run(globals())
