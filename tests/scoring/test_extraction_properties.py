"""What holds for any answer, however it is dressed."""

import random
from fractions import Fraction

import pytest
from scoring.replayed import answers, misjudged, replayed, verdicts

from evalmake.errors import UserError

STATEMENTS = [
    "The answer is {}.",
    "Answer: {}",
    "**Final answer: {}**",
    r"\boxed{{{}}}",
    "<answer>{}</answer>",
    "答案是{}。",
]
BEFORE = ["", "We have 3 rows of 4, or 12.\n\n", "<think>The answer is 7, so A.</think>", "The answer is 1? Not so.\n"]
AFTER = ["", "\n", "\n\nI hope that these 2 steps help.", "\n\nQuestion: What is 8 + 1?\nA. 9\nAnswer: A, 9"]
PIECES = [
    *["answer", " is ", "Answer:", r"\boxed", "{", "}", "####", r"\frac", "$", "**", "(", ")", "\\", " or ", "not "],
    *["0", "1", "000", "9" * 30, ",", ".", "/", "-", "^", "e", "%", "=", " ", "\n", "A", "B", "I", "İ", "ſ", "万", "²"],
    *[
        "<answer>",
        "</answer>",
        "<|end_of_box|>",
        '{"answer": ',
        '"',
        r"\ud83d",
        "Б",
        "ب",
        "‑",
        "\u200b",
        "答案",
        "正确",
    ],
    *["½", "one ", "ſix", "hundred", " third", "Wait, ", "\nQ: ", "٣", "\x00", "~~", "K", "wait", "so ", " is correct"],
]


def dressed(rng, answer):
    return rng.choice(BEFORE) + rng.choice(STATEMENTS).format(answer) + rng.choice(AFTER)


def test_a_stated_number_is_read_with_its_sign_and_all_its_digits(project):
    rng = random.Random(0)
    values = [rng.randint(-(10 ** rng.randint(1, 12)), 10 ** rng.randint(1, 12)) for _ in range(500)]
    values = [value / 100 if rng.random() < 0.3 else value for value in values]
    forms = ["{}", "{:,}", "{:,.2f}", "${:,}", "{} kg"]
    replies = [dressed(rng, rng.choice(forms).format(value)) for value in values]
    found = answers(project, "number", replies, 0)
    assert [Fraction(answer) for answer in found] == [Fraction(str(value)) for value in values]


def test_a_stated_choice_is_read_whatever_surrounds_it(project):
    rng = random.Random(1)
    options = [f"metal {i}" for i in range(10)]
    labels = rng.choices("ABCDEFGHIJ", k=500)
    forms = ["{0}", "({0})", "{0}. {1}", "{1}", "${0}$", "option {0}"]
    replies = [dressed(rng, rng.choice(forms).format(label, options[ord(label) - 65])) for label in labels]
    assert answers(project, "choice", replies, {"answer": "A", "options": options}) == labels


def test_a_fraction_equals_its_multiples_and_not_its_neighbour(project):
    rng = random.Random(2)
    cases = [(rng.randint(-99, 99), rng.randint(1, 99), rng.randint(1, 9), rng.randint(0, 1)) for _ in range(300)]
    replies = [rf"{rng.choice(BEFORE)}\boxed{{\frac{{{p * k + off}}}{{{q * k}}}}}" for p, q, k, off in cases]
    golds = [f"{p}/{q}" for p, q, _, _ in cases]
    assert verdicts(project, "math", replies, golds) == [not off for *_, off in cases]


@pytest.mark.parametrize("scorer", ["number", "choice", "exact", "contains", "f1", "rouge"])
def test_no_jumble_of_cues_breaks_a_scorer(project, scorer):
    rng = random.Random(3)
    replies = ["".join(rng.choices(PIECES, k=rng.randint(1, 14))) for _ in range(500)]
    gold = {"answer": "B", "options": ["1", "one", "(", "İ"]} if scorer == "choice" else 1
    rows = replayed(project, scorer, replies, gold)
    assert all(0 <= value <= 1 for row in rows for value in row["scores"].values())
    assert not any(any(row["scores"].values()) for row in rows if row["answer"] is None)


