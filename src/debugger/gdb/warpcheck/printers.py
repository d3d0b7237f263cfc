"""Marks values that are not what they seem: not set yet, never written, or a pointer that is each thread's own."""

from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import gdb

from . import stub

NEVER_WRITTEN = "<never written>"
SCALARS = (
    gdb.TYPE_CODE_INT,
    gdb.TYPE_CODE_FLT,
    gdb.TYPE_CODE_PTR,
    gdb.TYPE_CODE_CHAR,
    gdb.TYPE_CODE_BOOL,
    gdb.TYPE_CODE_ENUM,
)
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
MAX_BYTES = 1 << 16  # gdb's own limit for a value


class Worded:
    def __init__(self, words: Callable[[], str]) -> None:
        self.to_string = words


def unwritten(address: int, size: int) -> bytes:
    """A flag for each byte. They are read as memory, since a packet of our own would make gdb drop its frames."""
    return bytes(gdb.selected_inferior().read_memory(stub.UNWRITTEN_VIEW + address, size))


def show_array(value: gdb.Value, flags: bytes) -> str:
    """gdb would fold zeros that were written together with those that were not."""
    size, shown = value[0].type.sizeof, 0
    parts: list[str] = []
    limit = gdb.parameter("print elements") or len(flags)
    for blank, group in groupby(range(len(flags) // size), lambda i: all(flags[i * size : (i + 1) * size])):
        run = list(group)
        if shown >= limit:
            return "{" + ", ".join(parts) + "...}"
        if blank:
            parts += [f"{NEVER_WRITTEN} <repeats {len(run)} times>"] if len(run) > 4 else [NEVER_WRITTEN] * len(run)
        elif any(flags[run[0] * size : (run[-1] + 1) * size]):
            parts += [str(value[i]) for i in run[:limit]] + ["..."] * (len(run) > limit)
        else:
            text = str(value[run[0]].address.cast(value[0].type.array(len(run) - 1).pointer()).dereference())
            parts.append(text[1:-1] if text.startswith("{") else text)
        shown += 1 if blank else len(run)
    return "{" + ", ".join(parts) + "}"


def is_current(value: gdb.Value) -> bool:
    """One from the history, or a watchpoint's old one, may differ from what the memory holds now."""
    return bool(value.is_lazy or value.format_string(raw=True) == value.address.dereference().format_string(raw=True))


def mark_unwritten(value: gdb.Value, address: int, code: int) -> Worded | None:
    size = value.type.sizeof
    flags = unwritten(address, size) if 0 < size <= MAX_BYTES and address < stub.UNWRITTEN_VIEW else b""
    if not any(flags) or not is_current(value):
        return None
    if code == gdb.TYPE_CODE_ARRAY:
        return Worded(lambda: show_array(value, flags))
    return Worded(lambda: NEVER_WRITTEN if all(flags) else f"{value.format_string(raw=True)} <partly never written>")


def mark_value(value: gdb.Value) -> Worded | None:
    code = value.type.strip_typedefs().code
    thread = gdb.selected_thread()
    if not thread or not thread.is_stopped() or value.is_optimized_out or value.address is None or code in REFERENCES:
        return None
    address = int(value.address)
    if address in stub.FRAMES:
        return Worded(lambda: "<not set yet>") if any(unwritten(address, 1)) else None
    return mark_unwritten(value, address, code) if code in SCALARS or code == gdb.TYPE_CODE_ARRAY else None


def mark_pointer(value: gdb.Value) -> Worded | None:
    if value.type.strip_typedefs().code != gdb.TYPE_CODE_PTR or value.is_optimized_out:
        return None
    if int(value) not in stub.FRAMES and int(value) not in stub.local_memory:
        return None
    plain = value.format_string(raw=True)
    return Worded(lambda: f"{plain if chr(34) in plain else f'({value.type}) {plain}'} <private to this thread>")


def register() -> None:
    gdb.pretty_printers.append(mark_value)
    # An editor cannot expand a pointer that has a printer.
    if b"--interpreter" not in Path("/proc/self/cmdline").read_bytes():
        gdb.pretty_printers.append(mark_pointer)
