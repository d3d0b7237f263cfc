"""usage: torch_steps.py DEVICE MODEL... Times a training step that has no kernel of the user's; see pytorch.py."""

import sys
import time
from typing import Any

import torch
from torch import nn


def perceptron(width: int, batch: int) -> tuple[Any, Any]:
    layers = [layer for _ in range(4) for layer in (nn.Linear(width, width), nn.ReLU())]
    return nn.Sequential(*layers), torch.randn(batch, width)


def transformer(width: int, batch: int, length: int, layers: int = 2) -> tuple[Any, Any]:
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    return nn.Sequential(
        nn.Embedding(256, width),
        *[layer, *(type(layer)(width, 4, 4 * width, batch_first=True) for _ in range(layers - 1))],
    ), torch.randint(256, (batch, length))


def convolution(channels: int, batch: int, side: int) -> tuple[Any, Any]:
    stages = [(nn.Conv2d(each, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()) for each in (3, channels)]
    return nn.Sequential(*stages[0], nn.MaxPool2d(2), *stages[1]), torch.randn(batch, 3, side, side)


MODELS = {
    "tiny-mlp": lambda: perceptron(8, 4),
    "tiny-attention": lambda: transformer(16, 2, 4),
    "tiny-conv": lambda: convolution(4, 2, 8),
    "mlp": lambda: perceptron(512, 128),
    "attention": lambda: transformer(128, 8, 64),
    "conv": lambda: convolution(32, 16, 32),
}
ROUNDS, ROUND_SECONDS = 5, 0.15


def step_times(name: str, device: str) -> tuple[float, float]:
    """Gives the wall-clock and processor seconds of a step, each in the best of some rounds."""
    torch.manual_seed(0)
    model, batch = (each.to(device) for each in MODELS[name]())
    optimiser = torch.optim.AdamW(model.parameters())
    rounds = []
    for _ in range(1 + ROUNDS):
        steps, wall, cpu = 0, time.perf_counter(), time.process_time()
        while steps < 2 or time.perf_counter() - wall < ROUND_SECONDS:
            optimiser.zero_grad()
            loss = (model(batch) - 1).square().mean()
            loss.backward()
            optimiser.step()
            steps += 1
        assert 0 < loss.item() < 10
        rounds.append(((time.perf_counter() - wall) / steps, (time.process_time() - cpu) / steps))
    return min(wall for wall, _ in rounds[1:]), min(cpu for _, cpu in rounds[1:])


if __name__ == "__main__":
    for model_name in sys.argv[2:] or MODELS:
        print(model_name, *step_times(model_name, sys.argv[1]), flush=True)