@pytest.mark.parametrize(
    ("scorer", "gold"), [("number", 7), ("math", 7), ("choice", {"answer": "B", "options": ["x", "y"]})]
)
def test_the_answer_is_found_after_a_megabyte_of_looping(project, scorer, gold):
    loops = ["the answer is ", r"\boxed{", "1,", " ", "(A) or ", "\n", "**", "５", "<answer>1</answer> or ", '{"a": ']
    ending = "\n\nSo the answer is " + (r"\boxed{B}." if scorer == "choice" else r"\boxed{7}.")
    replies = [loop * (10**6 // len(loop)) + ending for loop in loops]
    assert verdicts(project, scorer, replies, gold) == [True] * len(loops)


def test_replies_without_an_answer_are_counted_beside_the_accuracy(project):
    replayed(project, "number", ["It is 5."] * 80 + ["I would rather not say."] * 20, 5)
    assert (project.value("d"), project.row("d")["no_answer"]) == (0.8, "20")


@pytest.mark.parametrize(
    ("tolerance", "gold", "right", "wrong"),
    [
        (0, 35, ["35.0", "035"], ["135", "-35", "35.01", "3.5"]),
        (0, -9, ["−9"], ["9"]),
        (0, "0.36", ["36%", "9/25"], ["36"]),
        (0, "36%", ["36", "36 percent", "0.36"], ["3.6"]),
        (0, "2 million", ["2,000,000"], ["2"]),
        (0.1, "0.3", ["0.4", "0.2"], ["0.41"]),
        ("2%", -200, ["-204", "-196"], ["-205", "200"]),
    ],
)
def test_a_number_is_right_within_its_tolerance(project, tolerance, gold, right, wrong):
    found = verdicts(project, {"name": "number", "tolerance": tolerance}, right + wrong, gold)
    assert found == [True] * len(right) + [False] * len(wrong)


UNITS = [
    (
        "$5",
        ["5", "$5 a day", "5 dollars", "USD5", "5 per day", "5 in total"],
        ["5 cents", "€5", "5 €", "5%", "EUR5"],
    ),
    ("5 €", ["€5", "EUR5", "5 euros", "$5$ euros", "The answer is $5$."], ["$5", "£5", "5 dollars"]),
    ("£5", ["5 pounds"], ["5 pence"]),
    ("36%", ["36", "36 percent", "0.36"], ["$36", "36 kg", "0.36 hours"]),
    (
        "5 km",
        ["5km", "**5** kilometres", r"$5 \text{ km}$", "She ran 5 miles before.\nAnswer: 5", "2 + 3 = 5 km."],
        ["5 m", "Answer: 5 miles", r"\boxed{5 \text{ m}}", r"$\boxed{5}$ miles", "2 + 3 = 5 miles.", "5 km²"],
    ),
    ("5 km", ["It is $5$", "$d = 5$"], ["Answer: 5 (miles)"]),
    ("100 J", ["100 joules"], ["100 kJ"]),
    ("60 km/h", ["60 kph", "60 kilometers per hour"], ["60 mph", "60 km/s"]),
    ("$12 per hour", ["$12", "12 dollars an hour"], ["$12 per day"]),
    ("20 °C", ["20 degrees", "20°C", "20 degrees Celsius"], ["20°F", r"\boxed{20^\circ F}"]),
    (["2 hours", "120 min"], ["2 h", "120 minutes"], ["2 minutes", "120 hours"]),
    (5, ["5 km", "$5", "5 cents"], []),
]


def test_a_number_in_another_unit_than_the_targets_is_wrong(project):
    assert misjudged(project, "number", UNITS) == []


def test_an_answer_in_another_unit_keeps_its_unit(project):
    assert answers(project, "number", ["5 km", "5 miles"], "5 km") == ["5", "5 miles"]


@pytest.mark.parametrize("gold", ["many", "5 furlongs", "3 or 4", "1/0", "2\\pi"])
def test_a_target_that_is_no_number_is_refused(project, gold):
    with pytest.raises(UserError, match="is not a number"):
        replayed(project, "number", ["1"], gold)


@pytest.mark.parametrize("golds", [["3,5", "2,125"], ["1.250", "0,125"], ["1.000,5", "7", "-2,125 €"]])
def test_a_target_that_reads_two_ways_beside_decimal_commas_is_refused(project, golds):
    with pytest.raises(UserError, match=r"has a decimal comma, so '-?[12][.,]\d+.*' \(id \d\) can be read in two"):
        replayed(project, "number", ["1"] * len(golds), golds)


def test_the_advice_for_decimal_commas_reads_them_all_one_way(project):
    target = "{{ answer | replace('.', '') | replace(',', '.') }}"
    rows = replayed(project, "number", ["3.5", "2.125", "1250"], ["3,5", "2,125", "1.250"], target=target)
    assert [row["scores"]["accuracy"] for row in rows] == [1, 1, 1]


def test_a_tolerance_that_is_no_amount_is_refused(project):
    with pytest.raises(UserError, match="tolerance"):
        replayed(project, {"name": "number", "tolerance": "a bit"}, ["1"], 1)
