"""Sequences merged into a prefix tree, so that a token which several of them share is computed once.

Nodes are numbered depth first, so a node's subtree is the range from the node up to its `subtree_end`. Any range of
nodes can be one forward pass. All that it needs from earlier passes is the KV cache of its first node's ancestors.
"""

import numpy as np
import torch
from torch import Tensor

from evalmake.models.backends.local.runner import Indexes, ModelRunner, causal_mask
from evalmake.models.tokens import Tokens, common_prefix_length

LayerCaches = list[tuple[Tensor, Tensor]]
"""The keys and the values of each layer."""


class PrefixTree:
    def __init__(self, runner: ModelRunner, rows: list[Tokens]) -> None:
        """A row shares a prefix only with the row before it, so sort the rows first."""
        self._runner = runner
        self.paths: list[Indexes] = []
        """For each row, the node of each of its tokens."""
        self.size = 0
        tokens = []
        depths = []
        for number, row in enumerate(rows):
            shared = common_prefix_length(row, rows[number - 1]) if number else 0
            new_nodes = np.arange(self.size, self.size + len(row) - shared, dtype=np.int32)
            self.paths.append(np.concatenate([self.paths[-1][:shared], new_nodes]) if shared else new_nodes)
            tokens.append(row[shared:])
            depths.append(np.arange(shared, len(row), dtype=np.int32))
            self.size += len(new_nodes)
        self._tokens = np.concatenate(tokens)
        self._depths = np.concatenate(depths)
        self._subtree_ends = np.zeros(self.size, np.int32)
        for path in self.paths:
            self._subtree_ends[path] = np.maximum(self._subtree_ends[path], path[-1] + 1)
        self._cached_nodes: Indexes = np.arange(0)
        self._kv_cache: LayerCaches = []

    def forward(self, begin: int, end: int, wanted: Indexes) -> Tensor:
        """Compute the next range of nodes, and return the logits of the `wanted` ones.

        Until `commit` is called, the range can be tried again with a smaller `end`.
        """
        nodes = np.concatenate([self._cached_nodes, np.arange(begin, end)])
        attention = _TreeAttention(
            self._runner, nodes, self._depths[nodes], self._subtree_ends[nodes], end - begin, self._kv_cache
        )
        logits = self._runner.forward_packed(
            self._tokens[begin:end], self._depths[begin:end], attention, wanted - begin
        )
        self._uncommitted = nodes[attention.still_needed], attention.next_kv_cache
        return logits

    def commit(self) -> None:
        self._cached_nodes, self._kv_cache = self._uncommitted


class _TreeAttention:
    """The attention of one pass: a node attends to its ancestors. The last `new_count` of `nodes` are the queries."""

    def __init__(
        self,
        runner: ModelRunner,
        nodes: Indexes,
        depths: Indexes,
        subtree_ends: Indexes,
        new_count: int,
        kv_cache: LayerCaches,
    ) -> None:
        self._kv_cache = kv_cache
        self.still_needed = np.flatnonzero(subtree_ends > nodes[-1] + 1)
        """The indexes in `nodes` of those that have descendants in later passes."""
        self._still_needed = runner.tensor(self.still_needed)
        self.next_kv_cache: LayerCaches = []
        self._block_size = runner.query_block_size
        self._block_keys: list[Tensor | slice] = []
        """For each block of queries, the keys that any of them attends to."""
        self._masks: dict[tuple[int, torch.device], list[Tensor]] = {}
        self._first_query = len(nodes) - new_count
        self._nodes = runner.tensor(np.stack([nodes, depths, subtree_ends]))
        for first in range(self._first_query, len(nodes), self._block_size):
            visible = np.flatnonzero(subtree_ends[: first + self._block_size] > nodes[first])
            contiguous = visible[-1] - visible[0] == len(visible) - 1
            self._block_keys.append(slice(visible[0], visible[-1] + 1) if contiguous else runner.tensor(visible))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int) -> Tensor:
        if self._kv_cache:
            cached_keys, cached_values = self._kv_cache[layer]
            key = torch.cat([cached_keys, key])
            value = torch.cat([cached_values, value])
        self.next_kv_cache.append((_select(key, self._still_needed), _select(value, self._still_needed)))
        kind = (window, query.device)
        if kind not in self._masks:
            self._masks[kind] = self._block_masks(window, query)
        blocks = zip(torch.split(query, self._block_size), self._block_keys, self._masks[kind], strict=True)
        outputs = [
            _grouped_attention(queries, _select(key, visible), _select(value, visible), mask, scale)
            for queries, visible, mask in blocks
        ]
        return torch.cat(outputs)

    def _block_masks(self, window: int, like: Tensor) -> list[Tensor]:
        """They are built on the device, because a GPU would wait while the CPU built them."""
        nodes, depths, subtree_ends = self._nodes.to(like.device)
        masks = []
        for number, visible in enumerate(self._block_keys):
            first = self._first_query + number * self._block_size
            block = slice(first, first + self._block_size)
            mask = causal_mask(depths[block, None], _select(depths, visible), window, like)
            in_subtree = _select(nodes, visible) <= nodes[block, None]
            in_subtree &= nodes[block, None] < _select(subtree_ends, visible)
            masks.append(mask.masked_fill_(~in_subtree, -torch.inf))
        return masks


def _grouped_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """Grouped-query attention over [tokens, heads, head size]. The KV heads are expanded as views, not copied."""
    groups = torch.unflatten(query, 1, (key.shape[1], -1)).permute(1, 2, 0, 3)
    key, value = (tensor.transpose(0, 1)[:, None].expand(-1, groups.shape[1], -1, -1) for tensor in (key, value))
    output = torch.nn.functional.scaled_dot_product_attention(groups, key, value, mask, scale=scale)
    return output.permute(2, 0, 1, 3).flatten(1, 2)


def _select(tensor: Tensor, rows: Tensor | slice) -> Tensor:
    return tensor[rows] if isinstance(rows, slice) else tensor.index_select(0, rows.to(tensor.device))
