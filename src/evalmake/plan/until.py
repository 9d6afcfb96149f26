"""The datasets that have `until`: which models and variants are decided together, and what it cannot handle."""

import math
from collections import defaultdict

from evalmake.config.until import Until
from evalmake.config.variants import split_dataset
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.plan.config import Config
from evalmake.plan.requests import request_kind
from evalmake.scoring.base import Needs, Scorer
from evalmake.scoring.primary import primary_so_far
from evalmake.scoring.questions import is_derived
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.scoring.scorers.python import Python

Pair = tuple[str, str]
"""A model and a dataset."""


def pairs_by_dataset(config: Config) -> dict[str, list[Pair]]:
    """For each of the user's datasets, each model with each variant that it runs."""
    pairs = defaultdict(list)
    for model, dataset in config.pairs():
        pairs[split_dataset(dataset)[0]].append((model, dataset))
    return dict(pairs)


def candidates(config: Config) -> dict[str, list[Pair]]:
    """The same for only the datasets that have `until`."""
    return {name: pairs for name, pairs in pairs_by_dataset(config).items() if config.datasets[pairs[0][1]].until}


def until_of(config: Config, dataset: str) -> Until:
    until = config.datasets[dataset].until
    assert until
    return until


def scale_of_primary(scorers: ScorerSet, until: Until) -> tuple[float, float]:
    """The lowest and highest value of the primary metric. They are infinite where they are not known."""
    primary = primary_so_far(scorers)
    if is_derived(primary):
        return 0, 1
    bounds = scorers.bounds(primary)
    if bounds and math.isfinite(bounds[1] - bounds[0]):
        return bounds
    return until.scale or (-math.inf, math.inf)


def check_until(config: Config) -> None:
    for name, pairs in candidates(config).items():
        where = f"datasets.{name}.until"
        until = until_of(config, pairs[0][1])
        if until.compares_models and len(pairs) < 2:
            raise UserError(f"{where}: `goal: {until.goal}` needs two models or variants. For one, give a `width`.")
        for model, dataset in pairs:
            if config.models[model].in_batches():
                raise UserError(f"{where}: it must see replies as they come, and models.{model} has `batch: true`.")
            scorers = config.scorer_set(model, dataset)
            _check_scorers(scorers, model, dataset, where)
            _check_scale(scorers, until, where)
        _check_workers(config.scorers[pairs[0][1]], len(pairs), where)


def check_can_run_together(config: Config) -> None:
    """Refuse one model under two names.

    Two entries that could send the same request run one after the other, so that it is paid for once. The first would
    then have no rival's scores by which to stop.
    """
    for name, pairs in candidates(config).items():
        if not until_of(config, pairs[0][1]).compares_models:
            continue
        askers: dict[str, str] = {}
        for model, dataset in config.pairs():
            backend = config.models[model]
            if not backend.remote or all(model != other for other, _ in pairs):
                continue
            kind = digest(backend.identity(), request_kind(backend, dataset, config.datasets[dataset]))
            if askers.setdefault(kind, model) != model:
                raise UserError(
                    f"datasets.{name}.until: {askers[kind]} and {model} are one model with the same requests, so they "
                    "cannot be asked side by side. Remove one. To compare length limits, use `sweep`."
                )


def _check_workers(scorers: list[Scorer], candidates: int, where: str) -> None:
    """A user who has lowered `max_workers` has done so because more processes would not fit in memory."""
    for scorer in scorers:
        if isinstance(scorer, Python) and scorer.max_workers < min(candidates, Needs.max_datasets):
            raise UserError(
                f"{where}: it scores all {candidates} models side by side, each in a process of its own. "
                f"Raise the `max_workers` of {scorer.name()}() to {candidates}, or remove `until`."
            )


def _check_scorers(scorers: ScorerSet, model: str, dataset: str, where: str) -> None:
    if any(scorer.needs().rivals for scorer in scorers.scorers):
        raise UserError(f"{where}: a pairwise judge needs every model's reply to each question. Use `mode: rating`.")
    if scorers.human_label_sources(model, dataset):
        raise UserError(f"{where}: a judge's `labels` need all the labelled replies. Remove `labels` or `until`.")
    if any(getattr(scorer, "aggregate", "") for scorer in scorers.scorers):
        raise UserError(f"{where}: an `aggregate` function has no interval that is valid under stopping. Remove one.")
    primary = primary_so_far(scorers)
    if scorers.is_corpus_metric(primary):
        means = [name for name in scorers.names if not scorers.is_corpus_metric(name)]
        advice = f"Set `primary: {means[0]}`, or remove `until`." if means else "Remove `until`."
        raise UserError(f"{where}: it needs a mean over questions, and {primary} is not one. {advice}")


def _check_scale(scorers: ScorerSet, until: Until, where: str) -> None:
    primary = primary_so_far(scorers) or f"the result of {scorers.scorers[0].name()}()"
    low, high = scale_of_primary(scorers, until)
    if not math.isfinite(high - low):
        raise UserError(
            f"{where}: it needs the lowest and highest value of {primary}. "
            "If there are such values, give them as in `scale: [0, 1]`, which also suits true or false."
        )
    if until.scale and until.scale != (low, high):
        raise UserError(f"{where}.scale: {primary} runs from {low:g} to {high:g}. Remove `scale`.")
    for key, value in (("margin", until.margin), ("width", until.width or 0)):
        if value >= high - low:
            raise UserError(
                f"{where}.{key}: {primary} runs from {low:g} to {high:g}, so {value:g} would settle everything at "
                "once. Give it in those units."
            )
