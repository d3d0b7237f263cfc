"""Each scenario must get the right values, and draw no finding."""

import copy
import ctypes
import gc
import os
import warnings

import pytest
import torch
import torch.nn.functional as F
from scenarios import run, twice
from torch import nn
from torch.testing import assert_close


def same_as_on_cpu(compute, **tolerance):
    assert_close(compute("cuda"), compute("cpu"), check_device=False, **tolerance)


def numbers(device, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape))).to(device)


def train(model, batch, device, make_optimiser=torch.optim.AdamW):
    model = copy.deepcopy(model).to(device)
    optimiser = make_optimiser(model.parameters())
    for _ in range(2):
        optimiser.zero_grad()
        out = model(batch.to(device))
        loss = ((out[0] if isinstance(out, tuple) else out) - 1).square().mean()
        loss.backward()
        optimiser.step()
    return loss, model.state_dict()


def plain_steps(parameters):
    return torch.optim.SGD(parameters, 0.5)


def try_arithmetic_views_and_numbers():
    def compute(device):
        x = numbers(device, 4, 6)
        x[1:3, ::2] += 1
        x.T[0] = 7
        many = numbers(device, *[3] * 8)[(slice(None, None, 2),) * 8].add_(1)
        return x @ x.T, x % 2, 2 - x, x.half() * 3, x[x > 0], x[[0, 2]], x.sort(), x.to(torch.int8) & 3, many

    same_as_on_cpu(compute)


def try_operators_write_in_place():
    x = torch.zeros(8, device="cuda")
    address, part = x.data_ptr(), x[2:4]
    assert part.add_(1) is part and x.data_ptr() == address and x.tolist() == [0, 0, 1, 1, 0, 0, 0, 0]


def try_out_arguments_grow():
    x = torch.arange(6.0, device="cuda")
    for size in 0, 2, 6, 9:
        out = torch.empty(size, device="cuda")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert torch.add(x, 1, out=out) is out and out.tolist() == [1, 2, 3, 4, 5, 6]


def try_linear_algebra_and_fft():
    def compute(device):
        x = numbers(device, 5, 5)
        z = torch.fft.fft(x)
        return torch.linalg.solve(x, x + 1), torch.linalg.svdvals(x), z.conj() @ z, z.conj().imag + 1, torch.fft.ifft(z)

    same_as_on_cpu(compute)


def try_sparse_tensors():
    def compute(device):
        x = numbers(device, 4, 4).relu()
        coo, csr = x.to_sparse(), x.to_sparse_csr()
        total = coo.clone().add_(coo)
        return (coo + coo).coalesce().values(), coo @ x, csr @ x, (csr * csr).to_dense(), total.to_dense(), x + coo

    same_as_on_cpu(compute)
    model = nn.Embedding(9, 4, sparse=True)
    same_as_on_cpu(lambda device: train(model, torch.tensor([1, 2, 1]), device, torch.optim.SparseAdam))


def try_layers_train():
    torch.backends.cudnn.enabled = True
    convolution = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
    attention = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0)
    jobs = [(convolution, (2, 3, 8, 8)), *((each, (3, 2, 8)) for each in (attention, nn.LSTM(8, 4), nn.GRU(8, 4)))]
    for model, shape in [*jobs, (nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8)), (3, 2, 8))]:
        results = [train(model, numbers("cpu", *shape), device, plain_steps) for device in ("cuda", "cpu")]
        assert_close(*results, check_device=False, atol=1e-4, rtol=1e-4)


def try_fused_and_foreach_optimisers():
    model, batch = nn.Linear(4, 4), numbers("cpu", 3, 4)
    for option in {"fused": True}, {"foreach": True}:
        got = train(model, batch, "cuda", lambda parameters, option=option: torch.optim.AdamW(parameters, **option))
        assert_close(got, train(model, batch, "cpu"), check_device=False)


def try_mixed_precision():
    model, batch, labels = nn.Linear(4, 3).cuda(), numbers("cuda", 5, 4), torch.arange(5, device="cuda") % 3
    exact = F.cross_entropy(model(batch), labels)
    optimiser, scaler = plain_steps(model.parameters()), torch.amp.GradScaler(init_scale=8.0)
    with torch.autocast("cuda"):
        out = model(batch)
        loss = F.cross_entropy(out, labels) + out.softmax(1).sum() - 5
    scaler.scale(loss).backward()
    scaler.step(optimiser)
    scaler.update()
    assert out.dtype == torch.half and abs(loss - exact) < 0.01 and F.cross_entropy(model(batch), labels) < exact


