import json
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from provider import PASSING, answer, completion, error

from evalmake.models import retry
from evalmake.models.backends.api import settings
from evalmake.models.backends.api.transports import plain

DEPLOYMENT = "/openai/deployments/mine?api-version=2024-10-21"


@pytest.fixture(autouse=True)
def short_outages(monkeypatch):
    monkeypatch.setattr(retry, "MAX_OUTAGE_SECONDS", 1)


@pytest.fixture(autouse=True)
def ambient_variables(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "API_VERSION"):
        monkeypatch.setenv(f"OPENAI_{name}", "private-123")
    for name in ("API_KEY", "AD_TOKEN", "ENDPOINT"):
        monkeypatch.setenv(f"AZURE_OPENAI_{name}", "private-456")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Mine: private-123\nAuthorization: private-123\napi-key: private-123")
    monkeypatch.setenv("KEY", "stand-in-key-0123")


def azure(project, provider, path=DEPLOYMENT, **keys):
    return project.api(provider, base_url=provider.url.removesuffix("/v1") + path, **keys)


def private_headers(request):
    assert "private" not in request.path_qs
    return {name.lower() for name, value in request.headers.items() if "private" in value}


class SlowFiles:
    """A Batch API that, like Azure's, answers an upload with 201 and takes no batch until it has checked the file."""

    def __init__(self, provider):
        self.requests = []
        self.rows = []
        self.refusals = 3
        self.created = 0
        provider.routes = {"/(files|batches)": self.handle}

    async def handle(self, request):
        self.requests.append(request)
        if request.path.endswith("/files"):
            self.rows = [json.loads(line) for line in (await request.post())["file"].file]
            return web.json_response({"id": "file-1", "status": "pending"}, status=201)
        if request.path.endswith("/content"):
            return web.Response(text="\n".join(map(self.result, self.rows)))
        if request.method == "GET" and request.path.endswith("/batches"):
            return web.json_response({"data": [], "has_more": False})
        if request.method == "POST" and self.refusals:
            self.refusals -= 1
            words = "The input file 'file-1' is in 'pending' state. Only files with status 'Processed' are accepted."
            return error(400, words, code="invalidPayload")
        self.created += request.method == "POST"
        return web.json_response({"id": "batch-1", "status": "completed", "output_file_id": "file-2"})

    def result(self, row):
        body = completion(answer(row["body"]["messages"][-1]["content"]))
        return json.dumps({"custom_id": row["custom_id"], "response": {"status_code": 200, "body": body}})


@pytest.mark.parametrize("refusals", [0, 3], ids=["201 for the upload", "file still pending"])
def test_azures_batch_waits_for_its_file_and_uses_no_retries(project, provider, refusals):
    api = SlowFiles(provider)
    api.refusals = refusals
    project.sums()
    azure(project, provider, batch=True, api_key_env="KEY", retries=0)
    assert project.evaluate()
    assert (project.value(), api.created) == (0.75, 1)
    assert api.requests[0].path_qs == "/openai/files?api-version=2024-10-21"
    assert {request.headers["api-key"] for request in api.requests} == {"stand-in-key-0123"}
    assert not any(map(private_headers, api.requests))


@pytest.mark.parametrize(("keys", "sent"), [({}, None), ({"api_key_env": "KEY"}, "Bearer stand-in-key-0123")])
def test_another_servers_batch_api_gets_none_of_openais_variables(project, provider, keys, sent):
    api = SlowFiles(provider)
    project.sums()
    project.api(provider, batch=True, headers={"X-Mine": "ours"}, **keys)
    assert project.evaluate()
    assert {(r.headers.get("authorization"), r.headers["x-mine"]) for r in api.requests} == {(sent, "ours")}
    assert all("OpenAI" in request.headers["user-agent"] for request in api.requests)
    assert not any(map(private_headers, api.requests))


def test_openai_itself_gets_its_variables_through_its_sdk(project, provider, monkeypatch):
    for module in ("settings", "transports.openai_sdk"):
        monkeypatch.setattr(f"evalmake.models.backends.api.{module}.is_openai", lambda address: True)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Mine: private-123")
    project.sums(count=1)
    project.api(provider, api_key_env="OPENAI_API_KEY")
    assert project.evaluate()
    request = provider.calls[0].request
    assert private_headers(request) == {"authorization", "openai-organization", "openai-project", "x-mine"}
    assert (request.path, request.content_type) == ("/v1/chat/completions", "application/json")


@pytest.mark.parametrize(
    ("address", "sdk", "key"),
    [
        ("https://api.openai.com/v1", "openai", "OPENAI_API_KEY"),
        ("https://eu.api.openai.com/v1", "openai", None),
        ("https://mine.openai.azure.com/openai/v1", "openai", None),
        ("https://api.openai.com.example.invalid/v1", None, None),
        ("https://api.openai.com@example.invalid/v1", None, None),
        ("http://api.openai.com/v1", None, None),
    ],
)
def test_only_a_makers_own_address_is_taken_for_it(address, sdk, key):
    api = settings.ApiSettings(model="m", base_url=address)
    assert (api.sdk(address), api.key_variable(address)) == (sdk, key)


