"""Makes the summary from each model's result on each dataset."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from evalmake.config.variants import split_dataset
from evalmake.data.downloads import is_private
from evalmake.files import read_json
from evalmake.plan.plan import Plan
from evalmake.plan.samples import SamplesInfo
from evalmake.progress.metrics import DatasetResult
from evalmake.progress.status import Status, statuses_of
from evalmake.progress.usage import UsageMeter
from evalmake.records import UNSCORED, Metric
from evalmake.report.decisions import decisions
from evalmake.report.group_means import group_means
from evalmake.report.score_table import ScoreTable
from evalmake.report.summary import Spending, Summary, SummaryEntry
from evalmake.scoring.base import Scorer
from evalmake.store.spending import ledgers

_MIN_RATED_MODELS = 3

_NOT_FINISHED = "not finished"
_RIVAL_NOT_FINISHED = "a rival's replies are lacking"
_NOT_SCORED = "not scored"
_WITHHELD = "The cause may quote a private item, so it is left out here. See `error` in metrics/ or infer_status/."


def make_summary(plan: Plan, results: dict[tuple[str, str], DatasetResult | None]) -> Summary:
    entries = {pair: _entry(plan, *pair, result) for pair, result in results.items()}
    _withhold_private_errors(entries.values())
    for dataset in plan.config.scorers:
        _add_ratings(plan, dataset, [entry for entry in entries.values() if entry.dataset == dataset])
    groups = group_means(plan.config.groups, plan.config.models, list(entries.values()))
    paid = ledgers(plan.config.store, plan.config.backends.values())
    spent = sum(ledger.spent() for ledger in paid.values())
    with_until = [entry for (_, dataset), entry in entries.items() if plan.config.datasets[dataset].until]
    return Summary(plan.id, list(entries.values()), groups, spent, decisions(with_until))


def _withhold_private_errors(entries: Iterable[SummaryEntry]) -> None:
    """Summaries are passed on to others, and the error of a server or a scorer may quote an item.

    If such an error on a private dataset stops a model or a judge, other datasets have it too. So all are withheld.
    """
    quoting = [entry for entry in entries if entry.error not in ("", _NOT_FINISHED, _RIVAL_NOT_FINISHED, _NOT_SCORED)]
    if any(entry.private for entry in quoting):
        for entry in quoting:
            entry.error = _WITHHELD


def _add_ratings(plan: Plan, dataset: str, entries: list[SummaryEntry]) -> None:
    """If a judge compared enough models in pairs on this dataset, give each of them a Bradley-Terry rating."""
    rivals = next(filter(None, (scorer.needs().rivals for scorer in plan.config.scorers[dataset])), [])
    if not rivals or len(entries) < _MIN_RATED_MODELS or any(entry.error for entry in entries):
        return
    from evalmake.report.ratings import ratings  # It needs NumPy.

    scorer_set = plan.config.scorer_set(entries[0].model, dataset)
    judge = next(scorer for scorer in scorer_set.scorers if scorer.needs().rivals)
    metrics = {rival: f"win_rate_vs_{rival}" if len(rivals) > 1 else "win_rate" for rival in rivals}
    labels = {rival: scorer_set.name_of(judge, metric) for rival, metric in metrics.items()}
    rated = ratings([ScoreTable(plan.results, entry) for entry in entries], labels)
    for entry, rating in zip(entries, rated, strict=True):
        entry.metrics = [*entry.metrics, replace(rating, outcomes=entry.primary.outcomes)]


def _entry(plan: Plan, model: str, dataset: str, result: DatasetResult | None) -> SummaryEntry:
    config = plan.config
    task = config.datasets[dataset]
    statuses = statuses_of(plan, model, dataset)
    error = result.error if result else _why_unscored(plan, model, dataset, statuses)
    if result and not error:
        metrics = result.metrics
        if plan.config.scorer_set(model, dataset).human_label_sources(model, dataset):
            from evalmake.report.judge_labels import with_label_metrics  # It needs NumPy.

            metrics = with_label_metrics(plan, model, dataset, metrics, result.provenance["of"])
    else:
        outcomes = result.outcomes if result and result.outcomes else _outcomes_so_far(statuses)
        metrics = _metrics_without_values(plan, model, dataset, outcomes)

    name, variant = split_dataset(dataset)
    private = is_private(task)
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
        private=private,
        error=error,
        metrics=metrics,
        subsets=result.subsets if result else [],
        classes=result.classes if result else None,
        stopping=result.stopping if result and not error else None,
        spending=_spending(plan, model, dataset, statuses, result.judges if result else {}),
        provenance=result.provenance if result else {},
        asking=[(status.started, status.ended) for status in statuses if status.started and status.ended],
        rejection=result.rejection if result and not private else "",
        diverged=sum(status.diverged for status in statuses),
        episode_limits=task.takes_steps(),
        unlisted=result.unlisted if result else 0,
        scoring=(result.started, result.ended) if result else None,
        inferred=result.inferred if result and _expects_stated_answer(config.scorers[dataset][0]) else 0,
    )


def _spending(
    plan: Plan, model: str, dataset: str, statuses: list[Status], judges: dict[str, UsageMeter]
) -> list[Spending]:
    """That of the model itself, and then of each judge. A simulated user counts as a judge."""
    config = plan.config
    meters = {"": UsageMeter.total(status.meter for status in statuses)} | judges
    if user := config.datasets[dataset].user:
        as_user = [status.user_meter for status in statuses if status.user_meter]
        meters[user.model] = UsageMeter.total([meters.get(user.model, UsageMeter()), *as_user])
    spending = []
    for judge, meter in meters.items():
        price = (config.judges[judge] if judge else config.models[model]).price
        lacks_token_counts = meter.replies and not (meter.usage.input_tokens or meter.usage.output_tokens)
        spending.append(Spending(judge, meter, price.of(meter.usage) if price and not lacks_token_counts else None))
    return spending


def _expects_stated_answer(scorer: Scorer) -> bool:
    """False for `contains`, whose purpose is to find a mention. A judge may run it as its `first` scorer."""
    extractor = getattr(scorer, "first", None) or scorer
    return extractor.name() != "contains"


def _why_unscored(plan: Plan, model: str, dataset: str, statuses: list[Status]) -> str:
    for status in statuses:
        if status.status == "fail" and status.error:
            return status.error
    if len(statuses) != len(plan.shards(model)) or any(status.status != "done" for status in statuses):
        return _NOT_FINISHED
    if len(plan.config.compared(model, dataset)) > 1:
        return _RIVAL_NOT_FINISHED
    return _NOT_SCORED


def _outcomes_so_far(statuses: list[Status]) -> dict[str, int]:
    outcomes = Counter[str]()
    for status in statuses:
        outcomes += Counter(status.outcomes | {"failed": status.failed})
    return dict(outcomes)


def _metrics_without_values(plan: Plan, model: str, dataset: str, outcomes: dict[str, int]) -> list[Metric]:
    """The rows of an incomplete dataset. They show how far it came, and no score."""
    replies = sum(count for outcome, count in outcomes.items() if outcome not in UNSCORED)
    questions = _as_questions(plan, dataset, replies)
    scorer_set = plan.config.scorer_set(model, dataset)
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