def try_seeded_random_numbers():
    def draw():
        return torch.rand(64, device="cuda"), F.dropout(torch.ones(64, device="cuda"))

    torch.manual_seed(1)
    on_cpu, first, state, second = torch.get_rng_state(), draw(), torch.cuda.get_rng_state(), draw()
    assert not any(map(torch.equal, first, second)) and torch.equal(on_cpu, torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    assert_close(draw(), second)
    torch.manual_seed(1)
    assert_close(torch.rand(64, device="cuda", generator=torch.Generator("cuda").manual_seed(1)), first[0])
    assert_close(draw(), first)


def try_what_a_card_refuses():
    x = torch.ones(4, device="cuda")
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(4)
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])
    assert (x + torch.tensor(1.0)).tolist() == [2] * 4


def try_default_device():
    with torch.device("cuda"):
        x = torch.ones(3) + torch.tril_indices(2, 2)[0]
    assert x.is_cuda and x.tolist() == [1, 2, 2]


def try_padding_is_silent():
    padded = torch.empty(8, device="cuda")
    twice(torch.ones(4, device="cuda"), padded[:4])
    assert (padded + 1)[:4].tolist() == [3] * 4


def try_garbage_that_is_left_out_or_overwritten():
    source = torch.empty(8, device="cuda")
    source[::2] = 1
    out = twice(source, torch.empty(8, device="cuda"))
    assert out[::2].sum().item() == 8 and out.zero_().sum().item() == 0


def try_streams_share_a_tensor():
    x, side = torch.ones(8, 2, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    twice(x[:, 0], x[:, 0], stream=side)
    x[:, 1].add_(2)
    torch.cuda.current_stream().wait_stream(side)
    assert x.sum(0).tolist() == [16, 24]


def try_fetching_waits_for_the_stream():
    for fetch in (
        torch.Tensor.cpu,
        torch.Tensor.nonzero,
        lambda x: x[x > 0],
        lambda x: x.equal(x),
        lambda x: x[0].item(),
    ):
        x = torch.ones(8, device="cuda")
        fetch(x)
        twice(x, x, stream=torch.cuda.Stream())
        torch.cuda.synchronize()
        assert x.tolist() == [2] * 8


def try_record_stream():
    x, out, side = torch.ones(8, device="cuda"), torch.empty(8, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    twice(x, out, stream=side)
    x.record_stream(side)
    del x
    side.synchronize()
    assert out.tolist() == [2] * 8


def try_graph_of_operators_and_a_kernel():
    x, count, graph = torch.zeros(4, device="cuda"), torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = twice(x + 1, torch.empty_like(x)).cumsum(0) * 3
        count += 1
    assert count.item() == 0
    for value in 1, 2:
        x.fill_(value)
        graph.replay()
        assert y.tolist() == [6 * (value + 1) * n for n in (1, 2, 3, 4)] and count.item() == value


def try_graph_of_random_numbers():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        noise = torch.rand(8, device="cuda")
    torch.manual_seed(3)
    eager = [torch.rand(8, device="cuda") for _ in range(2)]
    torch.manual_seed(3)
    for wanted in eager:
        graph.replay()
        assert_close(noise, wanted)


def try_graph_of_a_training_step():
    reference, batch = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh()), numbers("cuda", 6, 4)
    model, graph = copy.deepcopy(reference).cuda(), torch.cuda.CUDAGraph()
    optimiser = plain_steps(model.parameters())
    with torch.cuda.graph(graph):
        loss = (model(batch) - 1).square().mean()
        loss.backward()
        optimiser.step()
    graph.replay()
    graph.replay()
    assert_close((loss, model.state_dict()), train(reference, batch, "cpu", plain_steps), check_device=False)


def try_graphs_that_share_a_pool():
    model, batch = nn.Linear(4, 4).cuda(), numbers("cuda", 3, 4).requires_grad_()
    wanted = torch.autograd.grad(model(batch).square().sum(), batch)
    graphed = torch.cuda.make_graphed_callables(model, (torch.ones_like(batch, requires_grad=True),))
    for _ in range(2):
        assert_close(torch.autograd.grad(graphed(batch).square().sum(), batch), wanted)


def try_graph_dropped_before_its_output_or_any_replay():
    x, graphs = torch.ones(4, device="cuda"), [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()]
    outputs = []
    for graph in graphs:
        with torch.cuda.graph(graph):
            outputs.append(x + 1 + 1)
    graph.replay()
    del graph, graphs
    assert (outputs.pop() * 2).tolist() == [6] * 4


def try_memory_statistics():
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    torch.empty(1000, device="cuda")
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + 4000)
    assert "Allocated memory" in torch.cuda.memory_summary()


