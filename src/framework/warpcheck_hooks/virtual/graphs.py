"""Operators that were captured. The device calls back for each, on any thread, and takes no calls meanwhile."""

import ctypes
import gc
from collections.abc import Callable
from typing import Any

import torch

from . import device, seeds

_captured: list[Callable[[], None]] = []
_positions: dict[int, seeds.Position] = {}  # of each device's generator, while a graph runs


def keep(compute: Callable[[], None]) -> int:
    _captured.append(compute)
    return _captured.index(compute, max(len(_captured) - 64, 0))


def draw(index: int) -> int:
    if index not in _positions:
        raise RuntimeError("random numbers need a launch by CUDAGraph.replay")
    return _positions[index].draw()


def _call_back(number: int, why: int, capacity: int) -> None:
    collects = gc.isenabled()
    gc.disable()  # it might free a tensor
    try:
        _captured[number]()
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
        generators = torch.cuda.default_generators
        positions = {index: seeds.Position(generator) for index, generator in enumerate(generators)}
        _positions.update(positions)
        launch(graph)
        device.wait(name, torch.cuda.current_stream().cuda_stream, ctypes.c_bool())
        for index, generator in enumerate(generators):
            generator.set_offset(max(generator.get_offset(), _positions[index].offset))

    torch._C._CUDAGraph.replay = replay
