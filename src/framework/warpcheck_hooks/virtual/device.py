"""The functions and types of cuda/torch's headers."""

import ctypes
import enum
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_uint8, c_uint64, c_void_p

from ..library import function

READ, WRITTEN, MOVED = 1, 2, 4
FINITE, INFINITE, NAN = range(3)
NOW, CAPTURED, HELD_UP = range(3)
Replay = ctypes.CFUNCTYPE(None, c_uint64, c_void_p, c_void_p, c_size_t)


class Kind(enum.IntEnum):
    OTHER, TENSOR, TENSORS, INDICES, TRAINING, IS_NONE, IS_FALSE, IS_FIRST_TYPE = range(8)


class Place(ctypes.Structure):
    _fields_ = ("name", c_void_p), ("device", c_int), ("stream", c_void_p)


class AccessWords(ctypes.Structure):
    _fields_ = (
        *(("words", c_void_p), ("word_count", c_size_t)),
        *(("to", c_void_p), ("source", c_void_p), ("move_count", c_size_t), ("are_picked", c_bool)),
        ("given", c_int),
    )


class KernelParameter(ctypes.Structure):
    _fields_ = ("kind", c_uint8), ("use", c_uint8), ("written_in_training", c_bool)


class KernelTraits(ctypes.Structure):
    _fields_ = (
        *(("name", c_void_p), ("parameters", POINTER(KernelParameter)), ("parameter_count", c_uint)),
        *(("result_count", c_uint), ("list_results", c_uint64), ("moves", c_bool), ("picks", c_bool)),
        *(("takes_host_numbers", c_bool), ("widens", c_bool), ("is_random", c_bool)),
    )


keep_name = function("operator_name", c_void_p, c_char_p)
wait = function("operator_wait", c_int, POINTER(Place), POINTER(c_int))
find_bytes = function("operator_bytes", c_void_p, c_uint64, c_uint64)
needs_moves = function("operator_needs_moves", c_bool, c_void_p, c_size_t, c_bool)
worst_updated = function("operator_worst_updated", c_int, c_void_p, c_size_t)
refine = function("operator_refine", c_bool, c_void_p, POINTER(AccessWords))
submit = function("operator_submit", c_int, POINTER(Place), POINTER(AccessWords), c_void_p, c_uint64)
unsupported = function("operator_unsupported", None, c_void_p, c_char_p)
usage = function("tensor_usage", c_void_p, c_int)
keep_in_pool = function("tensor_keep_in_pool", None, c_bool)
pool_users = function("tensor_pool_users", c_uint, c_int, c_uint64, c_uint64)
is_kept_by_pool = function("tensor_is_kept_by_pool", c_bool, c_uint64)
start_seeding = function("seeding_start", c_bool, c_void_p)
draw_seed = function("seeding_draw", c_uint64, c_uint64, POINTER(c_uint64))
begin_seeding = function("seeding_begin", None, c_uint64)
end_seeding = function("seeding_end", None)
probe = function("dispatcher_probe", c_bool, c_void_p, c_void_p, c_void_p)
note_shapes = function("torch_note_shapes", None)
install = function("kernel_install", c_void_p, c_char_p, c_char_p)
describe = function("kernel_describe", None, c_void_p, POINTER(KernelTraits))
