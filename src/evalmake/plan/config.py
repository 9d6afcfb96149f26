"""The whole config, with each block checked by the back end, method or scorer that it names."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalmake import methods, plugins
from evalmake.config.credentials import register_credentials
from evalmake.config.lm_eval import LmEval
from evalmake.config.settings import (
    PositiveFloat,
    PositiveInt,
    Settings,
    existing_file,
    expand_path,
    output_folder,
    parse,
)
from evalmake.config.suites import expand_suites
from evalmake.config.task import Task, parse_task
from evalmake.config.variants import model_label, split_dataset
from evalmake.config.yaml_file import read_yaml
from evalmake.environments.base import EnvironmentKind
from evalmake.environments.lookup import ENVIRONMENTS, parse_environment
from evalmake.errors import UserError, suggest
from evalmake.lmeval.records import Build
from evalmake.lmeval.scorer import scorer_of
from evalmake.models.backends.api.backend import Api
from evalmake.models.base import BEYOND_TEXT, LETTERS, LIKELIHOODS, Backend, Override, Seat
from evalmake.models.lookup import BACKENDS, parse_backend
from evalmake.plan.editions import current_edition
from evalmake.plan.requests import is_greedy
from evalmake.plan.series import Series, Step, expand_series
from evalmake.plan.variants import check_sweep, combinations, expand_datasets, with_variant_overrides
from evalmake.plugins import Plugin
from evalmake.scoring.base import ContextScorer, Scorer
from evalmake.scoring.groups import check_group
from evalmake.scoring.lookup import SCORERS, check_distinct_names, parse_scorer
from evalmake.scoring.primary import check_primary
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.store.open import StoreSettings

_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class Watch(Settings, frozen=True, kw_only=True):
    """Under `watch:`."""

    watch_interval: PositiveFloat = 0.1
    """Seconds between looks for finished datasets."""
    heartbeat_timeout: PositiveFloat = 60
    """Seconds without a heartbeat after which a job is taken for hung, and ended."""
    log_interval: PositiveFloat = 30
    """Seconds between progress lines where there is no terminal."""


class _Params(Settings, frozen=True, kw_only=True):
    """The parameters that evalmake itself reads. Any others are the server's business."""

    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | list[str] | None = None


class ConfigFile(Settings, frozen=True, kw_only=True):
    """The top level of the file."""

    models: dict[str, Any]
    """The models under test, by name."""
    datasets: dict[str, Any]
    """What they are asked, by name."""
    judges: dict[str, Any] = {}
    """Models that grade and are not under test. They take the same keys."""
    plugins: list[str] = []
    """Python files that define back ends and scorers, relative to the config file. See docs/extending.md."""
    groups: dict[str, list[str]] = {}
    """Named lists of datasets, each averaged for every model."""
    budget: PositiveFloat | None = None
    """The most that these models and judges may cost together, over all runs in this store. Each needs a `price`."""
    watch: bool | Watch = True
    """The watcher's settings, or `false` to score only after inference."""
    results_dir: str = "results"
    """Where results go, relative to the working folder. Like every path, it may hold `${VARIABLE}`."""
    store_dir: str = "store"
    """Where every reply is kept, relative to the working folder."""


class Config(Struct, frozen=True, kw_only=True):
    models: dict[str, Backend]
    judges: dict[str, Backend]
    """The models that some scorer consults, or that play a user."""
    datasets: dict[str, Task]
    """Each variant is a dataset here, such as `tickets+terse`."""
    scorers: dict[str, list[Scorer]]
    """By dataset."""
    environments: dict[str, EnvironmentKind]
    """For each dataset whose samples take several steps."""
    builds: dict[str, Build]
    """For each dataset with `lm_eval`, the requests that lm-eval has built."""
    groups: dict[str, list[str]]
    watching: bool
    watch: Watch
    results: Path
    store: Path
    folder: Path
    """The config file's."""
    budget: float | None
    plugins: list[Plugin]
    steps: dict[str, Step]
    """The models that are checkpoints of a series."""
    notices: list[str]
    """What was left out of a series, and why."""

    def store_settings(self) -> StoreSettings:
        backends = list((self.models | self.judges).values())
        return StoreSettings(self.store, self.watch.heartbeat_timeout, self.budget, backends)

    def compared(self, model: str, dataset: str) -> list[str]:
        """The model, then any whose predictions are needed to score it."""
        return list(
            dict.fromkeys([model, *(name for scorer in self.scorers[dataset] for name in scorer.needs().rivals)])
        )

    def pairs(self) -> list[tuple[str, str]]:
        """Each model with each dataset that it runs."""
        return [
            (model, dataset)
            for model in self.models
            for dataset, task in self.datasets.items()
            if task.models is None or model in task.models
        ]


