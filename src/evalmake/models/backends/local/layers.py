"""Faster CPU versions of some layers. They compute the same values."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

_TILE = 384
"""The outputs that each thread computes in one tile of the output layer."""
_FEW_TOKENS = 64


def speed_up(model: Any) -> None:
    if model.device.type != "cpu":
        return
    head = model.get_output_embeddings()
    for module in model.modules():
        if type(module).__name__ == "NewGELUActivation":
            module.forward = _gelu
        elif type(module) is torch.nn.Linear and module.weight.dtype == torch.float32:
            forward = partial(_tiled if module is head else _linear, module.weight, module.bias)
            module.forward = forward  # type: ignore[method-assign]


def _gelu(x: Tensor) -> Tensor:
    """GPT-2's activation, with (1 + tanh z) / 2 written as sigmoid 2z."""
    slope = math.sqrt(8 / math.pi)
    return torch.addcmul(x.new_full((), slope), x, x, value=0.044715 * slope).mul_(x).sigmoid_().mul_(x)


def _linear(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    """With few tokens, as in decoding, MKL leaves threads idle. A batched matmul gives each thread a part."""
    outputs, inputs = weight.shape
    parts = math.gcd(outputs, torch.get_num_threads())
    if parts == 1 or not 0 < x.numel() <= _FEW_TOKENS * inputs:
        return torch.nn.functional.linear(x, weight, bias)
    products = torch.bmm(x.reshape(1, -1, inputs).expand(parts, -1, -1), weight.reshape(parts, -1, inputs).mT)
    output = products.transpose(0, 1).reshape(*x.shape[:-1], outputs)
    return output if bias is None else output.add_(bias)


def _tiled(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    """The output layer in tiles. One matmul over the vocabulary overflows the CPU's cache, and is a third slower."""
    output = x.new_empty(*x.shape[:-1], len(weight))
    width = _TILE * torch.get_num_threads()
    for begin in range(0, len(weight), width):
        tile = slice(begin, begin + width)
        output[..., tile] = _linear(weight[tile], None if bias is None else bias[tile], x)
    return output
