"""A mistake that repeats is only counted, or muted. That keeps its figures, and neither hides nor invents another."""

import pytest
from harness import build, check

THREADS, ROUNDS, BLOCK = 96 * 128, 8, 128


def run(mode, jobs=1):
    return check("--jobs", jobs, build("repeats.cu"), mode)


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(
    ("mode", "kind", "threads", "first_bad"),
    [
        ("past", "out-of-bounds", THREADS, 1000),
        ("freed", "use-after-free", THREADS, 0),
        ("null", "invalid-pointer", THREADS, 0),
        ("misaligned", "misaligned-access", THREADS - ROUNDS * BLOCK, 0),
    ],
)
def test_bad_accesses_are_all_counted(mode, kind, threads, first_bad, jobs):
    (finding,) = run(mode, jobs).findings
    bad = [
        (thread, index)
        for thread in range(threads)
        for index in range(thread, thread + ROUNDS * BLOCK, BLOCK)
        if index >= first_bad
    ]
    assert (finding["kind"], finding["count"]) == (kind, len(bad))
    assert f"thread ({bad[0][0]},0,0); {len(dict(bad))} threads in all" in finding["details"]
    assert finding["threads"]["block_map"] == finding["threads"]["thread_map"] == "f" * 16
    if mode == "past":
        assert (finding["object"]["lowest_offset"], finding["object"]["highest_offset"]) == (4000, 4 * bad[-1][1] + 3)


@pytest.mark.parametrize(
    ("mode", "found"),
    [
        ("consequences", ["error out-of-bounds"]),
        ("blank", ["error uninitialized-read"] * 2),
        ("lockstep", ["error data-race", "warning data-race"]),
        ("streams", ["error data-race", "error stream-race"]),
        ("tiles", []),
        ("wide-tiles", ["error invalid-warp-sync"]),
    ],
)
def test_other_findings_are_as_ever(mode, found):
    result = run(mode)
    assert sorted(f"{finding['severity']} {finding['kind']}" for finding in result.findings) == found
    is_muted = any("its count is too low" in sentence for sentence in result.report["unchecked"])
    assert is_muted == (mode in ("blank", "lockstep", "streams"))
