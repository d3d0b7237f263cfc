"""Where the line runs between a bug and an idiom, what is folded, and what a finding says of threads and callers."""

import shutil

import pytest
from harness import BUILD, PROGRAMS, build, check, marked_lines

SOURCE = "verdicts.cu"
RACE, BARRIER, UNSET = "data-race error", "barrier-divergence error", "uninitialized-read error"

# The scenario, its arguments, and all its findings.
VERDICTS = [
    ("lanes_exit_later", [1, 16, 32], []),
    ("warp_exits", [0], ["deadlock error"]),
    ("bar_count", [64], []),
    ("bar_count", [0, 48], [BARRIER]),
    ("bar_number", [15], []),
    ("bar_number", [16], [BARRIER]),
    ("bar_per_lane", [32], []),
    ("bar_per_lane", [16], [BARRIER]),
    ("bar_two_counts", [64], []),
    ("bar_two_counts", [32], [BARRIER]),
    ("bar_half_reduces", [0, 64], []),
    ("bar_half_reduces", [32], [BARRIER]),
    ("cluster_arrives_twice", [0], []),
    ("cluster_arrives_twice", [1], [BARRIER]),
    ("race_then_split", [1], [BARRIER, RACE]),
    ("two_races", [1], [RACE, RACE]),
    ("one_barrier_for_two_tiles", [1], [RACE]),
    ("two_tiles_unset", [1], [UNSET, UNSET]),
    ("gathers<0, true>", [0, 16], []),
    ("gathers<0, false>", [0], []),
    ("gathers<0, true>", [32], [RACE]),
    *((name, [0], []) for name in ("gathers<1, true>", "gathers<2, true>", "gathers<3, false>", "gathers<4, true>")),
    ("gathers<1, true>", [16], [RACE]),
    ("gathers_something_else", [1], [RACE]),
    ("gathers_too_late<0>", [0], []),
    *((f"gathers_too_late<{way}>", [1], [RACE]) for way in range(3)),
    *((name, [0], []) for name in ("gathers_two<true>", "gathers_two<false>")),
    *((f"gathers_in_callee<{whole}, true>", [0], []) for whole in ("true", "false")),
    *((f"gathers_in_callee<{whole}, false>", [0], [RACE]) for whole in ("true", "false")),
    ("reads_after_shuffle", [1], [RACE]),
    ("rewrites<true, 0>", [0, 63], []),
    ("rewrites<true, 1>", [0, 63], [RACE]),
    ("rewrites<false, 0>", [0, 100, 255], []),
    ("rewrites<false, 1>", [0, 255], [RACE]),
    ("changes_then_repeats", [0], []),
    ("changes_then_repeats", [1], [RACE]),
    ("clears_fresh_memory", [0], [RACE]),
    ("each_warp_fills_the_table", [1], []),
    ("refills_with_equal_input", [3], ["data-race warning"]),
    ("streams", ["sl", "ls"], []),
    ("streams", ["ol", "lo", "oc", "ool", "oooooooooooool", "oooooooooooooc"], ["stream-race error"]),
    ("streams", ["ssl", "sc", "ssc"], ["stream-race warning"]),
    ("computes_on_padding", [40], []),
    ("computes_on_padding", [41], [UNSET]),
    ("chooses_by_garbage", [64], []),
    ("chooses_by_garbage", [65], [UNSET]),
]


def verdict(result):
    return sorted(f"{finding['kind']} {finding['severity']}" for finding in result.findings)


@pytest.mark.parametrize(
    ("scenario", "argument", "expected"),
    [(scenario, argument, expected) for scenario, arguments, expected in VERDICTS for argument in arguments],
)
def test_verdict(scenario, argument, expected):
    result = check(build(SOURCE), scenario, argument)
    assert verdict(result) == expected, result.stderr
    assert expected or result.stdout == "ok\n"


@pytest.mark.parametrize("scenario", ["rewrites<true, 0>", "rewrites<false, 0>"])
def test_strict_warns_of_a_store_that_changes_nothing(scenario):
    result = check("--strict", build(SOURCE), scenario, 0)
    assert (verdict(result), result.status) == (["data-race warning"], 0), result.stderr


@pytest.mark.parametrize(
    ("scenario", "argument", "expected"),
    [
        (scenario, argument, expected)
        for scenario, arguments, expected in VERDICTS
        for argument in arguments
        if scenario.startswith(("gathers", "computes_on_padding"))
    ],
)
def test_verdict_without_optimisation(scenario, argument, expected):
    result = check(build(SOURCE, "-G -arch=sm_90"), scenario, argument)
    assert verdict(result) == expected, result.stderr


def test_a_doubtful_barrier_is_a_warning_with_or_without_the_source(tmp_path):
    source = shutil.copy(PROGRAMS / SOURCE, tmp_path)
    program = build(source)
    present = check(program, "skips_and_stores", 40)
    (tmp_path / SOURCE).unlink()
    for result in (present, check(program, "skips_and_stores", 40)):
        assert (result.status, verdict(result)) == (0, ["barrier-divergence warning"]), result.stderr


def test_a_race_names_the_callers_of_both_sides():
    text = check(build(SOURCE), "races_in_helpers", 0).stderr
    for side in ("// writer", "// reader"):
        assert f"{SOURCE}:{marked_lines(SOURCE, side)[0]}: called from races_in_helpers" in text


@pytest.mark.parametrize(
    ("scenario", "argument", "threads"), [("overruns_two", 20000, 3200), ("overruns_pieces", 0, 512)]
)
def test_each_thread_is_counted_once_whatever_the_jobs(scenario, argument, threads):
    reports = [check("--jobs", jobs, build(SOURCE), scenario, argument).findings for jobs in (1, 4)]
    details = [[finding["details"] for finding in findings] for findings in reports]
    assert details[0] == details[1]
    assert [f"; {threads} threads in all" in text for text in details[0]] == [True]


@pytest.mark.parametrize(
    ("kernel", "blocks", "threads"), [("_Z12overruns_twoPiS_i", 4, 256), ("_Z15overruns_piecesPiS_i", 8, 512)]
)
def test_the_other_device_counts_threads_alike(kernel, blocks, threads, tmp_path):
    over_the_virtual_driver = {"XDG_CACHE_HOME": str(tmp_path), "LD_LIBRARY_PATH": str(BUILD / "lib/warpcheck")}
    command = build("counted.cpp", "-cudart none -lcuda"), build(SOURCE, "-lineinfo -arch=sm_90 -ptx"), kernel, blocks
    result = check("--device", "gpu", "--checks", "memory,api", *command, env=over_the_virtual_driver)
    assert [f"; {threads} threads in all" in finding["details"] for finding in result.findings] == [True], result.stderr
