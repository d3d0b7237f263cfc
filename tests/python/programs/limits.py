"""What cannot be run must say so, and give no value."""

import pytest
import torch
from scenarios import run


def try_operator_with_no_cpu_form():
    with pytest.raises(NotImplementedError, match="aten::batch_norm_stats"):
        torch.batch_norm_stats(torch.ones(2, 2, device="cuda"), 1e-5)


def try_snapshot():
    with pytest.raises(NotImplementedError, match="caching allocator"):
        torch.cuda.memory_snapshot()


def try_profiler():
    with torch.profiler.profile() as profile:
        torch.ones(2, device="cuda").sum()
    assert "aten::sum" in profile.key_averages().table()


def try_too_much_memory():
    with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
        torch.empty(1 << 45, device="cuda")


run(globals())
