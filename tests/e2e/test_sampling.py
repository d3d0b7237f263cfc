"""Samples under --device gpu. As in test_gpu.py, our virtual driver stands in for a real one unless WARPCHECK_REAL_GPU
is set. No test that hangs a card runs on one."""

import os

import pytest
from harness import BUILD, build, check, marked_lines

REAL = bool(os.environ.get("WARPCHECK_REAL_GPU"))
may_hang = pytest.mark.skipif(REAL, reason="it would hang a card, if only when the test fails")


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    environment = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}
    if not REAL:
        environment["LD_LIBRARY_PATH"] = str(BUILD / "lib/warpcheck")
    return lambda *arguments: check("--device", "gpu", *arguments, env=environment)


def scene(name, wrong=1):
    kernels = build("sampled_kernels.cu", "-lineinfo -arch=sm_90 -ptx")
    return build("sampled_host.cpp", "-g -lcuda -cudart none"), kernels, wrong, name


def closed_library():
    return build("sampled_library.c", "-shared -Xcompiler -fPIC -lcuda -cudart none", name="libcublas-like.so")


def gists(result):
    return [(f["kind"], f["severity"], f["message"], f["locations"][0].get("line")) for f in result.findings]


def line_of(mark):
    (line,) = marked_lines("sampled_kernels.cu", f"// <-- {mark}")
    return line


@pytest.mark.parametrize(
    ("name", "kind", "mark"),
    [
        ("last_block", "data-race", "last_block"),
        ("neighbours", "data-race", "neighbours"),
        ("variable", "data-race", "variable"),
        ("short_fill", "uninitialized-read", "short_fill"),
        ("counters", "uninitialized-read", "counters"),
        ("stream", "stream-race", "stream"),
        ("late_race", "stream-race", "stream"),
        ("nan", "arithmetic-fault", "nan"),
        ("unsampled_nan", "arithmetic-fault", "nan"),
        pytest.param("too_many_blocks", "deadlock", "too_many_blocks", marks=may_hang),
        pytest.param("no_signal", "deadlock", "no_signal", marks=may_hang),
    ],
)
def test_a_sample_finds_what_the_virtual_device_does(on_gpu, name, kind, mark):
    sampled, virtual = on_gpu(*scene(name)), check("--checks", "race,uninit,arithmetic", *scene(name))
    assert gists(sampled) == gists(virtual), sampled.stderr
    assert [gist[::3] for gist in gists(sampled)] == [(kind, line_of(mark))]
    assert kind != "deadlock" or sampled.stdout == virtual.stdout == "error 702\n"
    mended = on_gpu(*scene(name, 0))
    assert (mended.findings, mended.stdout) == ([], check("--checks", "memory", *scene(name, 0)).stdout), mended.stderr


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        *((name, 0) for name in ["orders", "chain", "graph", "print", "sentinels", "tags", "nan_in_place"]),
        *(pytest.param(name, 0, marks=may_hang) for name in ["late_signal", "late_stream", "host_signal"]),
        *(pytest.param(name, 0, marks=may_hang) for name in ["late_thread", "destroyed_stream", "crowded_signal"]),
        ("capture_beside", 0),
        ("timed_wait", 0),
        ("given_nan", 1),
    ],
)
def test_a_correct_program_keeps_its_results_and_draws_nothing(on_gpu, name, wrong):
    result = on_gpu(*scene(name, wrong))
    assert (result.findings, result.status) == ([], 0), result.stderr
    assert result.stdout == check("--checks", "memory", *scene(name, wrong)).stdout
    assert result.report["launches"]["sampled"]


