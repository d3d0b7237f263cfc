"""Operators that compute later. The device calls back for each, on any thread, and takes no calls meanwhile."""

import ctypes
import gc
import itertools
from collections.abc import Callable
from typing import Any

import torch

from . import device, seeds

_kept: dict[int, tuple[Callable[[int], None], bool]] = {}
_numbers = itertools.count()
_generators: dict[int, torch.Generator] = {}  # that captured operators draw from
_positions: dict[int, seeds.Position] = {}  # of each of those, while a graph runs


def keep(compute: Callable[[int], None], repeats: bool) -> int:
    _kept[number := next(_numbers)] = compute, repeats
    return number


def seed_source(generator: torch.Generator) -> Callable[[], int]:
    _generators[key := generator._cdata] = generator

    def draw() -> int:
        if key not in _positions:
            raise RuntimeError("random numbers need a launch by CUDAGraph.replay")
        return _positions[key].draw()

    return draw


def _call_back(number: int, refined: int, why: int, capacity: int) -> None:
    collects = gc.isenabled()
    gc.disable()  # it might free a tensor
    try:
        compute, repeats = _kept[number]
        if not repeats:
            del _kept[number]
        compute(refined)
    except BaseException as error:
        words = (str(error).partition("\n")[0] or repr(error)).encode()[: capacity - 1] + b"\0"
        ctypes.memmove(why, words, len(words))
    finally:
        if collects:
            gc.enable()


call_back = device.Replay(_call_back)


def wrap_replay() -> None:
    """A replay runs to its end: later, a thread that holds Python's lock might wait for it."""
    launch, name = torch._C._CUDAGraph.replay, device.keep_name(b"CUDAGraph.replay")

    def replay(graph: Any) -> None:
        generators = dict(_generators)
        _positions.update({key: seeds.Position(generator) for key, generator in generators.items()})
        launch(graph)
        stream = torch.cuda.current_stream()
        device.wait(device.Place(name, stream.device_index, stream.cuda_stream), ctypes.c_int())
        for key, generator in generators.items():
            generator.set_offset(max(generator.get_offset(), _positions[key].offset))

    torch._C._CUDAGraph.replay = replay
