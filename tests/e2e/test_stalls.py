"""Kernels that wait for other work or for time to pass."""

import re

import pytest
from harness import DEFAULT_FLAGS, PROGRAMS, build, check


def scenarios(prefix):
    return re.findall(rf"^SCENARIO\(({prefix}\w+)\)", (PROGRAMS / "stalls.cu").read_text(), re.M)


def run(scenario):
    result = check("--jobs", "1", "--seed", "3", "--stats", build("stalls.cu", f"{DEFAULT_FLAGS} -lcuda"), scenario)
    assert (result.status, result.findings) == (0, []) and result.stdout.endswith("ok\n"), result.stdout + result.stderr
    return result


@pytest.mark.parametrize("scenario", scenarios("released"))
def test_stalled_kernel_is_released(scenario):
    run(scenario)


@pytest.mark.parametrize("scenario", scenarios("gives_up"))
def test_timed_wait_ends(scenario):
    assert run(scenario).report["unchecked"] == []


def test_run_is_the_same_whenever_the_host_begins_to_wait():
    def outcome(result):
        return result.stdout, [kernel["warp_instructions"] for kernel in result.report["kernels"]]

    assert outcome(run("host_waits_at_once")) == outcome(run("host_waits_later"))
