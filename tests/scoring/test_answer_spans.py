"""A score says where in the reply its answer was, or what was looked for in vain."""

import asyncio
import random
import re

import pytest
from scoring.replayed import replayed
from scoring.test_extraction_properties import PIECES

from evalmake.records import Prediction, Sample
from evalmake.scoring.extract.expression import find_expression
from evalmake.scoring.scorers.choice import Choice
from evalmake.scoring.scorers.classify import Classify
from evalmake.scoring.scorers.contains import Contains
from evalmake.scoring.scorers.exact import Exact
from evalmake.scoring.scorers.json import Json
from evalmake.scoring.scorers.math import Math
from evalmake.scoring.scorers.number import Number
from evalmake.scoring.scorers.regex import Regex

PLANETS = ["Mercury", "Venus", "Earth", "Mars"]


def marked(scorer, target, reply):
    """The reply with ⟦ and ⟧ around each span."""
    sample = Sample(id=0, messages=[{"role": "user", "content": "Which?"}], target=target, choices=PLANETS)
    prediction = Prediction(id=0, repeat=0, prompt="Which?", response=reply, outcome="ok")
    answer = asyncio.run(scorer.score(sample, prediction)).answer
    for start, end in sorted(scorer.answer_spans(sample, prediction, answer), reverse=True):
        reply = f"{reply[:start]}⟦{reply[start:end]}⟧{reply[end:]}"
    return reply


@pytest.mark.parametrize(
    ("scorer", "target", "expected"),
    [
        (Number(), "18", "She has 18 eggs. The answer is ⟦18⟧.\n\nCheck: 18 - 9 = 9, and 118 is not 18."),
        (Number(), "18", "9 + 9 = 18 eggs. So she makes $⟦18⟧.\n\nQuestion: What is 17 + 1?\nAnswer: 18"),
        (Number(), "5", "**⟦3⟧ hours.** The train needs 3 hours."),
        (Number(), "1200", "1200 ÷ 1 = 1200, so $\\boxed{⟦1{,}200⟧}$"),
        (Number(), "0.5", "Half is 0.5. The answer is $⟦\\frac{1}{2}⟧$."),
        (Number(), "18", "Take 18 and 0. The answer is ⟦eighteen⟧."),
        (Number(), "-4", "😀 4 − 8 = −4\u200b. Answer: ⟦−４⟧"),
        (Number(), "7", '{"steps": "7 times 1", "answer": ⟦7⟧, "confidence": 7}'),
        (Number(), "7", "The answer is ⟦7⟧. ~~The answer is 7.~~"),
        (Math(), "x^2", "We get x^2, so $\\boxed{⟦x^2⟧}$. Indeed x^2 fits."),
        (Math(), "1, 2", "Try 1 and 2: $\\boxed{⟦1⟧}$ or $\\boxed{⟦2⟧}$"),
        (Math(), "5", "It has 5 sides. The answer is $⟦5⟧$ cm."),
        (Choice(), "B", "A is cold and B is hot. The answer is (⟦B⟧). Plan B is Venus."),
        (Choice(), "A", "A small one is near. Answer: ⟦A⟧\n\nA planet like that is hot."),
        (Choice(), "B", "Venus is option B. The answer is ⟦Venus⟧."),
        (Choice(), "B", "⟦B⟧. Venus"),
        (Choice(), "B", "Answer: ⟦b⟧"),
        (Choice(multiple=True), "A", "A and C are rocky. Answer: ⟦A⟧⟦C⟧"),
        (Exact(after="Answer:"), "paris", "Paris or Lyon?\nAnswer: **⟦Paris⟧**.\nParis is large."),
        (Exact(), "o'brien", "O’Brien? <answer>⟦O’Brien⟧</answer> So O’Brien."),
        (Contains(), "Paris", "Parisians say it is not Paris. But it is ⟦PARIS⟧. Paris is large."),
        (Regex(pattern=r"Pick (\w)", which="first"), "B", "B? Pick ⟦B⟧. Pick B."),
        (Regex(pattern=r"(yes|no)"), "yes", "yes <answer>I say ⟦yes⟧</answer> yes"),
        (Classify(labels=["tech_support", "sales"]), "sales", "Not sales. Label: ⟦Tech support⟧\nAsk tech support."),
        (Json(), '{"a": 1}', 'Like {"a": 1}:\n```json\n⟦{"a": 1}⟧\n```\nThat is {"a": 1}.'),
    ],
)
def test_the_span_is_the_place_that_the_scorer_took(scorer, target, expected):
    assert marked(scorer, target, re.sub("[⟦⟧]", "", expected)) == expected


