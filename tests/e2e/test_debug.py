"""Debugging kernels and host code in real gdb."""

import json
import re

import pytest
from debugging import at, debug, debugged, focus, line
from harness import PROGRAMS, build, build_text, check, warpcheck


def test_each_thread_has_its_own_values():
    script = f"break {at('strided')}\nrun => {focus(0)}\n"
    for block, thread in [(0, 77), (1, 5), (1, 127), (0, 0)]:
        script += f"""cuda block ({block},0,0) thread ({thread},0,0) => {focus(thread, block)}
            info locals => ^id = {128 * block + thread}$ => ^i = {128 * block + thread}$
            print blockIdx.x * blockDim.x + threadIdx.x + gridDim.x => = {128 * block + thread + 2}$
            """
    script += r"""cuda print id / 16 => \(0,0,0\) - \(15,0,0\) +0$ => \(16,0,0\) - \(31,0,0\) +1$ => !\(32,
        cuda print -block /x id / 100 => \(0,0,0\) - \(99,0,0\) +0x0$ => \(100,0,0\) - \(127,0,0\) +0x1$
        cuda print misspelt => No symbol "misspelt"
        print &id => <private to this thread>
        print points => !private
        info cuda kernels => \(2,1,1\) +\(128,1,1\) +2 of 2 +strided
        info cuda blocks => \* +\(0,0,0\) +1 +resident
        info cuda warps => ^ +3 +\(96,0,0\) +0xffffffff
        info cuda lanes => ^ +31 +\(31,0,0\) +running
        info cuda threads => \(1,0,0\) +\(0,0,0\) - \(127,0,0\) +128 +ready
        cuda warp 2 lane 3 => thread \(67,0,0\)
        cuda thread 128 => There is no thread \(128,0,0\): the block is \(128,1,1\)
        cuda sm 1 => Cannot read"""
    debug([debugged(), "strided"], script)


def test_conditions_watchpoints_and_the_way_back():
    result = debug(
        [debugged(), "strided"],
        rf"""break {at("strided")} if blockIdx.x == 1 && i == 645
        continue => {focus(5, 1)}
        print i => = 645$
        cuda block 0 => has ended
        watch -l points[700].x
        continue => Old value = 0$ => New value = 2100$ => {focus(60, 1)}
        reverse-continue => Old value = 2100$ => New value = <never written>$ => {focus(60, 1)}
        delete
        break {at("strided")}
        reverse-continue => in the past
        reverse-continue => {focus(60, 1)}
        print i => = 444$
        print points[444].x => = <never written>$
        set var i = 0 => Cannot access memory
        delete
        next => ^{line("strided") - 1}\s
        print points[444].x => = 1332$
        reverse-next => ^{line("strided")}\s
        reverse-continue => (reverse-execution|recorded) history => {focus(0)}
        continue => exited normally""",
    )
    assert result.status == 0


@pytest.mark.parametrize("compiled", ["", "everything"])
@pytest.mark.parametrize("jobs", ["1", "2", "8"])
def test_a_large_grid_stops_as_if_its_blocks_ran_in_order(jobs, compiled):
    result = debug(
        [debugged(), "wide", "p"],
        rf"""break {at("wide")} if id == 64 * 1000 + 5
        run => {focus(5, 1000)}
        print counts[id - 64] => = 2$
        print counts[id + 64] => = 0$
        cuda block 999 => has ended
        cuda block 1001 => has not started
        condition 1 blockIdx.x == 1001 && threadIdx.x == 0
        continue => {focus(0, 1001)}
        delete
        break {at("wide_loop")} if round == 2 && id == 64 * 1200 + 1
        continue => {focus(1, 1200)}
        delete
        watch -l counts[64 * 1900 + 9]
        continue => New value = 1$ => {focus(9, 1900)}
        delete
        break {at("wide")} if id == 64 * 1500
        reverse-continue => {focus(0, 1500)} => in the past
        print counts[id + 64] => = 0$
        delete
        break {at("wide")} if blockIdx.x == 2040 && threadIdx.x == 3
        continue => {focus(3, 2040)} => !in the past
        reverse-continue => (reverse-execution|recorded) history => !cannot
        delete
        continue => exited normally""",
        "--jobs",
        jobs,
        env={"WARPCHECK_COMPILE": compiled},
    )
    assert result.status == 0, result.stderr
    assert re.findall(r"\bat (\d+)$", result.stdout, re.M) == ["7", "50007", "100007"]
    assert re.search(r"\b0 wrong", result.stdout)


