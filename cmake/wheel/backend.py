"""The build backend: scikit-build-core, and then auditwheel, so that a wheel needs none of the builder's libraries."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build

build_sdist = build.build_sdist
get_requires_for_build_sdist = build.get_requires_for_build_sdist
get_requires_for_build_wheel = build.get_requires_for_build_wheel
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel


def bundle_libraries(wheel: Path, folder: Path) -> Path:
    """They are renamed too, so ours never stand in for those of the program that is checked."""
    version = wheel.name.split("-")[1]
    # The option is a suffix of the project's name. Paths between files hold only within the wheel's data folder.
    place = f"--lib-sdir=-{version}.data/data/lib/warpcheck/bundled"
    subprocess.run([sys.executable, "-m", "auditwheel", "repair", place, "--wheel-dir", folder, wheel], check=True)
    return next(folder.glob("*.whl"))


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            plain = Path(scratch, build.build_wheel(scratch, config_settings, metadata_directory))
        except SystemExit:
            subprocess.run(["scripts/need-packages", "--list", "compile"])
            raise
        whole = bundle_libraries(plain, Path(scratch, "whole"))
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.copy(whole, wheel_directory)
    return whole.name
