#!/usr/bin/env python3
"""Measures --device gpu against a native run and against compute-sanitizer's memcheck. It needs a GPU to itself."""

import argparse
import sys
from pathlib import Path

from harness import NVCC, RECIPES, SOURCES, BenchError, Harness, Table, execute, require_agreement
from run import KERNELS, MEGABYTE, MEGABYTES, RATIO

RECIPES["gpu-memory"] = [*NVCC, "gpu_memory.cu"]
ON_GPU = ("--device", "gpu")
MEMCHECK = ("compute-sanitizer", "--tool", "memcheck", "--log-file", "/dev/null", "--error-exitcode", "1")
# The bytes of each buffer, and how many there are.
BUFFERS = {"1 KB": (1 << 10, 5000), "2 MB": (2 << 20, 500), "64 MB": (64 << 20, 32)}


def speed(bench: Harness, with_memcheck: bool) -> None:
    arguments = ["--repeated", bench.scale]
    program = [bench.program("suite-cuda"), *arguments]
    commands = [program, [*bench.checked("suite-cuda", *ON_GPU), *arguments], *[[*MEMCHECK, *program]] * with_memcheck]
    runs = [[bench.once(command) for _ in range(bench.repeats)] for command in commands]
    columns = {"native ms": "{:.3f}", "warpcheck ms": "{:.3f}", "ours/native": RATIO}
    table = Table(
        f"Repeated launches at scale {bench.scale}", columns | ({"memcheck/ours": RATIO} if with_memcheck else {})
    )
    for kernel in KERNELS:
        require_agreement(kernel, *(run[kernel] for repeats in runs for run in repeats))
        native, ours, *others = (1e3 * min(run[kernel].seconds for run in repeats) for repeats in runs)
        table.add(kernel, native, ours, ours / native, *(memcheck / ours for memcheck in others))
    table.add_means()
    table.add_summary("largest", max)


def memory(bench: Harness) -> None:
    columns = ["asked MB", "native MB", "warpcheck MB", "growth MB"]
    table = Table("Device memory in use, with the context's own", dict.fromkeys(columns, MEGABYTES))
    for label, (size, count) in BUFFERS.items():
        commands = [bench.program("gpu-memory")], bench.checked("gpu-memory", *ON_GPU)
        native, ours = (int(execute([*command, str(size), str(count)], {})[0]) / MEGABYTE for command in commands)
        table.add(f"{count} x {label}", size * count / MEGABYTE, native, ours, ours - native)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="1", help="multiplies the work of each launch (default: 1)")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the best of (default: 3)")
    parser.add_argument("--memcheck", action="store_true", help="time compute-sanitizer too, which takes minutes")
    parser.add_argument("--warpcheck", type=Path, default=SOURCES.parent / "build/bin/warpcheck")
    arguments = parser.parse_args()
    bench = Harness(
        arguments.warpcheck.resolve(), SOURCES.parent / "build/bench", max(arguments.repeats, 1), False, arguments.scale
    )
    try:
        speed(bench, arguments.memcheck)
        memory(bench)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
