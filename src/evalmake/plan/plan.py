"""The plan: what a run is to do. It is saved at the start, and jobs read it in place of the config."""

import os
import pickle
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from evalmake import plugins
from evalmake.environments.lookup import environment_version
from evalmake.errors import UserError
from evalmake.files import atomic_write, digest, sha256_of
from evalmake.models.base import code_version_of
from evalmake.plan.config import Config
from evalmake.plan.paths import ResultPaths, RunPaths
from evalmake.plan.requests import model_settings
from evalmake.plan.until import Pair, candidates
from evalmake.scoring.lookup import scorer_version

_CODE = (".py", ".js", ".css", ".html")
RUN_VARIABLE = "EVALMAKE_RUN"
"""Tells a job the folder of its run."""

Shard = tuple[str, str, int]
"""A model, a dataset and the number of a shard."""


@dataclass(frozen=True)
class Job:
    """One process that asks one model its share of several datasets, or scores them."""

    name: str
    model: str
    shard: int
    datasets: list[str]
    threads: int
    """The cores that it takes on this machine. A job that mostly waits takes none."""
    cluster_threads: int
    resources: dict[str, int | str]


@dataclass
class Plan:
    config: Config
    data: dict[str, str]
    """A fingerprint of each dataset's rows."""
    models: dict[str, str]
    """A fingerprint of each model."""
    environments: dict[str, str]
    """A fingerprint of each dataset's environment."""
    baselines: dict[str, str | None]
    """For each dataset with `until.baseline`, a fingerprint of those results."""
    code: str
    """A fingerprint of evalmake, so that an upgrade makes results anew from the stored replies."""
    id: str = field(default_factory=lambda: f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")
    jobs: dict[str, Job] = field(default_factory=dict)
    """The inference jobs, by name."""
    scoring_jobs: dict[str, Job] = field(default_factory=dict)
    to_score: list[Pair] = field(default_factory=list)
    """What the watcher and the summary are to score."""
    on_cluster: bool = False
    may_ask: bool = True
    """False under the target `score`, which uses stored replies alone."""
    changed_models: dict[str, str] = field(default_factory=dict)
    """The models whose server no longer holds the weights that gave their stored replies, each with what to do."""
    broken_datasets: dict[str, str] = field(default_factory=dict)
    """The datasets whose `read` or `row` function failed, each with its error. They have no samples."""

    @cached_property
    def results(self) -> ResultPaths:
        return ResultPaths(self.config.results)

    @cached_property
    def folder(self) -> RunPaths:
        return RunPaths(self.results.work / "runs" / self.id)

    @property
    def to_decide(self) -> list[Pair]:
        """The models and datasets with `until` that this run asks. The watcher scores them as it decides."""
        asked = {(job.model, dataset) for job in self.jobs.values() for dataset in job.datasets}
        pairs = [pair for together in candidates(self.config).values() for pair in together]
        return [pair for pair in pairs if pair in asked and pair[1] not in self.broken_datasets]

    def shards(self, model: str) -> range:
        return range(self.config.models[model].shards)

    def shards_of(self, pairs: Iterable[Pair]) -> list[Shard]:
        return [(model, dataset, shard) for model, dataset in pairs for shard in self.shards(model)]

    def needed_to_score(self, model: str, dataset: str) -> list[Shard]:
        """The shards whose prediction files the scorers read."""
        return self.shards_of((name, dataset) for name in self.config.compared(model, dataset))

    @cached_property
    def checks_digests(self) -> dict[str, str]:
        """For each dataset, a digest of its samples and its scorers."""
        digests = {}
        for name, task in self.config.datasets.items():
            scorers = [(scorer, scorer_version(scorer)) for scorer in self.config.scorers[name]]
            # One more model or checkpoint is no reason to score the others again.
            digests[name] = digest(self.code, self.data[name], replace(task, models=None), scorers)
        return digests

    @cached_property
    def scores_digests(self) -> dict[str, str]:
        """For each dataset, a digest of all that decides its scores besides the predictions."""
        digests = {}
        for dataset, scorers in self.config.scorers.items():
            judges = [name for scorer in scorers for name in scorer.needs().judges]
            judging = [(self.models[name], model_settings(self.config.judges[name], dataset)) for name in judges]
            digests[dataset] = digest(self.checks_digests[dataset], judging)
        return digests

    @cached_property
    def predictions_digests(self) -> dict[Pair, str]:
        """For each model and dataset, a digest of what is asked. API keys, concurrency and scorers do not count."""
        asked = {name: digest(self.code, self.data[name], task.asked()) for name, task in self.config.datasets.items()}
        digests = {}
        for name, dataset in self.config.pairs():
            model = self.config.models[name]
            settings = model_settings(model, dataset)
            digests[name, dataset] = digest(asked[dataset], self.models[name], model.shards, settings)
            if dataset in self.environments:
                digests[name, dataset] = digest(digests[name, dataset], self._episodes_digest(dataset), model.price)
        for pairs in candidates(self.config).values():
            # Where a model stops depends on the scorers, on the other models and on the baseline.
            dataset = pairs[0][1]
            decided_by = digest([(pair, digests[pair]) for pair in pairs], self.scores_digests[dataset])
            digests |= {pair: digest(pair, decided_by, self.baselines.get(dataset)) for pair in pairs}
        return digests

    def _episodes_digest(self, dataset: str) -> str:
        user = self.config.datasets[dataset].user
        if not user:
            return self.environments[dataset]
        settings = model_settings(self.config.judges[user.model], dataset)
        return digest(self.environments[dataset], self.models[user.model], settings)

    def freeze(self) -> None:
        with atomic_write(self.folder.plan) as file:
            pickle.dump(self.config.plugins, file)  # First, since the plan holds instances of their classes.
            pickle.dump(self, file)


def make_plan(config: Config) -> Plan:
    from evalmake.data.samples import fingerprint  # Jobs only read a plan, and so need no Jinja.

    return Plan(
        config,
        data={
            name: config.builds[name].fingerprint() if task.lm_eval else fingerprint(task)
            for name, task in config.datasets.items()
        },
        models={
            name: digest(model.fingerprint(), model.reasoning_markers, code_version_of(model))
            for name, model in config.backends.items()
        },
        environments={name: environment_version(kind) for name, kind in config.environments.items()},
        baselines={
            name: _baseline_version(Path(task.until.baseline), len(config.pairs()))
            for name, task in config.datasets.items()
            if task.until and task.until.baseline
        },
        code=_code_fingerprint(),
    )


def _baseline_version(folder: Path, comparisons: int) -> str | None:
    """The number of the gate's comparisons counts too, since it decides how clear a drop must be."""
    summary = ResultPaths(folder).summary
    return digest(sha256_of(summary), comparisons) if summary.is_file() else None


def frozen_plan() -> Plan:
    """The plan of the run that started this job."""
    try:
        file = RunPaths(Path(os.environ[RUN_VARIABLE])).plan.open("rb")
    except KeyError:
        raise UserError(
            "This job did not get the run's environment. Have the cluster pass it on (`qsub -V`)."
        ) from None
    except FileNotFoundError:
        raise UserError(
            "This job's run is gone: a newer one replaced it, or --no-hooks kept it from starting."
        ) from None
    with file:
        plugins.restore(pickle.load(file))
        plan: Plan = pickle.load(file)
    return plan


@cache
def _code_fingerprint() -> str:
    return digest([sha256_of(path) for path in sorted(Path(__file__).parent.parent.rglob("*")) if path.suffix in _CODE])
