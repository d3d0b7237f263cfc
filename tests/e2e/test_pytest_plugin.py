"""A finding fails the test that caused it."""

import re
import sys

import pytest
from harness import BUILD, PROGRAMS, check, execute

SUITE = ["-q", "-rf", "--noconftest", "-p", "no:cacheprovider", PROGRAMS / "python/plugin_suite.py"]
QUIET = {"PYTHONDONTWRITEBYTECODE": "1"}
INSTALLED = {**QUIET, "PYTHONPATH": str(BUILD / "lib/warpcheck/python"), "PYTEST_PLUGINS": "pytest_warpcheck"}


def assert_the_bad_ones_fail(output):
    failed = sorted(re.findall(r"^FAILED \S*::(\S+)", output, re.M))
    assert failed == ["test_bad_child", "test_bad_with_its_own_failure", "test_poke[bad-again]", "test_poke[bad]"]
    assert "4 failed, 4 passed" in output
    failures = output.partition("short test summary info")[0]  # which repeats them whole when CI is set
    assert failures.count("\nin poke, PTX line 4: error: write past the end") == 4, output
    assert "ValueError: the test's own" in output
    assert re.search(r"in process \d+ \(.*plugin_suite.py\)", output)


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["plain", "xdist"])
def test_under_warpcheck_it_needs_no_install(workers):
    result = check("--leak-check", "no", sys.executable, "-m", "pytest", *SUITE, *workers, env=QUIET)
    assert_the_bad_ones_fail(result.stdout)
    assert (result.status, result.kinds) == (99, ["out-of-bounds"]), result.stderr
    assert ("process" in result.findings[0]) == bool(workers)


def test_the_option_restarts_pytest_under_warpcheck():
    result = execute(sys.executable, "-m", "pytest", "--warpcheck", *SUITE, env=INSTALLED)
    assert_the_bad_ones_fail(result.stdout)
    assert result.status == 99


def test_a_suppressed_finding_fails_no_test(tmp_path):
    suite = [sys.executable, "-m", "pytest", *SUITE, "-k", "poke"]
    check(f"--gen-suppressions={tmp_path}/known", *suite, env=QUIET)
    result = check("--suppressions", tmp_path / "known", *suite, env=QUIET)
    assert result.status == 0 and "5 passed" in result.stdout, result.stdout


def test_the_plugin_itself_does_not_count_as_using_cuda():
    result = check(sys.executable, "-m", "pytest", *SUITE, "-k", "plain", env=QUIET)
    assert "1 passed" in result.stdout and "nothing was checked" in result.stderr, result.stderr


def test_an_isolated_python_goes_without():
    result = check(sys.executable, "-IB", "-m", "pytest", *SUITE, "-k", "plain")
    assert "1 passed" in result.stdout, result.stderr
