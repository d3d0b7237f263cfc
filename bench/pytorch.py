"""PyTorch's import and training steps under warpcheck. Run it with a Python that has PyTorch.

On the virtual device a step is compared with the same on PyTorch's CPU; with --gpu, with the card alone.
"""

import argparse
import sys
from pathlib import Path

from harness import SOURCES, Table, execute


def steps(command: list[str], device: str, column: int, models: list[str]) -> dict[str, float]:
    output = execute([*command, "torch_steps.py", device, *models], {})[0]
    return {words[0]: 1e3 * float(words[column]) for words in map(str.split, output.splitlines())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="those of torch_steps.py (default: all)")
    parser.add_argument("--gpu", action="store_true", help="use the real GPU")
    parser.add_argument("--cpu-time", action="store_true", help="count a step's processor time")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the best of (default: 3)")
    parser.add_argument("--warpcheck", type=Path, default=SOURCES.parent / "build/bin/warpcheck")
    given = parser.parse_args()
    plain = [sys.executable]
    checked = [str(given.warpcheck.resolve()), *(["--device", "gpu"] if given.gpu else []), "--", *plain]

    alone, ours = (
        min(execute([*command, "-c", "import torch"], {})[1] for _ in range(given.repeats))
        for command in (plain, checked)
    )
    table = Table("A process that only imports torch", dict.fromkeys(["alone s", "ours s", "added s"], "{:.2f}"))
    table.add("import", alone, ours, ours - alone)

    column = 2 if given.cpu_time else 1
    sides = (plain, "cuda" if given.gpu else "cpu"), (checked, "cuda")
    pairs = [[steps(*side, column, given.models) for side in sides] for _ in range(given.repeats)]
    table = Table("A training step", {"alone ms": "{:.2f}", "ours ms": "{:.2f}", "ours / alone": "{:.2f}x"})
    for name in pairs[0][0]:
        native, took = (min(run[name] for run in side) for side in zip(*pairs, strict=True))
        table.add(name, native, took, took / native)
    table.add_means()


if __name__ == "__main__":
    main()
