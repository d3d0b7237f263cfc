"""Makes PyTorch's own operators compute on the CPU. ../start.c runs this file in the middle of `import torch`."""

import os
import sys
from importlib.machinery import ModuleSpec

__path__ = [os.path.dirname(__file__)]


class WatchedSpec(ModuleSpec):
    """Learns of the end of an import, when Python clears `_initializing`."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            object.__setattr__(self, "__class__", ModuleSpec)
            if "torch" in sys.modules:
                from . import setup

                setup.start()


if spec := sys.modules["torch"].__spec__:
    spec.__class__ = WatchedSpec
