"""Credentials reach no file and no screen, and nothing but credentials is redacted."""

import json
import random
import string
from urllib.parse import quote, quote_plus

import pytest
from provider import error

from evalmake.errors import UserError
from evalmake.records import Prediction, Reply
from evalmake.secrets import add_credential, redact, redacted

KEY = "sk-9f8e7d6c/5b4a+3c2d1e0fAbCdEfGh"


def files_holding(project, text):
    files = [path for path in project.folder.rglob("*") if path.is_file() and path.name != "eval.yaml"]
    return [path for path in files if text.encode() in path.read_bytes()]


@pytest.mark.parametrize("params", [{"api_key": KEY}, {"extra_headers": {"Authorization": f"Bearer {KEY}"}}])
@pytest.mark.parametrize("place", ["model", "override", "dataset"])
def test_a_key_among_params_is_refused_naming_the_right_keys(project, provider, params, place):
    dataset, model = project.sums(), project.api(provider, overrides={"sums": {}})
    {"model": model, "override": model["overrides"]["sums"], "dataset": dataset}[place]["params"] = params
    with pytest.raises(UserError, match=r"`api_key_env`.*`headers`") as refusal:
        project.evaluate()
    assert "9f8e" not in str(refusal.value)


@pytest.mark.parametrize(
    "mistake",
    [
        {"headers": [f"Authorization: Bearer {KEY}"]},
        {"headers": [{"Authorization": KEY}]},
        {"headers": f"Authorization: {KEY}"},
        {"headers": {f"Authorization:{KEY}": None}},
        {"headers": {"X-Key": [KEY]}},
        {"api_key": KEY},
        {"api_key_env": KEY},
        {"api_key_env": [KEY]},
        {"base_url": {"url": f"http://me:{KEY}@host"}},
        {"proxy": [f"http://me:{KEY}@host"]},
        {"serve": ["vllm", "--api-key", KEY, "{port}"]},
        {"params": [f"api_key={KEY}"]},
        {"params": f"api_key={KEY}"},
    ],
)
def test_an_error_in_the_config_prints_no_key(project, provider, mistake):
    project.sums()
    project.api(provider, **mistake)
    with pytest.raises(UserError) as refusal:
        project.evaluate()
    assert "9f8e" not in str(refusal.value)


def test_ordinary_headers_variables_and_stand_in_keys_change_no_prompt_reply_or_score(project, provider, monkeypatch):
    variables = {
        "MAX_TOKENS": "123456789",
        "TOKENIZER_PATH": "models/qwen3-8b-v2",
        "HF_TOKEN_PATH": "secrets/hf-token.txt",
        "EOS_TOKEN": "<|end_of_text|>",
        "TOKEN_ENCODING": "cl100k_base",
        "ANSWER_KEY": "gold_answer_text",
        "SORT_KEY": "created_at",
        "OPENAI_API_KEY": "not-needed",
        "THE_KEY": "EMPTY",
    }
    headers = {"X-Team": "customer-support", "X-Unit": "sales-emea-2024-q3", "X-Model-Version": "a1b2c3d4e5"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    texts = [*variables.values(), *headers.values()]
    project.dataset("d", [{"question": text, "answer": text} for text in texts])
    project.api(provider, headers=headers, api_key_env="THE_KEY")
    provider.script = lambda call: call.prompt
    assert project.evaluate()
    assert [prediction["response"] for prediction in project.predictions("d")] == texts
    assert project.value("d") == 1
    assert not files_holding(project, "[secret]")


def test_a_short_password_is_redacted_from_errors_and_left_in_replies(project, provider):
    project.sums(count=1)
    project.dataset("d", [{"question": "Say it.", "answer": "hunter2"}])
    project.api(provider, base_url=provider.url.replace("//", "//me:hunter2@"))
    provider.script = lambda call: "hunter2" if "Say" in call.prompt else error(400, "bad password hunter2")
    project.evaluate()
    assert "bad password [secret]" in project.status()["error"]
    assert project.value("d") == 1


def test_a_reply_that_quotes_a_key_is_not_followed_up_twice(project, provider, monkeypatch):
    monkeypatch.setenv("THE_KEY", KEY)
    dataset = project.sums(count=1, turns=["Go on."])
    project.api(provider, api_key_env="THE_KEY")
    provider.script = lambda call: f"Your key is {KEY}."
    assert project.evaluate()
    dataset["version"] = 2
    assert project.evaluate()
    assert provider.paid == 2
    assert not files_holding(project, "9f8e7d6c")


def test_any_key_is_redacted_in_any_spelling_and_when_clipped():
    rng = random.Random(0)
    spellings = [str, quote, quote_plus, repr, json.dumps, lambda key: json.dumps(key).replace("/", "\\/")]
    for _ in range(50):
        key = "k1" + "".join(rng.choices(string.ascii_letters + string.digits + '/+=_-"\\&', k=rng.randint(20, 90)))
        add_credential(key, key[:15] + "-another-key-of-that-provider")
        for spell in spellings:
            assert redact(f"got {spell(key)} back").replace('"', "").replace("'", "") == "got [secret] back"
        cut = rng.randint(12, len(key))
        assert redact(f"got {key[:cut]}") == "got [secret]"
        assert redact(f"{key[-cut:]} back") == "[secret] back"
        assert redacted(Reply(text=f"a {key} b")).text == "a [secret] b"
        assert redacted(Prediction(id=0, repeat=0, prompt="", outcome="failed", error=key[:cut])).error == "[secret]"


def test_a_reply_may_hold_the_prefix_that_all_of_a_providers_keys_share():
    add_credential("sk-ant-api03-9f8e7d6c5b4a3c2d1e0f")
    reply = Reply(text="Its keys begin with sk-ant-api03-.")
    assert redacted(reply) == reply


def test_export_withholds_a_private_datasets_templates(project, provider, monkeypatch):
    scorer = {"name": "regex", "pattern": "(confidential|\\d+)"}
    project.sums(private=True, prompt="Confidential: {{ question }}", system="confidential", scorer=scorer)
    project.sums("open", prompt="Public: {{ question }}")
    project.api(provider)
    assert project.evaluate()
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": ".", "CONFIG_DIR": "."}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    project.evalmake("export", "wandb")
    record = next(project.folder.glob("wandb/offline-run-*/*.wandb")).read_bytes()
    assert b"Public: " in record
    assert b"onfidential" not in record
