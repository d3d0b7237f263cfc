"""usage: training.py STEPS ROWS...

Trains a small network whose normalisation and activation are Triton kernels, once for each batch size, and prints the
size and the seconds of a step. The kernel for the gradient of the normalisation's weights has a race."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

WIDTH, LAYERS, WARM_UP, ROUNDS = 1024, 4, 3, 5
jit: Callable[[Callable[..., None]], Any] = triton.jit


@jit
def normalise(x: tl.tensor, weights: tl.tensor, out: tl.tensor, scales: tl.tensor, width: tl.constexpr) -> None:
    row, columns = tl.program_id(0), tl.arange(0, width)
    values = tl.load(x + row * width + columns)
    scale = tl.rsqrt(tl.sum(values * values) / width + 1e-6)
    tl.store(scales + row, scale)
    tl.store(out + row * width + columns, values * scale * tl.load(weights + columns))


@jit
def normalise_backward(
    x: tl.tensor, weights: tl.tensor, scales: tl.tensor, dy: tl.tensor, dx: tl.tensor, width: tl.constexpr
) -> None:
    row, columns = tl.program_id(0), tl.arange(0, width)
    scale = tl.load(scales + row)
    unit = tl.load(x + row * width + columns) * scale
    weighted = tl.load(dy + row * width + columns) * tl.load(weights + columns)
    tl.store(dx + row * width + columns, scale * (weighted - unit * tl.sum(unit * weighted) / width))


@jit
def weights_backward(x: tl.tensor, scales: tl.tensor, dy: tl.tensor, dw: tl.tensor, width: tl.constexpr) -> None:
    row, columns = tl.program_id(0), tl.arange(0, width)
    part = tl.load(x + row * width + columns) * tl.load(scales + row) * tl.load(dy + row * width + columns)
    tl.store(dw + columns, tl.load(dw + columns) + part)  # <-- the race


@jit
def silu(x: tl.tensor, dy: tl.tensor, out: tl.tensor, backward: tl.constexpr, width: tl.constexpr) -> None:
    places = tl.program_id(0) * width + tl.arange(0, width)
    values = tl.load(x + places)
    gate = tl.sigmoid(values)
    tl.store(out + places, tl.load(dy + places) * gate * (1 + values * (1 - gate)) if backward else values * gate)


class NormalisedSilu(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        normal, out, scales = torch.empty_like(x), torch.empty_like(x), x.new_empty(len(x))
        normalise[(len(x),)](x, weights, normal, scales, WIDTH)
        silu[(len(x),)](normal, normal, out, False, WIDTH)
        context.save_for_backward(x, weights, scales, normal)
        return out

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, weights, scales, normal = context.saved_tensors
        inner, dx, dw = torch.empty_like(x), torch.empty_like(x), torch.zeros_like(weights)
        silu[(len(x),)](normal, dy.contiguous(), inner, True, WIDTH)
        normalise_backward[(len(x),)](x, weights, scales, inner, dx, WIDTH)
        weights_backward[(len(x),)](x, scales, inner, dw, WIDTH)
        return dx, dw


def time_step(steps: int, rows: int) -> float:
    layers = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH, device="cuda") for _ in range(LAYERS))
    weights = [torch.ones(WIDTH, device="cuda", requires_grad=True) for _ in layers]
    optimiser = torch.optim.SGD([*layers.parameters(), *weights], lr=1e-3, momentum=0.9)
    batch, target = torch.randn(2, rows, WIDTH, device="cuda")

    def train(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            optimiser.zero_grad()
            x = batch
            for layer, weight in zip(layers, weights, strict=True):
                x = NormalisedSilu.apply(layer(x), weight)
            loss = torch.nn.functional.mse_loss(x, target)
            loss.backward()
            optimiser.step()
        loss.item()
        return (time.perf_counter() - start) / count

    train(WARM_UP)
    return statistics.median(train(steps // ROUNDS) for _ in range(ROUNDS))


if __name__ == "__main__":
    for size in sys.argv[2:]:
        print(size, time_step(int(sys.argv[1]), int(size)), flush=True)
