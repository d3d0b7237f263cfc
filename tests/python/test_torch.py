"""PyTorch on the virtual device. `make python-test` runs these, with a Python that has it."""

import os
import re
import sys
from pathlib import Path

import pytest
from harness import build, check

PROGRAMS = Path(__file__).with_name("programs")
real_gpu = pytest.mark.skipif(not os.environ.get("WARPCHECK_REAL_GPU"), reason="needs a GPU")
NOTICE = "its operators compute on the CPU"


def scenarios(name):
    return re.findall(r"^def (try_\w+)", (PROGRAMS / name).read_text(), re.M)


def marks(name):
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    return [(line.partition("# finds ")[2], number) for number, line in lines if "# finds " in line]


def kernels():
    return build(PROGRAMS / "kernels.cu", "-lineinfo -arch=sm_90 -shared -Xcompiler -fPIC")


def run(name, *arguments, options=(), **env):
    env = {"KERNELS": str(kernels()), **env}
    result = check(*options, sys.executable, PROGRAMS / name, *arguments, env=env, timeout=300)
    assert result.stdout.splitlines() == [f"{each} ok" for each in scenarios(name)], result.stdout + result.stderr
    return result


def assert_marked_findings(name, result):
    def lines(finding):
        return {place.get("line") for place in finding["locations"] if place.get("file", "").endswith(name)}

    assert result.kinds == [kind for kind, _ in marks(name)], result.stderr
    for finding, (_, line) in zip(result.findings, marks(name), strict=True):
        assert line in lines(finding), result.stderr
    assert result.status == 99


def test_correct_programs_get_right_values_and_no_finding():
    result = run("correct.py", options=["--device-count", "2"])
    assert (result.status, result.kinds) == (0, []), result.stderr
    assert result.stderr.count(NOTICE) == 1
    assert "Warning" not in result.stderr


@pytest.mark.parametrize("name", ["mistakes.py", "triton_mistakes.py"])
def test_mistakes_are_found_at_their_lines(name, tmp_path):
    assert_marked_findings(name, run(name, TRITON_CACHE_DIR=str(tmp_path)))
    mended = run(name, "--fixed", TRITON_CACHE_DIR=str(tmp_path))
    assert (mended.status, mended.kinds) == (0, []), mended.stderr


def test_an_extension_with_default_flags(tmp_path):
    result = run("extension.py", tmp_path)
    assert_marked_findings("extension.py", result)
    assert result.findings[0]["locations"][0]["file"].endswith("kernels.cu")
    assert "getCurrentCUDAStream" in result.findings[1]["hint"]
    mended = run("extension.py", tmp_path, "--fixed")
    assert (mended.status, mended.kinds) == (0, []), mended.stderr


@pytest.mark.parametrize("arguments", [[], ["--choose"]])
def test_backward_passes_use_autograds_thread_where_it_can_matter(arguments):
    result = check(sys.executable, PROGRAMS / "backward_threads.py", *arguments, env={"KERNELS": str(kernels())})
    assert (result.status, result.kinds) == (0, []), result.stderr
    assert result.stdout.split() == ["autograd", "caller", "caller", "autograd", "autograd" if arguments else "caller"]


def test_compiled_models(tmp_path):
    caches = dict.fromkeys(["TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"], str(tmp_path))
    result = run("compiled.py", **caches)
    assert (result.status, result.kinds) == (0, []), result.stderr


def test_what_cannot_run_is_unsupported_by_name():
    result = run("limits.py")
    assert (result.status, result.kinds) == (98, ["unsupported"] * 3 + ["api-error"]), result.stderr
    assert "aten::batch_norm_stats" in result.findings[0]["message"]


def test_an_isolated_child_that_imports_on_a_thread():
    work = "import torch; print(torch.arange(4, device='cuda').sum().item())"
    child = f"import threading; t = threading.Thread(target=exec, args=[{work!r}]); t.start(); t.join()"
    result = check("env", "-i", sys.executable, "-I", "-c", child)
    assert (result.status, result.stdout) == (0, "6\n"), result.stderr
    assert NOTICE in result.stderr


def test_torch_kernels_needs_a_build_with_ptx():
    result = check("--torch-kernels", sys.executable, "-c", "import torch; torch.ones(3, device='cuda').cpu()")
    assert (result.status, result.kinds) == (98, ["unsupported"]), result.stderr
    assert "PTX" in result.stderr and NOTICE not in result.stderr


def test_torch_kernels_run_where_they_have_ptx():
    result = run("own_kernels.py", options=["--torch-kernels"])
    assert_marked_findings("own_kernels.py", result)
    assert NOTICE not in result.stderr


def test_the_users_own_allocator_stands_and_is_listed():
    program = "import torch; print(torch.cuda.get_allocator_backend(), torch.ones(3, device='cuda').sum().item())"
    result = check(sys.executable, "-c", program, env={"PYTORCH_CUDA_ALLOC_CONF": "backend:native"})
    assert (result.status, result.stdout) == (0, "native 3.0\n"), result.stderr
    assert "not checked: the bounds and lifetimes of single tensors" in result.stderr


def test_an_allocator_that_the_program_plugs_in_is_listed():
    program = (
        "import os, torch; from torch.cuda import memory\n"
        "memory.change_current_allocator(memory.CUDAPluggableAllocator(os.environ['KERNELS'], 'take', 'give'))\n"
        "print([(torch.ones(3, device='cuda') + 1).sum().item() for _ in range(2)])"
    )
    result = check(sys.executable, "-c", program, env={"KERNELS": str(kernels())})
    assert (result.status, result.stdout) == (0, "[6.0, 6.0]\n"), result.stderr
    assert "which the program's own allocator may hide" in result.stderr


@real_gpu
def test_tensors_have_bounds_behind_the_caching_allocator(tmp_path):
    options, env = ("--device", "gpu"), {"XDG_CACHE_HOME": str(tmp_path)}
    assert_marked_findings("on_gpu.py", run("on_gpu.py", options=options, **env))
    mended = run("on_gpu.py", "--fixed", options=options, **env)
    assert (mended.status, mended.kinds) == (0, []), mended.stderr


def test_other_programs_see_nothing(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    program = "import os, sys; print([each for each in [*sys.modules, *os.environ] if 'torch' in each.lower()])"
    result = check("env", "-i", f"PYTHONPATH={tmp_path}", sys.executable, "-c", program)
    assert result.stdout == "mine\n[]\n"
    assert NOTICE not in result.stderr