def load_config(path: Path) -> Config:
    return parse_config(read_yaml(path), path.absolute().parent)


def parse_config(raw: dict[str, Any], folder: Path) -> Config:
    """`folder` is what the config's paths are relative to."""
    register_credentials(raw)
    top = parse(ConfigFile, raw, "")
    blocks, groups = expand_suites(top.datasets, top.groups)
    top = replace(top, datasets=blocks, groups=groups)
    _check_names([*top.models, *top.judges] if top.models else [], "models")
    _check_names([*top.datasets, *top.groups] if top.datasets else [], "datasets")
    use_plugins(top.plugins, folder)
    store = output_folder(top.store_dir, "store_dir")
    series = expand_series(top.models, folder, store)
    top = replace(top, models=series.blocks)
    _check_names([*top.models, *top.judges], "models")
    everyone = {
        name: _parse_model(block, folder, f"models.{name}", series.steps.get(name))
        for name, block in top.models.items()
    }
    everyone |= {name: _parse_model(block, folder, f"judges.{name}") for name, block in top.judges.items()}
    everyone = _share_limits({name: current_edition(model, store) for name, model in everyone.items()})
    datasets = {name: parse_task(block, folder, f"datasets.{name}") for name, block in top.datasets.items()}
    datasets = {name: series.with_runners(name, task) for name, task in datasets.items()}
    datasets = {name: _with_user_model(task, top, f"datasets.{name}.user") for name, task in datasets.items()}
    builds = _build_lm_eval_datasets(datasets, {name: everyone[name] for name in top.models}, folder)
    datasets |= {name: built.applied_to(datasets[name]) for name, built in builds.items()}
    scorers: dict[str, list[Scorer]] = {
        name: [scorer_of(builds[name])] if name in builds else _parse_scorers(task, top, folder, f"datasets.{name}")
        for name, task in datasets.items()
    }
    judges = [name for each in scorers.values() for scorer in each for name in scorer.needs().judges]
    users = [task.user.model for task in datasets.values() if task.user]
    config = Config(
        models={name: everyone[name] for name in top.models},
        judges={name: everyone[name] for name in judges + users},
        datasets=datasets,
        scorers=scorers,
        environments={
            name: parse_environment(task, folder, f"datasets.{name}.environment")
            for name, task in datasets.items()
            if task.takes_steps()
        },
        builds=builds,
        groups=top.groups,
        watching=top.watch is not False,
        watch=top.watch if isinstance(top.watch, Watch) else Watch(),
        results=output_folder(top.results_dir, "results_dir"),
        store=store,
        folder=folder,
        budget=top.budget,
        plugins=plugins.in_use(),
        steps=series.steps,
        notices=series.notices,
    )
    _check_references(config)
    _check_prices(config)
    _check_abilities(config)
    _check_dataset_params(config)
    _check_variants(config)
    config = _expand_variants(config, series)
    _check_primary_metrics(config)
    _check_scorers_of_variants(config)
    return config


def _expand_variants(config: Config, series: Series) -> Config:
    expanded = expand_datasets(config.datasets, config.models)
    datasets = {name: series.with_runners(name, task) for name, task in expanded.items()}
    # A model under test that also judges must grade every variant alike.
    judges = {name: replace(judge, sweep={}) for name, judge in config.judges.items()}
    return replace(
        config,
        models={name: with_variant_overrides(model, list(datasets)) for name, model in config.models.items()},
        judges={name: with_variant_overrides(judge, list(datasets)) for name, judge in judges.items()},
        datasets=datasets,
        scorers={name: config.scorers[split_dataset(name)[0]] for name in datasets},
        environments={
            name: config.environments[split_dataset(name)[0]] for name, task in datasets.items() if task.takes_steps()
        },
        builds={name: config.builds[split_dataset(name)[0]] for name, task in datasets.items() if task.lm_eval},
    )


def use_plugins(names: list[str], folder: Path) -> None:
    """Import the files under `plugins:`, so that the rest of the config can name their classes."""
    files = [existing_file(name, folder, "plugins") for name in names]
    for file in files:
        if file.suffix != ".py":
            raise UserError(f"plugins: {file} is not a Python file. Name a file that ends in .py.")
    plugins.use_files(files, [BACKENDS, SCORERS, ENVIRONMENTS])


def _build_lm_eval_datasets(datasets: dict[str, Task], models: dict[str, Backend], folder: Path) -> dict[str, Build]:
    builds = {}
    for name, task in datasets.items():
        if isinstance(task.lm_eval, LmEval):
            from evalmake.lmeval.build import build

            _check_params(task.params, f"datasets.{name}.params")
            runners = [model for key, model in models.items() if task.models is None or key in task.models]
            builds[name] = build(task.lm_eval, runners, folder, f"datasets.{name}.lm_eval")
    return builds


