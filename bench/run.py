#!/usr/bin/env python3
"""Measures warpcheck against PoCL and Oclgrind, and against itself at other sizes.

Each time is the best of several runs, on new buffers, and leaves out compiling and copying. Results are compared.
"""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from arithmetic import arithmetic
from harness import RECIPES, SOURCES, BenchError, Harness, Table, geometric_mean, require_agreement
from libraries import libraries
from measuring import measuring
from repeats import BUGS, repeats
from schedules import schedules
from triton_speed import triton

from debugger import debugger

KERNELS = re.findall(r"^    X\((\w+),", (SOURCES / "workloads.h").read_text(), re.MULTILINE)
# The kernels that Oclgrind is given, and the share of their work.
SHARES = {
    "streaming": 1 / 512,
    "stencil": 1 / 512,
    "matmul": 1 / 1024,
    "reduction": 1 / 2048,
    "atomics": 1 / 256,
    "gather": 1 / 256,
    "compute": 1 / 2048,
    "divergent": 1 / 512,
}
REAL_KERNELS = ["sort", "softmax", "sparse", "transpose", "prefix_sums", "wmma"]
# For each thing that is scaled, the smaller count.
SCALED = {
    "threads": 10_000_000,
    "data": 20_000_000,
    "pages": 30_000_000,  # a control for "data": as much new memory, filled by the host alone
    "launches": 100_000,
    "allocations": 10_000,
    "copies": 10_000,
    "fences": 20_000,
    "chain": 4_000,
    "lock": 5_120,
    "registered": 1_000,
    "nodes": 1_000,
}
MEMORY_ONLY = ("--checks", "memory")
MILLISECONDS, RATIO, WHOLE_RATIO, MEGABYTES = "{:.1f}", "{:.2f}x", "{:,.0f}x", "{:.0f}"
MEGABYTE = 1 << 20

Chooser = Callable[[Sequence[str]], list[str]]


def against_pocl(bench: Harness, choose: Chooser, title: str, program: str, environment: dict[str, str]) -> None:
    columns = {"PoCL ms": MILLISECONDS, "memory ms": MILLISECONDS, "all ms": MILLISECONDS}
    table = Table(title, {**columns, "memory/PoCL": RATIO, "all/PoCL": RATIO})
    for kernel in choose(KERNELS):
        pocl = bench.best(kernel, [bench.program("suite-opencl"), bench.scale, kernel])
        memory = bench.best(kernel, [*bench.checked(program, *MEMORY_ONLY), bench.scale, kernel], environment)
        full = bench.best(kernel, [*bench.checked(program), bench.scale, kernel], environment)
        require_agreement(kernel, pocl, memory, full)
        times = [1e3 * result.seconds for result in (pocl, memory, full)]
        table.add(kernel, *times, memory.seconds / pocl.seconds, full.seconds / pocl.seconds)
    table.add_means()
    table.add_summary("where PoCL leads", geometric_mean, lambda row: row[-1] >= 1)
    table.add_summary("worst", max)


def speed(bench: Harness, choose: Chooser) -> None:
    against_pocl(bench, choose, "Time with --checks memory and with all checks, against PoCL", "suite-cuda", {})


def avx2(bench: Harness, choose: Chooser) -> None:
    title = "Our AVX2 build, against PoCL using all that the processor has"
    against_pocl(bench, choose, title, "suite-cuda", {"WARPCHECK_ISA": "avx2"})


def debug(bench: Harness, choose: Chooser) -> None:
    against_pocl(bench, choose, "Kernels built with -G, against PoCL's optimised code", "suite-cuda-debug", {})


def oclgrind(bench: Harness, choose: Chooser) -> None:
    title = "How many times faster than Oclgrind, per element: it gets a small input, and we get the full one"
    table = Table(title, {"its share": "1/{:.0f}", "memory vs plain": WHOLE_RATIO, "all vs checking": WHOLE_RATIO})
    for kernel in choose(list(SHARES)):
        small = [str(SHARES[kernel]), kernel]
        opencl = [bench.program("suite-opencl"), *small]
        plain = bench.once(["oclgrind", *opencl])[kernel]
        checking = bench.once(["oclgrind", "--data-races", "--uninitialized", *opencl])[kernel]
        require_agreement(kernel, plain, checking, bench.once([*bench.checked("suite-cuda"), *small])[kernel])
        memory = bench.best(kernel, [*bench.checked("suite-cuda", *MEMORY_ONLY), bench.scale, kernel])
        full = bench.best(kernel, [*bench.checked("suite-cuda"), bench.scale, kernel])
        share = full.work / plain.work
        table.add(kernel, share, share * plain.seconds / memory.seconds, share * checking.seconds / full.seconds)
    table.add_means()


