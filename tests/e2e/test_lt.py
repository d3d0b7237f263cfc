"""cuBLASLt, cuRAND and NVML on the virtual device."""

import re

import pytest
from harness import PROGRAMS, build, check, need
from test_libraries import FLAGS, assert_mistakes_are_named, statuses, sums

LINKED = f"{FLAGS} -std=c++17 -lcublasLt -lcublas -lcurand -lcudart -ldl"
RECORDED = dict(re.findall(r"# (\w+)\n([^#]*)", (PROGRAMS / "lt_sweep.txt").read_text()))


@pytest.mark.parametrize("part", RECORDED)
def test_answers_agree_with_nvidias(part):
    result = check(build("lt_sweep.cpp", LINKED, compiler=need("g++")), part)
    assert statuses(result.stdout) == statuses(RECORDED[part])
    ours, theirs = sums(result.stdout), sums(RECORDED[part])
    assert ours.keys() == theirs.keys()
    assert not [
        name for name, (total, norm, epsilon) in theirs.items() if not abs(ours[name][0] - total) <= epsilon * norm
    ]
    assert result.status == (99 if part == "statuses" else 0)
    assert part != "results" or not result.findings


def test_each_mistake_is_named_at_its_call():
    assert_mistakes_are_named("lt_mistakes.cpp", check(build("lt_mistakes.cpp", LINKED, compiler=need("g++")), "wrong"))


def test_mended_twins_are_clean():
    result = check(build("lt_mistakes.cpp", LINKED, compiler=need("g++")), "right")
    assert (result.status, result.findings) == (0, [])
    assert result.stdout.splitlines() == [
        "the product is 17",
        "with vectors it is 51",
        "zero times NaN is NaN",
        "both generators agree: 1",
        "1 NVIDIA H100 80GB HBM3, with CUDA's memory: 1",
    ]
