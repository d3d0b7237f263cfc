"""Tells the user's frames from those of libraries, and shortens the latter in backtraces."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby, islice
from pathlib import Path

import gdb
from gdb.FrameDecorator import FrameDecorator

from . import stub

OUR_FOLDER = Path(__file__).resolve().parents[2]
OUR_LIBRARY = "libwarpcheck.so"
LIBRARY_SOURCE = re.compile(
    r"/(targets/[^/]+|cuda[^/]*|cu\d+|bin/\.\./*)/include/|/include/(cccl|c\+\+|crt)/|^/usr/include/|\.stub\.c$|tmpxft_"
)
MAX_FRAMES_SEARCHED = 256


@cache
def is_our_file(path: str | None) -> bool:
    return bool(path) and OUR_FOLDER in Path(path or "").resolve().parents


def is_library(frame: gdb.Frame) -> bool:
    """Ours, the toolkit's or the C++ library's, or what nvcc has written: a routine with no lines, or a stub."""
    source, callee = frame.find_sal().symtab, frame.newer()
    return (
        is_our_file(gdb.solib_name(frame.pc()))
        or bool(source and LIBRARY_SOURCE.search(source.filename))
        or (not source and stub.NO_CALLER_ADDRESS + 1 < frame.pc() < stub.CODE_END)
        or bool(callee and "__device_stub_" in (callee.name() or ""))
    )


def users_frame() -> gdb.Frame | None:
    for frame in stub.frames():
        is_system = Path(gdb.solib_name(frame.pc()) or "").name.startswith(("libc.so", "libcuda.so", "libcudart.so"))
        if not (is_library(frame) or is_system or frame.type() == gdb.SIGTRAMP_FRAME):
            return frame
    return None


def without_arguments(name: str) -> str:
    """Leaves out what templates and functions take, and the namespaces that only hold a version."""
    name = re.sub(r"\b(THRUST_\w+_NS|CUB_\w+|_V_\w+|__\d+|_INTERNAL_\w+)::", "", name)
    kept, depth = "", 0
    for part in re.findall(r"operator\s*(?:\(\)|[<>=-]+)|.", name):
        depth += part in ("<", "(")
        kept += "" if depth else part
        depth -= bool(depth) and part in (">", ")")
    return kept.removesuffix(" const").removeprefix("void ").strip()


class PlainFrame(FrameDecorator):  # type: ignore[misc]
    """As gdb shows a frame that no filter has touched."""

    def function(self) -> str:
        return str(self.inferior_frame().name() or "??")

    def address(self) -> int | None:
        frame = self.inferior_frame()
        callee = frame.newer()
        is_exact = callee.type() == gdb.INLINE_FRAME if callee else frame.find_sal().pc == frame.pc()
        return None if is_exact else int(frame.pc())


class LibraryFrame(PlainFrame):
    def __init__(self, base: FrameDecorator, hidden: int) -> None:
        super().__init__(base)
        self.hidden = hidden

    def function(self) -> str:
        frame = self.inferior_frame()
        name = "CUDA call" if is_our_file(gdb.solib_name(frame.pc())) else without_arguments(frame.name() or "??")
        return f"{name} [+{self.hidden} library frames]" if self.hidden else name

    def frame_args(self) -> None:
        return None

    def filename(self) -> str | None:
        return Path(super().filename()).name if super().filename() else None


class ReturnedFrame(FrameDecorator):  # type: ignore[misc]
    """A call that led to the launch, and has since returned. Only its place is known."""

    def __init__(self, base: FrameDecorator, address: int) -> None:
        super().__init__(base)
        self.place, self.block = gdb.find_pc_line(address), stub.function_at(address)

    def function(self) -> str:
        return f"launched earlier from {self.block.function.print_name.partition('(')[0] if self.block else '??'}"

    def filename(self) -> str | None:
        return str(self.place.symtab.filename) if self.place.symtab else None

    def line(self) -> int | None:
        return int(self.place.line) or None

    def address(self) -> None:
        return None

    frame_args = frame_locals = address


def side_of(frame: gdb.Frame) -> tuple[bool, bool]:
    return is_library(frame), stub.is_device_code(frame.pc())


class Shortener:
    name, priority = "warpcheck", 100

    def __init__(self) -> None:
        self.is_wanted = True

    @property
    def enabled(self) -> bool:
        """With nothing to shorten, gdb's own backtrace is better."""
        frames = islice(stub.frames(), MAX_FRAMES_SEARCHED) if gdb.selected_thread() else ()
        return self.is_wanted and any(is_library(frame) or stub.is_missing_caller(frame) for frame in frames)

    @enabled.setter
    def enabled(self, is_wanted: bool) -> None:
        self.is_wanted = is_wanted

    def filter(self, frames: Iterable[FrameDecorator]) -> Iterator[FrameDecorator]:
        for (in_library, _), group in groupby(frames, lambda frame: side_of(frame.inferior_frame())):
            run = list(group)
            if in_library:
                if len(run) > 1 and not run[0].inferior_frame().newer():
                    yield LibraryFrame(run.pop(0), 0)
                yield LibraryFrame(run[-1], len(run) - 1)
                continue
            for frame in run:
                yield from (
                    launched_from(frame) if stub.is_missing_caller(frame.inferior_frame()) else [PlainFrame(frame)]
                )


def launched_from(frame: FrameDecorator) -> Iterator[FrameDecorator]:
    for address in map(int, (stub.try_asking("launched from") or "").split()):
        returned = ReturnedFrame(frame, address)
        if returned.filename() and not LIBRARY_SOURCE.search(returned.filename() or ""):
            yield returned
            if returned.function().endswith(" main"):
                return


def register() -> None:
    gdb.frame_filters[Shortener.name] = Shortener()