COUNTING = """__device__ int bins[64], seen[2048];
__device__ unsigned last;
extern "C" __global__ void count(int *out, int faulty, int peeking) {
    for (int round = 0; round < 8; round++) atomicAdd(&bins[(threadIdx.x + round) % 64], 1);
    if (blockIdx.x == peeking && !threadIdx.x) out[0] = bins[9];
    if (blockIdx.x == faulty && !threadIdx.x) out[1] = 1;
}
extern "C" __global__ void look(int *out, int faulty, int) {
    if (!threadIdx.x) seen[blockIdx.x] = *(volatile int *)bins;
    for (int round = 0; round < 8; round++) atomicAdd(&bins[(threadIdx.x + round) % 64], 1);
    if (blockIdx.x == faulty && !threadIdx.x) out[1] = 1;
}
extern "C" __global__ void mix(int *out, int faulty, int) {
    for (int round = 0; round < 8; round++) atomicAdd(&bins[(threadIdx.x + round) % 64], 1);
    if (!threadIdx.x) atomicAdd(&last, blockIdx.x), atomicXor(&last, blockIdx.x * 7);
    if (blockIdx.x == faulty && !threadIdx.x) out[1] = 1;
}
int main(int, char **argv) {
    int *out;
    cudaMalloc(&out, sizeof *out);
    char mode = *argv[1];
    auto kernel = mode == 'l' ? look : mode == 'm' ? mix : count;
    kernel<<<2048, 32>>>(out, mode == 'r' ? -1 : 1500, mode == 'r' ? 1500 : -1);
    return cudaFree(out);
}"""


@pytest.mark.parametrize("mode", ["count", "look", "mix", "race"])
def test_atomics_before_a_finding_are_as_if_blocks_ran_in_order(mode):
    last = 0
    for block in range(1501):
        last = (last + block) ^ block * 7
    seen = ", ".join(map(str, range(1000, 1100)))
    own = {"look": f"print ((int *)&seen)[1000]@100 => = .{seen}.$", "mix": f"print last => = {last}$"}
    debug(
        [build_text(COUNTING, "-g -lineinfo -arch=sm_90"), mode],
        rf"""run => {"race" if mode == "race" else "out-of-bounds"} => {focus(0, 1500)}
        print ((int *)&bins)[20] => = {8 * 1501}$
        {own.get(mode, "print last => = 0$")}
        break {"count" if mode == "race" else mode} if blockIdx.x == 700
        reverse-continue => {focus(0, 700)} => in the past
        print ((int *)&bins)[20] => = {8 * 700}$
        delete
        reverse-continue => (reverse-execution|recorded) history => !cannot
        print ((int *)&bins)[20] => = 0$""",
        "--jobs",
        "2",
    )


