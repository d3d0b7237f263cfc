"""CuPy: each array gets bounds of its own, and kernels are chosen or built so that they have PTX."""

import functools
from collections.abc import Callable
from ctypes import POINTER, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import cupy

from . import library

if library.IS_VIRTUAL:
    _allocate = library.function("array_allocate", c_int, c_size_t, c_int, c_void_p, POINTER(c_uint64))
    _free = library.function("tensor_free", None, c_uint64)
else:
    _padded = library.function("pool_padded", c_size_t, c_size_t)
    _note = library.function("pool_note", None, c_uint64, c_size_t)


class Owner:
    """An allocation of the virtual device. The pool's block is unused, but keeps the pool's counts and limit true."""

    def __init__(self, size: int, block: Any) -> None:
        self.block, self.address, self.free = block, c_uint64(), _free
        if result := _allocate(size, block.device_id, cupy.cuda.get_current_stream().ptr, self.address):
            raise cupy.cuda.runtime.CUDARuntimeError(result)

    def __del__(self) -> None:
        self.free(self.address)


def allocate(pool: Any, size: int) -> Any:
    if not size:
        return pool.malloc(size)
    if not library.IS_VIRTUAL:
        block = pool.malloc(_padded(size))
        _note(block.ptr, size)
        return block
    owner = Owner(size, pool.malloc(size))
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(owner.address.value, size, owner, owner.block.device_id), 0)


def holds_device_memory(pool: Any) -> bool:
    block = pool.malloc(1)
    return bool(cupy.cuda.runtime.pointerGetAttributes(block.ptr).type == cupy.cuda.runtime.memoryTypeDevice)


def with_bounds(allocator: Callable[[int], Any] | None) -> Callable[[int], Any] | None:
    pool = getattr(allocator, "__self__", None)
    if type(pool) is cupy.cuda.MemoryPool and (
        not library.IS_VIRTUAL or pool is cupy.get_default_memory_pool() or holds_device_memory(pool)
    ):
        return functools.partial(allocate, pool)
    is_exact = allocator in (None, cupy.cuda.malloc_managed, cupy.cuda.malloc_async)
    if not (is_exact or type(pool) is cupy.cuda.MemoryAsyncPool or getattr(allocator, "func", None) is allocate):
        library.unchecked(b"the bounds and lifetimes of single arrays, which the program's allocator for CuPy may hide")
    return allocator


def hook_allocators() -> None:
    for_process, for_thread = cupy.cuda.set_allocator, cupy.cuda.memory._set_thread_local_allocator
    cupy.cuda.set_allocator = cupy.cuda.memory.set_allocator = lambda allocator=None: for_process(
        with_bounds(allocator)
    )
    cupy.cuda.memory._set_thread_local_allocator = lambda allocator: for_thread(with_bounds(allocator))
    cupy.cuda.set_allocator(cupy.cuda.get_allocator())


def avoid_precompiled_kernels() -> None:
    """They have no PTX, and CuPy would ignore the failed launch. Its own kernels give the same results."""
    for kind in "routine", "reduction", "elementwise":
        name = f"set_{kind}_accelerators"
        getattr(cupy._core._accelerator, name)([])
        for module in cupy._core, cupy._core._accelerator:
            setattr(module, name, lambda _: None)


def keep_ptx() -> None:
    """A driver compiles only the PTX of a toolkit that is no newer than itself."""
    try:
        major, minor = cupy.cuda.nvrtc.getVersion()
        is_known = 1000 * major + 10 * minor <= cupy.cuda.runtime.driverGetVersion()
    except (OSError, RuntimeError):  # the program meets the same error, if it ever compiles
        return
    cupy.cuda.compiler._use_ptx |= is_known


def start() -> None:
    hook_allocators()
    (avoid_precompiled_kernels if library.IS_VIRTUAL else keep_ptx)()
