"""--efficiency: its counts against an H100's, its warnings, and its page."""

import csv
import json
from collections import Counter, defaultdict

import pytest
from harness import PROGRAMS, build, check, warpcheck
from test_line_coverage import covered, line_of
from test_reports import DATA, HOSTILE, in_browser

SOURCE = "costs.cu"
LINES = (PROGRAMS / SOURCE).read_text().splitlines()
COUNTS = ["bank_conflicts", "shared_wavefronts", "sectors_fetched", "sectors_used", "local_sectors"]

# Our counts where they are not the card's; docs/reference/efficiency.md says why.
DIFFERENT = {
    ("async16_from_stride4", "bank_conflicts"): 0,
    ("async16_from_stride4", "shared_wavefronts"): 37,
    ("async16_to_stride4", "bank_conflicts"): 12,
    ("async16_to_stride4", "shared_wavefronts"): 49,
    ("async16_to_stride4", "sectors_fetched"): 20,
    ("atomic_floats", "bank_conflicts"): 3,
    ("atomic_floats", "shared_wavefronts"): 37,
    ("global_atomics_four_words", "sectors_fetched"): 1,
    ("global_atomics_returned", "sectors_fetched"): 5,
    ("load16_mixed_pairs", "shared_wavefronts"): 36,  # as the hardware's own counter has it
}


@pytest.fixture(scope="module")
def run():
    return check("--efficiency", build(SOURCE))


def test_counts_and_occupancy_are_the_cards(run):
    rows = (PROGRAMS / "costs.csv").read_text().splitlines()
    card = {row["kernel"]: row for row in csv.DictReader(row for row in rows if not row.startswith("#"))}
    ours = defaultdict(Counter)
    for line in run.report["efficiency"]["lines"]:
        ours[line["kernel"]].update({count: line[count] for count in COUNTS})
    assert run.stdout == "ok\n" and ours.keys() == card.keys() and len(card) > 100
    different = {
        (kernel, count): ours[kernel][count]
        for kernel, row in card.items()
        for count in COUNTS
        if ours[kernel][count] != int(row[count])
    }
    assert different == DIFFERENT
    kernels = {kernel["name"]: kernel for kernel in run.report["efficiency"]["kernels"]}
    for name, row in card.items():
        assert 100 * kernels[name]["occupancy"] == pytest.approx(float(row["occupancy"]), abs=0.01), name
    limits = [kernels[f"limit_{name}"]["limit"] for name in ["blocks", "warps", "shared", "registers"]]
    assert limits == ["blocks", "warps", "shared memory", "registers"]


def test_wasteful_lines_draw_warnings_and_their_mended_twins_do_not(run):
    assert run.status == 0 and {finding["severity"] for finding in run.findings} == {"warning"}
    warnings = defaultdict(list)
    for finding in run.findings:
        warnings[finding["stacks"][0]["frames"][-1]["function"]].append(finding)
    (banks,), (sectors,) = warnings["transpose_tiled"], warnings["transpose_plain"]
    assert (banks["kind"], banks["message"]) == ("bank-conflict", "a read of shared memory has 32-way bank conflicts")
    assert "tile[threadIdx.x][threadIdx.y]" in LINES[banks["locations"][0]["line"] - 1] and "[33]" in banks["hint"]
    assert sectors["kind"] == "uncoalesced-access" and sectors["message"].startswith("a write to global memory moves 8")
    assert "512 bytes apart" in sectors["details"]
    assert "swizzle" in warnings["matrices_pitch128"][0]["hint"] and "member" in warnings["structs"][0]["hint"]
    mended = ["transpose_padded", "product_tiled", "stencil", "matrices_swizzled", "join_four", "load16_row"]
    assert not any(warnings[kernel] for kernel in mended)
    assert "transpose_tiled\n  1 launch at 100% occupancy, limited by warps" in run.stderr


def test_it_is_off_unless_asked_for():
    result = check(covered(), "long_sums")
    assert result.kinds == [] and not {"efficiency", "coverage"} & result.report.keys()


def test_lanes_are_the_same_compiled_and_under_other_schedules():
    reports = [
        check(
            "--efficiency", "--explore", trials, covered(), "plain", "tickets", env={"WARPCHECK_COMPILE": mode}
        ).report
        for mode, trials in [("nothing", "0"), ("everything", "3")]
    ]
    for report in reports:
        lines = {str(line["line"]): line for line in report["efficiency"]["lines"]}
        assert lines[line_of("atomicAdd(&sums")]["active_lanes"] == 34 / 4
        tickets = lines[line_of("atomicAdd(next")]
        assert (tickets["active_lanes"], tickets["global_requests"]) == (5, 2 * 64)
    counts = [
        [(line["warp_instructions"], line["thread_instructions"]) for line in report["efficiency"]["lines"]]
        for report in reports
    ]
    assert counts[0] == counts[1]


def test_a_report_keeps_them_and_the_page_draws_them(run, tmp_path):
    stored = json.loads(json.dumps(run.report).replace('"stencil"', json.dumps(HOSTILE)))
    (tmp_path / "in").write_text(json.dumps(stored))
    again = check("--html", "page.html", "in", command="report", cwd=tmp_path)
    for part, items in stored["efficiency"].items():
        assert sorted(map(str, again.report["efficiency"][part])) == sorted(map(str, items))
    assert "\033" not in again.stderr
    page = in_browser(tmp_path / "page.html")
    assert "lanes against banks" in page.text and "lanes against sectors" in page.text
    assert {("td", "text heat"), ("line", "guilty"), ("rect", "wasted"), ("rect", "used")} <= set(page.elements)
    assert "15872 / 16384" in page.text and not {"script", "img"} & {tag for tag, _ in page.elements}


def test_its_log_can_be_written_again(tmp_path):
    for _ in range(2):
        assert warpcheck("--efficiency", "--log-file", "log", covered(), "plain", cwd=tmp_path).status == 0


def test_a_stored_report_reads_back_whole():
    path = DATA / "report-measured-1.json"
    stored, again = json.loads(path.read_text()), check(path, command="report").report
    assert all(again[key] == stored[key] for key in ["coverage", "efficiency", "findings"])
