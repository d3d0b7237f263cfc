"""The debugger's life: editors, interrupts, damaged packets and sudden ends."""

import json
import os
import re
import signal
import socket
import stat
import time
from pathlib import Path

from debugging import at, converse, debugged, focus, line
from harness import BUILD, NVCC, ROOT, SECONDS, check, execute, need

EDITORS = ROOT / "editors"


def test_machine_interface_as_an_editor_drives_it(tmp_path):
    terminal = tmp_path / "terminal"
    terminal.touch()
    with converse("--interpreter=mi", f"--tty={terminal}", "-nx", command=[BUILD / "bin/warpcheck-gdb"]) as gdb:
        gdb.ask("-gdb-set mi-async on", r"\^done")
        gdb.ask(f"-file-exec-and-symbols {debugged()}", r"\^done")
        gdb.ask("-exec-arguments spaces", r"\^done")
        gdb.ask("-break-insert -f main", r"\^done")
        gdb.ask(f'-break-insert -f -c "threadIdx.x == 40" {at("call")}', r"\^done")
        gdb.ask("-exec-run", r'\*stopped,reason="breakpoint-hit".*func="main"')
        gdb.ask("-exec-continue", rf'\*stopped,reason="breakpoint-hit".*func="spaces".*line="{line("call")}"')
        gdb.ask("-thread-info", r"block \(0,0,0\), thread \(40,0,0\)")
        gdb.ask("-stack-list-variables --all-values", r'name="neighbour",value="86"')
        gdb.ask("-var-create pointer * to_local", r'numchild="1"')
        gdb.ask("-var-list-children --all-values pointer", r'value="40"')
        gdb.ask("-exec-step", r'\*stopped,reason="end-stepping-range".*func="heavier"')
        gdb.ask("-stack-list-frames", r'func="heavier".*func="spaces"')
        gdb.ask("-exec-finish", r'reason="function-finished".*mass = 4.5')
        gdb.ask('-interpreter-exec console "cuda thread 41"', focus(41))
        gdb.ask("-data-evaluate-expression neighbour", r'value="84"')
        gdb.ask("-exec-next --reverse", r'\*stopped,reason="end-stepping-range"')
        gdb.ask("-break-delete", r"\^done")
        gdb.ask("-exec-continue", r'reason="exited-normally"')
        gdb.say("-gdb-exit")
        assert gdb.process.wait(SECONDS) == 0
    assert terminal.read_text() == "first 202\n"


def wait_until(condition):
    deadline = time.monotonic() + SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_interrupting_a_kernel_and_killing_gdb():
    with converse("-nx", "sh", "-c", f"{debugged()} endless; true") as gdb:
        gdb.ask("tbreak endless\nrun", focus(0))
        gdb.ask("continue", "Continuing")
        os.kill(gdb.processes()["gdb"], signal.SIGINT)
        gdb.expect(rf"SIGINT(?s:.*){focus(0)}")
        gdb.ask("continue", "Continuing")
        folder = Path(f"/proc/{gdb.processes()['debug-session']}/cmdline").read_text().split("\0")[1]
        assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700
        os.kill(gdb.processes()["gdb"], signal.SIGKILL)
        gdb.process.wait(SECONDS)
        assert (gdb.processes(), os.path.exists(folder)) == ({}, False)


def test_an_interrupt_is_never_lost():
    with converse("-nx", debugged(), "endless") as gdb:
        gdb.ask("tbreak endless\nrun", focus(0))
        # An early Ctrl-C reaches the stub in this order.
        gdb.ask("interrupt\ncontinue", rf"SIGINT(?s:.*){focus(0)}")
        assert "SIGINT" not in gdb.ask("stepi", rf"(?s:.*){focus(0)}")[0]
        # gdb turns down one stop after another.
        gdb.ask('watch -l *out if $_streq("a", "b")', "atchpoint")
        gdb.ask("continue &", "Continuing")
        gdb.ask("interrupt", rf"SIGINT(?s:.*){focus(0)}")


def test_interrupting_a_large_grid_that_hangs():
    with converse("-nx", "--jobs", 4, debugged(), "wide", "hang") as gdb:
        gdb.ask("tbreak wide\nrun", focus(0))
        blocks = []
        # On a busy machine an interrupt may come before the hang.
        while 100005 // 64 not in blocks:
            gdb.ask("continue", "Continuing")
            time.sleep(0.3)
            os.kill(gdb.processes()["gdb"], signal.SIGINT)
            blocks.append(int(gdb.expect(r"SIGINT(?s:.*)Focus on wide, block \((\d+),")[1]))
            assert len(blocks) < 50
        gdb.ask("print counts[id + 64]", r"= 0\n")


