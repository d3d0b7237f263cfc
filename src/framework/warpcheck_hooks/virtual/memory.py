"""Plugs in the allocator of ../allocator.h, and answers what PyTorch would ask of its own."""

import ctypes
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .. import library
from . import device

FIELDS = "current", "peak", "allocated", "freed"  # of a TorchCount
BYTES = "allocated_bytes", "active_bytes", "requested_bytes", "reserved_bytes"
TENSORS = "allocation", "active", "segment"
EVENTS = "num_alloc_retries", "num_ooms", "num_sync_all_streams", "num_device_alloc", "num_device_free"


def usage(index: int) -> Any:
    if not (address := device.usage(index)):
        raise RuntimeError(f"Invalid device argument {index}")
    return (ctypes.c_uint64 * len(FIELDS) * 2).from_address(address)


def statistics(index: int) -> dict[str, Any]:
    sizes, tensors, nothing = (dict(zip(FIELDS, each, strict=True)) for each in (*usage(index), [0] * len(FIELDS)))
    counts = dict.fromkeys(BYTES, sizes) | dict.fromkeys(TENSORS, tensors)
    counts |= dict.fromkeys(["inactive_split", "inactive_split_bytes"], nothing)
    return {
        **{name: {"all": count, "large_pool": count, "small_pool": nothing} for name, count in counts.items()},
        **dict.fromkeys(["oversize_allocations", "oversize_segments"], nothing),
        **dict.fromkeys(EVENTS, 0),
    }


def reset_peaks(index: int) -> None:
    for count in usage(index):
        count[1] = count[0]


def reset_totals(index: int) -> None:
    for count in usage(index):
        count[2] = count[3] = 0


def refusal(feature: str) -> Callable[..., NoReturn]:
    name = device.keep_name(feature.encode())
    why = "it needs PyTorch's caching allocator; PYTORCH_ALLOC_CONF=backend:native keeps that"

    def refuse(*_: Any) -> NoReturn:
        device.unsupported(name, why.encode())
        raise NotImplementedError(f"warpcheck cannot run {feature}: {why}")

    return refuse


class MemPool:
    """Stands in for torch.cuda.MemPool. It keeps what captures allocate in it, as the pool of a graph does."""

    def __init__(self, allocator: Any = None, *_: Any, **__: Any) -> None:
        if allocator is not None:
            library.unchecked(b"the allocator of a MemPool, which is not called")
        self.id, self.index = torch.cuda.graph_pool_handle(), torch.cuda.current_device()
        self.allocator, self.allocator_device, self.release = allocator, None, torch._C._cuda_releasePool
        torch._C._cuda_beginAllocateCurrentThreadToPool(self.index, self.id)
        torch._C._cuda_endAllocateToPool(self.index, self.id)

    def __del__(self) -> None:
        self.release(self.index, self.id)

    def use_count(self) -> int:
        return int(device.pool_users(self.index, *self.id))

    def snapshot(self, *_: Any, **__: Any) -> Any:
        return torch.cuda.memory_snapshot()


def serve_graph_trees() -> None:
    """mode="reduce-overhead" saves and restores which blocks of a pool are free. Ours never uses one again."""
    delete = torch._C._cuda_cudaCachingAllocator_raw_delete

    def keeping(step: Callable[..., None], keeps: bool) -> Callable[..., None]:
        """It also allocates a graph's inputs in the pool before the capture, and drops them."""

        def wrapped(*given: Any) -> None:
            step(*given)
            device.keep_in_pool(keeps)

        return wrapped

    torch._C._cuda_beginAllocateCurrentThreadToPool = keeping(torch._C._cuda_beginAllocateCurrentThreadToPool, True)
    torch._C._cuda_endAllocateToPool = keeping(torch._C._cuda_endAllocateToPool, False)
    torch._C._cuda_getCheckpointState = torch._C._cuda_setCheckpointPoolState = lambda *_: True
    torch._C._cuda_checkPoolLiveAllocations = lambda *_: True
    torch._C._cuda_isHistoryEnabled = lambda: False
    torch._C._cuda_cudaCachingAllocator_raw_delete = lambda at: None if device.is_kept_by_pool(at) else delete(at)


def plug_in() -> None:
    allocator = torch._C._cuda_customAllocator(library.address("tensor_allocate"), library.address("tensor_free"))
    allocator.set_record_stream_fn(library.address("tensor_record_stream"))
    allocator.set_begin_allocate_to_pool(library.address("tensor_begin_pool"))
    allocator.set_release_pool(library.address("tensor_release_pool"))
    torch._C._cuda_changeCurrentAllocator(allocator)
    torch._C._cuda_memoryStats = torch._C._accelerator_getDeviceStats = statistics
    torch._C._cuda_resetPeakMemoryStats = torch._C._accelerator_resetPeakStats = reset_peaks
    torch._C._cuda_resetAccumulatedMemoryStats = torch._C._accelerator_resetAccumulatedStats = reset_totals
    torch._C._accelerator_isAllocatorInitialized = torch.cuda.is_initialized
    serve_graph_trees()
    torch.cuda.MemPool = torch.cuda.memory.MemPool = MemPool
    torch._C._cuda_memorySnapshot = refusal("torch.cuda.memory_snapshot")
    torch.UntypedStorage._share_cuda_ = refusal("sharing a tensor with another process")
