import random

import pytest
from scoring.replayed import answers, by_scorer, misjudged, replayed

from evalmake.errors import UserError

TEXTS = [
    ("exact", "New York", ["new  york.", '**"New York"**', r"\boxed{New York}", "`New York`\n"], ["York", ""]),
    ("exact", "A*", ["A*", "**A***", "`a*`."], ["A", "**A**"]),
    ("exact", "A", ["*A*", "***A.***", "```\nA\n```"], ["A*", "*A"]),
    ("exact", "__init__", ["__init__", "**`__init__`**"], ["init", "_init_"]),
    ({"name": "exact", "after": "Answer:"}, "A*", ["**Answer: A***", "**Answer:** A*"], ["**Answer: A**"]),
    ("contains", "__init__", ["__init__ and __new__"], ["init"]),
    ("exact", "-14", ["-14.", "$-14$"], ["14"]),
    ("exact", 1.0, ["1", "1.0", "**1**.", "1.00"], ["10", "1.5", "-1", "1.000", "01"]),
    ("exact", "-20.0", ["-20", "−20"], ["20", "-2", "-200"]),
    ("exact", 3, ["3", "3.0"], ["30", "3.01"]),
    ("exact", "3.10", ["3.10"], ["3.1"]),
    ("exact", "007", ["007"], ["7"]),
    ({"name": "exact", "normalize": "none"}, 1.0, ["1.0"], ["1"]),
    ("contains", 4.0, ["I give it 4 stars.", "4.0"], ["4.5", "40"]),
    ({"name": "regex", "pattern": r"\d+"}, 4.0, ["4 stars"], ["40 stars"]),
    ("exact", "café", ["CAFE\u0301"], ["cafe"]),
    ("exact", ") ]", [") ]."], ["]", ")"]),
    ("exact", "*", ["*"], ["", "."]),
    ("exact", "(B)", ["B", "(B) Venus", "**(B)** Venus", "B. Venus"], ["(A)", "(B) or (C)", "Bee"]),
    ("exact", ["Paris", "Lutetia"], ["lutetia"], ["Paris, Lutetia"]),
    ({"name": "exact", "normalize": "none"}, "Paris", [" Paris\n"], ["paris", "Paris."]),
    ({"name": "exact", "normalize": "squad"}, "the U.S. Navy", ["US navy!", "«ＵＳ Navy»"], ["Navy"]),
    ({"name": "exact", "normalize": "squad"}, "The The", ["the the"], ["", "a", "?"]),
    (
        {"name": "exact", "after": ["answer is", "Answer:"]},
        "yes",
        [
            "The answer is no. No, the answer is Yes.\nThanks!",
            "Hm.\n**Answer:**\n\n**yes**",
            "So the answer is: yes\n\nQ: And this?\nSo the answer is no.",
            "Yes",
        ],
        ["Hm.\nyes", "The answer is yes or no."],
    ),
    ("contains", "35", ["It is 35.", "共35个"], ["135", "35.5", "-35", "1,35", "0.35"]),
    ("contains", "no", ["No, never.", "I know: no"], ["I know"]),
    ("contains", "北京", ["首都是北京市"], ["南京"]),
    ("contains", "서울", ["수도는 서울입니다"], ["부산"]),
    ({"name": "contains", "after": "Answer:"}, "Rome", ["Answer: in Rome"], ["Rome?\nAnswer: Milan"]),
    ({"name": "regex", "pattern": r"=(\d+)|is (\w+)"}, "4", ["=3 =4", "it is 4"], ["=4 =3", "4"]),
    ({"name": "regex", "pattern": r"\d*", "which": "first"}, "4", ["a 4 5"], ["5 4"]),
]


@pytest.mark.parametrize(("scorer", "cases"), by_scorer(TEXTS))
def test_text_is_compared_as_the_options_say(project, scorer, cases):
    assert misjudged(project, scorer, cases) == []


