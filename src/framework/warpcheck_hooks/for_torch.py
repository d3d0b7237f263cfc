"""PyTorch: each tensor gets bounds of its own, and on the virtual device the operators compute on the CPU."""

import ctypes
import functools
import importlib
import os
from typing import Any

import torch

from . import library

OLDEST = "2.9"
CURRENT_ALLOCATOR = "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
HIDDEN = b"the bounds and lifetimes of single tensors, which "


def list_users_allocator(current: ctypes.c_void_p, original: int | None) -> None:
    change = torch._C._cuda_changeCurrentAllocator

    def listing(allocator: Any) -> None:
        if not torch.cuda.is_initialized():
            current.value = original  # PyTorch would refuse to replace ours, which counts as in use
        change(allocator)
        library.unchecked(HIDDEN + b"the program's own allocator may hide")

    torch._C._cuda_changeCurrentAllocator = listing


def watch_caching_allocator() -> None:
    """On a card it stays, so that all that depends on it works. The other two ways allocate each tensor by itself."""
    caches = os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") == "0"
    watch = library.function("torch_watch_allocator", ctypes.c_bool)
    if caches and torch.cuda.get_allocator_backend() != "cudaMallocAsync" and not watch():
        library.unchecked(HIDDEN + b"PyTorch's caching allocator hides")


def start_virtual() -> None:
    from .virtual import memory, setup

    if not any("backend" in os.environ.get(name, "") for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")):
        memory.plug_in()
    elif torch.cuda.get_allocator_backend() != "cudaMallocAsync":
        library.unchecked(HIDDEN + b"PyTorch's caching allocator hides")
    # What Inductor compiles and tunes for the virtual device must not be taken from its cache for a card.
    importlib.import_module("torch.compiler.config").cache_key_tag += "warpcheck"  # type: ignore[attr-defined]
    if os.environ.get("WARPCHECK_TORCH_KERNELS"):
        os.environ.setdefault("DISABLE_ADDMM_CUDA_LT", "1")
        os.environ.setdefault("USE_PYTORCH_KERNEL_CACHE", "0")  # what other runs left there has no PTX
        setup.avoid_libraries()
    else:
        setup.compute_on_cpu()


def follow_backward_passes() -> None:
    """Autograd's threads have no frames of the program's, so findings there are placed at the call that waits."""
    run = torch.autograd.graph._engine_run_backward
    begin, end = (library.function(f"torch_{step}_backward", None) for step in ("begin", "end"))

    @functools.wraps(run)
    def followed(*positional: Any, **named: Any) -> Any:
        begin()
        try:
            return run(*positional, **named)
        finally:
            end()

    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = followed


def start() -> None:
    if torch.__version__ < OLDEST:
        library.unchecked(f"PyTorch's own operators, and single tensors, before its version {OLDEST}".encode())
        return
    libtorch = ctypes.CDLL(torch._C.__file__)
    library.function("torch_open", None, ctypes.c_void_p)(libtorch._handle)
    current = ctypes.c_void_p.in_dll(libtorch, CURRENT_ALLOCATOR)
    original = current.value
    (start_virtual if library.IS_VIRTUAL else watch_caching_allocator)()
    list_users_allocator(current, original)
    follow_backward_passes()