@pytest.mark.parametrize("compiled", ["nothing", "", "everything"])
def test_breakpoints_amid_hot_arithmetic_see_every_variable(compiled):
    source = """__global__ void mix(int *out) {
        int id = blockIdx.x * blockDim.x + threadIdx.x;
        int tripled = id * 3;
        int odd = tripled * 2 + 1;
        int mixed = odd ^ 5;
        for (int round = 0; round < 8; round++) mixed = mixed * 7 + round;
        out[id] = mixed;
    }
    int main() {
        int *out;
        cudaMalloc(&out, 16384 * 64 * sizeof *out);
        mix<<<16384, 64>>>(out);
        return cudaFree(out);
    }"""
    result = debug(
        [build_text(source, "-g -G -arch=sm_90")],
        rf"""break program.cu:5 if tripled == 3 * (64 * 6000 + 7)
        run => {focus(7, 6000)}
        delete
        break program.cu:4 if id == 64 * 12000 + 9
        continue => {focus(9, 12000)}
        print tripled == 3 * id => = true$
        delete
        break program.cu:7 if id == 64 * 11000 + 1
        reverse-continue => {focus(1, 11000)} => in the past
        delete
        break program.cu:7 if id == 64 * 16000
        continue => {focus(0, 16000)} => !in the past
        delete
        continue => exited normally""",
        "--jobs",
        "2",
        env={"WARPCHECK_COMPILE": compiled},
    )
    assert result.status == 0, result.stderr


@pytest.mark.parametrize(("mistake", "kind"), [("race", "data-race"), ("overflow", "out-of-bounds")])
def test_a_finding_deep_in_a_large_grid_stops_once_in_its_thread(mistake, kind, tmp_path):
    script = rf"""run => \[{kind}\] => {focus(100005 % 64, 100005 // 64)} => ^{line(f"wide_{mistake}")}\s
        print counts[id + 64] => = 0$
        continue => exited normally"""
    debug([debugged(), "wide", mistake], script, "--jobs", "4", "--json", tmp_path / "report.json")
    found = json.loads((tmp_path / "report.json").read_text())["findings"]
    plain = check("--jobs", "1", debugged(), "wide", mistake).findings
    assert [(each["kind"], each["count"]) for each in found] == [(kind, plain[0]["count"])]


@pytest.mark.parametrize("flags", ["-G", "-lineinfo"])
def test_a_launch_that_ran_ahead_is_undone_whole(flags):
    source = "undone.cu"
    program = build(source, f"-g {flags} -arch=sm_90")
    debug([program], "run => ^0 wrong$", "--jobs", "4")
    script = rf"""run => \[out-of-bounds\] => {focus(84, 253)} => ^{line("overflow", source)}\s
        break {at("callee", source)} if blockIdx.x == 2 && threadIdx.x == 7
        reverse-continue => {focus(7, 2)} => in the past
        delete
        continue => !exited
        continue => ^0 wrong$"""
    debug([program, "overflow"], script, "--jobs", "4")
    debug([program], f"break {at('callee', source)} if blockIdx.x == 200\nrun => {focus(0, 200)}")


def test_a_breakpoint_stops_once_for_a_warp():
    stops = "".join(f"continue => {focus(thread, block)}\n" for block in (0, 1) for thread in (3, 35))
    # gdb cannot hand the second condition over, and is shown one lane after another.
    for condition in ("threadIdx.x % 32 >= 3", '$_streq("a", "a") && threadIdx.x % 32 >= 3'):
        debug([debugged(), "spaces"], f"break {at('barrier')} if {condition}\n{stops}continue => exited normally")


def test_a_condition_on_a_reference():
    debug([debugged(), "branches"], f"break {at('join')} if cell == 0\nrun => {focus(1)}")


@pytest.mark.parametrize(
    ("condition", "thread"), [("half > 0.75", 2), ("half == 1.5 && chosen > 0", 3), ("-0.25 < half && half", 1)]
)
def test_conditions_on_floating_point(condition, thread):
    debug([debugged(), "branches"], f"break {at('join')} if {condition}\nrun => {focus(thread)}\ncontinue => exited")


