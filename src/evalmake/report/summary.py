"""What a run found, as one record that the tables, the page and the terminal are all made from."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalmake.config.variants import Variant, join_dataset, model_label, split_dataset
from evalmake.data.downloads import is_private
from evalmake.errors import UserError
from evalmake.files import read_json
from evalmake.plan.paths import ResultPaths
from evalmake.plan.plan import Plan
from evalmake.plan.samples import SamplesInfo
from evalmake.progress.metrics import DatasetResult
from evalmake.progress.status import Status, statuses_of
from evalmake.progress.usage import UsageMeter
from evalmake.records import UNSCORED, Classes, Metric, Stopping
from evalmake.report.decisions import Decision, Participant, decisions
from evalmake.report.origin import server_notes
from evalmake.scoring.base import Scorer
from evalmake.store.spending import ledgers

_ADVISE_ABOVE = 0.05
"""If a larger share of the samples is truncated or too long, the notes say what to do about it."""
_OFTEN_INFERRED = 0.2
_MIN_RATED_MODELS = 3


class Spending(Struct, frozen=True):
    """The tokens and money used by a judge, or by the model itself if `judge` is empty."""

    judge: str
    meter: UsageMeter
    cost: float | None


class SummaryEntry(Struct, kw_only=True):
    """One model on one dataset, in one variant."""

    model: str
    dataset: str
    variant: str = ""
    series: str = ""
    """If the model is a checkpoint of a series, that series' name in the config."""
    step: int | None = None
    deleted: bool = False
    """The checkpoint's folder is gone, and its replies come from the store."""
    method: str
    shards: int
    private: bool
    error: str
    """Why it is incomplete, in which case its metrics have no values."""
    metrics: list[Metric]
    """The primary metric is the first."""
    subsets: list[Metric]
    spending: list[Spending]
    provenance: dict[str, Any]
    asking: list[tuple[float, float]]
    """When each shard began and ended, in seconds since 1970."""
    scoring: tuple[float, float] | None
    """When scoring began and ended."""
    rejection: str = ""
    """The server's message for the last rejected sample."""
    unlisted: int = 0
    """The samples for which a choice's letter was not among the server's top log-probabilities."""
    inferred: int = 0
    """The samples whose answer was inferred from the reply, and not stated in it."""
    classes: Classes | None = None
    stopping: Stopping | None = None
    diverged: int = 0
    """The episodes in which a tool answered otherwise when it was run again."""
    episode_limits: bool = False
    """A sample may be `truncated` because it took too many steps."""

    @property
    def label(self) -> str:
        """`MODEL/VARIANT`, or the model alone."""
        return model_label(self.model, self.variant)

    @property
    def pair(self) -> tuple[str, str]:
        """The model and the dataset as the plan and the paths of files name them."""
        return self.model, join_dataset(self.dataset, self.variant)

    @property
    def is_sequential(self) -> bool:
        """Whether `until` looked at its scores along the way, so that ordinary tests do not hold."""
        return bool(self.stopping and self.stopping.is_sequential)

    @property
    def is_beaten(self) -> bool:
        """Whether `until` showed another model to be better. Its few questions may still give it the higher score."""
        return bool(self.stopping and self.stopping.goal != "baseline" and self.stopping.worse_than)

    @property
    def accuracy_metric(self) -> str:
        """The metric from which pass@k and the vote are computed."""
        return str(self.provenance.get("accuracy_metric") or "accuracy")

    def notes(self, metric: Metric) -> str:
        """What a reader should know beside the number."""
        return ", ".join(self.note_list(metric))

    def note_list(self, metric: Metric) -> list[str]:
        notes = self._outcome_notes(metric.outcomes)
        total = sum(metric.outcomes.values())
        if total and self.inferred > _OFTEN_INFERRED * total:
            share = self.inferred / total
            notes.append(f"{share:.0%} of answers were inferred and not stated: ask for a last line `Answer: ...`")
        notes += [note for spent in self.spending for note in server_notes(spent.meter, spent.judge)]
        if metric.bound_low is not None:
            notes.append(f"with the missing ones, {metric.bound_low:.3f} to {metric.bound_high:.3f}")
        if self.rejection and metric.outcomes.get("rejected"):
            notes.append(f'rejected with "{self.rejection}"')
        if self.unlisted and metric.kind != "subset":
            notes.append(f"in {self.unlisted} samples a letter was not among the server's likeliest tokens")
        if self.diverged and metric.kind != "subset":
            notes.append(f"in {self.diverged} resumed episodes a tool answered otherwise than before")
        asked, rows = self.provenance.get("questions", 0), self.provenance.get("of", 0)
        if asked < rows:
            part = "the first rows only" if self.provenance["task"].get("pick") == "first" else "a subset"
            notes.append(f"{part}: {asked} of {rows}")
        if self.stopping and self.stopping.is_early:
            notes.append(f"stopped early: {self.stopping.questions} of {self.stopping.of}")
        if metric.kind == "macro":
            notes.append("macro average")
        if self.method == "loglikelihood":
            notes.append(self.method)
        if self.deleted:
            notes.append("deleted checkpoint")
        if metric.note:
            notes.append(metric.note)
        return notes

    def _outcome_notes(self, outcomes: dict[str, int]) -> list[str]:
        advice = {
            "truncated": "raise max_tokens" if self.method == "generate" else "prompts were cut to fit the context",
            "too_long": "the context is too small",
        }
        if self.episode_limits:
            advice["truncated"] = "raise max_steps, the episode's other limits or max_tokens"
        total = sum(outcomes.values())
        notes = []
        for outcome, count in outcomes.items():
            if outcome in advice and count > _ADVISE_ABOVE * total:
                notes.append(f"{count / total:.0%} {outcome}: {advice[outcome]}")
            elif count and outcome != "ok":
                notes.append(f"{count} {outcome}")
        return notes


