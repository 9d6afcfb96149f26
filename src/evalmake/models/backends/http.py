"""Any JSON endpoint as a model. Templates make the body, and pick the response out of what comes back."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import parse_qsl, urlsplit

from msgspec.structs import replace

from evalmake.data.templates import render_value, template
from evalmake.data.values import json_text, strings_in, to_json_types
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.models.application import Application
from evalmake.models.application_calls import as_stored, inputs_of
from evalmake.models.backends.api.backend import Api
from evalmake.models.backends.api.errors import Response, retry_after
from evalmake.models.base import Model, Seat
from evalmake.models.protocol import CostlyFailure, Failed, Passing, RateLimitError, Stop, TimedOut
from evalmake.models.retry import Retrying
from evalmake.records import Reply, Request
from evalmake.secrets import expand, redact

if TYPE_CHECKING:
    from evalmake.models.backends.api.replicas import ReplicaPool

_CREDENTIAL_IN_QUERY = re.compile(
    r"(.*(api|access|auth|secret|subscription)[-_]?)?key|.*(token|secret|password|signature)|auth|code|sig",
    re.IGNORECASE,
)
_ROUTING_HEADER = re.compile("index|collection|namespace|partition|prompt|variant|experiment|dataset", re.IGNORECASE)


class _EndpointError(CostlyFailure):
    """A 500: most often an exception in the application, but sometimes a fault of what it calls."""

    max_retries = 5


class Http(Application, frozen=True, kw_only=True):
    """Any endpoint that takes JSON by POST and returns JSON. The address and headers may hold `${VARIABLE}`."""

    remote: ClassVar[bool] = True

    http: str
    """The endpoint's address."""
    body: dict[str, Any]
    """The JSON to send. Each text in it is a template over `prompt`, `messages`, `params` and the row's columns."""
    response: str
    """A template that picks the reply out of `json`, which is what the endpoint returned."""
    metadata: dict[str, str] = {}
    """More templates over `json`, by the name under which each value is stored."""
    api_key_env: str | None = None
    """The name of the environment variable that holds a bearer token."""
    headers: dict[str, str] = {}
    """Further headers for each request."""
    proxy: str | None = None
    """An HTTP proxy, as for an API."""
    ca_file: str | None = None
    """Certificates to trust in place of the system's."""
    client_cert: str | None = None
    """A PEM file with our own certificate and key."""

    def _as_api(self) -> Api:
        """Addresses, credentials and connections are handled as an API's are."""
        return Api(model="", base_url=self.http, **_connection_settings(self))

    def resolve(self, folder: Path, where: str) -> Self:
        api = self._as_api().resolve_connection(folder, where, address_key="http")
        try:
            self._check_templates()
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        self.check_params_taken(self._body_variables(), where, "Put it in `body`, as in `{{ params.NAME }}`.")
        return replace(super().resolve(folder, where), http=api.base_url[0], **_connection_settings(api))

    def _check_templates(self) -> None:
        if not self._body_variables():
            raise UserError('`body` is the same for every row. Write it as in `body: {question: "{{ prompt }}"}`.')
        if any("${" in source for source in strings_in(self.body)):
            raise UserError("variables are not filled in under `body`. Put a credential under `headers`.")
        for key, source in [("response", self.response), *self.metadata.items()]:
            if template(source).names != ["json"]:
                raise UserError(f'`{key}` must read `json` and nothing else, as in "{{{{ json.answer }}}}".')

    def _body_variables(self) -> set[str]:
        return {name for source in strings_in(self.body) for name in template(source).names}

    def columns(self) -> list[str]:
        return sorted(self._body_variables() - {"prompt", "messages", "params", *self.own_params()})

    def identity(self) -> dict[str, Any]:
        """Unlike an API's, it keeps the address under a `revision`, since two applications may both have a `v1`."""
        templates = digest(self.body, self.response, self.metadata)
        identity = self._as_api().identity() | {"templates": templates, "revision": self.revision}
        # An API's identity leaves out every name such as `index_key`, which may well choose what answers here.
        query = parse_qsl(urlsplit(expand(self.http)).query)
        routing = [(name, value) for name, value in query if not _CREDENTIAL_IN_QUERY.fullmatch(name)]
        routing += [(name, expand(value)) for name, value in self.headers.items() if _ROUTING_HEADER.search(name)]
        return identity | {"options": digest(sorted(routing))}

    def missing_credentials(self) -> str:
        return self._as_api().missing_credentials()

    @asynccontextmanager
    async def open(self, seat: Seat) -> AsyncIterator[Model]:
        from evalmake.models.backends.api.replicas import ReplicaPool

        async with ReplicaPool(self._as_api(), use_sdk=False) as pool:

            async def ask(request: Request) -> Reply:
                return self._reply_from(await _post(pool, self._body_for(request)))

            yield Retrying(ask, self.workers(seat), self.retries, seat.activity)

    def _body_for(self, request: Request) -> Any:
        params = {name: request.params.get(name) for name in self.own_params()}
        variables = request.row | request.target_columns | params | inputs_of(request)
        try:
            return _filled(self.body, variables)
        except UserError as error:
            raise Failed(f"`body`: {error}") from None

    def _reply_from(self, json: Any) -> Reply:
        try:
            response = render_value(self.response, {"json": json})
            metadata = {name: render_value(source, {"json": json}) for name, source in self.metadata.items()}
        except UserError as error:
            raise Failed(f"{error}. The endpoint returned {_excerpt(json)}") from None
        reports_error = isinstance(json, dict) and json.get("error")
        if response is None or (response == "" and reports_error):
            raise Failed(f"`response` is empty. The endpoint returned {_excerpt(json)}")
        if isinstance(response, dict | list):
            raise Failed(f"`response` is {_excerpt(response)}, not text. To score it as JSON, add `| tojson`.")
        return Reply(text=response if isinstance(response, str) else json_text(response), metadata=as_stored(metadata))


