"""--device gpu. With WARPCHECK_REAL_GPU=1 (`make gpu-test`) it runs on the real driver; otherwise our virtual
libcuda.so.1 stands in for that, and so runs the rewritten PTX."""

import concurrent.futures
import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest
from harness import BUILD, NVCC, PROGRAMS, build, check, execute, marked_lines, warpcheck

REAL = bool(os.environ.get("WARPCHECK_REAL_GPU"))
real_gpu = pytest.mark.skipif(not REAL, reason="needs a GPU: make gpu-test")
SURVIVORS = re.findall(r"^KERNEL\((\w+)\)", (PROGRAMS / "gpu_kernels.cu").read_text().split("// These end")[0], re.M)
OPTIMISED, DEBUG = "-lineinfo -arch=sm_90 -ptx", "-G -arch=sm_90 -ptx"


@pytest.fixture
def on_gpu(tmp_path):
    def run(*arguments, env=None):
        stand_in = {} if REAL else {"LD_LIBRARY_PATH": str(BUILD / "lib/warpcheck")}
        checks = [] if REAL else ["--checks", "memory,api"]  # the stand-in would count our tables as leaks
        environment = {"XDG_CACHE_HOME": str(tmp_path), **stand_in, **(env or {})}
        return check("--device", "gpu", *checks, *arguments, env=environment)

    return run


def launch(flags, wrong, *kernels):
    return build("gpu_launcher.cpp", "-g -lcuda -cudart none"), build("gpu_kernels.cu", flags), wrong, *kernels


def cached_ptx(cache):
    """The stand-in keeps cubins there too."""
    (path,) = (each for each in (cache / "warpcheck").iterdir() if not each.read_bytes().startswith(b"\x7fELF"))
    return path


def gist(finding):
    return finding["kind"], finding["message"], finding["locations"][0].get("line")


@pytest.mark.parametrize("flags", [OPTIMISED, DEBUG])
def test_both_devices_find_the_same_faults(on_gpu, flags):
    # Without optimisation the atomic is a call, and a pointer that is passed on is checked only against padding.
    kernels = [name for name in SURVIVORS if flags == OPTIMISED or name != "far_stride"]
    program = launch(flags, 1, *kernels)
    ours, virtual = (run("--checks", "memory,api", *program) for run in (on_gpu, check))
    assert [gist(finding) for finding in ours.findings] == [gist(finding) for finding in virtual.findings]
    assert [finding["count"] for finding in ours.findings] == [finding["count"] for finding in virtual.findings]
    assert ours.stdout == virtual.stdout
    assert ours.status == 99
    if flags == OPTIMISED:
        assert sorted(gist(finding)[2] for finding in ours.findings) == marked_lines("gpu_kernels.cu")


@pytest.mark.parametrize("flags", [OPTIMISED, DEBUG])
def test_mended_kernels_keep_their_results(on_gpu, flags):
    program = launch(flags, 0, *SURVIVORS, "assertion", "trap", "recursion", "graph:unrolled")
    ours = on_gpu(*program)
    assert (ours.findings, ours.status) == ([], 0)
    assert ours.stdout == check("--checks", "memory", *program).stdout


def test_kernels_in_graphs_are_checked(on_gpu):
    # A graph runs the copy that looks its bounds up; a plain launch, where it can, the one that is passed them.
    in_graphs = on_gpu(*launch(OPTIMISED, 1, *(f"graph:{name}" for name in SURVIVORS)))
    assert sorted(gist(finding)[2] for finding in in_graphs.findings) == marked_lines("gpu_kernels.cu")


def test_the_program_sees_only_its_own_kernels(on_gpu):
    program = launch(OPTIMISED, 0, "list")
    assert sorted(on_gpu(*program).stdout.split()) == sorted(check(*program).stdout.split()) != []


HEADER = ".version 8.3\n.target sm_90\n.address_size 64\n"
PARAMETERS = "(.param .u64 a, .param .u64 b, .param .u64 c, .param .u64 d, .param .u32 wrong)"


def launch_ptx(tmp_path, text, wrong, *kernels):
    (tmp_path / "written.ptx").write_text(text)
    return launch(OPTIMISED, 0)[0], tmp_path / "written.ptx", wrong, *kernels


def test_what_a_callee_leaves_unchecked_is_listed(on_gpu, tmp_path):
    text = f"""{HEADER}.func spread(.reg .b64 to) {{ multimem.st.relaxed.sys.global.u32 [to], 1; ret; }}
    .visible .entry caller{PARAMETERS} {{
        .reg .b64 to; .reg .b32 asked; .reg .pred p;
        ld.param.u64 to, [a]; ld.param.u32 asked, [wrong]; setp.ne.b32 p, asked, 0; @p call spread, (to); ret;
    }}"""
    unchecked = on_gpu(*launch_ptx(tmp_path, text, 0, "caller")).report["unchecked"]
    assert any("multimem.st" in line and "'caller'" in line for line in unchecked)


