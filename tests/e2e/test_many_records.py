"""Races with accesses that a journal had no room for, or that many later launches came after."""

import pytest
from harness import build, check

KINDS = {
    "reads": "data-race",
    "atomics": "data-race",
    "barrier": "data-race",
    "shared": "data-race",
    "streams": "stream-race",
    "earlier": "stream-race",
}


@pytest.mark.parametrize("mode", KINDS)
def test_late_access_is_remembered(mode):
    program = build("many_records.cu")
    buggy, mended = (check("--jobs", 1, program, mode, *twin) for twin in ([], ["mended"]))
    assert (buggy.kinds, mended.kinds) == ([KINDS[mode]], [])
    assert buggy.report["unchecked"] == mended.report["unchecked"] == []
    reader = "thread (255,0,0)" if mode == "earlier" else "thread (77,0,0)"
    assert reader in buggy.stderr
