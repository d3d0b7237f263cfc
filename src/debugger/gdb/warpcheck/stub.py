"""Asks the stopped launch about itself. The other end is debugger/queries.c."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import gdb

WARP_SIZE = 32
# As in debugger/machine.h.
FRAMES = range(0x410000000000, 0x480000000000)
IDLE_ADDRESS, CODE_END = 0x4A0000000000 - 0x1000, 0x500000000000
LOAD_ADDRESS, NO_CALLER_ADDRESS = IDLE_ADDRESS + 4, IDLE_ADDRESS + 8
UNWRITTEN_VIEW = 1 << 60
NO_KERNEL = "No kernel is stopped. Set a breakpoint in one, and run."

local_memory = range(0)  # as of the last stop


class Shape(NamedTuple):
    x: int
    y: int
    z: int

    def __str__(self) -> str:
        return f"({self.x},{self.y},{self.z})"

    @property
    def volume(self) -> int:
        return self.x * self.y * self.z

    def at(self, number: int) -> Shape:
        return Shape(number % self.x, number // self.x % self.y, number // self.x // self.y)

    def number_of(self, place: Shape) -> int:
        return place.x + self.x * (place.y + self.y * place.z)


class Thread(NamedTuple):
    block: int
    number: int

    @property
    def warp(self) -> int:
        return self.number // WARP_SIZE

    @property
    def lane(self) -> int:
        return self.number % WARP_SIZE


class Position(NamedTuple):
    """Where a thread is. One that is not live has no address."""

    address: int
    state: str


class Launch(NamedTuple):
    serial: int
    kernel: str
    grid: Shape
    block: Shape
    focus: Thread | None
    in_past: bool
    blocks_started: int
    local_memory: range
    notice: str

    def name(self, thread: Thread) -> str:
        return f"block {self.grid.at(thread.block)}, thread {self.block.at(thread.number)}"

    def describe_focus(self) -> str:
        focus = self.need_focus()
        when = ", in the past" if self.in_past else ""
        return f"{self.kernel}, {self.name(focus)}, warp {focus.warp}, lane {focus.lane}{when}"

    def need_focus(self) -> Thread:
        if not self.focus:
            raise gdb.GdbError("No thread is in focus.")
        return self.focus

    def warp_of(self, thread: Thread) -> range:
        return range(thread.warp * WARP_SIZE, min((thread.warp + 1) * WARP_SIZE, self.block.volume))


def try_asking(question: str) -> str | None:
    try:
        reply = gdb.selected_inferior().connection.send_packet(f"qCuda:{question}")
    except (gdb.error, AttributeError):
        return None
    return bytes.fromhex(reply[1:].decode()).decode(errors="replace") if reply and reply[:1] == b"=" else None


def ask(question: str) -> str:
    answer = try_asking(question)
    if answer is None:
        raise gdb.GdbError(NO_KERNEL)
    return answer


def find_launch() -> Launch | None:
    thread = gdb.selected_thread()
    answer = try_asking(f"state {thread.ptid[1]:x}") if thread and thread.is_stopped() else None
    if not answer:
        return None
    numbers, kernel, notice = answer.split("\n", 2)
    serial, *shapes, block, number, in_past, started, local, local_end = map(int, numbers.split())
    focus = Thread(block, number) if block >= 0 else None
    grid, size = Shape(*shapes[:3]), Shape(*shapes[3:])
    return Launch(serial, kernel, grid, size, focus, bool(in_past), started, range(local, local_end), notice)


def need_launch() -> Launch:
    launch = find_launch()
    if not launch:
        raise gdb.GdbError(NO_KERNEL)
    return launch


def resident_blocks() -> list[int]:
    return sorted(map(int, ask("blocks").split()))


def positions(block: int) -> list[Position]:
    lines = (line.split(" ", 1) for line in ask(f"threads {block:x}").splitlines())
    return [Position(int(address), state) for address, state in lines]


def move_focus(thread: Thread) -> str:
    """Gives the thread's state. The focus stays where it was unless the thread is live."""
    state = ask(f"focus {thread.block:x},{thread.number:x}")
    gdb.execute("maintenance flush register-cache", to_string=True)
    return state


def is_device_code(address: int) -> bool:
    return IDLE_ADDRESS <= address < CODE_END


def is_missing_caller(frame: gdb.Frame) -> bool:
    return bool(frame.pc() - 1 == NO_CALLER_ADDRESS)


def function_at(address: int) -> gdb.Block | None:
    try:
        block = gdb.block_for_pc(address)
    except RuntimeError:
        return None
    while block and not block.function:
        block = block.superblock
    return block


def frames() -> Iterator[gdb.Frame]:
    frame = gdb.newest_frame()
    while frame:
        yield frame
        frame = frame.older()


def instruction_at(address: int) -> str | None:
    text = try_asking(f"instruction {address:x}")
    return text and " ".join(text.split())
