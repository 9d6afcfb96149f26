"""Faster versions of some layers. They compute the same values."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

_LLAMA_NORMS = {
    f"{family}RMSNorm"
    for family in ("Granite", "Llama", "Mistral", "Mixtral", "Phi3", "Qwen2", "Qwen3", "Qwen3Moe", "SmolLM3")
}
"""The classes of transformers that normalise in float32, round, and then multiply by their weight."""


def speed_up(model: Any) -> None:
    # A quantised model's layers may look plain, and yet do more than a matmul.
    use_onednn = model.device.type == "cpu" and _has_onednn() and not is_quantized(model)
    for module in model.modules():
        kind = type(module)
        if "forward" in vars(module) or not kind.__module__.startswith(("torch.", "transformers.")):
            continue  # Other code is in charge of this layer, as when accelerate spreads a model over GPUs.
        if kind.__name__ in _LLAMA_NORMS:
            module.forward = partial(_rms_norm, module.weight, module.variance_epsilon)
        elif kind.__name__ == "NewGELUActivation" and model.device.type == "cpu":
            module.forward = _gelu
        elif use_onednn and kind in (torch.nn.Linear, Conv1D) and _is_plain_float32(module.weight):
            weight = module.weight.T if kind is Conv1D else module.weight
            module.forward = partial(_onednn_linear, weight, module.bias)


def is_quantized(model: Any) -> bool:
    return getattr(model.config, "quantization_config", None) is not None


def _is_plain_float32(weight: Tensor) -> bool:
    return type(weight) is torch.nn.Parameter and weight.dtype == torch.float32


def _rms_norm(weight: Tensor, epsilon: float, x: Tensor) -> Tensor:
    """On a GPU this is two kernels, where transformers runs eight."""
    return weight * torch.nn.functional.rms_norm(x, x.shape[-1:], eps=epsilon)


def _gelu(x: Tensor) -> Tensor:
    """GPT-2's activation, with (1 + tanh z) / 2 written as sigmoid 2z."""
    slope = math.sqrt(8 / math.pi)
    return torch.addcmul(x.new_full((), slope), x, x, value=0.044715 * slope).mul_(x).sigmoid_().mul_(x)


def _has_onednn() -> bool:
    """Whether this is an x86 build of torch, which has both MKL and oneDNN."""
    return bool(torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]


def _onednn_linear(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    """The operator that `torch.compile` uses. By default torch calls MKL, which is half as fast on AMD processors."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return output
