"""cuda.bindings.runtime, which CuPy calls too, has a stripped static runtime. Its users get our runtime instead."""

import ctypes
import os
import sys
from ctypes import c_int, c_void_p, py_object

from . import library, library_path


def start() -> None:
    """Cython modules take these functions from capsules, under the names and with the parameters that CUDA gives."""
    if not library.IS_VIRTUAL:
        return
    major = sys.modules["cuda.bindings"].__version__.partition(".")[0]
    runtime = ctypes.CDLL(os.path.join(os.path.dirname(library_path), f"libcudart.so.{major}"))
    set_pointer = ctypes.PYFUNCTYPE(c_int, py_object, c_void_p)(("PyCapsule_SetPointer", ctypes.pythonapi))
    for name, capsule in sys.modules["cuda.bindings.cyruntime"].__pyx_capi__.items():
        # CUDA 12's header renames some calls to their second versions.
        if ours := (major == "12" and getattr(runtime, f"{name}_v2", None)) or getattr(runtime, name, None):
            set_pointer(capsule, ctypes.cast(ours, c_void_p))
