"""What further schedules add to the whole run of a program whose threads signal to each other."""

from collections.abc import Callable, Sequence

from harness import Harness, Table

PROGRAMS = {
    "sort": ["real", "sort"],
    "sparse": ["real", "sparse"],
    "fences": ["scaling", "fences", "20000"],
}


def schedules(bench: Harness, choose: Callable[[Sequence[str]], list[str]]) -> None:
    columns = {"--explore 0 ms": "{:.0f}", "default ms": "{:.0f}", "added ms": "{:.0f}", "ratio": "{:.2f}x"}
    table = Table("Whole runs with further schedules, against those without", columns)
    for row in choose(list(PROGRAMS)):
        program, *arguments = PROGRAMS[row]
        commands = [[*bench.checked(program, *options), *arguments] for options in (("--explore", "0"), ())]
        rounds = [[bench.once(command)[row].process_seconds for command in commands] for _ in range(bench.repeats)]
        plain, explored = (1e3 * min(times) for times in zip(*rounds, strict=True))
        table.add(row, plain, explored, explored - plain, explored / plain)
    table.add_means()
    table.add_summary("worst", max)
