"""One gdb for host code and kernels, in the distribution's gdb and in gdb 16."""

import os
import signal
from functools import partial

import debugging
import pytest
from debugging import converse, debug, focus
from harness import BUILD, SECONDS, build, build_text

SOURCE = "host_and_device.cu"
at, line = partial(debugging.at, source=SOURCE), partial(debugging.line, source=SOURCE)


@pytest.fixture(autouse=True, params=["system", "16"])
def gdb_version(request, monkeypatch, tmp_path):
    if request.param == "16":
        gdb = os.environ.get("WARPCHECK_GDB16") or pytest.skip("set WARPCHECK_GDB16 to gdb 16")
        (tmp_path / "gdb").symlink_to(gdb)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def program(flags="-g -G"):
    return build(SOURCE, f"{flags} -arch=sm_90")


def test_from_the_host_into_a_kernel_and_back():
    result = debug(
        [program(), "launch"],
        rf"""start => Temporary breakpoint 1, main
        break {line("launch")}
        break {line("last")} if id == 200 => !judges
        continue => Breakpoint 2, launch
        print own => = 6$
        step => doubles \(out=.*count=224\) => ^{line("first")}\s => {focus(0)} => !stopped
        backtrace => ^#0 +doubles => ^#1 .* launch .*{at("launch")} => ^#2 .* main .*{at("call")} => !#3
        continue => Breakpoint 3, doubles => {focus(72, 1)}
        reverse-next => ^{line("twice")}\s => in the past
        frame 2
        print {{argc, host[3], data[200]}} => {{2, 4, 200}}
        frame 0
        delete
        finish => launch .*{SOURCE}:({line("launch")}|{line("after")}) => !Focus
        print data[200] => = 400$
        reverse-step => Only a kernel can go backwards
        continue => exited normally => !Nothing stopped""",
    )
    assert result.status == 0, result.stderr


def test_next_passes_a_launch_and_stepping_leaves_a_kernel():
    debug(
        [program(), "launch"],
        rf"""break launch
        tbreak counts
        run => counts \(\) => {focus(0)}
        next => has ended
        next => main .*{at("fetch")} => !Focus
        continue
        next => ^{line("after")}\s => !Focus""",
    )
    debug(
        [program(), "api"],
        f"break {at('api')}\nrun\nstep => A kernel starts => {focus(0)}\nbacktrace => main .*{at('api')}",
    )


def test_watchpoints_on_both_sides():
    debug(
        [program(), "launch"],
        rf"""break {at("fetch")}
        run
        set var data[3] = 9
        watch -l host[3]
        watch -l data[100]
        continue => watchpoint 2 => Old value = 4$ => New value = 9$
        backtrace => main .*{at("fetch")} => !gate_
        delete 2
        continue => watchpoint 3 => New value = 100$ => {focus(100)}""",
    )


def test_threads_children_and_a_launch_that_has_to_wait():
    debug([program(), "thread"], f"break {at('last')}\nrun => Thread 2 hit\nup => launch\nthread 1\nbacktrace => main")
    debug(
        [program(), "queued"],
        f"break {at('last')}\nrun => {focus(0)}\nbacktrace => launched earlier from main .*{at('queued')}",
    )
    debug(
        [program(), "children"], f"break execve\nbreak _exit\nbreak {at('end')}\nrun => Breakpoint 3\nprint own => = 3$"
    )
    script = f"break {at('store')}\nrun => {focus(0)}\nup => launch\nrun => {focus(0)}\ncontinue => {focus(32)}"
    debug(["env", "NAME=value", program(), "launch"], script)


def test_the_kernel_of_a_child():
    script = f"break doubles\nrun => ^{line('first')}\\s => {focus(0)}\nbacktrace => !#1\ndelete\ncontinue => exited"
    debug(["sh", "-c", f"{program()} launch; true"], script)


def test_an_interrupt_stops_the_host():
    with converse("-nx", program(), "sleep") as gdb:
        gdb.ask(f"tbreak {at('fetch')}\nrun\ncontinue", "Continuing")
        os.kill(gdb.processes()["gdb"], signal.SIGINT)
        gdb.expect("SIGINT")
        gdb.ask("backtrace", r"main \(argc=2")


