"""The prepare stage, which runs before anything is spent: check everything, clear old results, and freeze the plan."""

import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalmake.errors import UserError
from evalmake.files import read_lines, write_json
from evalmake.plan.config import Config
from evalmake.plan.order import write_order
from evalmake.plan.plan import Plan
from evalmake.plan.reuse import adopt_old_folders, reuse_offers, shared_reply_notices
from evalmake.plan.samples import RowFunctionError, check_sample, prepare
from evalmake.plan.until import candidates, check_can_run_together
from evalmake.progress.selection import Selection
from evalmake.records import Sample
from evalmake.store.journals import open_store


def prepare_run(selection: Selection) -> list[str]:
    """Returns the notices that the user should read before anything is spent."""
    plan, config = selection.plan, selection.plan.config
    open_store(config.store)
    # Without their plans, the jobs of earlier runs stop.
    shutil.rmtree(plan.folder.root.parent, ignore_errors=True)

    in_jobs = [dataset for job in (plan.jobs | plan.scoring_jobs).values() for dataset in job.datasets]
    to_score = sorted({dataset for _, dataset in set(selection.stale_scores).intersection(plan.to_score)})
    models = list(dict.fromkeys(job.model for job in plan.jobs.values()))
    if plan.may_ask and (plan.to_score or plan.to_decide):
        to_ask = {dataset for _, dataset, _ in selection.stale_shards}.intersection(in_jobs)
        _check_judges(config, to_ask)
    for model in models:
        config.models[model].check_files()
    for dataset in dict.fromkeys(in_jobs + to_score):
        try:
            _check_samples(plan, dataset)
        except RowFunctionError as error:
            plan.broken_datasets[dataset] = str(error)
            if len(plan.broken_datasets) == len(config.datasets):
                raise

    check_can_run_together(config)
    if plan.baselines:
        from evalmake.stages.until.baseline import check_baselines  # It needs NumPy.

        check_baselines(config)

    notices = [f"{error}\n  The run goes on without this dataset." for error in plan.broken_datasets.values()]
    notices += adopt_old_folders(config) + shared_reply_notices(config)
    models_to_ask = {model for model, _, _ in selection.stale_shards}.intersection(models)
    notices += reuse_offers(config, sorted(models_to_ask | _judges_of(config, to_score)))

    _remove_stale_files(selection)
    plan.folder.done.mkdir(parents=True)
    write_json(plan.folder.shards, plan.shards_of(config.pairs()))
    for pairs in candidates(config).values():
        if pairs[0] in plan.to_decide:
            write_order(plan, pairs)
    plan.freeze()
    return notices


def _judges_of(config: Config, datasets: Iterable[str]) -> set[str]:
    """The simulated users too."""
    names: set[str] = set()
    for dataset in datasets:
        names.update(name for scorer in config.scorers[dataset] for name in scorer.needs().judges)
        if user := config.datasets[dataset].user:
            names.add(user.model)
    return names


def _check_judges(config: Config, datasets: Iterable[str]) -> None:
    """A judge without its key would otherwise be found only after the replies have been paid for."""
    for name in _judges_of(config, datasets):
        if problem := config.judges[name].missing_credentials():
            raise UserError(f"the judge '{name}': {problem}")


def _check_samples(plan: Plan, dataset: str) -> None:
    prepare(plan, dataset)
    # Samples that are kept from an earlier run are not checked again. One is, since a scorer's sandbox may be gone.
    first = next(read_lines(plan.results.samples(dataset), Sample))
    check_sample(plan.config.scorers[dataset], first)


def _remove_stale_files(selection: Selection) -> None:
    """Leave no file that looks like a result of this config and is not one."""
    results = selection.plan.results
    stale = list(_surplus_shard_files(selection.plan))
    if selection.stale_summary:
        stale += [*results.summaries, results.summarized]
    for pair in selection.stale_scores:
        stale += [results.scores(*pair), results.metrics(*pair)]
    for path in stale:
        path.unlink(missing_ok=True)


def _surplus_shard_files(plan: Plan) -> Iterator[Path]:
    """The prediction and status files that an earlier run with more shards left behind."""
    for name, model in plan.config.models.items():
        for example in (plan.results.predictions(name, "", 0), plan.results.status(name, "", 0)):
            for path in example.parent.glob(f"*{example.suffix}"):
                match = re.fullmatch(r"(?P<dataset>.+)_(?P<shard>\d+)", path.stem)
                if match and match["dataset"] in plan.config.datasets and int(match["shard"]) >= model.shards:
                    yield path
