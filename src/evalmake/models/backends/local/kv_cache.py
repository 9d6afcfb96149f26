"""The KV cache of generation: the keys and values of each running sequence, one row for each."""

import numpy as np
import torch
from torch import Tensor

from evalmake.models.backends.local.runner import Indexes
from evalmake.models.tokens import Tokens

_NO_TOKEN = -1


class KVCache:
    """Each layer has one tensor of keys and one of values, shaped [rows, heads, columns, head size]."""

    def __init__(self) -> None:
        self.rows = 0
        self.columns = 0
        """The tokens that a row can hold."""
        self._keys: dict[int, Tensor] = {}
        self._values: dict[int, Tensor] = {}
        self._prompts = np.empty((0, 0), np.int32)
        """The prompt that each row starts with. It outlives its sequence, so the next prompts reuse a shared prefix."""

    def resize(self, rows: int, columns: int) -> None:
        """The keys and values follow in `layer`, so that the old cache and the new are never both in memory whole."""
        kept = self._prompts[:rows, :columns]
        self._prompts = np.full((rows, columns), _NO_TOKEN, np.int32)
        self._prompts[: kept.shape[0], : kept.shape[1]] = kept
        self.rows = rows
        self.columns = columns

    def layer(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The layer's cached keys and values. `key` and `value` give the heads, head size, dtype and device."""
        self._keys[layer] = self._resized(self._keys.get(layer), key)
        self._values[layer] = self._resized(self._values.get(layer), value)
        return self._keys[layer], self._values[layer]

    def assign(self, row: int, prompt: Tokens) -> tuple[int, int]:
        """Give the row to a prompt. Returns the row that holds its longest prefix already, and that prefix's length."""
        matches = self._prompts[: row + 1, : len(prompt)] == prompt
        matches[:, -1] = False  # The last token is always computed, because its logits are needed.
        lengths = matches.argmin(axis=1)
        source_row = int(lengths.argmax())
        self._prompts[row, : len(prompt)] = prompt
        self._prompts[row, len(prompt) :] = _NO_TOKEN
        return source_row, int(lengths[source_row])

    def copy_rows(self, sources: Indexes, targets: Indexes) -> None:
        self._prompts[targets] = self._prompts[sources]
        rows = torch.from_numpy(np.stack([sources, targets]))
        for tensor in (*self._keys.values(), *self._values.values()):
            rows = rows.to(tensor.device)
            tensor[rows[1]] = tensor[rows[0]]

    def _resized(self, old: Tensor | None, like: Tensor) -> Tensor:
        shape = (self.rows, like.shape[1], self.columns, like.shape[2])
        if old is not None and old.shape == shape:
            return old
        new = like.new_zeros(shape)
        if old is not None:
            overlap = tuple(slice(min(sizes)) for sizes in zip(shape, old.shape, strict=True))
            new[overlap] = old[overlap]
        return new
