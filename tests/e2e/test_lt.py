"""cuBLASLt, cuRAND, cuSOLVER and NVML on the virtual device."""

import re

import pytest
from harness import PROGRAMS, build, check, need
from test_libraries import FLAGS, assert_mistakes_are_named, statuses, sums

LINKED = f"{FLAGS} -std=c++17 -lcublasLt -lcublas -lcurand -lcusolver -lcudart -ldl"


@pytest.mark.parametrize(
    ("library", "part"),
    [("lt", "types"), ("lt", "results"), ("lt", "statuses"), ("solver", "results"), ("solver", "statuses")],
)
def test_answers_agree_with_nvidias(library, part):
    result = check(build(f"{library}_sweep.cpp", LINKED, compiler=need("g++")), part)
    recorded = re.search(rf"# {part}\n([^#]*)", (PROGRAMS / f"{library}_sweep.txt").read_text())[1]
    assert statuses(result.stdout) == statuses(recorded)
    ours, theirs = sums(result.stdout), sums(recorded)
    assert ours.keys() == theirs.keys()
    assert not [
        name for name, (total, norm, epsilon) in theirs.items() if not abs(ours[name][0] - total) <= epsilon * norm
    ]
    assert result.status == (99 if part == "statuses" else 0)
    assert part != "results" or not result.findings


@pytest.mark.parametrize("source", ["lt_mistakes.cpp", "solver_mistakes.cpp"])
def test_each_mistake_is_named_at_its_call(source):
    assert_mistakes_are_named(source, check(build(source, LINKED, compiler=need("g++")), "wrong"))


def test_the_solvers_mended_twins_are_clean():
    result = check(build("solver_mistakes.cpp", LINKED, compiler=need("g++")), "right")
    assert (result.status, result.findings, result.stdout) == (0, [], "1 2, 0+2i\n")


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
