"""The config keys of a model behind an API. `backend.py` checks them, and this package acts on them."""

from importlib.util import find_spec
from typing import Literal
from urllib.parse import parse_qs, urlsplit

from evalmake.config.settings import NonNegativeInt, PositiveFloat, PositiveInt
from evalmake.data.values import as_list
from evalmake.errors import UserError
from evalmake.models.base import Backend, Seat
from evalmake.secrets import expand

BATCH_REQUESTS = 50_000
_MODULES_OF_EXTRA = {
    "anthropic": ["anthropic"],
    "azure": ["azure", "azure.identity"],
    "bedrock": ["anthropic", "boto3"],
    "vertex": ["anthropic", "google", "google.auth"],
}
"""A package comes before its modules, since looking for a module of a missing package raises."""


def host_of(address: str) -> str:
    """The only part of an address that is ever shown, since any other may hold a secret."""
    return urlsplit(address).netloc.rpartition("@")[2]


def is_openai(address: str) -> bool:
    """OpenAI's own servers, the regional ones included."""
    url = urlsplit(address)
    return url.scheme == "https" and f".{url.hostname}".endswith(".api.openai.com")


def is_anthropic(address: str) -> bool:
    url = urlsplit(address)
    return (url.scheme, url.hostname) == ("https", "api.anthropic.com")


class ApiSettings(Backend, frozen=True, kw_only=True):
    model: str
    """The name that the server knows it by."""
    base_url: str | list[str]
    """The server's address, usually ending in `/v1`, or a list of replicas."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key. For OpenAI itself, `OPENAI_API_KEY` by default, and
    for Anthropic, `ANTHROPIC_API_KEY`."""
    entra_id: bool = False
    """On Azure, sign in with Microsoft Entra ID in place of a key. Needs the `azure` extra."""
    api: Literal["chat", "completions", "responses", "anthropic"] = "chat"
    """`chat`, `completions` for base models, `responses`, or `anthropic`, which needs the extra of that name."""
    cloud: Literal["bedrock", "vertex"] | None = None
    """With `api: anthropic`: the cloud that serves the model. Needs the extra of that name."""
    region: str | None = None
    """With `cloud`: its region, such as `us-east-1`."""
    project: str | None = None
    """With `cloud: vertex`: the Google Cloud project."""
    prompt_cache: bool = True
    """With `api: anthropic`: have the system prompt cached, and any prefix that requests share."""
    stream: bool | None = None
    """Ask for streamed replies. By default, only once the provider demands it or a gateway has cut a long request."""
    batch: bool = False
    """Use the Batch API: half the price, within 24 hours."""
    revision: str | None = None
    """Your name for these weights. With it, stored replies follow the model to a new address."""
    timeout: PositiveFloat = 1800
    """Seconds that one request may take, not counting its wait in our queue."""
    retries: NonNegativeInt = 10
    """Retries after a temporary error. Rate limits and outages use none. With 0, no outage is waited for."""
    rpm: PositiveFloat | None = None
    """Requests a minute, over all shards. Without it, the provider's limit is found."""
    tpm: PositiveFloat | None = None
    """Tokens a minute, over all shards."""
    account: str | None = None
    """Models and judges that give the same name share one `rpm` and `tpm`."""
    headers: dict[str, str] = {}
    """Further headers for each request."""
    proxy: str | None = None
    """An HTTP proxy. By default, `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply, except to this machine."""
    ca_file: str | None = None
    """Certificates to trust in place of the system's."""
    client_cert: str | None = None
    """A PEM file with our own certificate and key."""
    tokenizer: str | None = None
    """For perplexity over documents longer than the context: the tokenizer's hub name or folder."""
    context_length: PositiveInt | None = None
    """With `tokenizer`: the tokens that the server takes."""

    def addresses(self) -> list[str]:
        return [expand(address) for address in as_list(self.base_url)]

    def key_variable(self, address: str) -> str | None:
        if self.api == "anthropic":
            return self.api_key_env or ("ANTHROPIC_API_KEY" if is_anthropic(address) else None)
        return self.api_key_env or ("OPENAI_API_KEY" if address.startswith("https://api.openai.com/") else None)

    def is_azure(self, address: str) -> bool:
        if self.api == "anthropic":
            return False
        url = urlsplit(address)
        return self.entra_id or "api-version" in parse_qs(url.query) or (url.hostname or "").endswith(".azure.com")

    def sdk(self, address: str) -> Literal["openai", "anthropic"] | None:
        """The package that requests to this address go through, if any."""
        if self.api == "anthropic":
            return "anthropic"
        return "openai" if self.batch or is_openai(address) or self.is_azure(address) else None

    def check_installed(self) -> None:
        """Not a part of checking the config: stored replies can be scored without the extra."""
        extra = self.cloud or ("azure" if self.entra_id else self.api)
        if not all(map(find_spec, _MODULES_OF_EXTRA.get(extra, ()))):
            raise UserError(f"this model needs the `{extra}` extra: pip install 'evalmake[{extra}]'.")

    def workers(self, seat: Seat) -> int:
        return BATCH_REQUESTS if self.batch else super().workers(seat)