def test_checks_leave_out_what_is_slow_and_needless(on_gpu, tmp_path):
    on_gpu(*launch(OPTIMISED, 0))
    kept = cached_ptx(tmp_path)
    bodies = dict(re.findall(rb"\.entry ([\w$]+)\((.*?)(?=\.entry|\.func |\Z)", kept.read_bytes(), re.S))
    assert b"st.volatile.shared" in bodies[b"provable"] and b"call" not in bodies[b"provable"]
    assert b"ld.global.v2.u64" in bodies[b"past_end"] and b"ld.global.v2.u64" not in bodies[b"past_end$warpcheck1"]
    assert b"call" in bodies[b"past_end$warpcheck1"] and b"call" not in bodies[b"past_end$warpcheck2"]
    assert b"bar.warp.sync -1" in bodies[b"loose_barrier"]


@pytest.mark.parametrize("kernel", ["assertion", "trap", pytest.param("recursion", marks=real_gpu)])
def test_a_kernel_that_ends_says_why(on_gpu, kernel):
    program = launch(OPTIMISED, 1, kernel)
    assert [gist(finding) for finding in on_gpu(*program).findings] == [gist(check(*program).findings[0])]


def assert_cached_ptx_assembles(cache):
    (cache / "checked.ptx").write_bytes(cached_ptx(cache).read_bytes()[16:-8])
    assembled = execute(NVCC.with_name("ptxas"), "-arch=sm_90", "checked.ptx", cwd=cache)
    assert assembled.status == 0, assembled.stderr


@pytest.mark.parametrize("flags", [OPTIMISED, DEBUG])
def test_rewritten_ptx_assembles(on_gpu, tmp_path, flags):
    on_gpu(*launch(flags, 0))
    assert_cached_ptx_assembles(tmp_path)


@pytest.mark.parametrize(
    "access",
    [
        "tex.1d.v4.f32.s32 {f0, f1, f2, f3}, [to, {asked}]",
        "sust.b.1d.b32.trap [to, {asked}], {asked}",
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {f0, f1, f2, f3}, to, to, p, 1, 1, 0, 0",
    ],
    ids=lambda access: access.split(".")[0],
)
def test_accesses_through_descriptors_are_listed(on_gpu, tmp_path, access):
    text = f"""{HEADER.replace("sm_90", "sm_90a")}.visible .entry described{PARAMETERS} {{
        .reg .b64 to; .reg .b32 asked; .reg .f32 f<4>; .reg .pred p;
        ld.param.u64 to, [a]; ld.param.u32 asked, [wrong]; setp.eq.b32 p, asked, 0; @p ret; {access}; ret;
    }}"""
    unchecked = on_gpu("--sample", "off", *launch_ptx(tmp_path, text, 0, "described")).report["unchecked"]
    assert any(access.split(".")[0] in line and "'described'" in line for line in unchecked)


COPIES = re.findall(r"// <-- (\w+)", (PROGRAMS / "gpu_copies.cu").read_text())
FATAL = ["bulk_load", "box_tile", "box_misaligned", "box_load", "matrix_rows", "matrix_tile"]
MEMORY_SCENES = {
    "graph_memory": "read past the end of 'scratch'",
    "mapped_end": "read past the end of a 4194304-byte device allocation",
    "unmapped": "read of a 2097152-byte device allocation after it was freed",
    "shifted:proven_loop": "read past the end of 'buffer'",
    "shifted:box_misaligned": "a tensor copy reads past the end of 'buffer'",
    "copy_in_padding": "cuMemcpyDtoH copies 4 bytes from 'buffer', a 4096-byte device allocation",
    "copy_far_off": "cuMemcpyDtoH copies 4 bytes from 'buffer', a 4096-byte device allocation",
    "pinned_free": "free (or delete) is given 'pinned', a 4096-byte pinned host allocation",
}


def copier(wrong, *scenes, flags=OPTIMISED):
    return build("gpu_copier.cpp", "-g -lcuda -cudart none"), build("gpu_copies.cu", flags), wrong, *scenes


def without_traps(run):
    """The stand-in reports the trap with which a bad copy ends its kernel."""
    return [finding for finding in run.findings if REAL or finding["kind"] != "device-assert"]


