"""Opening a data file: unpacking it, and decoding its text."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from evalmake.data.values import MAX_ROW
from evalmake.errors import UserError

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_NOT_TEXT_DATA = {
    b"PK\x03\x04": "a workbook or a zip archive, not text. End its name in .xlsx, .ods or .zip",
    b"\xd0\xcf\x11\xe0": "an Excel workbook, not text. End its name in .xls",
    b"PAR1\x15": "a Parquet file, not text. End its name in .parquet",
    b"\x1f\x8b": "compressed with gzip. Add .gz to its name",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    b"```": "in a Markdown code block. Remove the lines of ```",
    b"<!DOCTYPE html": "a web page, not the data. Download the raw file",
}
"""The first bytes of files that are often mistaken for text data, and the advice to give."""


@dataclass(frozen=True)
class DataFile:
    """A file that may be compressed. It can be opened any number of times."""

    path: Path
    inner_name: str
    """The name of the file once it is unpacked."""
    encoding: str | None

    @property
    def suffix(self) -> str:
        return PurePath(self.inner_name).suffix.lower()

    @contextmanager
    def open_bytes(self) -> Iterator[io.BufferedReader]:
        suffix = self.path.suffix.lower()
        with ExitStack() as stack:
            file: Any = stack.enter_context(self.path.open("rb"))
            if suffix in _COMPRESSED:
                file = stack.enter_context(io.BufferedReader(self._unpack(file, suffix)))
            yield file

    def _unpack(self, file: IO[bytes], suffix: str) -> Any:
        if suffix == ".zip":
            return zipfile.ZipFile(file).open(self.inner_name)
        if suffix == ".zst":
            import pyarrow

            return pyarrow.CompressedInputStream(file, "zstd")
        open_compressed: Any = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}[suffix]
        return open_compressed(file)

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """A compressed file is unpacked into memory, because each backward seek would unpack it again."""
        with self.open_bytes() as file:
            yield file if isinstance(file.raw, io.FileIO) else io.BytesIO(file.read())

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        with self.open_bytes() as file:
            start = file.peek(32)
            for signature, advice in _NOT_TEXT_DATA.items():
                if start.startswith(signature):
                    raise UserError(f"it is {advice}.")
            # This gives plain "utf-8" unless the first bytes say otherwise, as a byte-order mark does.
            encoding: str = json.detect_encoding(start)
            if encoding == "utf-8" and self.encoding:
                encoding = self.encoding
            with io.TextIOWrapper(file, encoding=encoding) as stream:
                yield stream

    def lines(self) -> Iterator[str]:
        with self.open_text() as stream:
            for number, line in enumerate(iter(partial(stream.readline, MAX_ROW + 1), ""), 1):
                if len(line) > MAX_ROW:
                    raise UserError(f"row {number}: it is longer than the limit of {MAX_ROW >> 20} MB.")
                yield line

    def read_text(self, limit: int) -> str:
        """The whole text, which may have at most `limit` characters."""
        with self.open_text() as stream:
            source = stream.read(limit + 1)
        if len(source) > limit:
            raise UserError(f"it is longer than the limit of {limit >> 20} MB. Save it as JSON Lines, which has none.")
        return source


def find_data_file(path: Path, suffixes: Collection[str], encoding: str | None) -> DataFile:
    """The file itself, or the file inside it. `suffixes` are the formats that can be read."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return DataFile(path, _data_file_in_zip(path, suffixes), encoding)
    return DataFile(path, path.stem if suffix in _COMPRESSED else path.name, encoding)


def _data_file_in_zip(path: Path, suffixes: Collection[str]) -> str:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in map(PurePath, archive.namelist()) if not name.name.startswith(".")]
    readable = [name for name in names if name.suffix.lower() in suffixes]
    # A text or YAML file beside another data file is a README or a description.
    found = [name for name in readable if name.suffix.lower() not in (".txt", ".yaml", ".yml")] or readable
    if len(found) != 1:
        raise UserError(f"it holds {len(found)} data files. Unpack it, and name those that you want.")
    return str(found[0])


def bare_name(path: PurePath) -> str:
    """A path without its suffixes for format and compression."""
    if path.suffix.lower() in _COMPRESSED:
        path = path.with_suffix("")
    return path.with_suffix("").as_posix()