def _with_user_model(task: Task, top: ConfigFile, where: str) -> Task:
    if not task.user:
        return task
    if not task.user.model and len(top.judges) != 1:
        raise UserError(f"{where}: put one model under `judges:`, or choose one with `model: NAME`.")
    name = task.user.model or next(iter(top.judges))
    if name not in top.judges | top.models:
        raise UserError(f"{where}.model: '{name}' is not in this config. {suggest(name, top.judges | top.models)}")
    return replace(task, user=replace(task.user, model=name))


def _parse_scorers(task: Task, top: ConfigFile, folder: Path, where: str) -> list[Scorer]:
    plugins.find(methods, task.method, f"{where}.method").check(task, where)
    _check_params(task.params, f"{where}.params")
    if max(task.pass_at, default=1) > task.repeats:
        raise UserError(f"{where}: pass@{max(task.pass_at)} needs `repeats: {max(task.pass_at)}` or more.")
    runners = [name for name in top.models if task.models is None or name in task.models]
    scorers = []
    for choice in task.scorer if isinstance(task.scorer, list) else [task.scorer]:
        scorer = parse_scorer(choice, task, folder, f"{where}.scorer")
        if isinstance(scorer, ContextScorer):
            scorer = scorer.with_models(top.judges, top.models, runners, f"{where}.scorer")
        scorers.append(scorer)
    check_distinct_names(scorers, f"{where}.scorer")
    return scorers


def _parse_model(block: object, folder: Path, where: str, step: Step | None = None) -> Backend:
    if not isinstance(block, dict):
        raise UserError(f"{where}: expected keys such as `base_url` and `model`, or `local`, or `replay`.")
    if misplaced := block.keys() & _Params.__struct_fields__:
        key = min(misplaced)
        raise UserError(f"{where}.{key}: put it under `params`, as in `params: {{{key}: {block[key]}}}`.")
    model = parse_backend(block, where)
    if step and step.deleted:
        model = step.with_stand_in(model)
    model = replace(model, needs=[str(expand_path(need, f"{where}.needs")) for need in model.needs])
    model = model.resolve(folder, where)
    if not model.workers(Seat(where, folder, model.shards - 1, model.shards)):
        raise UserError(f"{where}: max_workers is divided among the shards, so it must be {model.shards} or more.")
    _check_params(model.params, f"{where}.params")
    for dataset, override in model.overrides.items():
        _check_params(override.params, f"{where}.overrides.{dataset}.params")
    check_sweep(model, where)
    for params in combinations(model).values():
        _check_params(params, f"{where}.sweep")
        model.check_params(model.params | params, f"{where}.sweep")
    if model.budget and not model.price:
        raise UserError(f"{where}: `budget` needs `price`, as in `price: {{input: 0.4, output: 1.6}}`.")
    return model


def _check_params(params: dict[str, Any], where: str) -> None:
    parse(_Params, {key: value for key, value in params.items() if key in _Params.__struct_fields__}, where)


def _share_limits(models: dict[str, Backend]) -> dict[str, Backend]:
    """Give each model on an account the limits that any of them states."""
    on_accounts = {name: model for name, model in models.items() if isinstance(model, Api) and model.account}
    for name, model in on_accounts.items():
        for key in ("rpm", "tpm"):
            stated = {getattr(other, key) for other in on_accounts.values() if other.account == model.account} - {None}
            if len(stated) > 1:
                raise UserError(f"The models on the account '{model.account}' disagree on `{key}`. State it once.")
            models[name] = replace(models[name], **{key: max(stated, default=None)})
    return models


def _check_names(names: list[str], where: str) -> None:
    """Names become paths, perhaps on a file system that ignores letter case."""
    if not names:
        raise UserError(f"{where}: name at least one.")
    seen: dict[str, str] = {}
    for name in names:
        if not _SAFE_NAME.fullmatch(name):
            safe = re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip("._-")[:100] or "name"
            raise UserError(f"{where}: '{name}' is not safe in a path. Use letters, digits and ._- as in '{safe}'.")
        if twin := seen.get(name.lower()):
            raise UserError(f"{where}: '{name}' and '{twin}' are equal or differ only in letter case. Rename one.")
        seen[name.lower()] = name


def _check_primary_metrics(config: Config) -> None:
    for model, dataset in config.pairs():
        task = config.datasets[dataset]
        if task.primary is not None:
            scorers = ScorerSet(task, config.scorers[dataset], is_greedy(config.models[model], dataset, task))
            check_primary(scorers, f"datasets.{split_dataset(dataset)[0]}.primary")