CONDITIONS = {
    "level == 5": 4,
    "level != LOW": 4,
    "shade == Shade::light": 6,
    "!is_early": 3,
    "is_early == false && letter > 'h'": 8,
    "tenth * 2 > 1.7f": 9,
    "tenth == 0.3f || tenth == 0.1": 3,
    "-tenth <= -(float)id / 10 && id / 2.0 >= 3.5": 7,
    "odd != odd": 13,
    "!(odd <= 0)": 13,
    "large / 1e12 > tenth + 8": 9,
    "mask > 1e18": 28,
    "mask >> 40 & 1": 8,
    "threadIdx.x - 5 < 2": 5,
    "id - 5 < -4 || (~id) % 4 == -3": 0,
    "sample.small == 2 && sample.middle < -2": 10,
    "sample.weight > 20 && sample.grid[1][0] < 0": 14,
    "sample.next && sample.next->next == &sample": 11,
    "*(sample.grid[0] + 2) == -12": 12,
    "(char)(id * 16) < 0": 8,
    "id > 1 && (id % 5 ? 0 : 1)": 5,
    "!(id < 17 || brain < 0) && id > 2": 17,
}


def test_the_engine_judges_conditions_as_gdb_does():
    script = (
        f"tbreak {at('captured')} if total > 0 && threadIdx.x == 2\nrun => {focus(2)} => !judges\nprint more => = 1$\n"
    )
    for condition, thread in CONDITIONS.items():
        script += f"cuda thread 0\ntbreak {at('kinds')} if {condition} => !judges\ncontinue => {focus(thread)}\n"
    script += f"""tbreak {at("kinds")} if pair.x > 9 => gdb itself judges
        continue => {focus(19)}
        print {{pair.x, pair.y}} => {{9.5, -19}}
        print brain + 0.0 => = 4864$
        print limit => = 20$
        continue => exited normally
        tbreak {at("kinds")} if id == 1 => !judges
        tbreak halved if threadIdx.x == 3
        run => whole=3
        finish => Value returned .* = 1.5$"""
    debug([debugged(), "kinds"], script)


def test_watching_a_variable_that_moves_between_registers():
    script = f"tbreak {at('halving')} if id == 9\nrun\n"
    for command in ("watch steps", "watch -l steps"):
        script += f"""{command}
            continue => New value = 1$ => {focus(9)}
            continue => New value = 2$
            reverse-continue => New value = 1$
            reverse-continue => New value = 0$
            delete
            """
    debug([debugged(), "kinds"], script)


def test_one_instruction_hits_watchpoints_in_several_lanes():
    debug(
        [debugged(), "fills"],
        f"""tbreak {at("fills")}
        run
        watch -l out[0]@10
        watch -l out[12]
        rwatch -l out[3] if threadIdx.x >= 20
        continue => watchpoint 2 => {focus(7)}
        continue => watchpoint 3 => {focus(12)}
        continue => watchpoint 4 => {focus(20)}
        delete 2 4
        set cuda break_on_launch application
        continue => New value = 0$ => changed between two kernels => !Focus
        continue => A kernel starts
        continue => Old value = 0$ => New value = 1$ => {focus(12)}
        delete
        continue => exited normally""",
    )


def test_watchpoints_last_through_another_run():
    debug(
        [debugged(), "fills"],
        f"""tbreak {at("fills")}
        run
        watch -l out[12]
        rwatch -l out[3]
        awatch -l out[70]
        continue => watchpoint 2 => {focus(12)}
        run => watchpoint 2 => Old value = 0$ => New value = 1$ => {focus(12)}
        continue => watchpoint 3 => Value = 0$
        continue => watchpoint 4 => {focus(6)}
        delete 2 3
        run => watchpoint 4 => {focus(6)}
        starti
        delete 4
        continue => exited normally""",
    )


def test_a_reference_is_printed_by_its_value_in_each_thread():
    text = """struct Holder { int &held; };
    __global__ void refers(int *out) {
        int own = threadIdx.x / 2 * 17, &alias = own;
        Holder holder{own};
        out[threadIdx.x] = alias + holder.held;
    }
    int main() { int *out; cudaMalloc(&out, 16); refers<<<1, 4>>>(out); return cudaFree(out); }"""
    debug(
        [build_text(text, "-G -arch=sm_90")],
        r"""break program.cu:5
        run
        cuda print alias => \(0,0,0\) - \(1,0,0\) +0$ => \(2,0,0\) - \(3,0,0\) +17$
        cuda print /x alias => \(2,0,0\) - \(3,0,0\) +0x11$
        cuda print holder.held => \(1,0,0\) +0$ => \(3,0,0\) +17$""",
    )