@pytest.mark.parametrize(
    ("name", "kind", "severity", "mark"),
    [
        ("library_writes", "stream-race", "error", "stream"),
        ("library_reads", "stream-race", "warning", None),  # that it reads is only presumed
        ("library_spreads", "uninitialized-read", "error", "halve"),
        ("library_passes_nan", "arithmetic-fault", "warning", "nan"),
    ],
)
def test_a_kernel_that_cannot_be_sampled_takes_part(on_gpu, name, kind, severity, mark):
    library = closed_library()
    ((*verdict, _, line),) = gists(on_gpu(*scene(name), library))
    assert verdict == [kind, severity] and (not mark or line == line_of(mark))
    mended = on_gpu(*scene(name, 0), library)
    assert (mended.findings, mended.stdout) == ([], check(*scene(name, 0), library).stdout), mended.stderr


def test_what_could_not_be_sampled_is_listed(on_gpu):
    assert any("'fill'" in line and "graph" in line for line in on_gpu(*scene("graph", 0)).report["unchecked"])


def test_a_kernel_is_listed_however_it_got_into_a_graph(on_gpu):
    listed = " ".join(on_gpu(*scene("graph_nodes", 0)).report["unchecked"])
    assert [name for name in ["fill", "copy", "smooth", "halve", "threshold"] if f"'{name}'" not in listed] == []


@pytest.mark.parametrize("wrong", [0, 1])
def test_a_nan_after_a_kernel_that_cannot_be_run_again_is_listed(on_gpu, wrong):
    result = on_gpu(*scene("library_makes_nan", wrong), closed_library())
    assert result.findings == []
    assert sum("NaN" in line and "'roots_in_place'" in line for line in result.report["unchecked"]) == wrong


def test_a_nan_whose_input_is_gone_names_its_kernel_and_all_blocks_give_its_line(on_gpu):
    (named,) = on_gpu(*scene("nan_in_place")).findings
    assert named["message"] == "a NaN that roots_in_place makes reaches a result that the host fetches"
    assert gists(on_gpu("--sample", "all", *scene("nan_in_place"))) == gists(check(*scene("nan_in_place")))


@pytest.mark.parametrize(
    ("options", "launches"),
    [
        ([], 2),
        (["--kernel", "copy"], 1),
        (["--launch-skip", "3", "--launch-count", "5"], 5),
        (["--sample", "all"], 21),
        (["--sample", "off"], 0),
        (["--checks", "memory,api"], 0),
    ],
)
def test_options_choose_the_launches(on_gpu, options, launches):
    result = on_gpu(*options, *scene("repeats", 0))
    assert (result.findings, result.report["launches"]["sampled"]) == ([], launches)
    summary = f"sampled with all checks: {launches} of 21 launches, and {8 * launches} of their {8 * launches} blocks"
    assert (summary in result.stderr) == bool(launches)


def test_only_some_blocks_of_a_large_launch_are_sampled(on_gpu):
    counts = on_gpu(*scene("last_block", 0)).report["launches"]
    assert 0 < counts["sampled_blocks"] <= 64 and counts["blocks_of_sampled"] == 2304


@pytest.mark.parametrize("name", ["last_block", "short_fill"])
def test_a_sample_with_a_finding_is_saved_and_replayed(on_gpu, tmp_path, name):
    found = on_gpu("--capture-to", tmp_path / "found.capture", *scene(name) if name == "last_block" else scene(name, 9))
    replayed = check(tmp_path / "found.capture", command="replay")
    assert [gist[::3] for gist in gists(replayed)] == [gist[::3] for gist in gists(found)] != []
    mended = on_gpu("--capture-to", tmp_path / "none.capture", *scene(name, 0))
    assert not (tmp_path / "none.capture").exists() and "no sample had a finding" in mended.stderr


@may_hang
def test_a_kernel_that_is_running_when_the_run_is_ended_is_named(on_gpu):
    assert on_gpu("--checks", "memory", *scene("endless", 0)).findings == []
    (finding,) = on_gpu("--time-limit", "4", "--checks", "memory", *scene("endless")).findings
    assert finding["message"] == "kernel 'endless' was still running when the program ended"
    assert finding["locations"][0]["line"] in marked_lines("sampled_host.cpp", "// <-- launch")
