"""A Triton kernel for the debugger to step. A comment with a colon names its line."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale(source, out, count, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    x = tl.load(source + i, mask=i < count)  # : load
    z = x * x + 1.0  # : add
    tl.store(out + i, z, mask=i < count)  # : store


source = torch.arange(200, dtype=torch.float32, device="cuda")
out = torch.zeros_like(source)
scale[(2,)](source, out, 200, TILE=128)
print("sum", int(out.sum()))
