"""CuPy with no settings, on both devices."""

import sys

import pytest
from harness import check
from test_torch import PROGRAMS, assert_marked_findings, real_gpu


@pytest.mark.parametrize("device", ["sm_90", pytest.param("gpu", marks=real_gpu)])
def test_arrays_have_exact_bounds_and_sums_are_right(device, tmp_path):
    env = dict.fromkeys(["CUPY_CACHE_DIR", "XDG_CACHE_HOME"], str(tmp_path))
    command = "--device", device, sys.executable, PROGRAMS / "cupy_arrays.py"
    buggy, mended = (check(*command, *extra, env=env, timeout=300) for extra in ([], ["--fixed"]))
    assert (mended.status, mended.kinds, mended.stdout) == (0, [], "ok\n"), mended.stderr
    assert_marked_findings("cupy_arrays.py", buggy)


def test_a_pool_that_we_cannot_see_into_is_listed():
    program = "import cupy; pool = cupy.cuda.MemoryPool(); cupy.cuda.set_allocator(lambda size: pool.malloc(size))"
    result = check(sys.executable, "-c", f"{program}; cupy.empty(1)")
    assert "not checked: the bounds and lifetimes of single arrays" in result.stderr
