"""Connects gdb to the session, tells the stub what the protocol does not, and names the focus at each stop."""

import re
from pathlib import Path
from typing import Any

import gdb

from . import advice, frames, stub
from .bytecode import ALWAYS
from .filters import filter_for
from .host import Host
from .symbols import Symbols

SETTINGS = """
    set sysroot
    set breakpoint pending on
    set breakpoint always-inserted on
    set stack-cache off
    set trust-readonly-sections on
    set print inferior-events off
    set print thread-events off
    set print symbol-loading off
    set remote trace-status-packet off
    set remotetimeout 600
"""
NEEDING_LIBRARIES = ("backtrace", "up", "finish", "break", "tbreak", "rbreak", "advance", "until", "list", "thread")
HOOKS = {
    "run": "before_run",
    **dict.fromkeys(("start", "starti"), "symbols.before_run"),
    **dict.fromkeys(NEEDING_LIBRARIES, "load_libraries"),
    "continue": "before_continue",
    "step": "before_step",
    **dict.fromkeys(("stepi", "nexti", "reverse-stepi", "reverse-nexti"), "before_instruction_step"),
}
BREAKPOINT_ROW = re.compile(r"^(\d+)[\d.]*\s.*?\by\s+0x([0-9a-f]{16})\b", re.MULTILINE)


class BreakOnLaunch(gdb.Parameter):  # type: ignore[misc]
    """With 'application', every kernel stops at its first instruction."""

    set_doc = "Set whether to stop when a kernel starts."
    show_doc = "Show whether to stop when a kernel starts."

    def __init__(self) -> None:
        for verb in ("set", "show"):
            gdb.Command(f"{verb} cuda", gdb.COMMAND_RUNNING, prefix=True)
        super().__init__("cuda break_on_launch", gdb.COMMAND_RUNNING, gdb.PARAM_ENUM, ["none", "application", "all"])
        self.value = "none"

    def get_set_string(self) -> str:
        current.write()
        return ""


def is_ours(address: int) -> bool:
    """Our own functions may have the names of the user's."""
    return Path(gdb.solib_name(address) or "").name == frames.OUR_LIBRARY


