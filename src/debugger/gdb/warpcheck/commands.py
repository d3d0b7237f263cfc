"""`cuda`: moves the focus, and prints a value for many threads."""

import re

import gdb

from . import stub
from .stub import WARP_SIZE, Launch, Shape, Thread
from .tables import print_table, runs, span, star

COORDINATES = ("kernel", "block", "thread", "warp", "lane")
SELECTOR = re.compile(r"\s*([a-z]+)\s*(\([\d\s,]*\)|\d[\d\s,]*)?\s*")
OLD_SPELLING = re.compile(r"<<<(\([\d,]*\)|\d*)(?:,(\([\d,]*\)|\d+))?>>>")
THREAD_PARTS = ("apply", "find", "name")
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
ADVICE = {
    "not started": "has not started; a breakpoint with a condition on blockIdx and threadIdx will stop in it",
    "ended": "has ended; reverse-continue to a breakpoint with a condition on blockIdx and threadIdx goes back to it",
}


def parse_selectors(text: str) -> dict[str, list[int]]:
    selectors = {}
    while text:
        match = SELECTOR.match(text)
        if not match or match[1] not in COORDINATES:
            raise gdb.GdbError(f"Cannot read '{text}'. Try 'cuda block (1,0,0) thread (5,0,0)', or 'help cuda'.")
        selectors[match[1]] = [int(number) for number in re.findall(r"\d+", match[2] or "")]
        text = text[match.end() :]
    return selectors


def place_in(shape: Shape, current: int, numbers: list[int], noun: str, whole: str) -> int:
    """Coordinates that are left out stay as they are."""
    if len(numbers) > len(shape):
        raise gdb.GdbError(f"A {noun} has at most three coordinates.")
    place = Shape(*numbers, *shape.at(current)[len(numbers) :])
    if any(coordinate >= size for coordinate, size in zip(place, shape, strict=True)):
        raise gdb.GdbError(f"There is no {noun} {place}: the {whole} is {shape}.")
    return shape.number_of(place)


