"""Puts our kernels in the place of PyTorch's."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from ..library import unchecked
from . import backward, device, graphs, kernels, seeds, traits
from .operators import Operator

_kept: list[Any] = []  # registrations last as long as their library
_in_c: dict[str, int | None] = {}  # the kernels of cuda/torch/kernel.c that are yet to be described


def kernel_for(name: str) -> Callable[..., Any]:
    @functools.cache
    def operator() -> Operator:
        made = Operator(name)
        if kernel := _in_c.pop(name, None):
            kernels.describe(kernel, made)
        return made

    return lambda *positional, **named: operator()(positional, named)


def copy_kernel() -> Callable[..., Any]:
    """Plain copies stay the runtime's, which carry never-written bytes along. So do those to or from the host."""
    original, converting = torch.library.get_kernel("aten::copy_", "CUDA"), kernel_for("aten::copy_")

    def form(tensor: torch.Tensor) -> tuple[Any, ...]:
        return tensor.dtype, tensor.shape, tensor.is_conj(), tensor.is_neg(), tensor.is_contiguous()

    def is_plain(to: torch.Tensor, source: torch.Tensor) -> bool:
        return bool(to.is_contiguous() and form(to) == form(source))

    def copy(keys: Any, to: torch.Tensor, source: Any, non_blocking: bool = False) -> Any:
        with torch._C.DisableTorchFunction():
            if isinstance(source, torch.Tensor):
                if not (to.is_cuda and source.is_cuda) or is_plain(to, source):
                    return original.call_boxed(keys, to, source, non_blocking)
                source = source if source.device == to.device else source.contiguous().to(to.device)
        return converting(to, source)

    return copy


def replace_kernels() -> None:
    library = torch._C._dispatch_library("IMPL", "aten", "")
    _kept.append(library)
    names = {*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), *traits.GENERIC, *traits.WHOLE}
    replaced = ["aten::copy_"]
    for name in names:
        base, _, overload = name.partition(".")
        if not base.startswith("aten::") or base.removeprefix("aten::") in traits.KEPT:
            continue
        results = torch._C._get_schema(base, overload).returns
        if not any(each.alias_info and not each.alias_info.is_write for each in results):
            library.impl(name, "CUDA", kernel_for(name), False)
            replaced.append(name)
    library.impl("copy_", "CUDA", copy_kernel(), True)
    kernels.probe()
    device.note_shapes()
    _in_c.update({name: device.install(*name.encode().partition(b".")[::2]) for name in replaced})
    for key, wanted in (
        ("SparseCUDA", traits.SPARSE),
        ("SparseCsrCUDA", traits.SPARSE),
        ("NestedTensorCUDA", traits.NESTED),
        ("QuantizedCUDA", traits.QUANTIZED),
    ):
        for name in torch._C._dispatch_get_registrations_for_dispatch_key(key):
            if name.partition(".")[0].removeprefix("aten::").removesuffix("_") in wanted:
                library.impl(name, key, kernel_for(name), False)


def avoid_libraries() -> None:
    """PyTorch picks cuDNN and fused attention before it dispatches. Both stay off, whatever the program asks."""

    def ignore(_: bool) -> None:
        pass

    for switch in "cudnn_enabled", "sdp_use_flash", "sdp_use_mem_efficient", "sdp_use_cudnn", "sdp_use_math":
        getattr(torch._C, f"_set_{switch}")(switch == "sdp_use_math")
        setattr(torch._C, f"_set_{switch}", ignore)
    vars(type(torch.backends.cudnn))["enabled"].setter = ignore


def compute_on_cpu() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of kernels that are replaced
        replace_kernels()
    avoid_libraries()
    seeds.start()
    backward.stay_on_calling_thread()
    graphs.wrap_replay()
    graphs.wrap_capture_end()
    torch._C._cuda_sleep = lambda cycles: None  # a kernel that only takes time, which orders nothing
    unchecked(b"PyTorch's own kernels: its operators compute on the CPU, and random numbers differ from a card's")
