"""`info cuda`, and PTX in place of machine code."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import gdb

from . import stub
from .stub import WARP_SIZE, Launch, Position
from .tables import print_table, runs, span, star

INSTRUCTION_BYTES = 4
# The C type of each kind of register that is not just bits.
REGISTER_TYPES = {"f32": "float", "f64": "double", "pred": "bool"}


def line_of(position: Position) -> str:
    if not position.address:
        return ""
    place = gdb.find_pc_line(position.address)
    return f"{Path(place.symtab.filename).name}:{place.line}" if place.symtab else hex(position.address)


def list_kernels(launch: Launch, _: str) -> None:
    """The kernel that is stopped."""
    started = f"{launch.blocks_started} of {launch.grid.volume}"
    row = ["*", 0, launch.serial, launch.grid, launch.block, started, launch.kernel]
    print_table(["", "kernel", "launch", "gridDim", "blockDim", "blocks started", "name"], [row])


def block_runs(launch: Launch) -> list[tuple[range, str | None]]:
    """Every block: each resident one alone, and the rest in runs with their state."""
    resident = stub.resident_blocks()
    # Blocks start nearly in order, so only those close to the newest need to be asked about.
    edge = range(max(launch.blocks_started - 64, 0), min(launch.blocks_started + 64, launch.grid.volume))
    starts = sorted({0, *resident, *(block + 1 for block in resident), *edge, edge.stop} - {launch.grid.volume})
    found: list[tuple[range, str | None]] = []
    for start, end in zip(starts, [*starts[1:], launch.grid.volume], strict=True):
        state = None if start in resident else stub.positions(start)[0].state
        if state and found and found[-1][1] == state:
            start = found.pop()[0].start
        found.append((range(start, end), state))
    return found


def list_blocks(launch: Launch, _: str) -> None:
    """The kernel's blocks."""
    focus = launch.focus.block if launch.focus else -1
    rows = (
        (star(focus in run), span(run, launch.grid.at), run.stop - run.start, state or "resident")
        for run, state in block_runs(launch)
    )
    print_table(["", "block", "count", "state"], rows)


def list_warps(launch: Launch, _: str) -> None:
    """The warps of the block in focus, each where most of its lanes are."""
    focus = launch.need_focus()
    positions, rows = stub.positions(focus.block), []
    for first in range(0, launch.block.volume, WARP_SIZE):
        lanes = positions[first : first + WARP_SIZE]
        live = [position for position in lanes if position.address]
        commonest = Counter(live or lanes).most_common(1)[0][0]
        together = sum(1 << lane for lane, position in enumerate(lanes) if position.address and position == commonest)
        elsewhere = sum(1 << lane for lane, position in enumerate(lanes) if position.address) & ~together
        warp = first // WARP_SIZE
        masks = f"{together:#010x}", f"{elsewhere:#010x}"
        rows.append(
            [star(warp == focus.warp), warp, launch.block.at(first), *masks, commonest.state, line_of(commonest)]
        )
    print_table(["", "warp", "first thread", "lanes here", "elsewhere", "state", "line"], rows)


def list_lanes(launch: Launch, _: str) -> None:
    """The lanes of the warp in focus."""
    focus = launch.need_focus()
    positions = stub.positions(focus.block)
    rows = (
        (star(n == focus.number), n % WARP_SIZE, launch.block.at(n), positions[n].state, line_of(positions[n]))
        for n in launch.warp_of(focus)
    )
    print_table(["", "lane", "thread", "state", "line"], rows)


def list_threads(launch: Launch, _: str) -> None:
    """The kernel's threads. Neighbours that are at the same place share a row."""
    rows: list[tuple[object, ...]] = []
    everyone = range(launch.block.volume)
    for blocks, state in block_runs(launch):
        places = [] if state else [(position.state, line_of(position)) for position in stub.positions(blocks[0])]
        for run, place in [(everyone, (state, ""))] if state else runs(everyone, places.__getitem__):
            has_focus = bool(launch.focus and launch.focus.block in blocks and launch.focus.number in run)
            names = span(blocks, launch.grid.at), span(run, launch.block.at)
            count = (blocks.stop - blocks.start) * len(run)
            rows.append((star(has_focus), *names, count, *place))
    print_table(["", "block", "thread", "count", "state", "line"], rows)


def registers() -> dict[str, tuple[int, str]]:
    """The address and type of each PTX register of the selected call."""
    lines = stub.ask(f"registers {int(gdb.selected_frame().read_register('rbp')):x}").splitlines()
    return {name: (int(address), kind.lstrip(".")) for address, kind, name in map(str.split, lines)}


