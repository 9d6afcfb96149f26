"""Checks that look across the blocks of a config."""

import re
from collections.abc import Collection

from evalmake.config.variants import model_label, split_dataset
from evalmake.errors import UserError, suggest
from evalmake.models.base import BEYOND_TEXT, LETTERS, LIKELIHOODS, Override
from evalmake.plan.config import Config
from evalmake.plan.paths import safe_name
from evalmake.plan.until import pairs_by_dataset
from evalmake.scoring.base import ContextScorer
from evalmake.scoring.groups import check_group
from evalmake.scoring.primary import check_primary
from evalmake.scoring.scorer_set import ScorerSet

_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def check_names(names: list[str], where: str) -> None:
    """Names become paths, perhaps on a file system that ignores letter case."""
    if not names:
        raise UserError(f"{where}: name at least one.")
    seen: dict[str, str] = {}
    for name in names:
        if not _SAFE_NAME.fullmatch(name):
            safe = safe_name(name) or "name"
            raise UserError(f"{where}: '{name}' is not safe in a path. Use letters, digits and ._- as in '{safe}'.")
        if twin := seen.get(name.lower()):
            raise UserError(f"{where}: '{name}' and '{twin}' are equal or differ only in letter case. Rename one.")
        seen[name.lower()] = name


def check_primary_metrics(config: Config) -> None:
    for model, dataset in config.pairs():
        if config.datasets[dataset].primary is not None:
            check_primary(config.scorer_set(model, dataset), f"datasets.{split_dataset(dataset)[0]}.primary")


def check_scorers_of_variants(config: Config) -> None:
    for name, pairs in pairs_by_dataset(config).items():
        labels = [model_label(model, split_dataset(dataset)[1]) for model, dataset in pairs]
        for scorer in config.scorers[pairs[0][1]]:
            if isinstance(scorer, ContextScorer):
                scorer.check_variants(labels, f"datasets.{name}.scorer")


def check_known(name: str, known: Collection[str], where: str) -> None:
    if name not in known:
        raise UserError(f"{where}: '{name}' is not in this config. {suggest(name, known)}")


def check_references(config: Config) -> None:
    for name, task in config.datasets.items():
        for model_name in task.models or ():
            check_known(model_name, config.models, f"datasets.{name}.models")
    for name, members in config.groups.items():
        if not members:
            raise UserError(f"groups.{name}: name at least one dataset.")
        for dataset in members:
            check_known(dataset, config.datasets, f"groups.{name}")
        scorer_sets = {dataset: ScorerSet(config.datasets[dataset], config.scorers[dataset]) for dataset in members}
        check_group(scorer_sets, f"groups.{name}")
    for name, judge in config.judges.items():
        if name not in config.models and (judge.shards > 1 or judge.needs):
            raise UserError(
                f"judges.{name}: a judge runs where scoring does, so it takes neither `shards` nor `needs`."
            )
    for name, model in config.backends.items():
        for dataset in model.overrides:
            check_known(dataset, config.datasets, f"models.{name}.overrides")
    if not config.pairs():
        raise UserError("No model runs any dataset: every dataset has an empty `models:`.")
    if re.search("[{}]", str(config.results)):
        raise UserError("results_dir: Snakemake would read { and } as a wildcard. Name a folder without them.")
    if config.store.resolve().is_relative_to(config.results.resolve()):
        raise UserError("store_dir must lie outside results_dir, so that deleting results loses no reply.")


def check_dataset_params(config: Config) -> None:
    """Each model must take the parameters of the datasets that it runs, other than those that it sets itself."""
    for name, dataset in config.pairs():
        model, task = config.models[name], config.datasets[dataset]
        if not task.generates():
            continue
        replaced = model.params | model.overrides.get(dataset, Override()).params
        params = {key: value for key, value in task.params.items() if key not in replaced and key not in model.sweep}
        try:
            model.check_params(params, f"datasets.{dataset}.params")
        except UserError as error:
            raise UserError(
                f"{error} models.{name} cannot take it. To remove it for that model, set it to null in its `params`."
            ) from None


def check_variants(config: Config) -> None:
    for name, judge in config.judges.items():
        if judge.sweep and name not in config.models:
            raise UserError(f"judges.{name}.sweep: a judge has no variants. Set its parameters under `params`.")
    for dataset, task in config.datasets.items():
        if task.prompts:
            check_names(list(task.prompts), f"datasets.{dataset}.prompts")
    for name, dataset in config.pairs():
        has_variants = config.datasets[dataset].prompts or config.models[name].sweep
        if has_variants and any(scorer.needs().rivals for scorer in config.scorers[dataset]):
            raise UserError(
                f"datasets.{dataset}: a pairwise judge compares models, and cannot take `prompts` or `sweep`. "
                "Use `mode: rating`, or list each variant as a model with its own `system` or `params`."
            )


def check_prices(config: Config) -> None:
    for name, dataset in config.pairs():
        if config.datasets[dataset].max_episode_cost and not config.models[name].price:
            raise UserError(f"models.{name}: it needs a `price`, since datasets.{dataset} has `max_episode_cost`.")
    for name, model in config.backends.items():
        if config.budget and model.remote and not model.price:
            section = "models" if name in config.models else "judges"
            raise UserError(
                f"{section}.{name}: the top-level `budget` needs its `price`. "
                "If it costs nothing, write `price: {input: 0, output: 0}`."
            )


def check_abilities(config: Config) -> None:
    """Each model must be able to do what its datasets need, such as giving log-likelihoods or calling tools."""
    unable = {name: model.unsupported_features() for name, model in config.models.items()}
    for name, dataset in config.pairs():
        task = config.datasets[dataset]
        method = LETTERS if task.weighs_letters() else f"method: {task.method}"
        needs = {method, *(f"scorer: {scorer.name()}" for scorer in config.scorers[dataset])}
        needs.update(key for key in BEYOND_TEXT if getattr(task, key))
        if unmet := needs.intersection(unable[name]):
            need = min(unmet)
            able = [other for other in config.runners(dataset) if needs.isdisjoint(unable[other])]
            advice = f"skip it with `models: [{', '.join(able)}]`"
            if need in LIKELIHOODS:
                advice = f"use `method: generate`, or {advice}"
            raise UserError(
                f"models.{name} cannot do `{need}`: {unable[name][need]}. Under datasets.{dataset}, {advice}."
            )
