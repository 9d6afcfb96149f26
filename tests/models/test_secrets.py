import base64
import ssl
import subprocess

import pytest
from provider import completion, error

from evalmake.errors import UserError

SECRETS = ["sk-test-0123/456789", "header-9f8e7d6c", "query-5b4a3c2d", "pass-1a2b3c4d", "literal-0f1e2d3c"]


GRADER_KEY = "sk-7e6d5c4b/3a2f+1e0d9c8bAbCdEfGh"
LEAKY_SCORERS = """
import os, urllib.parse
key = os.environ['GRADER_API_KEY']
print('using', key)
def fails():
    os.system('echo $GRADER_API_KEY')
    raise OSError('403 for https://grader.invalid/v1?' + urllib.parse.urlencode({'key': key}))
def quotes(): return {'score': 1, 'answer': key, 'reason': f'sent {key:.25}'}
def returns(): return 'x' * 75 + key
"""


def test_no_secret_reaches_a_file_or_the_screen_when_a_server_or_a_scorer_quotes_it(project, provider, monkeypatch):
    monkeypatch.setenv("GRADER_API_KEY", GRADER_KEY)
    monkeypatch.setenv("THE_KEY", SECRETS[0])
    monkeypatch.setenv("THE_HEADER", SECRETS[1])
    (project.folder / "mine.py").write_text(LEAKY_SCORERS)
    for name in ("fails", "quotes", "returns"):
        project.sums(name, count=1, start=1000, scorer=f"mine.py:{name}")
    project.sums("echoed", start=1000)
    project.sums("rejected", start=2000)
    address = provider.url.replace("//", f"//me:{SECRETS[3]}@") + f"?key={SECRETS[2]}"
    headers = {"X-One": "${THE_HEADER}", "X-Two": SECRETS[4]}
    project.api(provider, base_url=address, api_key_env="THE_KEY", headers=headers, max_workers=1)
    echo = " ".join(SECRETS)
    provider.script = lambda call: error(401, echo) if "2000" in call.prompt else completion(echo) | {"model": echo}
    screen = project.run(code=1)
    assert "?key=[secret]" in screen
    assert "HTTP 401: [secret]" in screen
    assert project.value("quotes") == 1
    sent = provider.calls[0]
    assert [sent.headers[name] for name in ("Authorization", "X-One", "X-Two")] == [
        f"Bearer {SECRETS[0]}",
        *SECRETS[1::3],
    ]
    assert sent.request.query["key"] == SECRETS[2]
    for path in project.folder.rglob("*"):
        if path.is_file() and path.name != "eval.yaml":
            assert not [secret for secret in [*SECRETS, "7e6d5c4b"] if secret.encode() in path.read_bytes()], path


def test_openai_variables_go_elsewhere_only_when_named(project, provider, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private-123")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Mine: private-123")
    project.sums(count=1)
    project.api(provider)
    project.api(provider, "named", api_key_env="OPENAI_API_KEY")
    project.evaluate()
    seen = {
        call.body["model"]: [k.lower() for k, v in call.headers.items() if "private" in v] for call in provider.calls
    }
    assert seen == {"m": [], "named": ["authorization"]}


def test_a_new_key_in_the_address_costs_nothing_and_a_stand_in_key_is_left_in_answers(project, provider, monkeypatch):
    monkeypatch.setenv("KEY", "EMPTY")
    project.sums(count=1)
    provider.script = lambda call: "The set is EMPTY"
    for key in ("one", "two"):
        project.api(provider, base_url=f"{provider.url}?api_key={key}", api_key_env="KEY")
        project.evaluate()
    assert (provider.paid, project.predictions()[0]["response"]) == (1, "The set is EMPTY")


def test_a_key_given_as_a_name_or_not_set_is_a_clear_error(project, provider):
    project.sums()
    project.api(provider, api_key_env="sk-live-123")
    with pytest.raises(UserError, match="never the key itself") as refusal:
        project.evaluate()
    assert "sk-live" not in str(refusal.value)
    project.api(provider, api_key_env="NO_SUCH_KEY")
    project.evaluate()
    assert "NO_SUCH_KEY is not set" in project.status()["error"]
    assert not provider.calls


def test_azure_gets_its_deployment_version_and_key_header(project, provider, monkeypatch):
    monkeypatch.setenv("KEY", "azure-key")
    address = provider.url.replace("/v1", "/openai/deployments/mine?api-version=2024-10-21")
    project.sums(count=1)
    project.api(provider, base_url=address, api_key_env="KEY")
    assert project.evaluate()
    assert provider.calls[0].request.path_qs == "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    assert provider.calls[0].headers["api-key"] == "azure-key"


def test_requests_go_through_a_proxy(project, providers):
    server, proxy = providers(), providers()
    project.sums(count=1)
    project.api(server, proxy=f"http://me:word@127.0.0.1:{proxy.port}")
    assert project.evaluate()
    assert proxy.calls[0].headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:word').decode()}"
    assert not server.calls


def test_the_environments_proxy_is_for_other_machines(project, providers, monkeypatch):
    server, proxy = providers(), providers()
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
    monkeypatch.setenv("no_proxy", "example.invalid")
    project.sums(count=1)
    project.api(server)
    project.api(server, "far", base_url="http://far.invalid/v1")
    assert project.evaluate()
    assert [[call.body["model"] for call in it.calls] for it in (server, proxy)] == [["m"], ["far"]]


def test_a_private_certificate_is_trusted_only_when_given(project, providers):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*command.split(), "-keyout", "k", "-out", "ca.pem"], cwd=project.folder, check=True, capture_output=True
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(project.folder / "ca.pem", project.folder / "k")
    context.load_verify_locations(project.folder / "ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    (project.folder / "ours.pem").write_text(
        (project.folder / "ca.pem").read_text() + (project.folder / "k").read_text()
    )
    project.sums(count=1)
    model = project.api(providers(ssl=context), retries=0)
    assert not project.evaluate()
    assert "certificate" in project.status()["error"].lower()
    model["ca_file"] = "ca.pem"
    assert not project.evaluate()
    model["client_cert"] = "ours.pem"
    assert project.evaluate()
