"""Ending a run early, and what keeps long runs short. Costs are given in instructions and accesses, never in time."""

import json
import signal

import pytest
from harness import WARPCHECK, build, check, execute, marked_lines, warpcheck


@pytest.fixture(scope="module")
def program():
    return build("long_runs.cu")


def running(result):
    return [sentence for sentence in result.report["unchecked"] if "which was running" in sentence]


@pytest.mark.parametrize(("step", "kind"), [("spill", "out-of-bounds"), ("bad_copy", "invalid-copy")])
def test_stop_on_error_ends_the_program_there(program, step, kind):
    result = check("--stop-on-error", "sh", "-c", f"'{program}' say {step} say; echo next")
    assert (result.status, result.stdout, result.kinds) == (99, "said\n", [kind])
    assert result.report["stopped_by"] == "--stop-on-error" and "program_signal" not in result.report


def test_stop_on_error_cuts_a_long_launch_short(program):
    result = check("--stop-on-error", "--error-exitcode", 0, program, "grind_and_spill")
    assert (result.status, result.kinds, len(running(result))) == (98, ["out-of-bounds"], 1)


def test_suppressed_error_stops_nothing(program, tmp_path):
    (tmp_path / "known").write_text("[out-of-bounds]\nfunction: spill\n")
    result = check("--stop-on-error", "--suppressions", tmp_path / "known", program, "spill", "say")
    assert (result.status, result.stdout, result.report["verdict"]) == (0, "said\n", "clean")


def test_time_limit_gives_a_whole_report_that_is_not_clean(program, tmp_path):
    result = check("--time-limit", 1.5, "--stats", program, "grind")
    assert (result.status, result.report["verdict"]) == (98, "incomplete")
    assert running(result)[0].startswith("the rest of grind, ")
    (kernel,) = result.report["kernels"]
    assert (kernel["launches"], kernel["unfinished"]) == (1, 1) and kernel["warp_instructions"] > 0
    (tmp_path / "saved.json").write_text(json.dumps(result.report))
    merged = check(tmp_path / "saved.json", command="report")
    assert (merged.status, merged.report["stopped_by"], merged.report["kernels"]) == (98, "--time-limit", [kernel])


def test_time_limit_keeps_the_faults_of_a_running_launch(program):
    assert check("--time-limit", 1.5, program, "grind_and_spill").kinds == ["out-of-bounds"]


def test_time_limit_ends_host_code_and_spares_a_pipe_that_the_shell_made():
    result = execute("bash", "-c", f"exec '{WARPCHECK}' --time-limit 0.2 sh -c 'sleep 1000 & sleep 1000' 2> >(cat)")
    assert result.status == 98 and "the rest of the run, which --time-limit ended" in result.stdout


def test_time_limit_that_is_not_reached_changes_nothing(program):
    result = check("--time-limit", 1000, program, "say")
    assert (result.status, result.report["verdict"]) == (0, "clean") and "stopped_by" not in result.report


@pytest.mark.parametrize("value", ["-1", "soon", "5s", "nan", "1e99"])
def test_time_limit_takes_only_seconds(value):
    result = warpcheck(f"--time-limit={value}", "true")
    assert result.status == 125 and "give a number of seconds" in result.stderr


def test_interrupt_names_the_running_kernel(program):
    result = check("timeout", "--foreground", "--preserve-status", "-s", "INT", 1.5, program, "grind")
    assert result.status in (98, 128 + signal.SIGINT) and running(result)[0].startswith("the rest of grind, ")


def test_variable_gives_options_before_the_command_line(program, tmp_path):
    variable = {"WARPCHECK_OPTIONS": f"--device 'RTX 5090' --log-file \"{tmp_path}/a b\"\\ c --error-exitcode=7 -q"}
    result = check("--error-exitcode", 8, program, "spill", env=variable)
    assert (result.status, result.report["device"]) == (8, "sm_120")
    assert "[out-of-bounds]" in (tmp_path / "a b c").read_text()
    assert warpcheck("devices", env=variable).status == 0


@pytest.mark.parametrize("value", ["--strct", "program", "--device 'RTX", "--jobs"])
def test_bad_variable_is_named(value):
    result = warpcheck("true", env={"WARPCHECK_OPTIONS": value})
    assert result.status == 125 and "WARPCHECK_OPTIONS" in result.stderr


def test_repeating_race_is_muted_and_hides_no_other(program):
    result = check("--stats", "--jobs", 1, program, "flood")
    assert [finding["object"]["name"] for finding in result.findings] == ["cells", "small"]
    threads = result.findings[0]["threads"]
    assert threads["thread_map"] == threads["block_map"] == "f" * 16
    assert 0 < result.report["kernels"][0]["judged_accesses"] < 2000  # of 100,000
    assert any("its count is too low" in sentence for sentence in result.report["unchecked"])


def test_muted_race_marks_only_those_that_raced(program):
    (finding,) = check("--jobs", 1, program, "half_flood").findings
    blocks = sum({1 << block * 64 // 200 for block in range(64, 200)})
    assert (finding["threads"]["thread_map"], finding["threads"]["block_map"]) == ("ffffffff00000000", f"{blocks:016x}")


@pytest.mark.parametrize(("step", "output", "most"), [("relay", "1\n", 200 * 1000), ("lock", "2560\n", 100 * 2560)])
def test_waiter_is_woken_by_its_word(program, step, output, most):
    result = check("--stats", "--jobs", 1, program, step, "fetch")
    assert (result.stdout, result.findings) == (output, [])
    assert result.report["kernels"][0]["warp_instructions"] < most
    assert check("--jobs", 3, program, step, "fetch").stdout == output


@pytest.mark.parametrize(
    ("mended", "buggy", "output"), [("graph", "graph_clash", 299), ("buffers", "buffer_too_soon", 39)]
)
def test_race_is_found_among_many_pieces_of_work(program, mended, buggy, output):
    clean, result = check(program, mended), check(program, buggy)
    assert (clean.stdout, clean.findings, result.kinds) == (f"{output}\n", [], ["stream-race"])
    if mended == "buffers":
        assert [result.findings[0]["locations"][0]["line"]] == marked_lines("long_runs.cu")
