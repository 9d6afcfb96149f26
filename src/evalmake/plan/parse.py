"""Parse the config: each block is checked by the back end, method or scorer that it names."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalmake import methods, plugins
from evalmake.config.credentials import register_credentials
from evalmake.config.lm_eval import LmEval
from evalmake.config.parse_task import parse_task
from evalmake.config.settings import (
    PositiveInt,
    Settings,
    existing_file,
    expand_path,
    output_folder,
    parse,
)
from evalmake.config.suites import expand_suites
from evalmake.config.task import Task
from evalmake.config.variants import split_dataset
from evalmake.config.yaml_file import read_yaml
from evalmake.environments.lookup import ENVIRONMENTS, parse_environment
from evalmake.errors import UserError
from evalmake.lmeval.records import Build
from evalmake.lmeval.scorer import scorer_of
from evalmake.models.backends.api.backend import Api
from evalmake.models.base import Backend, Seat
from evalmake.models.lookup import BACKENDS, parse_backend
from evalmake.plan import checks
from evalmake.plan.config import Config, ConfigFile, Watch
from evalmake.plan.editions import current_edition
from evalmake.plan.series import Series, Step, expand_series
from evalmake.plan.until import check_until
from evalmake.plan.variants import check_sweep, combinations, expand_datasets, with_variant_overrides
from evalmake.scoring.base import ContextScorer, Scorer
from evalmake.scoring.lookup import SCORERS, check_distinct_names, parse_scorer


class _Params(Settings, frozen=True, kw_only=True):
    """The parameters that evalmake itself reads. Any others are the server's business."""

    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | list[str] | None = None


def load_config(path: Path) -> Config:
    return parse_config(read_yaml(path), path.absolute().parent)


def parse_config(raw: dict[str, Any], folder: Path) -> Config:
    """`folder` is what the config's paths are relative to."""
    register_credentials(raw)
    top = parse(ConfigFile, raw, "")
    blocks, groups = expand_suites(top.datasets, top.groups)
    top = replace(top, datasets=blocks, groups=groups)
    checks.check_names([*top.models, *top.judges] if top.models else [], "models")
    checks.check_names([*top.datasets, *top.groups] if top.datasets else [], "datasets")
    use_plugins(top.plugins, folder)
    store = output_folder(top.store_dir, "store_dir")
    series = expand_series(top.models, folder, store)
    top = replace(top, models=series.blocks)
    checks.check_names([*top.models, *top.judges], "models")
    backends = _parse_backends(top, series, folder, store)
    models = {name: backends[name] for name in top.models}
    datasets = {name: parse_task(block, folder, f"datasets.{name}") for name, block in top.datasets.items()}
    datasets = {name: series.with_runners(name, task) for name, task in datasets.items()}
    if not top.stop_early:
        datasets = {name: replace(task, until=None) for name, task in datasets.items()}
    datasets = {name: _with_user_model(task, top, f"datasets.{name}.user") for name, task in datasets.items()}
    builds = _build_lm_eval_datasets(datasets, models, folder)
    datasets |= {name: built.applied_to(datasets[name]) for name, built in builds.items()}
    scorers: dict[str, list[Scorer]] = {
        name: [scorer_of(builds[name])] if name in builds else _parse_scorers(task, top, folder, f"datasets.{name}")
        for name, task in datasets.items()
    }
    judges = [name for each in scorers.values() for scorer in each for name in scorer.needs().judges]
    users = [task.user.model for task in datasets.values() if task.user]
    config = Config(
        models=models,
        judges={name: backends[name] for name in judges + users},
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
    checks.check_references(config)
    checks.check_prices(config)
    checks.check_abilities(config)
    checks.check_dataset_params(config)
    checks.check_variants(config)
    config = _expand_variants(config, series)
    checks.check_primary_metrics(config)
    checks.check_scorers_of_variants(config)
    check_until(config)
    return config


def _parse_backends(top: ConfigFile, series: Series, folder: Path, store: Path) -> dict[str, Backend]:
    backends = {
        name: _parse_model(block, folder, f"models.{name}", series.steps.get(name))
        for name, block in top.models.items()
    }
    backends |= {name: _parse_model(block, folder, f"judges.{name}") for name, block in top.judges.items()}
    return _share_limits({name: current_edition(model, store) for name, model in backends.items()})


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
            runners = [model for key, model in models.items() if task.is_run_by(key)]
            builds[name] = build(task.lm_eval, runners, folder, f"datasets.{name}.lm_eval")
    return builds


def _with_user_model(task: Task, top: ConfigFile, where: str) -> Task:
    if not task.user:
        return task
    if not task.user.model and len(top.judges) != 1:
        raise UserError(f"{where}: put one model under `judges:`, or choose one with `model: NAME`.")
    name = task.user.model or next(iter(top.judges))
    checks.check_known(name, top.judges | top.models, f"{where}.model")
    return replace(task, user=replace(task.user, model=name))


def _parse_scorers(task: Task, top: ConfigFile, folder: Path, where: str) -> list[Scorer]:
    plugins.find(methods, task.method, f"{where}.method").check(task, where)
    _check_params(task.params, f"{where}.params")
    if max(task.pass_at, default=1) > task.repeats:
        raise UserError(f"{where}: pass@{max(task.pass_at)} needs `repeats: {max(task.pass_at)}` or more.")
    runners = [name for name in top.models if task.is_run_by(name)]
    scorers = []
    for choice in task.scorer_choices():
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