def _check_scorers_of_variants(config: Config) -> None:
    runners = defaultdict(list)
    scorers = {}
    for model, name in config.pairs():
        dataset, variant = split_dataset(name)
        runners[dataset].append(model_label(model, variant))
        scorers[dataset] = config.scorers[name]
    for dataset, names in runners.items():
        for scorer in scorers[dataset]:
            if isinstance(scorer, ContextScorer):
                scorer.check_variants(names, f"datasets.{dataset}.scorer")


def _check_references(config: Config) -> None:
    def known(name: str, among: dict[str, Any], where: str) -> None:
        if name not in among:
            raise UserError(f"{where}: '{name}' is not in this config. {suggest(name, among)}")

    for name, task in config.datasets.items():
        for model_name in task.models or ():
            known(model_name, config.models, f"datasets.{name}.models")
    for name, members in config.groups.items():
        for dataset in members or [""]:
            known(dataset, config.datasets, f"groups.{name}")
        cards = {dataset: ScorerSet(config.datasets[dataset], config.scorers[dataset]) for dataset in members}
        check_group(cards, f"groups.{name}")
    for name, judge in config.judges.items():
        if name not in config.models and (judge.shards > 1 or judge.needs):
            raise UserError(
                f"judges.{name}: a judge runs where scoring does, so it takes neither `shards` nor `needs`."
            )
    for name, model in (config.models | config.judges).items():
        for dataset in model.overrides:
            known(dataset, config.datasets, f"models.{name}.overrides")
    if not config.pairs():
        raise UserError("No model runs any dataset: every dataset has an empty `models:`.")
    if re.search("[{}]", str(config.results)):
        raise UserError("results_dir: Snakemake would read { and } as a wildcard. Name a folder without them.")
    if config.store.resolve().is_relative_to(config.results.resolve()):
        raise UserError("store_dir must lie outside results_dir, so that deleting results loses no reply.")


def _check_dataset_params(config: Config) -> None:
    """Each model must take the parameters of the datasets that it runs, other than those that it sets itself."""
    for name, dataset in config.pairs():
        model, task = config.models[name], config.datasets[dataset]
        if task.method != "generate":
            continue
        replaced = model.params | model.overrides.get(dataset, Override()).params
        params = {key: value for key, value in task.params.items() if key not in replaced and key not in model.sweep}
        try:
            model.check_params(params, f"datasets.{dataset}.params")
        except UserError as error:
            raise UserError(
                f"{error} models.{name} cannot take it. To remove it for that model, set it to null in its `params`."
            ) from None


def _check_variants(config: Config) -> None:
    for name, judge in config.judges.items():
        if judge.sweep and name not in config.models:
            raise UserError(f"judges.{name}.sweep: a judge has no variants. Set its parameters under `params`.")
    for dataset, task in config.datasets.items():
        if task.prompts:
            _check_names(list(task.prompts), f"datasets.{dataset}.prompts")
    for name, dataset in config.pairs():
        has_variants = config.datasets[dataset].prompts or config.models[name].sweep
        if has_variants and any(scorer.needs().rivals for scorer in config.scorers[dataset]):
            raise UserError(
                f"datasets.{dataset}: a pairwise judge compares models, and cannot take `prompts` or `sweep`. "
                "Use `mode: rating`, or list each variant as a model with its own `system` or `params`."
            )


def _check_prices(config: Config) -> None:
    for name, dataset in config.pairs():
        if config.datasets[dataset].max_episode_cost and not config.models[name].price:
            raise UserError(f"models.{name}: it needs a `price`, since datasets.{dataset} has `max_episode_cost`.")
    for name, model in (config.models | config.judges).items():
        if config.budget and model.remote and not model.price:
            section = "models" if name in config.models else "judges"
            raise UserError(
                f"{section}.{name}: the top-level `budget` needs its `price`. "
                "If it costs nothing, write `price: {input: 0, output: 0}`."
            )


def _check_abilities(config: Config) -> None:
    unable = {name: model.unsupported_features() for name, model in config.models.items()}
    for name, dataset in config.pairs():
        task = config.datasets[dataset]
        method = LETTERS if task.weighs_letters() else f"method: {task.method}"
        needs = {method, *(f"scorer: {scorer.name()}" for scorer in config.scorers[dataset])}
        needs.update(key for key in BEYOND_TEXT if getattr(task, key))
        if unmet := needs.intersection(unable[name]):
            need = min(unmet)
            able = [other for other, its in config.pairs() if its == dataset and needs.isdisjoint(unable[other])]
            advice = f"skip it with `models: [{', '.join(able)}]`"
            if need in LIKELIHOODS:
                advice = f"use `method: generate`, or {advice}"
            raise UserError(
                f"models.{name} cannot do `{need}`: {unable[name][need]}. Under datasets.{dataset}, {advice}."
            )
