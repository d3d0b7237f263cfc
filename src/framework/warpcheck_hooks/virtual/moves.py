"""Finds where an operator that only moves elements has put each, by running it again on their addresses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..library import unchecked
from .views import CPU, View, mapped, views_in

SIZE_SHIFT, FROM_CONSTANT, FROM_ARITHMETIC = 56, 0, 1  # as in cuda/torch/moves.h
MAX_ELEMENTS = 1 << 25


class Mover(NamedTuple):
    data: set[str]  # the parameters whose elements it moves; the others choose them
    picks: bool  # a card touches only the elements that it moves


def movers(names: str, data: str, picks: bool) -> dict[str, Mover]:
    return dict.fromkeys(names.split(), Mover({*data.split()}, picks))


MOVERS = {
    **movers("copy_", "self src", False),
    **movers("cat", "tensors", False),
    **movers("flip roll tril tril_ triu triu_", "self", False),
    **movers("where", "self other", False),
    **movers("masked_fill_ masked_scatter_", "self value source", False),
    **movers("index index_select gather take masked_select", "self", True),
    **movers("index_copy index_fill scatter", "self source src value", False),
    **movers("_index_put_impl_ index_copy_ index_fill_ put_ scatter_", "self values source src value", True),
    **movers("index_add_ scatter_add_ scatter_reduce_", "self source src", True),
}


def addresses(view: View) -> torch.Tensor:
    size = view.dtype.itemsize
    total = torch.full(
        view.shape, view.storage + view.offset * size + (size << SIZE_SHIFT), dtype=torch.long, device=CPU
    )
    for axis, (count, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        total += (torch.arange(count, device=CPU) * (stride * size)).view(-1, *[1] * (len(view.shape) - axis - 1))
    return total


def accumulates(name: str, arguments: dict[str, Any]) -> bool:
    return "add" in name or bool(arguments.get("accumulate") or arguments.get("reduce"))


def trace(
    name: str, form: Callable[..., Any], views: dict[str, Any], arguments: dict[str, Any], target: View
) -> tuple[torch.Tensor, torch.Tensor] | None:
    """Gives the elements of `target` that were written, and where each came from. `arguments` are on the CPU."""
    data, sums = MOVERS[name].data & views.keys(), accumulates(name, arguments)
    if sums and not name.endswith("_"):
        return None
    if max(torch.Size(view.shape).numel() for view in (target, *views_in([*views.values()]))) > MAX_ELEMENTS:
        unchecked(b"single elements in PyTorch's indexing and copying of very large tensors, which count whole")
        return None

    def stand_in(parameter: str, value: Any) -> Any:
        filler = int(parameter != "self") if sums else FROM_CONSTANT
        if isinstance(value, View) and not sums:
            return addresses(value)
        return torch.full(value.shape, filler, dtype=torch.long, device=CPU) if hasattr(value, "shape") else filler

    given = arguments | {each: mapped(lambda value: stand_in(each, value), views[each]) for each in data}  # noqa: B023
    if "out" in given:
        given["out"] = torch.empty(0, dtype=torch.long, device=CPU)
    if "reduce" in given:
        given["reduce"] = "sum" if "reduce" in name else "add"
    if "alpha" in given:
        given["alpha"] = 1
    to, source = addresses(target).flatten(), form(**given).flatten()
    is_written = source != (0 if sums else to)
    return to[is_written], torch.where(source != 0, FROM_ARITHMETIC, 0)[is_written] if sums else source[is_written]