@pytest.mark.parametrize("mode", [[], ["--host"]])
def test_device_memory_is_true_from_the_host(mode):
    result = debug(
        [program("-g")],
        rf"""break {at("fetch")}
        run
        print *data@4 => = {{1, 2, 3, 4}}$
        print *data@256 => = {{1, 2, 3, 4, <never written> <repeats 252 times>}}$
        print data[256] => Cannot access memory
        print calls => = 41$
        print managed[0] => = <never written>$
        set var data[0] = 77, data[5] = 0, managed[0] = 3, *(char *)&data[6] = 1
        print data[3]@4 => = {{4, <never written>, 0, 1 <partly never written>}}$
        print managed[0] => = 3$
        continue => exited normally""",
        *mode,
    )
    assert "host 77 4" in result.stdout and result.status == 0


@pytest.mark.parametrize("mode", [[], ["--host"]])
def test_a_variable_has_its_first_value_before_its_module_loads(mode):
    debug([program("-g")], "break main\nrun\nprint calls => = 40$", *mode)


def test_a_variable_that_is_watched_from_the_host_stops_a_kernel():
    script = r"""break main
        run
        watch calls
        continue => Old value = 40\s+New value = 41 => Focus on counts
        continue => exited normally"""
    debug([program()], script)


def test_a_managed_variable_that_only_a_kernel_has_used():
    source = """__managed__ int total = 4;
        __global__ void add() { total += 3; }
        void done() {}
        int main() { add<<<1, 1>>>(), cudaDeviceSynchronize(), done(); }"""
    debug([build_text(source, "-g -G")], "break done\nrun\nprint *total => = 7$")


def test_a_kernel_shows_what_was_never_written():
    debug(
        [program(), "launch"],
        rf"""break {at("store")}
        run
        print out[3]@2 => = {{4, <never written>}}$
        next
        print out[4] => = 4$
        reverse-next
        print $ => = 4$
        print out[4] => = <never written>$""",
    )


@pytest.mark.parametrize("mode", [[], ["--host"]])
def test_a_shell_expands_the_arguments_of_run(mode, tmp_path):
    (tmp_path / "only.txt").write_text("from a file\n")
    result = debug(
        [debugging.debugged(), "echo", "*.txt"],
        rf"""set cwd {tmp_path}
        set environment WORD = chosen
        run => \[\*.txt\] typed
        run echo *.txt < only.txt => \[only.txt\] from a file
        run echo '*.txt' < only.txt => \[\*.txt\] from a file
        break main
        run echo $WORD < missing => exited with code
        run echo "$WORD $(echo too)" < only.txt => Breakpoint 1, main
        continue => \[chosen too\] from a file""",
        *mode,
        stdin="typed\n",
    )
    assert result.status == 7 and "missing" in result.stderr


def test_host_code_on_a_gpu(tmp_path):
    """Our virtual driver stands in for the real one, as in test_gpu.py."""
    kernels = build("gpu_kernels.cu", "-lineinfo -arch=sm_90 -ptx")
    result = debug(
        [build("gpu_launcher.cpp", "-g -lcuda -cudart none"), kernels, "1", "unrolled"],
        r"""break main
        run => Breakpoint 1, main
        continue => \[out-of-bounds\] => gpu_launcher.cpp:\d+
        backtrace => main .*gpu_launcher.cpp
        continue => exited""",
        *("--host", "--device", "gpu", "--checks", "memory,api"),
        env={"XDG_CACHE_HOME": str(tmp_path), "LD_LIBRARY_PATH": str(BUILD / "lib/warpcheck")},
    )
    assert result.status == 99, result.stderr


def test_a_thread_is_brought_to_the_line_of_the_focus():
    debug(
        [program(), "launch"],
        rf"""break doubles
        run => {focus(0)}
        print id => = <not set yet>$
        print &id => private to this thread
        next
        next => ^{line("store")}\s
        cuda thread 95 => was at line {line("first")}, and has run to line {line("store")} => {focus(95)}
        info locals => ^id = 95$ => ^twice = <not set yet>$
        next
        next
        next => ^{line("last")}\s
        thread <<<(1,0),(3,0,0)>>> => has run to line {line("last")} => {focus(3, 1)}
        print twice => = 262$
        cuda thread 127 => has ended|not at line {line("last")}
        thread 95 => use 'cuda thread 95'
        thread apply all print 5 => = 5$
        delete
        continue => exited normally""",
    )
    # The first warp is not shown again for having waited, and the third is past the breakpoint.
    script = f"""break {at("first")} if blockIdx.x == 0
        break {at("store")} if id == 0
        run
        next => Breakpoint 2|^{line("first") + 1}
        advance {at("store")}
        cuda thread 64 => has run to
        continue => {focus("(32|96)")}
        continue => {focus("(32|96)")}
        continue => exited normally"""
    debug([program(), "launch"], script)


