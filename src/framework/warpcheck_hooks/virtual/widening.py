"""A card computes with 16-bit floats as with 32-bit ones. Where the CPU's kernel does not, it gets wide copies."""

from collections.abc import Callable
from typing import Any

import torch

from .views import leaves, mapped

WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}

# On a card these keep their statistics wide. The numbers are the positions of those among the results.
KEPT_WIDE = {"native_layer_norm": (1, 2), "native_layer_norm_backward": ()}

# Parts of the names of those that a card, too, has only for wide types.
ONLY_WIDE = "linalg", "cholesky", "lu_", "triangular", "qr", "dist"


def is_for_want_of_type(error: Exception) -> bool:
    return any(words in str(error) for words in ("not implemented for", "support tensors of type"))


def is_narrow(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in WIDER


def can_help(name: str, error: Exception, arguments: dict[str, Any]) -> bool:
    return is_for_want_of_type(error) and bool(narrow_type(arguments)) and not any(part in name for part in ONLY_WIDE)


def narrow_type(arguments: dict[str, Any]) -> torch.dtype | None:
    return next((each.dtype.to_real() for each in leaves([*arguments.values()]) if is_narrow(each)), None)


def apply(name: str, form: Callable[..., Any], arguments: dict[str, Any], written: list[str]) -> Any:
    if not (real := narrow_type(arguments)):
        return form(**arguments)
    wide = {
        key: mapped(lambda each: each.to(WIDER[each.dtype]) if is_narrow(each) else each, value)
        for key, value in arguments.items()
    }
    result = form(**wide)
    given_back = {}
    for key in written:
        for tensor, computed in zip(leaves(arguments.get(key)), leaves(wide.get(key)), strict=True):
            if computed is not tensor:
                (tensor if tensor.shape == computed.shape else tensor.resize_(computed.shape)).copy_(computed)
            given_back[id(computed)] = tensor
    given_back |= {id(result[position]): result[position] for position in KEPT_WIDE.get(name, ())}
    narrower = {torch.float32: real, torch.complex64: torch.complex32}

    def narrowed(value: Any) -> Any:
        if id(value) in given_back or not isinstance(value, torch.Tensor):
            return given_back.get(id(value), value)
        return value.to(narrower.get(value.dtype, value.dtype))

    return mapped(narrowed, result)