@pytest.mark.parametrize("keys", [{}, {"api_key_env": "KEY"}, {"headers": {"api-key": "${KEY}"}}])
def test_azure_gets_only_the_key_that_the_config_names(project, provider, keys):
    project.sums(count=1)
    azure(project, provider, "/models?api-version=1&route=a", **keys)
    assert project.evaluate()
    request = provider.calls[0].request
    assert (request.path, dict(request.query)) == ("/models/chat/completions", {"api-version": "1", "route": "a"})
    assert request.headers.getall("api-key", []) == (["stand-in-key-0123"] if keys else [])
    assert "authorization" not in request.headers
    assert not private_headers(request)


class StandInCredential:
    """In place of Azure's default chain, which would look for a real identity."""

    failure = None

    async def get_token(self, *scopes, **options):
        if self.failure:
            raise self.failure
        assert scopes == ("https://cognitiveservices.azure.com/.default",)
        return SimpleNamespace(token="entra-0a1b2c3d4e5f", expires_on=time.time() + 3600)

    async def close(self):
        pass


@pytest.fixture
def entra(monkeypatch):
    credential = StandInCredential()
    monkeypatch.setattr("azure.identity.aio.DefaultAzureCredential", lambda: credential)
    return credential


def test_entra_id_signs_in_and_its_token_reaches_no_file(project, provider, entra):
    project.sums(count=1)
    azure(project, provider, "/openai/v1", entra_id=True)
    provider.script = lambda call: f"You sent {call.headers['authorization']}"
    assert project.evaluate()
    request = provider.calls[0].request
    assert (request.path_qs, request.headers["authorization"]) == (
        "/openai/v1/chat/completions",
        "Bearer entra-0a1b2c3d4e5f",
    )
    assert not private_headers(request)
    assert not [path for path in project.folder.rglob("*") if path.is_file() and b"entra-0a1b" in path.read_bytes()]


def test_a_failed_sign_in_stops_the_model_and_says_why(project, provider, entra):
    entra.failure = RuntimeError("Run az login.")
    project.sums()
    azure(project, provider, entra_id=True)
    assert not project.evaluate()
    assert "Run az login." in project.status()["error"]
    assert not provider.calls


@pytest.mark.parametrize("fault", ["500", "html 502", "html 200", "blank", "error in a 200", "cut"])
def test_the_sdk_retries_nothing_by_itself_and_its_faults_are_retried_as_any_other(project, provider, fault):
    project.sums(count=1, start=1001)
    model = azure(project, provider, retries=0)
    provider.script = lambda call: PASSING[fault](call) if len(provider.calls) <= 2 else None
    assert not project.evaluate()
    assert len(provider.calls) == 1
    model["retries"] = 1
    assert project.evaluate()
    assert project.value() == 1


def test_the_sdk_keeps_to_the_time_limit_and_names_a_dead_address(project, provider):
    project.sums(count=1)
    azure(project, provider, retries=0, timeout=0.5)
    provider.script = PASSING["hang"]
    assert not project.evaluate()
    assert "no reply within 0.5 s" in project.status()["error"]
    provider.stop()
    assert not project.evaluate()
    assert f"cannot connect to 127.0.0.1:{provider.port}" in project.status()["error"]


def test_the_sdk_uses_the_proxy_and_reads_compressed_replies(project, providers):
    server, proxy = providers(), providers()

    def compressed(call):
        response = web.json_response(completion("1000"))
        response.enable_compression(web.ContentCoding.gzip)
        return response

    proxy.script = compressed
    project.sums(count=1)
    azure(project, server, proxy=f"http://127.0.0.1:{proxy.port}")
    assert project.evaluate()
    assert (project.value(), server.calls) == (1, [])


@pytest.mark.parametrize("path", ["/v1", DEPLOYMENT])
def test_connections_are_reused_and_have_tcp_keep_alive(project, provider, monkeypatch, path):
    sockets, settings_in_use = [], []
    make = plain._keep_alive_socket

    def recorded(address):
        sockets.append(make(address))
        return sockets[-1].dup()

    monkeypatch.setattr(plain, "_keep_alive_socket", recorded)
    provider.script = lambda call: settings_in_use.append(
        sockets[-1].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    )
    project.sums()
    azure(project, provider, path, max_workers=1)
    assert project.evaluate()
    for connection in sockets:
        connection.close()
    assert len(settings_in_use) == 8 and all(settings_in_use)
    assert len(sockets) <= 2  # One more may be for the list of models.


def test_a_plain_server_is_asked_without_importing_an_sdk(provider, tmp_path):
    program = f"""
import asyncio, pathlib, sys
from evalmake.models.backends.api.backend import Api
from evalmake.models.base import Seat
from evalmake.records import Request

async def main():
    async with Api(model="m", base_url="{provider.url}").open(Seat("m", pathlib.Path())) as model:
        print((await model(Request(messages=[dict(role="user", content="1 + 2")]))).text)

asyncio.run(main())
print(sorted(sys.modules.keys() & ["openai", "anthropic", "httpx2"]))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "The answer is 3.\n[]\n", done.stderr