def _connection_settings(model: Http | Api) -> dict[str, Any]:
    keys = ("api_key_env", "headers", "proxy", "ca_file", "client_cert", "timeout")
    return {key: getattr(model, key) for key in keys}


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    """Templates are filled in before the body becomes JSON, so no value can break out of its place."""
    if isinstance(value, dict):
        return {key: _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if isinstance(value, str) and "{" in value:
        return to_json_types(render_value(value, variables))
    return value


async def _post(pool: "ReplicaPool", body: dict[str, Any]) -> Any:
    """The JSON that the endpoint returned."""
    try:
        response = await pool.post("", body)
    except TimedOut as error:
        raise CostlyFailure(str(error)) from None
    if response.status // 100 != 2:
        raise _error_for(response)
    if isinstance(response.body, str) and not _is_labelled_json(response):
        raise Failed(f"the endpoint returned no JSON, but {_excerpt(response.body)}")
    return response.body


def _is_labelled_json(response: Response) -> bool:
    """Tells a JSON string from a page that could not be parsed."""
    return "json" in response.headers.get("content-type", "")


def _error_for(response: Response) -> Exception:
    status = response.status
    message = f"HTTP {status}: {_excerpt(response.body)}"
    if status == 429:
        return RateLimitError(message, retry_after(response.headers))
    if status == 500:
        return _EndpointError(message)
    if status == 408 or status > 501:
        return Passing(message, retry_after(response.headers))
    if status == 401:
        return Stop(f"{message}. Check the model's `api_key_env` or `headers`.")
    if status == 405 or status // 100 == 3:
        return Stop(f"{message}. Give `http` the exact address that takes a POST. Redirects are not followed.")
    return Failed(message)


def _excerpt(value: Any) -> str:
    return redact(json_text(value))[:300]


BACKEND = Http