@pytest.mark.parametrize("flags", [OPTIMISED, DEBUG])
def test_mended_copies_keep_their_results(on_gpu, tmp_path, flags):
    program = copier(0, *COPIES, *MEMORY_SCENES, flags=flags)
    ours = on_gpu(*program)
    assert (ours.findings, ours.status) == ([], 0)
    assert not any("kernel" in line for line in ours.report["unchecked"])
    assert any("after free" in line and "graph" in line for line in ours.report["unchecked"])
    assert ours.stdout == check("--checks", "memory", *program).stdout
    assert_cached_ptx_assembles(tmp_path)


@pytest.mark.parametrize(
    "scenes", [[name for name in COPIES if name not in FATAL], *([name] for name in FATAL)], ids=min
)
def test_both_devices_find_the_same_bad_copies(on_gpu, scenes):
    ours = [gist(finding) for finding in without_traps(on_gpu(*copier(1, *scenes)))]
    assert ours == [gist(finding) for finding in check("--checks", "memory,api", *copier(1, *scenes)).findings]
    assert [[line] for *_, line in ours] == [marked_lines("gpu_copies.cu", f"// <-- {name}") for name in scenes]


@pytest.mark.parametrize("scene", MEMORY_SCENES)
def test_memory_of_every_sort_has_bounds(on_gpu, scene):
    assert [finding["message"] for finding in without_traps(on_gpu(*copier(1, scene)))] == [MEMORY_SCENES[scene]]


