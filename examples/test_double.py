"""A Triton kernel whose mask lets one element too many through. With < in place of <=, it is right."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, 2 * tl.load(x + i, mask=i < n), mask=i <= n)


def test_double():
    x = torch.ones(1000, device="cuda")
    double[(4,)](x, 1000, BLOCK=256)
    assert x.sum() == 2000


if __name__ == "__main__":
    test_double()
