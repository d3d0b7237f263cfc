"""A Triton kernel with a branch, a reduction and a strided load, and a kernel of kernels.cu."""

import torch
import triton
import triton.language as tl
from scenarios import run, twice


@triton.jit
def column_sums(matrix, sums, columns, HEIGHT: tl.constexpr):
    column = tl.program_id(0)
    values = tl.load(matrix + tl.arange(0, HEIGHT) * columns + column)  # strided
    total = tl.sum(values)  # all
    if column == 0:
        tl.store(sums + columns, total)  # first
    if column > columns:
        tl.store(sums + columns + 1, total)  # none
    tl.store(sums + column, total)


def try_triton():
    sums = torch.zeros(32, device="cuda")
    column_sums[(30,)](torch.ones(128, 30, device="cuda"), sums, 30, HEIGHT=128)
    assert sums.tolist() == [128] * 31 + [0]


def try_extension():
    twice(torch.ones(64, device="cuda"), torch.empty(64, device="cuda"))


run(globals())
