"""Targets that come from pandas, and an `aggregate` that is defined in a notebook."""

import json

import pandas as pd
import pytest

import evalmake
from evalmake.errors import UserError


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(prompt):
    return prompt


def values(path, model=echo, **keys):
    dataset = {"path": path, "prompt": "{{ q }}", "target": "{{ a }}", **keys}
    summary = evalmake.load_summary(evalmake.evaluate({"models": {"m": model}, "datasets": {"d": dataset}}))
    return dict(zip(summary["metric"], summary["value"], strict=True))


@pytest.mark.parametrize("source", ["frame", "jsonl", "csv", "xlsx"])
def test_a_perfect_reply_matches_a_json_target_that_is_built_from_columns(source):
    rows = [
        {"vendor": "A", "total": None, "day": "2024-01-02", "paid": True, "tags": ["x", "y"]},
        {"vendor": None, "total": 12.5, "day": None, "paid": False, "tags": []},
    ]
    frame = pd.DataFrame(rows).assign(q=list(map(json.dumps, rows)), day=lambda table: pd.to_datetime(table["day"]))
    frame.assign(day=["2024-01-02", None]).to_json("d.jsonl", orient="records", lines=True)
    frame.to_csv("d.csv", index=False)
    frame.to_excel("d.xlsx", index=False)
    target = "{{ {'vendor': vendor, 'total': total, 'day': day, 'paid': paid, 'tags': tags} }}"
    assert values(frame if source == "frame" else f"d.{source}", target=target, scorer="json")["accuracy"] == 1


def test_integers_that_pandas_made_floats_are_matched_as_integers():
    frame = pd.DataFrame({"q": ["1", "2", "3"], "a": [1, 2, None]}).dropna()
    frame.to_csv("d.csv", index=False)
    assert values(frame)["accuracy"] == 1
    assert values(frame, scorer="classify")["accuracy"] == 1
    assert values("d.csv", scorer="classify")["accuracy"] == 1
    assert frame["a"].dtype == float


def test_a_frames_dates_match_dates_and_its_fractions_and_prompts_are_kept():
    assert values(pd.DataFrame({"q": ["2024-01-02"], "a": pd.to_datetime(["2024-01-02"])}))["accuracy"] == 1
    assert values(pd.DataFrame({"q": ["1.0", "2.5"], "a": [1.0, 2.5]}))["accuracy"] == 1
    assert values(pd.DataFrame({"q": [1.0, 2.0], "a": ["1.0", "2.0"]}))["accuracy"] == 1


def test_a_notebooks_aggregate_runs_and_an_edit_of_it_scores_again(tmp_path):
    frame = pd.DataFrame({"q": ["1", "2", "6"], "a": [1, 1, 1]})
    factor = 1

    def numbers(response, target):
        return {"error": float(response) - float(target)}

    def worst(error):
        return factor * error.max()

    assert values(frame, scorer={"name": numbers, "aggregate": worst}) == {"worst": 5}
    factor = 2
    assert values(frame, scorer={"name": numbers, "aggregate": worst}) == {"worst": 10}
    (tmp_path / "own.py").write_text("def numbers(response):\n    return {'error': 1}\n")
    with pytest.raises(UserError, match="give both as function objects"):
        values(frame, scorer={"name": "own.py:numbers", "aggregate": worst})