def test_it_says_why_nothing_stopped():
    debug(
        [program(), "launch"],
        rf"""break {line("store") - 1} if id < 0 => Line {line("store") - 1} has no code.* at line {line("store")}
        break unused
        break misspelt
        run => 1: no thread came there with 'id < 0' true => 2: the kernel unused never ran => 3: no code""",
    )
    script = f"break {line('last')} => without -G\nrun => Nothing stopped .* without -G.*nvcc -g -G"
    debug([program("-g"), "launch"], script + "\nbreak doubles\nrun => doubles was built without -G")


def test_going_back_to_where_a_value_was_made():
    debug(
        [program(), "nan"],
        rf"""tbreak {at("result")} if threadIdx.x == 3
        run
        cuda origin out => no NaN
        cuda origin sum => gives -?nan, at .*{at("nan")} => made here => {focus(3)}.*in the past
        print {{i, (int)gap}} => {{3, 0}}
        advance {at("result")}
        cuda origin more => {at("unset")} => ^{line("unset")}\s => {focus(3)}""",
    )


def test_containers_and_library_frames():
    where = partial(debugging.at, source="containers.cu")
    debug(
        [build("containers.cu", "-g -G -std=c++17 -arch=sm_90")],
        rf"""break {where("holds")}
        break {where("negate")}
        run
        print all => = span of 6 = {{10, 11, 12, 13, 14, 15}}$
        info locals => few = array of 3 = {{7, 8, 0}} => some = optional holding 8 => none = nullopt => {{first = 8}}
        print rows => = mdspan of 3 x 2 = {{{{10, 11}}, {{12, 13}}, {{14, 15}}}}$
        print columns => = mdspan of 2 x 3 = {{{{10, 12, 14}}, {{11, 13, 15}}}}$
        print {{all[4], pair[1], few[1], *some, pointer[2], rows[2][1], columns[1][1]}} => {{14, 12, 8, 8, 12, 15, 13}}
        up
        print vector => = device_vector of 6 = {{10, 11,
        print vector[5] + vector.size() => = 21$
        continue
        backtrace => ^#0 +Negate::operator => thrust::for_each \[\+\d+ library => {where("each")} => !THRUST_""",
    )


def test_the_machine_interface_crosses_a_launch(tmp_path):
    with converse("--interpreter=mi", "-nx", command=[BUILD / "bin/warpcheck-gdb"]) as gdb:
        gdb.ask("-gdb-set mi-async on", r"\^done")
        gdb.ask(f"-file-exec-and-symbols {program()}", r"\^done")
        gdb.ask("-exec-arguments launch", r"\^done")
        gdb.ask(f"-break-insert {at('launch')}", r"\^done")
        gdb.ask("-exec-run", r'\*stopped,reason="breakpoint-hit".*func="launch"')
        gdb.ask('-data-evaluate-expression "data[3]@2"', r'value="{4, <never written>}"')
        gdb.ask("-exec-step", rf'\*stopped,reason="end-stepping-range".*func="doubles".*line="{line("first")}"')
        gdb.ask("-stack-list-frames", r'func="doubles".*func="launch".*func="main"')
        gdb.ask("-exec-next", r'\*stopped,reason="end-stepping-range"')
        gdb.ask('-interpreter-exec console "cuda thread 95"', focus(95))
        gdb.ask("-stack-list-variables --all-values", r'name="id",value="95"')
        gdb.ask("-exec-finish", r'reason="function-finished".*func="launch"')
        gdb.ask("-exec-continue", r'reason="exited-normally"')
        gdb.say("-gdb-exit")
        assert gdb.process.wait(SECONDS) == 0
