"""Fits Python's frameworks to warpcheck. ../start.c runs this file when one of them loads its code for CUDA."""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec

__path__ = [os.path.dirname(__file__)]
library_path = ""


class WatchedSpec(ModuleSpec):
    """Learns of the end of an import, when Python clears `_initializing`."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            object.__setattr__(self, "__class__", ModuleSpec)
            if self.name in sys.modules:
                start(self.name)


def start(framework: str) -> None:
    from . import library

    try:
        importlib.import_module(f".for_{framework.rpartition('.')[2]}", __name__).start()
    except Exception as error:
        library.failure(
            f"cannot hook into {framework} {getattr(sys.modules[framework], '__version__', '')}: {error!r}".encode()
        )
        raise


def watch(framework: str, library: bytes) -> None:
    global library_path
    library_path = os.fsdecode(library)
    spec = getattr(sys.modules.get(framework), "__spec__", None)
    if spec and getattr(spec, "_initializing", False):
        spec.__class__ = WatchedSpec
    elif spec:
        start(framework)
