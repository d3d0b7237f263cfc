"""Texture samples match an H100's, on each vector build."""

import re

import pytest
from harness import PROGRAMS, build, check

# Not matched to the bit: sRGB, the level that gradients choose, and filtered signed bytes or halves.
APPROXIMATE = r"option=1|^gradient .* option=[34]|filtered=1 fill=1 option=0 (s8|f16)"


def results(text):
    return {setup: tuple(rest.split()) for setup, rest in (line.split(": ") for line in text.splitlines())}


@pytest.mark.parametrize("instruction_set", ["avx512", "avx2", "baseline"])
def test_samples_match_hardware(instruction_set):
    result = check(build("texture_units.cu"), env={"WARPCHECK_ISA": instruction_set})
    assert (result.status, result.findings) == (0, []), result.stderr
    ours, hardware = results(result.stdout), results((PROGRAMS / "texture_units.txt").read_text())
    assert ours.keys() == hardware.keys()
    for setup, (error, digest, mean) in hardware.items():
        assert ours[setup][0] == error, setup
        assert ours[setup][1] == digest or re.search(APPROXIMATE, setup), setup
        assert float(ours[setup][2]) == pytest.approx(float(mean), abs=1e-3), setup


def test_surface_edges_reductions_and_sizes_match_hardware():
    result = check(build("surface_units.cu"))
    assert (result.status, result.findings) == (0, []), result.stderr
    assert results(result.stdout) == results((PROGRAMS / "surface_units.txt").read_text())
