"""cuBLAS and cuFFT on the virtual device."""

import re

import pytest
from harness import BUILD, NVCC, PROGRAMS, ROOT, build, build_text, check, marked_lines, need, warpcheck

TOOLKIT = NVCC.parent.parent
FLAGS = f"-g -I{TOOLKIT}/include -L{TOOLKIT}/lib64 -Wl,-rpath={TOOLKIT}/lib64,--disable-new-dtags"
LINKED = f"{FLAGS} -std=c++17 -lcublas -lcufft -lcudart"
RECORDED = (PROGRAMS / "library_sweep.txt").read_text()
RESULTS, _, STATUSES = RECORDED.rpartition("\n= ")


def sums(text):
    rows = (line.split()[1:] for line in text.splitlines() if line.startswith("= "))
    return {name: [float(number) for number in numbers] for name, *numbers in rows}


def statuses(text):
    return [line for line in text.splitlines() if line.startswith("! ")]


# OpenBLAS has other code for each kind of processor, and takes one that it does not know for a Prescott.
@pytest.mark.parametrize("env", [{}, {"OPENBLAS_CORETYPE": "Prescott"}], ids=["own", "unknown"])
def test_results_agree_with_nvidias(env):
    result = check(build("library_sweep.cpp", LINKED, compiler=need("g++")), "results", env=env)
    assert statuses(result.stdout) == statuses(RESULTS)
    assert all("only one of 'inembed' and 'onembed' is null" in finding["message"] for finding in result.findings)
    ours, theirs = sums(result.stdout), sums(RECORDED)
    assert ours.keys() == theirs.keys()
    apart = {
        name: (ours[name], theirs[name])
        for name, (calls, total, norm, epsilon) in theirs.items()
        if ours[name][0] != calls or not abs(ours[name][1] - total) <= 4 * epsilon * norm
    }
    assert not apart


def test_statuses_agree_with_nvidias():
    result = check(build("library_sweep.cpp", LINKED, compiler=need("g++")), "statuses")
    assert statuses(result.stdout) == statuses(STATUSES)
    source = (PROGRAMS / "library_sweep.cpp").read_text().splitlines()
    counts = {source[finding["locations"][0]["line"] - 1].strip(): finding["count"] for finding in result.findings}
    refused = {line.split(" ", 2)[2] for line in statuses(STATUSES) if not line.startswith("! 0 ")}
    # One bad handle is one bug: its second use is counted in the finding about its first.
    first_uses = {
        "cublasDestroy(nullptr)": "cublasSaxpy(nullptr, 4, &one, A, 1, B, 1)",
        "cufftSetStream(made, 0)": "cufftDestroy(made)",
    }
    assert {call for call in refused if f"STATUS({call});" not in counts} == set(first_uses)
    assert [counts[f"STATUS({call});"] for call in first_uses.values()] == [2, 2]


def assert_mistakes_are_named(source, result):
    """Each call with a comment `// KIND: WORDS` draws one finding of that kind, whose report has those words."""
    lines = enumerate((PROGRAMS / source).read_text().splitlines(), 1)
    mistakes = {
        number: match.groups() for number, line in lines if (match := re.search(r"; +// ([a-z-]+): (.*)", line))
    }
    found = sorted((finding["locations"][0]["line"], finding["kind"]) for finding in result.findings)
    assert found == [(line, kind) for line, (kind, _) in mistakes.items()]
    # The report quotes the call's line, and with it the comment.
    text = "\n".join(line for line in result.stderr.splitlines() if not re.match(r" *\d* \|", line))
    reports = {int(report.split(":")[0]): report for report in re.split(rf"(?m)^\S*{source}:", text)[1:]}
    assert not {line: reports[line] for line, (_, words) in mistakes.items() if words not in reports[line]}


def test_each_mistake_is_named_at_its_call():
    result = check(build("library_mistakes.cpp", LINKED, compiler=need("g++")), "wrong")
    assert_mistakes_are_named("library_mistakes.cpp", result)
    assert "a routine that is lacking gives 15" in result.stdout


