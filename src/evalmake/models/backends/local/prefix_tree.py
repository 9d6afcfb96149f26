"""Sequences merged into a tree of their prefixes, so that a token which several share is computed once.

Nodes are numbered depth first. So a node's descendants are the nodes from it up to its `end`, any run of numbers can be
a forward pass, and all that a pass needs from earlier ones is the keys and values of its first node's ancestors.
"""

import numpy as np
import torch
from torch import Tensor

from evalmake.models.backends.local.runner import Indexes, ModelRunner, attend, mask_of
from evalmake.models.tokens import Tokens, shared_length


class PrefixTree:
    def __init__(self, network: ModelRunner, rows: list[Tokens]) -> None:
        """Each row shares what it can with the one before, so sort them first."""
        self._network = network
        self.paths: list[Indexes] = []
        """The node of each token of each row."""
        tokens, depths, self.size = [], [], 0
        for number, row in enumerate(rows):
            shared = shared_length(row, rows[number - 1]) if number else 0
            new = np.arange(self.size, self.size + len(row) - shared, dtype=np.int32)
            self.paths.append(np.concatenate([self.paths[-1][:shared], new]) if shared else new)
            tokens.append(row[shared:])
            depths.append(np.arange(shared, len(row), dtype=np.int32))
            self.size += len(new)
        self._tokens, self._depths = np.concatenate(tokens), np.concatenate(depths)
        self._ends = np.zeros(self.size, np.int32)
        for path in self.paths:
            self._ends[path] = np.maximum(self._ends[path], path[-1] + 1)
        self._kept: Indexes = np.arange(0)
        self._memory: list[tuple[Tensor, Tensor]] = []

    def compute(self, begin: int, end: int, wanted: Indexes) -> Tensor:
        """The logits at the wanted nodes of the next run. Until `advance`, it can be tried again with fewer nodes."""
        nodes = np.concatenate([self._kept, np.arange(begin, end)])
        run = _Run(self._network, self._depths[nodes], self._ends[nodes], nodes, end - begin, self._memory)
        logits = self._network.packed(self._tokens[begin:end], self._depths[begin:end], run, wanted - begin)
        self._next = nodes[run.keep], run.memory
        return logits

    def advance(self) -> None:
        self._kept, self._memory = self._next


class _Run:
    """The layout of one pass. Its nodes are the kept ancestors and then `count` new ones."""

    def __init__(
        self,
        network: ModelRunner,
        depths: Indexes,
        ends: Indexes,
        nodes: Indexes,
        count: int,
        earlier: list[tuple[Tensor, Tensor]],
    ) -> None:
        self._earlier = earlier
        self.keep = np.flatnonzero(ends > nodes[-1] + 1)
        self._keep = network.tensor(self.keep)
        self.memory: list[tuple[Tensor, Tensor]] = []
        self._size = network.block
        self._blocks: list[tuple[Tensor | slice, Indexes]] = []
        """For each block of queries, the keys that any of them sees, and how far back each lies."""
        self._masks: dict[tuple[int, torch.device], list[Tensor]] = {}
        for first in range(len(nodes) - count, len(nodes), self._size):
            block = slice(first, first + self._size)
            seen = np.flatnonzero(ends[: block.stop] > nodes[first])
            related = (nodes[seen] <= nodes[block, None]) & (nodes[block, None] < ends[seen])
            unbroken = seen[-1] - seen[0] == len(seen) - 1
            keys = slice(seen[0], seen[-1] + 1) if unbroken else network.tensor(seen)
            self._blocks.append((keys, np.where(related, depths[block, None] - depths[seen], -1)))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int) -> Tensor:
        if self._earlier:
            key, value = (torch.cat(pair) for pair in zip(self._earlier[layer], (key, value), strict=True))
        self.memory.append((_take(key, self._keep), _take(value, self._keep)))
        if (kind := (window, query.device)) not in self._masks:
            self._masks[kind] = [mask_of(distance, window, query) for _, distance in self._blocks]
        blocks = zip(torch.split(query, self._size), self._blocks, self._masks[kind], strict=True)
        return torch.cat(
            [attend(part, _take(key, at), _take(value, at), mask, scale) for part, (at, _), mask in blocks]
        )


def _take(tensor: Tensor, rows: Tensor | slice) -> Tensor:
    return tensor[rows] if isinstance(rows, slice) else tensor.index_select(0, rows.to(tensor.device))
