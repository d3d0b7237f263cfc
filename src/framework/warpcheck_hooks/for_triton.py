"""Triton: its kernels come with their own PTX, and findings name their tensors. Nothing on disk differs for that."""

import ctypes
import os
import re
import sys
import types
from collections.abc import Callable, Sequence
from ctypes import c_char, c_char_p, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from . import library, library_path

MAX_RANK, NAME_BYTES = 8, 40
MAX_NOTED, STEADY_LAUNCHES = 256, 32


class TensorView(ctypes.Structure):
    """As in model/tensor_note.h."""

    _fields_ = (
        *((name, c_char * NAME_BYTES) for name in ("name", "dtype")),
        *((name, c_int64) for name in ("element_size", "rank", "offset")),
        *((name, c_int64 * MAX_RANK) for name in ("sizes", "strides")),
    )


Take = ctypes.CFUNCTYPE(None, c_void_p, c_size_t)
load = library.function("triton_load", None, c_char_p, c_char_p, c_size_t, c_char_p, Take)
note_argument = library.function("triton_note_argument", None, c_uint64, c_uint64, c_char_p, c_void_p)


def with_true_lines(ptx: str, source_ir: str) -> str:
    """Newer Tritons move a load down to a line where its column is free, so that each load has a place of its own."""
    lines_of: dict[str, set[int]] = {}
    for line, column in re.findall(r'":(\d+):(\d+)\)', source_ir):
        lines_of.setdefault(column, set()).add(int(line))

    def restore(loc: re.Match[str]) -> str:
        start, line, column = loc.groups()
        true_line = max((each for each in lines_of.get(column, ()) if each <= int(line)), default=int(line))
        return f"{start}{true_line} {column}"

    return re.sub(r"(\.loc\s+\d+ )(\d+) (\d+)", restore, ptx)


def with_true_file(ptx: str, kernel: Any) -> str:
    """Triton's cache does not go by a function's file, so a script that was copied or moved gets its old name."""
    try:
        path = kernel.src.fn.fn.__code__.co_filename
    except AttributeError:  # it was compiled from an IR
        return ptx
    compiled = re.search(r'^#loc = loc\("(.*)":\d+:\d+\)$', kernel.asm.get("ttir", ""), re.MULTILINE)
    if not compiled or compiled[1] == path or not path.isascii() or re.search(r'["\\]', path):
        return ptx
    return re.sub(rf'(\.file\s+\d+ "){re.escape(compiled[1])}"', lambda file: f'{file[1]}{path}"', ptx)


def carry_ptx(kernel_class: Any) -> None:
    """The copy that ptxas leaves in a cubin has no columns, and its lines follow the machine code's order."""
    init_handles = kernel_class._init_handles

    def init_with_ptx(kernel: Any) -> None:
        if kernel.module is not None:
            return
        cubin = kernel.kernel

        def take(address: int, size: int) -> None:
            kernel.kernel = ctypes.string_at(address, size)

        ptx = with_true_lines(kernel.asm.get("ptx", ""), kernel.asm.get("ttir", "") + kernel.asm.get("ttgir", ""))
        load(kernel.name.encode(), cubin, len(cubin), os.fsencode(with_true_file(ptx, kernel)), Take(take))
        try:
            init_handles(kernel)
        finally:
            kernel.kernel = cubin

    kernel_class._init_handles = init_with_ptx


class ArgumentNotes:
    """Tells the library of one kernel's tensors. A launch that repeats the last one's shapes only moves them."""

    def __init__(self, kernel: Any, arguments: Sequence[Any]) -> None:
        names = getattr(getattr(kernel.src, "fn", None), "arg_names", ())
        tensor_class = getattr(sys.modules.get("torch"), "Tensor", ())
        self.kernel = kernel.name.encode()
        self.tensors: list[tuple[int, bool, TensorView, list[Any]]] = [
            (index, not isinstance(argument, tensor_class), TensorView(name.encode()[: NAME_BYTES - 1]), [None])
            for index, (name, argument) in enumerate(zip(names, arguments, strict=False))
            if isinstance(argument, tensor_class) or isinstance(getattr(argument, "base", None), tensor_class)
        ]
        self.tensor_class = tensor_class
        self.indices = [index for index, *_ in self.tensors]
        self.repeats = 0  # in a row
        self.noted: set[tuple[Any, ...]] = set()

    def is_repeat(self, grid: Any, arguments: Sequence[Any]) -> bool:
        """On a card the notes cost as much as the launch, and a loop's tensors come back to the same addresses."""
        try:
            key = *grid, *[arguments[index].data_ptr() for index in self.indices]
            if key in self.noted:
                return True
        except (AttributeError, TypeError, RuntimeError):  # a descriptor, or a tensor with no storage
            return False
        if len(self.noted) == MAX_NOTED:
            self.noted.clear()
        self.noted.add(key)
        return False

    def note(self, arguments: Sequence[Any]) -> None:
        for index, is_wrapped, view, latest in reversed(self.tensors):
            tensor = getattr(arguments[index], "base", None) if is_wrapped else arguments[index]
            if not isinstance(tensor, self.tensor_class) or tensor.is_nested:
                continue
            form = tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
            if form != latest[0]:
                latest[0] = form
                view.dtype = str(tensor.dtype).removeprefix("torch.").encode()
                view.element_size, view.rank, view.offset = tensor.element_size(), tensor.dim(), form[2]
                view.sizes, view.strides = tuple(form[0][:MAX_RANK]), form[1][:MAX_RANK]
            storage = tensor.untyped_storage()
            note_argument(storage.data_ptr(), storage.nbytes(), self.kernel, ctypes.addressof(view))


def note_tensors(kernel_class: Any) -> None:
    launch_metadata = kernel_class.launch_metadata

    def noting(kernel: Any, grid: Any, stream: Any, *arguments: Any) -> Any:
        if not (notes := vars(kernel).get("warpcheck_notes")):
            notes = kernel.warpcheck_notes = ArgumentNotes(kernel, arguments)
        notes.repeats = 0 if library.IS_VIRTUAL or not notes.is_repeat(grid, arguments) else notes.repeats + 1
        if not notes.repeats:
            notes.note(arguments)
        elif notes.repeats == STEADY_LAUNCHES:
            kernel.launch_metadata = types.MethodType(launch_metadata, kernel)  # even this call slows a small step
        return launch_metadata(kernel, grid, stream, *arguments)

    kernel_class.launch_metadata = noting


def run_once(call: Callable[[], Any], quantiles: Sequence[float] | None = None, **_: Any) -> float | list[float]:
    call()
    return [1.0] * len(quantiles) if quantiles else 1.0


def tune_without_timing() -> None:
    """Times here say nothing of a card. Each configuration is checked once, the first wins, and that is not stored."""
    from triton.backends.nvidia.driver import CudaDriver
    from triton.runtime.autotuner import Autotuner

    def skip_disk(_tuner: Any, _key: Any, _configs: Any, benchmark: Callable[[], None]) -> bool:
        benchmark()
        return False

    CudaDriver.get_benchmarker = lambda _: run_once
    CudaDriver.get_empty_cache_for_benchmark = lambda _: sys.modules["torch"].empty(1, device="cuda")
    Autotuner.check_disk_cache = skip_disk


def start() -> None:
    from triton.compiler import CompiledKernel

    carry_ptx(CompiledKernel)
    note_tensors(CompiledKernel)
    if library.IS_VIRTUAL:
        os.environ.setdefault("TRITON_LIBCUDA_PATH", os.path.dirname(library_path))
        tune_without_timing()
