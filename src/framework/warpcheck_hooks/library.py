"""Our library in this process: the virtual device, or the one in front of a real GPU's driver."""

import ctypes
from ctypes import c_char_p, c_void_p
from typing import Any

from . import library_path

_library = ctypes.CDLL(library_path)
IS_VIRTUAL = hasattr(_library, "warpcheck_operator_submit")


def function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"warpcheck_{name}", _library))


def address(name: str) -> int | None:
    return ctypes.cast(_library[f"warpcheck_{name}"], c_void_p).value


unchecked = function("framework_unchecked", None, c_char_p)
failure = function("framework_failure", None, c_char_p)
