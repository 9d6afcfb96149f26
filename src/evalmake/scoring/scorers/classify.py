"""One label of a fixed set."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.errors import UserError, suggest
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.answer_span import deciding_span, places_of
from evalmake.scoring.base import PROPORTION, MetricSpec, Scorer, TextSpan, targets
from evalmake.scoring.class_labels import MAX_LABELS, labels_of
from evalmake.scoring.extract.label import LabelReader, label_key

_ROUNDING = 1e-9
_MAX_LABELS_IN_REASON = 10
_GAPS_TO_SPACES = str.maketrans("_-", "  ")


class Classify(Scorer, frozen=True, kw_only=True):
    """The reply names the target's label. Gives `accuracy`, `macro_f1`, each class's precision and recall, and a
    confusion matrix."""

    needs_all_targets: ClassVar[bool] = True

    labels: list[str | int] = []
    """All the labels that a reply may give. By default, the targets of the whole dataset, whatever its `limit`."""
    positive: str | int = ""
    """A label whose `precision`, `recall` and `f1` are metrics of their own, which can rank models or decide a gate."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        if task.choices:
            raise UserError(f"{where}: `classify` reads labels, not letters. Remove `choices`, or use `choice`.")
        if self.each_turn:
            raise UserError(f"{where}: `classify` scores only the last turn. Remove `each_turn`.")
        keys = set(map(label_key, self.label_texts()))
        if self.labels and (len(keys) < len(self.labels) or "" in keys or not 2 <= len(keys) <= MAX_LABELS):
            raise UserError(f"{where}.labels: give 2 to {MAX_LABELS} labels that differ in more than case or spacing.")
        return self

    def options_from_targets(self, counts: Mapping[str, int]) -> dict[str, Any]:
        labelled = replace(self, labels=self.labels or list(labels_of(counts)))
        for target in counts:
            labelled._label(target, "the target")
        positive = "" if self.positive == "" else labelled._label(str(self.positive), "`positive`:")
        return {"labels": labelled.labels, "positive": positive}

    def label_texts(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels))

    def _label(self, text: str, what: str) -> str:
        if label := _reader(self.label_texts()).labels_by_key.get(label_key(text)):
            return label
        raise UserError(f"{what} '{text:.80}' is not one of the labels. {suggest(text, self.label_texts())}")

    def check(self, sample: Sample) -> None:
        if len(targets(sample)) > 1:
            raise UserError(f"`classify` needs one label for each row, but the target is {sample.target!r:.80}.")

    def metrics(self) -> list[MetricSpec]:
        names = ["accuracy", "macro_f1"]
        if self.positive != "":
            names += ["precision", "recall", "f1"]
        return [MetricSpec(name, PROPORTION, corpus=name != "accuracy") for name in names]

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        target = self._label(targets(sample)[0], "the target")
        labels = self.label_texts()
        answer, inferred = _reader(labels).read(prediction.response or "")
        reason = ""
        if inferred and prediction.outcome == "truncated":
            answer = None
            reason = "The reply was cut off before it stated an answer."
        wanted = [float(label == target) for label in labels]
        given = [float(label == answer) for label in labels]
        right = wanted if answer == target else [0.0] * len(labels)
        counts = {"macro_f1": right + wanted + given}
        if self.positive:
            at = labels.index(self.positive)
            counts["precision"] = [right[at], given[at]]
            counts["recall"] = [right[at], wanted[at]]
            counts["f1"] = [2 * right[at], wanted[at] + given[at]]
        scores = dict.fromkeys(["accuracy", *counts], float(answer == target))
        return Score(answer=answer, scores=scores, counts=counts, inferred=inferred, reason=reason)

    def wanted_answer(self, sample: Sample) -> str:
        if len(self.labels) > _MAX_LABELS_IN_REASON:
            return f"exactly one of the {len(self.labels)} labels"
        return "exactly one of the labels " + ", ".join(self.label_texts())

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        reader = _reader(self.label_texts())
        reply = prediction.response or ""
        other = next((label for label in self.label_texts() if label != answer), "")
        # A reply may join a label's words in another way. This keeps each character's position.
        places = places_of(reply.translate(_GAPS_TO_SPACES), answer.translate(_GAPS_TO_SPACES))
        return deciding_span(reply, places, other, lambda text: reader.read(text).value, answer)

    def corpus(self, metric: str, sums: list[float]) -> float:
        """Macro F1 leaves out a class that is neither a target nor an answer, as scikit-learn does."""
        if metric != "macro_f1":
            return ratio(sums)
        size = len(sums) // 3
        classes = zip(sums[:size], sums[size : 2 * size], sums[2 * size :], strict=True)
        f1s = [2 * right / (wanted + given) for right, wanted, given in classes if wanted + given > _ROUNDING]
        return sum(f1s) / len(f1s)


def ratio(sums: list[float]) -> float:
    """0 if there is nothing to divide by, as for the precision of a class that is never answered."""
    return sums[0] / sums[1] if sums[1] > _ROUNDING else 0.0


@cache
def _reader(labels: tuple[str, ...]) -> LabelReader:
    return LabelReader(labels)


SCORER = Classify
