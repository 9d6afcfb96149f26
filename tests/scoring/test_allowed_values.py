"""Tool calls against lists of allowed values, and replays that hold calls."""

import csv
import itertools
import json
import random

import pytest

from evalmake.config.parse_task import parse_task
from evalmake.data.samples import render_samples
from evalmake.errors import UserError
from evalmake.scoring.allowed_values import arguments_fit, can_pair

SCHEMA = {
    "required": ["city"],
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer"},
        "at": {"type": "array", "items": {"type": "number"}},
        "who": {"type": "object"},
    },
}
ALLOWED = {"city": ["New York", "NYC", ""], "days": [1, ""], "at": [[1.0, 2.5]], "who": [{"name": ["Al", "Bo"]}, ""]}
RIGHT = {"city": "NYC", "at": [1.0, 2.5]}


@pytest.mark.parametrize(
    ("arguments", "plainly", "as_bfcl"),
    [
        (RIGHT, True, True),
        (RIGHT | {"days": 1, "who": {"name": "Bo"}}, True, True),
        (RIGHT | {"city": "new-york"}, False, True),
        (RIGHT | {"days": 1.0}, True, False),
        (RIGHT | {"at": [1, 2.5]}, True, False),
        (RIGHT | {"days": True}, False, False),
        (RIGHT | {"days": "1"}, False, False),
        (RIGHT | {"days": ""}, False, False),
        (RIGHT | {"at": [2.5, 1.0]}, False, False),
        (RIGHT | {"who": {}}, False, False),
        (RIGHT | {"extra": 1}, False, False),
        ({"city": "NYC"}, False, False),
        ({"at": [1.0, 2.5]}, False, False),
        (None, False, False),
    ],
)
def test_each_argument_must_have_an_allowed_value(arguments, plainly, as_bfcl):
    assert arguments_fit(arguments, ALLOWED, SCHEMA, as_bfcl=False) == plainly
    assert arguments_fit(arguments, ALLOWED, SCHEMA, as_bfcl=True) == as_bfcl


def test_calls_are_right_if_any_order_of_them_is():
    rng = random.Random(0)
    for _ in range(300):
        made = rng.choices(range(4), k=4)
        expected = [rng.sample(range(4), 2) for _ in made]
        orders = itertools.permutations(made)
        possible = any(all(call in allowed for call, allowed in zip(order, expected, strict=True)) for order in orders)
        assert can_pair(made, expected, lambda call, allowed: call in allowed) == possible


def booking(project, arguments, count, **options):
    rows = [{"question": f"Book {i}.", "answer": [{"name": "book", "arguments": arguments}]} for i in range(count)]
    project.dataset("d", rows, tools=[{"name": "book"}], scorer={"name": "tool_calls", **options})


def test_a_replay_in_csv_holds_calls_in_either_form(project):
    booking(project, {"seats": [2, 3]}, 4, allowed_values=True)
    calls = [
        [{"name": "book", "arguments": {"seats": 2}}],
        [{"id": "a", "type": "function", "function": {"name": "book", "arguments": '{"seats": 3}'}}],
        [{"name": "book", "arguments": '{"seats": '}],
    ]
    rows = [["d", i, "", json.dumps(each)] for i, each in enumerate(calls)] + [["d", 3, "I cannot.", ""]]
    with (project.folder / "replies.csv").open("w") as file:
        csv.writer(file).writerows([["dataset", "id", "response", "tool_calls"], *rows])
    project.models["m"] = {"replay": "replies.csv"}
    assert project.evaluate()
    assert [row["scores"]["accuracy"] for row in project.scores("d")] == [1, 1, 0, 0]


def test_with_functions_a_replays_text_is_the_answer_after_its_calls(project):
    (project.folder / "tools.py").write_text("def double(x: int):\n    'Twice x.'\n    return 2 * x\n")
    project.dataset("d", [{"question": "Twice 2?", "answer": 4}], functions=["tools.py:double"], scorer="number")
    project.replay("d", [{"id": 0, "response": "4", "tool_calls": [{"name": "double", "arguments": {"x": 2}}]}])
    assert project.evaluate()
    assert project.value("d") == 1


@pytest.mark.parametrize(
    ("allowed", "call", "message"),
    [
        (2, {"name": "book"}, r"each argument of book\(\) is a list"),
        ([2], {"name": "book", "args": {}}, "must be like"),
    ],
)
def test_a_target_or_a_replayed_call_of_another_shape_is_refused(project, allowed, call, message):
    booking(project, {"seats": allowed}, 1, allowed_values=True)
    project.replay("d", [{"id": 0, "tool_calls": [call]}])
    with pytest.raises(UserError, match=message):
        project.evaluate()


def first_allowed(value):
    if isinstance(value, list):
        return list(map(first_allowed, value))
    if not isinstance(value, dict):
        return value
    options = {key: each if isinstance(each, list) else [each] for key, each in value.items()}
    given = {key: [option for option in each if option != ""] for key, each in options.items()}
    return {key: first_allowed(each[0]) for key, each in given.items() if each}


def test_bfcl_v4_takes_its_own_answers(project, data):
    keys = {"task": "bfcl", "path": str(data / "bfcl/v4")}
    replies = []
    for sample in render_samples(parse_task(keys, project.folder, "d")):
        assert not any("." in tool["function"]["name"] or '"dict"' in json.dumps(tool) for tool in sample.tools)
        calls = [call | {"arguments": first_allowed(call["arguments"])} for call in json.loads(sample.target)]
        replies.append({"id": sample.id, "response": "Here.", "tool_calls": calls[::-1]})
    project.datasets["d"] = keys
    project.replay("d", replies)
    assert project.evaluate()
    assert len(replies) == 1538
    # These answers contradict their tools' schemas, and the makers' checker fails them too.
    contradictory = ["live_simple_106-63-0", "live_simple_112-68-0", "parallel_multiple_12", "parallel_multiple_26"]
    assert [row["id"] for row in project.scores("d") if not row["scores"]["accuracy"]] == contradictory


def test_bfcl_offers_each_question_its_own_tools(project, provider, data):
    provider.script = lambda call: "No tool fits."
    project.api(provider)
    project.datasets["d"] = {"task": "bfcl", "path": str(data / "bfcl/v4"), "files": "*irrelevance*", "limit": 5}
    assert project.evaluate()
    assert [call.body["tools"][0]["function"]["parameters"]["type"] for call in provider.calls] == ["object"] * 5
    assert project.value("d") == 1
