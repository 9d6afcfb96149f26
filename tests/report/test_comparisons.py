import re
import shutil

import pytest
from pytest import approx

from evalmake.errors import UserError
from evalmake.report.gate import Side, compare


def quiz(project, count, **keys):
    rows = [{"question": f"Question {i}?", "answer": "yes", "part": i // 10, "half": i < 4} for i in range(count)]
    project.dataset("quiz", rows, **keys)
    return rows


def answers(project, name, count, wrong=()):
    project.replay("quiz", ["no" if i in wrong else "yes" for i in range(count)], name)


def between(project, a="x", b="y"):
    return compare(Side(project.results, a), Side(project.results, b))[0]


def test_ten_against_one_is_significant_and_the_eleven_are_listed(project):
    quiz(project, 100)
    answers(project, "x", 100, wrong=[50, *range(80, 100)])
    answers(project, "y", 100, wrong=[*range(10), *range(80, 100)])
    project.evaluate()
    [found] = between(project)
    assert (found.only_a, found.only_b, found.better, found.test) == (list(range(10)), [50], "a", "mcnemar")
    assert (found.value_a, found.value_b, found.difference, found.n) == approx((0.79, 0.7, -0.09, 100))
    assert found.ci_low < -0.09 < found.ci_high < 0
    [row] = project.table("comparisons.csv")
    assert (float(row["p_value"]), row["only_a"], row["only_b"], row["better"]) == (approx(24 / 2048), "10", "1", "x")


def test_many_comparisons_are_corrected_by_holms_method(project):
    quiz(project, 20)
    for name, wrong in {"x": 0, "y": 6, "z": 13}.items():
        answers(project, name, 20, range(wrong))
    project.evaluate()
    rows = project.table("comparisons.csv")
    assert [float(row["p_value"]) for row in rows] == approx([2 / 2**6, 2 / 2**13, 2 / 2**7])
    assert [float(row["p_adjusted"]) for row in rows] == approx([2 / 2**6, 3 * 2 / 2**13, 2 * 2 / 2**7])


def test_repeats_and_clusters_add_no_evidence(project):
    quiz(project, 20, repeats=3)
    for name, wrong in {"x": 0, "y": 10}.items():
        rows = [{"id": i, "repeat": r, "response": "no" if i < wrong else "yes"} for i in range(20) for r in range(3)]
        project.replay("quiz", rows, name)
    project.evaluate()
    assert [(c.metric, c.n, c.p_value) for c in between(project)] == [
        (name, 20, approx(2 / 2**10)) for name in ("accuracy", "pass@3", "maj@3")
    ]
    project.datasets["quiz"]["cluster"] = "{{ part }}"
    project.evaluate()
    assert between(project)[0].p_value == 1


def test_a_macro_headline_is_compared_as_one(project):
    quiz(project, 20, subset="{{ half }}", average="macro")
    answers(project, "x", 20)
    answers(project, "y", 20, range(2))
    project.evaluate()
    [found] = between(project)
    assert (found.value_b, found.difference, found.note) == (approx(0.75), approx(-0.25), "macro average")


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_corpus_metrics_are_compared_as_such_and_not_as_means(project, average):
    texts = [f"the {i} cats sat on the mat " + "all day long " * i for i in range(12)]
    rows = [{"question": i, "answer": text, "part": i < 4} for i, text in enumerate(texts)]
    project.dataset("quiz", rows, scorer=["bleu", "chrf"], subset="{{ part }}", average=average)
    project.replay("quiz", [text[:22] for text in texts], "x")
    project.replay("quiz", [text.replace("cats", "dogs") for text in texts], "y")
    project.evaluate()
    for found, metric in zip(between(project), ("bleu", "chrf"), strict=True):
        x, y = (project.value("quiz", name, metric) for name in "xy")
        assert (found.value_a, found.value_b, found.difference, found.better) == approx((x, y, y - x, "b"))
        assert 0 < found.ci_low < found.difference < found.ci_high


@pytest.mark.parametrize(("method", "target"), [("perplexity", None), ("loglikelihood", "{{ answer }}")])
def test_a_lower_perplexity_is_the_better_one(project, provider, method, target):
    def echo(call):
        tokens, surprise = [*re.findall(r" ?\S+", call.prompt), " next"], {"x": -0.1, "y": -0.2}[call.body["model"]]
        return {
            "choices": [
                {"logprobs": {"tokens": tokens, "token_logprobs": [None, *(surprise * len(t) for t in tokens[1:])]}}
            ]
        }

    provider.script = echo
    project.api(provider, "x")
    project.api(provider, "y")
    rows = [{"question": "Once upon" + " a time" * i, "answer": "o" * (i + 1)} for i in range(8)]
    project.dataset("quiz", rows, method=method, target=target)
    assert project.evaluate()
    found = [each for each in between(project) if each.metric != "accuracy"]
    assert len(found) == {"perplexity": 3, "loglikelihood": 1}[method]
    for each in found:
        assert each.difference == approx(
            project.value("quiz", "y", each.metric) - project.value("quiz", "x", each.metric)
        )
        assert (each.difference > 0, each.better, each.only_a, each.p_value) == (True, "a", list(range(8)), 2 / 2**8)


def test_a_users_error_rate_is_better_when_low_and_a_misspelt_one_is_refused(project):
    (project.folder / "mine.py").write_text("def grade(response):\n    return {'errors': response == 'no'}\n")
    scorer = {"name": "mine.py:grade", "lower_is_better": ["errors"]}
    quiz(project, 20, scorer=scorer)
    answers(project, "x", 20)
    answers(project, "y", 20, range(10))
    assert project.evaluate()
    [found] = between(project)
    assert (found.difference, found.better, found.only_a) == (0.5, "a", list(range(10)))
    assert '"lower_is_better":["errors"]' in (project.results / "report.html").read_text()
    scorer["lower_is_better"] = ["error"]
    assert not project.evaluate()
    assert "Did you mean 'errors'?" in (project.results / "summary.csv").read_text()


def test_an_incomplete_dataset_is_never_compared(project):
    quiz(project, 10)
    answers(project, "x", 10)
    answers(project, "y", 10)
    project.evaluate()
    answers(project, "y", 9)
    assert not project.evaluate()
    assert project.table("comparisons.csv") == []
    assert compare(Side(project.results, "x"), Side(project.results, "y")) == (
        [],
        {"quiz": ("incomplete for y", False)},
    )
    with pytest.raises(UserError, match="has no model 'z'"):
        between(project, "x", "z")


def test_across_folders_only_the_same_questions_are_paired(project):
    rows = quiz(project, 10)
    answers(project, "x", 10)
    project.evaluate()
    before = Side(shutil.copytree(project.results, project.folder / "before"), "x", "before")

    def since():
        project.evaluate()
        return compare(before, Side(project.results, "x"))

    answers(project, "x", 10, range(3))
    project.datasets["quiz"]["prompt"] = "Think well. {{ question }}"
    [found], _ = since()
    assert (found.model_a, found.n, found.only_a, found.note) == ("before", 10, [0, 1, 2], "")

    rows[0]["question"], rows[1]["answer"] = "Another question?", "maybe"
    project.dataset("quiz", rows)
    [found], _ = since()
    assert (found.n, found.only_a, found.note) == (8, [2], "8 shared, of 10 and 10 questions")

    project.dataset("quiz", rows[::-1])
    [found], _ = since()
    assert (found.n, found.only_a) == (8, [7, 8, 9])

    project.dataset("quiz", [row | {"question": f"Other {i}?"} for i, row in enumerate(rows)])
    assert since() == ([], {"quiz": ("they share no question", False)})
