"""What --coverage and --efficiency cost."""

from collections.abc import Callable, Sequence

from harness import Harness, Result, Table, require_agreement


def measuring(bench: Harness, choose: Callable[[Sequence[str]], list[str]]) -> None:
    columns = {"plain ms": "{:.1f}", "coverage/plain": "{:.2f}x", "efficiency/plain": "{:.2f}x"}
    table = Table("All checks, with --coverage and with --efficiency", columns)
    choices = [(), ("--coverage", str(bench.folder / "coverage.info")), ("--efficiency",)]

    def run(kernel: str, options: Sequence[str]) -> Result:
        return bench.once([*bench.checked("suite-cuda", "--jobs", "1", *options), bench.scale, kernel])[kernel]

    for kernel in choose(list(bench.once([*bench.checked("suite-cuda", "--checks", "memory"), "0.01"]))):
        # They take turns, so that a busy moment is as likely to fall on each.
        rounds = [[run(kernel, options) for options in choices] for _ in range(bench.repeats)]
        require_agreement(kernel, *rounds[0])
        plain, *measured = (min(result.seconds for result in results) for results in zip(*rounds, strict=True))
        table.add(kernel, 1e3 * plain, *(seconds / plain for seconds in measured))
    table.add_means()
    table.add_summary("worst", max)
