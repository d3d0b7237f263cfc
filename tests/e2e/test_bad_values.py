"""Bad values, overflows inside one object, and never-written values that are not fetched."""

import re
from collections import Counter

import pytest
from harness import DEFAULT_FLAGS, PROGRAMS, build, check

FLAGS = {"bad_values.cu": f"{DEFAULT_FLAGS} -std=c++17 -lcublas", "inner_bounds.cu": "-g -G -arch=sm_90 -std=c++17"}
PIECES = {"first_piece", "piece_before", "loaded_index", "wrong_pitch", "moving_pointer"}
PIECES |= {"atomic_in_piece", "piece_in_function"}


def marks(source):
    return [
        pytest.param(match[1], number, match[2], id=match[1])
        for number, line in enumerate((PROGRAMS / source).read_text().splitlines(), 1)
        if (match := re.search(r"// <-- (\w+): (.*)", line))
    ]


def run(source, *arguments, options=(), compile="nothing"):
    return check(*options, build(source, FLAGS[source]), *arguments, env={"WARPCHECK_COMPILE": compile})


def only_finding(result, line, words):
    (finding,) = (each for each in result.findings if each["kind"] != "leak")
    assert line in [place.get("line") for place in finding["locations"][:2]], result.stderr
    labels = [place.get("label", "") for place in finding["locations"]]
    assert words in " ".join(" ".join([finding["message"], finding["details"], *labels]).split()), result.stderr
    return finding


@pytest.mark.parametrize("name, line, words", marks("bad_values.cu"))
def test_bad_value_is_named_where_it_was_made(name, line, words):
    interpreted, compiled = (run("bad_values.cu", name, compile=mode) for mode in ["nothing", "everything"])
    finding = only_finding(interpreted, line, words)
    assert (finding["kind"], finding["severity"], interpreted.status) == ("arithmetic-fault", "warning", 0)
    assert compiled.findings == interpreted.findings


@pytest.mark.parametrize("name, line, words", marks("inner_bounds.cu"))
def test_fault_inside_an_object_or_in_a_result_that_is_left(name, line, words):
    finding = only_finding(run("inner_bounds.cu", name), line, words)
    assert finding["kind"] == ("uninitialized-read" if name.startswith("un") else "out-of-bounds")
    assert finding["severity"] == ("error" if name in PIECES | {"unset_variable"} else "warning")


@pytest.mark.parametrize("compile", ["nothing", "everything"])
@pytest.mark.parametrize("source", FLAGS)
def test_mended_and_correct_scenarios_are_silent(source, compile):
    result = run(source, "all", compile=compile)
    assert (result.kinds, result.stdout.split()[-1]) == ([], "ok"), result.stderr


UNOPTIMISED = ["power_overflows", "negative_base", "log_of_zero", "atomic_of_masks", "narrowed_to_e4m3"]
UNOPTIMISED += ["narrowed_to_e5m2", "floats_as_halves", "shared_reused", "partly_rewritten", "stale_sums"]


@pytest.mark.parametrize("name", [*UNOPTIMISED, "all"])
def test_unoptimised_code(name):
    result = check(build("bad_values.cu", "-g -G -arch=sm_90 -std=c++17 -lcublas"), name)
    assert result.kinds == ["arithmetic-fault"] * (name != "all"), result.stderr


@pytest.mark.parametrize("flags", ["-lineinfo", "-G"])
@pytest.mark.parametrize("mode", ["made", "passed", "innocent"])
def test_maths_library(flags, mode):
    result = check(build("maths_library.cu", f"{flags} -arch=compute_90 -std=c++17"), mode)
    fetched, found = Counter(), Counter()
    for line, count in map(str.split, result.stdout.splitlines()):
        fetched[int(line)] += int(count)
    for finding in result.findings:
        assert finding["kind"] == "arithmetic-fault", result.stderr
        place = next(each for each in finding["locations"] if each.get("file", "").endswith("maths_library.cu"))
        found[place["line"]] += finding["count"]
    assert fetched.total() > 1000
    if mode == "passed":
        assert found.total() == fetched.total()
    else:
        assert found == (fetched if mode == "made" else Counter())


def test_maths_library_with_untyped_registers():
    result = check("--device", "sm_100", build("maths_library.cu", "-lineinfo -arch=compute_100 -std=c++17"), "made")
    lines = {int(line) for line, count in map(str.split, result.stdout.splitlines()) if int(count)}
    assert len(lines) > 50
    assert lines <= {place.get("line") for finding in result.findings for place in finding["locations"]}


def test_value_that_the_host_reads_before_it_aborts():
    assert run("bad_values.cu", "aborts").kinds == ["arithmetic-fault"]


@pytest.mark.parametrize("checks, kinds", [("arithmetic", ["arithmetic-fault"]), ("uninit,race", [])])
def test_the_check_stands_alone(checks, kinds):
    assert run("bad_values.cu", "log_of_zero", options=["--checks", checks]).kinds == kinds


@pytest.mark.parametrize("space", ["const", "global"])
@pytest.mark.parametrize(
    "steps, warns",
    [
        ("load 0 load 1 set 0 run 1", True),
        ("load 0 set 0 load 1 run 1", True),
        ("load 0 load 1 set 1 run 1 run 0", True),
        ("load 0 load 1 set 0 set 1 run 0 run 1", False),
        ("load 0 load 1 set 0 zero 1 run 1", False),
        ("load 0 load 1 zero 1 set 0 run 1", False),
        ("load 0 load 1 zero 0 run 1", False),
        ("load 0 load 1 set 0 run 0 idle 1", False),
        ("load 0 load 1 run 0 run 1", False),
    ],
)
def test_variable_that_is_set_only_in_another_module(space, steps, warns):
    result = check(build("namesakes.cpp", "-g -lcuda"), space, *steps.split())
    assert result.kinds == ["uninitialized-read"] * warns, result.stderr
    assert ("'gain', which was set only in another module" in result.stderr) == warns