def test_the_arms_of_a_choice_keep_their_values():
    text = """__global__ void chooses(int *out) {
        int a = out[0] + threadIdx.x, b = out[1] + 1;
        int larger = a > b ? a : b;
        int odd = larger & 1 ? a : 7;
        out[2 + threadIdx.x] = odd + a + b;
    }
    int main() { int *out; cudaMalloc(&out, 24); cudaMemset(out, 0, 24); chooses<<<1, 4>>>(out); cudaFree(out); }"""
    debug(
        [build_text(text, "-G -arch=sm_90")],
        r"""break program.cu:5
        run
        info locals => ^a = 0$ => ^b = 1$ => ^larger = 1$ => ^odd = 0$
        cuda thread 2
        info locals => ^a = 2$ => ^b = 1$ => ^larger = 2$ => ^odd = 7$""",
    )


def test_faults_with_one_cause_are_one_finding(tmp_path):
    script = "run => out-of-bounds\ncontinue => exited normally"
    debug([debugged(), "overflows"], script, "--json", tmp_path / "report.json")
    found, plain = (
        json.loads((tmp_path / "report.json").read_text())["findings"],
        check(debugged(), "overflows").findings,
    )
    assert [each["count"] for each in found] == [each["count"] for each in plain] == [2 * 56]


def test_stepping_and_every_state_space():
    result = debug(
        [debugged(), "spaces"],
        rf"""tbreak {at("inlined")} if threadIdx.x == 9
        run => {focus(9)}
        backtrace => #0 +twice \(value=9\) => #1 +spaces .*{at("fill")}
        finish => {focus(9)}
        advance {at("barrier")} => {focus(9)}
        print neighbour => <not set yet>
        next => ^{line("neighbour")}\s => {focus(9)}
        print tile[63] => = 166$
        print {{*to_shared, *to_local, offset, local[1]}} => {{58, 9, 40, 8}}
        print {{*to_constant, weights[3], spare[40]}} => {{3, 4, 3}}
        print to_local == &local[2] && to_shared == &tile[9] && to_global == &out[9] => true
        print quad => {{x = 1, y = 2, z = 3, w = 9}}
        print first => {{id = 5, position = {{1, 2, 3}}, mass = 1.5}}
        cuda print -block tile[0] => \(0,0,0\) - \(63,0,0\) +40$
        next
        step => heavier \(.*by=3\) => {focus(9)}
        finish => Value returned .* = {{id = 5, position = {{1, 2, 3}}, mass = 4.5}}
        tbreak mixed
        continue => mixed \(whole=148\) => {focus(9)}
        finish => Value returned .* = {{whole = 148, more = 149, part = 74}}
        advance {at("base")} => factorial \(n=4\)
        tbreak {at("base")} if n == 2 && threadIdx.x == 9 && blockIdx.x == 0
        continue
        backtrace => #1 .* factorial \(n=3\) => #2 .* factorial \(n=4\) => #3 .* spaces => #4 .* main => !#5
        finish => Value returned .* = 2$
        advance {at("body")}
        advance {at("body")}
        advance {at("body")} => {focus(9)}
        set var count = 10
        until
        until => ^{line("store")}\s => {focus(9)}
        print sum => = 45$
        reverse-step
        reverse-step => ^{line("body")}\s
        print {{i, count}} => {{9, 10}}
        advance {at("end")}
        print *to_global => = 223$
        next => The thread that was in focus has ended
        continue => exited normally""",
    )
    assert result.status == 0


def test_classes_namespaces_and_the_heap():
    debug(
        [debugged(), "classes"],
        rf"""break area if threadIdx.x == 3
        run => shapes::Square::area \(this=.*0x
        print corners + side => = 7$
        up => shapes::classes<int>
        print shade => = Shade::light$
        print {{made, shapes::made, *heap}} => {{6, 6, 6}}
        down
        reverse-finish => in the past
        print *heap => = 6$
        delete
        advance {at("freed")}
        reverse-step => cannot go backwards: it has freed memory""",
    )