def memory(bench: Harness, choose: Chooser) -> None:
    title = "Peak resident memory, against what the program touches"
    sizes = {"touched MB": MEGABYTES, "memory MB": MEGABYTES, "all MB": MEGABYTES}
    table = Table(title, {**sizes, "memory/touched": RATIO, "all/touched": RATIO})
    commands: dict[str, tuple[str, ...]] = {kernel: ("suite-cuda", bench.scale, kernel) for kernel in KERNELS}
    commands |= {kernel: ("real", kernel) for kernel in REAL_KERNELS}
    for kernel in choose(list(commands)):
        program, *arguments = commands[kernel]
        runs = [bench.once([*bench.checked(program, *options), *arguments])[kernel] for options in (MEMORY_ONLY, ())]
        touched, peaks = runs[0].touched_bytes, [run.peak_bytes for run in runs]
        table.add(kernel, *(size / MEGABYTE for size in (touched, *peaks)), *(peak / touched for peak in peaks))


def scaling(bench: Harness, choose: Chooser) -> None:
    title = "Ten times as many, with all checks (each of 'copies' is a copy in, a launch and a copy out)"
    times = {"count": "{:,.0f}", "ms": MILLISECONDS, "tenfold ms": MILLISECONDS, "growth": RATIO}
    table = Table(title, {**times, "us each": "{:.3f}", "peak MB": MEGABYTES, "tenfold MB": MEGABYTES})
    for what in choose(list(SCALED)):
        small, large = ([*bench.checked("scaling"), what, str(SCALED[what] * n)] for n in (1, 10))
        # A short run would find a quiet moment more easily than a long one, so ten of them count together.
        rounds = [([bench.once(small)[what] for _ in range(10)], bench.once(large)[what]) for _ in range(bench.repeats)]
        short = min(fmean(run.seconds for run in runs) for runs, _ in rounds)
        long = min(run.seconds for _, run in rounds)
        (few, *_), many = rounds[0]
        peaks = few.peak_bytes / MEGABYTE, many.peak_bytes / MEGABYTE
        table.add(what, few.work, 1e3 * short, 1e3 * long, long / short, 1e6 * long / many.work, *peaks)


def startup(bench: Harness, _: Chooser) -> None:
    table = Table("A program with one small launch, from start to end", {"ms": MILLISECONDS, "peak MB": MEGABYTES})
    runs = [bench.once([*bench.checked("scaling"), "launches", "1"])["launches"] for _ in range(3 * bench.repeats)]
    table.add("all checks", 1e3 * min(run.process_seconds for run in runs), runs[0].peak_bytes / MEGABYTE)
    table = Table("From loading a module to the end of its first kernel", {"ms": MILLISECONDS, "peak MB": MEGABYTES})
    large = bench.best("module", [*bench.checked("module"), "50"])
    table.add("50 MB of PTX", 1e3 * large.seconds, large.peak_bytes / MEGABYTE)


def cores(bench: Harness, choose: Chooser) -> None:
    """Separate processes share nothing, so together they show how much the machine's cores can give."""
    most = len(os.sched_getaffinity(0))
    counts = sorted({most, *(1 << power for power in range(1, most.bit_length()))})
    columns = [*(f"{n} cores" for n in counts), f"{most} processes"]
    table = Table(
        "Speed-up over one core, with all checks", {"1 core ms": MILLISECONDS} | dict.fromkeys(columns, RATIO)
    )
    for kernel in choose(KERNELS):
        commands = [[*bench.checked("suite-cuda", "--jobs", str(n)), bench.scale, kernel] for n in (1, *counts)]
        one, *more = (bench.best(kernel, command).seconds for command in commands)
        with ThreadPoolExecutor(most) as pool:
            together = sum(one / run[kernel].seconds for run in pool.map(bench.once, [commands[0]] * most))
        table.add(kernel, 1e3 * one, *(one / seconds for seconds in more), together)
    table.add_means()


