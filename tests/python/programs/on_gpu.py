"""For --device gpu. Each scenario has one bug, at a marked line, or none. --fixed mends the bugs."""

import sys

import torch
from scenarios import run, twice

FIXED = "--fixed" in sys.argv


def ones(count):
    return torch.ones(count, device="cuda")


def try_overrun_into_the_allocators_rounding():
    out = torch.empty(12 if FIXED else 11, device="cuda")  # finds out-of-bounds
    twice(ones(12), out, 12)


def try_overrun_of_a_tensor_that_fills_its_block():
    out, neighbour = torch.empty(128, device="cuda"), ones(128)  # finds out-of-bounds
    twice(ones(129), out, 128 if FIXED else 129, kernel=1)
    assert neighbour.tolist() == [1] * 128


def try_overrun_where_a_larger_tensor_was():
    twice(ones(100), torch.empty(100, device="cuda"), kernel=2)
    torch.cuda.synchronize()
    source = ones(100)
    out = torch.empty(100 if FIXED else 99, device="cuda")  # finds out-of-bounds
    twice(source, out, 100, kernel=2)


def try_memory_is_used_again_before_its_kernel_has_run():
    source = ones(100)
    torch.cuda._sleep(50_000_000)
    for count in 100, 10, 50, 1:
        twice(source, torch.empty(count, device="cuda"), kernel=3)


def try_graph_uses_one_block_for_two_tensors():
    x, out, graph = ones(100), ones(10), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        twice(twice(x, torch.empty_like(x), kernel=4), out, kernel=4)
        twice(twice(out, torch.empty_like(out), kernel=4), out, kernel=4)
    graph.replay()
    assert out.tolist() == [16] * 10


def try_pools_still_work():
    with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool()):
        x = twice(ones(128), torch.empty(128, device="cuda"), kernel=5)
    assert x.sum().item() == 256 and pool.snapshot()


run(globals())