HEDGES = [
    (
        "Paris",
        [
            "Paris, not Lyon.",
            "Not Lyon but Paris.",
            "I'm not sure, but Paris.",
            "Not only Paris.",
            "Isn't it Paris?",
        ],
        [
            "not Paris",
            "It isn't **Paris**.",
            "Lyon, not in Paris.",
            "I don't think it's Paris.",
            "Paris? No, Lyon.",
        ],
    ),
    (
        "Paris",
        ["Paris is not the oldest city, but it is the capital.", "Paris is not small."],
        ["Neither Lyon nor Paris.", "Paris is not the capital.", "Lyon rather than Paris", "Es ist nicht Paris."],
    ),
    (
        "Paris",
        [
            "Paris or Lyon? It is Paris.",
            "Maybe Paris.",
            "Paris, or the City of Light.",
            "Paris. Or did you mean Texas?",
        ],
        [
            "Paris or Lyon",
            "Either Lyon or Paris.",
            '"Paris" or "Lyon"',
            "Paris. Or maybe Lyon.",
            "Lyon, or maybe Paris",
        ],
    ),
    ("Paris", ["Paris, France"], ["Paris, Lyon or Nice", "Lyon, Nice, or Paris", "Lyon, Paris, or Nice"]),
    (
        "Paris",
        [
            "It is Paris, not Lyon or Nice.",
            "Believe it or not Paris won.",
            "Paris\nOr ask again",
            "No doubt it's Paris.",
        ],
        ["Paris and/or Lyon", "Maybe Paris, maybe Lyon.", "I doubt it's Paris.", "Unlike Paris, Lyon is."],
    ),
    (
        "Paris",
        ["Paris, or Lutetia, is the capital.", "Paris, or Lyon? It is Paris.", "The capital of France, or Paris."],
        ["Paris, or Lyon", "It is Lyon, or Paris.", "**Paris**, or **Le Havre**.\nI am not sure."],
    ),
    ("billing", ["Billing, or not."], ["Billing, or shipping.", "Team: shipping, or billing"]),
    (
        "12",
        ["12, or twelve.", "12, or 1 dozen.", "12, or 12.0", "3 rows of 4, or 12."],
        ["12, or 13.", "It is 11, or 12"],
    ),
    ("water", ["Water, or H2O.", "Dihydrogen monoxide, or water."], ["Water, or ice"]),
    ("Now, or never", ["Now, or never."], ["Now"]),
    ("New York", ["It is New\nYork."], ["It is not New\nYork."]),
    ("billing", ["For the billing team, or nobody."], ["The billing team or the shipping team."]),
    ("北京", ["是北京，不是南京"], ["不是北京", "北京或南京", "南京或者北京"]),
    (["Mumbai", "Bombay"], ["Mumbai or Bombay", "Mumbai, or Bombay."], ["Mumbai or Delhi", "Mumbai, or Delhi"]),
    ("30 days", ["30 days or less", "You cannot return it after 30 days."], ["14 or 30 days"]),
    ("30 days", ["Return it within 30 days or exchange it in store."], ["30 days or 6 weeks", "30 days or two months"]),
    ("18", ["You must be 18 or older.", "18 or over, by law"], ["18 or 21", "18 or twenty-one", "18 or about 20"]),
    ("$5", ["$5 or equivalent"], ["$5 or $6"]),
    ("help@acme.com", ["Email help@acme.com or call us on 555-0100."], ["help@acme.com or sales@acme.com"]),
    ("restart", ["Why not restart the router?"], ["Do not restart the router."]),
    ("C", ["It is written in C.", "C, with some C++"], ["It is written in C++.", "C#"]),
    ("C++", ["It is written in C++."], ["It is written in C."]),
    ("NaCl", ["Table salt, or NaCl."], ["KCl or NaCl"]),
    ("refundable", ["It is refundable."], ["It is non-refundable.", "It is not refundable."]),
    ("not guilty or insane", ["He is not guilty or insane."], ["guilty"]),
]


def test_contains_gives_no_credit_for_a_denial_or_a_hedge(project):
    assert misjudged(project, "contains", HEDGES) == []


def test_the_answer_is_kept_in_the_spelling_that_was_compared(project):
    assert answers(project, "exact", ["**Paris**.", "paris", " "], "Rome") == ["paris", "paris", None]


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        ({"name": "regex", "pattern": "("}, "not a regular expression"),
        ({"name": "exact", "after": [""]}, "marks nothing"),
        ({"name": "bleu", "tokenize": "chars"}, "Did you mean 'char'"),
        ("rouge", "has no words"),
    ],
)
def test_what_cannot_be_scored_is_refused(project, scorer, message):
    with pytest.raises(UserError, match=message):
        replayed(project, scorer, ["x"], "?!")


