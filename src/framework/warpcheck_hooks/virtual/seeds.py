"""Seeds for random operators; see cuda/torch/seeds.h."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from . import device

_stand_in = torch.Generator("cpu")


def start() -> None:
    if not device.start_seeding(_stand_in._cdata):
        raise RuntimeError("its generators are not as we know them")


class Position:
    def __init__(self, generator: torch.Generator) -> None:
        self.seed: int = generator.initial_seed()
        self.offset = ctypes.c_uint64(generator.get_offset())

    def draw(self) -> int:
        return int(device.draw_seed(self.seed, self.offset))


def draw(generator: torch.Generator) -> int:
    position = Position(generator)
    seed = position.draw()
    generator.set_offset(position.offset.value)
    return seed


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Leaves the CPU's own sequence as it was."""
    device.begin_seeding(seed)
    try:
        yield
    finally:
        device.end_seeding()