class Session:
    def __init__(self, folder: Path, program: str) -> None:
        self.folder, self.symbols = folder, Symbols(folder, program)
        self.host = Host(stops_at_findings=not self.symbols.debugs_kernels)
        self.hits = self.stops = 0
        self.hit_counts: dict[int, int] = {}
        self.addresses: dict[int, list[int]] = {}  # of each breakpoint
        self.filters: dict[tuple[int, str | None], bytes] = {}  # by address and condition
        self.said: set[str] = set()
        self.steps_instructions = self.steps_into_launch = self.has_run = False
        self.owes_libraries = False  # their symbols have not been read
        self.skips_loader = False
        self.ignores_host = False  # until the first stop, even gdb's own breakpoints there are passed
        self.launch_shown = -1
        self.break_on_launch = BreakOnLaunch()

    def say_once(self, words: str | None) -> None:
        if words and words not in self.said:
            self.said.add(words)
            print(words)

    def write(self) -> None:
        """The stub reads this whenever it resumes; see debugger/breakpoints.c."""
        stops_at_launch = self.break_on_launch.value != "none"
        numbers = self.hits, self.stops, self.steps_instructions, stops_at_launch, self.steps_into_launch
        words = [f"{number:x}" for number in numbers]
        words += [f"{address:x} {code.hex()}" for (address, _), code in self.filters.items()]
        (self.folder / "user").write_text("".join(f"{word} " for word in words))

    def compile(self, address: int, condition: str | None) -> bytes:
        code = condition and filter_for(address, condition)
        if condition and not code:
            self.say_once(f"gdb itself judges '{condition}' in every thread, which is slow in a large grid.")
        return code or ALWAYS

    def list_breakpoints(self, deleted: int = 0) -> None:
        conditions = {point.number: point.condition for point in gdb.breakpoints() if point.number != deleted}
        rows = BREAKPOINT_ROW.findall(gdb.execute("info breakpoints", to_string=True))
        places = [(int(number), int(address, 16)) for number, address in rows if int(number) in conditions]
        on_host = {address: is_ours(address) for _, address in places if not stub.is_device_code(address)}
        self.addresses = {}
        for number, address in places:
            self.addresses.setdefault(number, []).extend([] if on_host.get(address) else [address])
        wanted = [(address, conditions[number]) for number, address in places if address not in on_host]
        self.filters = {key: self.filters.get(key) or self.compile(*key) for key in wanted}
        listing = "".join(f" {'!' * ours}{address:x} " for address, ours in on_host.items())
        (self.folder / "host-breakpoints").write_text("!" if self.ignores_host else listing)
        self.write()

    def on_change(self, point: gdb.Breakpoint) -> None:
        if point.visible:
            self.hits += point.hit_count > self.hit_counts.get(point.number, 0)
            self.hit_counts[point.number] = point.hit_count
            self.list_breakpoints()

    def on_new_thread(self, event: Any) -> None:
        """A new run clears the counts, with no event of its own."""
        self.hit_counts = {point.number: point.hit_count for point in gdb.breakpoints()}
        process, thread, _ = event.inferior_thread.ptid
        if process == thread:  # see debugger/session/process.h
            typed = gdb.execute("show args", to_string=True).partition('"')[2].rpartition('"')[0]
            (self.folder / "arguments").write_text(typed, errors="surrogateescape")

    def on_create(self, point: gdb.Breakpoint) -> None:
        self.ignores_host &= not point.visible
        self.on_change(point)
        words = advice.why_misplaced(point, self.addresses.get(point.number, []), self.symbols.kernels())
        if words and self.symbols.debugs_kernels:
            print(words)

    def on_delete(self, point: gdb.Breakpoint) -> None:
        if point.visible:
            self.list_breakpoints(point.number)

    def on_exit(self, event: Any) -> None:
        self.has_run, self.steps_into_launch, self.launch_shown = True, False, -1
        self.owes_libraries = self.ignores_host = False
        self.list_breakpoints()
        for point in gdb.breakpoints() if hasattr(event, "exit_code") else ():
            if point.visible and point.enabled and point.location and not point.hit_count:
                addresses = self.addresses.get(point.number, [])
                why = advice.why_never_hit(point, addresses, self.symbols.kernels(), self.symbols.launched())
                if not self.symbols.debugs_kernels:
                    why += " With --host, kernels do not stop."
                print(f"Nothing stopped at breakpoint {point.number}: {why}")

    def on_stop(self, event: Any) -> None:
        shows_instruction = self.steps_instructions
        self.stops += 1
        self.steps_instructions = self.steps_into_launch = False
        self.write()
        if self.ignores_host:
            self.ignores_host = False
            self.list_breakpoints()
        launch = stub.find_launch()
        if not launch:
            is_unknown = self.owes_libraries and not gdb.newest_frame().name()
            self.load_libraries()
            if is_unknown:
                gdb.execute("frame")
            return
        stub.local_memory = launch.local_memory
        source = gdb.newest_frame().find_sal().symtab
        if launch.serial != self.launch_shown and not (source and source.filename.endswith(".py")):
            self.launch_shown = launch.serial
            for kernel in self.symbols.launched():
                self.say_once(advice.what_is_missing(kernel) if kernel.name == launch.kernel else None)
        if launch.notice:
            print(launch.notice)
        # A finding may be made inside one of the toolkit's functions.
        frame = frames.users_frame() if launch.notice.endswith("]") else None
        if frame and frame.level() and not stub.is_missing_caller(frame):
            gdb.execute(f"frame {frame.level()}")
        if launch.focus and not any(point.is_valid() and point.silent for point in getattr(event, "breakpoints", [])):
            print(f"[Focus on {launch.describe_focus()}]")
        if launch.focus and shows_instruction:
            print(f"=> {stub.instruction_at(gdb.newest_frame().pc())}")

    def is_only_for_kernels(self, point: gdb.Breakpoint) -> bool:
        addresses, location = self.addresses.get(point.number, []), point.location or ""
        if not addresses:
            return ".py:" in location
        # gdb 13 warns at each command if symbols are loaded while it is stopped at one of several locations.
        return len(addresses) == 1 and stub.is_device_code(addresses[0])

    def before_run(self) -> None:
        """Reading the libraries' symbols takes longer than many programs do, so it waits until it could matter."""
        self.symbols.before_run()
        points = [point for point in gdb.breakpoints() if point.visible]
        self.owes_libraries = self.symbols.debugs_kernels and all(map(self.is_only_for_kernels, points))
        self.ignores_host = self.owes_libraries
        self.list_breakpoints()
        if self.owes_libraries and gdb.parameter("auto-solib-add"):  # gdb reads the loader's before the run begins
            gdb.set_parameter("auto-solib-add", False)
            self.skips_loader = True

    def on_resume(self, _: Any) -> None:
        if self.skips_loader:
            self.skips_loader = False
            gdb.set_parameter("auto-solib-add", True)

    def load_libraries(self) -> None:
        if self.owes_libraries and gdb.selected_thread() and gdb.selected_thread().is_stopped():
            self.owes_libraries = False
            gdb.execute("sharedlibrary", to_string=True)

    def before_step(self) -> None:
        """The session sees a step into a host stub by itself, but not one over cuLaunchKernel."""
        self.steps_into_launch = bool(gdb.selected_thread()) and not stub.find_launch()
        self.write()

    def before_instruction_step(self) -> None:
        self.steps_instructions = True
        self.write()

    def before_continue(self) -> None:
        """As after attaching to a stub, the first `continue` starts the program."""
        if not (self.has_run or gdb.selected_inferior().pid):
            gdb.execute("with suppress-cli-notifications on -- starti", to_string=True)


current: Session


def start(folder: Path, program: str) -> None:
    global current
    for line in SETTINGS.strip().splitlines():
        gdb.execute(line.strip(), to_string=True)
    gdb.execute(f"target extended-remote {folder / 'gdb'}", to_string=True)
    current = Session(folder, program)
    hooks = (f"define hook-{name}\npython session.current.{method}()\nend\n" for name, method in HOOKS.items())
    (folder / "script").write_text("".join(hooks))
    gdb.execute(f"source {folder / 'script'}")
    gdb.events.breakpoint_created.connect(current.on_create)
    gdb.events.breakpoint_modified.connect(current.on_change)
    gdb.events.breakpoint_deleted.connect(current.on_delete)
    gdb.events.new_thread.connect(current.on_new_thread)
    gdb.events.cont.connect(current.on_resume)
    gdb.events.exited.connect(current.on_exit)
    gdb.events.stop.connect(current.on_stop)
