"""Picking the next token from logits: penalties, temperature, top-k, top-p and min-p."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor

from evalmake.files import digest
from evalmake.models.backends.local.params import SamplingParams
from evalmake.models.tokens import Tokens

_GREEDY_BELOW = 1e-30
"""A lower temperature counts as 0, because float32 cannot divide by it."""


def sample(logits: Tensor, params: SamplingParams, seed: str, prompt_ids: Tokens, output_ids: list[int]) -> int:
    """The next token. It depends on the seed and the position in the reply, and never on the rest of the batch."""
    logits = _apply_penalties(logits.float(), params, prompt_ids, output_ids)
    best = logits.max(0)
    if not best.values.isfinite():
        raise FloatingPointError
    if params.temperature < _GREEDY_BELOW:
        return int(best.indices)
    probs = ((logits - best.values) / params.temperature).softmax(0)
    rng = torch.Generator(logits.device).manual_seed(int(digest(seed, len(output_ids))[:15], 16))
    # Gumbel-max sampling. Unlike a search in cumulative sums, it seldom changes its result with a rounding error.
    scores = probs / -torch.rand(len(probs), generator=rng, device=logits.device).log_()
    while True:
        token = int(scores.argmax())
        more_likely = probs > probs[token]
        if token == best.indices or not more_likely.any() or _passes_filters(params, probs, token, more_likely):
            return token
        # A filter that drops this token drops all less likely ones too.
        scores = scores.where(more_likely, -1)


def _passes_filters(params: SamplingParams, probs: Tensor, token: int, more_likely: Tensor) -> bool:
    """Whether top-k, then top-p and min-p keep this token. Testing one token avoids sorting the vocabulary."""
    if 0 < params.top_k <= more_likely.sum():
        return False
    if probs[token] < params.min_p * probs.max():
        return False
    if params.top_p == 1:
        return True
    total = probs.topk(params.top_k).values.sum() if 0 < params.top_k < len(probs) else 1
    return bool(probs.where(more_likely, 0).sum() < params.top_p * total)


def _apply_penalties(logits: Tensor, params: SamplingParams, prompt_ids: Tokens, output_ids: list[int]) -> Tensor:
    """The repetition penalty counts the prompt too. The presence and frequency penalties count only the output."""
    if (factor := params.repetition_penalty) != 1:
        seen = torch.as_tensor(
            np.union1d(prompt_ids, np.array(output_ids, np.int32)), dtype=torch.long, device=logits.device
        )
        penalized = torch.where(logits[seen] > 0, logits[seen] / factor, logits[seen] * factor)
        logits = logits.index_put((seen,), penalized)
    if output_ids and (params.presence_penalty or params.frequency_penalty):
        seen, counts = torch.tensor(list(Counter(output_ids).items()), device=logits.device).T
        penalties = params.presence_penalty + params.frequency_penalty * counts.float()
        logits = logits.index_add(0, seen, penalties, alpha=-1)
    return logits
