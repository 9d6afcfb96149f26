"""The top level of the config file, and the whole config once it is parsed."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from evalmake.config.settings import PositiveFloat, Settings
from evalmake.config.task import Task
from evalmake.environments.base import EnvironmentKind
from evalmake.lmeval.records import Build
from evalmake.models.base import Backend
from evalmake.plan.requests import is_greedy
from evalmake.plan.series import Step
from evalmake.plugins import Plugin
from evalmake.scoring.base import Scorer
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.store.open import StoreSettings


class Watch(Settings, frozen=True, kw_only=True):
    """Under `watch:`."""

    watch_interval: PositiveFloat = 0.1
    """Seconds between looks for finished datasets."""
    heartbeat_timeout: PositiveFloat = 60
    """Seconds without a heartbeat after which a job is taken for hung, and ended."""
    log_interval: PositiveFloat = 30
    """Seconds between progress lines where there is no terminal."""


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
    stop_early: bool = True
    """With `false`, every dataset's `until` is ignored. For one full run, pass `--config stop_early=false`."""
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

    @property
    def backends(self) -> dict[str, Backend]:
        """The models and the judges."""
        return self.models | self.judges

    def store_settings(self) -> StoreSettings:
        return StoreSettings(self.store, self.watch.heartbeat_timeout, self.budget, list(self.backends.values()))

    def scorer_set(self, model: str, dataset: str) -> ScorerSet:
        task = self.datasets[dataset]
        return ScorerSet(task, self.scorers[dataset], is_greedy(self.models[model], dataset, task))

    def compared(self, model: str, dataset: str) -> list[str]:
        """The model, then any whose predictions are needed to score it."""
        rivals = [name for scorer in self.scorers[dataset] for name in scorer.needs().rivals]
        return list(dict.fromkeys([model, *rivals]))

    def runners(self, dataset: str) -> dict[str, Backend]:
        """The models that run the dataset."""
        return {name: model for name, model in self.models.items() if self.datasets[dataset].is_run_by(name)}

    def pairs(self) -> list[tuple[str, str]]:
        """Each model with each dataset that it runs."""
        return [
            (model, dataset)
            for model in self.models
            for dataset, task in self.datasets.items()
            if task.is_run_by(model)
        ]
