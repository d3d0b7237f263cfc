"""Correct Triton kernels. There must be no finding."""

import torch
import triton
import triton.language as tl
from scenarios import run
from torch.testing import assert_close
from triton.language.extra import libdevice


@triton.jit
def update(x, count, HOW: tl.constexpr, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    value = tl.load(x + i, mask=i < count, other=0)
    if HOW == "branches":
        value = libdevice.sin(libdevice.tanh(value))
    elif HOW == "shuffles":
        value -= tl.max(value)
    tl.store(x + i, value + 1, mask=i < count)


@triton.jit
def bump(x):
    tl.store(x, tl.load(x) + 1)


@triton.jit
def double_rows(x, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    i = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(x + i, tl.load(x + i) * 2)


@triton.jit
def add_and_total(x, total, TILE: tl.constexpr):
    value = tl.load(x + tl.arange(0, TILE)) + 1
    tl.store(x + tl.arange(0, TILE), value)
    tl.store(total, tl.sum(value))


@triton.autotune([triton.Config({"TILE": tile}) for tile in (32, 64)], key=[], cache_results=True)
@triton.jit
def note_tile(out, TILE: tl.constexpr):
    tl.store(out, TILE)


def try_autotuning():
    out = torch.empty(1, device="cuda")
    note_tile[(1,)](out)
    assert out.item() == 32


def try_tiles_that_leave_spare_threads():
    for how, tile, wanted in [
        ("adds", 8, lambda x: x),
        ("adds", 64, lambda x: x),
        ("branches", 16, lambda x: x.tanh().sin()),
        ("shuffles", 16, lambda x: x - x.max()),
    ]:
        x = torch.rand(13, device="cuda")
        before = x.clone()
        update[(triton.cdiv(13, tile),)](x, 13, how, tile)
        assert_close(x, wanted(before) + 1)


def try_scalar_in_place():
    x = torch.ones(1, device="cuda")
    bump[(1,)](x)
    assert x.item() == 2


def try_small_matrix_in_place():
    x = torch.ones(4, 8, device="cuda", dtype=torch.float16)
    double_rows[(1,)](x, 4, 8)
    assert x.sum().item() == 64


def try_update_before_a_reduction_with_spare_lanes():
    x, total = torch.ones(8, device="cuda"), torch.empty(1, device="cuda")
    add_and_total[(1,)](x, total, 8)
    assert total.item() == x.sum().item() == 16


run(globals())
