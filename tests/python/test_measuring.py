"""--coverage and --efficiency in a PyTorch program, with a Triton kernel and one of its own."""

from test_torch import PROGRAMS, run
from tracefiles import line_counts, read_tracefile

SOURCE = PROGRAMS / "triton_measured.py"


def line(mark):
    return next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if text.endswith(f"# {mark}"))


def test_lines_and_costs_are_those_of_the_users_files(tmp_path):
    result = run(SOURCE.name, options=["--coverage", tmp_path / "out", "--efficiency"], TRITON_CACHE_DIR=str(tmp_path))
    files = read_tracefile(tmp_path / "out")
    assert set(files) == {str(SOURCE), str(PROGRAMS / "kernels.cu")}
    counts = line_counts(tmp_path / "out", SOURCE)
    assert [counts[line(mark)] for mark in ["all", "first", "none"]] == [30 * 128, 128, 0]
    ran = {name: int(count) for count, name in files[str(PROGRAMS / "kernels.cu")]["FNDA"]}
    assert (ran["_Z5firstPKfPfi"], ran["_Z6secondPKfPfi"]) == (64, 0)
    (warning,) = result.findings
    assert (warning["kind"], warning["locations"][0]["line"]) == ("uncoalesced-access", line("strided"))
    costs = {each["line"]: each for each in result.report["efficiency"]["lines"] if each["kernel"] == "column_sums"}
    assert (costs[line("strided")]["sectors_used"], costs[line("strided")]["sectors_fetched"]) == (30 * 16, 30 * 128)
    assert costs[line("all")]["shared_requests"] > 0
