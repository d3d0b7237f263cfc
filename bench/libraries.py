"""What checking adds to a library's call."""

from collections.abc import Callable, Sequence

from harness import Harness, Table

PROGRAMS = ["libraries", "sparse"]


def libraries(bench: Harness, _: Callable[[Sequence[str]], list[str]]) -> None:
    table = Table(
        "Checked library calls, against the host's library alone",
        {"host ms": "{:.1f}", "checked ms": "{:.1f}", "ratio": "{:.2f}x", "tiny call, µs": "{:.1f}"},
    )
    for program in PROGRAMS:
        runs = [bench.once(bench.checked(program)) for _ in range(bench.repeats)]
        best = {name: min(run[name].seconds / run[name].work for run in runs) for name in runs[0]}
        for name in (name for name in best if f"{name}-host" in best):
            host = best[f"{name}-host"]
            table.add(name, 1e3 * host, 1e3 * best[name], best[name] / host, 1e6 * best[f"{name}-tiny"])
    table.add_means()
