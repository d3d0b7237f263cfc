"""Mbarriers, early launches, volatile data and further schedules: each bug, its mended twin, and what tempts a check.

In programs/sync, a scenario starts at `// bug: KIND SEVERITY: WORDS` or at `// correct`. The finding must hold the
words, and name a line of that scenario that is marked.
"""

import re

import pytest
from harness import DEFAULT_FLAGS, PROGRAMS, build, check, marked_lines

TARGETS = {"launch_control": ("-lineinfo -gencode arch=compute_100a,code=compute_100a", ["--device", "sm_100"])}


def scenarios():
    for path in sorted((PROGRAMS / "sync").glob("*.cu")):
        text = path.read_text()
        pattern = r"^// (?:bug: (\S+) (\w+): (.*?)|correct.*?)\n.*?^SCENARIO\((\w+)\).*?\n(?=^// (?:bug|correct)|\Z)"
        for found in re.finditer(pattern, text, re.M | re.S):
            first, last = (text.count("\n", 0, at) + 1 for at in found.span())
            lines = {line for line in marked_lines(path) if first <= line <= last}
            yield pytest.param(path.stem, found[4], found[1], found[2], found[3], lines, id=found[4])


def run(program, *arguments, options=(), flags=DEFAULT_FLAGS):
    flags, device = TARGETS.get(program, (flags, []))
    return check(*device, *options, build(f"sync/{program}.cu", flags), *arguments)


def words_of(finding):
    labels = [location.get("label", "") for location in finding["locations"]]
    return " ".join([finding["message"], finding["details"], finding["hint"], *labels])


@pytest.mark.parametrize(("program", "scenario", "kind", "severity", "words", "lines"), list(scenarios()))
def test_bug_is_named_and_its_twin_is_clean(program, scenario, kind, severity, words, lines):
    if kind:
        result = run(program, scenario)
        assert result.findings, result.stderr
        finding = result.findings[0]
        assert (finding["kind"], finding["severity"]) == (kind, severity), result.stderr
        assert result.kinds[1:] in ([], ["deadlock"]), result.stderr
        assert words in words_of(finding), result.stderr
        assert any(f"{program}.cu:{line}:" in result.stderr for line in lines), result.stderr
    mended = run(program, scenario, "fixed")
    assert (mended.findings, mended.report["unchecked"], mended.stdout) == ([], [], "ok\n"), mended.stderr


FLAGS_ALONE = ["polled_flags", "last_block_sums", "early_exit_flag", "flags_through_calls"]
WITH_DATA = ["lock_without_fences", "maximum_lacks_a_barrier", "data_through_calls", "data_through_local_array"]


@pytest.mark.parametrize("scenario", FLAGS_ALONE + WITH_DATA)
def test_flags_are_told_from_data_without_optimisation(scenario):
    assert run("volatile_data", scenario, "fixed", flags="-G -arch=sm_90").findings == []
    assert len(run("volatile_data", scenario, flags="-G -arch=sm_90").findings) == (scenario in WITH_DATA)


@pytest.mark.parametrize("scenario", ["first_locker_skips_fence", "counter_reset_by_first_to_arrive", "ticket_assumed"])
def test_the_seed_repeats_what_only_another_schedule_shows(scenario):
    assert run("schedules", scenario, options=["--explore", 0, "--jobs", 1]).findings == []
    explored = run("schedules", scenario, options=["--jobs", 1])
    (finding,) = explored.findings
    assert explored.stdout == "ok\n"
    again = run("schedules", scenario, options=re.search(r"--seed \d+ --jobs 1", finding["details"])[0].split())
    assert again.findings[0]["message"] == finding["message"]
    assert "another schedule" not in again.findings[0]["details"]


def test_trials_have_no_effects():
    result = run("schedules", "effects_once", "shown", options=["--explore", 8])
    assert (result.findings, result.stdout, result.report["launches"]["checked"]) == ([], "ok\n", 1), result.stderr
    assert run("schedules", "print_once", options=["--explore", 8]).stdout == "last\nok\n"


def test_a_seed_reorders_a_small_grid():
    orders = {run("schedules", "print_order", options=["--seed", seed, "--jobs", 1]).stdout for seed in range(8)}
    assert {"0 1 2 3\nok\n", "3 2 1 0\nok\n"} < orders


def test_strict_says_when_a_result_depends_on_the_schedule():
    (finding,) = run("schedules", "float_sum", options=["--strict"]).findings
    assert "depends on the schedule" in finding["message"] and finding["severity"] == "warning"
    assert run("schedules", "effects_once", options=["--strict"]).findings == []