def try_data_loader_with_workers():
    kept = torch.zeros(2, device="cuda")
    for batch in torch.utils.data.DataLoader(torch.ones(4, 2), 2, num_workers=1, pin_memory=True):
        kept += batch.cuda(non_blocking=True).sum(0)
    assert kept.tolist() == [4, 4]


def try_two_devices():
    here, there = torch.arange(4.0, device="cuda:0"), torch.ones(2, 2, dtype=torch.int32, device="cuda:1")
    there.T.copy_(here.view(2, 2))
    tensors = [here, there, torch.zeros(1)]
    torch._foreach_add_(tensors, 1)
    assert [each.tolist() for each in tensors] == [[1, 2, 3, 4], [[1, 3], [2, 4]], [1]]
    assert (there * 2).device == there.device


def try_log_callback_as_newer_versions_register_it():
    driver, handle, callback = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.CFUNCTYPE(None)(print)
    assert driver.cuLogsRegisterCallback(callback, None, ctypes.byref(handle)) == 0 and handle
    assert driver.cuLogsUnregisterCallback(handle) == 0


def try_ctc_loss():
    def compute(device):
        scores = numbers(device, 5, 1, 3).requires_grad_()
        loss = F.ctc_loss(scores.log_softmax(2), torch.tensor([[1, 2]]), [5], [2])
        return loss, torch.autograd.grad(loss, scores)

    same_as_on_cpu(compute)


def try_streams_pick_their_own_elements():
    x, side = torch.ones(8, 4, device="cuda"), torch.cuda.Stream()
    even, odd = torch.arange(0, 8, 2, device="cuda"), torch.arange(1, 8, 2, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    x[even] = x[even] * 2
    with torch.cuda.stream(side):
        x.index_add_(0, odd, x.index_select(0, odd) * 2)
        x.scatter_(0, odd[:1].view(1, 1), 5)
    torch.cuda.synchronize()
    assert x[:4, 0].tolist() == [2, 5, 2, 3]


def try_garbage_is_moved_about_and_left_out():
    source = torch.empty(8, device="cuda")
    source[:4] = 1
    out, first = twice(source, torch.empty(8, device="cuda")), torch.arange(4, device="cuda")
    joined, flipped = torch.cat([out, out]), out.flip(0)
    assert out[first].sum().item() == joined[8:12].double().sum().item() == flipped[4:].sum().item() == 8
    assert torch.where(torch.arange(8, device="cuda") < 4, out, 0).sum().item() == 8
    torch._foreach_zero_([joined, flipped])
    out[first + 4] = 0
    assert out.sum().item() == 8


def try_graph_picks_anew_in_each_replay():
    x, where, graph = (
        torch.empty(2, 4, device="cuda"),
        torch.zeros(1, dtype=torch.long, device="cuda"),
        torch.cuda.CUDAGraph(),
    )
    with torch.cuda.graph(graph):
        x.index_fill_(0, where, 1)
    for row in 0, 1:
        where.fill_(row)
        graph.replay()
    assert twice(x.view(8), torch.empty(8, device="cuda")).sum().item() == 16


def try_graph_with_a_generator_of_its_own():
    graph, generator = torch.cuda.CUDAGraph(), torch.Generator("cuda")
    graph.register_generator_state(generator)
    with torch.cuda.graph(graph):
        noise = torch.rand(8, device="cuda", generator=generator)
    eager = [
        torch.rand(8, device="cuda", generator=generator.manual_seed(5)),
        torch.rand(8, device="cuda", generator=generator),
    ]
    generator.manual_seed(5)
    for wanted in eager:
        graph.replay()
        assert_close(noise, wanted)


def try_memory_pool():
    pool, graph = torch.cuda.MemPool(), torch.cuda.CUDAGraph()
    with torch.cuda.use_mem_pool(pool):
        x = torch.ones(4, device="cuda")
        assert pool.use_count() == 2
    with torch.cuda.graph(graph, pool.id):
        y = x + 1 + 1
    graph.replay()
    assert y.tolist() == [3] * 4


def try_operators_behind_a_kernel_that_waits_for_the_host():
    flag, x = torch.zeros(1, dtype=torch.int32).pin_memory(), torch.ones(4, device="cuda")
    ctypes.CDLL(os.environ["KERNELS"]).wait_for_host(ctypes.c_void_p(flag.data_ptr()))
    y = x.add_(1) * 2
    flag.numpy()[0] = 1
    assert y.tolist() == [4] * 4


def try_waiting_for_such_operators_with_pythons_lock():
    library, x = ctypes.PyDLL(os.environ["KERNELS"]), torch.ones(4, device="cuda")
    for polls in False, True:
        flag = torch.zeros(1, dtype=torch.int32).pin_memory()
        library.wait_for_host(ctypes.c_void_p(flag.data_ptr()))
        x.mul_(2)
        library.release_and_wait(ctypes.c_void_p(flag.data_ptr()), polls)
    assert x.tolist() == [4] * 4


def try_fused_attention_by_name():
    aten, (q, k, v) = torch.ops.aten, (numbers("cuda", 2, 2, n, 8).half().requires_grad_() for n in (4, 4, 4))
    calls = (
        lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        lambda: aten._scaled_dot_product_flash_attention(q, k, v, is_causal=True)[0],
        lambda: aten._scaled_dot_product_efficient_attention(q, k, v, None, True, is_causal=True)[0],
        lambda: aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, is_causal=True)[0],
    )
    wanted, *others = ((out := call(), torch.autograd.grad(out.square().sum(), (q, k, v))) for call in calls)
    assert_close(others, [wanted] * 3, atol=0.02, rtol=0.02)