def test_mended_twins_are_clean():
    result = check(build("library_mistakes.cpp", LINKED, compiler=need("g++")), "right")
    assert (result.status, result.findings) == (0, [])
    assert result.stdout == "a graph that ran twice gives 12\nmanaged memory gives 4 and 7\n"


AFTER_A_KERNEL = r"""#include <cublas_v2.h>
__global__ void rotate(float *values, bool waits, unsigned filled) {
    __shared__ float ring[96];
    if (threadIdx.x < filled) ring[threadIdx.x] = 1;
    if (waits) __syncthreads();
    values[threadIdx.x] = ring[(threadIdx.x + 40) % 96];
}
int main(int, char **arguments) {
    float *values, sum;
    cublasHandle_t handle;
    cudaMalloc(&values, 96 * sizeof(float)), cublasCreate(&handle);
    rotate<<<1, 96>>>(values, *arguments[1] != 'r', *arguments[1] == 's' ? 90 : 96);
    cublasSasum(handle, 96, values, 1, &sum);
    return cublasDestroy(handle) || cudaFree(values) || sum != 96;
}
"""


def test_what_a_kernel_left_unwritten_is_named_once_and_in_the_kernel():
    program = build_text(AFTER_A_KERNEL, "-g -lineinfo -arch=sm_90 -lcublas")
    assert check(program, "race").kinds == ["data-race"]
    [finding] = check(program, "short").findings
    assert finding["kind"] == "uninitialized-read"
    assert "'ring'" in finding["message"]
    assert [at["line"] for at in finding["locations"][:2]] == [6, 13]
    mended = check(program, "mended")
    assert (mended.status, mended.findings) == (0, [])


