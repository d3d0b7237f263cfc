"""Mistakes in host code are named at their lines, and correct code stays silent, however it was built."""

import re
import signal
import sys

import pytest
from harness import PROGRAMS, ROOT, build, build_text, check, marked_lines
from test_cases import headers, run_case
from test_cases import test_bug_is_named_at_its_line as expect_bug

COMMON = "-arch=sm_90 -lcuda -w"
DEBUG, BARE, OPTIMISED = f"-g {COMMON}", f"-O2 {COMMON}", f"-g -O2 {COMMON}"
SANITIZED = f"-g {COMMON} -Xcompiler -fsanitize=address"
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


def mistakes():
    scenario = None
    for number, line in enumerate((PROGRAMS / "host_mistakes.cu").read_text().splitlines(), 1):
        if start := re.match(r"SCENARIO\((\w+)\)", line):
            scenario = start[1]
        if mark := re.search(r"// <-- ([a-z-]+)( \(-g\))?(?: in (\w+))?: (.*)", line):
            name = mark[3] or scenario
            yield pytest.param(name, number, mark[1], bool(mark[2]), mark[4], id=name)


def errors_of(result):
    return [finding for finding in result.findings if finding["severity"] == "error"]


@pytest.fixture(scope="module")
def builds():
    return {flags: build("host_mistakes.cu", flags) for flags in (DEBUG, BARE, OPTIMISED)}


@pytest.mark.parametrize(("scenario", "line", "kind", "needs_debug", "words"), list(mistakes()))
def test_mistake_is_one_error_at_its_line(builds, scenario, line, kind, needs_debug, words):
    result = check(builds[DEBUG], scenario)
    assert [error["kind"] for error in errors_of(result)] == [kind], result.stderr
    assert errors_of(result)[0]["locations"][0]["line"] == line, result.stderr
    assert words in result.stderr
    for flags in [OPTIMISED] if needs_debug else [OPTIMISED, BARE]:
        result = check(builds[flags], scenario)
        assert [error["kind"] for error in errors_of(result)] == [kind], f"{flags}\n{result.stderr}"


@pytest.mark.parametrize("flags", [DEBUG, BARE, OPTIMISED])
def test_mended_twins_are_silent(builds, flags):
    result = check(builds[flags])
    assert (result.status, result.findings, result.stdout) == (0, [], "ok\n"), result.stderr
    assert any("no host debug information" in line for line in result.report["unchecked"]) == (flags == BARE)


@pytest.mark.parametrize(("factor", "kinds"), [("0.5", ["argument-mismatch"]), ("0.5f", [])])
def test_arguments_in_a_parameter_pack_have_types(factor, kinds):
    text = """__global__ void scale(float *data, float factor) { *data = factor; }
    template <class... Values> void launch(Values... values) {
        void *arguments[] = {&values...};
        cudaLaunchKernel((void *)scale, 1, 1, arguments);
    }
    int main() { float *data; cudaMalloc(&data, 4); launch(data, FACTOR); cudaFree(data); }"""
    result = check(build_text(text.replace("FACTOR", factor), DEBUG))
    assert result.kinds == kinds, result.stderr
    assert ("an 8-byte 'double', for parameter 2 of scale" in result.stderr) == bool(kinds)


@pytest.mark.parametrize("flags", [DEBUG, BARE, OPTIMISED, SANITIZED])
def test_idioms_are_silent(flags):
    result = check(build("host_idioms.cu", flags), env=NO_LEAK_CHECK)
    assert (result.status, result.findings, result.stdout) == (0, [], "ok\n"), result.stderr


@pytest.mark.parametrize("flags", [DEBUG, OPTIMISED])
def test_allocations_have_the_users_names(flags):
    wanted = dict(re.findall(r"(\d+) is ([^\s,]+)", (PROGRAMS / "allocation_names.cu").read_text()))
    result = check(build("allocation_names.cu", flags))
    assert {size: name for name, size in re.findall(r"'(.*)', an? (\d+)-byte", result.stderr)} == wanted


def test_sanitizer_supplies_sizes_and_still_sees_the_fault():
    source = """
        #include <cstdlib>
        int main() {
            char *d_text, *text = (char *)malloc(100), word[10];
            cudaMalloc(&d_text, 200);
            cudaMemcpy(d_text, text, 101, cudaMemcpyHostToDevice);
            cudaMemcpy(word, d_text, 11, cudaMemcpyDeviceToHost);
            return *d_text;
        }"""
    result = check(build_text(source, SANITIZED))
    assert result.kinds == ["invalid-copy", "invalid-copy", "host-access"], result.stderr
    assert "100-byte heap block" in result.stderr and "'word', a 10-byte" in result.stderr
    assert "AddressSanitizer" in result.stderr


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.cu")), ids=lambda path: path.stem)
def test_example_shows_its_bug_and_its_fix(example):
    flags = "-g -lineinfo -arch=sm_90"
    assert headers(example, "says") and f"({example.name})" in (example.parent / "README.md").read_text()
    expect_bug(example, flags)
    result = run_case(example, f"{flags} -DFIXED")
    assert (result.status, result.findings, result.stdout) == (0, [], "ok\n"), result.stderr


