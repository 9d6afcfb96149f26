"""Atomic writes, for files that other processes may read at any moment; hashes; and the cache folder."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import jsonlines
import msgspec

from evalmake.secrets import redacted_json

T = TypeVar("T")

_PACKAGE = Path(__file__).parent
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").exists() else _PACKAGE.parent.parent
"""The folder of the Snakefile, rules, scripts, tasks and profiles: inside a wheel, or the top of a clone."""

_MIN_BYTES_TO_CACHE_HASH = 8 << 20
_WRITE_BUFFER_BYTES = 64 << 10
_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode
_HASH_BLOCK_BYTES = 64 << 20


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with temporary.open("wb", buffering=_WRITE_BUFFER_BYTES) as file:
            yield file
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with atomic_write(path) as file:
        file.write(redacted_json(value) + b"\n")


def read_json(path: Path, kind: type[T]) -> T | None:
    """The file's record, or None if it is absent or is not such a record."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


@contextmanager
def writing_lines(path: Path) -> Iterator[jsonlines.Writer]:
    with atomic_write(path) as file, jsonlines.Writer(file, dumps=redacted_json) as writer:
        yield writer


def read_lines(path: Path, kind: type[T]) -> Iterator[T]:
    with path.open("rb") as file:
        yield from map(msgspec.json.Decoder(kind).decode, file)


def digest(*parts: object) -> str:
    """A stable 128-bit hash of the values. The store's keys are made here, so it must never change."""
    text = _canonical_json(msgspec.to_builtins(parts, enc_hook=str))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def cache_folder() -> Path:
    """Where downloads and other things that can be made again are kept."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("EVALMAKE_CACHE") or home / "evalmake")


def sha256_of(path: Path) -> str:
    """The hash of a file's contents. A large file is read again only after it has been touched."""
    cache_file = _hash_cache_file(path)
    if not cache_file:
        return _read_sha256(path)
    sha256 = read_json(cache_file, str)
    if not sha256:
        sha256 = _read_sha256(path)
        with suppress(OSError):  # The cache folder may be read-only.
            write_json(cache_file, sha256)
    return sha256


def is_slow_to_hash(path: Path) -> bool:
    """Whether the file is large, and its hash is not known yet."""
    cache_file = _hash_cache_file(path)
    return cache_file is not None and not cache_file.exists()


def _hash_cache_file(path: Path) -> Path | None:
    """None for a small file."""
    stat = path.stat()
    if stat.st_size <= _MIN_BYTES_TO_CACHE_HASH:
        return None
    return cache_folder() / "sha256" / digest(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def _read_sha256(path: Path) -> str:
    # Each block waits for the GIL. With the small blocks of `hashlib.file_digest`, a busy thread would stall this one.
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        block = memoryview(bytearray(min(_HASH_BLOCK_BYTES, max(os.fstat(file.fileno()).st_size, 4096))))
        while size := file.readinto(block):
            sha256.update(block[:size])
    return sha256.hexdigest()


def is_intact(path: Path, sha256: str) -> bool:
    """Whether a file is still as we wrote it."""
    try:
        return sha256_of(path) == sha256
    except FileNotFoundError:
        return False