def test_watching_shared_memory_reads_and_atomics():
    debug(
        [debugged(), "spaces"],
        f"""tbreak spaces if blockIdx.x == 1
        run
        watch -l tile[40]
        continue => New value = 220$ => {focus(40, 1)}
        delete
        rwatch -l tile[40]
        continue => Value = 220$ => {focus(23, 1)}
        delete
        advance {at("body")}
        watch -l i
        continue => New value = 1$ => {focus(23, 1)}""",
    )
    debug(
        [debugged(), "adds"],
        f"""tbreak counts
        run
        awatch -l out[0]
        continue => Value = 0$ => Focus on counts
        continue => New value = 32$ => Focus on adds
        cuda block 14 => has not started
        delete
        break {at("added")} if id == 901 || id == 100
        continue => {focus(36, 1)}
        continue => {focus(5, 14)}
        print before => = 901$
        reverse-next
        print *out => = 896$
        reverse-continue => {focus(36, 1)}
        print {{before, *out, out[902]}} => {{100, 128, 0}}
        delete
        continue => first 960""",
    )


def test_branches_show_no_other_branchs_value_and_print_once():
    result = debug(
        [debugged(), "branches"],
        rf"""break {at("even")}
        break {at("join")}
        run => {focus(0)}
        print chosen => <not set yet>
        continue
        cuda print chosen => \(0,0,0\) +2$ => \(1,0,0\) +1$
        reverse-continue
        delete
        continue => exited normally""",
    )
    assert [result.stdout.count(f"thread {number}\n") for number in range(4)] == [1] * 4


@pytest.mark.parametrize(
    ("kernel", "kind", "thread"),
    [
        ("overflow", "out-of-bounds", 37),
        ("race", "data-race", 45),
        ("unset", "uninitialized-read", 21),
        ("asserts", "device-assert", 50),
        ("deadlock", "deadlock", 9),
    ],
)
def test_a_finding_stops_in_the_guilty_thread(kernel, kind, thread):
    stop = rf"\[{kind}\] => {focus(thread)}"
    result = debug(
        [debugged(), kernel],
        f"""run => {stop}
        frame => {at(kernel)}
        tbreak {kernel} if threadIdx.x == {thread}
        reverse-continue => {focus(thread)}.*in the past
        continue => {stop}
        continue => exited""",
    )
    assert result.status == 99
    assert result.stderr.count(f"[{kind}]") == 1


def test_with_lineinfo_alone():
    debug(
        [debugged("-lineinfo"), "spaces"],
        rf"""break {at("inlined")}
        run => twice \(
        backtrace => #1 .*spaces .*{at("fill")}
        delete
        advance {at("barrier")} => {focus(0)}
        print neighbour => <optimized out>
        next => ^{line("neighbour")}\s
        cuda ptx => ld.shared
        stepi => ^.> \w+\.
        continue => exited normally""",
    )


def test_driver_api_with_ptx_and_nvrtc():
    debug(
        [build("debugged_driver.cu", "-lcuda -lnvrtc")],
        rf"""break by_hand
        break compiled.cu:4 if doubled == 10
        run => by_hand \(.*\.ptx:\d+ => ld\.param
        next => mov\.u32
        print thread => <optimized out>
        next
        cuda thread 6
        print thread => = 6$
        info cuda registers %thread => u32 +0x6 +6$
        x/i $pc => mul\.wide\.u32
        continue => compiled \(out=0x\w+, by=2\) => {focus(5)}
        continue => compiled \(out=0x\w+, by=5\) => {focus(2)}
        continue => exited normally""",
    )


