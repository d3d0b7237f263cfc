"""Keeps `step` out of our code and nvcc's, and with --host, stops at each finding."""

from pathlib import Path
from typing import Any

import gdb

from . import frames

FOUND = "warpcheck_found"  # in debugger/found.c
ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx")
SKIPS = ("-rfunction ^dim3::dim3", "-gfile cuda_runtime.h", "-gfile crt/*")


class Host:
    def __init__(self, stops_at_findings: bool) -> None:
        self.stops_at_findings, self.skips_ours = stops_at_findings, False
        self.findings: gdb.Breakpoint | None = None
        for skip in SKIPS:
            gdb.execute(f"skip {skip}", to_string=True)
        gdb.events.new_objfile.connect(self.on_load)
        gdb.events.stop.connect(self.on_stop)
        gdb.events.exited.connect(lambda _: self.forget())

    def forget(self) -> None:
        if self.findings and self.findings.is_valid():
            self.findings.delete()
        self.findings = None

    def on_load(self, event: Any) -> None:
        path = Path(event.new_objfile.filename)
        if path.name != frames.OUR_LIBRARY and path.resolve() != frames.OUR_FOLDER / "gpu/libcuda.so.1":
            return
        if self.stops_at_findings:
            self.forget()
            self.findings = gdb.Breakpoint(f"*{int(gdb.parse_and_eval(f'(unsigned long)&{FOUND}'))}", internal=True)
            self.findings.silent = True
        found = None if self.skips_ours else event.new_objfile.lookup_global_symbol(FOUND)
        if found and found.symtab:
            self.skips_ours = True
            for depth in ("*/*", "*/*/*", "*/*/*/*"):
                gdb.execute(f'skip -gfile "{Path(found.symtab.fullname()).parents[1]}/{depth}"', to_string=True)

    def on_stop(self, event: Any) -> None:
        if self.findings not in getattr(event, "breakpoints", []):
            return
        severity, message, kind = (
            gdb.parse_and_eval(f"(char *)${name}").string(errors="replace") for name in ARGUMENT_REGISTERS
        )
        print(f"{severity}: {message} [{kind}]")
        if not frames.users_frame():  # on a thread of ours
            min(gdb.selected_inferior().threads(), key=lambda thread: thread.num).switch()
        if frame := frames.users_frame():
            gdb.execute(f"frame {frame.level()}")
