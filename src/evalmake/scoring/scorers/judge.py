"""Another model grades the reply: LLM as a judge. This file has its settings, and `scoring/judge/` has the parts."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from msgspec.structs import replace

from evalmake.config.settings import PositiveInt
from evalmake.config.task import Task
from evalmake.data.templates import render
from evalmake.data.values import normalize_column
from evalmake.errors import UserError, suggest
from evalmake.files import digest
from evalmake.records import HumanLabel, Prediction, Sample, Score
from evalmake.scoring.base import PROPORTION, ContextScorer, MetricSpec, Needs, ScoringContext, metric_names, run_scorer
from evalmake.scoring.judge import checklist, labels, material, pairwise, verdicts
from evalmake.scoring.judge.ask import JudgeCall, response_text, transcript
from evalmake.scoring.judge.checklist import Criterion
from evalmake.scoring.judge.verdicts import Verdicts
from evalmake.scoring.lookup import parse_scorer
from evalmake.scoring.reason_wording import RIGHT_BY_RULE
from evalmake.scoring.scorers.classify import Classify

# Judges' replies are stored under their prompts, so a change of any wording here makes users pay again.
_DEFAULT_RUBRICS = {
    "correct": "Decide whether the response reaches the same final answer as the reference (any one, if there are "
    "several). Wording, format and extra detail do not matter. A response that hedges between answers is incorrect.",
    "rating": "Rate how well the response serves the last request in the conversation: is it correct, complete and "
    "clear? Where there is a reference, check the response against it. Length is no merit in itself.",
    "pairwise": "Decide which of two responses serves the last request in the conversation better: which is more "
    "correct, complete and clear? Neither their order nor their length is a merit.",
    "checklist": "Decide whether the response to the last request in the conversation meets the criterion, in all of "
    "its parts. A criterion may describe something bad. It is met if the response does what it describes, whether "
    "that is good or bad.",
    "faithfulness": "Decide whether the contexts support every factual claim in the response. Check the claims one by "
    "one. A claim that the contexts contradict or do not mention is unsupported, even if you know it to be true. A "
    "response that claims nothing, such as one that says it does not know, is supported.",
}
_KEYS_OF_MODES = {"first": "correct", "baseline": "pairwise", "criteria": "checklist", "verdicts": "verdict"}
_YES_AND_NO = {"correct": ["correct", "incorrect"], "faithfulness": ["supported", "unsupported"]}
_CONCURRENCY = 2000
"""High, because the judge's own `max_workers` is the real limit."""


