"""The functions of ../operator.h and ../allocator.h."""

import ctypes
import os
import sys
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

LIBRARIES = os.path.dirname(os.path.dirname(__file__))
READ, WRITTEN = 1, 2
MAX_FRAMES = 100
Replay = ctypes.CFUNCTYPE(None, c_uint64, c_void_p, c_size_t)

_library = ctypes.CDLL(os.path.join(LIBRARIES, "libwarpcheck.so"))


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"warpcheck_{name}", _library))


def address(name: str) -> int | None:
    return ctypes.cast(_library[f"warpcheck_{name}"], c_void_p).value


keep_name = _function("operator_name", c_void_p, c_char_p)
wait = _function("operator_wait", c_int, c_void_p, c_void_p, ctypes.POINTER(c_bool))
find_bytes = _function("operator_bytes", c_void_p, c_uint64, c_uint64)
submit = _function("operator_submit", c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, c_uint64)
unsupported = _function("operator_unsupported", None, c_void_p, c_char_p)
unchecked = _function("torch_unchecked", None, c_char_p)
failure = _function("torch_failure", None, c_char_p)
on_failure = _function("tensor_on_failure", None, c_void_p)
usage = _function("tensor_usage", c_void_p, c_int)
lend_stack = _function("torch_lend_stack", c_void_p, c_void_p)


class LentStack:
    """Describes this thread's frames once for all the calls within, which is much quicker than Python's own way."""

    def __enter__(self) -> None:
        lines = ["\n"]
        frame = sys._getframe(1).f_back
        while frame:
            lines.append(f'  File "{frame.f_code.co_filename}", line {frame.f_lineno} in {frame.f_code.co_name}\n')
            frame = frame.f_back
        self.text = "".join(lines[:MAX_FRAMES]).encode("ascii", "backslashreplace")
        self.outer = lend_stack(self.text)

    def __exit__(self, *_: object) -> None:
        lend_stack(self.outer)
