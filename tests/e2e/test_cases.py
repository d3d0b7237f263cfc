"""Runs every program under tests/cases. A case's comment lines may hold:

  // kind: A | B         it has a bug of one of these kinds, at a line marked `// <-- here`; -DFIXED mends it
  // severity: warning   a warning or a note is enough; otherwise the finding must be an error
  // says: TEXT          the text report contains this; may be repeated
  // allow: KIND         a correct program that does this on purpose, and may be warned of it
  // fixed: no           it has no mended twin
  // build: FLAGS        more flags for nvcc, run in the case's folder (further sources are in parts/)
  // run: OPTIONS        more options for warpcheck
  // gpu: REASON         never run its bug on a real GPU

A case with no kind, and every mended twin, must end with "ok", exit 0 and draw no finding. Where NAME.out stands
beside it, that is its whole output on a real H100.

WARPCHECK_OPTIONS adds options to every run, and WARPCHECK_ALL_DEBUG=1 runs every case at -G, not only a sample.
"""

import os
import re
import shlex
from pathlib import Path

import pytest
from harness import CASES, DEFAULT_FLAGS, build, check, marked_lines

DEBUG_FLAGS = "-g -G -arch=sm_90"
MOST_ERRORS = 4  # one bug may have consequences, but must not be buried under them
OPTIONS = os.environ.get("WARPCHECK_OPTIONS", "")
DEBUG_SAMPLE = {
    "missing-tail-guard",
    "local-array-overflow",
    "shared-overflow-into-next-array",
    "recursion-overflows-stack",
    "barrier-skipped-by-some-warps",
    "histogram-without-atomics",
    "shared-tail-slots-never-written",
    "barrier-object-counts-too-many",
    "spin-locks",
    "block-polls-flag-while-it-computes",
    "counter-ends-loop-through-memory",
    "polling-loop-calls-a-helper",
    "timed-wait-retried-for-ever",
    "uninit-padding-copies",
}


def headers(case, key):
    return re.findall(rf"^// {key}: (.*)$", case.read_text(), re.M)


def builds(wanted):
    for case in sorted(CASES.rglob("*.cu")):
        if case.parent.name != "parts" and wanted(case):
            name = str(case.relative_to(CASES).with_suffix(""))
            yield pytest.param(case, DEFAULT_FLAGS, id=name)
            if case.stem in DEBUG_SAMPLE or os.environ.get("WARPCHECK_ALL_DEBUG"):
                yield pytest.param(case, DEBUG_FLAGS, id=f"{name}-G")


def run_case(case, flags):
    program = build(case, " ".join([flags, *headers(case, "build")]))
    return check(*shlex.split(" ".join(headers(case, "run"))), program)


@pytest.mark.parametrize(("case", "flags"), list(builds(lambda case: headers(case, "kind"))))
def test_bug_is_named_at_its_line(case, flags):
    if headers(case, "gpu") and re.search(r"--device[ =]gpu", OPTIONS):
        pytest.skip(f"on a real GPU it {headers(case, 'gpu')[0]}")
    result = run_case(case, flags)
    kinds, lines = headers(case, "kind")[0].split(" | "), marked_lines(case)
    hits = [
        finding
        for finding in result.findings
        if finding["kind"] in kinds
        and any(Path(at.get("file", "")).name == case.name and at.get("line") in lines for at in finding["locations"])
    ]
    assert hits, result.stderr
    if not headers(case, "severity"):
        assert result.status == 99 and any(hit["severity"] == "error" for hit in hits), result.stderr
    assert sum(finding["severity"] == "error" for finding in result.findings) <= MOST_ERRORS, result.stderr
    if flags == DEFAULT_FLAGS:
        for words in headers(case, "says"):
            assert words in result.stderr


@pytest.mark.parametrize(("case", "flags"), list(builds(lambda case: headers(case, "fixed") != ["no"])))
def test_correct_program_is_silent(case, flags):
    result = run_case(case, f"{flags} -DFIXED")
    allowed = [(kind, "warning") for kind in headers(case, "allow")]
    findings = [each for each in result.findings if (each["kind"], each["severity"]) not in allowed]
    assert (result.status, findings) == (0, []), result.stderr
    assert result.stdout.split()[-1:] == ["ok"]
    if case.with_suffix(".out").exists():
        assert result.stdout == case.with_suffix(".out").read_text()


@pytest.mark.parametrize(("case", "flags"), list(builds(lambda case: case.stem in DEBUG_SAMPLE)))
def test_compiling_changes_nothing(case, flags):
    program = build(case, " ".join([flags, *headers(case, "build")]))
    plain, compiled = (
        check("--jobs", "1", "--seed", "3", "--stats", program, env={"WARPCHECK_COMPILE": what})
        for what in ("nothing", "everything")
    )

    def outcome(result):
        findings = [(finding["kind"], finding["count"], finding["locations"]) for finding in result.findings]
        counts = {kernel["name"]: kernel["warp_instructions"] for kernel in result.report["kernels"]}
        return result.status, result.stdout, findings, counts

    assert outcome(plain) == outcome(compiled)
