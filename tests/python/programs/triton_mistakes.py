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


def try_mask_that_is_too_wide():
    out = torch.empty(100, device="cuda")
    fill[(1,)](out, 100 if FIXED else 101, TILE=128)
    assert out.sum().item() == 100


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


run(globals())
