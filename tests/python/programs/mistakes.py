"""Each scenario has one bug, of the kind that its marked line names. --fixed mends them all."""

import sys

import torch
from scenarios import run, twice

FIXED = "--fixed" in sys.argv


def try_overrun_into_the_next_tensor():
    source = torch.ones(12, device="cuda")
    out = torch.empty(12 if FIXED else 11, device="cuda")  # finds out-of-bounds
    neighbour = torch.ones(12, device="cuda")
    twice(source, out, 12)
    assert neighbour.sum().item() == 12


def try_kernel_on_another_stream_than_its_input():
    x, out, side = torch.ones(8, device="cuda"), torch.empty(8, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    x.add_(1)  # finds stream-race
    if FIXED:
        side.wait_stream(torch.cuda.current_stream())
    twice(x, out, stream=side)
    torch.cuda.synchronize()


def try_operator_reads_before_the_kernel_ends():
    x, out, side = torch.ones(8, device="cuda"), torch.zeros(8, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    twice(x, out, stream=side)
    if FIXED:
        side.synchronize()
    out.sum()  # finds stream-race
    torch.cuda.synchronize()


def try_kernel_reads_empty():
    source = (torch.zeros if FIXED else torch.empty)(8, device="cuda")
    out = twice(source.clone(), torch.empty(8, device="cuda"), kernel=1)
    out.sum()  # finds uninitialized-read


def try_operator_fills_only_a_part():
    source = torch.empty(4, 2, device="cuda")
    source[:, : 2 if FIXED else 1].fill_(1)
    out = twice(source.view(8), torch.empty(8, device="cuda"), kernel=2)
    out.max()  # finds uninitialized-read


def try_tensor_used_before_its_stream_is_done_with_the_memory():
    out, side = torch.empty(8, device="cuda"), torch.cuda.Stream()
    if FIXED:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        out.fill_(1)  # finds stream-race
    torch.cuda.synchronize()


def try_tensor_dropped_while_another_stream_uses_it():
    x, side = torch.ones(8, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x.sum()  # finds stream-race
    if FIXED:
        x.record_stream(side)
    del x


def try_graph_outlives_its_input():
    inputs, total, graph = [torch.ones(8, device="cuda")], torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total.add_(inputs[0])  # finds use-after-free
    if not FIXED:
        inputs.clear()
    graph.replay()


def try_empty_goes_through_cat_a_cast_and_a_transpose():
    part = (torch.zeros if FIXED else torch.empty)(2, 2, dtype=torch.half, device="cuda")
    source = torch.cat([torch.ones_like(part), part]).float().T.contiguous()
    out = twice(source.view(8), torch.empty(8, device="cuda"), kernel=3)
    out.min()  # finds uninitialized-read


def try_index_fills_only_a_part():
    source = torch.empty(8, device="cuda")
    source[torch.arange(8 if FIXED else 7, device="cuda")] = 1
    out = twice(source, torch.empty(8, device="cuda"), kernel=4)
    out.mean()  # finds uninitialized-read


def try_streams_pick_the_same_element():
    x, side = torch.ones(8, device="cuda"), torch.cuda.Stream()
    mine, theirs = torch.tensor([[0, 5], [2, 6 if FIXED else 5]], device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    x.index_fill_(0, mine, 2)
    with torch.cuda.stream(side):
        x.index_select(0, theirs)  # finds stream-race
    torch.cuda.synchronize()


def try_statistics_are_read_while_batch_norm_updates_them():
    norm, x, side = torch.nn.BatchNorm1d(2).cuda(), torch.rand(4, 2, device="cuda"), torch.cuda.Stream()
    norm(x)
    side.wait_stream(torch.cuda.current_stream())
    norm.train(not FIXED)(x)
    with torch.cuda.stream(side):
        norm.running_mean.sum()  # finds stream-race
    torch.cuda.synchronize()


def try_overrun_of_an_operators_result():
    x = torch.ones(12, device="cuda")
    out = (x + 1)[: 12 if FIXED else 11] + 1  # finds out-of-bounds
    twice(x, out, 12, kernel=5)


run(globals())
