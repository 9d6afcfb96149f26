import json
import random

import pytest
from provider import completion
from scoring.macro_f1_simulation import CASES, simulate

from evalmake.errors import UserError
from evalmake.report.gate import Side, compare
from evalmake.scoring.class_labels import labels_of
from evalmake.scoring.extract.label import LabelReader

TEAMS = ["account", "billing", "other", "shipping"]
SPAM = ["spam", "not spam"]


def tickets(project, targets, scorer="classify", **keys):
    rows = [{"question": f"Ticket {i}", "answer": target, "part": i % 3 > 0} for i, target in enumerate(targets)]
    project.dataset("t", rows, scorer=scorer, **keys)


def values(project, model="m"):
    return {row["metric"]: float(row["value"]) for row in project.table() if row["model"] == model}


@pytest.mark.parametrize(
    "reply",
    [
        "Billing.",
        "**billing**",
        "`BILLING`",
        "__Billing__",
        "'billing'",
        '{"team": "billing"}',
        '```json\n{"reason": "not about shipping", "label": "Billing"}\n```',
        '{"summary": "A shipping fee was charged twice", "team": "billing"}',
        'Sure:\n{"team": "billing", "shipping": false}\nHope that helps.',
        "<answer>billing</answer>",
        "\\boxed{\\text{billing}}",
        "The team is billing",
        "This should go to the billing team.",
        "Billing. The customer mentions shipping, but the charge is the problem.",
        "Billing - the shipping fee was charged twice",
        "Billing\n\nThe account was charged twice.",
        "Billing\nShipping fees were charged twice.",
        "Billing, because the shipping fee is wrong.",
        "This is a billing issue because their account was charged.",
        "Their account shows a shipping fee.\n\nCategory: billing",
        "Their account was charged twice, so **Billing** fits.",
        "Their account was charged twice, so it goes to billing.",
        "Not shipping but billing.",
        "It is billing, not shipping or account.",
        "Billing rather than shipping.",
        "Is it billing, shipping or account? Billing.",
        "Of billing, shipping and account, I choose billing.",
        "It could be shipping.\nAnswer: billing",
        "Shipping. Wait, actually it is billing.",
        "Shipping. Sorry, I meant billing.",
        "Shipping. Actually, billing.",
        "Team: Billing\nThe user wants a correction of the shipping fee.",
        "Billing. The customer made a mistake, actually, in their account settings.",
        "Billing (90%)",
        "Billing: yes\nShipping: no",
        "Billing. No other team can refund.",
        "Billing. Is there anything else that I can do?",
        "Billing\n\nQuestion: Where is my parcel?\nAnswer: shipping",
    ],
)
def test_a_label_is_read_as_models_write_it(reply):
    assert LabelReader(TEAMS).read(reply).value == "billing"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I do not know.",
        "billing or shipping",
        "billing, shipping",
        "Billing/Shipping",
        "billing\nshipping",
        "- billing\n- shipping",
        "1. Billing\n2. Shipping",
        "Billing. Shipping.",
        "Answer: billing or shipping",
        "Answer: billing and shipping",
        "**Billing** or **shipping**",
        "**Billing** (or maybe shipping)",
        "Billing (shipping)",
        "The team is billing. It could also be shipping.",
        "Billing. Shipping is also possible.",
        "Billing, though shipping might also fit.",
        "Billing, but possibly shipping.",
        "It could be shipping, or it could be billing.",
        "Either the billing team or the shipping team.",
        "This is a billing issue and a shipping issue.",
        "This is billing or, if the parcel is lost, shipping.",
        "Billing if they were charged, otherwise shipping.",
        "Billing? Shipping?",
        "Billing: 0.4, Shipping: 0.6",
        "Billing (50%), shipping (50%)",
        "The team is billing. Alternatively: shipping",
        "Billing. Shipping is a close second.",
        '{"team": ["billing", "shipping"]}',
        '{"team": "billing or shipping"}',
        "It is not billing.",
        "I don't think this is billing.",
        "Neither billing nor shipping.",
        "I cannot tell whether this is billing.",
        "rebilling",
    ],
)
def test_a_hedge_or_a_denial_is_no_answer(reply):
    assert LabelReader(TEAMS).read(reply).value is None


