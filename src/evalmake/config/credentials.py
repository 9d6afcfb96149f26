"""Finding the credentials in a config. This comes before its other checks, so that no error can show one."""

import base64
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from evalmake.errors import UserError
from evalmake.secrets import add_credential, expand, names_a_credential

_ADDRESS_KEYS = ("base_url", "proxy", "url", "http")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_PUBLIC_HEADER = re.compile(r"accept|content-|cache-|user-agent|referer|title|version|beta|model|provider", re.I)
_CREDENTIAL_PARAM = re.compile(r"(.*[-_])?(api[-_]?key|(api|access|auth|bearer|hf)[-_]token|authorization)", re.I)
_HEADER_PARAMS = ("headers", "extra_headers", "default_headers")


def register_credentials(raw: dict[str, Any]) -> None:
    """Have the config's credentials redacted, and refuse those that stand where they would be written to files."""
    found: list[str] = []
    for name, value in os.environ.items():
        if name.lower() in _PROXY_VARIABLES:
            found += _credentials_in_address(value)
    for section in ("models", "judges", "datasets"):
        for name, block in _items(raw.get(section)):
            if isinstance(block, dict):
                _check_block(block, f"{section}.{name}")
                found += _credentials_in_block(block)
    add_credential(*found)


def _items(block: object) -> list[tuple[Any, Any]]:
    """A block's keys and values. The config has not been checked yet, so a block may be of any type."""
    return list(block.items()) if isinstance(block, dict) else []


def _check_block(block: dict[str, Any], where: str) -> None:
    headers = block.get("headers", {})
    if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
        raise UserError(
            f'{where}.headers: expected keys and values, each value in quotes, as in `headers: {{X-Key: "${{KEY}}"}}`.'
        )
    _check_params(block.get("params"), f"{where}.params")
    for name, values in _items(block.get("sweep")):
        for value in values if isinstance(values, list) else [values]:
            _check_params({name: value}, f"{where}.sweep")
    for dataset, override in _items(block.get("overrides")):
        if isinstance(override, dict):
            _check_params(override.get("params"), f"{where}.overrides.{dataset}.params")


def _check_params(params: object, where: str) -> None:
    for name, value in _items(params):
        if name in _HEADER_PARAMS or _CREDENTIAL_PARAM.fullmatch(str(name)):
            raise UserError(
                f"{where}.{name}: `params` go into the request's body, the store and the report. Name a key's "
                "environment variable with the model's `api_key_env`, and put headers under the model's `headers`."
            )
        # Other params are not searched, since a JSON schema may describe an `api_key`.
        if name in ("extra_body", "extra_query"):
            _check_params(value, f"{where}.{name}")


def _credentials_in_block(block: dict[str, Any]) -> Iterator[str]:
    if isinstance(variable := block.get("api_key_env"), str):
        yield os.environ.get(variable, "")
    for name, value in block.get("headers", {}).items():
        yield from _credentials_in_header(str(name), _expanded(value))
    for key in _ADDRESS_KEYS:
        addresses = block.get(key, [])
        for address in addresses if isinstance(addresses, list) else [addresses]:
            yield from _credentials_in_address(_expanded(str(address)), model=str(block.get("model", "")))
    if isinstance(command := block.get("serve"), str):
        yield from _credentials_in_command(command)


def _expanded(text: str) -> str:
    """A variable that is not set is reported later, and only if it is needed."""
    with suppress(UserError):
        return expand(text)
    return ""


def _looks_random(text: str) -> bool:
    """True if a part of 8 or more characters has three separate runs of digits, as generated keys do."""
    return any(len(part) >= 8 and len(re.findall(r"\d+", part)) >= 3 for part in re.findall(r"[A-Za-z\d]+", text))


def _credentials_in_header(name: str, value: str) -> Iterator[str]:
    if name.lower() == "cookie":
        yield from (cookie.partition("=")[2] for cookie in value.split(";"))
    elif names_a_credential(name) or (_looks_random(value) and not _PUBLIC_HEADER.search(name)):
        yield value.strip().rpartition(" ")[2]  # Without a scheme such as Bearer.


def _credentials_in_address(address: str, model: str = "") -> Iterator[str]:
    try:
        url = urlsplit(address)
    except ValueError:
        return  # The block's own check reports it.
    if url.username or url.password:
        yield unquote(url.password or url.username or "")
        login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
        yield base64.b64encode(login.encode()).decode()  # As HTTP Basic authentication sends it.
    for name, value in parse_qsl(url.query.replace("+", "%2B")):
        if names_a_credential(name) or name == "code":  # Azure Functions calls its key `code`.
            yield value
    if model:  # Some gateways take their key as a part of the path.
        for part in url.path.split("/"):
            if len(part) >= 20 and _looks_random(part) and part not in model:
                yield part


def _credentials_in_command(command: str) -> Iterator[str]:
    """The values of options such as --api-key, and of variables such as HF_TOKEN."""
    try:
        words = shlex.split(command)
    except ValueError:
        return  # The block's own check reports it.
    parts = [part for word in words for part in _expanded(word).split("=", 1)]
    for option, value in pairwise(parts):
        is_name = re.fullmatch(r"--?[\w-]+|[A-Z_]+", option)
        if is_name and names_a_credential(option) and not value.startswith("-"):
            yield value