def test_the_cache_survives_races_and_damage(on_gpu, tmp_path):
    program = launch(OPTIMISED, 1, "past_end")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert [run.kinds for run in pool.map(lambda _: on_gpu(*program), range(4))] == [["out-of-bounds"]] * 4
    kept = cached_ptx(tmp_path)
    whole = kept.read_bytes()
    for damaged in whole[: len(whole) // 2], whole.replace(b"setp.lt.and.s64", b"setp.ne.and.s64"), b"":
        kept.write_bytes(damaged)
        assert on_gpu(*program).kinds == ["out-of-bounds"]
        assert kept.read_bytes() == whole
    assert on_gpu(*program, env={"XDG_CACHE_HOME": "/dev/null"}).kinds == ["out-of-bounds"]


def test_old_ptx_is_checked_and_keeps_its_meaning(on_gpu, tmp_path):
    # Cards of its time take a subnormal number for zero, so the store is to the last element, or just past it.
    text = f""".version 2.3\n.target sm_11\n.address_size 64\n.entry old{PARAMETERS} {{
        .reg .u64 to, step; .reg .u32 index; .reg .f32 small, sum; .reg .pred is_zero;
        mov.f32 small, 0f00000001; add.f32 sum, small, small; mad.f32 sum, sum, sum, sum;
        setp.eq.f32 is_zero, sum, 0f00000000; ld.param.u32 index, [wrong]; @is_zero add.u32 index, index, 127;
        ld.param.u64 to, [b]; mul.wide.u32 step, index, 4; add.u64 to, to, step; st.global.u32 [to], 1; exit;
    }}"""
    assert on_gpu(*launch_ptx(tmp_path, text, 1, "old")).kinds == ["out-of-bounds"]
    mended = on_gpu(*launch_ptx(tmp_path, text, 0, "old"))
    assert (mended.status, mended.stdout) == (0, "old 1\n")
    assert_cached_ptx_assembles(tmp_path)


# It cannot be rewritten, so it runs as it is, like a kernel with no PTX.
OLD_PTX = f".version 2.3\n.target sm_11, map_f64_to_f32\n.address_size 64\n.entry old{PARAMETERS} {{ ret; }}"


def test_the_status_is_98_only_if_no_launch_could_be_checked(on_gpu, tmp_path):
    (tmp_path / "old.ptx").write_text(OLD_PTX)
    launcher, module, *_ = launch(OPTIMISED, 0)
    none = on_gpu(launcher, tmp_path / "old.ptx", 0, "old", "old")
    assert (none.status, none.report["verdict"]) == (98, "incomplete")
    assert "warpcheck: no kernel was checked; 0 of 2 launches checked" in none.stderr
    some = on_gpu(
        "sh", "-c", "$0 $1 0 old; env -i $0 $2 0 past_end graph:past_end", launcher, tmp_path / "old.ptx", module
    )
    assert some.status == 0 and "warpcheck: no findings; 2 of 3 launches checked" in some.stderr


def test_host_checks_serve_this_device_too(on_gpu):
    (finding,) = on_gpu("--checks", "memory,api", *launch(OPTIMISED, 0, "past_ends")).findings
    assert 'did you mean "past_end"' in finding["hint"]


def test_no_driver_is_our_failure(tmp_path):
    result = warpcheck("--device", "gpu", *launch(OPTIMISED, 0), env={"WARPCHECK_DRIVER": str(tmp_path / "absent")})
    assert result.status == 125
    assert "NVIDIA's driver" in result.stderr


@real_gpu
def test_the_drivers_own_memory_draws_no_finding(on_gpu):
    result = on_gpu(build("gpu_runtime.cu"), "correct")
    assert (result.findings, result.stdout) == ([], "0 170\n0\n")


@real_gpu
@pytest.mark.parametrize("scene", ["wild", "flood", "unwaited"])
def test_a_stripped_program_is_checked(on_gpu, scene):
    result = on_gpu("--checks", "memory,api", build("gpu_runtime.cu", "-lineinfo -arch=sm_90 -Xlinker -s"), scene)
    assert [gist(finding)[::2] for finding in result.findings] == [("out-of-bounds", *marked_lines("gpu_runtime.cu"))]


@real_gpu
def test_a_fault_without_ptx_names_its_launch(on_gpu):
    result = on_gpu(build("gpu_runtime.cu", "-g -gencode arch=compute_90,code=sm_90"), "wild")
    (finding,) = result.findings
    assert gist(finding)[::2] == ("invalid-pointer", *marked_lines("gpu_runtime.cu", "// <-- launch"))
    assert finding["message"].startswith("kernel 'fill' ")  # the GPU's code depends on where the stride lands
    assert any("'fill'" in line for line in result.report["unchecked"])


def assert_overflow_is_found(run, source):
    buggy, mended = run(1), run(0)
    assert [(f["kind"], Path(f["locations"][0]["file"]).name, f["locations"][0]["line"]) for f in buggy.findings] == [
        ("out-of-bounds", source, *marked_lines(source))
    ]
    assert (mended.findings, mended.stdout, mended.status) == ([], "ok\n", 0)


@real_gpu
def test_pytorch_extension(on_gpu):
    torch = Path((importlib.util.find_spec("torch") or pytest.skip("PyTorch is not installed")).origin).parent
    flags = (
        f"-lineinfo -arch=sm_90 -std=c++20 -shared -Xcompiler -fPIC -I{torch}/include -L{torch}/lib -lc10 -ltorch_cpu"
    )
    library = build("torch_extension.cu", flags)
    script = sys.executable, PROGRAMS / "torch_step.py", library
    assert_overflow_is_found(lambda extra: on_gpu(*script, extra), "torch_extension.cu")
    assert on_gpu(*script, 0).findings == []


@real_gpu
def test_cupy_raw_kernel(on_gpu, tmp_path):
    if not importlib.util.find_spec("cupy"):
        pytest.skip("CuPy is not installed")
    environment = {"CUPY_CACHE_DIR": str(tmp_path / "cupy")}
    script = sys.executable, PROGRAMS / "cupy_kernel.py"
    assert_overflow_is_found(lambda extra: on_gpu(*script, extra, env=environment), "cupy_kernel.py")


@pytest.mark.parametrize("device", ["virtual", "gpu"])
def test_pieces_of_a_pool_have_bounds_of_their_own(on_gpu, device):
    if not (NVCC.parents[1] / "include/nvtx3/nvToolsExtMem.h").exists():
        pytest.skip("this toolkit has no NVTX memory annotations")
    run = on_gpu if device == "gpu" else check
    program = build("pools.cpp", "-g -lcuda -cudart none"), build("gpu_kernels.cu", OPTIMISED)
    assert [finding["message"] for finding in run(*program, 1).findings] == [
        "read past the end of 'input'",
        "write to 'scratch' after it was freed",
    ]
    mended = run(*program, 0)
    assert (mended.findings, mended.stdout) == ([], "56\n")


def test_a_capture_holds_the_kernel_as_it_was_written(on_gpu, tmp_path):
    path = tmp_path / "launch.capture"
    original = on_gpu("--capture", "shared_neighbour", "--capture-to", path, *launch(OPTIMISED, 1, "shared_neighbour"))
    replayed = check("--checks", "memory", path, command="replay")
    assert [gist(finding) for finding in replayed.findings] == [gist(original.findings[0])]


@real_gpu
@pytest.mark.parametrize(("scene", "kinds"), [("racy", ["data-race"]), ("correct", [])])
def test_a_launch_from_the_gpu_is_replayed_without_it(on_gpu, tmp_path, scene, kinds):
    path = tmp_path / f"{scene}.capture"
    assert on_gpu("--capture", "tally:2", "--capture-to", path, build("captured.cu"), scene).findings == []
    replayed = check(path, command="replay")
    assert replayed.kinds == kinds
    assert kinds or replayed.stdout == "last 1289, launch 2\n"
