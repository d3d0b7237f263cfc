"""Python keeps its byte code in the build's folder. Compiling PyTorch anew would take most of each test's time."""

import os

from harness import CACHE

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PYTHONPYCACHEPREFIX"] = str(CACHE / "byte-code")