def chosen_thread(launch: Launch, selectors: dict[str, list[int]]) -> Thread:
    now = launch.focus or Thread(0, 0)
    if any(selectors.get("kernel", [])):
        raise gdb.GdbError("Kernels run one at a time, and the one that is stopped is kernel 0.")
    block = place_in(launch.grid, now.block, selectors.get("block", []), "block", "grid")
    number = place_in(launch.block, now.number, selectors.get("thread", []), "thread", "block")
    warp, lane = (selectors.get("warp") or [number // WARP_SIZE])[0], (selectors.get("lane") or [number % WARP_SIZE])[0]
    if lane >= WARP_SIZE or warp * WARP_SIZE + lane >= launch.block.volume:
        raise gdb.GdbError(f"There is no lane {lane} in warp {warp}: the block has {launch.block.volume} threads.")
    return Thread(block, warp * WARP_SIZE + lane)


class Cuda(gdb.Command):  # type: ignore[misc]
    """Show or choose the GPU thread that is in focus.
    Usage: cuda [block (X,Y,Z)] [thread (X,Y,Z)] [warp N] [lane N]
    Brackets may be left out, and coordinates that are left out stay as they are."""

    def __init__(self) -> None:
        super().__init__("cuda", gdb.COMMAND_RUNNING, prefix=True)

    def invoke(self, text: str, from_terminal: bool) -> None:
        self.dont_repeat()
        selectors, launch = parse_selectors(text), stub.need_launch()
        if not any(selectors.values()):
            print(launch.describe_focus())
            return
        switch_to(launch, chosen_thread(launch, selectors))


def line_at(address: int) -> str:
    return f"line {gdb.find_pc_line(address).line}"


def switch_to(launch: Launch, thread: Thread) -> None:
    """Another warp has stood still while the focus was stepped, so it is first brought as far."""
    goal = stub.positions(launch.focus.block)[launch.focus.number].address if launch.focus else 0
    start = stub.positions(thread.block)[thread.number].address
    stub.ask(f"bring {thread.block:x},{thread.number:x}")
    moved = stub.need_launch()
    if moved.notice.endswith("]") and moved.notice != launch.notice and moved.focus:
        print(moved.notice)
        thread = moved.focus
    state, name = stub.move_focus(thread), launch.name(thread).capitalize()
    if state in ADVICE:
        print(f"{name} {ADVICE[state]}. The focus is unchanged.")
        return
    end = stub.positions(thread.block)[thread.number].address
    if goal and end == goal != start:
        print(f"{name} {f'was at {line_at(start)}' if start else 'had not started'}, and has run to {line_at(goal)}.")
    elif goal and line_at(end) != line_at(goal):
        where = f"is at {line_at(end)}" if end == start else f"has run as far as {line_at(end)}"
        why = f", where it is {state}" if state not in ("running", "ready") else ""
        print(f"{name} {where}{why}, and not at {line_at(goal)}. What it has not assigned is <not set yet>.")
    print(f"[Focus on {stub.need_launch().describe_focus()}]")
    gdb.execute("frame 0")


class HostThread(gdb.Command):  # type: ignore[misc]
    """Switch between the host's threads, or with <<<(X,Y,Z),(X,Y,Z)>>> between a kernel's.
    Usage: thread [ID | apply ... | find ... | name ...]
    'cuda thread' is the newer way to choose a kernel's thread."""

    def __init__(self) -> None:
        # gdb's own command cannot be extended, nor called once it is replaced; its parts can.
        for part in THREAD_PARTS:
            gdb.execute(f"alias -a -- host-thread-{part} = thread {part}")
        super().__init__("thread", gdb.COMMAND_RUNNING)

    def invoke(self, text: str, from_terminal: bool) -> None:
        first, _, rest = text.partition(" ")
        parts = [part for part in THREAD_PARTS if first and part.startswith(first)]
        try:
            if parts:
                gdb.execute(f"host-thread-{parts[0]} {rest}", from_terminal)
            elif text.startswith("<<<"):
                self.choose_on_device(text)
            else:
                self.choose_on_host(text)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None

    def choose_on_device(self, text: str) -> None:
        match = OLD_SPELLING.fullmatch(text.replace(" ", ""))
        if not match:
            raise gdb.GdbError("Try 'thread <<<(0,0),(95,0,0)>>>', or 'cuda block 0 thread 95'.")
        block, thread = match.groups() if match[2] else ("", match[1])
        gdb.execute(f"cuda block {block} thread {thread}")

    def choose_on_host(self, text: str) -> None:
        if text:
            number = int(gdb.parse_and_eval(text.removeprefix("1.")))
            found = [thread for thread in gdb.selected_inferior().threads() if thread.num == number]
            if not found:
                raise gdb.GdbError(f"The host has no thread {number}. For a kernel's, use 'cuda thread {number}'.")
            found[0].switch()
        now = gdb.selected_thread()
        if not now:
            raise gdb.GdbError("No thread selected")
        print(
            f"[{'Switching to thread' if text else 'Current thread is'} {now.num} (Thread {now.ptid[0]}.{now.ptid[1]})]"
        )
        if text:
            gdb.execute("frame")
        if stub.find_launch():
            print("This is a thread of the host. For one of the kernel's, use 'cuda thread'.")


def call_path(frame: gdb.Frame) -> list[str]:
    return [frame.name(), *(call_path(frame.older()) if frame.older() else [])]


def evaluate_in(thread: Thread, path: list[str], expression: str, letter: str | None) -> str:
    """The value in the thread's call that matches the selected one."""
    stub.move_focus(thread)
    own = list(stub.frames())[-len(path) :]
    if [frame.name() for frame in own] != path:
        return f"<not in {path[0]}>"
    own[0].select()
    try:
        value = gdb.parse_and_eval(expression)
        if value.type.strip_typedefs().code in REFERENCES and not value.is_optimized_out:
            value = value.referenced_value()
        options = {"format": letter} if letter else {}
        return str(value.format_string(pretty_structs=False, pretty_arrays=False, **options))
    except gdb.error as error:
        return f"<{str(error).rstrip('.')}>"


class Print(gdb.Command):  # type: ignore[misc]
    """Print a value for each thread of the warp in focus, or of its block.
    Usage: cuda print [-block] [/FORMAT] EXPRESSION
    Neighbours with equal values share a row."""

    def __init__(self) -> None:
        super().__init__("cuda print", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, text: str, from_terminal: bool) -> None:
        match = re.fullmatch(r"(?:/(\w)\s+)?(?:-(block|warp)\s+)?(?:/(\w)\s+)?(.+)", text)
        if not match:
            raise gdb.GdbError("Usage: cuda print [-block] [/FORMAT] EXPRESSION")
        expression, launch = match[4], stub.need_launch()
        focus, selected = launch.need_focus(), gdb.selected_frame()
        level, path, positions = selected.level(), call_path(selected), stub.positions(focus.block)
        try:
            gdb.execute(f"whatis {expression}", to_string=True)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None

        def value_of(number: int) -> str:
            if not positions[number].address:
                return f"<{positions[number].state}>"
            return evaluate_in(Thread(focus.block, number), path, expression, match[1] or match[3])

        try:
            values = list(runs(range(launch.block.volume) if match[2] == "block" else launch.warp_of(focus), value_of))
        finally:
            stub.move_focus(focus)
            list(stub.frames())[level].select()
        rows = ((star(focus.number in run), span(run, launch.block.at), value) for run, value in values)
        print_table(["", "thread", expression], rows)


class Origin(gdb.Command):  # type: ignore[misc]
    """Go back to where a NaN, an infinity, a wrapped index or a never-written value was made.
    Usage: cuda origin [EXPRESSION]
    With no expression, it is the value that the thread in focus is about to use."""

    def __init__(self) -> None:
        super().__init__("cuda origin", gdb.COMMAND_RUNNING, gdb.COMPLETE_EXPRESSION)

    def invoke(self, text: str, from_terminal: bool) -> None:
        self.dont_repeat()
        stub.need_launch()
        try:
            value = gdb.parse_and_eval(text) if text else None
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
        if value is not None and value.address is None:
            raise gdb.GdbError("Name a variable or an element; what gdb has computed has no origin.")
        words = stub.ask("origin 0,0" if value is None else f"origin {int(value.address):x},{value.type.sizeof:x}")
        if not words:
            raise gdb.GdbError(
                "That is no NaN, infinity, wrapped index or never-written value that a kernel has made. "
                "For any other, use 'watch -l' and 'reverse-continue'."
            )
        print(f"Origin: {words}.")
        gdb.execute("reverse-continue")


def register() -> None:
    Cuda()
    Print()
    Origin()
    HostThread()
