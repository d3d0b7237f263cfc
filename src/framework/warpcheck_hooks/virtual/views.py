"""Tensors of the CPU that share their bytes with tensors of the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from . import device

CPU = torch.device("cpu")
# Their numbers in c10::ScalarType. The device need not tell the other types apart.
FLOATS = {
    **{torch.float16: 5, torch.float32: 6, torch.float64: 7, torch.complex32: 8, torch.complex64: 9},
    **{torch.complex128: 10, torch.bfloat16: 15, torch.float8_e5m2: 23, torch.float8_e4m3fn: 24},
}


class View(NamedTuple):
    """Where a strided tensor lies. It does not keep the memory alive, just as a graph does not."""

    storage: int
    storage_size: int
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_conj: bool
    is_neg: bool

    def words(self, use: int) -> tuple[int, ...]:
        size, number = self.dtype.itemsize, FLOATS.get(self.dtype, 0)
        return self.storage + self.offset * size, use, size, number, len(self.shape), *self.shape, *self.strides


def view_of(tensor: torch.Tensor) -> View:
    storage = tensor.untyped_storage()
    place = tensor.storage_offset(), tensor.shape, tensor.stride()
    return View(storage.data_ptr(), storage.nbytes(), tensor.dtype, *place, tensor.is_conj(), tensor.is_neg())


class Compound(NamedTuple):
    """A sparse, nested or quantized tensor, as the dense ones that hold its bytes."""

    parts: list[Any]
    build: Callable[..., torch.Tensor]

    def assemble(self, convert: Callable[[Any], torch.Tensor]) -> torch.Tensor:
        return self.build(*map(convert, self.parts))


def is_compound(tensor: torch.Tensor) -> bool:
    return bool(tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized)


def sparse_parts(tensor: torch.Tensor) -> Compound:
    layout, shape, is_coalesced = tensor.layout, tensor.shape, tensor.is_sparse and tensor.is_coalesced()

    def build(*parts: torch.Tensor) -> torch.Tensor:
        options = {"dtype": parts[-1].dtype, "layout": layout, "device": parts[-1].device}
        if layout == torch.sparse_coo:
            return torch.ops.aten._sparse_coo_tensor_unsafe(*parts, shape, is_coalesced=is_coalesced, **options)
        return torch.ops.aten._sparse_compressed_tensor_unsafe(*parts, shape, **options)

    if layout == torch.sparse_coo:
        return Compound([tensor._indices(), tensor._values()], build)
    if layout in (torch.sparse_csr, torch.sparse_bsr):
        return Compound([tensor.crow_indices(), tensor.col_indices(), tensor.values()], build)
    return Compound([tensor.ccol_indices(), tensor.row_indices(), tensor.values()], build)


def nested_parts(tensor: torch.Tensor) -> Compound:
    shape = tensor._nested_tensor_size(), tensor._nested_tensor_strides(), tensor._nested_tensor_storage_offsets()
    buffer = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())
    return Compound([buffer], lambda part: torch._nested_view_from_buffer(part, *shape))


def quantized_parts(tensor: torch.Tensor) -> Compound:
    """Only for one scale and zero point."""
    options, place = (tensor.q_scale(), tensor.q_zero_point()), (tensor.storage_offset(), tensor.shape, tensor.stride())
    dtype, plain = tensor.dtype, {torch.quint8: torch.uint8, torch.qint8: torch.int8}.get(tensor.dtype, torch.int32)

    def build(part: torch.Tensor) -> torch.Tensor:
        made = torch._empty_affine_quantized(
            [0], scale=options[0], zero_point=options[1], dtype=dtype, device=part.device
        )
        return made.set_(part.untyped_storage(), part.storage_offset(), part.shape, part.stride())

    return Compound([torch.empty(0, dtype=plain, device=tensor.device).set_(tensor.untyped_storage(), *place)], build)


def compound_of(tensor: torch.Tensor, convert: Callable[[torch.Tensor], Any]) -> Compound:
    parts, build = (nested_parts if tensor.is_nested else quantized_parts if tensor.is_quantized else sparse_parts)(
        tensor
    )
    return Compound([*map(convert, parts)], build)


class OutsideMemoryError(RuntimeError):
    pass


class Aliases:
    """Those of one call. What shares a storage on the device shares one here, so PyTorch still refuses overlaps."""

    def __init__(self, copies: bool = False) -> None:
        self.storages: dict[tuple[int, int], torch.UntypedStorage] = {}
        self.copies = copies

    def storage(self, address: int, size: int) -> torch.UntypedStorage:
        if not size:
            return torch.UntypedStorage(0, device=CPU)
        if (address, size) not in self.storages:
            if not (data := device.find_bytes(address, size)):
                raise OutsideMemoryError("a tensor does not lie in live memory of the device")
            storage = torch._C._construct_storage_from_data_pointer(data, CPU, size)
            self.storages[address, size] = storage.clone() if self.copies else storage
        return self.storages[address, size]

    def __call__(self, view: View) -> torch.Tensor:
        alias = torch.empty(0, dtype=view.dtype, device=CPU)
        alias.set_(self.storage(view.storage, view.storage_size), view.offset, view.shape, view.strides)
        if view.is_conj:
            torch._C._set_conj(alias, True)
        if view.is_neg:
            torch._C._set_neg(alias, True)
        return alias


class PlainAliases(Aliases):
    """Copies that hold what nearly any operator takes: 0 for an integer, and else 1."""

    def __init__(self) -> None:
        super().__init__(copies=True)

    def __call__(self, view: View) -> torch.Tensor:
        return super().__call__(view).fill_(view.dtype.is_floating_point or view.dtype.is_complex)


def leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in leaves(item)] if type(value) in (list, tuple) else [value]


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    return type(value)(mapped(function, item) for item in value) if type(value) in (list, tuple) else function(value)


def views_in(value: Any) -> list[View]:
    parts = (part for leaf in leaves(value) for part in (leaf.parts if isinstance(leaf, Compound) else [leaf]))
    return [part for part in parts if isinstance(part, View)]
