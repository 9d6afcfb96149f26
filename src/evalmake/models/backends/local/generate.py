"""The generation loop. It uses continuous batching where the architecture allows, and padded batches elsewhere."""

from collections import deque
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from evalmake.models.backends.local import sampler
from evalmake.models.backends.local.continuous_batch import ContinuousBatch
from evalmake.models.backends.local.runner import ModelRunner
from evalmake.models.backends.local.sequence import Sequence


def generate(
    runner: ModelRunner, take_more: Callable[[], list[Sequence]], max_batch_size: int
) -> Iterator[list[Sequence]]:
    """Yield the sequences that each step finished. `take_more` is called whenever the queue runs low."""
    waiting: deque[Sequence] = deque()
    unpackable: list[Sequence] = []
    batch = ContinuousBatch(runner, max_batch_size)
    while True:
        if len(waiting) < max_batch_size and not unpackable:
            # Neighbours of similar length waste less attention on padding.
            waiting.extend(sorted(take_more(), key=len, reverse=True))
        while waiting and not runner.can_pack(len(waiting[0])):
            unpackable.append(waiting.popleft())
        if waiting or batch.running:
            try:
                finished = batch.step(waiting)
            except (RuntimeError, MemoryError) as error:
                runner.shrink_or_raise(error)
                finished = [sequence for sequence in batch.running if sequence.reply]
                waiting.extendleft(sequence for sequence in reversed(batch.running) if not sequence.reply)
                batch = ContinuousBatch(runner, max(1, batch.max_batch_size // 2))
            yield finished
        elif unpackable:
            batch = ContinuousBatch(runner, batch.max_batch_size)  # This frees the KV cache.
            yield from _generate_padded(runner, unpackable, batch.max_batch_size)
            unpackable = []
        else:
            return


def _generate_padded(runner: ModelRunner, sequences: list[Sequence], max_batch_size: int) -> Iterator[list[Sequence]]:
    """Use transformers' `generate`, which suits any architecture, but runs each batch until its last sequence ends."""
    if not runner.supports_left_padding or runner.uses_longrope:
        max_batch_size = 1
    while sequences:
        sequences = sorted(sequences, key=len, reverse=True)
        affordable = 16 * runner.max_batch_tokens // len(sequences[0])
        batch = sequences[: max(1, min(max_batch_size, affordable))]
        try:
            _run_padded_batch(runner, batch)
        except (RuntimeError, MemoryError) as error:
            runner.shrink_or_raise(error)
            max_batch_size = max(1, len(batch) // 2)
        sequences = [sequence for sequence in sequences if not sequence.reply]
        yield [sequence for sequence in batch if sequence.reply]


def _run_padded_batch(runner: ModelRunner, batch: list[Sequence]) -> None:
    def force_sampled_tokens(_: Tensor, logits: Tensor) -> Tensor:
        """Our sampler picks each token, and transformers is left no other choice."""
        rows = [row for row, sequence in enumerate(batch) if not sequence.reply]
        sampled = sampler.sample(logits[rows], [batch[row] for row in rows]) if rows else []
        tokens = [0] * len(batch)
        for row, token in zip(rows, sampled, strict=True):
            batch[row].append(token)
            tokens[row] = token
        forced = torch.full_like(logits, -torch.inf)
        forced[range(len(batch)), tokens] = 0
        return forced

    def all_finished(tokens: Tensor, *_: object, **__: object) -> Tensor:
        return tokens.new_full([len(batch)], all(sequence.reply for sequence in batch), dtype=torch.bool)

    # A finished row still uses up positions, so stop where the longest must. The others continue in a later batch.
    steps = min(sequence.context_left() for sequence in batch)
    rows = [sequence.token_ids() for sequence in batch]
    runner.generate_padded(rows, steps, logits_processor=[force_sampled_tokens], stopping_criteria=[all_finished])
