"""Entries, judges and tools that meet in one store."""

import pytest
from provider import completion

from evalmake.errors import UserError


def test_entries_that_ask_the_same_pay_once_and_others_run_side_by_side(project, provider):
    project.sums()
    model = project.api(provider)
    project.models["same"] = model | {"params": {"temperature": 0}}
    project.models["other"] = model | {"overrides": {"sums": {"system": "Hi"}}}
    provider.script = lambda call: provider.crowd(call, 16)
    assert project.evaluate()
    assert (provider.paid, provider.paid_twice) == (16, 0)


def test_two_judges_may_be_one_model(project, provider):
    project.sums("a", scorer={"name": "judge", "model": "m"})
    project.sums("b", scorer="judge")
    project.config["judges"] = {"j": project.api(provider)}
    provider.script = lambda call: "[[correct]]" if "<response" in call.prompt else None
    assert project.evaluate()


def test_a_refusal_loses_on_either_side_and_a_shared_game_is_charged_once(project, provider):
    project.sums(count=4, scorer={"name": "judge", "mode": "pairwise"})
    project.api(provider)
    project.api(provider, "shy")
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}

    def script(call):
        if call.body["model"] == "j":
            return "[[A]]" if call.prompt.index("plain words") < call.prompt.index("<response-B") else "[[B]]"
        return completion("filtered words", "content_filter") if call.body["model"] == "shy" else "plain words"

    provider.script = script
    assert project.evaluate()
    assert (project.value(), project.value(model="shy"), provider.paid) == (1, 0, 8)  # No judge is needed.
    project.models["shy"]["model"] = "other"
    provider.script = lambda call: "other words" if call.body["model"] == "other" else script(call)
    assert project.evaluate()
    assert (project.value(), project.value(model="shy"), provider.paid) == (1, 0, 8 + 4 + 8)
    assert sum(int(row["replies"]) for row in project.table("usage.csv")) == 8 + 8


def test_a_judges_missing_key_is_found_before_inference_is_paid_for(project, provider):
    project.sums(scorer="judge")
    project.api(provider)
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j", "api_key_env": "NOT_SET"}}
    with pytest.raises(UserError, match="NOT_SET"):
        project.evaluate()


def test_a_tools_network_failure_is_not_the_models_and_quotes_no_key(project, provider, monkeypatch):
    monkeypatch.setenv("SEARCH_KEY", "key-0123456789")
    source = """import os, urllib.error
def search():
    if os.path.exists("down"):
        raise urllib.error.URLError(os.environ["SEARCH_KEY"])
    return 1000
"""
    (project.folder / "tools.py").write_text(source)
    (project.folder / "down").touch()
    project.sums(count=1, functions=["tools.py:search"])
    project.api(provider)
    calling = completion(None, "tool_calls", tool_calls=[{"id": "c", "function": {"name": "search"}}])
    provider.script = lambda call: calling if len(call.body["messages"]) == 1 else call.prompt
    assert not project.evaluate()
    assert "[secret]" in project.status()["error"]
    (project.folder / "down").unlink()
    assert project.evaluate()
    assert (project.value(), provider.paid) == (1, 2)


def test_editing_what_a_scorer_imports_rescores(project, provider):
    project.sums(scorer="mine.py:grade")
    project.api(provider)
    (project.folder / "mine.py").write_text("from rules import VALUE\ndef grade():\n    return VALUE\n")
    (project.folder / "rules.py").write_text("VALUE = 2")
    assert project.evaluate()
    (project.folder / "rules.py").write_text("VALUE = 30")
    assert project.evaluate()
    assert project.value() == 30


def test_a_plain_headers_value_stays_in_an_answer(project, provider):
    project.dataset("d", [{"question": "Which type?", "answer": "application/json"}])
    project.api(provider, headers={"Accept": "application/json"})
    provider.script = lambda call: "application/json"
    project.evaluate()
    assert project.value("d") == 1
