"""Keeps backward passes on the calling thread while the run launches no kernels, whose checks may depend on the thread.

Handing a pass to autograd's thread and back costs a fifth of a small training step.
"""

import ctypes
import functools
from typing import Any

import torch

from .. import library

launches = library.function("run_launches", ctypes.c_uint64)


def stay_on_calling_thread() -> None:
    run, use_threads = torch.autograd.graph._engine_run_backward, torch._C._set_multithreading_enabled
    has_chosen = False
    launched: int | None = None  # when the last pass began; the first may have the only kernels

    def choose(enabled: bool) -> None:
        nonlocal has_chosen
        has_chosen = True
        use_threads(enabled)

    def may_stay() -> bool:
        if has_chosen or not torch._C._is_multithreading_enabled() or not torch.cuda.is_initialized():
            return False
        return launches() == launched and not torch.cuda.is_current_stream_capturing()

    @functools.wraps(run)
    def staying(*positional: Any, **named: Any) -> Any:
        nonlocal launched
        if stays := may_stay():
            use_threads(False)
        launched = launches()
        try:
            return run(*positional, **named)
        finally:
            if stays:
                use_threads(True)

    torch._C._set_multithreading_enabled = choose
    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = staying
