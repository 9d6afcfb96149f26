import base64
import json
import shutil

import pytest
from provider import completion, error

from evalmake.errors import UserError

PNG = b"\x89PNG\r\n\x1a\n"


def calling(*calls):
    made = [
        {"id": f"c{i}", "function": {"name": name, "arguments": arguments}} for i, (name, arguments) in enumerate(calls)
    ]
    return completion(None, "tool_calls", tool_calls=made)


def test_a_turn_holds_the_models_own_reply_and_a_rerun_resumes_between_turns(project, provider):
    rows = [{"question": "What is 1 + 1?", "then": ["And 2 + 2?"], "answer": ["2", "4"]}]
    project.dataset("talk", rows, turns="then", scorer={"name": "number", "each_turn": True})
    project.api(provider, retries=0)
    provider.script = lambda call: error(500) if "And" in call.prompt else None
    assert not project.evaluate()
    provider.script = lambda call: None
    assert project.evaluate()
    assert [m["content"] for m in provider.calls[-1].body["messages"]] == [
        "What is 1 + 1?",
        "The answer is 2.",
        "And 2 + 2?",
    ]
    assert len(provider.calls) == 3
    assert project.scores("talk")[0]["scores"] == {"accuracy": 0.5, "accuracy_turn1": 1, "accuracy_turn2": 0}


def test_a_corpus_metric_stays_one_over_the_turns_of_a_conversation(project, provider):
    texts = ["the cat sat on the mat", "a dog ran far and wide, and then lay on the mat"]
    rows = [{"question": i, "answer": text} for i, text in enumerate(texts)]
    project.dataset("one", rows, scorer="chrf")
    project.dataset("talk", rows, turns=["Again."], scorer={"name": "chrf", "each_turn": True})
    project.api(provider)
    project.api(provider, "other")
    provider.script = lambda call: texts[0]
    assert project.evaluate()
    assert [float(row["value"]) for row in project.table()] == pytest.approx([project.value("one")] * 8)


def test_mt_bench_is_judged_turn_by_turn(project, providers, data):
    model, judge = providers(), providers()
    project.datasets["mt"] = {"task": "mt_bench", "path": str(data / "mt_bench/question.jsonl"), "limit": 8}
    project.api(model)
    project.config["judges"] = {"j": {"base_url": judge.url, "model": "j"}}
    model.script = lambda call: (
        "later words" if any(m["role"] == "assistant" for m in call.body["messages"]) else "first words"
    )
    judge.script = lambda call: "[[4]]" if "later words" in call.prompt else "[[8]]"
    assert project.evaluate()
    assert {row["metric"]: row["value"] for row in project.table()} == {
        "rating": "6.0",
        "rating_turn1": "8.0",
        "rating_turn2": "4.0",
    }


@pytest.mark.parametrize(("task", "form"), [("aime24", r"\boxed{25}"), ("lambada", "Answer: word")])
def test_a_tasks_shots_answer_in_the_form_that_its_prompt_asks_for(project, provider, task, form):
    rows = [{"problem": f"Problem {i}", "answer": "025", "text": f"Passage {i} has a last word"} for i in range(2)]
    project.datasets["d"] = {"task": task, "path": project.write("d.jsonl", rows), "method": "generate", "shots": 1}
    project.datasets["d"]["scorer"], provider.script = "exact", lambda call: "?"
    project.api(provider)
    assert project.evaluate()
    assert f"\n{form}\n" in provider.calls[0].prompt


@pytest.mark.parametrize(
    ("reply", "right", "names"),
    [
        (calling(("b", "{}"), ("a", '{"y": true, "x": 2.0}')), 1, 1),
        (calling(("b", "null"), ("a", '{"x": 2, "y": true}')), 1, 1),
        (calling(("a", '{"x": "2", "y": true}'), ("b", "")), 0, 1),
        (calling(("a", '{"x": 2, "y": 1}'), ("b", "{}")), 0, 1),
        (calling(("a", '{"x": 2'), ("b", "{}")), 0, 1),
        (calling(("a", '{"x": 2, "y": true}')), 0, 0),
        ("I would call a.", 0, 0),
    ],
)
def test_tool_calls_are_compared_by_name_and_arguments(project, provider, reply, right, names):
    row = {"question": "Go", "answer": [{"name": "a", "arguments": {"x": 2, "y": True}}, {"name": "b"}]}
    project.dataset("d", [row], tools=[{"name": "a", "parameters": {}}], scorer="tool_calls")
    project.api(provider)
    provider.script = lambda call: reply
    assert project.evaluate()
    assert project.scores("d")[0]["scores"] == {"accuracy": right, "name_accuracy": names}
    assert provider.calls[0].body["tools"][0]["function"]["name"] == "a"


