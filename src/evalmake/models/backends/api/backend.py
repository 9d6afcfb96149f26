"""Any OpenAI-compatible server, and Anthropic's API."""

import re
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import parse_qsl, urlsplit

from msgspec.structs import replace

from evalmake.config.settings import existing_file
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.models.backends.api.identity import routing_headers
from evalmake.models.backends.api.settings import ApiSettings, host_of, is_openai
from evalmake.models.base import BEYOND_TEXT, LETTERS, LIKELIHOODS, Model, Seat
from evalmake.models.money import LENGTH_LIMITS
from evalmake.models.served import Description
from evalmake.secrets import SECRET_NAME, expand, stash, variable

_RESERVED_PARAMS = {
    "n": "use the dataset's `repeats`",
    "stream": "use the model's `stream` key",
    "model": "use the `model` key",
}


def _is_http_url(address: str) -> bool:
    try:
        url = urlsplit(address)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:  # Such as a port that is not a number.
        return False


def _check_reserved_params(params: dict[str, Any], where: str) -> None:
    for name, advice in _RESERVED_PARAMS.items():
        if name in params:
            raise UserError(f"{where}.params.{name} cannot be set: {advice}.")
    if "extra_body" in params and "google" not in str(params["extra_body"]):  # Only Gemini reads it.
        raise UserError(f"{where}.params.extra_body: servers ignore it. Put its keys straight under `params`.")


class Api(ApiSettings, frozen=True, kw_only=True):
    """A model behind an OpenAI-compatible server, or Anthropic's API. Addresses and headers may hold `${VARIABLE}`."""

    remote: ClassVar[bool] = True

    def resolve(self, folder: Path, where: str) -> Self:
        resolved = self.resolve_connection(folder, where)
        self._check_paths(where)
        for params in (self.params, self.sweep, *(override.params for override in self.overrides.values())):
            _check_reserved_params(params, where)
        self._check_cloud(where)
        if self.batch:
            self._check_batch(where)
        if bool(self.tokenizer) != bool(self.context_length):
            raise UserError(f"{where}: `tokenizer` and `context_length` go together.")
        if self.tokenizer and (folder / self.tokenizer).exists():
            return replace(resolved, tokenizer=str(existing_file(self.tokenizer, folder, f"{where}.tokenizer")))
        return resolved

    def resolve_connection(self, folder: Path, where: str, address_key: str = "base_url") -> Self:
        """Check the addresses and files, and move whatever may hold a credential to the environment."""
        self._check_addresses(f"{where}.{address_key}")
        if self.api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise UserError(f"{where}.api_key_env: give the name of an environment variable, never the key itself.")
        files = {key: getattr(self, key) for key in ("ca_file", "client_cert")}
        return replace(
            self,
            base_url=[stash(address, f"{where}.base_url[{i}]") for i, address in enumerate(self.addresses())],
            headers={name: stash(value, f"{where}.headers.{name}") for name, value in self.headers.items()},
            proxy=self.proxy and stash(self.proxy, f"{where}.proxy"),
            **{key: str(existing_file(name, folder, f"{where}.{key}")) for key, name in files.items() if name},
        )

    def _check_addresses(self, where: str) -> None:
        try:
            addresses = self.addresses()
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        if not addresses or not all(map(_is_http_url, addresses)):
            raise UserError(f"{where}: an address starts with http:// or https:// and a host.")

    def _check_paths(self, where: str) -> None:
        for address in self.addresses():
            path = urlsplit(address).path.rstrip("/")
            if path.endswith(("/completions", "/responses")):
                raise UserError(f"{where}.base_url: end the address before /chat/completions, usually at /v1.")
            if self.api == "anthropic" and path.endswith("/messages"):
                raise UserError(f"{where}.base_url: end the address before /v1/messages.")

    def _check_batch(self, where: str) -> None:
        if self.shards > 1 or len(self.addresses()) > 1:
            raise UserError(f"{where}: `batch` takes one address and one shard.")
        if self.stream:
            raise UserError(f"{where}: a batch cannot be streamed. Remove `stream` or `batch`.")
        if self.budget and self.params.keys().isdisjoint(LENGTH_LIMITS):
            raise UserError(
                f"{where}: a batch is paid before any reply is seen, so `budget` needs `params.max_tokens`."
            )

    def _check_cloud(self, where: str) -> None:
        if self.entra_id and self.api_key_env:
            raise UserError(f"{where}: `entra_id` takes the place of a key. Remove it or `api_key_env`.")
        if self.entra_id and self.api == "anthropic":
            raise UserError(f"{where}: `entra_id` is for Azure OpenAI. With `api: anthropic`, use `api_key_env`.")
        if self.cloud and self.api != "anthropic":
            raise UserError(f"{where}: `cloud` needs `api: anthropic`.")
        if bool(self.cloud) != bool(self.region):
            raise UserError(f"{where}: `cloud` and `region` go together.")
        if (self.cloud == "vertex") != bool(self.project):
            raise UserError(f"{where}: `cloud: vertex` and `project` go together.")
        if self.cloud and self.batch:
            raise UserError(f"{where}: `cloud: {self.cloud}` has no Message Batches. Remove `batch`.")

    def identity(self) -> dict[str, Any]:
        identity: dict[str, Any] = {"model": self.model}
        if self.revision:
            identity["revision"] = self.revision
        else:
            address = self.addresses()[0]
            url = urlsplit(address)
            query = sorted((name, value) for name, value in parse_qsl(url.query) if not SECRET_NAME.search(name))
            identity |= {"server": f"{url.scheme}://{host_of(address)}", "path": digest(url.path.rstrip("/"), query)}
        if headers := routing_headers(self.headers):
            identity["headers"] = headers
        # The same messages are another prompt under another API, and other windows give another perplexity.
        api = None if self.api == "chat" else self.api
        others = {"api": api, "tokenizer": self.tokenizer, "context": self.context_length}
        return identity | {key: value for key, value in others.items() if value}

    def under_revision(self, name: str) -> Self | None:
        return replace(self, revision=name)

    async def describe_servers(self) -> list[Description]:
        from evalmake.models.backends.api.listing import describe_replicas

        return await describe_replicas(self)

    def in_batches(self) -> bool:
        return self.batch

    def missing_credentials(self) -> str:
        try:
            self.check_installed()
            for value in self.headers.values():
                expand(value)
            if name := self.key_variable(self.addresses()[0]):
                variable(name)
        except UserError as error:
            return str(error)
        return ""

    def unsupported_features(self) -> dict[str, str]:
        unsupported: dict[str, str] = {}
        if self.api == "completions":
            unsupported |= dict.fromkeys(BEYOND_TEXT, "`api: completions` takes text alone")
        no_echo = "its API gives no log-probabilities for a prompt"
        if self.batch or self.api in ("responses", "anthropic"):
            unsupported |= dict.fromkeys(LIKELIHOODS, no_echo)
        elif is_openai(self.addresses()[0]):
            unsupported |= {feature: no_echo for feature in LIKELIHOODS if feature != LETTERS}
        return unsupported

    def may_be_base_model(self) -> bool:
        return self.api == "completions"

    def open(self, seat: Seat) -> AbstractAsyncContextManager[Model]:
        from evalmake.models.backends.api.connect import connect

        return connect(self, seat)


BACKEND = Api