def test_the_program_keeps_its_arguments_input_and_status(tmp_path):
    result = debug(
        [debugged(), "echo", "two  words"],
        "continue => exited with code 07\ncontinue => not being run",
        stdin="typed\n",
    )
    assert (result.status, "[two  words] typed\n" in result.stdout) == (7, True)
    (tmp_path / "input").write_text("from a file\n")
    debug(
        [debugged(), "strided"],
        rf"""set cuda break_on_launch application
        run => A kernel starts => {focus(0)}
        break {at("strided")}
        run => A kernel starts
        continue => Breakpoint 1
        run echo again < {tmp_path / "input"} => \[again\] from a file""",
    )


@pytest.mark.parametrize("mode", [[], ["--host"]])
def test_what_was_not_run_is_not_called_clean(mode):
    result = check(*mode, "-batch", "-ex", "break strided", "-ex", "run", debugged(), "strided", command="debug")
    assert "the rest of the program, which ended with the debugger" in result.report["unchecked"]


def test_host_code():
    result = debug(
        [debugged(), "copy"],
        rf"""run => \[invalid-copy\] => main .*{at("copy")}
        print sizeof host => = 256$
        continue => exited normally""",
        "--host",
    )
    assert result.status == 99
    debug([debugged(), "touch"], rf"run => \[host-access\] => {at('touch')}", "--host")
    assert debug([debugged(), "crash"], f"run => SIGSEGV => {at('crash')}\ncontinue", "--host").status == 139
    assert debug([debugged(), "echo", "word"], r"run => \[word\] typed", "--host", stdin="typed\n").status == 7
    script = "break main => Breakpoint 1\nrun\nnext\nnext\nstep\nbacktrace => !warpcheck"
    script += "\ncontinue => exited normally => !Thread 0x"
    assert debug([debugged(), "spaces"], script, "--host").status == 0


def test_the_host_is_checked_against_pending_kernels():
    result = debug([debugged(), "early"], "run => exited normally")
    assert result.status == 99 and f"{at('early')}: error: the host reads" in result.stderr
    script = rf"""break {at("early")}
        run => Breakpoint 1
        print managed[1] => = 5$
        continue => \[stream-race\]"""
    assert debug([debugged(), "early"], script, "--host").status == 99
    debug([debugged(), "early", "at once"], rf"run => \[stream-race\] => {at('early')}", "--host")


def test_without_gdb():
    result = warpcheck("debug", debugged(), env={"PATH": "/nonexistent"})
    assert (result.status, "apt install gdb" in result.stderr) == (125, True)


def test_going_back_over_timed_waits():
    source = """__device__ int ready, out;
    __global__ void insist() {
        for (int tries = 0; tries < 5; tries++) {
            long long start = clock64();
            while (!atomicAdd(&ready, 0) && clock64() - start < 400000000) continue;
            out = tries;
        }
        out = 9;
    }
    int main() { insist<<<1, 1>>>(); return cudaDeviceSynchronize(); }
    """
    debug(
        [build_text(source, "-g -G -arch=sm_90")],
        """break program.cu:8
        run => out = 9
        break program.cu:6
        reverse-continue => in the past
        print tries => = 4$
        reverse-continue => in the past
        print tries => = 3$
        delete 2
        continue => out = 9 => !cannot go backwards
        continue => exited normally""",
    )