def test_the_span_is_found_among_any_number_of_equal_texts():
    rng = random.Random(0)
    for _ in range(100):
        scorer, answer = rng.choice([(Number(), "42"), (Choice(), "C"), (Exact(after="Answer:"), "Rome")])
        before, after = (f"Think of {answer} again.\n" * rng.randrange(40) for _ in range(2))
        reply = f"{before}Final Answer: {answer}\n\n{after}"
        assert marked(scorer, answer, reply) == f"{before}Final Answer: ⟦{answer}⟧\n\n{after}"


def test_a_reply_that_ends_with_its_answer_gets_the_span_that_reading_it_again_would_find(monkeypatch):
    rng = random.Random(0)
    openings = [
        *("", "So # it is.\n", "The answer is #.\n", "<answer>#</answer>\n", '{"answer": "#"}\n', "$\\boxed{#}$ or\n"),
        *("It is #.\n\nQuestion: And now?\n", "It is #.\n问题：", "#<|im_end|>\n", "~~#~~\n", "B: no\n", "If so, "),
    ]
    endings = [
        *("Answer: #", "**Final answer:** #.", "A: #", "#### #", "So the answer is $#$.", "It is $\\boxed{#}$ cm."),
        *(
            "\\[\n\\boxed{ # }\n\\]",
            "\\boxed{#} is wrong",
            "\\boxed{#} so the final answer is five",
            "If the answer is #",
        ),
    ]
    cases = []
    for _ in range(1500):
        scorer, answer = rng.choice([(Number(), "5"), (Number(), "1,200"), (Math(), "5"), (Choice(), "B")])
        reply = "".join([*rng.choices(openings, k=2), rng.choice(endings)])
        cases.append((scorer, answer, re.sub("(?<!#)#(?!#)", answer, reply)))

    async def all_spans():
        spans = {}
        for scorer, target, reply in cases:
            sample = Sample(id=0, messages=[{"role": "user", "content": "?"}], target=target, choices=PLANETS)
            prediction = Prediction(id=0, repeat=0, prompt="?", response=reply, outcome="ok")
            answer = (
                find_expression(reply).value if scorer == Math() else (await scorer.score(sample, prediction)).answer
            )
            if answer:
                spans[scorer.name(), reply] = scorer.answer_spans(sample, prediction, answer)
        return spans

    quick = asyncio.run(all_spans())
    monkeypatch.setattr("evalmake.scoring.answer_span._is_read_to_its_end", lambda reply: False)
    searched = {case: spans for case, spans in asyncio.run(all_spans()).items() if spans}
    assert len(searched) > 500
    assert [(case, quick[case], spans) for case, spans in searched.items() if quick[case] != spans] == []


def test_any_reply_has_spans_that_lie_within_it():
    rng = random.Random(0)
    scorers = [Number(), Math(), Choice(), Choice(multiple=True), Exact(), Contains(), Regex(pattern=r"\d+|[AB]")]
    sample = Sample(id=0, messages=[{"role": "user", "content": "?"}], target="1", choices=PLANETS)

    async def spans_of(scorer, reply):
        prediction = Prediction(id=0, repeat=0, prompt="?", response=reply, outcome="ok")
        answer = "x" if isinstance(scorer, Math) else (await scorer.score(sample, prediction)).answer
        return scorer.answer_spans(sample, prediction, answer) if answer else []

    async def count_spans():
        count = 0
        for _ in range(3000):
            reply = "".join(rng.choices(PIECES, k=rng.randint(1, 12)))
            for start, end in await spans_of(rng.choice(scorers), reply):
                assert 0 <= start < end <= len(reply), reply
                count += 1
        return count

    assert asyncio.run(count_spans()) > 500


@pytest.mark.parametrize(
    ("scorer", "reply", "reason"),
    [
        ("number", "I cannot say.", "`number` looked for one number .*`Answer: 42`. It found none."),
        ("math", "", r"`math` looked for .*\\boxed.* The reply is empty."),
        ({"name": "regex", "pattern": r"=(\d)"}, "One.", r"`regex` looked for a match of the pattern `=\(\\d\)`.*"),
        ({"name": "exact", "after": "Final:"}, "One\nTwo", "`exact` looked for a line with text after `Final:`.*"),
        ({"name": "classify", "labels": [1, 2]}, "Hm.", "`classify` looked for exactly one of the labels 1, 2.*"),
    ],
)
def test_a_reply_without_an_answer_says_what_was_looked_for(project, scorer, reply, reason):
    unanswered, answered = replayed(project, scorer, [reply, "=1\nFinal: 1\nAnswer: 1"], "1")
    assert unanswered["outcome"] == "no_answer"
    assert re.fullmatch(reason, unanswered["reason"])
    assert "reason" not in answered
