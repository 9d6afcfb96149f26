"""A server that the job starts for itself."""

import os
import re
import shlex
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from evalmake import machine
from evalmake.config.settings import PositiveFloat
from evalmake.errors import UserError
from evalmake.files import digest, sha256_of
from evalmake.models.backends.api.backend import Api
from evalmake.models.backends.api.identity import command_files
from evalmake.models.base import Model, Seat
from evalmake.models.served import Description
from evalmake.secrets import SECRET_NAME, expand, stash, unstash

_WEIGHT_SUFFIXES = (".safetensors", ".gguf", ".bin", ".pt", ".pth")
_CONFIG_SUFFIXES = (".json", ".jinja", ".model")


class Serve(Api, frozen=True, kw_only=True):
    """A server that each job starts on a free loopback port, and stops. It takes the keys of `api` less `base_url`,
    and `max_workers` is for each shard's server."""

    serve: str
    """The command, with `{port}` where the port goes. It runs in the config file's folder, with no shell."""
    start_timeout: PositiveFloat = 1800
    """Seconds that the server may take to become healthy."""
    base_url: str | list[str] = ""
    _folder: str = ""

    def resolve(self, folder: Path, where: str) -> Self:
        if self.base_url or self.batch:
            raise UserError(f"{where}: a model with `serve` takes neither `base_url` nor `batch`.")
        if "{port}" not in self.serve:
            raise UserError(f"{where}.serve: put {{port}} where the command takes its port.")
        checked = Api.resolve(replace(self, base_url="http://127.0.0.1/v1"), folder, where)
        checked = replace(checked, serve=stash(self.serve, f"{where}.serve"), _folder=str(folder))
        try:
            checked._argv()
        except (ValueError, UserError) as error:
            raise UserError(f"{where}.serve: {error}") from None
        return checked

    def _argv(self) -> list[str]:
        # Split before variables are filled in, so that a value stays one word.
        return [os.path.expanduser(expand(word)) for word in shlex.split(unstash(self.serve))]

    def _parts_without_secrets(self) -> list[str]:
        """The command's words, with `--name=value` split in two. Values of options such as --api-key are left out."""
        parts = [part for word in self._argv() for part in word.split("=", 1)]
        secrets = set()
        for option, value in pairwise(parts):
            is_option = option.startswith("-") or option.isupper()
            last_word = re.split(r"[-_]", option.removesuffix("-code"))[-1]  # --trust-remote-code holds no secret.
            if is_option and SECRET_NAME.fullmatch(last_word) and not value.startswith("-"):
                secrets.add(value)
        return [part for part in parts if part not in secrets]

    def identity(self) -> dict[str, Any]:
        parts = self._parts_without_secrets()
        weights = {}
        for part in parts[1:]:
            path = Path(self._folder, part)
            files = sorted(path.iterdir()) if part and os.path.isdir(path) else [path]
            if any(file.suffix in _WEIGHT_SUFFIXES and os.path.isfile(file) for file in files):
                weights[part] = [
                    sha256_of(file) for file in files if file.suffix in _WEIGHT_SUFFIXES + _CONFIG_SUFFIXES
                ]
        served: dict[str, Any] = {"program": Path(parts[0]).name, "command": digest(parts[1:]), "weights": weights}
        if others := command_files([part for part in parts if part not in weights], Path(self._folder)):
            served["command_files"] = others
        return {key: value for key, value in super().identity().items() if key not in ("server", "path")} | served

    async def describe_servers(self) -> list[Description]:
        return []  # Its weights are in its identity, and it has no address until a job starts it.

    def threads(self) -> int:
        return self.cores or (1 if self.gpus else max(1, machine.cores() // self.shards))

    def workers(self, seat: Seat) -> int:
        return self.max_workers

    @asynccontextmanager
    async def open(self, seat: Seat) -> AsyncIterator[Model]:
        from evalmake.models.backends.api.connect import connect
        from evalmake.models.backends.serve.process import running

        with ExitStack() as gpu_locks:
            environment = machine.server_environment(self.gpus, gpu_locks)
            server = running(self._argv(), Path(self._folder), environment, self.start_timeout, seat.activity)
            async with server as address, connect(replace(self, base_url=address), seat) as model:
                yield model


BACKEND = Serve
