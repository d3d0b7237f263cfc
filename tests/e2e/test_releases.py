"""What each release stored for examples/reverse.cu still opens, and means the same."""

import json

import pytest
from harness import ROOT, build, check

pytestmark = pytest.mark.parametrize("release", sorted(ROOT.glob("tests/data/release-*")), ids=lambda path: path.name)


def test_its_report_is_read_whole(release):
    stored, again = json.loads((release / "report.json").read_text()), check(release / "report.json", command="report")
    assert again.status == 99
    assert all(again.report[key] == stored[key] for key in stored.keys() - {"version", "merged", "findings", "kernels"})
    for key in "findings", "kernels":
        assert all(old.items() <= new.items() for old, new in zip(stored[key], again.report[key], strict=True))


def test_its_capture_shows_the_same_bug(release):
    (stored,) = json.loads((release / "report.json").read_text())["findings"]
    (found,) = check(release / "launch.capture", command="replay").findings
    assert (found["kind"], found["locations"][0]["line"]) == (stored["kind"], stored["locations"][0]["line"])


def test_its_suppressions_match_a_run_of_today(release):
    result = check("--suppressions", release / "known.supp", build(ROOT / "examples/reverse.cu"))
    assert (result.status, result.report["suppressed"], result.report["unused_suppressions"]) == (0, 1, [])
