"""Writes docs/reference/support.md from the product's tables: support.py LIST_TABLES PAGE."""

import itertools
import re
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

import tables

Tables = dict[str, list[list[str]]]

INTRODUCTION = """\
# What runs on the virtual device

An instruction or a call that does not run is reported as `unsupported` at its line, and the exit status is 98. Nothing
is guessed or skipped in silence.

This page is made from the tables in the source by `cmake --build build --target support-page`, and a test fails when it
is out of date. [The oracle](../../tests/oracle/README.md) says how results are compared with an H100's.
"""

DEVICE_CALLS = (
    "Kernels may call the device runtime, except for launches and updates of graphs, 3D copies and fills, and the "
    "queries of limits, cache settings and the runtime's version."
)
SPELLINGS = """\
A spelling's words are joined by dots; `a|b` means either, and `a?` may be left out. Modifiers may come in any order. A
spelling that is not listed does not run, except `mov.b128`.
"""


def paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False) + "\n"


def names(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def block(lines: Iterable[str]) -> str:
    return "```\n" + "".join(f"{line}\n" for line in lines) + "```\n"


def without_special_cases(patterns: Iterable[str]) -> list[str]:
    """Drops the patterns that are in the tables only for speed, since a wider one has all their spellings."""
    meanings = {pattern: set(tables.spellings(pattern)) for pattern in patterns}
    return [pattern for pattern, own in meanings.items() if not any(own < other for other in meanings.values())]


def merge_last_words(patterns: Iterable[str]) -> list[str]:
    """Joins the patterns that differ only in their last word."""
    endings: dict[str, dict[str, None]] = {}
    for pattern in patterns:
        start, _, last = pattern.rpartition(".")
        if last.endswith("?"):
            endings.setdefault(pattern, {})
        else:
            endings.setdefault(start + ".", {}).update(dict.fromkeys(last.split("|")))
    return sorted(start + "|".join(words) for start, words in endings.items())


def instructions(listed: Tables) -> Iterable[str]:
    families: dict[str, list[str]] = {}
    for name, family, _ in listed["operation"][1:]:
        families.setdefault(family, []).append(name)
    missing = families.pop("NONE")
    yield "## Instructions\n"
    rows = (f"| {family.lower()} | {names(operations)} |\n" for family, operations in families.items())
    yield "| family | operations |\n| --- | --- |\n" + "".join(rows)
    yield paragraph(f"These do not run: {names(missing)}.")
    yield paragraph(DEVICE_CALLS)
    yield "### Spellings of register-to-register instructions\n"
    yield SPELLINGS
    yield block(merge_last_words(without_special_cases(row[0] for row in listed["form"])))
    yield "### Spellings and shapes of matrix instructions\n"
    yield block(f"{spelling}\n    {shapes}" for spelling, shapes in listed["matrix"])
    yield "[Tensor cores](tensor-cores.md) has the shapes and limits of these:\n"
    yield block(row[0] for row in listed["async matrix"])


def calls(listed: Tables) -> Iterable[str]:
    for title, library in (("Runtime API", "RUNTIME"), ("Driver API", "DRIVER")):
        functions: dict[str, set[str]] = {}
        for name, exporter, function in listed["call"]:
            if exporter.startswith(library) and not name.startswith("__"):
                functions.setdefault(name, set()).add(function)
        interop = {name for name, found in functions.items() if found == {"api_no_interop"}}
        missing = {name for name, found in functions.items() if found == {"api_not_built"}}
        groups = (
            ("Calls that run", functions.keys() - interop - missing),
            ("Interop calls, which fail as on a card with no display", interop),
            ("Calls that are `unsupported`", missing),
        )
        yield f"## {title}\n"
        yield f"Of the {len(functions)} calls in the headers of CUDA {listed['toolkit'][0][0]}:\n"
        for heading, group in groups:
            yield f"### {heading} ({len(group)})\n"
            by_subject = itertools.groupby(sorted(group), lambda name: re.sub(r"^(cu(?:da)?[A-Z]).*", r"\1", name))
            yield "\n".join(paragraph(names(some)) for _, some in by_subject)


def page(listed: Tables) -> str:
    return "\n".join([INTRODUCTION, *instructions(listed), *calls(listed)])


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(page(tables.read(Path(sys.argv[1]))))
