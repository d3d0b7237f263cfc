"""cuSPARSE on the virtual device."""

import re

import pytest
from harness import PROGRAMS, build, check, need
from test_libraries import FLAGS, assert_mistakes_are_named, statuses, sums

LINKED = f"{FLAGS} -std=c++17 -lcusparse -lcudart"
RECORDED = dict(re.findall(r"# (\w+)\n([^#]*)", (PROGRAMS / "sparse_sweep.txt").read_text()))


def run(source, mode):
    return check(build(source, LINKED, compiler=need("g++")), mode)


@pytest.mark.parametrize("part", RECORDED)
def test_answers_agree_with_nvidias(part):
    result = run("sparse_sweep.cpp", part)
    assert statuses(result.stdout) == statuses(RECORDED[part])
    ours, theirs = sums(result.stdout), sums(RECORDED[part])
    assert ours.keys() == theirs.keys()
    assert not [
        name for name, (total, norm, epsilon) in theirs.items() if not abs(ours[name][0] - total) <= epsilon * norm
    ]
    assert result.status == (0 if part == "results" else 99)
    assert part != "results" or not result.findings


def test_each_mistake_is_named_at_its_call():
    assert_mistakes_are_named("sparse_mistakes.cpp", run("sparse_mistakes.cpp", "wrong"))


def test_mended_twins_are_clean():
    result = run("sparse_mistakes.cpp", "right")
    assert (result.status, result.findings) == (0, [])
    assert result.stdout.splitlines() == [
        "the product is 1 12 130",
        "the graph's sum is 24",
        "the solution is 1 10 100",
    ]
