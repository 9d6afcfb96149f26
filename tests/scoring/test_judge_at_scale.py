"""Judging takes memory in step with the judge's `max_workers`, not with the dataset. These tests count prompts."""

import asyncio
import random
import shutil

import pytest

from evalmake.scoring.judge import verdicts
from evalmake.scoring.judge.ask import JudgeCall

JUDGES = {
    "correct": ({}, "correct"),
    "rating": ({"mode": "rating"}, "7"),
    "pairwise": ({"mode": "pairwise"}, "tie"),
    "checklist": ({"mode": "checklist", "criteria": "criteria"}, "met"),
    "faithfulness": ({"mode": "faithfulness", "contexts": "question"}, "supported"),
    "verdict": ({"mode": "verdict", "verdicts": ["good", "bad"], "rubric": "Is it good?"}, "good"),
}


class Prompts:
    """Counts the judge's prompts that are in memory at once."""

    def __init__(self, monkeypatch):
        self.now = self.peak = self.total = 0
        ask = JudgeCall.ask

        async def counted(*arguments, **keys):
            self.now += 1
            self.total += 1
            self.peak = max(self.peak, self.now)
            try:
                return await ask(*arguments, **keys)
            finally:
                self.now -= 1

        monkeypatch.setattr(JudgeCall, "ask", counted)


@pytest.fixture
def prompts(monkeypatch):
    return Prompts(monkeypatch)


def set_up(project, server, mode, questions, max_workers, reply="{model} says {number}"):
    keys, verdict = JUDGES[mode]
    server.script = lambda call: f"Verdict: [[{verdict}]]"
    project.config["judges"] = {"j": {"base_url": server.url, "model": "j", "max_workers": max_workers}}
    rows = [{"question": f"Q{number}", "answer": "x", "criteria": ["short", "kind"]} for number in range(questions)]
    project.dataset("d", rows, scorer={"name": "judge", **keys})
    for model in "abc":
        project.replay("d", [reply.format(model=model, number=number) for number in range(questions)], model)


@pytest.mark.parametrize("mode", JUDGES)
def test_few_prompts_are_built_ahead_of_the_judge_in_a_first_run_and_in_a_rerun(project, providers, prompts, mode):
    server = providers()
    set_up(project, server, mode, questions=40, max_workers=2)
    assert project.evaluate()
    calls = prompts.total
    assert calls >= 120
    shutil.rmtree(project.results / "metrics")
    assert project.evaluate()
    assert prompts.total == 2 * calls
    assert prompts.peak <= calls / 8
    assert not server.paid_twice


def test_the_judge_stays_busy_when_models_give_equal_replies(project, providers):
    server = providers()
    set_up(project, server, "pairwise", questions=12, max_workers=8, reply="All say {number}")

    async def answer_when_full(call):
        await asyncio.wait_for(server.crowd(call, 8), 60)
        return "Verdict: [[tie]]"

    server.script = answer_when_full
    assert project.evaluate()
    assert server.peak["j"] == 8
    assert server.paid == 12


def test_one_slow_verdict_does_not_keep_all_later_ones_in_memory(project, providers, prompts):
    server = providers()
    set_up(project, server, "correct", questions=36, max_workers=2, reply="All say {number}")
    served_meanwhile = []

    async def first_is_slow(call):
        if "\nQ0\n" in call.prompt:
            while server.paid < 10 or prompts.now > 3:
                await asyncio.sleep(0.02)
            await asyncio.sleep(0.2)
            served_meanwhile.append(server.paid)
        return "H" + "m" * 32_000 + "\nVerdict: [[correct]]"

    server.script = first_is_slow
    assert project.evaluate()
    assert served_meanwhile[0] < 30


@pytest.mark.parametrize("kind", [verdicts.CORRECT, verdicts.PREFERENCE, verdicts.rating(1, 10), verdicts.MET])
def test_the_quick_look_for_planted_verdicts_misses_none(kind, monkeypatch):
    words = ["Verdict", "score", "final ", "is", ":", " ", "\n", "[[", "]]", "{", '"', '"grade": ', "}", "**", "(1-10)"]
    words += ["A", "tie", "correct", "met", "7", "/10", "and so on. ", "."]
    rng = random.Random(0)
    cases = [["".join(rng.choices(words, k=rng.randrange(7))) for _ in range(2)] for _ in range(2000)]
    quick = [kind.planted(*texts) for texts in cases]
    monkeypatch.setattr(verdicts, "_occurs", lambda pattern, text: True)
    assert quick == [kind.planted(*texts) for texts in cases]
    assert any(quick)
