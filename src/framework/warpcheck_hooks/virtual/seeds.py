"""Random numbers follow the seed and offset of the device's generator, so that seeding and saving it work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from . import device

OFFSET_STEP = 4  # PyTorch takes only multiples of this
_lock = threading.RLock()
_saved: list[torch.Tensor] = []


class Position:
    def __init__(self, generator: torch.Generator) -> None:
        self.seed: int = generator.initial_seed()
        self.offset: int = generator.get_offset()

    def draw(self) -> int:
        self.offset += OFFSET_STEP
        return hash((self.seed, self.offset))


def draw(generator: torch.Generator) -> int:
    position = Position(generator)
    seed = position.draw()
    generator.set_offset(position.offset)
    return seed


def borrow_cpu_generator(seed: int) -> None:
    _lock.acquire()
    _saved.append(torch.default_generator.get_state())
    torch.default_generator.manual_seed(seed)


def return_cpu_generator() -> None:
    torch.default_generator.set_state(_saved.pop())
    _lock.release()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Leaves the CPU's own sequence as it was."""
    borrow_cpu_generator(seed)
    try:
        yield
    finally:
        return_cpu_generator()


def _call_back(index: int, begins: bool) -> None:
    if begins:
        borrow_cpu_generator(draw(torch.cuda.default_generators[index]))
    else:
        return_cpu_generator()


call_back = device.Seed(_call_back)
