"""Triton on the virtual device. `make python-test` runs these, with a Python that has it."""

import shutil
import sys

import pytest
from harness import ROOT, check
from test_torch import PROGRAMS, run


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("triton"))}


def test_spare_threads_race_with_nothing_and_tuning_is_not_stored(tmp_path):
    result = run("triton_correct.py", TRITON_CACHE_DIR=str(tmp_path))
    assert (result.status, result.kinds) == (0, []), result.stderr
    assert {"triton-lock", "triton-unset"} <= {quirk["name"] for quirk in result.report["quirks"]}
    assert not list(tmp_path.rglob("*.autotune.json"))
    assert not any(b"warpcheck PTX" in path.read_bytes() for path in tmp_path.rglob("*.cubin"))


def test_findings_are_in_tritons_terms(cache):
    result = run("triton_mistakes.py", **cache)
    overflow, expanded, unwritten, *races = result.findings
    assert overflow["message"] == "write past the end of a float32 tensor of shape [100]"
    assert "that is index [100] of 'out'" in overflow["details"] and "mask" in overflow["hint"]
    assert overflow["locations"][0]["column"] > 1
    assert "strides [0]" in expanded["details"] and ".contiguous()" in expanded["hint"]
    assert "torch.zeros" in unwritten["hint"]
    across_blocks = races.pop(5)
    assert "tl.program_id" in across_blocks["hint"] and "the read, by block (5,0,0)" in result.stderr
    assert all("tl.debug_barrier()" in race["hint"] for race in races)
    assert [race["severity"] for race in races] == ["error"] * 6 + ["warning"]
    assert result.stderr.count("not checked:") == 1, result.stderr


def test_a_copy_of_a_script_is_named_though_its_kernels_are_cached(cache, tmp_path):
    run("triton_mistakes.py", **cache)
    copy = shutil.copytree(PROGRAMS, tmp_path / "copy") / "triton_mistakes.py"
    result = check(sys.executable, copy, env=cache, timeout=300)
    assert result.findings[0]["locations"][0]["file"] == str(copy)


def test_without_line_information_findings_give_the_ptx_line(cache):
    result = run("triton_mistakes.py", TRITON_DISABLE_LINE_INFO="1", **cache)
    assert "in fill, PTX line " in result.stderr and "nvcc" not in result.stderr


def test_triton_finds_the_driver_without_torch(cache):
    program = (
        "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0); from triton.backends.nvidia.driver import CudaUtils; "
        "print(CudaUtils().get_device_properties(0)['warpSize'])"
    )
    result = check(sys.executable, "-c", program, env=cache)
    assert (result.status, result.stdout) == (0, "32\n"), result.stderr


def test_the_example_shows_what_the_readme_says(cache):
    result = check(sys.executable, "test_double.py", env=cache, cwd=ROOT / "examples")
    assert result.status == 99 and "\n".join(result.stderr.splitlines()[:3]) in (ROOT / "README.md").read_text()
