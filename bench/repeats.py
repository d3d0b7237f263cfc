"""What a mistake costs that is made again and again, against the mended program."""

import re
from collections.abc import Callable, Sequence

from harness import SOURCES, Harness, Table

BUGS = re.findall(r'^    \{"([\w-]+)",', (SOURCES / "repeats.cu").read_text(), re.MULTILINE)


def repeats(bench: Harness, choose: Callable[[Sequence[str]], list[str]]) -> None:
    columns = {"mended ms": "{:.1f}", "buggy ms": "{:.1f}", "ratio": "{:.2f}x"}
    table = Table("A finding that repeats, against its mended twin", columns)
    for bug in choose(BUGS):
        command = [*bench.checked("repeats", "--error-exitcode", "0"), bug]
        mended, buggy = (1e3 * bench.best(bug, [*command, *twin]).seconds for twin in (["mended"], []))
        table.add(bug, mended, buggy, buggy / mended)
    table.add_means()
    table.add_summary("worst", max)
