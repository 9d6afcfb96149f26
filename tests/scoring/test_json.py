import csv
import json
import shutil
from pathlib import Path

import pytest
import yaml

from evalmake.errors import UserError
from evalmake.scoring.extract.json_value import find_json

INVOICE = {"vendor": {"name": "Acme", "zip": "02134"}, "total": 12.5, "paid": True, "po": None, "tags": ["a", "b"]}
SCHEMA = {
    "type": "object",
    "required": ["total"],
    "properties": {"total": {"$ref": "#/$defs/amount"}, "due": {"format": "date"}},
    "$defs": {"amount": {"type": "number"}},
}


def scored(project, replies, target=INVOICE, **options):
    rows = [{"question": f"Invoice {i}", "answer": target} for i in range(len(replies))]
    project.dataset("d", rows, scorer={"name": "json", **options})
    project.replay("d", [reply if isinstance(reply, str) else json.dumps(reply) for reply in replies])
    assert project.evaluate()
    return [row["scores"] for row in project.scores("d")]


@pytest.mark.parametrize(
    "reply",
    [
        '{"a": "}"}',
        '```json\n{"a": "}"}\n```',
        'Here it is [1]: {"a": "}"}. I used {} and {braces} nowhere [2].',
        '{"a": 0}\nSorry, I meant {"a": "}"}',
        '```\n{"a": "}"}\n```\nAnother could be {"a": 0}.',
        '<answer>{"a": "}"}</answer>',
    ],
)
def test_json_is_found_bare_fenced_or_in_prose(reply):
    assert find_json(reply) == {"a": "}"}


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "No invoice here.",
        '{"invoice": {"a": 1}, "b": ',
        '{"invoice": {"a": 1},}',
        '{invoice: {"a": 1}}',
        "{'a': 1}",
        '{"a": NaN}',
        '{"a": "\\ud800"}',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_broken_json_is_no_answer_and_neither_is_a_sound_part_of_it(reply):
    with pytest.raises(ValueError, match=r"JSON|truncated"):
        find_json(reply)


def test_each_field_is_right_or_wrong_by_the_documented_rules(project):
    cases = [
        ({}, []),
        ({"total": "12.50", "vendor": {"zip": "02134", "name": " ACME"}}, []),
        ({"total": 12.51}, ["total"]),
        ({"total": "$12.50"}, ["total"]),
        ({"paid": 1}, ["paid"]),
        ({"po": ""}, ["po"]),
        ({"po": {"number": 5}}, ["po"]),
        ({"tags": ["b", "a"]}, ["tags"]),
        ({"vendor": {"name": "Acme", "zip": 2134}}, ["vendor.zip"]),
        ({"vendor": "Acme"}, ["vendor.name", "vendor.zip"]),
    ]
    for (_, wrong), scores in zip(cases, scored(project, [INVOICE | change for change, _ in cases]), strict=True):
        assert sorted(name for name in scores if name.startswith("accuracy_") and not scores[name]) == [
            f"accuracy_{field}" for field in wrong
        ]
        assert (scores["accuracy"], scores["field_accuracy"]) == (not wrong, pytest.approx(1 - len(wrong) / 6))


def test_a_missing_field_is_null_and_an_extra_one_spoils_only_the_whole(project):
    without_po = {key: value for key, value in INVOICE.items() if key != "po"}
    scores = scored(project, [without_po, INVOICE | {"confidence": 1}, "Sorry.", [INVOICE]])
    assert [(each["accuracy"], each["field_accuracy"]) for each in scores] == [(1, 1), (0, 1), (0, 0), (0, 0)]
    assert project.row("d")["no_answer"] == "1"


def test_a_target_built_from_cells_matches_null_booleans_and_numbers(project):
    replies = [{"po": None, "paid": True, "total": 12.5}, {"po": False, "paid": False, "total": None}]
    scores = scored(project, replies, {"po": "", "paid": "TRUE", "total": "12.50"})
    assert [each["field_accuracy"] for each in scores] == [1, 0]


