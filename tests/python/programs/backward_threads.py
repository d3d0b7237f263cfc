"""Prints whose thread each backward pass runs on, before and after a kernel, or with --choose a choice of threads."""

import sys
import threading

import torch
from scenarios import twice


def backward_on_two_streams():
    threads, side = [], torch.cuda.Stream()
    x = torch.ones(8, device="cuda", requires_grad=True)
    doubled = 2 * x
    doubled.register_hook(lambda _: threads.append(threading.get_ident()))
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        loss = doubled.square().sum()
    torch.cuda.current_stream().wait_stream(side)
    loss.backward()
    assert x.grad.tolist() == [8] * 8
    assert torch._C._is_multithreading_enabled() and torch.cuda.current_stream() == torch.cuda.default_stream()
    torch.cuda.synchronize()
    print("caller" if threads == [threading.get_ident()] else "autograd")


for _ in range(3):
    backward_on_two_streams()
if "--choose" in sys.argv:
    torch.autograd.set_multithreading_enabled(True)
else:
    twice(torch.ones(8, device="cuda"), torch.empty(8, device="cuda"))
backward_on_two_streams()
backward_on_two_streams()
