"""Images as parts of a message. A part names a file and its hash, so that the bytes are not copied into results."""

import base64
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalmake.errors import UserError
from evalmake.files import atomic_write, cache_folder, digest, read_json, sha256_of, write_json
from evalmake.records import Sample

Part = dict[str, Any]

_SIGNATURE = re.compile(rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL)


def image_part(value: Any, folder: Path | None) -> Part:
    """`folder` is what a path is relative to. Downloaded data has none: it may not name files on this machine."""
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if isinstance(value, str) and value.startswith("data:"):
        try:
            value = base64.b64decode(value.partition(",")[2])
        except ValueError:
            raise UserError("an image's data URL is not in base64.") from None
    if isinstance(value, bytes):
        sha256 = hashlib.sha256(value).hexdigest()
        image_format = _image_format(value, "an image in a column")
        path = cache_folder() / "images" / f"{sha256}.{image_format}"
        if not path.exists():
            with atomic_write(path) as file:
                file.write(value)
    elif isinstance(value, str) and folder and "://" not in value:
        path = folder / value.strip()
        try:
            with path.open("rb") as file:
                image_format = _image_format(file.read(12), str(path))
            sha256 = sha256_of(path)
        except (OSError, ValueError) as error:
            raise UserError(f"the image {folder / value!s:.300} cannot be read ({type(error).__name__}).") from None
    else:
        raise UserError(f"expected an image's bytes, its data URL or, in local data, its path, got {value!r:.80}.")
    return {"type": "image", "sha256": sha256, "path": str(path), "media_type": f"image/{image_format}"}


def _image_format(start: bytes, name: str) -> str:
    if not (found := _SIGNATURE.match(start)):
        raise UserError(f"{name} is not a PNG, JPEG, GIF or WebP image.")
    return str(found.lastgroup)


def images_version(key: str, samples: Iterable[Sample]) -> str:
    """A hash of the images and their paths. It is cached, so `samples` is read only after an image's file changes."""

    def state(paths: list[str]) -> str:
        stats = [path.stat() for path in map(Path, paths) if path.exists()]
        return digest([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])

    cache_file = cache_folder() / "images" / f"{digest(key, cache_folder())}.json"
    known = read_json(cache_file, tuple[list[str], str, str])
    if known:
        paths, known_state, version = known
        if state(paths) == known_state:
            return version
    contents = (message.get("content") for sample in samples for message in sample.messages)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    hashes = {part["path"]: part["sha256"] for part in parts if part["type"] == "image"}
    version = digest(hashes)
    write_json(cache_file, (list(hashes), state(list(hashes)), version))
    return version
