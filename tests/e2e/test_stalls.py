"""Kernels that wait for other work or for time to pass."""

import pytest
from harness import DEFAULT_FLAGS, build, check


def run(scenario):
    result = check("--jobs", "1", "--seed", "3", "--stats", build("stalls.cu", f"{DEFAULT_FLAGS} -lcuda"), scenario)
    assert (result.status, result.findings) == (0, []) and result.stdout.endswith("ok\n"), result.stdout + result.stderr
    return result


@pytest.mark.parametrize("scenario", ["by_a_kernel", "before_its_limit", "by_a_batch_that_then_waits"])
def test_stalled_kernel_is_released(scenario):
    run(f"released_{scenario}")


@pytest.mark.parametrize("host", ["waits", "polls", "exits"])
def test_timed_wait_ends_whatever_the_host_does(host):
    assert run(f"gives_up_while_the_host_{host}").report["unchecked"] == []


def test_run_is_the_same_whenever_the_host_begins_to_wait():
    def outcome(result):
        return result.stdout, [kernel["warp_instructions"] for kernel in result.report["kernels"]]

    assert outcome(run("host_waits_at_once")) == outcome(run("host_waits_later"))