class Group(Struct, frozen=True):
    """One model's average over a named group of datasets."""

    model: str
    name: str
    metric: Metric
    variant: str = ""
    datasets: dict[str, str] = {}
    """The group's datasets, each with the variant of it that this row averages."""

    @property
    def label(self) -> str:
        return model_label(self.model, self.variant)


class Summary(Struct, frozen=True):
    """`summary.json`."""

    run: str
    entries: list[SummaryEntry]
    groups: list[Group]
    spent: float = 0
    """What the store says has been paid for these models and judges, whether or not these scores use it."""
    decisions: list[Decision] = []
    """One for each dataset with `until`."""

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(entry.model for entry in self.entries))

    @property
    def labels(self) -> list[str]:
        """Each model, or each of its variants as `MODEL/VARIANT`."""
        return list(dict.fromkeys(entry.label for entry in self.entries))

    @property
    def complete(self) -> bool:
        return not any(entry.error for entry in self.entries)


def read_summary(folder: Path) -> Summary:
    if summary := read_json(ResultPaths(folder).summary, Summary):
        return summary
    raise UserError(f"{folder} holds no summary. Name a results folder whose run has been scored.")


def make_summary(plan: Plan, results: dict[tuple[str, str], DatasetResult | None]) -> Summary:
    entries = {pair: _entry(plan, *pair, result) for pair, result in results.items()}
    for dataset in plan.config.scorers:
        _add_ratings(plan, dataset, [entry for entry in entries.values() if entry.dataset == dataset])
    groups = [
        Group(model, name, replace(metric, subset=name, kind="group"), variant, _variants_of(members))
        for model in plan.config.models
        for name, datasets in plan.config.groups.items()
        for variant, members in _group_members(entries.values(), model, datasets).items()
        for metric in _group_metrics(members)
    ]
    paid = ledgers(plan.config.store, (plan.config.models | plan.config.judges).values())
    spent = sum(ledger.spent() for ledger in paid.values())
    participants = [_participant(entry) for pair, entry in entries.items() if plan.config.datasets[pair[1]].until]
    return Summary(plan.id, list(entries.values()), groups, spent, decisions(participants))


def _participant(entry: SummaryEntry) -> Participant:
    if not entry.stopping:
        return Participant(entry.dataset, entry.label, None, None)
    # The model also answered what was in flight at the stop. Judges saw only the scored replies.
    scored = sum(entry.metrics[0].outcomes.values())
    costs = [
        spent.cost / (scored if spent.judge else entry.stopping.requests)
        for spent in entry.spending
        if spent.cost is not None
    ]
    return Participant(entry.dataset, entry.label, entry.stopping, sum(costs) if costs else None)


