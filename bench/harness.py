"""Builds the benchmark's programs, runs them, and prints tables."""

import hashlib
import math
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
NVCC = ["nvcc", "-O2", "-std=c++20", "-arch=sm_90"]
RECIPES = {
    "suite-cuda": [*NVCC, "-lineinfo", "suite.cpp", "device_cuda.cu"],
    "suite-cuda-debug": [*NVCC, "-G", "suite.cpp", "device_cuda.cu"],
    "suite-opencl": ["c++", "-O2", "-std=c++20", "suite.cpp", "device_opencl.cpp", "-lOpenCL"],
    "scaling": [*NVCC, "-g", "-lineinfo", "scaling.cu"],
    "repeats": [*NVCC, "-lineinfo", "repeats.cu"],
    "module": [*NVCC, "module.cpp", "-lcuda"],
    "real": [*NVCC, "-lineinfo", "real.cu"],
    "pipeline": [
        *NVCC[:-1],
        "-gencode=arch=compute_90a,code=compute_90a",
        "-lineinfo",
        "pipeline.cu",
        "-lcuda",
        "-ldl",
    ],
    "gemm": [*NVCC, "gemm.cpp", "-lcublas", "-ldl"],
    "libraries": [*NVCC, "libraries.cpp", "-lcublas", "-lcublasLt", "-lcusolver", "-lcurand", "-ldl"],
    "sparse": [*NVCC, "sparse.cpp", "-lcusparse"],
}


class BenchError(Exception):
    pass


@dataclass(frozen=True)
class Result:
    """A line that a program printed, and how long its whole process took."""

    seconds: float
    work: float
    touched_bytes: int
    checksum: float
    peak_bytes: int
    process_seconds: float


@dataclass(frozen=True)
class Harness:
    warpcheck: Path
    folder: Path
    repeats: int
    cpu_time: bool
    scale: str  # multiplies the work of the suite's kernels

    def program(self, name: str) -> str:
        """Builds a program, unless its sources are as they were."""
        recipe = RECIPES[name]
        sources = sorted({*SOURCES.glob("*.h"), *(SOURCES / word for word in recipe if word.endswith((".cu", ".cpp")))})
        digest = hashlib.sha256(repr(recipe).encode() + b"".join(path.read_bytes() for path in sources)).hexdigest()
        program, stamp = self.folder / name, self.folder / f"{name}.sha256"
        if not (program.exists() and stamp.exists() and stamp.read_text() == digest):
            self.folder.mkdir(parents=True, exist_ok=True)
            execute([*recipe, "-o", str(program)], {})
            stamp.write_text(digest)
        return str(program)

    def checked(self, name: str, *options: str) -> list[str]:
        return [str(self.warpcheck), *options, "--", self.program(name)]

    def once(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> dict[str, Result]:
        output, process_seconds = execute(command, environment or {})
        results = {}
        for name, wall, cpu, work, touched, peak, checksum in map(str.split, output.splitlines()):
            seconds = float(cpu if self.cpu_time else wall)
            results[name] = Result(seconds, float(work), int(touched), float(checksum), int(peak), process_seconds)
        return results

    def best(self, name: str, command: Sequence[str], environment: Mapping[str, str] | None = None) -> Result:
        return min((self.once(command, environment)[name] for _ in range(self.repeats)), key=lambda run: run.seconds)


def execute(command: Sequence[str], environment: Mapping[str, str]) -> tuple[str, float]:
    """Gives the output and the seconds."""
    start = time.perf_counter()
    try:
        done = subprocess.run(
            command, cwd=SOURCES, env={**os.environ, **environment}, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise BenchError(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout, time.perf_counter() - start


def require_agreement(kernel: str, *results: Result) -> None:
    if not all(math.isclose(result.checksum, results[0].checksum, rel_tol=1e-6) for result in results):
        raise BenchError(f"{kernel}: the results differ: {[result.checksum for result in results]}")


def geometric_mean(values: Iterable[float]) -> float:
    logarithms = [math.log(value) for value in values]
    return math.exp(sum(logarithms) / len(logarithms))


class Table:
    """Prints each row as it comes. A column is a heading and a format; those whose format ends in x are ratios."""

    def __init__(self, title: str, columns: Mapping[str, str]) -> None:
        self.columns = columns
        self.rows: list[Sequence[float]] = []
        print(f"\n{title}")
        self._print("", list(columns))

    def _print(self, label: str, cells: Sequence[str]) -> None:
        padded = (cell.rjust(max(len(heading), 8) + 2) for heading, cell in zip(self.columns, cells, strict=True))
        print(f"  {label:<17}{''.join(padded)}", flush=True)

    def add(self, label: str, *values: float) -> None:
        self.rows.append(values)
        self._print(label, [form.format(value) for form, value in zip(self.columns.values(), values, strict=True)])

    def add_summary(
        self,
        label: str,
        summary: Callable[[Sequence[float]], float],
        counts: Callable[[Sequence[float]], bool] = lambda _: True,
    ) -> None:
        """Sums up the ratios of the rows that count."""
        columns = zip(self.columns.values(), zip(*filter(counts, self.rows), strict=True), strict=False)
        cells = [form.format(summary(values)) if form.endswith("x") else "" for form, values in columns]
        if cells:
            self._print(label, cells)

    def add_means(self) -> None:
        self.add_summary("geometric mean", geometric_mean)
