"""Runs scripts in real gdb, through `warpcheck debug`."""

import os
import re
import select
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import PROGRAMS, SECONDS, WARPCHECK, build, need, warpcheck

SOURCE = "debugged.cu"
MARK = "<<next>>"


def debugged(flags="-G"):
    return build(SOURCE, f"-g {flags} -arch=sm_90")


def line(name, source=SOURCE, mark="//"):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"{mark} : {name}"))


def at(name, source=SOURCE):
    return f"{source}:{line(name, source)}"


def debug(command, script, *options, **more):
    """`script` has a gdb command on each line. After `=>` come patterns for its output; `!` negates one."""
    need("gdb")
    steps = [[part.strip() for part in row.split("=>")] for row in script.strip().splitlines()]
    words = [word for step in steps for word in ("-ex", step[0], "-ex", f"echo {MARK}")]
    merge = ["-ex", "python import os; os.dup2(1, 2)"]  # gdb's errors, but not the findings
    result = warpcheck("debug", "-nx", "-batch", *options, *merge, *words, *command, **more)
    result.outputs = result.stdout.split(MARK)
    assert len(result.outputs) == len(steps) + 1, result.stdout + result.stderr
    for (typed, *patterns), output in zip(steps, result.outputs, strict=False):
        assert "Python Exception" not in output
        for pattern in patterns:
            found = re.search(pattern.removeprefix("!"), output, re.M)
            assert bool(found) != pattern.startswith("!"), (
                f"{typed}: {pattern}\n{output}\n{result.stdout}{result.stderr}"
            )
    return result


def focus(thread, block=0):
    return rf"Focus on .*, block \({block},0,0\), thread \({thread},0,0\)"


class Conversation:
    """A session whose input and output stay open."""

    def __init__(self, process):
        self.process, self.unread = process, ""

    def say(self, text):
        self.process.stdin.write(f"{text}\n".encode())
        self.process.stdin.flush()

    def expect(self, pattern):
        deadline = time.monotonic() + SECONDS
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.process.stdout], [], [], max(deadline - time.monotonic(), 0))[0], self.unread
            more = os.read(self.process.stdout.fileno(), 1 << 16)
            assert more, f"no {pattern} in:\n{self.unread}"
            self.unread += more.decode(errors="replace")
        self.unread = self.unread[found.end() :]
        return found

    def ask(self, text, pattern):
        self.say(text)
        return self.expect(pattern)

    def processes(self):
        """Those of the session that are still there, by name."""
        found = {}
        for status in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                name, rest = status.read_text().partition("(")[2].rsplit(")", 1)
                if int(rest.split()[3]) == self.process.pid:
                    found[name] = int(status.parent.name)
        return found


@contextmanager
def converse(*arguments, command=(WARPCHECK, "debug"), env=None):
    need("gdb")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    words = [str(word) for word in (*command, *arguments)]
    with subprocess.Popen(words, env={**os.environ, **(env or {})}, start_new_session=True, **pipes) as process:
        try:
            yield Conversation(process)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
