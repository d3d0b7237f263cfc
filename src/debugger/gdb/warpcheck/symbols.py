"""Loads the program, and the symbol files that describe its kernels; see debugger/symbols/folder.h."""

from pathlib import Path
from typing import Any, NamedTuple

import gdb

from . import frames, stub

SUFFIX = ".elf"


class Kernel(NamedTuple):
    code: range
    detail: str  # none, lines or variables
    name: str


def read_kernels(text: str) -> list[Kernel]:
    rows = (line.split(" ", 3) for line in text.splitlines())
    return [Kernel(range(int(start), int(end)), detail, name) for start, end, detail, name in rows]


def quoted(path: object) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'


def executable_for(program: str) -> str:
    """The program itself, or a script's interpreter."""
    with Path(program).open("rb") as file:
        first = file.readline(4096)
    if first.startswith(b"\x7fELF"):
        return program
    return first[2:].split()[0].decode() if first.startswith(b"#!") and first[2:].split() else "/bin/sh"


class Loader(gdb.Breakpoint):  # type: ignore[misc]
    """The stub comes here when it has written new files, and at a run's first launch if there are watchpoints."""

    def __init__(self, symbols: "Symbols") -> None:
        super().__init__(f"*{stub.LOAD_ADDRESS}", internal=True)
        self.symbols = symbols

    def stop(self) -> bool:
        self.symbols.load_new()
        self.symbols.renew_watchpoints()
        return False


class Symbols:
    def __init__(self, folder: Path, program: str) -> None:
        self.folder, self.program, self.executable = folder, "", ""
        self.loaded: set[Path] = set()
        self.previewed: dict[tuple[str, float], list[Kernel]] = {}
        self.old_watchpoints: list[gdb.Breakpoint] = []
        self.debugs_kernels = (folder / f"device{SUFFIX}").exists()
        gdb.events.new_objfile.connect(self.on_load)
        self.load_new()
        if self.debugs_kernels:
            Loader(self)
        if program:
            self.load_program(program, executable_for(program))

    def load_program(self, program: str, executable: str) -> None:
        # The program that replays a capture is ours, and its names would only be in the way.
        command = "exec-file" if frames.is_our_file(executable) else "file"
        gdb.execute(f"with confirm off -- {command} {quoted(executable)}", to_string=True)
        self.choose_program(program)
        main = gdb.lookup_global_symbol("main")
        # With -G but no -g, a bare line number is in the file of the first kernel.
        for kernel in [] if main else [each for each in self.kernels() if each.detail != "none"][:1]:
            gdb.execute(f"list *{kernel.code.start}", to_string=True)

    def choose_program(self, program: str) -> None:
        self.program, self.executable = program, gdb.current_progspace().filename
        gdb.execute(f"set remote exec-file {program}")

    def load_new(self) -> None:
        for path in sorted(set(self.folder.glob(f"*{SUFFIX}")) - self.loaded):
            self.loaded.add(path)
            gdb.execute(f"with confirm off -- add-symbol-file {quoted(path)} -o 0", to_string=True)

    def on_load(self, event: Any) -> None:
        path = Path(event.new_objfile.filename)
        if path.parent == self.folder or event.new_objfile.owner or not path.is_file() or frames.is_our_file(str(path)):
            return
        if not gdb.selected_inferior().pid and str(path) == gdb.current_progspace().filename != self.executable:
            self.choose_program(str(path))  # as an editor does
        key = str(path), path.stat().st_mtime
        if key not in self.previewed:
            self.previewed[key] = read_kernels(stub.try_asking(f"preview {bytes(path).hex()}") or "")
            self.load_new()

    def before_run(self) -> None:
        """gdb would run the program that the last one executed."""
        if self.executable and gdb.current_progspace().filename != self.executable:
            self.load_program(self.program, self.executable)
        elif self.program:
            self.choose_program(self.program)
        self.old_watchpoints = [point for point in gdb.breakpoints() if point.visible and point.expression]
        (self.folder / "launched").unlink(missing_ok=True)

    def renew_watchpoints(self) -> None:
        """Their memory did not exist when the run began."""
        while self.old_watchpoints:
            point = self.old_watchpoints.pop()
            if point.is_valid() and point.enabled:
                point.enabled = False
                point.enabled = True

    def kernels(self) -> list[Kernel]:
        return [kernel for found in self.previewed.values() for kernel in found] + self.launched()

    def launched(self) -> list[Kernel]:
        path = self.folder / "launched"
        return read_kernels(path.read_text(errors="replace")) if path.exists() else []
