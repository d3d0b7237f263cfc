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


@triton.jit
def double_with_loose_load(x, count, HOW: tl.constexpr, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(x + i, 2 * tl.load(x + (i % count if HOW == "wraps" else tl.minimum(i, count - 1))), mask=i < count)


@triton.jit
def double_in_steps(x, count, TILE: tl.constexpr):
    for start in range(tl.program_id(0) * TILE, count, tl.num_programs(0) * TILE):
        i = start + tl.arange(0, TILE)
        tl.store(x + i, libdevice.abs(2 * tl.load(x + i % count)), mask=i < count)


@triton.jit
def double_segments(x, starts, TILE: tl.constexpr):
    i = tl.load(starts + tl.program_id(0)) + tl.arange(0, TILE)
    tl.store(x + i, 2 * tl.load(x + i), mask=i < tl.load(starts + tl.program_id(0) + 1))


@triton.jit
def double_chosen(x, owners, TILE: tl.constexpr):
    i = tl.arange(0, TILE)
    tl.store(x + i, 2 * tl.load(x + i), mask=tl.load(owners + i) == tl.program_id(0))


@triton.jit
def bump_matrix(x, height, width):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    for start in range(0, width, 32):
        columns = start + tl.arange(0, 32)
        value = tl.load(x + (rows % height)[:, None] * width + (columns % width)[None, :])
        inside = (rows < height)[:, None] & (columns < width)[None, :]
        tl.store(x + rows[:, None] * width + columns[None, :], value + 1, mask=inside)


@triton.jit
def add_under_lock(lock, has_begun, sums, TILE: tl.constexpr):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    part = tl.full((TILE,), 1, tl.int32)
    if tl.load(has_begun):
        part += tl.load(sums + tl.arange(0, TILE))
    else:
        tl.atomic_xchg(has_begun, 1)
    tl.store(sums + tl.arange(0, TILE), part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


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
        ("shuffles", 128, lambda x: x - x.max()),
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


def try_loads_that_only_the_stores_mask_drops():
    x = torch.ones(300, device="cuda")
    for how in "wraps", "clamps":
        double_with_loose_load[(3,)](x, 300, how, 128)
    assert x.sum().item() == 1200


def try_loads_that_a_mask_on_a_loops_counter_drops():
    x = torch.ones(700, device="cuda")
    double_in_steps[(2,)](x, 700, 128)
    assert x.sum().item() == 1400


def try_loads_that_a_mask_from_memory_drops():
    x = torch.ones(512, device="cuda")
    double_segments[(3,)](x, torch.tensor([0, 70, 75, 200], device="cuda"), 128)
    assert x.sum().item() == 712
    for dtype in torch.int8, torch.int64, torch.float32:
        double_chosen[(3,)](x, (torch.arange(512, device="cuda") % 3).to(dtype), 512)
    assert x.sum().item() == 8 * 712


def try_dropped_halves_that_move_between_threads():
    for width in 50, 51:
        x = torch.zeros(70, width, device="cuda", dtype=torch.float16)
        bump_matrix[(2,)](x, 70, width)
        assert x.eq(1).all()


def try_flag_under_a_lock():
    lock, has_begun, sums = (torch.zeros(size, dtype=torch.int32, device="cuda") for size in (1, 1, 128))
    add_under_lock[(3,)](lock, has_begun, sums, 128)
    assert sums.tolist() == [3] * 128


run(globals())
