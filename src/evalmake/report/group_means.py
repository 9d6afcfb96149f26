"""Each model's mean over a named group of datasets. `group_tests.py` compares them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from statistics import fmean

from msgspec.structs import replace

from evalmake.config.variants import Variant
from evalmake.records import Metric
from evalmake.report.summary import Group, SummaryEntry

_JUST_BEHIND = 1e-9
"""Breaks the tie between a model and a better one whose score it is given."""


def group_means(groups: Mapping[str, list[str]], models: Iterable[str], entries: list[SummaryEntry]) -> list[Group]:
    """A row for each model, group, variant and metric. `groups` has the datasets of each group."""
    by_label = {(entry.dataset, entry.label): entry for entry in entries}
    rows = []
    for model, (name, datasets) in product(models, groups.items()):
        for variant, members in _group_members(entries, model, datasets).items():
            for metric in _group_metrics(members):
                ranking_value = _ranking_value(metric, [entry for entry in members.values() if entry], by_label)
                group_metric = replace(metric, subset=name, kind="group")
                rows.append(Group(model, name, group_metric, variant, _variants_of(members), ranking_value))
    return rows


def _ranking_value(
    mean: Metric, members: list[SummaryEntry], by_label: Mapping[tuple[str, str], SummaryEntry]
) -> float | None:
    """The mean again, with each primary score capped just below those of the models that `until` found better.

    A model that was dropped after a few questions may show a higher score there than the winner. It can still lead the
    group, but only by its other datasets.
    """
    if mean.value is None or not any(entry.beaten_by for entry in members):
        return None
    sign = -1 if mean.lower_is_better else 1

    excesses = []
    for entry in members:
        averaged = entry.metric(mean.metric) or entry.primary
        if averaged is entry.primary:
            excesses.append((averaged.value or 0) - sign * _capped_score(entry, by_label, sign))
        else:
            excesses.append(0)
    return mean.value - fmean(excesses)


def _capped_score(entry: SummaryEntry, by_label: Mapping[tuple[str, str], SummaryEntry], sign: int) -> float:
    """The lowest primary score, times `sign`, of this model and of all that are better, directly or through others."""
    ahead = [entry]
    labels = {entry.label}
    for each in ahead:  # The list grows on the way.
        ahead += [by_label[entry.dataset, label] for label in each.beaten_by if label not in labels]
        labels.update(each.beaten_by)
    values = [sign * value for each in ahead if (value := each.primary.value) is not None]
    return min(values) - _JUST_BEHIND * (len(ahead) - 1)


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
        name = next((entry.primary.metric for entry in members.values() if entry), "mean")
        return [Metric(metric=name, note=f"lacks {', '.join(lacking)}")]
    by_name = [{metric.metric: metric for metric in entry.metrics} for entry in entries]
    shared = {name: [each[name] for each in by_name] for name in by_name[0] if all(name in each for each in by_name)}
    if shared:
        return [_group_mean(name, entries, parts) for name, parts in shared.items()]
    primaries = [entry.primary for entry in entries]
    if not all(0 <= (metric.value or 0) <= 1 for metric in primaries):
        return [Metric(metric="mean", note="its datasets share no metric, and are not all on a scale of 0 to 1")]
    return [_group_mean("mean", entries, primaries)]


def _group_mean(name: str, entries: list[SummaryEntry], parts: list[Metric]) -> Metric:
    """The group's row for one metric of each of its datasets, with their notes."""
    from evalmake.scoring.metrics import as_metric  # These need NumPy.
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
