"""A model's or an adapter's files: in a folder, or at one commit on the Hugging Face hub."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from evalmake.errors import UserError
from evalmake.files import is_slow_to_hash, read_json, sha256_of

Dtype = Literal["float32", "float16", "bfloat16"]

_CONFIG_FILES = [
    *("config.json", "generation_config.json", "adapter_config.json", "*.index.json", "*.py", "chat_template.*"),
    *("tokenizer*", "vocab*", "merges.txt", "special_tokens_map.json", "added_tokens.json", "*.model", "*.tiktoken"),
]
_SAFETENSORS = ["model*.safetensors", "adapter_model.safetensors"]
_PICKLES = ["pytorch_model*.bin", "adapter_model.bin"]
_COMMIT = re.compile(r"[0-9a-f]{40}")
_MAX_HEADER_BYTES = 100_000_000
_HASHING_THREADS = 8


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """An absolute path, or a name on the hub."""
    commit: str = ""
    """Empty for a folder."""
    trust_remote_code: bool = False

    def identity(self) -> dict[str, object]:
        if self.commit:
            return {"hub": self.name, "commit": self.commit}
        self.fetch()  # This raises if the weights are missing.
        files = self._files()
        with ThreadPoolExecutor(_HASHING_THREADS) as threads:
            hashes = list(threads.map(sha256_of, files))
        return {"files": {file.name: sha256 for file, sha256 in zip(files, hashes, strict=True)}}

    def needs_hashing(self) -> bool:
        """Whether `identity` would have to read large files."""
        return not self.commit and any(map(is_slow_to_hash, self._files()))

    def saved_dtype(self) -> str:
        """The precision that its config names. It is float32 if the config names none, or does not exist yet."""
        path = self._folder() / "config.json"
        if self.commit and not path.exists():
            _download_file(self.name, self.commit, path.name)
        config = read_json(path, dict) or {}
        sections = [config, config.get("text_config") or {}]
        named = [str(section.get(key)) for section in sections for key in ("dtype", "torch_dtype")]
        return next((dtype for dtype in named if dtype in get_args(Dtype)), "float32")

    def fingerprint(self) -> object:
        if self.commit:
            return self.name, self.commit
        stats = {file.name: file.stat() for file in self._files()}
        return {name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()}

    def chat_template(self) -> str:
        """The text of its chat templates. It is empty if there is none on this machine."""
        folder = self._folder()
        files = [*folder.glob("chat_template.jinja"), *folder.glob("additional_chat_templates/*.jinja")]
        if files:
            return "\n".join(file.read_text(errors="replace") for file in files)
        return str((read_json(folder / "tokenizer_config.json", dict) or {}).get("chat_template") or "")

    def fetch(self) -> Path:
        """The folder of the files. What the hub's cache lacks is downloaded."""
        if not self.commit:
            if not _has_weights(Path(self.name)):
                raise UserError(f"{self.name} holds no weights, or only some. Name a folder made by `save_pretrained`.")
            return Path(self.name)
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

        folder = self._folder()
        if not (_has_weights(folder) and (has_tokenizer(folder) or (folder / "adapter_config.json").exists())):
            self._download(folder)
        # A model loads without these, so another program may have left them out.
        for file in ("generation_config.json", "chat_template.jinja"):
            if try_to_load_from_cache(self.name, file, revision=self.commit) is None:
                # The file may not exist. Ask for its metadata first, because an offline download takes minutes to fail.
                with suppress(Exception):
                    get_hf_file_metadata(hf_hub_url(self.name, file, revision=self.commit), timeout=5)
                    hf_hub_download(self.name, file, revision=self.commit)
        return folder

    def _folder(self) -> Path:
        return _hub_cache_folder(self.name) / "snapshots" / self.commit if self.commit else Path(self.name)

    def _download(self, folder: Path) -> None:
        from huggingface_hub import snapshot_download

        # Weights come last, so that a download which was cut short never looks whole.
        for patterns in (_CONFIG_FILES, _SAFETENSORS, _PICKLES):
            try:
                snapshot_download(self.name, revision=self.commit, allow_patterns=patterns, ignore_patterns="*/*")
            except Exception as error:
                raise UserError(f"{self.name} could not be downloaded: {_first_line(error)}") from None
            if patterns is not _CONFIG_FILES and _has_weights(folder):
                return
        raise UserError(f"{self.name} has no weights that transformers can read.")

    def _files(self) -> list[Path]:
        """The files that affect replies. A trainer's script, logs and optimizer state are left out."""
        folder = self._folder()
        found = {file for pattern in (*_CONFIG_FILES, "*.safetensors", *_PICKLES) for file in folder.glob(pattern)}
        return [file for file in sorted(found) if file.is_file() and (self.trust_remote_code or file.suffix != ".py")]


@dataclass(frozen=True, kw_only=True)
class DeletedCheckpoint(Checkpoint):
    """A checkpoint of a series whose folder is gone. Its stored replies are still found, by its files' hashes."""

    files: dict[str, str]
    dtype: str
    """The precision in which its model was last asked."""
    record_folder: str

    def identity(self) -> dict[str, object]:
        return {"files": self.files}

    def fingerprint(self) -> object:
        return self.files

    def fetch(self) -> Path:
        raise UserError(
            f"{self.name} is deleted, and no reply to this request is stored. Restore the checkpoint or the "
            f"dataset's earlier settings. To drop the step from its series, delete {self.record_folder}."
        )


def why_incomplete(folder: Path, is_adapter: bool, needs_tokenizer: bool) -> str:
    """What a folder lacks, as it does while a trainer is writing it. Empty if it can be loaded."""
    config = "adapter_config.json" if is_adapter else "config.json"
    if not read_json(folder / config, dict):
        return f"it has no readable {config}"
    if not _has_weights(folder) or not all(map(_is_whole, folder.glob("*.safetensors"))):
        return "its weights are not all written"
    if needs_tokenizer and not has_tokenizer(folder):
        return "it has no tokenizer"
    return ""


def _is_whole(file: Path) -> bool:
    """A safetensors file holds 8 bytes for the header's length, a JSON header, and then the tensors' bytes."""
    try:
        size = file.stat().st_size
        with file.open("rb") as stream:
            header_size = int.from_bytes(stream.read(8), "little")
            header = json.loads(stream.read(min(header_size, size, _MAX_HEADER_BYTES)))
    except (OSError, ValueError):
        return False
    ends = [tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"]
    return size >= 8 + header_size + max(ends, default=0)


def hub_commit(name: str, revision: str, file: str) -> str:
    """The revision's commit, from the hub's cache. If it is not there, downloading `file` finds it."""
    if _COMMIT.fullmatch(revision):
        return revision
    # Read by hand, since importing the hub's client would slow every start.
    if (reference := _hub_cache_folder(name) / "refs" / revision).is_file():
        return reference.read_text().strip()
    return _download_file(name, revision, file).parent.name


def _download_file(name: str, revision: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:
        raise UserError(
            f"'{name}' is not a folder, and the Hugging Face hub gave no {file} for it ({_first_line(error)}). "
            "Check the spelling, the network and, for a gated model, HF_TOKEN."
        ) from None


def has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in ("tokenizer*", "vocab*", "*.model"))


def _has_weights(folder: Path) -> bool:
    for stem in ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin"):
        index = read_json(folder / f"{stem}.index.json", dict) or {}
        shards = set(index["weight_map"].values()) if "weight_map" in index else {stem}
        if all((folder / shard).exists() for shard in shards):
            return True
    return False


def _hub_cache_folder(name: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
