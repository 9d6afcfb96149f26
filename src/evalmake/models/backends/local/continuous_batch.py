"""Continuous batching: a sequence leaves the batch at the step that ends it, and the next prompt takes its row."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from evalmake.models.backends.local.kv_cache import KVCache
from evalmake.models.backends.local.runner import Indexes, ModelRunner, causal_mask, grouped_attention
from evalmake.models.backends.local.sequence import Sequence
from evalmake.models.tokens import Tokens, common_prefix_length

_ADMISSION_HEADROOM = 1.25
"""A sequence joins only with KV cache to spare. Otherwise it would be preempted and recomputed a few steps later."""


@dataclass(frozen=True)
class Prefill:
    """A prompt that takes a row. The keys and values of its first `cached` tokens are copied from `source_row`."""

    row: int
    source_row: int
    cached: int
    token_ids: Tokens


class ContinuousBatch:
    def __init__(self, runner: ModelRunner, max_batch_size: int) -> None:
        self._runner = runner
        self.max_batch_size = max_batch_size
        self.running: list[Sequence] = []
        """A sequence's index here is its row in the KV cache."""
        self._kv_cache = KVCache()
        self._cached_prompts: dict[int, Tokens] = {}
        """The prompt that each row starts with. It outlives its sequence, so the next prompts reuse a shared prefix."""

    def step(self, waiting: deque[Sequence]) -> list[Sequence]:
        """Give each running sequence one more token, admit what fits from `waiting`, and return the finished ones."""
        self._preempt(waiting)
        decoding = list(self.running)
        prefills = self._admit(waiting)
        self._grow_kv_cache(len(waiting))
        logits = self._forward(decoding, prefills)
        # Sample all before appending any, so that running out of memory leaves every sequence as it was.
        tokens = [sequence.sample(row) for sequence, row in zip(self.running, logits, strict=True)]
        for sequence, token in zip(self.running, tokens, strict=True):
            sequence.append(token)
        finished = [sequence for sequence in self.running if sequence.reply]
        for row, sequence in reversed(list(enumerate(self.running))):
            if sequence.reply:
                self._free_row(row)
            elif not self._runner.can_pack(len(sequence)):
                self._free_row(row)
                waiting.appendleft(sequence)
        return finished

    def _preempt(self, waiting: deque[Sequence]) -> None:
        """Put sequences back in the queue until the others fit the KV cache."""
        while len(self.running) > 1 and not self._fits(self.running):
            waiting.appendleft(self.running.pop())

    def _admit(self, waiting: deque[Sequence]) -> list[Prefill]:
        prefills = []
        batch_tokens = len(self.running)
        while waiting and self._runner.can_pack(len(waiting[0])):
            if self.running and (batch_tokens >= self._runner.max_batch_tokens or not self._has_row_for(waiting[0])):
                break
            prefill = self._assign_row(waiting.popleft())
            prefills.append(prefill)
            batch_tokens += len(prefill.token_ids) - prefill.cached
        return prefills

    def _assign_row(self, sequence: Sequence) -> Prefill:
        """Prefix caching: find the row that already holds the longest prefix of the prompt."""
        token_ids = sequence.token_ids()
        row = len(self.running)
        # The last token is always computed, because its logits are needed.
        matches = [
            (common_prefix_length(token_ids[:-1], prompt), source_row)
            for source_row, prompt in self._cached_prompts.items()
            if source_row <= row
        ]
        cached, source_row = max(matches, default=(0, row))
        self.running.append(sequence)
        self._cached_prompts[row] = token_ids
        return Prefill(row, source_row, cached, token_ids)

    def _forward(self, decoding: list[Sequence], prefills: list[Prefill]) -> Tensor:
        """The logits of the next token, for each row."""
        decode_positions = np.array([len(sequence) - 1 for sequence in decoding], np.int64)
        tokens = [np.array(sequence.output_ids[-1:], np.int32) for sequence in decoding]
        positions = [decode_positions]
        for prefill in prefills:
            tokens.append(prefill.token_ids[prefill.cached :])
            positions.append(np.arange(prefill.cached, len(prefill.token_ids)))
        last_indexes = np.cumsum([len(part) for part in tokens]) - 1
        attention = _StepAttention(self._kv_cache, decode_positions, prefills, self._runner.query_block_size)
        return self._runner.forward_packed(np.concatenate(tokens), np.concatenate(positions), attention, last_indexes)

    def _free_row(self, row: int) -> None:
        """Move the last row into the gap, so that a step never computes an idle row."""
        last = self.running.pop()
        last_row = len(self.running)
        if row < last_row:
            self.running[row] = last
            self._cached_prompts[row] = self._cached_prompts[last_row]
            self._kv_cache.copy_row(last_row, row, len(last))

    def _has_row_for(self, sequence: Sequence) -> bool:
        return len(self.running) < self.max_batch_size and self._fits([*self.running, sequence], _ADMISSION_HEADROOM)

    def _fits(self, sequences: list[Sequence], headroom: float = 1) -> bool:
        tokens = len(sequences) * _columns_for(sequences) * headroom
        return tokens * self._runner.kv_bytes_per_token <= self._runner.kv_cache_bytes

    def _grow_kv_cache(self, waiting_count: int) -> None:
        cache = self._kv_cache
        if len(self.running) <= cache.rows and max(map(len, self.running)) <= cache.columns:
            return
        cache.columns = _columns_for(self.running)
        affordable = self._runner.kv_cache_bytes // (cache.columns * self._runner.kv_bytes_per_token)
        useful = min(self.max_batch_size, len(self.running) + waiting_count)
        cache.rows = max(len(self.running), min(affordable, useful))
        self._cached_prompts = {
            row: prompt[: cache.columns] for row, prompt in self._cached_prompts.items() if row < cache.rows
        }