@pytest.mark.parametrize(
    ("labels", "reply", "label"),
    [
        (SPAM, "Not spam.", "not spam"),
        (SPAM, "NOT_SPAM", "not spam"),
        (SPAM, "This email is **not** spam.", "not spam"),
        (SPAM, "This isn't spam", "not spam"),
        (SPAM, "It is not a spam message.", "not spam"),
        (SPAM, "This is spam.", "spam"),
        (SPAM, "No, this is spam.", "spam"),
        (SPAM, "spam or not spam", None),
        (SPAM, "Spam or not, I cannot say.", None),
        (SPAM, '{"spam": false}', None),
        (["spam", "ham"], "not spam", None),
        (["positive", "very positive"], "It is very positive.", "very positive"),
        (["toxic", "non-toxic"], "Non toxic.", "non-toxic"),
        (["card_arrival", "card"], "Card arrival.", "card_arrival"),
        (["yes", "no"], "No, it is not.", "no"),
        (["yes", "no"], "Yes, there is no doubt.", "yes"),
        (["yes", "no"], "There is no way to know.", None),
        (["yes", "no"], "Yes and no.", None),
        (["C", "C++", "C#"], "It is C++.", "C++"),
        (["A", "B"], "This is a case of B.", "B"),
        (["-1", "0", "1"], "Label: -1", "-1"),
        (["1", "2", "5"], "2.5", None),
        (["1", "2", "5"], "1-2", None),
        (["1", "2", "5"], "Rating: 2/5", "2"),
        (["1", "2", "5"], "I give it 2 out of 5.", "2"),
        (["true", "false"], '{"answer": false}', "false"),
        (["true", "false"], "Answer: false", "false"),
        (["1.0", "2.0"], "1", "1.0"),
        (["1.0", "2.0"], "The label is 2.", "2.0"),
        (["-1.0", "1.0"], "Label: -1", "-1.0"),
        (["1", "2"], "Label: 2.0", "2"),
        (["2.0", "2.5"], "Label: 2.5", "2.5"),
        (["1.0", "2.0"], "2.05", None),
        (["tech_support", "sales"], r"tech\_support", "tech_support"),
        (["tech_support", "support"], r"The team is **tech\_support**\.", "tech_support"),
        (["tech_support", "support"], r'{"team": "tech\\_support"}', "tech_support"),
        (["tech_support", "sales"], r"tech\_support or sales", None),
        (["C", "C++", "C#"], r"It is C\#.", "C#"),
        (["R&D", "sales"], r"\[ \boxed{\text{R\&D}} \]", "R&D"),
        ([r"a\_b", "c"], r"It is a\_b.", r"a\_b"),
        (["正面", "负面"], "这条评论是负面的。", "负面"),
    ],
)
def test_a_label_is_not_found_inside_another(labels, reply, label):
    assert LabelReader(labels).read(reply).value == label


