"""The functions of cuda/torch/operator.h and allocator.h."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p

from ..library import function

READ, WRITTEN = 1, 2
Replay = ctypes.CFUNCTYPE(None, c_uint64, c_void_p, c_size_t)

keep_name = function("operator_name", c_void_p, c_char_p)
wait = function("operator_wait", c_int, c_void_p, c_void_p, ctypes.POINTER(c_bool))
find_bytes = function("operator_bytes", c_void_p, c_uint64, c_uint64)
submit = function("operator_submit", c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, c_uint64)
unsupported = function("operator_unsupported", None, c_void_p, c_char_p)
usage = function("tensor_usage", c_void_p, c_int)
