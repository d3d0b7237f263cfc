"""Tells cuda/torch/kernel.c, which serves the common calls, what it must know of PyTorch and of each operator."""

import ctypes
from typing import Any

import torch
from torch._C import DispatchKey

from . import device, traits
from .device import Kind
from .operators import Operator
from .views import CPU

KINDS = {
    **dict.fromkeys(["Tensor", "Optional[Tensor]"], Kind.TENSOR),
    **dict.fromkeys(["List[Tensor]", "Optional[List[Tensor]]"], Kind.TENSORS),
    "List[Optional[Tensor]]": Kind.INDICES,
    **dict.fromkeys(["Optional[Generator]", "Optional[Device]", "Device", "Storage"], Kind.IS_NONE),
}
NAMED_KINDS = {"training": Kind.TRAINING, "half_to_float": Kind.IS_FALSE, "input_dtype": Kind.IS_FIRST_TYPE}
_kept: list[Any] = []


def probe() -> None:
    """Lets the C side see whether PyTorch's structures are as it expects. Nothing here starts CUDA."""
    with torch.inference_mode(False), torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        tensor = torch.empty(1, device=CPU)
        on_cpu, dense = torch._C._dispatch_keys(tensor), torch._C.DispatchKeySet(DispatchKey.CPU)
        on_device = torch._C.DispatchKeySet(DispatchKey.CUDA)
        for key in DispatchKey.AutogradCUDA, DispatchKey.ADInplaceOrView, DispatchKey.AutocastCUDA:
            on_device = on_device | torch._C.DispatchKeySet(key)
        numbers = map(int, (DispatchKey.CPU, DispatchKey.CUDA, DispatchKey.AutocastCPU))
        keys = (ctypes.c_uint64 * 6)(*numbers, *(each.raw_repr() for each in (on_cpu, on_device, dense)))
        library = torch._C._dispatch_library("FRAGMENT", "warpcheck", "")
        library.define("probe(Tensor a, Tensor?[] b, bool c, int d) -> (Tensor, Tensor?[], bool, int)", "")
        library.impl("probe", "CPU", lambda *given: given, False)
        if device.probe(keys, tensor._cdata, torch._C._storage_address(tensor)):
            with torch._C._AutoDispatchBelowADInplaceOrView():
                handle = torch._C._dispatch_find_schema_or_throw("warpcheck::probe", "")
                torch._C._dispatch_call_boxed(handle, tensor, [None, tensor], True, 7)
        library.reset()


def is_served(operator: Operator) -> bool:
    """The others resize an argument, make the host wait, give tensors that are not dense, or have forms of ours."""
    name, parameters = operator.short_name, operator.schema.arguments
    has_veto = any(NAMED_KINDS.get(each.name) in (Kind.IS_FALSE, Kind.IS_FIRST_TYPE) for each in parameters)
    return not (
        any(
            each.is_out or (each.is_write and each.name != "self" and str(each.type) == "Tensor") for each in parameters
        )
        or (operator.synchronizes and name not in traits.INDEXING)
        or any(word in name for word in traits.NOT_DENSE_OR_RESIZING)
        or (operator.has_own_form and not has_veto)
    )


def describe(kernel: int, operator: Operator) -> None:
    if not is_served(operator):
        return
    parameters = [
        device.KernelParameter(
            KINDS.get(str(each.type)) or NAMED_KINDS.get(each.name, Kind.OTHER),
            operator.uses[each.name],
            each.name in operator.statistics,
        )
        for each in operator.schema.arguments
    ]
    results = operator.schema.returns
    operator.described = described = device.KernelTraits(
        operator.kept_name,
        (device.KernelParameter * len(parameters))(*parameters),
        len(parameters),
        len(results),
        sum(1 << index for index, each in enumerate(results) if KINDS.get(str(each.type)) == Kind.TENSORS),
        operator.mover is not None,
        operator.mover is not None and operator.mover.picks,
        operator.short_name != "copy_",
        operator.widens,
        operator.is_random,
    )
    _kept.append(described)
    device.describe(kernel, described)
