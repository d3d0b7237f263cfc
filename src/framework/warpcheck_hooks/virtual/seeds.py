"""Random numbers follow the seed and offset of the device's generator, so that seeding and saving it work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

OFFSET_STEP = 4  # PyTorch takes only multiples of this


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


@contextmanager
def seeded(seed: int, arguments: dict[str, Any], takes_generator: bool) -> Iterator[None]:
    """Leaves the CPU's own sequence as it was."""
    if takes_generator:
        arguments["generator"] = torch.Generator("cpu").manual_seed(seed)
        yield
        return
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)
