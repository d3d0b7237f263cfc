"""The libraries on edge shapes, and on buffers that calls share."""

from harness import build, check, need
from test_libraries import FLAGS, assert_mistakes_are_named

LINKED = f"{FLAGS} -std=c++17 -lcublasLt -lcublas -lcurand -lcusolver -lcusparse -lcufft -lcudart -ldl"


def run(source, *arguments):
    return check(build(source, LINKED, compiler=need("g++")), *arguments)


def unasked(result):
    return [words for words in result.report["unchecked"] if "never asked for its size" in words]


def test_edge_shapes_agree_with_plain_loops():
    result = run("library_edges.cpp")
    assert (result.status, result.stdout) == (0, "1391 compared\n"), result.stderr
    assert [finding["kind"] for finding in result.findings] == ["arithmetic-fault"] * 2  # the two infinite matrices


def test_a_product_races_for_the_rows_that_it_uses():
    races = [finding for finding in run("library_edges.cpp", "racy").findings if finding["kind"] == "stream-race"]
    assert sum(race["count"] for race in races) == 9


def test_each_mistake_is_named_at_its_call():
    result = run("library_sharing.cpp", "wrong")
    assert_mistakes_are_named("library_sharing.cpp", result)
    assert "it is lost" in result.stdout
    assert "cusolverDnSpotrf" in unasked(result)[0]


def test_mended_twins_are_clean():
    result = run("library_sharing.cpp", "right")
    assert (result.status, result.findings, unasked(result)) == (0, [], [])
    assert result.stdout == "with a zero on the diagonal it is solved\n0% busy\n"
