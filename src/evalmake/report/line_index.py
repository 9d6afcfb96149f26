"""Reads any row of a JSON Lines file by its number, without holding the file in memory."""

import heapq
import os
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")

_BUFFER_BYTES = 1 << 16


class _RowKey(Struct):
    index: int
    repeat: int


class LineIndex(Generic[T]):
    """Several files are taken as the shards of one dataset's predictions. The files stay open until `files` closes."""

    def __init__(self, paths: list[Path], kind: type[T], files: ExitStack) -> None:
        self._files = [files.enter_context(path.open("rb", _BUFFER_BYTES)) for path in paths]
        self._decode = msgspec.json.Decoder(kind).decode
        if len(paths) == 1:
            self._lengths = array("q", map(len, self._files[0]))
            self._offsets = array("q", accumulate(self._lengths, initial=0))
            self._shards = array("i", [0]) * len(self._lengths)
            return
        self._lengths = array("q")
        self._offsets = array("q")
        self._shards = array("i")
        for _, shard, offset, length in heapq.merge(*map(self._rows_of_shard, range(len(paths)))):
            self._lengths.append(length)
            self._offsets.append(offset)
            self._shards.append(shard)

    def _rows_of_shard(self, shard: int) -> Iterator[tuple[tuple[int, int], int, int, int]]:
        """For each row: its index and repeat, which give its order, and its shard, offset and length."""
        decode_key = msgspec.json.Decoder(_RowKey).decode
        offset = 0
        for line in self._files[shard]:
            key = decode_key(line)
            yield (key.index, key.repeat), shard, offset, len(line)
            offset += len(line)

    def __getitem__(self, row: int) -> T:
        file = self._files[self._shards[row]]
        return self._decode(os.pread(file.fileno(), self._lengths[row], self._offsets[row]))
