"""--coverage: which lines, branches and functions of device code ran, and for how many threads."""

import re
from collections import defaultdict
from pathlib import Path

import pytest
from debugging import debug
from harness import PROGRAMS, build, build_text, check, execute, need, warpcheck
from test_libraries import FLAGS, TOOLKIT
from test_reports import in_browser
from tracefiles import line_counts, read_tracefile

SOURCE = PROGRAMS / "covered.cu"
LINES = SOURCE.read_text().splitlines()


def covered(flags="-lineinfo"):
    return build(SOURCE, f"-g {flags} -arch=sm_90 covered_other.cu")


def assert_marked_counts(path, kernel, launches=1):
    marks = {number: re.search(rf"// {kernel}: (\d+)$", text) for number, text in enumerate(LINES, 1)}
    expected = {number: int(mark[1]) * launches for number, mark in marks.items() if mark}
    counts = line_counts(path, SOURCE)
    assert expected and {number: counts.get(number) for number in expected} == expected


def line_of(text):
    return next(str(number) for number, line in enumerate(LINES, 1) if text in line)


@pytest.mark.parametrize("flags", ["-lineinfo", "-G"])
def test_a_line_counts_the_threads_that_ran_it(tmp_path, flags):
    result = check("--coverage", tmp_path / "out", covered(flags), "plain")
    assert (result.status, result.kinds) == (0, [])
    assert_marked_counts(tmp_path / "out", "plain")
    files = read_tracefile(tmp_path / "out")
    assert list(files) == [str(SOURCE), str(PROGRAMS / "covered_other.cu")]  # and none of the toolkit's
    ran = {re.sub(r"^_Z\d+|P.*", "", name): int(count) for file in files.values() for count, name in file["FNDA"]}
    assert ran.items() >= {"plain": 128, "tally": 34, "mark": 100, "unreached": 0, "never_loaded": 0}.items()
    branches = defaultdict(list)
    for line, _, _, count in files[str(SOURCE)]["BRDA"]:
        branches[line].append(count)
    assert sorted(branches[line_of("i % 3 == 0")]) == ["34", "66"]
    assert sorted(branches[line_of("n > 1000")]) == ["0", "100"]
    assert branches[line_of("threadIdx.x < 5")] == ["-", "-"]
    assert re.search(r"coverage: \d+ of \d+ lines.*\n  never ran: .*never_launched", result.stderr)


def test_compiled_code_and_other_schedules_count_the_same(tmp_path):
    runs = {
        "nothing": ["--explore", "0", "--jobs", "1"],
        "everything": ["--explore", "3"],
        "hot": ["--seed", "5", "--efficiency"],
    }
    for mode, options in runs.items():
        kernels = ["plain", "tickets", "long_sums"]
        warpcheck("--coverage", tmp_path / mode, *options, covered(), *kernels, env={"WARPCHECK_COMPILE": mode})
        for kernel in kernels:
            assert_marked_counts(tmp_path / mode, kernel)
    assert len({(tmp_path / mode).read_text() for mode in runs}) == 1


@pytest.mark.parametrize("flags", ["-lineinfo", "-G"])
@pytest.mark.parametrize("kernel", ["stuck", "asserts"])
def test_lines_after_threads_stop_have_not_run(tmp_path, kernel, flags):
    assert check("--coverage", tmp_path / "out", covered(flags), kernel).status == 99
    assert_marked_counts(tmp_path / "out", kernel)


def test_processes_and_reports_add_up(tmp_path):
    warpcheck("--coverage", "run", "--json", "report", covered(), "plain", "child", "child", cwd=tmp_path)
    assert_marked_counts(tmp_path / "run", "plain", 3)
    warpcheck("report", "--coverage", "again", "report", cwd=tmp_path)
    assert (tmp_path / "again").read_text() == (tmp_path / "run").read_text()
    warpcheck("report", "--coverage", "again", "report", "report", cwd=tmp_path)
    assert_marked_counts(tmp_path / "again", "plain", 6)


def test_the_debugger_counts_once_though_it_runs_ahead_and_back(tmp_path):
    script = f"""
        break covered.cu:{line_of("out[blockIdx.x] = value")} if blockIdx.x == 40
        run => Breakpoint 1
        reverse-step
        delete
        continue => exited normally
    """
    options = ["--jobs", "2", "--coverage", tmp_path / "out", "--efficiency", "--json", tmp_path / "report"]
    debug([covered("-G"), "long_sums", "long_sums"], script, *options)
    assert_marked_counts(tmp_path / "out", "long_sums", 2)
    lines = check(tmp_path / "report", command="report").report["efficiency"]["lines"]
    assert sum(line["global_requests"] for line in lines) == 2 * (128 * 300 + 64)


TABLE = """
.version 8.0
.target sm_90
.address_size 64
.file 1 "table.cu"
.file 2 "include/helper.h"
.entry choose() {
    .reg .b32 %r<3>;
    .reg .pred %p;
    .loc 1 1 0
    mov.u32 %r1, %tid.x;
    setp.eq.u32 %p, %r1, 31;
    .loc 1 2 0
    @%p exit;
    min.u32 %r2, %r1, 2;
    ways: .branchtargets first, second, third, fourth;
    .loc 1 3 0
    brx.idx %r2, ways;
first:
    .loc 1 4 0
    add.u32 %r1, %r1, 1;
second:
    .loc 1 5 0
    ret;
third:
    .loc 2 9 0 // helper.h:9:0 @[ table.cu:6:0 ]
    bra last;
fourth:
    .loc 1 7 0
    add.u32 %r1, %r1, 1;
last:
    .loc 1 0 0
    ret;
}
"""


