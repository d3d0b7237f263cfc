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


def compare(bench: Harness, title: str, kernels: list[str], commands: dict[str, list[str]]) -> None:
    """Shows how many times longer the second command's launches take than the first's."""
    arguments = ["--repeated", bench.scale, *kernels]
    runs = [[bench.once([*command, *arguments]) for command in commands.values()] for _ in range(bench.repeats)]
    table = Table(f"{title}, at scale {bench.scale}", {**{f"{name} ms": "{:.3f}" for name in commands}, "ratio": RATIO})
    for kernel in kernels:
        require_agreement(kernel, *(run[kernel] for pair in runs for run in pair))
        first, second = (1e3 * min(pair[which][kernel].seconds for pair in runs) for which in (0, 1))
        table.add(kernel, first, second, second / first)
    table.add_means()
    table.add_summary("largest", max)


def speed(bench: Harness) -> None:
    native, ours = [bench.program("suite-cuda")], bench.checked("suite-cuda", *ON_GPU)
    compare(bench, "Repeated launches", KERNELS, {"native": native, "warpcheck": ours})
    compare(bench, "Against memcheck", KERNELS[:8], {"warpcheck": ours, "memcheck": [*MEMCHECK, *native]})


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
    parser.add_argument("--warpcheck", type=Path, default=SOURCES.parent / "build/bin/warpcheck")
    arguments = parser.parse_args()
    bench = Harness(
        arguments.warpcheck.resolve(), SOURCES.parent / "build/bench", max(arguments.repeats, 1), False, arguments.scale
    )
    try:
        speed(bench)
        memory(bench)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