def _columns_for(sequences: list[Sequence]) -> int:
    """A row length that lets the longest sequence grow for a while."""
    longest = max(map(len, sequences))
    return longest + 32 + longest // 8


class _StepAttention:
    """The attention of one step. Its tokens are one for each decoding row, and then those of the prefills."""

    def __init__(self, kv_cache: KVCache, decode_positions: Indexes, prefills: list[Prefill], block_size: int) -> None:
        self._kv_cache = kv_cache
        self._decode_positions = decode_positions
        self._prefills = prefills
        self._block_size = block_size
        self._decode_inputs: dict[tuple[int, torch.device], tuple[Tensor, Tensor, Tensor]] = {}
        """The rows, positions and mask. Layers with the same sliding window and device share them."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int) -> Tensor:
        keys, values = self._kv_cache.layer(layer, key, value)
        outputs = []
        offset = len(self._decode_positions)
        if offset:
            rows, positions, mask = self._inputs_for_decode(window, query)
            keys[rows, :, positions] = key[:offset]
            values[rows, :, positions] = value[:offset]
            outputs.append(_decode_attention(query[:offset], keys, values, mask, scale))
        for prefill in self._prefills:
            if prefill.source_row != prefill.row:
                for cache in (keys, values):
                    cache[prefill.row, :, : prefill.cached] = cache[prefill.source_row, :, : prefill.cached]
            row_keys = keys[prefill.row].transpose(0, 1)
            row_values = values[prefill.row].transpose(0, 1)
            for begin in range(prefill.cached, len(prefill.token_ids), self._block_size):
                end = min(begin + self._block_size, len(prefill.token_ids))
                block = slice(offset, offset + end - begin)
                offset = block.stop
                row_keys[begin:end] = key[block]
                row_values[begin:end] = value[block]
                mask = _prefill_mask(begin, end, window, query)
                outputs.append(grouped_attention(query[block], row_keys[:end], row_values[:end], mask, scale))
        return torch.cat(outputs)

    def _inputs_for_decode(self, window: int, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        kind = (window, like.device)
        if kind not in self._decode_inputs:
            positions = self._decode_positions
            distances = positions[:, None] - np.arange(positions.max() + 1)
            mask = causal_mask(distances, window, like)[:, None, None]
            rows = torch.arange(len(positions)).to(like.device)
            self._decode_inputs[kind] = rows, torch.tensor(positions).to(like.device), mask
        return self._decode_inputs[kind]


def _decode_attention(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """The query heads that share a KV head are passed as one sequence of queries, so the cache is read only once."""
    groups = torch.unflatten(query, 1, (keys.shape[1], -1))
    used = np.s_[: len(query), :, : mask.shape[-1]]
    output = torch.nn.functional.scaled_dot_product_attention(groups, keys[used], values[used], mask, scale=scale)
    return output.flatten(1, 2)


def _prefill_mask(begin: int, end: int, window: int, like: Tensor) -> Tensor:
    """The causal mask of the queries at positions `begin` to `end`, over the keys from 0 to `end`."""
    hidden = like.new_full((end - begin, end), -torch.inf)
    if window:
        return hidden.triu(begin + 1) + hidden.tril(begin - window)
    return hidden.triu_(begin + 1)
