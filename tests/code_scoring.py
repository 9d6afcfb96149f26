"""Scores one program against one text of tests, in the real sandbox."""

import asyncio

import pytest

from evalmake.errors import UserError
from evalmake.records import Prediction, Sample
from evalmake.sandbox import bubblewrap
from evalmake.scoring.scorers import code


@pytest.fixture(autouse=True)
def sandbox():
    try:
        bubblewrap.require()
    except UserError as error:
        pytest.skip(str(error))


def sample(tests, stub="", prompt=""):
    return Sample(id=0, messages=[{"role": "user", "content": prompt}], row={"tests": tests, "stub": stub})


SCORER = code.Code(tests="{{ tests }}", stub="{{ stub }}")


def failure(program, tests, stub=""):
    prediction = Prediction(id=0, repeat=0, prompt="", response=program, outcome="ok")
    score = asyncio.run(SCORER.score(sample(tests, stub), prediction))
    assert score.scores == {"accuracy": float(not score.reason)}
    return score.reason
