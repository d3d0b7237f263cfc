"""CPU forms of the fused attention operators, for programs and compiled models that call one by name."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

LOGSUMEXP_ALIGNMENT = 32  # of the memory-efficient operator's rows


class Attention:
    """Tensors are (batch, heads, positions, features). Keys and values may have fewer heads than queries."""

    def __init__(self, given: dict[str, Any], seed: int, aligns_last: bool) -> None:
        self.given, bias = given, given.get("attn_bias")
        self.query, key, value = (given[name].float() for name in ("query", "key", "value"))
        self.group = self.query.size(1) // key.size(1)
        self.key, self.value = key.repeat_interleave(self.group, 1), value.repeat_interleave(self.group, 1)
        self.scale = self.query.size(-1) ** -0.5 if given.get("scale") is None else given["scale"]
        scores = self.query @ self.key.mT * self.scale + (0 if bias is None else bias)
        if given.get("is_causal"):
            last = scores.size(-1) - scores.size(-2) if aligns_last else 0
            scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(last + 1), -torch.inf)
        self.logsumexp = scores.logsumexp(-1)
        self.weights = scores.softmax(-1).masked_fill(self.logsumexp.isneginf().unsqueeze(-1), 0)
        self.kept: Tensor | float = 1.0
        if dropped := given.get("dropout_p"):
            noise = torch.rand(scores.shape, generator=torch.Generator("cpu").manual_seed(seed), device="cpu")
            self.kept = (noise >= dropped) / (1 - dropped) if dropped < 1 else 0.0

    def like(self, name: str, values: Tensor) -> Tensor:
        """With the type of that argument, and heads inside positions in memory, as a card gives them."""
        return values.to(self.given[name].dtype).transpose(1, 2).contiguous().transpose(1, 2)

    def output(self) -> Tensor:
        return self.like("query", (self.weights * self.kept) @ self.value)

    def gradients(self, outer: Tensor) -> tuple[Tensor, ...]:
        """Of the query, key, value and bias."""
        inner = outer.float() @ self.value.mT * self.kept
        scores = self.weights * (inner - (inner * self.weights).sum(-1, keepdim=True))
        key, value = scores.mT @ self.query * self.scale, (self.weights * self.kept).mT @ outer.float()
        key, value = (each.unflatten(1, (-1, self.group)).sum(2) for each in (key, value))
        return (
            self.like("query", scores @ self.key * self.scale),
            self.like("key", key),
            self.like("value", value),
            scores,
        )


def new_seed() -> Tensor:
    return torch.randint(1 << 62, (), device="cpu")


def flash_or_cudnn(is_flash: bool) -> Callable[..., Any]:
    def form(**given: Any) -> Any:
        seed, query = new_seed(), given["query"]
        attention = Attention(given, int(seed), is_flash)
        logsumexp = attention.logsumexp if is_flash else attention.logsumexp.unsqueeze(-1)
        state = seed.repeat(2).to(torch.uint64) if is_flash else seed
        lengths = query.size(2), given["key"].size(2)
        return (
            attention.output(),
            logsumexp,
            None,
            None,
            *lengths,
            state,
            torch.zeros_like(state.flatten()[0]),
            query.new_empty(0),
        )

    return form


def efficient(**given: Any) -> Any:
    attention = Attention(given, int(seed := new_seed()), False)
    rows = attention.logsumexp if given["compute_log_sumexp"] else attention.logsumexp[..., :0]
    padded = torch.nn.functional.pad(rows, (0, -rows.size(-1) % LOGSUMEXP_ALIGNMENT), value=torch.inf)
    return attention.output(), padded, seed, torch.zeros_like(seed)


def backward(is_flash: bool) -> Callable[..., Any]:
    def form(**given: Any) -> Any:
        seed = int(given["philox_seed"].flatten()[0]) if given["dropout_p"] else 0
        *gradients, scores = Attention(given, seed, is_flash).gradients(given.get("grad_out", given.get("grad_out_")))
        if "grad_input_mask" not in given:
            return tuple(gradients)
        bias = given["attn_bias"] if given["grad_input_mask"][3] else None
        return *gradients, None if bias is None else scores.sum_to_size(bias.shape).to(bias.dtype)

    return form


FORMS = {
    "aten::_scaled_dot_product_flash_attention": flash_or_cudnn(True),
    "aten::_scaled_dot_product_cudnn_attention": flash_or_cudnn(False),
    "aten::_scaled_dot_product_efficient_attention": efficient,
    "aten::_scaled_dot_product_flash_attention_backward": backward(True),
    "aten::_scaled_dot_product_cudnn_attention_backward": backward(False),
    "aten::_scaled_dot_product_efficient_attention_backward": backward(False),
}