def test_a_pattern_that_backtracks_for_ever_fails_its_dataset(project, monkeypatch):
    monkeypatch.setattr("evalmake.scoring.scorers.regex._SECONDS", 0.1)
    project.dataset("d", [{"question": "?", "answer": "a"}], scorer={"name": "regex", "pattern": "(a|aa)+$"})
    project.replay("d", ["a" * 200 + "!"])
    assert not project.evaluate()


OVERLAPS = [
    ("The cat sat.", "a cat stood up", 2 / 5),
    ("cat cat cat", "cat", 1 / 2),
    ("cat", ["dog", "black cat"], 2 / 3),
    ("北京大学。", "北京", 2 / 3),
    ("1990年", "1990 年", 1),
    ("กรุงเทพ", "กรุงเทพมหานคร", 2 / 3),
    ("", "cat", 0),
    ("5", "-5", 0),
    ("−5 degrees", "5 degrees", 1 / 2),
    ("**-$5**.", "-5", 1),
    ("是-5", "5", 0),
    ("15", "1.5", 0),
    ("12", "1/2", 0),
    ("10", 1.0, 0),
    ("1", 1.0, 1),
    ("1,000 GPT-4", "1000 gpt4", 1),
]


def test_f1_counts_shared_words(project):
    replies, golds, f1s = zip(*OVERLAPS, strict=True)
    assert [row["scores"] for row in replayed(project, "f1", replies, golds)] == [
        {"f1": pytest.approx(f1)} for f1 in f1s
    ]


def test_squads_own_f1_ignores_a_minus_sign_as_published(project):
    assert replayed(project, {"name": "f1", "normalize": "squad"}, ["5"], "-5")[0]["scores"] == {"f1": 1}


@pytest.mark.parametrize(
    ("reply", "gold", "expected"),
    [
        ("The gunman kill police.", "police killed the gunman", (3 / 4, 1 / 3, 1 / 2)),
        ("किताब नई है", "किताब पुरानी है", (2 / 3, 0, 2 / 3)),
        ("我爱猫", "我爱狗", (2 / 3, 1 / 2, 2 / 3)),
        ("", "a b", (0, 0, 0)),
    ],
)
def test_rouge_in_any_script(project, reply, gold, expected):
    scores = replayed(project, "rouge", [reply], gold)[0]["scores"]
    assert (scores["rouge1"], scores["rouge2"], scores["rougeL"]) == pytest.approx(expected)


def test_rouge_l_agrees_with_the_textbook_table(project):
    def by_table(first, second):
        row = [0] * (len(second) + 1)
        for word in first:
            above = row[:]
            for i, other in enumerate(second):
                row[i + 1] = above[i] + 1 if word == other else max(row[i], above[i + 1])
        return 2 * row[-1] / (len(first) + len(second))

    rng = random.Random(0)
    pairs = [[rng.choices("abcde", k=rng.randint(1, 80)) for _ in range(2)] for _ in range(100)]
    rows = replayed(project, "rouge", [" ".join(said) for said, _ in pairs], [" ".join(gold) for _, gold in pairs])
    assert [row["scores"]["rougeL"] for row in rows] == pytest.approx([by_table(*pair) for pair in pairs])


@pytest.mark.parametrize(
    ("vocabulary", "space", "tokenize"),
    [(["the", "cat,", "sat", "On", "a", "mat."], " ", "13a"), ("我爱猫狗你好", "", "zh"), ("ねこがすきだ", "", "char")],
)
def test_bleu_and_chrf_are_sacrebleus_for_the_whole_corpus(project, vocabulary, space, tokenize):
    import sacrebleu

    rng = random.Random(1)
    replies, *golds = ([space.join(rng.choices(vocabulary, k=rng.randint(2, 20))) for _ in range(40)] for _ in range(3))
    replies[0] = ""
    replayed(project, ["bleu", "chrf"], replies, [{"answer": pair} for pair in zip(*golds, strict=True)])
    bleu = sacrebleu.corpus_bleu(replies, golds, tokenize=tokenize).score
    assert project.value("d", metric="bleu") == pytest.approx(bleu, abs=1e-3)
    assert project.value("d", metric="chrf") == pytest.approx(sacrebleu.corpus_chrf(replies, golds).score, abs=1e-3)
    assert bleu > 5
