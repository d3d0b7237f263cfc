"""CPU forms for operators that common layers call only on a card, or with types that only a card takes.

Parameters have the names of the schemas. A workspace is read only by the matching backward form here.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import attention

aten = torch.ops.aten
Form = Callable[..., Any]
SCALED_BLOCK = 128


def softmax(operator: Form) -> Form:
    return lambda self, dim, half_to_float: operator(self.float() if half_to_float else self, dim, False)


def softmax_backward(operator: Form) -> Form:
    return lambda grad_output, output, dim, input_dtype: operator(grad_output, output, dim, output.dtype).to(
        input_dtype
    )


def product(operator: Form) -> Form:
    def form(out_dtype: torch.dtype, **rest: Any) -> Any:
        return operator(**{name: each.to(out_dtype) if torch.is_tensor(each) else each for name, each in rest.items()})

    return form


def biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def lstm_cell(
    input_gates: Tensor, hidden_gates: Tensor, cx: Tensor, input_bias: Tensor | None = None, hidden_bias: Any = None
) -> tuple[Tensor, ...]:
    i, f, g, o = (biased(input_gates, input_bias) + biased(hidden_gates, hidden_bias)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    cy = f * cx + i * g
    return o * cy.tanh(), cy, torch.cat([i, f, g, o], 1)


def lstm_cell_backward(
    grad_hy: Tensor | None, grad_cy: Tensor | None, cx: Tensor, cy: Tensor, workspace: Tensor, has_bias: bool
) -> tuple[Tensor | None, ...]:
    (i, f, g, o), squashed = workspace.chunk(4, 1), cy.tanh()
    dh = torch.zeros_like(cy) if grad_hy is None else grad_hy
    dc = biased(dh * o * (1 - squashed**2), grad_cy)
    gates = torch.cat(
        [dc * g * i * (1 - i), dc * cx * f * (1 - f), dc * i * (1 - g**2), dh * squashed * o * (1 - o)], 1
    )
    return gates, dc * f, gates.sum(0) if has_bias else None


def gru_cell(
    input_gates: Tensor, hidden_gates: Tensor, hx: Tensor, input_bias: Tensor | None = None, hidden_bias: Any = None
) -> tuple[Tensor, ...]:
    (ir, iz, ic), (hr, hz, hc) = (
        biased(input_gates, input_bias).chunk(3, 1),
        biased(hidden_gates, hidden_bias).chunk(3, 1),
    )
    r, z = (ir + hr).sigmoid(), (iz + hz).sigmoid()
    c = (ic + r * hc).tanh()
    return c + z * (hx - c), torch.cat([r, z, c, hx, hc], 1)


def gru_cell_backward(grad_hy: Tensor, workspace: Tensor, has_bias: bool) -> tuple[Tensor | None, ...]:
    r, z, c, hx, hc = workspace.chunk(5, 1)
    dc, dz = grad_hy * (1 - z) * (1 - c**2), grad_hy * (hx - c) * z * (1 - z)
    dr = dc * hc * r * (1 - r)
    inputs, hidden = torch.cat([dr, dz, dc], 1), torch.cat([dr, dz, dc * r], 1)
    return inputs, hidden, grad_hy * z, *(gates.sum(0) if has_bias else None for gates in (inputs, hidden))


def rms_norm_backward(
    grad_out: Tensor, input: Tensor, normalized_shape: list[int], rstd: Tensor, weight: Any, output_mask: list[bool]
) -> tuple[Tensor | None, ...]:
    inner = tuple(range(-len(normalized_shape), 0))
    normal, scaled = input * rstd, grad_out.to(rstd.dtype) * (1 if weight is None else weight)
    grad_input = (scaled - normal * (scaled * normal).mean(inner, keepdim=True)) * rstd
    wants_weight = output_mask[1] and weight is not None
    grad_weight = (grad_out * normal).sum_to_size(normalized_shape).to(weight.dtype) if wants_weight else None
    return grad_input.to(input.dtype) if output_mask[0] else None, grad_weight


def scaled(matrix: Tensor, scale: Tensor) -> Tensor:
    """There is a scale for the whole, for each row or column, or for each block of 128."""
    for axis, count in enumerate(matrix.shape if scale.dim() == 2 else ()):
        if scale.size(axis) not in (1, count):
            scale = scale.repeat_interleave(SCALED_BLOCK, axis).narrow(axis, 0, count)
    return matrix.float() * scale


def scaled_product(
    self: Tensor, mat2: Tensor, scale_a: Tensor, scale_b: Tensor, bias: Any = None, out_dtype: Any = None, **rest: Any
) -> Any:
    if scale_a.dtype != torch.float32 or scale_a.numel() == scale_b.numel() == 1:
        return aten._scaled_mm(self, mat2, scale_a, scale_b, bias, out_dtype=out_dtype, **rest)
    return biased(scaled(self, scale_a) @ scaled(mat2, scale_b), bias).to(out_dtype or self.dtype)


def histogram(self: Tensor, **rest: Any) -> Any:
    return aten.histc(self if self.is_floating_point() else self.double(), **rest).to(self.dtype)


CPU_FORMS: dict[str, Form] = {
    **attention.FORMS,
    "aten::_softmax": softmax(aten._softmax),
    "aten::_log_softmax": softmax(aten._log_softmax),
    "aten::_softmax_backward_data": softmax_backward(aten._softmax_backward_data),
    "aten::_log_softmax_backward_data": softmax_backward(aten._log_softmax_backward_data),
    **{f"aten::{name}.dtype": product(getattr(aten, name).default) for name in ("mm", "bmm", "addmm", "baddbmm")},
    "aten::_scaled_mm": scaled_product,
    "aten::histc": histogram,
    "aten::_thnn_fused_lstm_cell": lstm_cell,
    "aten::_thnn_fused_lstm_cell_backward_impl": lstm_cell_backward,
    "aten::_thnn_fused_gru_cell": gru_cell,
    "aten::_thnn_fused_gru_cell_backward": gru_cell_backward,
    "aten::_fused_rms_norm_backward": rms_norm_backward,
}