def test_an_mbarrier_and_copies_in_flight():
    source = r"""__device__ __align__(16) int source[16];
    __global__ void stages() {
        __shared__ __align__(16) int tile[16];
        __shared__ unsigned long long full;
        unsigned bar = __cvta_generic_to_shared(&full), to = __cvta_generic_to_shared(tile);
        asm volatile("mbarrier.init.shared.b64 [%0], 2; fence.proxy.async;" ::"r"(bar));
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 64;" ::"r"(bar));
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 64, [%2];"
                     ::"r"(to), "l"(__cvta_generic_to_global(source)), "r"(bar));
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(bar));
        asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }" ::"r"(bar));
        asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(to), "l"(__cvta_generic_to_global(source)));
        asm volatile("cp.async.commit_group;");
        asm volatile("cp.async.wait_group 0; fence.proxy.async;");
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 64;" ::"l"(source), "r"(to));
        asm volatile("cp.async.bulk.commit_group;");
        asm volatile("cp.async.bulk.wait_group.read 0;");
        asm volatile("cp.async.bulk.wait_group 0;");
        source[0] = tile[1];
    }
    int main() { stages<<<1, 1>>>(); return cudaDeviceSynchronize(); }"""
    debug(
        [build_text(source, "-g -G -arch=sm_90")],
        r"""break program.cu:6
        run
        info cuda mbarriers => no mbarrier
        print tile => = {<never written> <repeats 16 times>}$
        advance 10
        info cuda mbarriers => phase 0 .*full.* 1 of 2 arrivals => in flight: 64 bytes, from .*program.cu:[89]
        advance 12
        info cuda mbarriers => phase 1 .* 0 of 2 arrivals => !in flight
        advance 14
        info cuda groups => cp.async of 8 bytes, from .*program.cu:12; cp.async.wait_group 0 ends it
        next
        info cuda groups => has nothing in flight
        print tile => = {0 <repeats 16 times>}$
        advance 16
        info cuda groups => a bulk store, from .*program.cu:15; no cp.async.bulk.commit_group has followed
        advance 17
        info cuda groups => 1 committed group of bulk stores, of which 1 may still read => !followed
        advance 18
        info cuda groups => 1 committed group of bulk stores, of which 0 may still read
        advance 19
        info cuda groups => has nothing in flight""",
    )


def test_a_finding_in_compiled_code_stops_at_its_instruction():
    source = r"""__global__ void sums(float *out, const float *in) {
        float sum = 0;
        for (int i = 0; i < 40; i++) {
            if ((threadIdx.x + i) % 3) sum += i;
            sum += in[threadIdx.x == 70 && i == 33 ? 128 : threadIdx.x];
            sum = sum * 0.5f + 1;
        }
        out[threadIdx.x] = sum;
    }
    __device__ float in[128], out[128];
    int main() {
        float *from, *to;
        cudaGetSymbolAddress((void **)&from, in);
        cudaGetSymbolAddress((void **)&to, out);
        sums<<<1, 128>>>(to, from);
    }"""
    debug(
        [build_text(source, "-g -G -arch=sm_90")],
        rf"""run => \[out-of-bounds\] => ^5\s => {focus(70)}
        print i => = 33$
        tbreak 6 if i == 5 && threadIdx.x == 70
        reverse-continue => ^6\s => {focus(70)}
        continue => \[out-of-bounds\] => {focus(70)}
        continue => exited normally => !cannot go backwards""",
        env={"WARPCHECK_COMPILE": "everything"},
    )


def test_products_in_flight():
    def stop_at(source, words):
        lines = (PROGRAMS / source).read_text().splitlines()
        return f"tbreak {source}:{next(n for n, text in enumerate(lines, 1) if words in text)}"

    def program(source, architecture):
        return build(source, f"-g -lineinfo -gencode=arch=compute_{architecture}a,code=compute_{architecture}a")

    source = "wgmma_mistakes.cu"
    script = f"""{stop_at(source, "uncommitted) COMMIT")}
        run
        info cuda groups => a wgmma, from .*{source}:.*no wgmma.commit_group => !committed group
        {stop_at(source, "early_read) WAIT")}
        continue
        info cuda groups => 1 committed group of wgmma => !followed
        {stop_at(source, "= result + sums")}
        continue
        info cuda groups => nothing in flight"""
    debug([program(source, 90), "none"], script)
    source = "tensor_memory.cu"
    script = f"""{stop_at(source, "wait::st")}
        run
        info cuda groups => a tcgen05.st, from .*{source}:.*no tcgen05.wait::st
        {stop_at(source, "wait::ld")}
        continue
        info cuda groups => a tcgen05.ld => !tcgen05.st"""
    debug([program(source, 100), "none"], script, "--device", "sm_100")