LOADER = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW), *handle = 0;
    int (*create)(void **, int) = library ? dlsym(library, argv[2]) : 0;
    if (!create) return 77;
    printf("%s", create(&handle, 100) ? "refused" : "created");
    return dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_NOLOAD) || dlopen("libfftw3.so.3", RTLD_LAZY | RTLD_NOLOAD);
}
"""


def load(library, function):
    return check(build_text(LOADER, f"{FLAGS} -ldl", file="loader.c", compiler=need("gcc")), library, function)


@pytest.mark.parametrize("soname", ["libcublas.so.12", "libcublas.so.13", "libcufft.so.11", "libcufft.so.12"])
def test_either_toolkits_library_is_ours_and_loads_no_arithmetic_yet(soname):
    assert (BUILD / "lib/warpcheck" / soname).exists()
    result = load(f"/nowhere/{soname}", "cublasCreate_v2" if "blas" in soname else "cufftCreate")
    assert (result.status, result.stdout, result.findings) == (0, "created", [])


@pytest.mark.parametrize(
    ("library", "function"),
    [
        ("libcusparse.so", "cusparseCreate"),
        ("libcusolver.so", "cusolverDnCreate"),
        ("libcublasLt.so", "cublasLtCreate"),
        ("libcurand.so", "curandCreateGenerator"),
        ("libcudnn.so", "cudnnCreate"),
        ("libnvidia-ml.so.1", "nvmlInit_v2"),
    ],
)
def test_every_library_makes_its_handle(library, function):
    result = load(library, function)
    assert (result.status, result.stdout, result.findings) == (0, "created", [])


@pytest.mark.parametrize(
    ("library", "function"),
    [("libcudnn.so", "cudnnBackendExecute"), ("libnvidia-ml.so", "nvmlGpmMetricsGet"), ("libcublas.so", "cublasInit")],
)
def test_what_we_lack_is_unsupported(library, function):
    result = load(library, function)
    assert (result.status, result.stdout, set(result.kinds)) == (98, "refused", {"unsupported"})
    assert "--device gpu" in result.stderr and result.findings[0]["message"].startswith(function)


COMPILER = r"""
#include <cuda.h>
#include <nvJitLink.h>
#include <nvrtc.h>
#include <stdlib.h>
int main(void) {
    const char *source = "extern \"C\" __global__ void fill(int *out) {\n out[threadIdx.x] = 1;\n}";
    const char *options[] = {"-arch=sm_90", "-lineinfo", "-rdc=true"};
    nvrtcProgram program;
    nvJitLinkHandle link;
    size_t size;
    nvrtcCreateProgram(&program, source, "fill.cu", 0, 0, 0);
    if (nvrtcCompileProgram(program, 3, options) || nvrtcGetCUBINSize(program, &size)) return 1;
    char *cubin = malloc(size);
    if (nvrtcGetCUBIN(program, cubin) || nvJitLinkCreate(&link, 1, options)) return 2;
    if (nvJitLinkAddData(link, NVJITLINK_INPUT_CUBIN, cubin, size, "fill") || nvJitLinkComplete(link)) return 3;
    if (nvJitLinkGetLinkedCubinSize(link, &size) || nvJitLinkGetLinkedCubin(link, cubin = malloc(size))) return 4;
    nvJitLinkDestroy(&link);

    CUcontext context;
    CUmodule module;
    CUfunction fill;
    CUdeviceptr out;
    cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context), cuMemAlloc(&out, 16);
    if (cuModuleLoadData(&module, cubin) || cuModuleGetFunction(&fill, module, "fill")) return 5;
    cuLaunchKernel(fill, 1, 1, 1, 5, 1, 1, 0, 0, (void *[]){&out}, 0);
    return cuMemFree(out);
}
"""


def check_compiling(source):
    flags = f"{FLAGS} -L{TOOLKIT}/lib64/stubs -lnvrtc -lnvJitLink -lcuda"
    return check(build_text(source, flags, file="compiler.c", compiler=need("gcc")))


def test_a_cubin_for_another_card_is_refused_whatever_ptx_it_carries():
    result = check_compiling(COMPILER.replace("sm_90", "sm_80"))
    assert (result.report["program_status"], result.kinds) == (5, ["incompatible-module"])
    assert "holds only machine code for sm_80" in result.stderr


def test_ptx_travels_through_linked_nvrtc_and_nvjitlink():
    result = check_compiling(COMPILER)
    assert (result.report["program_status"], result.kinds) == (0, ["out-of-bounds"])
    assert result.findings[0]["locations"][0]["line"] == 2


def test_the_examples_kernel_can_be_stepped_between_its_transforms():
    need("gdb")
    source = ROOT / "examples/fft-scale.cu"
    commands = ["break scale", "run", "next", "print count", "delete", "continue"]
    words = [word for command in commands for word in ("-ex", command)]
    result = warpcheck("debug", "-batch", *words, build(source, "-g -G -DFIXED -lcufft"))
    assert re.search(rf"(?m)^{marked_lines(source)[0]}\s+spectrum", result.stdout)
    assert "$1 = 501" in result.stdout
    assert "\nok\n" in result.stdout


OWN_PLANS = r"""
#include <cuda_runtime.h>
#include <cufft.h>
#include <dlfcn.h>
#include <cstdio>
static int plans;
int main() {
    void *fftw = dlopen("libfftw3f.so.3", RTLD_NOW | RTLD_GLOBAL);
    ((void (*)(void (*)(), void (*)()))dlsym(fftw, "fftwf_set_planner_hooks"))([] { plans++; }, [] {});
    cufftComplex *data;
    cufftHandle plan;
    cudaMallocManaged(&data, 8 * sizeof *data);
    for (int i = 0; i < 8; i++) data[i] = {1, 0};
    cufftPlan1d(&plan, 8, CUFFT_C2C, 1);
    cufftExecC2C(plan, data, data, CUFFT_FORWARD);
    cudaDeviceSynchronize();
    printf("%g %d", data[0].x, plans);
}
"""


def test_the_programs_own_fftw_planner_is_left_alone():
    assert check(build_text(OWN_PLANS, LINKED, file="a.cpp", compiler=need("g++"))).stdout == "8 0"
