"""Picking the next token of a whole batch from its logits: penalties, temperature, top-k, top-p and min-p."""

import hashlib
import math
from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evalmake.models.backends.local.params import SamplingParams
from evalmake.models.backends.local.sequence import Sequence

_GREEDY_BELOW = 1e-30
"""A lower temperature counts as 0, because float32 cannot divide by it."""
_NOT_FINITE = -1
"""Stands in for the token of a row whose logits are not finite."""


def sample(logits: Tensor, sequences: list[Sequence]) -> list[int]:
    """The next token of each sequence. A token's draw depends on its seed and position, and never on the batch.

    The device is read only once, at the end, because each read waits for all the work that is queued on a GPU.
    """
    rows_by_params = defaultdict(list)
    for row, sequence in enumerate(sequences):
        rows_by_params[sequence.params.for_sampler()].append(row)
    picked = logits.new_empty(len(sequences), dtype=torch.long)
    for rows in rows_by_params.values():
        index = slice(None) if len(rows) == len(sequences) else torch.tensor(rows, device=logits.device)
        picked[index] = _sample_alike(logits[index], [sequences[row] for row in rows])
    tokens: list[int] = picked.tolist()
    if _NOT_FINITE in tokens:
        raise FloatingPointError
    return tokens


def _sample_alike(logits: Tensor, sequences: list[Sequence]) -> Tensor:
    """The tokens of sequences that have the same sampling parameters."""
    params = sequences[0].params
    logits = _apply_penalties(logits, params, sequences)
    highest, tokens = logits.max(-1)
    if params.temperature >= _GREEDY_BELOW and params.top_k != 1:
        weights = (logits - highest.float()[:, None]).div_(params.temperature).exp_()
        tokens = _draw(_apply_filters(weights, params), sequences)
    return tokens.where(highest.isfinite(), _NOT_FINITE)


def _apply_penalties(logits: Tensor, params: SamplingParams, sequences: list[Sequence]) -> Tensor:
    """The repetition penalty counts the prompt too. The presence and frequency penalties count only the output."""
    if (factor := params.repetition_penalty) != 1:
        logits = logits.float()
        seen = _count_tokens([sequence.token_ids() for sequence in sequences], logits) > 0
        penalized = torch.where(logits > 0, logits / factor, logits * factor)
        logits = torch.where(seen, penalized, logits)
    if params.presence_penalty or params.frequency_penalty:
        counts = _count_tokens([np.array(sequence.output_ids, np.int32) for sequence in sequences], logits)
        logits = logits - params.presence_penalty * counts.sign() - params.frequency_penalty * counts
    return logits


def _count_tokens(rows: list[NDArray[np.int32]], logits: Tensor) -> Tensor:
    """How often each token of the vocabulary occurs in each row."""
    cells = np.concatenate([row.astype(np.int64) + number * logits.shape[1] for number, row in enumerate(rows)])
    counts = logits.new_zeros(logits.numel(), dtype=torch.float32)
    counts.index_add_(0, torch.from_numpy(cells).to(logits.device), counts.new_ones(len(cells)))
    return counts.view(logits.shape)


def _apply_filters(weights: Tensor, params: SamplingParams) -> Tensor:
    """Zero the weights that top-k, then top-p and min-p drop. A row's highest weight is 1. Equal weights fare alike."""
    if 0 < params.top_k < weights.shape[1]:
        ranked = weights.topk(params.top_k).values.flip(-1)
    elif params.top_p < 1:
        ranked = _sorted(weights)
    else:
        return weights.masked_fill_(weights < params.min_p, 0) if params.min_p else weights
    # `ranked` begins with the least likely token. Top-p drops those that together hold at most 1 - p of the weight.
    sums = ranked.cumsum(-1)
    dropped = (sums[:, :-1] <= (1 - params.top_p) * sums[:, -1:]).sum(-1, keepdim=True)
    lowest_kept = ranked.gather(-1, dropped).clamp(min=params.min_p)
    return weights.masked_fill_(weights < lowest_kept, 0)


def _sorted(weights: Tensor) -> Tensor:
    if weights.is_cpu:
        return torch.from_numpy(np.sort(weights))  # NumPy sorts with SIMD, and is over 20 times as fast as torch.
    return weights.sort().values


def _draw(weights: Tensor, sequences: list[Sequence]) -> Tensor:
    """Gumbel-max sampling. Unlike a search in cumulative sums, it seldom changes its result with a rounding error.

    It picks a block of the vocabulary, and then a token in that block. So it needs only a few hundred random numbers.
    """
    rows, vocabulary = weights.shape
    width = math.isqrt(vocabulary) + 1
    blocks = torch.nn.functional.pad(weights, (0, width * width - vocabulary)).view(rows, width, width)
    noise = torch.from_numpy(_exponential_noise(sequences, 2 * width)).to(weights.device)
    block = (blocks.sum(-1) / noise[:, :width]).argmax(-1)
    in_block = blocks[torch.arange(rows, device=weights.device), block]
    return block * width + (in_block / noise[:, width:]).argmax(-1)


def _exponential_noise(sequences: list[Sequence], count: int) -> NDArray[np.float32]:
    """`count` numbers for each sequence. They come from a hash, so they are the same on every device."""
    seeds = [f"{sequence.seed} {len(sequence.output_ids)}".encode() for sequence in sequences]
    bits = np.frombuffer(b"".join(hashlib.shake_128(seed).digest(4 * count) for seed in seeds), "<u4")
    uniform = (bits.reshape(len(sequences), count) + 0.5) / 2**32
    noise: NDArray[np.float32] = -np.log(uniform).astype(np.float32)
    return noise