def _add_ratings(plan: Plan, dataset: str, entries: list[SummaryEntry]) -> None:
    """If a judge compared enough models in pairs on this dataset, give each of them a Bradley-Terry rating."""
    rivals = next(filter(None, (scorer.needs().rivals for scorer in plan.config.scorers[dataset])), [])
    if not rivals or len(entries) < _MIN_RATED_MODELS or any(entry.error for entry in entries):
        return
    from evalmake.report.ratings import ratings

    models = [entry.model for entry in entries]
    scorer_set = plan.scorer_set(models[0], dataset)
    judge = next(scorer for scorer in scorer_set.scorers if scorer.needs().rivals)
    metrics = {rival: f"win_rate_vs_{rival}" if len(rivals) > 1 else "win_rate" for rival in rivals}
    labels = {rival: scorer_set.label_of(judge, metric) for rival, metric in metrics.items()}
    rated = ratings(plan.results, dataset, models, labels, entries[0].provenance["of"])
    for entry, rating in zip(entries, rated, strict=True):
        entry.metrics = [*entry.metrics, replace(rating, outcomes=entry.metrics[0].outcomes)]


def _entry(plan: Plan, model: str, dataset: str, result: DatasetResult | None) -> SummaryEntry:
    config = plan.config
    task = config.datasets[dataset]
    statuses = statuses_of(plan, model, dataset)
    error = result.error if result else _why_unscored(plan, model, dataset, statuses)
    if result and not error:
        metrics = result.metrics
        if plan.scorer_set(model, dataset).human_label_sources(model, dataset):
            from evalmake.report.judge_labels import with_label_metrics  # It needs NumPy.

            metrics = with_label_metrics(plan, model, dataset, metrics, result.provenance["of"])
    else:
        outcomes = result.outcomes if result and result.outcomes else _outcomes_so_far(statuses)
        metrics = _metrics_without_values(plan, model, dataset, outcomes)

    def spending(judge: str, meter: UsageMeter) -> Spending:
        price = (config.judges[judge] if judge else config.models[model]).price
        unmetered = meter.replies and not (meter.usage.input_tokens or meter.usage.output_tokens)
        return Spending(judge, meter, price.of(meter.usage) if price and not unmetered else None)

    meters = {"": UsageMeter.total(status.meter for status in statuses)} | (result.judges if result else {})
    if task.user:
        as_user = [status.user_meter for status in statuses if status.user_meter]
        meters[task.user.model] = UsageMeter.total([meters.get(task.user.model, UsageMeter()), *as_user])
    name, variant = split_dataset(dataset)
    step = config.steps.get(model)
    return SummaryEntry(
        model=model,
        dataset=name,
        variant=variant,
        series=step.series if step else "",
        step=step.number if step else None,
        deleted=bool(step and step.deleted),
        method=task.method,
        shards=len(plan.shards(model)),
        private=is_private(task),
        error=error,
        metrics=metrics,
        subsets=result.subsets if result else [],
        classes=result.classes if result else None,
        stopping=result.stopping if result and not error else None,
        spending=[spending(judge, meter) for judge, meter in meters.items()],
        provenance=result.provenance if result else {},
        asking=[(status.started, status.ended) for status in statuses if status.started and status.ended],
        rejection=result.rejection if result else "",
        diverged=sum(status.diverged for status in statuses),
        episode_limits=task.takes_steps(),
        unlisted=result.unlisted if result else 0,
        scoring=(result.started, result.ended) if result else None,
        inferred=result.inferred if result and _expects_stated_answer(config.scorers[dataset][0]) else 0,
    )


def _expects_stated_answer(scorer: Scorer) -> bool:
    """False for `contains`, whose purpose is to find a mention. A judge may run it as its `first` scorer."""
    extractor = getattr(scorer, "first", None) or scorer
    return extractor.name() != "contains"


def _why_unscored(plan: Plan, model: str, dataset: str, statuses: list[Status]) -> str:
    for status in statuses:
        if status.status == "fail" and status.error:
            return status.error
    if len(statuses) != len(plan.shards(model)) or any(status.status != "done" for status in statuses):
        return "not finished"
    if len(plan.config.compared(model, dataset)) > 1:
        return "a rival's replies are lacking"
    return "not scored"


def _outcomes_so_far(statuses: list[Status]) -> dict[str, int]:
    outcomes = Counter[str]()
    for status in statuses:
        outcomes += Counter(status.outcomes | {"failed": status.failed})
    return dict(outcomes)


