"""What a run found, as one record that the tables, the page and the terminal are all made from."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalmake.data.downloads import is_private
from evalmake.errors import UserError
from evalmake.files import read_json
from evalmake.plan.paths import ResultPaths
from evalmake.plan.plan import Plan
from evalmake.plan.samples import SamplesInfo
from evalmake.progress.metrics import DatasetResult
from evalmake.progress.status import UsageMeter, statuses_of
from evalmake.records import UNSCORED, Metric
from evalmake.report.origin import server_notes
from evalmake.store.spending import ledgers

_CALLED_OUT = 0.05
"""A larger share of truncated or over-long samples comes with advice."""
_OFTEN_INFERRED = 0.2


class Spending(Struct, frozen=True):
    """By the model itself, or by a judge on its behalf."""

    judge: str
    meter: UsageMeter
    cost: float | None


class SummaryEntry(Struct, kw_only=True):
    """One model on one dataset."""

    model: str
    dataset: str
    method: str
    shards: int
    private: bool
    error: str
    """Why it is incomplete, in which case its metrics have no values."""
    metrics: list[Metric]
    subsets: list[Metric]
    spending: list[Spending]
    provenance: dict[str, Any]
    asking: list[tuple[float, float]]
    """When each shard began and ended, in seconds since 1970."""
    scoring: tuple[float, float] | None
    rejection: str = ""
    unlisted: int = 0
    inferred: int = 0
    """The samples whose answer was inferred from the reply, and not stated in it."""

    def notes(self, metric: Metric) -> str:
        """What a reader should know beside the number."""
        total, notes = sum(metric.outcomes.values()), []
        for outcome, count in metric.outcomes.items():
            cut = "raise max_tokens" if self.method == "generate" else "prompts were cut to fit the context"
            advice = {"truncated": cut, "too_long": "the context is too small"}.get(outcome)
            if advice and count > _CALLED_OUT * total:
                notes.append(f"{count / total:.0%} {outcome}: {advice}")
            elif count and outcome != "ok":
                notes.append(f"{count} {outcome}")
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
        if self.provenance.get("questions", 0) < self.provenance.get("of", 0):
            part = "the first rows only" if self.provenance["task"].get("pick") == "first" else "a subset"
            notes.append("{}: {questions} of {of}".format(part, **self.provenance))
        notes += ["macro average"] * (metric.kind == "macro") + [self.method] * (self.method == "loglikelihood")
        return ", ".join(filter(None, [*notes, metric.note]))


class Group(Struct, frozen=True):
    """One model's average over a named group of datasets."""

    model: str
    name: str
    metric: Metric


class Summary(Struct, frozen=True):
    """`summary.json`."""

    run: str
    entries: list[SummaryEntry]
    groups: list[Group]
    spent: float = 0
    """What the store says has been paid for these models and judges, whether or not these scores use it."""

    @property
    def complete(self) -> bool:
        return not any(entry.error for entry in self.entries)


def read_summary(folder: Path) -> Summary:
    if summary := read_json(ResultPaths(folder).summary, Summary):
        return summary
    raise UserError(f"{folder} holds no summary. Name a results folder whose run has been scored.")


def summarize(plan: Plan, results: dict[tuple[str, str], DatasetResult | None]) -> Summary:
    entries = {pair: _entry(plan, *pair, result) for pair, result in results.items()}
    for dataset, scorers in plan.config.scorers.items():
        rivals = next(filter(None, (scorer.needs().rivals for scorer in scorers)), [])
        players = [entry for entry in entries.values() if entry.dataset == dataset]
        if rivals and len(players) >= 3 and not any(entry.error for entry in players):
            from evalmake.report.ratings import ratings

            models, rows = [entry.model for entry in players], players[0].provenance["of"]
            for entry, rating in zip(players, ratings(plan.results, dataset, models, rivals, rows), strict=True):
                entry.metrics = [*entry.metrics, replace(rating, outcomes=entry.metrics[0].outcomes)]
    groups = [
        Group(model, name, replace(metric, subset=name, kind="group"))
        for model in plan.config.models
        for name, datasets in plan.config.groups.items()
        for metric in _group({dataset: entries.get((model, dataset)) for dataset in datasets})
    ]
    paid = ledgers(plan.config.store, (plan.config.models | plan.config.judges).values())
    return Summary(plan.id, list(entries.values()), groups, sum(ledger.spent() for ledger in paid.values()))