def test_tail_call_keeps_its_line():
    source = """
        __global__ void idle() {}
        __attribute__((noinline)) void release(void *pointer) { cudaFree(pointer); }
        __attribute__((noinline)) void start(int blocks) { idle<<<blocks, 1>>>(); }
        int main(int argc, char **argv) {
            release(argv);
            start(argc - 1);
            return 0;
        }"""
    result = check(build_text(source, OPTIMISED))
    assert [finding["locations"][0]["line"] for finding in result.findings] == [3, 4], result.stderr


@pytest.fixture(scope="module")
def library():
    return build("host_library.cu", f"{DEBUG} -shared -Xcompiler -fPIC", name="libhost.so")


def test_python_buffers_draw_no_false_alarm(library):
    script = """if True:
        import array, ctypes, mmap, sys
        library = ctypes.CDLL(sys.argv[1])
        for size in range(1, 1 << 20, 9973):
            for buffer in bytearray(size % 500 + 1), array.array("b", bytes(size)), mmap.mmap(-1, size):
                assert library.upload((ctypes.c_char * len(buffer)).from_buffer(buffer), len(buffer)) == 0
            assert library.upload(b"x" * size, size) == library.upload_own(size, size) == 0
        library.upload_own(1000, int(sys.argv[2]))
        library.release()"""
    result = check(sys.executable, "-c", script, library, 1000)
    assert (result.status, result.findings) == (0, []), result.stderr
    assert not any("host buffers" in line for line in result.report["unchecked"])  # a Python user cannot act on that
    assert check(sys.executable, "-c", script, library, 1001).kinds == ["invalid-copy"]


def test_unloaded_library_keeps_its_lines_and_names(library):
    script = "import ctypes, _ctypes, sys; l = ctypes.CDLL(sys.argv[1]); l.upload(b'x', 1); _ctypes.dlclose(l._handle)"
    (leak,) = check(sys.executable, "-c", script, library).findings
    assert "'d_bytes'" in leak["message"] and [leak["locations"][0]["line"]] == marked_lines("host_library.cu")


def test_program_with_its_own_malloc():
    allocator = """
        #include <stddef.h>
        #include <string.h>
        static _Alignas(16) char pool[1 << 28];
        static _Atomic size_t used;
        void *malloc(size_t size) { return pool + __atomic_fetch_add(&used, (size | 15) + 1, __ATOMIC_RELAXED); }
        void *calloc(size_t count, size_t size) { return malloc(count * size); }
        void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
        void free(void *block) {}"""
    source = """
        #include <cstdlib>
        int main() {
            char *d_text, *text = (char *)calloc(100, 1);
            cudaMalloc(&d_text, 100);
            return cudaMemcpy(d_text, text, 100, cudaMemcpyHostToDevice) || cudaFree(d_text);
        }"""
    own = build_text(allocator, "-c -fno-builtin", file="allocator.c", compiler="cc", name="allocator.o")
    result = check(build_text(source, f"{DEBUG} {own}"))
    assert (result.status, result.findings) == (0, []), result.stderr


def test_what_may_work_is_a_warning_and_what_is_only_suspect_needs_strict():
    source = """
        #include <cstdlib>
        __global__ void clear(float *data) { data[threadIdx.x] = 0; }
        int main() {
            double *d_data, *host = (double *)calloc(80, 1);
            size_t pitch;
            cudaMallocPitch(&d_data, &pitch, 40, 2);
            cudaMemcpy(d_data, host, 80, cudaMemcpyHostToDevice);
            cudaMemcpy(d_data, d_data + 1, 8, cudaMemcpyHostToDevice);
            void *arguments[] = {&d_data};
            cudaLaunchKernel((void *)clear, 1, 1, arguments);
            clear<<<1, dim3(1, 2)>>>((float *)d_data);
            cudaHostRegister(host, 80, 0);
            free(host);
            cudaStream_t stream;
            cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
            cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
            clear<<<1, 1>>>((float *)d_data);
            cudaStreamDestroy(stream);
            return cudaFree(d_data);
        }"""
    program = build_text(source, DEBUG)
    for options, lines in [([], [9, 11, 14]), (["--strict"], [8, 9, 11, 12, 14, 18])]:
        result = check("--checks", "api", *options, program)
        assert result.status == 0 and [found["locations"][0]["line"] for found in result.findings] == lines


@pytest.mark.parametrize(("arguments", "signal_number"), [([], signal.SIGSEGV), (["twice"], signal.SIGABRT)])
def test_crash_in_the_c_librarys_free_stays_the_programs(arguments, signal_number):
    source = """
        #include <cstdlib>
        int main(int argc, char **) {
            cudaFree(nullptr);
            void *volatile block = argc > 1 ? malloc(8) : (void *)0x123456789000;
            free(block);
            free(block);
        }"""
    result = check(build_text(source, DEBUG), *arguments)
    assert (result.status, result.findings) == (128 + signal_number, []), result.stderr
