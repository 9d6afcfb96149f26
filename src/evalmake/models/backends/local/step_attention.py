"""The attention of one generation step, over the KV cache.

A step's tokens are one for each decoding row, and then those of the prefills. Rows are handled in blocks and never one
by one, because a GPU would spend longer on starting each small operation than on running it.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from evalmake.models.backends.local.kv_cache import KVCache
from evalmake.models.backends.local.runner import Indexes, ModelRunner, causal_mask

_COLUMN_ALIGNMENT = 16
"""Attention reads a multiple of this many columns. A GPU's kernel would otherwise pad the mask at every call."""


@dataclass(frozen=True)
class Prefill:
    """A prompt that takes a row. The keys and values of its first `cached` tokens are copied from `source_row`."""

    row: int
    source_row: int
    cached: int
    length: int


@dataclass(frozen=True)
class _Block:
    """Neighbouring rows whose queries go through one call of the attention kernel."""

    rows: slice
    columns: int
    queries: Tensor | slice
    """The queries' indexes among the step's tokens. For prefills it is [rows, queries], padded by repeating one."""


class StepAttention:
    def __init__(
        self, runner: ModelRunner, kv_cache: KVCache, decode_positions: Indexes, prefills: list[Prefill]
    ) -> None:
        self._kv_cache = kv_cache
        prefill_positions = [np.arange(prefill.cached, prefill.length) for prefill in prefills]
        self.positions = np.concatenate([decode_positions, *prefill_positions])
        counts = [1] * len(decode_positions) + list(map(len, prefill_positions))
        rows = np.repeat(np.arange(len(counts)), counts)
        self.last_indexes = np.cumsum(counts) - 1
        """The index of each row's last token."""
        self._cells = runner.tensor(np.stack([rows, self.positions]))
        self._copies = runner.tensor(_prefix_copies(prefills))
        self._decode_blocks = _decode_blocks(decode_positions, runner.decode_block_rows)
        self._prefill_blocks = _prefill_blocks(runner, rows, self.positions, len(decode_positions))
        self._decode_masks: dict[tuple[int, torch.device], list[Tensor]] = {}
        """Layers with the same sliding window and device share them. The masks of prefills are too large to keep."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int) -> Tensor:
        keys, values = self._kv_cache.layer(layer, key, value)
        rows, positions = self._cells.to(query.device)
        keys[rows, :, positions] = key
        values[rows, :, positions] = value
        if self._copies.numel():
            sources, targets, columns = self._copies.to(query.device)
            keys[targets, :, columns] = keys[sources, :, columns]
            values[targets, :, columns] = values[sources, :, columns]

        # The query heads that share a KV head are passed as one sequence of queries, so the cache is read only once.
        groups = torch.unflatten(query, 1, (key.shape[1], -1))
        output = groups.new_empty(*groups.shape[:-1], value.shape[-1])
        for block, mask in zip(self._decode_blocks, self._masks_for_decode(positions, window, query), strict=True):
            output[block.queries] = _attention(groups[block.queries], keys, values, block, mask, scale)
        for block in self._prefill_blocks:
            assert isinstance(block.queries, Tensor)
            indexes = block.queries.to(query.device)
            mask = _mask(positions[indexes].repeat_interleave(groups.shape[2], 1), block, window, query)
            queries = groups[indexes].transpose(1, 2).flatten(2, 3)
            attended = _attention(queries, keys, values, block, mask, scale)
            output[indexes] = torch.unflatten(attended, 2, (indexes.shape[1], -1)).transpose(1, 2)
        return output.flatten(1, 2)

    def _masks_for_decode(self, positions: Tensor, window: int, like: Tensor) -> list[Tensor]:
        kind = (window, like.device)
        if kind not in self._decode_masks:
            masks = [_mask(positions[block.queries, None], block, window, like) for block in self._decode_blocks]
            self._decode_masks[kind] = masks
        return self._decode_masks[kind]


def _attention(query: Tensor, keys: Tensor, values: Tensor, block: _Block, mask: Tensor, scale: float | None) -> Tensor:
    used = (block.rows, slice(None), slice(block.columns))
    return scaled_dot_product_attention(query, keys[used], values[used], mask, scale=scale)


def _mask(positions: Tensor, block: _Block, window: int, like: Tensor) -> Tensor:
    """The causal mask of queries at these positions, which are shaped [rows, queries]."""
    columns = torch.arange(block.columns, device=like.device)
    return causal_mask(positions[:, None, :, None], columns, window, like)


def _prefix_copies(prefills: list[Prefill]) -> Indexes:
    """The source row, target row and column of each cached token that a prefill takes from another row."""
    copies = [np.empty((3, 0), np.int64)]
    origins: dict[int, Indexes] = {}
    for prefill in prefills:
        # All are copied at once. So where the source's own prefix is a copy, take it from where that comes from.
        origin = np.full(prefill.length, prefill.row)
        source = origins.get(prefill.source_row)
        origin[: prefill.cached] = prefill.source_row if source is None else source[: prefill.cached]
        origins[prefill.row] = origin
        columns = np.flatnonzero(origin != prefill.row)
        copies.append(np.stack([origin[columns], np.full_like(columns, prefill.row), columns]))
    return np.concatenate(copies, axis=1)


def _decode_blocks(positions: Indexes, size: int) -> list[_Block]:
    slices = [slice(first, min(first + size, len(positions))) for first in range(0, len(positions), size)]
    return [_Block(rows, aligned(int(positions[rows].max()) + 1), rows) for rows in slices]


def _prefill_blocks(runner: ModelRunner, rows: Indexes, positions: Indexes, first_token: int) -> list[_Block]:
    """Short prompts share a block, and a long one is split over several. `rows` and `positions` are of each token."""
    size = min(runner.query_block_size, runner.max_batch_tokens)
    groups: list[list[range]] = []
    begin = first_token
    while begin < len(rows):
        row_end = int(np.searchsorted(rows, rows[begin], side="right"))
        tokens = range(begin, min(begin + size, row_end))
        if groups and (len(groups[-1]) + 1) * max(map(len, [*groups[-1], tokens])) <= size:
            groups[-1].append(tokens)
        else:
            groups.append([tokens])
        begin = tokens.stop
    blocks = []
    for group in groups:
        offsets = np.arange(max(map(len, group)))
        queries = np.stack([np.minimum(tokens.start + offsets, tokens[-1]) for tokens in group])
        first_row = int(rows[group[0].start])
        columns = aligned(int(positions[queries].max()) + 1)
        blocks.append(_Block(slice(first_row, first_row + len(group)), columns, runner.tensor(queries)))
    return blocks


def aligned(columns: int) -> int:
    return columns + -columns % _COLUMN_ALIGNMENT
