"""Continuous batching: a sequence leaves the batch at the step that ends it, and the next prompt takes its row."""

from collections import deque

import numpy as np
from torch import Tensor

from evalmake.models.backends.local import sampler
from evalmake.models.backends.local.kv_cache import KVCache
from evalmake.models.backends.local.runner import ModelRunner
from evalmake.models.backends.local.sequence import Sequence
from evalmake.models.backends.local.step_attention import Prefill, StepAttention, aligned

_ADMISSION_HEADROOM = 1.1
"""A sequence joins only with KV cache to spare. Otherwise it would be preempted and recomputed a few steps later."""


class ContinuousBatch:
    def __init__(self, runner: ModelRunner, max_batch_size: int) -> None:
        self._runner = runner
        self.max_batch_size = max_batch_size
        self.running: list[Sequence] = []
        """A sequence's index here is its row in the KV cache."""
        self._kv_cache = KVCache()

    def step(self, waiting: deque[Sequence]) -> list[Sequence]:
        """Give each running sequence one more token, admit what fits from `waiting`, and return the finished ones."""
        if max(map(len, self.running), default=0) > self._kv_cache.columns:
            self._preempt(waiting)
            self._resize_kv_cache(waiting)
        decoding = list(self.running)
        prefills = self._admit(waiting)
        tokens = sampler.sample(self._forward(decoding, prefills), self.running)
        for sequence, token in zip(self.running, tokens, strict=True):
            sequence.append(token)
        finished = [sequence for sequence in self.running if sequence.reply]
        unpackable = [it for it in self.running if not it.reply and not self._runner.can_pack(len(it))]
        self._free_rows({*finished, *unpackable})
        waiting.extendleft(unpackable)
        return finished

    def _preempt(self, waiting: deque[Sequence]) -> None:
        """Put sequences back in the queue until the others have room to grow."""
        while len(self.running) > 1 and len(self.running) > self._affordable_rows(self._columns_for(self.running)):
            waiting.appendleft(self.running.pop())

    def _admit(self, waiting: deque[Sequence]) -> list[Prefill]:
        """Give rows to waiting sequences, while there is memory for them and the step has tokens to spare."""
        prefills: list[Prefill] = []
        if not waiting or len(self.running) >= self.max_batch_size:
            return prefills
        batch_tokens = len(self.running)
        columns = self._columns_for(self.running)
        while waiting and self._runner.can_pack(len(waiting[0])):
            row = len(self.running)
            columns = max(columns, self._columns_for([waiting[0]]))
            max_rows = min(self.max_batch_size, int(self._affordable_rows(columns) / _ADMISSION_HEADROOM))
            if row and (row >= max_rows or batch_tokens >= self._runner.max_batch_tokens):
                break
            sequence = waiting.popleft()
            self.running.append(sequence)
            if row >= self._kv_cache.rows or len(sequence) > self._kv_cache.columns:
                self._resize_kv_cache(waiting)
            source_row, cached = self._kv_cache.assign(row, sequence.token_ids())
            prefills.append(Prefill(row, source_row, cached, len(sequence)))
            batch_tokens += len(sequence) - cached
        return prefills

    def _forward(self, decoding: list[Sequence], prefills: list[Prefill]) -> Tensor:
        """The logits of the next token, for each row."""
        decode_positions = np.array([len(sequence) - 1 for sequence in decoding], np.int64)
        tokens = [np.array([sequence.output_ids[-1] for sequence in decoding], np.int32)]
        tokens += [self.running[prefill.row].token_ids()[prefill.cached :] for prefill in prefills]
        attention = StepAttention(self._runner, self._kv_cache, decode_positions, prefills)
        return self._runner.forward_packed(
            np.concatenate(tokens), attention.positions, attention, attention.last_indexes
        )

    def _free_rows(self, leaving: set[Sequence]) -> None:
        """Move the last rows into the gaps, so that a step never computes an idle row."""
        count = len(self.running) - len(leaving)
        gaps = [row for row in range(count) if self.running[row] in leaving]
        moving = [row for row in range(count, len(self.running)) if self.running[row] not in leaving]
        if gaps:
            self._kv_cache.copy_rows(np.array(moving), np.array(gaps))
        for gap, row in zip(gaps, moving, strict=True):
            self.running[gap] = self.running[row]
        del self.running[count:]

    def _resize_kv_cache(self, waiting: deque[Sequence]) -> None:
        columns = self._columns_for(self.running)
        useful_rows = min(self.max_batch_size, len(self.running) + len(waiting))
        self._kv_cache.resize(max(len(self.running), min(useful_rows, self._affordable_rows(columns))), columns)

    def _affordable_rows(self, columns: int) -> int:
        return self._runner.kv_cache_bytes // (columns * self._runner.kv_bytes_per_token)

    def _columns_for(self, sequences: list[Sequence]) -> int:
        """A row length that lets each sequence grow for a while, or to its end."""
        reserve = self._runner.kv_reserve_tokens
        lengths = (len(it) + min(it.tokens_left(), reserve + len(it) // 8) for it in sequences)
        return aligned(max(lengths, default=0))
