"""Tries the fast paths on a few tokens. A model uses one only if it gives the logits of a plain forward pass."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evalmake.errors import describe
from evalmake.models.backends.local.layers import is_quantized
from evalmake.models.backends.local.prefix_tree import PrefixTree
from evalmake.models.backends.local.runner import Indexes, ModelRunner
from evalmake.models.base import Stop
from evalmake.models.tokens import Tokens


@torch.inference_mode()
def probe(runner: ModelRunner, tokenizer: Any) -> None:
    """Set the runner's `max_packed_length` and `supports_left_padding`."""
    tokens = np.array(tokenizer.encode("The cat sat on a mat, and her dog lay by the door."), np.int32)
    # The two rows share their first two tokens. So expected[0] and expected[2] are the logits of the same prefix.
    rows = [tokens[:7], np.concatenate([tokens[:2], tokens[6:9]])]
    wanted: list[Indexes] = [np.array([1, 6]), np.array([1, 2, 4])]
    expected = runner.forward_padded(rows, wanted)
    if not expected.amax(-1).isfinite().all():
        raise FloatingPointError
    if not _agree(runner, expected[0], expected[2]):
        raise Stop("its tokens attend to later tokens, so it is not a causal language model.")
    try:
        _probe_packing(runner, rows, wanted, expected)
    except Exception as error:
        print(f"This model cannot use prefix caching, so it runs more slowly ({describe(error)}).", flush=True)
    if runner.max_packed_length < sys.maxsize:
        _probe_left_padding(runner, rows, expected[[1, 4]])


def _probe_packing(runner: ModelRunner, rows: list[Tokens], wanted: list[Indexes], expected: Tensor) -> None:
    if not runner.model.is_backend_compatible():
        raise NotImplementedError("its attention cannot be replaced, or it has none")
    tree = PrefixTree(runner, rows)
    nodes = np.concatenate([path[indexes] for path, indexes in zip(tree.paths, wanted, strict=True)])
    distinct = [0, 1, 3, 4]
    if not _agree(runner, tree.forward(0, tree.size, nodes[distinct]), expected[distinct]):
        raise NotImplementedError("packed sequences gave different logits")
    runner.max_packed_length = _max_packed_length(runner)
    if len(runner.sliding_windows) > runner.config.num_hidden_layers:
        runner.last_mlp = None  # Its layers run in a loop, so the last one's output may be read again.


def _probe_left_padding(runner: ModelRunner, rows: list[Tokens], expected_last_logits: Tensor) -> None:
    def compare(_: Tensor, logits: Tensor) -> Tensor:
        runner.supports_left_padding = _agree(runner, logits, expected_last_logits)
        return logits

    with suppress(Exception):  # If this fails, prompts are run one at a time, and any error is reported then.
        runner.generate_padded(rows, 1, logits_processor=[compare])


def _max_packed_length(runner: ModelRunner) -> int:
    """The limits that show only in long sequences, read from the model's config."""
    config = runner.config
    layer_types = set(getattr(config, "layer_types", None) or ())
    if unsupported := layer_types - {"full_attention", "sliding_attention", "chunked_attention"}:
        raise NotImplementedError(f"it has layers of kind {', '.join(unsupported)}")
    if len(runner.sliding_windows) < config.num_hidden_layers:
        raise NotImplementedError("some of its layers have no attention")
    if getattr(config, "attn_temperature_tuning", False):
        raise NotImplementedError("it uses a token's index in the batch as its position")
    limits = [getattr(config, "attention_chunk_size", None)]
    if not any(runner.sliding_windows) and (not layer_types or "sliding_attention" in layer_types):
        limits.append(getattr(config, "sliding_window", None))  # The model applies it with its own mask.
    if runner.uses_longrope:
        limits.append(config.rope_parameters["original_max_position_embeddings"])
    return min(filter(None, limits), default=sys.maxsize)


def _agree(runner: ModelRunner, got: Tensor, expected: Tensor) -> bool:
    got, expected = (logits.float().clamp(-1e4).log_softmax(-1).cpu() for logits in (got, expected))
    tolerance = 1e-3 if runner.model.dtype == torch.float32 and not is_quantized(runner.model) else 0.15
    return bool((got - expected).norm() <= tolerance * (expected - expected.mean()).norm())
