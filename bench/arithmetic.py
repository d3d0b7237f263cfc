"""What the arithmetic check costs kernels that make no bad value."""

from collections.abc import Callable, Sequence

from harness import Harness, Table, require_agreement

OTHER_CHECKS = "memory,api,uninit,race,sync,leak"


def arithmetic(bench: Harness, choose: Callable[[Sequence[str]], list[str]]) -> None:
    table = Table("All checks, against all but arithmetic", {"without ms": "{:.1f}", "with/without": "{:.2f}x"})
    kernels = list(bench.once([*bench.checked("suite-cuda", "--checks", "memory"), "0.01"]))
    for kernel in choose(kernels):
        without, full = (
            bench.best(kernel, [*bench.checked("suite-cuda", "--jobs", "1", "--checks", checks), bench.scale, kernel])
            for checks in (OTHER_CHECKS, "all")
        )
        require_agreement(kernel, without, full)
        table.add(kernel, 1e3 * without.seconds, full.seconds / without.seconds)
    table.add_means()
    table.add_summary("worst", max)
