"""The wheel, made from the finished build and installed in a fresh virtual environment."""

import re
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, build, execute
from test_install import assert_works, succeed
from test_pytest_plugin import QUIET, SUITE, assert_the_bad_ones_fail

# What every Linux has, by the manylinux standard, and what the checked program itself links.
SYSTEM_LIBRARY = re.compile(r"(ld-linux-x86-64|lib(c|m|mvec|dl|rt|pthread|z|gcc_s|stdc\+\+))\.so.*")


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(sys.executable, "-m", "venv", folder / "venv")
    pip = [folder / "venv/bin/pip", "--quiet", "--no-cache-dir"]
    succeed(*pip, "wheel", "-w", folder, f"--config-settings=cmake.define.WARPCHECK_BUILD={BUILD}", ROOT, timeout=600)
    (wheel,) = folder.glob("warpcheck-*-py3-none-manylinux*.whl")
    succeed(*pip, "install", "--no-compile", wheel, "pytest", timeout=600)
    return folder / "venv"


# One test, so that pytest-xdist makes the wheel once.
def test_the_wheel_finds_bugs_with_its_own_libraries(venv):
    assert_works(venv)

    command = [venv / "bin/warpcheck", "--stats", build("fill.cu"), "1"]
    result = execute("env", "-i", "LD_DEBUG=files", "WARPCHECK_COMPILE=everything", *command, cwd="/")
    loaded = [Path(path) for path in re.findall(r"calling init: (.*)", result.stderr)]
    assert result.status == 99 and "fill.cu:" in result.stderr
    assert [path for path in loaded if venv not in path.parents and not SYSTEM_LIBRARY.fullmatch(path.name)] == []
    if "WARPCHECK_ZYDIS" in (BUILD / "CMakeCache.txt").read_text():
        assert any(path.name.startswith("libZydis") for path in loaded)

    result = execute(venv / "bin/pytest", "--warpcheck", "-Werror", *SUITE, env=QUIET, cwd="/")
    assert_the_bad_ones_fail(result.stdout)
    assert result.status == 99