def frame(body):
    return b"$%s#%02x" % (body, sum(body) % 256)


def test_damaged_packets(tmp_path):
    """The test takes gdb's place."""
    (tmp_path / "gdb").write_text('#!/bin/sh\necho "folder $WARPCHECK_DEBUG_FOLDER."\nread line\n')
    (tmp_path / "gdb").chmod(0o755)
    with (
        converse(debugged(), "overflow", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}) as session,
        socket.socket(socket.AF_UNIX) as link,
    ):
        link.settimeout(SECONDS)
        link.connect(session.expect(r"folder (.*)\.\n")[1] + "/gdb")

        def ask(body, before=b""):
            link.sendall(before + frame(body))
            answer = b""
            while not re.search(rb"#..$", answer):
                assert (more := link.recv(1 << 16)), "the stub hung up"
                answer += more
            return answer[answer.index(b"$") + 1 : -3]

        assert ask(b"vRun;zz") == b"E01"
        assert ask(b"vRun;", before=b"noise$g#00$cut short").startswith(b"T05")
        assert b"swbreak" in ask(b"vCont;c")
        assert ask(b"vCont;c").startswith(b"T00")
        assert ask(b"?", before=b"$" + b"m" * 200_000 + b"#00").startswith(b"T00")
        huge = b"f" * 16
        for refused in [
            *(b"m", b"m0,4", b"m,", b"m" + huge + b"," + huge, b"m1" + huge + b",1", b"M0,4:00", b"M0," + huge + b":"),
            *(b"M47ffe0000010,40:" + b"00" * 64, b"m47ff00000000,8", b"Z9,0,0", b"Z0,70000000", b"z0", b"G00"),
            *(b"qCuda:", b"qCuda:focus 9,0", b"qCuda:threads " + huge, b"qCuda:registers 0", b"qCuda:instruction 1"),
        ]:
            assert ask(refused) == b"E01", refused
        assert [ask(unknown) for unknown in (b"", b"\xff\xfe", b"vCont;", b"vCont;r", b"b", b"X0,1:}")] == [b""] * 6
        assert ask(b"qXfer:auxv:read::" + huge + b"," + huge) == b"l"
        link.close()
        wait_until(lambda: "debugged" not in session.processes())
        session.say("")
        assert session.process.wait(SECONDS) == 99
        assert session.processes() == {}


def test_problem_matcher_reads_findings():
    (task,) = json.loads((EDITORS / "vscode/tasks.json").read_text())["tasks"]
    pattern = task["problemMatcher"]["pattern"]
    found = re.search(pattern["regexp"], check(debugged(), "overflow").stderr, re.M)
    fields = [found[pattern[name]] for name in ("line", "severity", "code")]
    assert fields == [str(line("overflow")), "error", "out-of-bounds"]
    assert found[pattern["file"]].endswith("debugged.cu")
    assert json.loads((EDITORS / "vscode/launch.json").read_text())["configurations"]


def test_clangd_finds_real_errors_alone(tmp_path):
    clangd, settings = need("clangd-19"), (EDITORS / "clangd/.clangd").read_text()
    settings = settings.replace("/usr/local/cuda", str(NVCC.parents[1]))
    (tmp_path / ".clangd").write_text(settings.replace("/usr/local/share/doc/warpcheck/editors", str(EDITORS)))
    (tmp_path / "kernel.cu").write_text("""#include <cuda/std/limits>
        #include <vector>
        __global__ void kernel(float *out) {
            __shared__ float tile[32];
            tile[threadIdx.x] = __shfl_sync(~0u, cuda::std::numeric_limits<float>::max(), 0);
            __syncthreads();
            atomicAdd(out, tile[thredIdx.x]);
        }
        int main() { kernel<<<1, 32>>>(std::vector<float>(1).data()); }""")
    log = execute(clangd, "--check=kernel.cu", "--check-lines=1", cwd=tmp_path).stderr
    (error,) = re.findall(r"^E\[.*", log, re.M)
    assert "Line 7: use of undeclared identifier 'thredIdx'" in error
