"""Every instruction form gives what an H100 gave, on each vector build, compiled or not.

tests/oracle/README.md explains.
"""

import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, check

ORACLE = ROOT / "tests/oracle"
sys.path.insert(0, str(ORACLE))

import answers  # noqa: E402
import generate  # noqa: E402
import support  # noqa: E402
import tables  # noqa: E402

H100 = ORACLE / "h100.tsv.xz"


def listed():
    return tables.read(BUILD / "tests/oracle/list_tables")


@pytest.mark.parametrize(
    ("isa", "flag", "compiled"),
    [
        ("avx512", "avx512vl", "nothing"),
        ("avx512", "avx512vl", "everything"),
        ("avx2", "avx2", "nothing"),
        ("avx2", "avx2", "everything"),
        ("baseline", "sse2", "nothing"),
    ],
)
def test_results_are_the_hardwares(isa, flag, compiled):
    if flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor has no {flag}")
    settings = {"WARPCHECK_ISA": isa, "WARPCHECK_COMPILE": compiled}
    result = check(sys.executable, "-B", ORACLE / "run.py", H100, env=settings)
    # It divides by zero and makes NaNs on purpose, and the check of those must change no result.
    assert (result.status, set(result.kinds)) == (0, {"arithmetic-fault"}), result.stderr
    ours, theirs = answers.parse(result.stdout), answers.read(H100)
    assert ours.keys() == theirs.keys()
    assert [case for case in theirs if not answers.agree(case, ours[case], theirs[case])] == []


def test_every_form_that_an_h100_has_was_run_on_one():
    theirs = answers.read(H100)
    assert generate.accepted([case for case in generate.candidates(listed()) if case not in theirs]) == []


def test_support_page_is_true():
    now, page = listed(), (ROOT / "docs/reference/support.md").read_text()
    made = support.page(now)
    if f"headers of CUDA {now['toolkit'][0][0]}:" not in page:
        page, made = (text.partition("## Runtime API")[0] for text in (page, made))
    assert page == made, "run: cmake --build build --target support-page"
