"""Stepping a Triton kernel in gdb."""

import sys
from functools import partial
from pathlib import Path

import debugging
from debugging import debug, focus

PROGRAM = Path(__file__).with_name("programs") / "triton_stepped.py"
line = partial(debugging.line, source=PROGRAM, mark="#")


def test_a_kernel_is_stepped_by_its_python_lines(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))  # a shared one may hold the path of another checkout
    result = debug(
        [sys.executable, PROGRAM],
        rf"""break {PROGRAM.name}:{line("load")} if blockIdx.x == 1
        run => ^{line("load")}\s+x = tl.load => {focus(0, 1)} => !without -G
        next => ^{line("add")}\s+z = x
        next => ^{line("store")}\s+tl.store
        cuda thread 100 => has run to line {line("store")}
        reverse-next => ^{line("add")}\s => {focus(100, 1)}
        delete
        continue => exited normally""",
        timeout=300,
    )
    assert (result.status, "sum 2646900" in result.stdout) == (0, True)