def test_calls_are_not_expected_of_a_model_that_is_offered_no_tool(project, provider):
    project.dataset("d", [{"question": "Go", "answer": {"name": "a"}}], scorer="tool_calls")
    project.api(provider)
    with pytest.raises(UserError, match="offered nothing to call"):
        project.evaluate()


def test_a_judge_sees_the_calls_that_a_model_makes(project, provider):
    def script(call):
        if call.body["model"] == "j":
            return "correct" if 'book({"seats": 2})' in call.prompt else "incorrect"
        return "How many?" if "1000" in call.prompt else calling(("book", '{"seats": 2}'))

    project.sums(count=1, turns=["Two."], tools=[{"name": "book"}], scorer={"name": "judge", "each_turn": True})
    project.api(provider)
    project.config["judges"], provider.script = {"j": {"base_url": provider.url, "model": "j"}}, script
    assert project.evaluate()
    assert project.scores()[0]["scores"] == {"accuracy": 0.5, "accuracy_turn1": 0, "accuracy_turn2": 1}


def test_functions_are_run_in_a_bounded_loop_and_their_results_are_stored(project, provider):
    source = 'import random\ndef add(a: int, b: int = 0, **rest):\n    "Add."\n    return [a + b, random.random()]\n'
    (project.folder / "tools.py").write_text(source)
    project.sums(count=2, functions=["tools.py:add"], max_steps=3)
    project.api(provider)

    def script(call):
        messages = call.body["messages"]
        if len(messages) == 1 or "+ 1?" in messages[0]["content"]:
            return calling(("add", '{"a": "many"}'))
        return calling(("add", '{"a": 1000}')) if call.prompt.startswith("Error") else str(json.loads(call.prompt)[0])

    provider.script = script
    assert project.evaluate()
    assert [(row["outcome"], row["scores"]["accuracy"]) for row in project.scores()] == [("ok", 1), ("truncated", 0)]
    function = provider.calls[0].body["tools"][0]["function"]
    assert (function["description"], function["parameters"]["required"]) == ("Add.", ["a"])
    shutil.rmtree(project.results)
    assert project.evaluate()
    assert len(provider.calls) == 6


def test_an_image_is_known_by_its_bytes_which_only_the_page_holds(project, provider):
    project.api(provider)
    provider.script = lambda call: "cat"
    for name, pixels, paid in (("a.png", b"one" * 50, 1), ("moved.png", b"one" * 50, 1), ("moved.png", b"two" * 50, 2)):
        (project.folder / name).write_bytes(PNG + pixels)
        project.dataset("d", [{"question": "What?", "file": name, "answer": "cat"}], images=["{{ file }}"])
        assert project.evaluate()
        assert provider.paid == paid
    encoded = base64.b64encode(PNG + b"two" * 50).decode()
    assert f"data:image/png;base64,{encoded}" in provider.calls[1].prompt
    files = [path for top in ("results", "store") for path in (project.folder / top).rglob("*") if path.is_file()]
    assert [path.name for path in files if encoded.encode() in path.read_bytes()] == ["report.html"]


def test_a_calls_reasoning_and_signature_go_back_with_its_result_after_a_restart_too(project, provider):
    (project.folder / "tools.py").write_text("def look():\n    return 1000\n")
    project.sums(count=1, functions=["tools.py:look"])
    project.api(provider, retries=0)
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}, "extra_content": {"s": "1"}}
    first = completion(None, "tool_calls", tool_calls=[call], reasoning_content="Hm.", reasoning_details=[{"d": "2"}])
    provider.script = lambda call: first if len(provider.calls) == 1 else error(500)
    assert not project.evaluate()
    provider.script = lambda call: call.prompt
    assert project.evaluate()
    assert (provider.calls[-1].body["messages"][1], project.value()) == (first["choices"][0]["message"], 1)


@pytest.mark.parametrize(("kind", "need"), [("replay", "scorer: tool_calls"), ("completions", "tools")])
def test_a_model_that_cannot_call_tools_is_refused_at_the_start_and_not_scored_0(project, provider, kind, need):
    rows = [{"question": "?", "answer": {"name": "f"}}]
    project.dataset("d", rows, tools=[{"name": "f"}], scorer="tool_calls")
    project.api(provider, "able")
    project.replay("d", ["f()"]) if kind == "replay" else project.api(provider, api=kind)
    with pytest.raises(UserError, match=rf"models.m cannot do `{need}`.*skip it with `models: \[able\]`"):
        project.evaluate()
