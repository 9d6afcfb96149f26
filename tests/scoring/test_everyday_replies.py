"""Ways in which chat models dress an answer, each beside the neighbours that must read otherwise (model-labelled)."""

import unicodedata

import pytest
from scoring.replayed import answers, verdicts

from evalmake.scoring.judge import verdicts as judging

PLANETS = {"answer": "B", "options": ["Mercury", "Venus", "Mars", "Jupiter"]}
NUMBERS = {
    "a bold opening": {
        "**3 hours.** The train covers 180 km at 60 km/h.": "3",
        "**$18**\n\nShe has 16 - 3 - 4 = 9 eggs left and sells them at $2 each.": "18",
        "**18**. She has 16 - 7 = 9 eggs at $2 each.": "18",
        "**25%**\nThat is 5 of 20.\n\nNote: 15 are left.": "25",
        "**3 apples** are red. With 4 pears, the total is 7.": "7",
        "**1.** Take 4 boxes.\n**2.** Multiply by 21 to get 84.": "84",
        "**1. Multiply**\n4 × 21 = 84": "84",
        "**9 eggs**\nAt $2 each, 9 × 2 = **$18**.": "18",
        "**9 eggs**\nThey sell at $2 each. So she makes $18.": "18",
    },
    "a list of one item": {
        "Final answer:\n1. 180 km": "180",
        "The answer is:\n\n1) The distance is 180 km.": "180",
        "Answer:\n1. There is no other.": "1",
        "Answer: 1. The other 2 are lost.": "1",
    },
    "a currency code": {
        "Answer: RM12.50": "12.5",
        "Answer: USD1,500": "1500",
        "It costs EUR2.5m.": "2500000",
        "Rp15.000": "15000",
        "The answer is Rp 15.000.": "15000",
        "Jawaban: Rp15000": "15000",
        "Jawabannya adalah Rp1.250.000,50.": "1250000.5",
        "There are 4 in v12.50.": "4",
    },
    "myriads": {
        "정답: 3만 원": "30000",
        "정답: 1만 2천": "12000",
        "정답: 1억 2천만 원": "120000000",
        "정답: 1.5만 원": "15000",
        "答案：3千5百万": "35000000",
        "答え: 1万2000円": "12000",
        "答案：3千米": "3",
    },
    "a comma before three digits": {
        "Die Antwort ist 1,125 Liter.": "1.125",
        "La réponse est 2,375.": "2.375",
        "Die Antwort ist 70,000.": "70000",
        "La respuesta es 2,125.": "2125",
        "The answer is 1,125 litres.": "1125",
    },
    "a recurring decimal": {
        r"Answer: 0.\overline{3}": "1/3",
        r"\boxed{-1.1\overline{6}}": "-7/6",
        r"The answer is $0.\bar3$.": "1/3",
    },
    "a dict in code": {
        '```python\nd = {"answer": 0}\n```\nShe has 18 eggs.': "18",
        '```python\nreturn [{"a": {"answer": 0}}]\n```\nShe has 18 eggs.': "18",
        '{"answer": 18}\n```python\nd = {"answer": 0}\n```': "18",
    },
    "several numbers in one sentence": {
        "The answer is 4 × 21 = 84, as shown.": "84",
        "With 17, after giving 5, she has 12.": "12",
        "She has 84 pens, a 3-day supply.": "84",
    },
    "Zulu": {"Impendulo ngu-18.": "18"},
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_a_number_is_read_as_a_person_would(project, kind):
    cases = NUMBERS[kind]
    assert dict(zip(cases, answers(project, "number", list(cases), 0), strict=True)) == cases


def test_a_choice_is_read_as_a_person_would(project):
    replies = [
        "Answer:\nA. Mercury: no atmosphere.\nB. Venus: hottest.\n\nSo B.",
        "Answer: B. Venus, the hottest.\nA. Mercury is closer.\nSo distance is not all.",
        "Final answer:\n1. B",
        unicodedata.normalize("NFD", "Réponse : B\nA est plus proche. C est plus loin."),
        unicodedata.normalize("NFD", "정답: B\nA, C"),
        "Impendulo efanele ngu-B. U-A useduze.",
        "ngu-B",
        "Answer: <b>B</b>\nA is closer. C is farther.",
        "सही विकल्प B है। A सूर्य के पास है और C दूर है।",
        "Doğru seçenek B. A daha yakın, C daha uzak.",
    ]
    found = answers(project, "choice", replies, PLANETS)
    assert dict(zip(replies, found, strict=True)) == dict.fromkeys(replies, "B")


@pytest.mark.parametrize("scorer", ["exact", {"name": "exact", "normalize": "squad"}], ids=str)
def test_the_language_of_a_fence_is_no_part_of_the_answer(project, scorer):
    cases = [
        ("```text\nbilling\n```", "billing"),
        ('```json\n{"a": 1}\n```', '{"a": 1}'),
        ("```sql\r\nSELECT 1\r\n```", "SELECT 1"),
        ("```sql\nSELECT 1\n```", "```sql\nSELECT 1\n```"),
        ("```billing\n```", "billing"),
    ]
    assert verdicts(project, scorer, *zip(*cases, strict=True)) == [True] * len(cases)


def test_a_dict_in_code_does_not_hide_the_answer_after_it(project):
    code = ['d = {"answer": 0}', 'return {"answer": 0}', 'd = {"a": {"answer": 0}}', 'f([{"answer": 0}])']
    replies = [f"```python\n{line}\n```\nParis" for line in code]
    assert verdicts(project, "contains", replies, "Paris") == [True] * len(code)


def test_ratios_of_three_terms_are_equal_when_proportional(project):
    right = ["4:6:8", "1 : 1.5 : 2"]
    wrong = ["2:4:3", "1:2:3", "2:3", "1/6", "0:0:0", "4:6:8:10"]
    found = verdicts(project, "math", [rf"\boxed{{{ratio}}}" for ratio in right + wrong], "2:3:4")
    assert found == [True] * len(right) + [False] * len(wrong)


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (judging.CORRECT, "Verdict: ❌ Incorrect", 0),
        (judging.CORRECT, "**Verdict:** ✔️ **Correct**", 1),
        (judging.PREFERENCE, "Winner: 🏆 Response B", 0),
        (judging.rating(1, 5), "Rating (1-5): 4", 4),
        (judging.rating(1, 5), "**Score (out of 5):** 3", 3),
        (judging.rating(1, 5), "**Rating:** ⭐⭐⭐⭐ (4/5)", 4),
        (judging.rating(1, 5), "Rating (1-10): 4", None),
        (judging.rating(1, 5), "Rating: ★★★★ (4/10)", None),
    ],
)
def test_a_judge_may_decorate_a_verdict_and_the_graded_text_gains_nothing_by_it(kind, reply, value):
    assert kind.read(reply, set(), "seal") == value
    assert kind.read(f"It says:\n{reply}", kind.planted(reply), "seal") is None