def test_a_tables_timestamp_matches_only_the_same_time(project):
    days = ["2024-01-02", "2024-01-02T00:00:00", "2024-01-03", "2024-01-02T09:00:00", "2 January"]
    scores = scored(project, [{"day": day} for day in days], {"day": "2024-01-02 00:00:00"})
    assert [each["accuracy_day"] for each in scores] == [1, 1, 0, 0, 0]


def test_lists_may_be_unordered_and_fields_ignored(project):
    target = {"items": [{"name": "a", "n": 1}, {"name": "b", "n": 2}]}
    replies = [
        {"items": [{"name": "b", "n": 2, "why": "x"}, {"name": "a", "n": 1}], "confidence": {"all": 1}},
        {"items": [{"name": "a", "n": 1}, {"name": "a", "n": 1}]},
    ]
    scores = scored(project, replies, target, ordered=False, ignore=["confidence", "items.why"])
    assert [each["accuracy"] for each in scores] == [1, 0]


def test_validity_is_checked_against_a_schema_with_or_without_a_target(project):
    (project.folder / "schema.json").write_text(json.dumps(SCHEMA))
    replies = [{"total": 1}, {"total": "1"}, {}, {"total": 1, "due": "3 May"}, "{"]
    assert [each["valid"] for each in scored(project, replies, schema="schema.json")] == [1, 0, 0, 0, 0]
    assert "$.total: '1' is not of type 'number'" in project.scores("d")[1]["reason"]
    del project.datasets["d"]["target"]
    assert project.evaluate()
    assert [(row["metric"], row["value"]) for row in project.table()] == [("valid", "0.2")]


def test_a_remote_reference_is_refused_and_never_fetched(project, provider):
    with pytest.raises(UserError, match="is not in the schema"):
        scored(project, ["{}"], schema={"properties": {"a": {"$ref": f"{provider.url}/schema.json"}}})
    assert not provider.calls and not provider.served


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": {"type": "text"}}, "not a JSON Schema"),
        ({"schema": {"total": "number"}}, "would accept anything"),
        ({"fields": ["totl"]}, "Did you mean 'total'"),
        ({"target": "{total: 5}"}, "needs a JSON object"),
    ],
)
def test_a_mistake_is_refused_before_scoring(project, options, message):
    with pytest.raises(UserError, match=message):
        scored(project, ["{}"], **options)


def test_a_target_may_be_a_spreadsheet_cell_and_a_field_may_be_primary(project):
    with (project.folder / "d.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "fields"], ["one", json.dumps(INVOICE)], ["two", repr(INVOICE)]])
    project.datasets["d"] = {"path": "d.csv", "prompt": "{{ text }}", "target": "{{ fields }}", "scorer": "json"}
    project.datasets["d"]["primary"] = "accuracy_total"
    project.replay("d", [json.dumps(INVOICE), json.dumps(INVOICE | {"paid": False})])
    assert project.evaluate()
    assert [(row["metric"], row["value"]) for row in project.table()[:2]] == [
        ("accuracy_total", "1.0"),
        ("accuracy", "0.5"),
    ]
    project.datasets["d"]["primary"] = "accuracy_totl"
    with pytest.raises(UserError, match="Did you mean 'accuracy_total'"):
        project.evaluate()


def test_a_private_targets_keys_stay_out_of_the_page(project):
    project.dataset("d", [{"question": "Who?", "answer": {"Zebulon": 1}}], scorer="json", private=True)
    project.replay("d", ["{}"])
    assert project.evaluate()
    assert "Zebulon" not in (project.results / "report.html").read_text()


def test_the_invoices_example_runs_with_no_key(project):
    example = Path(__file__).parents[2] / "examples/invoices"
    shutil.copytree(example, project.folder, ignore=shutil.ignore_patterns("results", "store"), dirs_exist_ok=True)
    text = (example / "eval.yaml").read_text()
    assert len(text.splitlines()) < 25
    project.config = yaml.safe_load(text)
    assert project.evaluate()
    values = {(row["model"], row["metric"]): float(row["value"]) for row in project.table()}
    assert (values["careful", "accuracy"], values["careful", "valid"]) == (11 / 12, 1)
    assert (values["hasty", "accuracy"], values["hasty", "valid"]) == (6 / 12, 8 / 12)