def try_inference_with_padding_uses_nested_tensors():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    padding = torch.arange(4) >= torch.tensor([[4], [2]])
    with torch.no_grad():
        same_as_on_cpu(
            lambda device: model.to(device)(numbers(device, 2, 4, 8), src_key_padding_mask=padding.to(device))
        )


def try_quantized_tensors():
    same_as_on_cpu(
        lambda device: torch.quantize_per_tensor(numbers(device, 6), 0.1, 3, torch.qint8).relu().dequantize()
    )


def try_errors_leave_tensors_whole():
    x, y = torch.ones(2, 3, device="cuda"), torch.ones(2, 2, device="cuda")
    before = torch.cuda.memory_allocated()
    torch.cat([x, x]), y @ y
    for mistake in lambda: torch.cat([x + 1, y]), lambda: x @ (y + 1):
        with pytest.raises(RuntimeError, match="must match|cannot be multiplied"):
            mistake()
    assert x.is_cuda and x.sum().item() == 6 and torch.cuda.memory_allocated() <= before


def try_deterministic_algorithms():
    torch.use_deterministic_algorithms(True)
    try:
        for _ in range(3):
            same_as_on_cpu(lambda device: (numbers(device, 4, 4) @ numbers(device, 4, 4)).exp().sum(0))
    finally:
        torch.use_deterministic_algorithms(False)


def try_types_that_only_a_card_takes():
    x = numbers("cuda", 2, 2, 4, 4).half()
    for _ in range(2):
        assert_close(F.avg_pool3d(x, 2), F.avg_pool3d(x.float(), 2).half())
        assert_close(torch.arange(4, device="cuda").histc(2), torch.full((2,), 2, device="cuda"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of complex halves
        assert_close(torch.fft.irfft(torch.fft.rfft(x)), x, atol=1e-2, rtol=0)


def try_products_with_scales_for_rows_and_blocks():
    a, b = (torch.ones(256, 256, device="cuda").to(torch.float8_e4m3fn) for _ in range(2))
    rows, blocks = torch.arange(256.0, device="cuda")[:, None], torch.tensor([[1.0, 2], [3, 4]], device="cuda")
    by_row = torch._scaled_mm(a, b.T, rows, rows.T, out_dtype=torch.bfloat16)
    by_block = torch._scaled_mm(a, b.T, rows.repeat(1, 2), blocks, out_dtype=torch.float32)
    assert (by_row[2, 3].item(), by_block[2, 200].item()) == (6 * 256, 2 * 6 * 128)


def try_layer_norm_of_halves_has_wide_statistics():
    x, weight = (numbers("cuda", *shape).bfloat16().requires_grad_() for shape in [(3, 8), (8,)])
    for _ in range(2):
        out, mean, scale = torch.native_layer_norm(x, (8,), weight, None, 1e-5)
        assert (out.dtype, mean.dtype, scale.dtype) == (torch.bfloat16, torch.float32, torch.float32)
        wanted = F.layer_norm(x.float(), (8,), weight.float())
        assert_close(*(torch.autograd.grad(each.sum(), [x, weight]) for each in (out, wanted)))


def try_graph_of_indices_that_are_computed_in_it():
    table, lengths, graph = numbers("cuda", 5, 3), torch.tensor([3.0], device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        last = F.embedding(lengths.long() - 1, table)
    graph.replay()
    assert_close(last[0], table[2])


def try_memory_statistics_of_the_accelerator():
    held = torch.empty(100, device="cuda")
    torch.accelerator.empty_cache()
    torch.accelerator.reset_peak_memory_stats()
    assert torch.accelerator.max_memory_allocated() == torch.cuda.memory_allocated() >= held.nbytes


warnings.filterwarnings("ignore", "Sparse|The AccumulateGrad|The PyTorch API of nested|.*quantize")
run(globals(), 2)  # an operator's first call is served by Python, and later ones by C
