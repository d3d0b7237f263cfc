"""Operators that are called by code which PyTorch compiles. There must be no finding."""

import torch
from scenarios import run
from torch import nn
from torch.testing import assert_close


def try_torch_compile():
    model, batch = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16)).cuda(), torch.randn(4, 8, device="cuda")

    def step(function):
        out = function(batch)
        return out, torch.autograd.grad(out.sin().sum(), [*model.parameters()])

    assert_close(step(torch.compile(model)), step(model), atol=1e-4, rtol=1e-4)


def try_torch_compile_with_graphs():
    compiled = torch.compile(lambda x: (x @ x).sin() + 1, mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(16, 16, device="cuda")
        assert_close(compiled(x), (x @ x).sin() + 1)


run(globals())
