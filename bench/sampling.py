#!/usr/bin/env python3
"""Measures what samples add to whole runs under --device gpu, and to a training step. It needs a GPU to itself."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from harness import SOURCES, BenchError, Harness, Table, execute
from run import RATIO

TRAINING = SOURCES / "training.py"
BATCHES = ["256", "8192"]
SECONDS = "{:.2f}"


def names_the_race(report: Path) -> bool:
    marked = [number for number, line in enumerate(TRAINING.read_text().splitlines(), 1) if "<-- the race" in line]
    findings = json.loads(report.read_text())["findings"]
    return [(each["kind"], each["locations"][0].get("line")) for each in findings] == [("data-race", *marked)]


def measure(bench: Harness, steps: int, report: Path) -> None:
    on_gpu = [str(bench.warpcheck), "--device", "gpu", "--error-exitcode", "0"]
    unsampled, sampled = [*on_gpu, "--sample", "off"], [*on_gpu, "--json", str(report)]
    training = [sys.executable, str(TRAINING), str(steps), *BATCHES]
    programs = {"suite": [bench.program("suite-cuda"), "--repeated", bench.scale], "training": training}
    runs = {
        name: [[execute([*tool, *program], {}) for _ in range(bench.repeats)] for tool in (unsampled, sampled)]
        for name, program in programs.items()
    }
    table = Table("Whole runs", {"unsampled s": SECONDS, "sampled s": SECONDS, "added s": SECONDS})
    for name, pair in runs.items():
        without, with_samples = (min(seconds for _, seconds in repeats) for repeats in pair)
        table.add(name, without, with_samples, with_samples - without)
    if not names_the_race(report):
        raise BenchError(f"the race is not the only finding:\n{report.read_text()}")
    native = [execute(training, {}) for _ in range(bench.repeats)]
    columns = {"native ms": "{:.3f}", "unsampled/native": RATIO, "sampled/native": RATIO}
    table = Table("A training step, whose race is named at its line", columns)
    for row, batch in enumerate(BATCHES):
        best, *others = (
            min(float(output.splitlines()[row].split()[1]) for output, _ in repeats)
            for repeats in (native, *runs["training"])
        )
        table.add(f"batch of {batch}", 1e3 * best, *(other / best for other in others))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500, help="training steps for each batch size (default: 500)")
    parser.add_argument("--repeats", type=int, default=2, help="runs to take the best of; the first fills the caches")
    parser.add_argument("--warpcheck", type=Path, default=SOURCES.parent / "build/bin/warpcheck")
    arguments = parser.parse_args()
    bench = Harness(
        arguments.warpcheck.resolve(), SOURCES.parent / "build/bench", max(arguments.repeats, 1), False, "1"
    )
    try:
        with tempfile.TemporaryDirectory() as folder:
            measure(bench, arguments.steps, Path(folder) / "report.json")
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
