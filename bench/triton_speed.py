"""Triton kernels with all checks, against Triton's own interpreter. TORCH_PYTHON names a Python that has Triton."""

import math
import os
from collections.abc import Callable, Sequence

from harness import SOURCES, BenchError, Harness, Table

KERNELS = ["add", "softmax", "layer_norm", "dropout", "product", "attention"]


def triton(bench: Harness, _: Callable[[Sequence[str]], list[str]]) -> None:
    python = [os.environ.get("TORCH_PYTHON", str(SOURCES.parent / "build/torch/bin/python")), "triton_kernels.py"]
    environment = {"TRITON_CACHE_DIR": str(bench.folder / "triton"), "OMP_NUM_THREADS": "1"}
    interpreted = bench.once([*python, "1", *KERNELS], environment | {"TRITON_INTERPRET": "1"})
    for device in "sm_80", "sm_90":
        command = [str(bench.warpcheck), "--device", device, "--", *python, str(bench.repeats), *KERNELS]
        table = Table(
            f"Triton kernels on {device}, against TRITON_INTERPRET=1",
            {"interpreter ms": "{:.0f}", "warpcheck ms": "{:.1f}", "as fast": "{:.0f}x"},
        )
        for name, ours in bench.once(command, environment).items():
            theirs = interpreted[name]
            # The two round their sums of halves in different ways.
            if not math.isclose(ours.checksum, theirs.checksum, rel_tol=1e-4):
                raise BenchError(f"{name}: the results differ: {ours.checksum} and {theirs.checksum}")
            table.add(name, 1e3 * theirs.seconds, 1e3 * ours.seconds, theirs.seconds / ours.seconds)
        table.add_means()
