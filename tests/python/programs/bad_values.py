"""A Triton kernel's NaNs go through PyTorch's operators. Marked lines make one that is fetched."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(scores, lengths, out, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, WIDTH)
    x = tl.load(scores + row * WIDTH + columns, mask=columns < tl.load(lengths + row), other=-float("inf"))
    e = tl.exp(x - tl.max(x, 0))  # <-- here
    tl.store(out + row * WIDTH + columns, e / tl.sum(e, 0))


@triton.jit
def square_to_half(x, out, WIDTH: tl.constexpr):
    value = tl.load(x + tl.arange(0, WIDTH))
    tl.store(out + tl.arange(0, WIDTH), (value * value).to(tl.float16))  # <-- here


@triton.jit
def normalise(x, out, WIDTH: tl.constexpr):
    value = tl.load(x + tl.arange(0, WIDTH))
    tl.store(out + tl.arange(0, WIDTH), value / value)


ramp = torch.arange(64.0, device="cuda")

ratios = torch.empty_like(ramp)
normalise[(1,)](ramp, ratios, 64)
masked = ratios.masked_fill(ramp == 0, -float("inf"))
print(torch.isnan(ratios).sum().item(), torch.nan_to_num(ratios).sum().item(), ratios[1:].mean().item())
print(masked.cpu()[0].item())

weights = torch.empty(2, 32, device="cuda")
softmax[(2,)](ramp, torch.tensor([5, 0], device="cuda"), weights, 32)
print((weights.t().contiguous() @ torch.ones(2, 4, device="cuda")).sum().item())

halves = torch.empty(64, device="cuda", dtype=torch.float16)
square_to_half[(1,)](ramp * 5, halves, 64)
print((halves.float() * 2).cpu()[-1].item())

# The first call with each type is Python's, and the later ones are C's.
for _ in range(2):
    scores = ramp.masked_fill(ramp > 9, -float("inf")) + torch.finfo(torch.float32).min
    scores.mul_(2).add_(torch.tensor(-float("inf")))
    kept = [scores, ramp + float("inf"), ramp * float("nan"), torch.full_like(ramp, float("nan")).add_(1)]
    kept += [torch.where(ramp > 0, ramp.log(), 0), ramp.log().exp(), (ramp / ramp)[1:], ramp.log().softmax(0)]
    for each in kept:
        each.cpu()

shares = ramp / ramp  # <-- here
print((shares * 2).sum().item())

moments = ramp - 1
moments.clone().sqrt_()
moments.sqrt_()  # <-- here
print(moments.cpu()[0].item())

narrow = (ramp * 2000).half()  # <-- here
print(narrow.max().item())