def _metrics_without_values(plan: Plan, model: str, dataset: str, outcomes: dict[str, int]) -> list[Metric]:
    """The rows of an incomplete dataset. They show how far it came, and no score."""
    replies = sum(count for outcome, count in outcomes.items() if outcome not in UNSCORED)
    questions = _as_questions(plan, dataset, replies)
    scorer_set = plan.scorer_set(model, dataset)
    names = scorer_set.names or [scorer_set.scorers[0].name()]
    if primary := scorer_set.task.primary:
        names = list(dict.fromkeys([primary, *names]))
    return [Metric(metric=name, n=questions, outcomes=outcomes) for name in names]


def _as_questions(plan: Plan, dataset: str, replies: int) -> int:
    """Convert a number of replies to whole questions. A question has a reply for each repeat and rotation."""
    prepared = read_json(plan.results.prepared(dataset), SamplesInfo)
    if not prepared:
        return 0
    return replies * prepared.questions // (len(prepared.shard_keys) * plan.config.datasets[dataset].repeats)


def _group_members(
    entries: Iterable[SummaryEntry], model: str, datasets: list[str]
) -> dict[str, dict[str, SummaryEntry | None]]:
    """For each of the model's variants, its entry on each dataset. One without `prompts` serves every prompt."""
    own = [
        (entry, Variant.parse(entry.variant)) for entry in entries if entry.model == model and entry.dataset in datasets
    ]
    prompts = dict.fromkeys(variant.prompt for _, variant in own if variant.prompt)
    params = dict.fromkeys(variant.params for _, variant in own if variant.params)
    members = {}
    for wanted in map(Variant._make, product(prompts or [""], params or [""])):
        found = {entry.dataset: entry for entry, variant in own if variant.agrees_with(wanted)}
        members[wanted.name] = {dataset: found.get(dataset) for dataset in datasets}
    return members


def _variants_of(members: dict[str, SummaryEntry | None]) -> dict[str, str]:
    return {dataset: entry.variant if entry else "" for dataset, entry in members.items()}


def _group_metrics(members: dict[str, SummaryEntry | None]) -> list[Metric]:
    """The mean of each metric that all of a group's datasets have. There is none if a dataset is incomplete."""
    entries = [entry for entry in members.values() if entry and not entry.error]
    if lacking := [name for name, entry in members.items() if not entry or entry.error]:
        name = next((entry.metrics[0].metric for entry in members.values() if entry), "mean")
        return [Metric(metric=name, note=f"lacks {', '.join(lacking)}")]
    by_name = [{metric.metric: metric for metric in entry.metrics} for entry in entries]
    shared = {name: [each[name] for each in by_name] for name in by_name[0] if all(name in each for each in by_name)}
    if shared:
        return [_group_mean(name, entries, parts) for name, parts in shared.items()]
    headlines = [entry.metrics[0] for entry in entries]
    if not all(0 <= (metric.value or 0) <= 1 for metric in headlines):
        return [Metric(metric="mean", note="its datasets share no metric, and are not all on a scale of 0 to 1")]
    return [_group_mean("mean", entries, headlines)]


def _group_mean(name: str, entries: list[SummaryEntry], parts: list[Metric]) -> Metric:
    """The group's row for one metric of each of its datasets, with their notes."""
    from evalmake.scoring.aggregate import as_metric
    from evalmake.stats.intervals import Estimate, average
    from evalmake.stats.sequential import average_of_ends

    if lacking := [entry.dataset for entry, part in zip(entries, parts, strict=True) if part.value is None]:
        return Metric(metric=name, note=f"lacks {', '.join(lacking)}")
    if len({part.lower_is_better for part in parts}) > 1:
        return Metric(metric=name, note="lower is better in some of its datasets, and higher in others")
    mean = average([Estimate(part.value or 0, part.stderr, part.ci_low, part.ci_high) for part in parts])
    if any(entry.is_sequential for entry in entries):
        mean = average_of_ends([Estimate(part.value or 0, None, part.ci_low, part.ci_high) for part in parts])
    outcomes = dict(sum((Counter(part.outcomes) for part in parts), Counter[str]()))
    datasets_by_note: dict[str, list[str]] = defaultdict(list)
    for entry, part in zip(entries, parts, strict=True):
        datasets_by_note[entry.notes(part)].append(entry.dataset)
    notes = "; ".join(f"{', '.join(datasets)}: {note}" for note, datasets in datasets_by_note.items() if note)
    metric = as_metric(name, mean, sum(part.n for part in parts), outcomes)
    scale = parts[0].scale if len({part.scale for part in parts}) == 1 else (None, None)
    return replace(metric, note=notes, lower_is_better=parts[0].lower_is_better, scale=scale)
