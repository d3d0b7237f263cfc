"""Keeps backward passes on the calling thread until the run has a kernel, whose checks may depend on the thread.

Handing a pass to autograd's thread and back costs a fifth of a small training step.
"""

import ctypes
import functools
from typing import Any

import torch

from .. import library

has_launched = library.function("run_has_launched", ctypes.c_bool)


def stay_on_calling_thread() -> None:
    run, use_threads = torch.autograd.graph._engine_run_backward, torch._C._set_multithreading_enabled
    is_first, has_chosen = True, False

    def choose(enabled: bool) -> None:
        nonlocal has_chosen
        has_chosen = True
        use_threads(enabled)

    def may_stay() -> bool:
        if is_first or has_chosen or not torch._C._is_multithreading_enabled() or not torch.cuda.is_initialized():
            return False
        return not has_launched() and not torch.cuda.is_current_stream_capturing()

    @functools.wraps(run)
    def staying(*positional: Any, **named: Any) -> Any:
        nonlocal is_first
        if stays := may_stay():
            use_threads(False)
        is_first = False  # the only kernels may be those of the backward pass
        try:
            return run(*positional, **named)
        finally:
            if stays:
                use_threads(True)

    torch._C._set_multithreading_enabled = choose
    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = staying