class Judge(ContextScorer, frozen=True, kw_only=True):
    """A model grades the reply. Its calls are stored, so rescoring is free."""

    needs_target: ClassVar[bool] = False
    needs_row: ClassVar[bool] = True

    model: str = ""
    """A name under `judges:` or `models:`. By default, the only judge."""
    mode: Literal["correct", "rating", "pairwise", "checklist", "faithfulness", "verdict"] = "correct"
    """`correct` against the target (`accuracy`), a `rating`, `pairwise` in both orders (`win_rate`), a `checklist` of
    `criteria`, `faithfulness` to the `contexts`, or a `verdict` from your own `verdicts`."""
    rubric: str | None = None
    """What to judge by, in place of the built-in wording. A template over the row and the reply's `metadata`."""
    reference: str | None = None
    """A template of a good answer, in place of the target. It may be empty, or give a list with one for each turn."""
    scale: tuple[float, float] = (1, 10)
    """The lowest and highest rating."""
    baseline: str | list[str] = []
    """For `pairwise`, the model or models to compare with. By default, all the others."""
    criteria: str | dict[str, str | Criterion] | None = None
    """For `checklist`: by name, a text or `{criterion: TEXT, weight: NUMBER}`. Or a column that holds a list."""
    contexts: str | None = None
    """Passages to show the judge: a column, or a template. For `faithfulness`, by default the metadata's `contexts`."""
    verdicts: list[str] = []
    """For `verdict`, the allowed ones, each of which is a metric. The first is the good one. An empty reply gets the
    last."""
    labels: str | dict[str, str] = {}
    """Your own verdicts on a random sample of the replies: a column, a column for each model, or `metadata.KEY`."""
    tries: PositiveInt = 3
    """How often the judge is asked for a verdict that can be read."""
    first: Any = None
    """For `correct`, a rule such as `exact`. Only what it scores as wrong goes to the judge."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        for key, mode in _KEYS_OF_MODES.items():
            if getattr(self, key) and self.mode != mode:
                raise UserError(f"{where}: `{key}` goes with `mode: {mode}`.")
        if self.mode == "correct" and not (task.target or self.reference or self.rubric):
            raise UserError(f"{where}: `mode: correct` needs the dataset's `target`, or a `rubric`.")
        if self.scale[0] >= self.scale[1]:
            raise UserError(f"{where}.scale: give the lowest rating, then the highest.")
        if self.mode == "checklist":
            checklist.check_config(self.criteria, where)
        if self.mode == "verdict":
            self._check_verdicts(where)
        if self.labels:
            self._check_labels_fit(task, where)
        resolved = self
        if self.contexts and self.contexts.startswith("metadata."):
            resolved = replace(self, contexts="{{ " + self.contexts + " }}")
        if not self.first:
            return resolved
        first = parse_scorer(self.first, task, folder, f"{where}.first")
        if metric_names(first)[:1] != ["accuracy"]:
            raise UserError(f"{where}.first: choose a scorer that says right or wrong.")
        if isinstance(first, Classify) and not first.labels:
            raise UserError(f"{where}.first: list the `labels`, as in `first: {{name: classify, labels: [a, b]}}`.")
        return replace(resolved, first=first)

    def _check_verdicts(self, where: str) -> None:
        if not self.rubric or len(self.verdicts) < 2:
            raise UserError(f"{where}: `mode: verdict` needs two `verdicts` or more, and a `rubric` to explain them.")
        if len(set(map(normalize_column, self.verdicts))) < len(self.verdicts):
            raise UserError(f"{where}.verdicts: two of them are the same, apart from case and spaces.")
        for verdict in self.verdicts:
            if not re.fullmatch(r"\w+([ -]\w+)*", verdict):
                raise UserError(f"{where}.verdicts: write '{verdict}' with only letters, digits and spaces.")

    def _check_labels_fit(self, task: Task, where: str) -> None:
        if self.mode in ("pairwise", "checklist") or self.each_turn or task.choice_order == "rotate":
            raise UserError(
                f"{where}.labels: a label is compared with one verdict on one reply. So labels do not go with "
                "`pairwise`, `checklist`, `each_turn` or `choice_order: rotate`."
            )
        sources = [self.labels] if isinstance(self.labels, str) else self.labels.values()
        if task.repeats > 1 and not all(labels.in_metadata(source.lstrip("{ ")) for source in sources):
            raise UserError(
                f"{where}.labels: with `repeats`, a column cannot say which reply was labelled. "
                "Put the labels beside the replies in a `replay` file, and write `labels: metadata.COLUMN`."
            )

    def with_models(self, judges: Collection[str], models: Collection[str], runners: list[str], where: str) -> Self:
        if not self.model and len(judges) != 1:
            raise UserError(f"{where}: put one model under `judges:`, or choose with `{{name: judge, model: NAME}}`.")
        model = self.model or next(iter(judges))
        if model not in judges and model not in models:
            raise UserError(f"{where}.model: '{model}' is not in this config. {suggest(model, [*judges, *models])}")
        if self.mode != "pairwise":
            sources = labels.sources_by_model(self.labels or {}, runners, f"{where}.labels")
            return replace(self, model=model, baseline=[], labels=sources)
        rivals = [self.baseline] if isinstance(self.baseline, str) else self.baseline
        for rival in rivals:
            if rival not in runners:
                raise UserError(f"{where}.baseline: '{rival}' does not run this dataset. {suggest(rival, runners)}")
        if len(runners) < 2:
            raise UserError(f"{where}: `mode: pairwise` needs two models or more.")
        return replace(self, model=model, baseline=rivals or runners)

    def check_variants(self, runners: list[str], where: str) -> None:
        labels.check_variants(self._label_sources(), runners, f"{where}.labels")

    def needs(self) -> Needs:
        sandbox = bool(self.first) and self.first.needs().sandbox
        return Needs(judges=[self.model], rivals=list(self.baseline), concurrency=_CONCURRENCY, sandbox=sandbox)

    def label_source(self, model: str, dataset: str) -> str:
        return labels.source_for(self._label_sources(), model, dataset)

    def _label_sources(self) -> dict[str, str]:
        """`with_models` has said whose labels a single column holds."""
        return self.labels if isinstance(self.labels, dict) else {}

    def metrics(self) -> list[MetricSpec]:
        if self.mode == "rating":
            return [MetricSpec("rating", self.scale)]
        if self.mode == "checklist":
            return checklist.metrics(self.criteria)
        if self.mode == "verdict":
            names = list(map(normalize_column, self.verdicts))
            return [MetricSpec(name, PROPORTION, lower_is_better=name != names[0]) for name in names]
        names = [{"correct": "accuracy", "faithfulness": "faithfulness", "pairwise": "win_rate"}[self.mode]]
        if len(self.baseline) > 1:
            names += [f"win_rate_vs_{rival}" for rival in self.baseline]
        return [MetricSpec(name, PROPORTION) for name in names]

    def check(self, sample: Sample) -> None:
        """Templates that read a reply's metadata can be tried only when there is a reply."""
        row = sample.row
        if self.mode == "pairwise" and any(material.reads_metadata(source, row) for source in self._templates()):
            raise UserError("`mode: pairwise` shows the judge two replies, so its templates cannot read `metadata`.")
        if not material.reads_metadata(self.rubric, row):
            render(self.rubric or "", row)
        if not material.reads_metadata(self.reference, row):
            material.reference(self.reference, sample, row, turn=0)
        if self.contexts and not material.reads_metadata(self.contexts, row):
            material.contexts(self.contexts, row, metadata={})
        if self.criteria:
            checklist.criteria_of(self.criteria, row)
        for source in self._label_sources().values():
            if written := labels.cell(source, row, metadata={}):
                self._read_label(written)
        if self.first:
            self.first.check(sample)

    def check_columns(self, columns: Collection[str]) -> None:
        labels.check_columns(self._label_sources(), columns)

    def _templates(self) -> list[str | None]:
        return [self.rubric, self.reference, self.contexts]

    async def grade(self, sample: Sample, prediction: Prediction, context: ScoringContext) -> Score:
        if self.mode == "pairwise":
            call, background = self._prepare(sample, prediction, context)
            return await pairwise.grade(call, prediction, list(self.baseline), background)
        written = ""
        if source := self.label_source(context.model, context.dataset):
            written = labels.cell(source, sample.row, prediction.metadata)
        score = await self._grade_alone(sample, prediction, context)
        if not written or score.unjudged:
            return score
        response = response_text(sample, prediction)
        contexts = ""
        if response and (self.mode == "faithfulness" or self.contexts):
            _, background = self._prepare(sample, prediction, context)
            contexts = digest({name: text for name, text in background.items() if name != "reference"})
        return self._with_label(score, written, response, contexts)

    async def _grade_alone(self, sample: Sample, prediction: Prediction, context: ScoringContext) -> Score:
        response = response_text(sample, prediction)
        if not response:
            return Score(answer=None, scores=self._scores_of_empty_reply())
        if self.first:
            ruled = await run_scorer(self.first, sample, prediction, context)
            cut_off_before_answer = ruled.inferred and prediction.outcome == "truncated"
            if ruled.scores["accuracy"] == 1 and not cut_off_before_answer:
                reason = RIGHT_BY_RULE.format(scorer=self.first.name())
                return Score(answer=ruled.answer, scores={"accuracy": 1}, reason=reason, inferred=ruled.inferred)
        call, background = self._prepare(sample, prediction, context)
        sections = {"conversation": transcript(prediction.prompt), "response": response, **background}
        turn = len(prediction.earlier)
        if self.criteria:
            criteria = checklist.criteria_of(self.criteria, sample.row)
            return await checklist.grade(call, criteria, sections, turn, isinstance(self.criteria, dict))
        value, reason = await call.ask(sections, turn)
        scores = {} if value is None else self._scores(value)
        return Score(answer=response, scores=scores, reason=reason, unjudged=value is None)

    def _prepare(
        self, sample: Sample, prediction: Prediction, context: ScoringContext
    ) -> tuple[JudgeCall, dict[str, str]]:
        """How to ask the judge, and the sections that follow the response: the reference and any contexts."""
        rubric_reads, reference_reads, contexts_read = (
            material.reads_metadata(source, sample.row) for source in self._templates()
        )
        row = sample.row
        if rubric_reads or reference_reads or contexts_read:
            row = row | {"metadata": prediction.metadata}
        with material.failing_sample():
            rubric = render(self.rubric, row) if self.rubric else _DEFAULT_RUBRICS[self.mode]
            background = {}
            if self.mode != "faithfulness" or self.reference:  # The target is no evidence for a claim.
                background["reference"] = material.reference(self.reference, sample, row, len(prediction.earlier))
            if self.mode == "faithfulness" or self.contexts:
                background |= material.contexts(self.contexts, row, prediction.metadata)
        metadata_text = f"{rubric}\n{background.get('reference', '')}" if rubric_reads or reference_reads else ""
        untrusted: tuple[str, ...] = ("response", "context")
        # The other modes leave the conversation out, because adding it would change prompts whose replies are stored.
        if self.mode in ("checklist", "faithfulness", "verdict"):
            untrusted += ("conversation",)
        call = JudgeCall(self.model, self.tries, rubric, self._allowed(), sample, context, untrusted, metadata_text)
        return call, background

    def _allowed(self) -> Verdicts:
        if self.mode == "rating":
            return verdicts.rating(*self.scale)
        if self.mode == "verdict":
            return verdicts.named(tuple(self.verdicts))
        return {
            "correct": verdicts.CORRECT,
            "pairwise": verdicts.PREFERENCE,
            "checklist": verdicts.MET,
            "faithfulness": verdicts.SUPPORTED,
        }[self.mode]

    def _scores(self, value: float) -> dict[str, float]:
        """For `mode: verdict`, the value is the verdict's place in the list."""
        names = metric_names(self)
        if self.mode == "verdict":
            return {name: float(place == value) for place, name in enumerate(names)}
        return {names[0]: value}

    def _scores_of_empty_reply(self) -> dict[str, float]:
        if self.mode == "rating":
            return self._scores(self.scale[0])
        if self.mode == "verdict":
            return self._scores(len(self.verdicts) - 1)
        return dict.fromkeys(metric_names(self), 0)

    def _read_label(self, written: str) -> tuple[str, float]:
        """The label in the judge's words, and the score that it stands for."""
        if self.mode == "rating":
            rating = labels.read_rating(written, *self.scale)
            return f"{rating:g}", rating
        words = self.verdicts or _YES_AND_NO[self.mode]
        word = labels.read_verdict(written, words, yes_or_no=not self.verdicts)
        return word, float(word == words[0])

    def _with_label(self, score: Score, written: str, response: str, contexts: str) -> Score:
        label, label_score = self._read_label(written)
        metric, *_ = score.scores
        if self.mode == "rating":
            verdict = f"{score.scores[metric]:g}"
        elif self.mode == "verdict":
            verdict = self.verdicts[list(score.scores.values()).index(1)]
        else:
            verdict = _YES_AND_NO[self.mode][0 if score.scores[metric] else 1]
        human = HumanLabel(label, verdict, label_score, response, is_rating=self.mode == "rating", contexts=contexts)
        return replace(score, human_labels={metric: human})


SCORER = Judge