def _entry(plan: Plan, model: str, dataset: str, result: DatasetResult | None) -> SummaryEntry:
    config, task = plan.config, plan.config.datasets[dataset]
    statuses = statuses_of(plan, model, dataset)
    metrics, error = (result.metrics, result.error) if result else ([], "")
    if not result:
        error = next((status.error for status in statuses if status.status == "fail"), "")
        asked = len(statuses) == len(plan.shards(model)) and all(status.status == "done" for status in statuses)
        compared = len(config.compared(model, dataset)) > 1
        error = error or (
            "not finished" if not asked else "a rival's replies are lacking" if compared else "not scored"
        )
    if error:
        counted = sum((Counter(status.outcomes | {"failed": status.failed}) for status in statuses), Counter[str]())
        outcomes = (result and result.outcomes) or dict(counted)
        replies = sum(count for outcome, count in outcomes.items() if outcome not in UNSCORED)
        n, card = _as_questions(plan, dataset, replies), plan.card(model, dataset)
        metrics = [Metric(metric=name, n=n, outcomes=outcomes) for name in card.names or [card.scorers[0].name()]]

    def spending(judge: str, meter: UsageMeter) -> Spending:
        price = (config.judges[judge] if judge else config.models[model]).price
        unmetered = meter.replies and not (meter.usage.input_tokens or meter.usage.output_tokens)
        return Spending(judge, meter, price.of(meter.usage) if price and not unmetered else None)

    meters = {"": UsageMeter.total(status.meter for status in statuses)} | (result.judges if result else {})
    return SummaryEntry(
        model=model,
        dataset=dataset,
        method=task.method,
        shards=len(plan.shards(model)),
        private=is_private(task),
        error=error,
        metrics=metrics,
        subsets=result.subsets if result else [],
        spending=[spending(judge, meter) for judge, meter in meters.items()],
        provenance=result.provenance if result else {},
        asking=[(status.started, status.ended) for status in statuses if status.started and status.ended],
        rejection=result.rejection if result else "",
        unlisted=result.unlisted if result else 0,
        scoring=(result.started, result.ended) if result else None,
        inferred=result.inferred if result else 0,
    )


def _as_questions(plan: Plan, dataset: str, replies: int) -> int:
    """How many whole questions so many replies amount to, since a question has one for each repeat and rotation."""
    prepared = read_json(plan.results.prepared(dataset), SamplesInfo)
    if not prepared:
        return 0
    return replies * prepared.questions // (len(prepared.lanes) * plan.config.datasets[dataset].repeats)


def _group(members: dict[str, SummaryEntry | None]) -> list[Metric]:
    """The mean of each metric that all members have. Never computed from missing parts."""
    entries = [entry for entry in members.values() if entry and not entry.error]
    if lacking := [name for name, entry in members.items() if not entry or entry.error]:
        name = next((entry.metrics[0].metric for entry in members.values() if entry), "mean")
        return [Metric(metric=name, note=f"lacks {', '.join(lacking)}")]
    by_name = [{metric.metric: metric for metric in entry.metrics} for entry in entries]
    shared = {name: [each[name] for each in by_name] for name in by_name[0] if all(name in each for each in by_name)}
    firsts = [entry.metrics[0] for entry in entries]
    if not shared and not all(0 <= (metric.value or 0) <= 1 for metric in firsts):
        return [Metric(metric="mean", note="its datasets share no metric, and are not all on a scale of 0 to 1")]
    return [_mean(name, entries, parts) for name, parts in (shared or {"mean": firsts}).items()]


def _mean(name: str, entries: list[SummaryEntry], parts: list[Metric]) -> Metric:
    """The group's row for one metric of each of its datasets, with their notes."""
    from evalmake.stats.intervals import Estimate, average

    if lacking := [entry.dataset for entry, part in zip(entries, parts, strict=True) if part.value is None]:
        return Metric(metric=name, note=f"lacks {', '.join(lacking)}")
    if len({part.lower_is_better for part in parts}) > 1:
        return Metric(metric=name, note="lower is better in some of its datasets, and higher in others")
    mean = average([Estimate(part.value or 0, part.stderr, part.ci_low, part.ci_high) for part in parts])
    outcomes = dict(sum((Counter(part.outcomes) for part in parts), Counter[str]()))
    datasets_by_note: dict[str, list[str]] = defaultdict(list)
    for entry, part in zip(entries, parts, strict=True):
        datasets_by_note[entry.notes(part)].append(entry.dataset)
    notes = "; ".join(f"{', '.join(datasets)}: {note}" for note, datasets in datasets_by_note.items() if note)
    metric = mean.metric(name, sum(part.n for part in parts), outcomes)
    return replace(metric, note=notes, lower_is_better=parts[0].lower_is_better)
