"""Each mistake with wgmma or tensor memory draws one finding, and its mended twin none. The oracle has wgmma's sums."""

import pytest
from harness import build, check

# The kind of the finding, its severity, and some of its words.
WGMMA = {
    "early_read": ("data-race", "warning", "an accumulator is read before the wait"),
    "uncommitted": ("data-race", "warning", "a wait covers only what has been committed"),
    "spared": ("data-race", "warning", "put wgmma.wait_group 0"),
    "a_rewritten": ("data-race", "warning", "a register of A is written"),
    "no_fence": ("data-race", "warning", "first wgmma has no wgmma.fence"),
    "fence_too_soon": ("data-race", "warning", "used since the last wgmma.fence"),
    "overrun": ("out-of-bounds", "error", "shared 'tile'"),
    "no_variable": ("invalid-pointer", "error", "where there is no variable"),
    "unwritten": ("uninitialized-read", "error", "shared 'tile'"),
    "overwritten": ("data-race", "error", "wgmma"),
    "no_proxy_fence": ("data-race", "error", "proxy fence"),
    "absent_warp": ("deadlock", "error", "all four warps"),
    "overflow": ("arithmetic-fault", "warning", "wgmma"),
}
TENSOR_MEMORY = {
    "odd_count": ("invalid-argument", "error", "48 columns"),
    "too_few_columns": ("out-of-bounds", "error", "past the end of its allocation"),
    "too_many_columns": ("deadlock", "error", "it holds 512 itself"),
    "relinquished": ("invalid-argument", "error", "given up the right"),
    "leaked": ("leak", "error", "without freeing 64 columns"),
    "freed_twice": ("invalid-free", "error", "freed twice"),
    "freed_in_part": ("invalid-free", "error", "the allocation is 64"),
    "freed_early": ("use-after-free", "error", "that has been freed"),
    "never_written": ("uninitialized-read", "error", "tensor memory"),
    "store_unwaited": ("data-race", "error", "tcgen05.wait::st, before"),
    "store_unordered": ("data-race", "error", "nothing orders the two"),
    "product_unwaited": ("data-race", "error", "wait here for that barrier's phase"),
    "load_unwaited": ("data-race", "warning", "tcgen05.wait::ld"),
    "b_overwritten": ("data-race", "error", "tcgen05"),
    "other_quarter": ("out-of-bounds", "error", "can reach only"),
    "bad_shape": ("invalid-argument", "error", "an M that it cannot take"),
}


def run(source, architecture, *arguments):
    program = build(source, f"-g -lineinfo -gencode=arch=compute_{architecture}a,code=compute_{architecture}a")
    return check("--device", f"sm_{architecture}", program, *arguments)


def assert_one_finding(result, kind, severity, words):
    assert [(finding["kind"], finding["severity"]) for finding in result.findings] == [(kind, severity)], result.stderr
    assert words in result.stderr


@pytest.mark.parametrize("name", WGMMA)
def test_mistake_with_wgmma(name):
    assert_one_finding(run("wgmma_mistakes.cu", 90, name), *WGMMA[name])


@pytest.mark.parametrize("name", TENSOR_MEMORY)
def test_mistake_with_tensor_memory(name):
    assert_one_finding(run("tensor_memory.cu", 100, name), *TENSOR_MEMORY[name])


@pytest.mark.parametrize(
    ("source", "architecture", "name", "output"),
    [
        ("wgmma_mistakes.cu", 90, "none", "160"),
        ("tensor_memory.cu", 100, "none", "0 wrong"),
        ("tensor_memory.cu", 100, "none_by_fragments", "0 wrong"),
        ("tensor_memory.cu", 100, "none_sparse", "0 wrong"),
        ("wgmma_series.cu", 90, "", "0 wrong"),
        ("tcgen05_kinds.cu", 100, "", "0 wrong"),
        ("tcgen05_kinds.cu", 103, "reductions", "0 wrong"),
        ("narrow_types.cu", 100, "", "0 0 0"),
        ("narrow_types.cu", 120, "", "0 0 0"),
    ],
)
def test_correct_program(source, architecture, name, output):
    result = run(source, architecture, name)
    assert (result.status, result.findings, result.stdout.strip()) == (0, [], output), result.stderr
