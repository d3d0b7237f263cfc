"""JAX: it finds the virtual device, keeps the PTX of its kernels, and gives each array an allocation of its own."""

import mmap
import os
import sys
from pathlib import Path

from . import library

KEEP_PTX = "xla_gpu_generate_line_info=true"
ON_VIRTUAL_DEVICE = [
    "xla_gpu_autotune_level=0",  # timing one kernel against another says nothing on a processor
    "xla_gpu_enable_triton_gemm=false",  # cuBLAS is quicker here, and exact
    "xla_gpu_enable_pdl=false",  # XLA's early launches draw a warning that the user cannot act on
    "xla_disable_hlo_passes=conv-rewriter",  # XLA then writes a kernel for a convolution, and needs no cuDNN
]


def known_to_xla(flags: list[str]) -> list[str]:
    """XLA ends the process at a flag that it does not know, and has no way to list them."""
    plugins = (Path(folder).glob("xla_cuda*/xla_cuda_plugin.so") for folder in sys.modules["jax_plugins"].__path__)
    for path in (path for found in plugins for path in found):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
            flags = [flag for flag in flags if code.find(flag.partition("=")[0].encode() + b"\0") >= 0]
    return flags


def start() -> None:
    own = os.environ.get("XLA_FLAGS", "").strip()
    if not own or own.startswith("--"):  # else it names a file
        flags = known_to_xla([KEEP_PTX, *ON_VIRTUAL_DEVICE] if library.IS_VIRTUAL else [KEEP_PTX])
        os.environ["XLA_FLAGS"] = " ".join([*(f"--{flag}" for flag in flags if flag.partition("=")[0] not in own), own])
    if library.IS_VIRTUAL:
        sys.modules["jax._src.hardware_utils"].has_visible_nvidia_gpu = lambda: True  # type: ignore[attr-defined]
        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"  # it asks CUPTI, which needs a card
        os.environ.setdefault("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async")
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR", "").lower() != "cuda_async":
        library.unchecked(
            b"the bounds and lifetimes of JAX's arrays; XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async shows them"
        )