def racecheck(bench: Harness, choose: Chooser) -> None:
    """This needs a GPU, so `all` leaves it out."""
    sanitizer = ["compute-sanitizer", "--tool", "racecheck", "--log-file", "/dev/null", bench.program("suite-cuda")]
    table = Table(
        "All checks on the processor's cores, against compute-sanitizer's racecheck on the GPU",
        {"warpcheck ms": MILLISECONDS, "racecheck ms": MILLISECONDS, "racecheck/ours": RATIO},
    )
    for kernel in choose(KERNELS):
        ours, theirs = (
            bench.best(kernel, [*run, bench.scale, kernel]) for run in (bench.checked("suite-cuda"), sanitizer)
        )
        require_agreement(kernel, ours, theirs)
        table.add(kernel, 1e3 * ours.seconds, 1e3 * theirs.seconds, theirs.seconds / ours.seconds)
    table.add_means()
    table.add_summary("worst", min)


def real(bench: Harness, choose: Chooser) -> None:
    times = {"host ms": MILLISECONDS, "memory ms": MILLISECONDS, "all ms": MILLISECONDS}
    table = Table(
        "Library-style kernels, against plain C++ on one core", {**times, "memory/host": RATIO, "all/host": RATIO}
    )
    for kernel in choose(REAL_KERNELS):
        fastest = []
        for options in (MEMORY_ONLY, ()):
            runs = [bench.once([*bench.checked("real", *options), kernel]) for _ in range(bench.repeats)]
            fastest.append(min(run[kernel].seconds for run in runs))
        host = min(run[f"{kernel}-host"].seconds for run in runs)
        table.add(kernel, *(1e3 * seconds for seconds in (host, *fastest)), *(seconds / host for seconds in fastest))
    table.add_means()


def gemm(bench: Harness, _: Chooser) -> None:
    table = Table(
        "Products of 2048 cubed with all checks, against OpenBLAS's sgemm alone",
        {"OpenBLAS ms": MILLISECONDS, "checked ms": MILLISECONDS, "ratio": RATIO},
    )
    for program, label in ("gemm", "cublasSgemm"), ("pipeline", "TMA and wgmma"):
        runs = [bench.once(bench.checked(program)) for _ in range(bench.repeats)]
        require_agreement(program, *runs[0].values())
        alone, checked = (min(run[name].seconds for run in runs) for name in (f"{program}-host", program))
        table.add(label, 1e3 * alone, 1e3 * checked, checked / alone)


def build(bench: Harness, _: Chooser) -> None:
    for name in RECIPES:
        print(bench.program(name))


PARTS = {
    part.__name__: part
    for part in (
        speed,
        oclgrind,
        memory,
        scaling,
        startup,
        cores,
        avx2,
        debug,
        gemm,
        libraries,
        real,
        debugger,
        triton,
        schedules,
        repeats,
        arithmetic,
        measuring,
    )
}


def main() -> int:
    names = [*KERNELS, *REAL_KERNELS, *SCALED, *BUGS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"{', '.join(PARTS)}, all, racecheck or build (default: speed oclgrind)",
    )
    parser.add_argument("--only", nargs="+", choices=names, metavar="ROW", help=f"run only these: {', '.join(names)}")
    parser.add_argument("--scale", default="1", help="multiplies the work of the suite's kernels (default: 1)")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the best of (default: 3)")
    parser.add_argument(
        "--cpu-time", action="store_true", help="count processor time, which a busy machine disturbs less"
    )
    parser.add_argument("--warpcheck", type=Path, default=SOURCES.parent / "build/bin/warpcheck")
    arguments = parser.parse_args()
    parts = list(PARTS) if arguments.parts == ["all"] else arguments.parts or ["speed", "oclgrind"]
    known = PARTS | {"racecheck": racecheck, "build": build}
    if unknown := [part for part in parts if part not in known]:
        parser.error(f"there is no part called {unknown[0]}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")

    def choose(rows: Sequence[str]) -> list[str]:
        return [row for row in rows if not arguments.only or row in arguments.only]

    bench = Harness(
        arguments.warpcheck.resolve(),
        SOURCES.parent / "build/bench",
        arguments.repeats,
        arguments.cpu_time,
        arguments.scale,
    )
    print(f"{len(os.sched_getaffinity(0))} cores; {'processor' if bench.cpu_time else 'wall-clock'} time")
    try:
        for part in parts:
            known[part](bench, choose)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
