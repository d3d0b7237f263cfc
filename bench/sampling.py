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

    def repeat(*command: str) -> list[tuple[str, float]]:
        return [execute(command, {}) for _ in range(bench.repeats)]

    native, trained = repeat(*training), repeat(*sampled, *training)
    if not names_the_race(report):
        raise BenchError(f"the race is not the only finding:\n{report.read_text()}")
    table = Table("A training step, whose race is named at its line", {"native ms": "{:.3f}", "ours/native": RATIO})
    for row, batch in enumerate(BATCHES):
        best, ours = (min(float(output.split()[2 * row + 1]) for output, _ in runs) for runs in (native, trained))
        table.add(f"batch of {batch}", 1e3 * best, ours / best)

    table = Table("Whole runs", {"unsampled s": SECONDS, "sampled s": SECONDS, "added s": SECONDS})
    for name, program in ("training", training), ("suite", [bench.program("suite-cuda"), "--repeated", bench.scale]):
        pair = repeat(*unsampled, *program), trained if program is training else repeat(*sampled, *program)
        without, with_samples = (min(seconds for _, seconds in runs) for runs in pair)
        table.add(name, without, with_samples, with_samples - without)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300, help="training steps for each batch size (default: 300)")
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
