"""Messages as the page holds them. Each text and image is stored once, however many models and questions share it."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalmake.records import Message

MAX_CHARACTERS = 10_000
MAX_IMAGE_BYTES = 3_000_000

_DATA_URL = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=\s]+")


class ShownCall(Struct, array_like=True):
    text: int
    """The tool's name and its arguments."""
    result: int | None = None


class ShownMessage(Struct, array_like=True, omit_defaults=True):
    """Its numbers are indexes in the pool's `texts` and `images`."""

    role: str
    text: int
    calls: list[ShownCall] = []
    images: list[int] = []


class MessagePool:
    """The texts and images of one dataset's messages."""

    def __init__(self, max_image_bytes: float) -> None:
        self.texts: dict[str, int] = {}
        self.text_bytes = 0
        self.images: list[str] = []
        """As data URLs."""
        self.image_bytes = 0
        self._max_image_bytes = max_image_bytes
        self._image_indexes: dict[str, int | None] = {}

    def shown(self, messages: list[Message]) -> list[ShownMessage]:
        """A tool's result is put with the call that it answers."""
        shown = []
        unanswered: list[ShownCall] = []
        for message in messages:
            text, images = self._content(message.get("content") or "")
            if message["role"] == "tool" and unanswered and not images:
                unanswered.pop(0).result = self.index(text)
                continue
            calls = []
            for call in message.get("tool_calls") or ():
                function = call["function"]
                calls.append(ShownCall(self.index(call_text(function["name"], function["arguments"]))))
            shown.append(ShownMessage(message["role"], self.index(text), calls, images))
            unanswered = calls.copy()
        return shown

    def index(self, text: str) -> int:
        text = clipped(text)
        if text not in self.texts:
            self.texts[text] = len(self.texts)
            self.text_bytes += len(text.encode())
        return self.texts[text]

    def _content(self, content: str | list[dict[str, Any]]) -> tuple[str, list[int]]:
        """A message's text, with a note at the place of each image, and its images."""
        if isinstance(content, str):
            return content, []
        lines = []
        images = []
        for part in content:
            if "text" in part:
                lines.append(part["text"])
            elif (index := self._image_index(part)) is None:
                lines.append("(an image, which is left out of this page)")
            else:
                images.append(index)
                lines.append(f"(image {len(images)})")
        return "\n".join(lines), images

    def _image_index(self, part: dict[str, Any]) -> int | None:
        """None if the image is at a remote address, or cannot be read, or there is no room for it."""
        address = part.get("image_url") or ""
        key = str(part.get("sha256") or (address.get("url") if isinstance(address, dict) else address))
        if key not in self._image_indexes:
            self._image_indexes[key] = None
            room = min(MAX_IMAGE_BYTES, self._max_image_bytes - self.image_bytes)
            url = _file_as_data_url(part, room) if "path" in part else key
            if len(url) <= room and _DATA_URL.fullmatch(url):
                self._image_indexes[key] = len(self.images)
                self.images.append(url)
                self.image_bytes += len(url)
        return self._image_indexes[key]


def _file_as_data_url(part: dict[str, Any], max_bytes: float) -> str:
    """Empty if the file is too large, or is no longer the image that the model saw."""
    path = Path(part["path"])
    if not path.is_file() or path.stat().st_size > max_bytes:
        return ""
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != part.get("sha256"):
        return ""
    return f"data:{part.get('media_type')};base64,{base64.b64encode(data).decode()}"


def call_text(name: str, arguments: str) -> str:
    return f"{name}({arguments})"


def clipped(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Cut out the middle of a long text, because a question or an answer is usually at one end."""
    if len(text) <= limit:
        return text
    note = f"[… {len(text) - limit:,} characters are left out of this page …]"
    return f"{text[: limit // 2]}\n\n{note}\n\n{text[limit // 2 - limit :]}"
