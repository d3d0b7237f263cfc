"""Times Triton kernels on the device, or on the CPU under TRITON_INTERPRET=1. Prints lines as the C++ programs do."""

import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

INTERPRETS = bool(os.environ.get("TRITON_INTERPRET"))
DEVICE = "cpu" if INTERPRETS else "cuda"
jit: Callable[[Callable[..., None]], Any] = triton.jit
Launch = tuple[Callable[[], Any], Any]  # and the tensor that it fills


@jit
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: tl.tensor, TILE: tl.constexpr) -> None:
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + i, tl.load(x + i, mask=i < count) + tl.load(y + i, mask=i < count), mask=i < count)


@jit
def softmax_kernel(x: tl.tensor, out: tl.tensor, width: tl.tensor, TILE: tl.constexpr) -> None:
    column = tl.arange(0, TILE)
    i = tl.program_id(0) * width + column
    row = tl.load(x + i, mask=column < width, other=float("-inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + i, powers / tl.sum(powers, 0), mask=column < width)


@jit
def norm_kernel(x: tl.tensor, weights: tl.tensor, out: tl.tensor, width: tl.tensor, TILE: tl.constexpr) -> None:
    column = tl.arange(0, TILE)
    i, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + i, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / width, 0)
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / width + 1e-5)
    tl.store(out + i, centred * scale * tl.load(weights + column, mask=inside), mask=inside)


@jit
def dropout_kernel(x: tl.tensor, out: tl.tensor, count: tl.tensor, seed: tl.tensor, TILE: tl.constexpr) -> None:
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + i, tl.where(tl.rand(seed, i) > 0.5, 2 * tl.load(x + i, mask=i < count), 0), mask=i < count)


@jit
def product_kernel(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, size: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, size, DEPTH):
        k = start + tl.arange(0, DEPTH)
        total = tl.dot(tl.load(a + rows * size + k[None, :]), tl.load(b + k[:, None] * size + columns), total)
    tl.store(out + rows * size + columns, total)


@jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.constexpr,
    TILE: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    tile = tl.program_id(1) * length * WIDTH + tl.arange(0, TILE)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = tile + tl.program_id(0) * TILE * WIDTH
    queries, total = tl.load(q + own), tl.zeros((TILE, WIDTH), tl.float32)
    highest, weight = tl.full((TILE,), float("-inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    for start in range(0, length, TILE):
        scores = tl.dot(queries, tl.trans(tl.load(k + tile + start * WIDTH)))
        higher = tl.maximum(highest, tl.max(scores, 1))
        powers, fading = tl.exp2(scores - higher[:, None]), tl.exp2(highest - higher)
        total = tl.dot(powers.to(tl.float16), tl.load(v + tile + start * WIDTH), total * fading[:, None])
        highest, weight = higher, weight * fading + tl.sum(powers, 1)
    tl.store(out + own, total / weight[:, None])


def random(*shape: int, dtype: Any = torch.float32) -> Any:
    return torch.rand(*shape).to(dtype).to(DEVICE)


def add(count: int = 1 << 20) -> Launch:
    x, y, out = random(count), random(count), torch.empty(count, device=DEVICE)
    return lambda: add_kernel[(triton.cdiv(count, 1024),)](x, y, out, count, 1024), out


def softmax(rows: int = 1024, width: int = 781) -> Launch:
    x, out = random(rows, width), torch.empty(rows, width, device=DEVICE)
    return lambda: softmax_kernel[(rows,)](x, out, width, 1024), out


def layer_norm(rows: int = 1024, width: int = 768) -> Launch:
    x, weights = random(rows, width, dtype=torch.float16), random(width, dtype=torch.float16)
    out = torch.empty_like(x)
    return lambda: norm_kernel[(rows,)](x, weights, out, width, 1024), out


def dropout(count: int = 1 << 18) -> Launch:
    x, out = random(count), torch.empty(count, device=DEVICE)
    return lambda: dropout_kernel[(triton.cdiv(count, 1024),)](x, out, count, 7, 1024), out


def product(size: int = 512) -> Launch:
    a, b = (random(size, size, dtype=torch.float16) for _ in range(2))
    out = torch.empty(size, size, device=DEVICE)
    return lambda: product_kernel[size // 64, size // 64](a, b, out, size, 64, 32), out


def attention(heads: int = 4, length: int = 512) -> Launch:
    q, k, v = (random(heads, length, 64, dtype=torch.float16) for _ in range(3))
    out = torch.empty_like(q)
    return lambda: attention_kernel[length // 64, heads](q, k, v, out, length, 64, 64), out


def measure(prepare: Callable[[], Launch]) -> tuple[float, float, float]:
    torch.manual_seed(0)
    launch, out = prepare()
    wall, cpu = time.perf_counter(), time.process_time()
    launch()
    if not INTERPRETS:
        torch.cuda.synchronize()
    return time.perf_counter() - wall, time.process_time() - cpu, out.cpu().double().square().sum().item()


if __name__ == "__main__":
    torch.set_num_threads(1)  # idle threads of its pool would spin beside the kernel
    for name in sys.argv[2:]:
        # On the device, one more run compiles the kernel.
        wall, cpu, checksum = min(measure(globals()[name]) for _ in range(int(sys.argv[1]) + (not INTERPRETS)))
        print(name, wall, cpu, 0, 0, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10, checksum, flush=True)
