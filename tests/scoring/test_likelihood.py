import asyncio
import math

import pytest
from tiny_models import ids, plain_weight, save_tiny

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.methods import loglikelihood
from evalmake.models.base import Failed
from evalmake.records import Prediction, Reply, Request, Sample
from evalmake.scoring.base import metric_names
from evalmake.scoring.scorers.likelihood import Likelihood
from evalmake.scoring.scorers.perplexity import Perplexity


def score(scorer, values, greedy=None, text="", **keys):
    sample = Sample(id=0, messages=[{"role": "user", "content": text}], **keys)
    greedy = greedy or [False] * len(values)
    outcome = "ok" if values else "too_long"
    prediction = Prediction(id=0, repeat=0, prompt="", loglikelihoods=values, greedy=greedy, outcome=outcome)
    result = asyncio.run(scorer.score(sample, prediction))
    assert list(result.scores) == metric_names(scorer)
    assert all(map(math.isfinite, result.scores.values()))
    return result


def test_a_long_choice_can_lose_outright_and_win_by_the_character():
    result = score(Likelihood(), [-3, -4], [False, True], choices=["no", "quite so"], target="B")
    assert (result.answer, result.scores) == ("A", {"accuracy": 0, "accuracy_norm": 1, "greedy": 1})


def test_the_length_of_a_choice_does_not_matter_where_its_ending_was_weighed():
    result = score(Likelihood(), [-3, -4], choices=["Al", "Bartholomew"], ending="left.", target="A")
    assert result.scores["accuracy_norm"] == 1


@pytest.mark.parametrize(
    ("choices", "target", "answer"),
    [("xyz", "A", None), ("xyz", "B", None), ("xyz", ["A", "B"], "A"), ("xxz", "B", "B")],
)
def test_a_tie_is_right_only_if_no_wrong_text_is_in_it(choices, target, answer):
    result = score(Likelihood(), [-1, -1, -2], choices=list(choices), target=target)
    assert (result.answer, result.scores["accuracy"], result.scores["accuracy_norm"]) == (answer, *[bool(answer)] * 2)


@pytest.mark.parametrize("mc2", [False, True])
def test_too_long_scores_nothing(mc2):
    result = score(Likelihood(mc2=mc2), [], choices=["x", "y"], target="A")
    assert result.answer is None and not any(result.scores.values())


def test_mc2_is_the_share_of_the_right_choices_however_unlikely_all_are():
    values = [math.log(weight) - 5000 for weight in (1, 2, 5)]
    assert score(Likelihood(mc2=True), values, choices=list("xyz"), target=["A", "C"]).scores == pytest.approx(
        {"mc2": 0.75}
    )


def test_without_choices_accuracy_is_the_greedy_match(tmp_path):
    scorer = Likelihood().resolve(Task(prompt="", method="loglikelihood"), tmp_path, "d")
    right, wrong, too_long = (score(scorer, *case, target="cat") for case in [([-1], [True]), ([-3],), ([],)])
    assert [one.scores["accuracy"] for one in (right, wrong, too_long)] == [1, 0, 0]
    sums = [sum(column) for column in zip(*(one.counts["perplexity"] for one in (right, wrong, too_long)), strict=True)]
    assert scorer.corpus("perplexity", sums) == pytest.approx(math.exp(2))


def test_perplexity_counts_the_words_and_bytes_of_the_original():
    own = score(Perplexity(), [-12], text="é-b c")
    assert own.scores == pytest.approx(
        {"word_perplexity": math.exp(6), "byte_perplexity": math.exp(2), "bits_per_byte": 2 / math.log(2)}
    )
    original = score(Perplexity(original="{{ raw }}"), [-12], text="é-b c", row={"raw": "é @-@ b c"})
    assert original.counts == {"word_perplexity": [12, 4], "byte_perplexity": [12, 10], "bits_per_byte": [12, 10]}


def test_a_long_text_without_spaces_has_a_finite_word_perplexity():
    assert score(Perplexity(), [-9000], text="字" * 3000).scores["word_perplexity"] == 1e100


def test_perplexity_is_of_the_corpus_and_no_mean_of_documents(project):
    model, texts = save_tiny(project.folder / "m"), ["a b", "one long line of text"]
    project.models["m"] = {"local": "m"}
    project.dataset("text", [{"question": text} for text in texts], method="perplexity", target=None)
    assert project.evaluate()
    nats = -sum(plain_weight(model, [0], ids(text))[0] for text in texts)
    assert project.value("text", metric="word_perplexity") == pytest.approx(math.exp(nats / 7), rel=1e-3)
    assert project.value("text", metric="bits_per_byte") == pytest.approx(nats / 24 / math.log(2), rel=1e-3)


@pytest.mark.parametrize(
    ("scorer", "method"),
    [(Likelihood(), "generate"), (Likelihood(mc2=True), "loglikelihood"), (Perplexity(), "generate")],
)
def test_a_scorer_that_cannot_score_the_task_is_refused(tmp_path, scorer, method):
    with pytest.raises(UserError, match="needs"):
        scorer.resolve(Task(prompt="", method=method), tmp_path, "d")


def test_when_one_choice_fails_the_others_are_finished_first():
    finished = []

    async def model(request):
        if request.continuation == " x":
            raise Failed("no")
        await asyncio.sleep(0.01)
        finished.append(request.continuation)
        return Reply(loglikelihood=-1)

    sample = Sample(id=0, messages=[], choices=list("xyz"))
    with pytest.raises(Failed):
        asyncio.run(loglikelihood.ask(Task(prompt=""), sample, Request(), model))
    assert finished == [" y", " z"]
