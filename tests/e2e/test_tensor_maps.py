"""Tensor and bulk copies give what an H100 gave, and each mistake with them draws one finding."""

import pytest
from harness import PROGRAMS, build, check, marked_lines

MISTAKES = "tensor_mistakes.cu"
UNWAITED = "races with an asynchronous copy that has not been waited for"
UNFENCED = "lacks a proxy fence"

# The kind of the finding, some of its words, and what the mended program prints.
CASES = {
    "stride": ("invalid-argument", "globalStrides[0] is 72, which is not a multiple of 16", 0),
    "too_many_rows": ("out-of-bounds", "a tensor copy reads past the end of", 165),
    "tile_overrun": ("out-of-bounds", "a tensor copy writes past the end of shared 'tile'", 101),
    "tile_misaligned": ("misaligned-access", "16 bytes past a multiple of 128", 101),
    "odd_coordinate": ("invalid-copy", "its first coordinate, 1, is not a multiple of 4", 105),
    "freed": ("use-after-free", "after it was freed", 0),
    "map_on_host": ("invalid-pointer", "host", 101),
    "map_copied": ("invalid-pointer", "a map must be a parameter", 101),
    "map_blank": ("invalid-pointer", "which holds none", 101),
    "made_too_large": ("out-of-bounds", "a tensor copy reads past the end of", 165),
    "no_release": ("data-race", "lacks a release fence", 0),
    "no_acquire": ("data-race", "lacks an acquire fence", 0),
    "narrow_release": ("data-race", "lacks a release fence", 101),
    "narrow_acquire": ("data-race", "lacks an acquire fence", 101),
    "no_fence": ("data-race", UNFENCED, 0),
    "fence_too_soon": ("data-race", UNFENCED, 0),
    "fence_of_other_space": ("data-race", UNFENCED, 0),
    "cleared_then_loaded": ("data-race", UNFENCED, 100),
    "written_then_loaded": ("data-race", UNFENCED, 10),
    "store_left_behind": ("data-race", "may outlast the block", 0),
    "load_left_behind": ("data-race", "may outlast the block", 0),
    "stored_then_read": ("data-race", UNWAITED, 8),
    "stored_then_signalled": ("data-race", UNWAITED, 8),
    "source_rewritten": ("data-race", UNWAITED, 0),
    "word_rewritten": ("data-race", UNWAITED, 100),
    "other_load_awaited": ("data-race", UNWAITED, 0),
    "word_rewritten_by_peer": ("data-race", "races with a read", 100),
    "word_rewritten_late": ("data-race", UNWAITED, 292),
    "word_rewritten_before_barrier": ("data-race", UNWAITED, 100),
    "visit": ("data-race", "may come after its owner has exited", 3),
    "other_stream": ("stream-race", "plain_load", 101),
    "unwritten_tile": ("uninitialized-read", "shared 'tile'", 2),
}


def mistakes():
    return build(MISTAKES, "-g -lineinfo -arch=compute_90a -code=compute_90a -lcuda")


def test_copies_and_limits_match_hardware():
    """Some boxes are expected to be larger than they are, so their copies are never seen to end."""
    result = check("--checks", "memory", build("tensor_copies.cu", "-arch=compute_90 -lcuda"))
    ours, hardware = result.stdout.splitlines(), (PROGRAMS / "tensor_copies.txt").read_text().splitlines()
    # A misaligned access is reported and dropped, where a card ends the kernel.
    assert [(a, b) for a, b in zip(ours, hardware, strict=True) if a != b and not b.endswith("error 716")] == []
    assert set(result.kinds) == {"misaligned-access"}


def test_blackwells_copies_follow_the_manual():
    result = check("--device", "sm_100", build("tensor_blackwell.cu", "-arch=compute_100a -code=compute_100a -lcuda"))
    assert (result.findings, result.stdout) == ([], "ok\n")


@pytest.mark.parametrize("name", CASES)
def test_a_mistake_is_named_and_its_twin_is_clean(name):
    kind, words, printed = CASES[name]
    (finding,) = check(mistakes(), name).findings
    assert (finding["kind"], finding["severity"]) == (kind, "error")
    assert words in finding["message"] + finding["details"]
    mended = check(mistakes(), name, "mended")
    assert (mended.findings, mended.report["unchecked"], mended.stdout) == ([], [], f"{printed}\n")


def test_cutlass_may_leave_its_last_store_behind():
    result = check(mistakes(), "last_store")
    assert (result.findings, [quirk["name"] for quirk in result.report["quirks"]]) == ([], ["last-store"])


@pytest.mark.parametrize(("name", "mark"), [("made_too_large", 0), ("too_many_rows", 1)])
def test_a_finding_points_to_where_the_map_was_made(name, mark):
    (finding,) = check(mistakes(), name).findings
    assert [place["line"] for place in finding["locations"] if place["role"] == "origin"] == [
        marked_lines(MISTAKES)[mark]
    ]


@pytest.mark.parametrize(("name", "kernel"), [("too_many_rows", "plain_load"), ("no_acquire", "retarget")])
def test_a_capture_holds_maps_and_their_tensors(name, kernel, tmp_path):
    file = tmp_path / "launch"
    (original,) = check("--capture", kernel, "--capture-to", file, mistakes(), name).findings
    (replayed,) = check(file, command="replay").findings
    assert replayed["kind"] == original["kind"]