def test_tables_guarded_exits_line_0_and_callers_in_comments(tmp_path):
    program = build_text(
        f'#include <cuda.h>\nconst char *text = R"({TABLE})";\n'
        + """int main() {
            CUcontext context; CUmodule module; CUfunction kernel;
            cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
            cuModuleLoadData(&module, text), cuModuleGetFunction(&kernel, module, "choose");
            return cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, 0, 0, 0) || cuCtxSynchronize();
        }""",
        "-cudart none -lcuda",
        file="table.cpp",
    )
    assert check("--coverage", tmp_path / "out", program).status == 0
    assert line_counts(tmp_path / "out", "table.cu") == {1: 32, 2: 32, 3: 31, 4: 1, 5: 2, 6: 29, 7: 0}
    branches = read_tracefile(tmp_path / "out")["table.cu"]["BRDA"]
    assert [int(count) for *_, count in branches] == [1, 31, 1, 1, 29, 0]


def test_genhtml_reads_it_and_the_page_shows_it(tmp_path):
    result = warpcheck("--coverage", "out", "--html", "page.html", covered(), "plain", cwd=tmp_path)
    hit, found = re.search(r"coverage: (\d+) of (\d+) lines", result.stderr).groups()
    made = execute(need("genhtml"), "--branch-coverage", "-o", "site", "out", cwd=tmp_path)
    assert made.status == 0 and f"({hit} of {found} lines)" in made.stdout, made.stderr
    page = in_browser(tmp_path / "page.html")
    assert {("td", "ran"), ("td", "partly"), ("td", "missed")} <= set(page.elements)
    assert "never ran: never_loaded" in page.text and re.search(r"34\s+tally\(sums, i\);", page.text)


STRINGS = r"""
#include <cuda.h>
#include <nvrtc.h>
#include <stdlib.h>
static int run(const char *source, const char *name, int is_cubin) {
    const char *header = "__device__ void put(volatile int *out) {\n*out = 1; }", *included = "put.h";
    const char *options[] = {"-arch=sm_90", "-lineinfo"};
    nvrtcProgram program; size_t size; CUmodule module; CUfunction kernel; CUdeviceptr out;
    nvrtcCreateProgram(&program, source, name, 1, &header, &included);
    if (nvrtcCompileProgram(program, 2, options)) return 1;
    (is_cubin ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(program, &size);
    char *code = malloc(size);
    (is_cubin ? nvrtcGetCUBIN : nvrtcGetPTX)(program, code);
    nvrtcDestroyProgram(&program);
    cuModuleLoadData(&module, code), cuModuleGetFunction(&kernel, module, "k"), cuMemAlloc(&out, 256);
    return cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, 0, (void *[]){&out}, 0) || cuMemFree(out);
}
#define SOURCE(count) "#include \"put.h\"\nextern \"C\" __global__ void k(int *out) { if (threadIdx.x < " #count ")\n" \
                      "put(out + threadIdx.x);\n}"
int main(void) {
    CUcontext context;
    cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
    return run(SOURCE(3), NULL, 0) || run(SOURCE(5), NULL, 1) || run(SOURCE(7), "own.cu", 0);
}
"""


def test_each_string_that_nvrtc_compiles_gets_a_file(tmp_path):
    flags = f"{FLAGS} -L{TOOLKIT}/lib64/stubs -lnvrtc -lcuda"
    program = build_text(STRINGS, flags, file="strings.c", compiler=need("gcc"))

    def counts_by_file():
        assert warpcheck("--coverage", "out", program, cwd=tmp_path).status == 0
        return {Path(file): line_counts(tmp_path / "out", file) for file in read_tracefile(tmp_path / "out")}

    files = counts_by_file()
    found = {(file.name, counts.get(3) or counts[2]): file for file, counts in files.items()}
    assert sorted(found) == [("default_program", 3), ("default_program", 5), ("own.cu", 7), ("put.h", 15)]
    assert "threadIdx.x < 5" in found["default_program", 5].read_text()
    assert execute(need("genhtml"), "-o", "site", "out", cwd=tmp_path).status == 0
    copy = found["own.cu", 7]
    (tmp_path / "own.cu").write_text(copy.read_text())
    assert set(counts_by_file()) == set(files) - {copy} | {tmp_path / "own.cu"}


def test_a_program_in_place_of_the_file_is_pointed_out(tmp_path):
    for words in (["sh", "app.sh"], [need("true")]):
        result = warpcheck("--coverage", *words, cwd=tmp_path)
        assert result.status == 125 and "is a file name missing before it?" in result.stderr
    assert not list(tmp_path.iterdir())


def test_code_with_no_lines_is_named(tmp_path):
    result = check("--coverage", tmp_path / "out", covered(""), "plain")
    assert result.report["unchecked"] == ["the coverage of plain, which has no lines; build it with -lineinfo"]
    assert not (tmp_path / "out").read_text()


def test_what_cannot_be_done_is_refused(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "not a tracefile" in warpcheck("--coverage", "notes", "true", cwd=tmp_path).stderr
    assert (tmp_path / "notes").read_text() == "mine"
    for option in ["--coverage=out", "--efficiency"]:
        result = warpcheck("--device", "gpu", option, "true", cwd=tmp_path)
        assert result.status == 125 and "needs the virtual device" in result.stderr
