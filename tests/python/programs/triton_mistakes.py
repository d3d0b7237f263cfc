"""As mistakes.py, in Triton kernels."""

import sys

import torch
import triton
import triton.language as tl
from scenarios import run

FIXED = "--fixed" in sys.argv


@triton.jit
def fill(out, limit, TILE: tl.constexpr):
    i = tl.arange(0, TILE)
    tl.store(out + i, 1.0, mask=i < limit)  # finds out-of-bounds


@triton.jit
def copy(x, out):
    tl.store(out + tl.arange(0, 16), tl.load(x + tl.arange(0, 16)))  # finds out-of-bounds


@triton.jit
def count(totals, TILE: tl.constexpr):
    i = tl.arange(0, TILE)
    tl.store(totals + i, tl.load(totals + i) + 1)  # finds uninitialized-read


@triton.jit
def take_ticket(counter, out, FIXED: tl.constexpr):
    ticket = tl.load(counter)  # finds data-race
    if FIXED:
        tl.debug_barrier()
    tl.store(counter, ticket + 1)
    tl.store(out + tl.arange(0, 128), ticket)


@triton.jit
def shift(x, out):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.load(x + i + 1))  # finds data-race


@triton.jit
def double_wrapped(x, count, limit):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(x + i, 2 * tl.load(x + i % count), mask=i < limit)  # finds data-race


@triton.jit
def double_wrapped_in_steps(x, count, limit):
    for start in range(0, count, 128):
        i = start + tl.arange(0, 128)
        tl.store(x + i, 2 * tl.load(x + i % count), mask=i < tl.load(limit))  # finds data-race


@triton.jit
def bump_wrapped_rows(x, width, limit):
    rows = tl.arange(0, 16)[:, None] * (width + 2)
    for start in range(0, width, 32):
        columns = start + tl.arange(0, 32)[None, :]
        tl.store(x + rows + columns, tl.load(x + rows + columns % width) + 1, mask=columns < limit)  # finds data-race


@triton.jit
def bump_and_peek(x, out, roles):
    i = tl.arange(0, 128)
    value = tl.load(x + i)  # finds data-race
    tl.store(out + i, value, mask=tl.load(roles) == tl.program_id(0))
    tl.store(x + i, value + 1, mask=tl.load(roles + 1) == tl.program_id(0))


@triton.jit
def clear_and_total(x, total, FIXED: tl.constexpr):
    i = tl.arange(0, 16)
    value = tl.load(x + i + 1)  # finds data-race
    if FIXED:
        tl.debug_barrier()
    tl.store(x + i, 0)
    tl.store(total, tl.sum(value))


@triton.jit
def read_and_count(counter, out, FIXED: tl.constexpr):
    seen = tl.atomic_add(counter, 0) if FIXED else tl.load(counter)  # finds data-race
    tl.atomic_add(counter, 1)
    tl.store(out + tl.arange(0, 128), seen)


def try_mask_that_is_too_wide():
    out = torch.empty(100, device="cuda")
    fill[(1,)](out, 100 if FIXED else 101, TILE=128)
    assert out.sum().item() == 100


def try_expanded_tensor():
    gradient = torch.ones((), device="cuda").expand(16)
    copy[(1,)](gradient.contiguous() if FIXED else gradient, torch.empty(16, device="cuda"))


def try_counting_into_empty():
    totals = (torch.zeros if FIXED else torch.empty)(128, device="cuda")
    count[(1,)](totals, TILE=128)
    total = totals.sum().item()
    assert total == 128 or not FIXED


def try_scalar_that_every_thread_uses():
    take_ticket[(1,)](torch.ones(1, device="cuda"), torch.empty(128, device="cuda"), FIXED)


def try_shifting_a_small_tile_in_place():
    x = torch.rand(17, device="cuda")
    shift[(1,)](x, torch.empty_like(x) if FIXED else x)


def try_wrapped_load_that_one_element_uses():
    double_wrapped[(1,)](torch.ones(128, device="cuda"), 100, 100 if FIXED else 101)


def try_wrapped_load_that_one_step_uses():
    limit = torch.tensor(300 if FIXED else 301, device="cuda")
    double_wrapped_in_steps[(1,)](torch.ones(384, device="cuda"), 300, limit)


def try_wrapped_load_that_another_thread_stores():
    bump_wrapped_rows[(1,)](torch.rand(16, 52, device="cuda"), 50, 50 if FIXED else 51)


def try_one_reader_among_many_that_drop():
    roles = torch.tensor([11 if FIXED else 5, 11], device="cuda")
    bump_and_peek[(12,)](torch.rand(128, device="cuda"), torch.empty(128, device="cuda"), roles)


def try_reduction_of_what_another_lane_clears():
    clear_and_total[(1,)](torch.rand(17, device="cuda"), torch.empty(1, device="cuda"), FIXED)


def try_load_beside_an_atomic_with_no_lock():
    read_and_count[(1,)](torch.ones(1, device="cuda"), torch.empty(128, device="cuda"), FIXED)


run(globals())
