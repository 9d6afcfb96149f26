"""Misread replies, rebuilt from public bug reports (model-labelled)."""

from pathlib import Path

import pytest
from project import read_lines
from scoring.replayed import replayed

REPLIES = read_lines(Path(__file__).parent / "cases/replies.jsonl")
CASES = [case for case in REPLIES if "code" not in str(case["scorer"])]
SCORERS = list({str(case["scorer"]): case["scorer"] for case in CASES}.values())


def row(case):
    choices = {"options": case["choices"]} if "choices" in case else {}
    return {"question": case["question"], "answer": case["target"], **choices, **case.get("row", {})}


@pytest.mark.parametrize("scorer", SCORERS, ids=str)
def test_each_reported_reply_scores_as_a_reader_would(project, scorer):
    cases = [case for case in CASES if case["scorer"] == scorer]
    keys = {"target": None} if scorer == "ifeval" else {}
    scored = replayed(project, scorer, [case["response"] for case in cases], list(map(row, cases)), **keys)
    right = [set(score["scores"].values()) == {1} for score in scored]
    assert [case["response"] for case, found in zip(cases, right, strict=True) if found != case["right"]] == []
