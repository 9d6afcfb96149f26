"""What an architecture allows, found by trying it on a few tokens. A fast path is used only if its numbers agree."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evalmake.errors import describe
from evalmake.models.backends.local.generate import generate
from evalmake.models.backends.local.prefix_tree import PrefixTree
from evalmake.models.backends.local.runner import Indexes, ModelRunner
from evalmake.models.base import Stop


@torch.inference_mode()
def probe(network: ModelRunner, tokenizer: Any) -> None:
    """Sets the network's `reach` and `pads`."""
    tokens = np.array(tokenizer.encode("The cat sat on a mat, and her dog lay by the door."), np.int32)
    rows = [tokens[:7], np.concatenate([tokens[:2], tokens[6:9]])]
    wanted: list[Indexes] = [np.array([1, 6]), np.array([1, 2, 4])]
    expected = network.padded(rows, wanted)
    if not expected.amax(-1).isfinite().all():
        raise FloatingPointError
    if not _agree(network, expected[0], expected[2]):
        raise Stop("its tokens see the ones after them, so it is not a causal language model.")
    try:
        if not network.model.is_backend_compatible():
            raise NotImplementedError("it has an attention of its own, or none")
        tree = PrefixTree(network, rows)
        nodes = np.concatenate([path[places] for path, places in zip(tree.paths, wanted, strict=True)])
        if not _agree(network, tree.compute(0, tree.size, np.delete(nodes, 2)), expected[[0, 1, 3, 4]]):
            raise NotImplementedError("packed sequences gave other numbers")
        network.reach = _reach(network)
        if len(network.windows) > network.config.num_hidden_layers:
            network.last_mlp = None  # Its layers run in a loop, so the last one's output may be read again.
    except Exception as error:
        print(f"This model shares no prefixes, and is slower for it ({describe(error)}).", flush=True)
    if network.reach < sys.maxsize:

        def compare(_: Tensor, logits: Tensor) -> Tensor:
            network.pads = _agree(network, logits, expected[[1, 4]])
            return logits

        with suppress(Exception):  # Then prompts go one at a time, and an error in that is reported.
            generate(network, rows, 1, logits_processor=[compare])


def _reach(network: ModelRunner) -> int:
    """Limits that a few tokens cannot show."""
    config = network.config
    kinds = set(getattr(config, "layer_types", None) or ())
    if others := kinds - {"full_attention", "sliding_attention", "chunked_attention"}:
        raise NotImplementedError(f"it has layers of kind {', '.join(others)}")
    if len(network.windows) < config.num_hidden_layers:
        raise NotImplementedError("some of its layers have no attention")
    if getattr(config, "attn_temperature_tuning", False):
        raise NotImplementedError("it takes a token's place in the pass for its position")
    limits = [getattr(config, "attention_chunk_size", None)]
    if not any(network.windows) and (not kinds or "sliding_attention" in kinds):
        limits.append(getattr(config, "sliding_window", None))  # The model applies it through a mask of its own.
    if network.length_matters:
        limits.append(config.rope_parameters["original_max_position_embeddings"])
    return min(filter(None, limits), default=sys.maxsize)


def _agree(network: ModelRunner, got: Tensor, expected: Tensor) -> bool:
    got, expected = (logits.float().clamp(-1e4).log_softmax(-1).cpu() for logits in (got, expected))
    tolerance = 1e-3 if network.model.dtype == torch.float32 else 0.15
    return bool((got - expected).norm() <= tolerance * (expected - expected.mean()).norm())