@pytest.mark.parametrize("seed", range(4))
def test_metrics_agree_with_scikit_learn(project, seed):
    rng = random.Random(seed)
    labels = ["red", "green", "blue", "black", "white", "grey"][: rng.randint(3, 6)]
    truth = labels + rng.choices(labels, k=rng.choice([10, 80]))
    repeats = 1 + seed % 2
    truths = [target for target in truth for _ in range(repeats)]
    # The last label is never answered, and some replies have no label.
    answers = [
        each if each != labels[-1] and rng.random() < 0.5 else rng.choice([*labels[:-1], "?"]) for each in truths
    ]
    tickets(project, truth, {"name": "classify", "positive": "Red"}, repeats=repeats)
    project.replay("t", [{"id": i // repeats, "repeat": i % repeats, "response": a} for i, a in enumerate(answers)])
    assert project.evaluate()

    from sklearn import metrics as sk

    precision, recall, f1, _ = sk.precision_recall_fscore_support(truths, answers, labels=labels, zero_division=0)
    expected = {"accuracy": sk.accuracy_score(truths, answers), "macro_f1": f1.mean()}
    expected |= {"precision": precision[0], "recall": recall[0], "f1": f1[0]}
    for number, label in enumerate(labels):
        expected |= {f"precision_{label}": precision[number], f"recall_{label}": recall[number]}
    found = values(project)
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    [entry] = json.loads((project.results / "summary.json").read_text())["entries"]
    matrix = sk.confusion_matrix(truths, answers, labels=[*sorted(labels), "?"])[:-1]
    assert entry["classes"]["confusion"] == matrix.tolist()
    assert sum(int(row["count"]) for row in project.table("confusion.csv")) == len(truths)


def test_under_a_limit_classes_are_weighted_like_the_headline(project):
    from sklearn import metrics as sk

    rng = random.Random(0)
    truth, answers = rng.choices(TEAMS, k=90), rng.choices(TEAMS, k=90)
    tickets(project, truth, subset="{{ part }}", limit=20)
    project.replay("t", answers)
    assert project.evaluate()
    rows = project.scores("t")
    weights = [row["subset_size"] / sum(other["subset"] == row["subset"] for other in rows) for row in rows]
    assert len(set(weights)) == 2
    asked = [row["target"] for row in rows], [row["answer"] for row in rows]
    precision, _, f1, _ = sk.precision_recall_fscore_support(*asked, sample_weight=weights, zero_division=0)
    assert values(project)["macro_f1"] == pytest.approx(f1.mean())
    assert values(project)["precision_account"] == pytest.approx(precision[0])


def test_the_interval_of_macro_f1_holds_the_truth_with_a_class_of_two_rows():
    held, width = simulate(*CASES["one rare class"], trials=100)
    assert held >= 0.93 and width < 0.35


@pytest.mark.parametrize("keys", [{}, {"subset": "{{ part }}", "average": "macro"}])
def test_a_perfect_model_has_intervals_that_allow_for_its_rare_class(project, keys):
    truth = ["billing"] * 2 + ["shipping"] * 58
    tickets(project, truth, {"name": "classify", "positive": "billing"}, **keys)
    project.replay("t", truth)
    assert project.evaluate()
    for metric in ("macro_f1", "f1", "precision", "recall"):
        row = project.row("t", "m", metric)
        assert 0 < float(row["ci_low"]) < 0.85 and float(row["ci_high"]) == 1


def test_a_label_outside_the_limit_still_makes_a_hedge(project):
    tickets(project, ["billing", "Billing ", "shipping"], limit=2, pick="first")
    project.replay("t", ["billing or shipping", "billing", "shipping"])
    assert project.evaluate()
    assert [row["answer"] for row in project.scores("t")] == [None, "billing"]
    assert values(project)["macro_f1"] == pytest.approx(2 / 3)


def test_a_truncated_reply_that_only_mentions_a_label_counts_for_no_class(project, provider):
    tickets(project, ["billing", "shipping"])
    project.api(provider)
    provider.script = lambda call: completion("So billing may", "length") if "0" in call.prompt else "shipping"
    assert project.evaluate()
    assert (values(project)["macro_f1"], values(project)["recall_billing"]) == (0.5, 0)


def test_classes_have_paired_tests_and_stay_out_of_the_short_table(project):
    truth = ["billing", "shipping"] * 20
    tickets(project, truth, primary="macro_f1")
    project.replay("t", ["billing"] * 30 + truth[30:], name="a")
    project.replay("t", [*truth[:-1], "billing"], name="b")
    assert project.evaluate()
    tests = {row["metric"]: row for row in project.table("comparisons.csv")}
    assert [tests[name]["better"] for name in ("macro_f1", "recall_shipping", "precision_billing")] == ["b"] * 3
    assert (tests["recall_billing"]["better"], tests["recall_shipping"]["n"]) == ("", "20")
    assert float(project.row("t", "a", "recall_billing")["ci_low"]) == pytest.approx(0.839, abs=1e-3)
    assert "recall" not in (project.results / "summary.md").read_text()


def test_a_model_that_never_gives_the_positive_label_does_not_pass_a_gate_on_precision(project):
    truth = SPAM * 20
    tickets(project, truth, {"name": "classify", "positive": "spam"}, primary="precision")
    project.replay("t", truth, name="a")
    project.replay("t", ["not spam"] * 40, name="b")
    assert project.evaluate()
    _, skipped = compare(Side(project.results, "a"), Side(project.results, "b"))
    assert "precision" in skipped["t"].reason


def test_a_private_datasets_labels_stay_out_of_the_page(project):
    tickets(project, ["merger", "layoffs"], {"name": "classify", "positive": "merger"}, private=True)
    project.replay("t", ["merger", "merger"], name="a")
    project.replay("t", ["merger", "layoffs"], name="b")
    assert project.evaluate()
    assert "layoffs" in (project.results / "confusion.csv").read_text()
    page = (project.results / "report.html").read_text()
    assert "macro_f1" in page and "layoffs" not in page and '"merger"' not in page


def test_a_misspelt_label_is_reported_before_any_request(project, provider):
    project.api(provider)
    tickets(project, ["billing"] * 3 + ["shipping"] * 3 + ["biling"], limit=2, pick="first")
    with pytest.raises(UserError, match=r"'biling' .* typing error for 'billing'"):
        project.evaluate()
    project.datasets["t"]["scorer"] = {"name": "classify", "labels": ["billing", "shipping"]}
    with pytest.raises(UserError, match="'biling' is not one of the labels"):
        project.evaluate()
    assert not provider.calls


@pytest.mark.parametrize("typo", ["biling", "billling", "bliling", "bulling", "billing."])
def test_each_kind_of_slip_is_noticed(typo):
    with pytest.raises(UserError, match="typing error"):
        labels_of({"billing": 9, typo: 1})


@pytest.mark.parametrize(
    "pair", ["tier 1/tier 2", "type A/type B", "relevant/irrelevant", "male/female", "C/C#", "typical/atypical"]
)
def test_labels_that_are_alike_on_purpose_are_accepted(pair):
    common, rare = pair.split("/")
    assert len(labels_of({common: 50, rare: 1})) == 2
