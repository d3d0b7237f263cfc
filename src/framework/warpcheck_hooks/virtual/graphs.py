"""Operators that compute later. The device calls back for each, on any thread, and takes no calls meanwhile."""

import ctypes
import gc
import itertools
from collections.abc import Callable
from typing import Any

import torch

from . import device, seeds

_captured: dict[int, Callable[[int], None]] = {}
_held_up: dict[int, Callable[[int], None]] = {}  # these run once
_numbers = itertools.count()
_generators: dict[int, torch.Generator] = {}  # that captured operators draw from
_positions: dict[int, seeds.Position] = {}  # of each of those, while a graph runs


def keep(compute: Callable[[int], None], repeats: bool) -> int:
    (_captured if repeats else _held_up)[number := next(_numbers)] = compute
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
        (_captured.get(number) or _held_up[number])(refined)
    except BaseException as error:
        words = (str(error).partition("\n")[0] or repr(error)).encode()[: capacity - 1] + b"\0"
        ctypes.memmove(why, words, len(words))
    finally:
        _held_up.pop(number, None)
        if collects:
            gc.enable()


call_back = device.Replay(_call_back)


def wrap_replay() -> None:
    """A replay runs to its end: only then is it known how many random numbers it drew."""
    launch, name = torch._C._CUDAGraph.replay, device.keep_name(b"CUDAGraph.replay")

    def replay(graph: Any) -> None:
        generators = dict(_generators)
        _positions.update({key: seeds.Position(generator) for key, generator in generators.items()})
        launch(graph)
        stream = torch.cuda.current_stream()
        device.wait(device.Place(name, stream.device_index, stream.cuda_stream), ctypes.c_int())
        for key, generator in generators.items():
            generator.set_offset(max(generator.get_offset(), _positions[key].offset.value))

    torch._C._CUDAGraph.replay = replay


def wrap_capture_end() -> None:
    """As a capture begins, PyTorch fills tensors of its own on that stream, and then uses them on any with no wait."""
    end = torch._C._CUDAGraph.capture_end

    def capture_end(graph: Any) -> None:
        end(graph)
        torch.cuda.current_stream().synchronize()

    torch._C._CUDAGraph.capture_end = capture_end
