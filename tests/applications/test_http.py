"""A JSON endpoint as a model."""

import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evalmake.errors import UserError

ROWS = [{"question": f"q{i}", "answer": f"Q{i}", "user": i} for i in range(4)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((self.path, self.headers, body))
        status, reply = self.server.answer(body)
        self.send_response(status)
        self.send_header("content-type", "text/html" if isinstance(reply, bytes) else "application/json")
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def log_message(self, *_): ...


@pytest.fixture
def service(project):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        server.bodies = lambda: [body for _, _, body in server.seen]
        server.answer = lambda body: (200, {"answer": str(body["question"]).upper(), "sources": ["a", {"b": 1}]})
        server.model = project.models["m"] = {
            "http": f"http://127.0.0.1:{server.server_port}/ask/",
            "body": {"question": "{{ prompt }}"},
            "response": "{{ json.answer }}",
            "max_workers": 4,
        }
        project.dataset("d", ROWS)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_replies_and_metadata_are_stored_until_the_revision_changes(project, service):
    service.model["metadata"] = {"contexts": "{{ json.sources }}"}
    assert project.evaluate()
    assert project.value("d") == 1
    assert project.predictions("d")[0]["metadata"] == {"contexts": ["a", {"b": 1}]}
    assert {path for path, _, _ in service.seen} == {"/ask/"}
    project.dataset("d", [row | {"label": "new", "answer": "fixed"} for row in ROWS])
    assert project.evaluate()
    assert len(service.seen) == 4
    service.model["revision"] = "v2"
    assert project.evaluate()
    assert len(service.seen) == 8


def test_values_keep_their_types_and_any_text_arrives_as_it_is(project, service):
    rng = random.Random(0)
    pieces = ['"', "\\", "\n", '", "admin": true', "{{ answer }}", "é😀", "12", "null", "${HOME}"]
    texts = ["".join(rng.choices(pieces, k=3)) + str(i) for i in range(12)]
    rows = [{"question": text, "answer": "x", "user": 7, "tags": [1.5, None]} for text in texts]
    project.dataset("d", rows, prompt="Constant.", as_published=True)
    options = {"user": "{{ user }}", "tags": ["{{ tags }}", True], "label": "u{{ user }}", "k": "{{ params.k }}"}
    service.model |= {"body": {"question": "{{ question }}", "options": options}, "params": {"k": 2}}
    assert project.evaluate()
    sent = {"user": 7, "tags": [[1.5, None], True], "label": "u7", "k": 2}
    assert {body["question"] for body in service.bodies()} == set(texts)
    assert all(body.keys() == {"question", "options"} and body["options"] == sent for body in service.bodies())
    assert [row["response"] for row in project.predictions("d")] == [text.upper() for text in texts]


def test_a_column_may_have_the_name_of_a_template_function(project, service):
    project.dataset("d", [ROWS[0] | {"zip": "01", "namespace": "n"}])
    service.model["body"] |= {
        "at": "{{ zip }} {{ namespace | upper }}",
        "n": "{{ zip | int }}",
        "all": "{{ range(2) | list }}",
    }
    assert project.evaluate()
    assert service.bodies() == [{"question": "q0", "at": "01 N", "n": 1, "all": [0, 1]}]


def test_an_index_key_asks_again_and_an_api_key_does_not(project, service):
    address = service.model["http"]
    for query, key, header, asked in [
        ("a", "k1", "a", 4),
        ("a", "k2", "a", 4),
        ("b", "k2", "a", 8),
        ("b", "k2", "b", 12),
    ]:
        service.model |= {"http": f"{address}?index_key={query}&api_key={key}", "headers": {"X-Index-Key": header}}
        assert project.evaluate()
        assert len(service.seen) == asked


def test_the_whole_row_is_sent_without_its_target(project, service):
    service.model["body"] = {"question": "{{ row }}", "as_text": "{{ row | tojson }}"}
    assert project.evaluate()
    assert {"question": "q0", "user": 0} in [body["question"] for body in service.bodies()]
    assert "Q0" not in str(service.bodies())


def test_a_bad_response_fails_its_own_row_with_the_cause(project, service, monkeypatch):
    monkeypatch.setattr("evalmake.models.retry.backoff", lambda attempt: 0.01)
    replies = [
        ((200, {"text": "Q0"}), "has no attribute 'answer'"),
        ((200, {"answer": None}), "`response` is empty"),
        ((200, {"answer": "", "error": "no index"}), "no index"),
        ((200, {"answer": ["Q3"]}), "not text"),
        ((200, b"<html>Sign in"), "no JSON"),
        ((422, {"detail": "bad user"}), "HTTP 422"),
        ((500, {"detail": "KeyError"}), "tried 6 times"),
        (None, "no reply within 0.5 s (tried 3 times)"),
        ((200, {"answer": 8}), ""),
    ]
    service.answer = lambda body: replies[int(body["question"])][0] or time.sleep(5)
    service.model["timeout"] = 0.5
    project.dataset("d", [{"question": i, "answer": i} for i in range(len(replies))], tolerate_failures=0.9)
    project.evaluate()
    for prediction, (_, cause) in zip(project.predictions("d"), replies, strict=True):
        assert prediction["outcome"] == ("failed" if cause else "ok")
        assert cause in prediction.get("error", "")
    assert project.value("d") == 1


def test_a_busy_endpoint_is_asked_again(project, service):
    statuses = [503, 429, 502]
    answer = service.answer
    service.answer = lambda body: (statuses.pop(), {}) if statuses else answer(body)
    service.model["max_workers"] = 1
    assert project.evaluate()
    assert project.value("d") == 1


def test_a_credential_is_sent_but_never_written_and_a_new_one_keeps_the_replies(project, service, monkeypatch):
    service.model |= {"headers": {"X-Api-Key": "${APP_KEY}"}, "metadata": {"echo": "{{ json.echo }}"}}
    service.answer = lambda body: (200, {"answer": "x", "echo": service.seen[-1][1]["x-api-key"]})
    for key in ("sk-4f9a81c07be2d356aa", "sk-0b7e66d1a9c3f24877"):
        monkeypatch.setenv("APP_KEY", key)
        assert project.evaluate()
    assert [headers["x-api-key"] for _, headers, _ in service.seen] == ["sk-4f9a81c07be2d356aa"] * 4
    assert not any(b"4f9a81c07be2" in path.read_bytes() for path in project.folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"body": {"question": "{{ questoin }}"}}, "models.m reads the row, but there is no column 'questoin'"),
        ({"body": {"question": "prompt"}}, "the same for every row"),
        ({"body": {"q": "{{ prompt }}", "key": "${KEY}"}}, "under `headers`"),
        ({"response": "json.answer"}, "`response` must read `json`"),
        ({"params": {"k": 2}}, "`k` would not reach"),
        ({"http": "localhost/ask"}, "models.m.http: an address starts with"),
    ],
)
def test_a_mistake_is_reported_before_anything_is_asked(project, service, keys, message):
    service.model |= keys
    with pytest.raises(UserError, match=message):
        project.evaluate()
    assert not service.seen
