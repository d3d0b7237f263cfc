"""The debugger's figures: a run with no breakpoint, reaching one thread out of a million, and a step."""

import re
import statistics
from collections.abc import Callable, Sequence

from harness import NVCC, RECIPES, SOURCES, BenchError, Harness, Table, execute

RECIPES["picked"] = [*NVCC, "-g", "-G", "picked.cu"]
RECIPES["picked-optimised"] = [*NVCC, "-g", "-lineinfo", "picked.cu"]
LAST_THREAD = (1 << 20) - 1
STEPS = 20
WHOLE_RUNS = {  # launches, blocks, kernel
    "1 large launch": "1 4096 smooth",
    "10 large": "10 4096 smooth",
    "10,000 small": "10000 1 smooth",
    "1 that only stores": "1 16384 add",
    "10 that only store": "10 16384 add",
    "10 histograms": "10 16384 count",
}
TIMED = "python import time; t = time.perf_counter(); gdb.execute('{}'); print('took', time.perf_counter() - t)"


def line_of(mark: str) -> str:
    lines = (SOURCES / "picked.cu").read_text().splitlines()
    return f"picked.cu:{next(number for number, line in enumerate(lines, 1) if mark in line)}"


def session(bench: Harness, *commands: str, program: str = "picked") -> tuple[list[float], float]:
    """Gives the seconds of each timed command, and those from starting warpcheck until it has ended."""
    words = [word for command in commands for word in ("-ex", command)]
    output, seconds = execute([str(bench.warpcheck), "debug", "-nx", "-batch", *words, bench.program(program)], {})
    if ("Focus on smooth" if "break" in commands[0] else "exited normally") not in output:
        raise BenchError(f"the debugger did not stop:\n{output}")
    return [float(took) for took in re.findall(r"^took (\S+)$", output, re.MULTILINE)], seconds


def debugger(bench: Harness, _: Callable[[Sequence[str]], list[str]]) -> None:
    plain = min(execute(bench.checked("picked"), {})[1] for _ in range(bench.repeats))
    times = dict.fromkeys(["plain run ms", "run to stop ms", "session ms"], "{:.0f}")
    ratios = dict.fromkeys(["to the stop", "with gdb's start"], "{:.2f}x")
    table = Table("Reaching one thread of a million in gdb, against the whole plain run", times | ratios)
    rows = {
        "middle": f"{line_of('outer line')} if id == {LAST_THREAD // 2}",
        "last": f"{line_of('outer line')} if id == {LAST_THREAD}",
        "last, in loop": f"{line_of('inner line')} if id == {LAST_THREAD}",
    }
    for name, place in rows.items():
        runs = [session(bench, f"break {place}", TIMED.format("run")) for _ in range(bench.repeats)]
        reach, whole = min(took[0] for took, _ in runs), min(seconds for _, seconds in runs)
        table.add(name, 1e3 * plain, 1e3 * reach, 1e3 * whole, reach / plain, whole / plain)

    table = Table("A run with no breakpoint", {"plain ms": "{:.0f}", "in gdb ms": "{:.0f}", "ratio": "{:.2f}x"})
    for program, build in (("picked", "-G"), ("picked-optimised", "optimised")):
        for name, arguments in WHOLE_RUNS.items():
            words, run = [*bench.checked(program), *arguments.split()], TIMED.format(f"run {arguments}")
            plain = min(execute(words, {})[1] for _ in range(bench.repeats))
            in_gdb = min(session(bench, run, program=program)[0][0] for _ in range(bench.repeats))
            table.add(f"{name}, {build}", 1e3 * plain, 1e3 * in_gdb, in_gdb / plain)
    table.add_means()

    table = Table(f"{STEPS} steps in the last thread", {"median ms": "{:.1f}", "slowest ms": "{:.1f}"})
    for command, start in (("next", "inner line"), ("reverse-next", "outer line")):
        steps = [TIMED.format(command)] * STEPS
        seconds = session(bench, f"tbreak {line_of(start)} if id == {LAST_THREAD}", "run", *steps)[0]
        table.add(command, 1e3 * statistics.median(seconds), 1e3 * max(seconds))