def read_register(address: int, kind: str) -> tuple[int, object]:
    size = 1 if kind == "pred" else int("".join(filter(str.isdigit, kind.partition("x")[0]))) // 8
    raw = bytes(gdb.selected_inferior().read_memory(address, size * (2 if "x2" in kind else 1)))
    if kind in REGISTER_TYPES:
        return int.from_bytes(raw, "little"), gdb.parse_and_eval(f"*({REGISTER_TYPES[kind]} *){address}")
    return int.from_bytes(raw, "little"), int.from_bytes(raw, "little", signed=not kind.startswith("u"))


def list_registers(launch: Launch, names: str) -> None:
    """The PTX registers of the selected call, or those that are named."""
    launch.need_focus()
    known, rows = registers(), []
    for name in names.split() or known:
        found = known.get(name) or known.get(f"%{name.lstrip('$')}")
        if not found:
            raise gdb.GdbError(f"This function has no register '{name}'.")
        bits, value = read_register(*found)
        rows.append((name, found[1], hex(bits), value))
    print_table(["register", "type", "bits", "value"], rows)


def list_mbarriers(launch: Launch, _: str) -> None:
    """The mbarriers of the block in focus: their phases and counts, the copies in flight, and who waits."""
    launch.need_focus()
    print(stub.ask("mbarriers").rstrip() or "This block has set up no mbarrier.")


def list_groups(launch: Launch, _: str) -> None:
    """The copies, bulk stores, wgmma and tcgen05 operations that the thread in focus has not waited for."""
    launch.need_focus()
    print(stub.ask("groups").rstrip() or "This thread has nothing in flight, but for what 'info cuda mbarriers' shows.")


class Listing(gdb.Command):  # type: ignore[misc]
    def __init__(self, name: str, show: Callable[[Launch, str], None]) -> None:
        self.__doc__, self.show = show.__doc__, show
        super().__init__(f"info cuda {name}", gdb.COMMAND_STATUS)

    def invoke(self, text: str, from_terminal: bool) -> None:
        self.show(stub.need_launch(), text)


class Info(gdb.Command):  # type: ignore[misc]
    """List the kernel's blocks, warps, lanes, threads, registers, mbarriers or groups in flight."""

    def __init__(self) -> None:
        super().__init__("info cuda", gdb.COMMAND_STATUS, prefix=True)

    def invoke(self, text: str, from_terminal: bool) -> None:
        raise gdb.GdbError(f"'info cuda' is followed by one of: {', '.join(LISTINGS)}.")


class Ptx(gdb.Command):  # type: ignore[misc]
    """List the PTX around the selected call's next instruction.
    Usage: cuda ptx [COUNT]"""

    def __init__(self) -> None:
        super().__init__("cuda ptx", gdb.COMMAND_FILES)

    def invoke(self, text: str, from_terminal: bool) -> None:
        stub.need_launch().need_focus()
        count, now = int(text) if text.isdigit() else 10, gdb.selected_frame().pc() & -INSTRUCTION_BYTES
        function, rows = gdb.block_for_pc(now), []
        while function.superblock and not function.superblock.is_static:
            function = function.superblock
        first = max(now - count // 2 * INSTRUCTION_BYTES, function.start)
        for address in range(first, min(first + count * INSTRUCTION_BYTES, function.end), INSTRUCTION_BYTES):
            place = line_of(Position(address, ""))
            rows.append(("=>" if address == now else "", hex(address), place, stub.instruction_at(address)))
        print_table(["", "address", "line", "instruction"], rows)


def show_ptx_as_disassembly() -> None:
    import gdb.disassembler

    class Disassembler(gdb.disassembler.Disassembler):  # type: ignore[misc]
        def __call__(self, info: Any) -> Any:
            text = stub.instruction_at(info.address)
            length = INSTRUCTION_BYTES - info.address % INSTRUCTION_BYTES
            return gdb.disassembler.DisassemblerResult(length, text) if text else None

    gdb.disassembler.register_disassembler(Disassembler("ptx"))


LISTINGS = {
    show.__name__.removeprefix("list_"): show
    for show in (
        list_kernels,
        list_blocks,
        list_warps,
        list_lanes,
        list_threads,
        list_registers,
        list_mbarriers,
        list_groups,
    )
}


def register() -> None:
    Info()
    Ptx()
    for name, show in LISTINGS.items():
        Listing(name, show)
    with suppress(ImportError):  # gdb 12 has no such interface
        show_ptx_as_disassembly()
