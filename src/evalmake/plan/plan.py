"""What a run is to do, frozen at its start so that jobs never read the config."""

import os
import pickle
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.files import atomic_write, digest, sha256_of
from evalmake.models.base import LOGPROB_METHODS, Backend, Override
from evalmake.models.money import LENGTH_LIMITS
from evalmake.plan.config import Config
from evalmake.plan.paths import ResultPaths, RunPaths
from evalmake.records import Message, Origin, Request, Sample
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.store.journals import key_of

_CODE = (".py", ".js", ".css", ".html")
_REPEATS_PER_DUPLICATE = 2048
"""Fixed, so that raising `repeats` keeps the stored replies of duplicate rows."""
RUN_VARIABLE = "EVALMAKE_RUN"
"""Tells a job the folder of its run."""


@dataclass(frozen=True)
class Job:
    """One process that asks one model its share of several datasets, or scores them."""

    name: str
    model: str
    shard: int
    datasets: list[str]
    threads: int
    cluster_threads: int
    resources: dict[str, int | str]


@dataclass
class Plan:
    config: Config
    data: dict[str, str]
    """A fingerprint of each dataset's rows."""
    models: dict[str, str]
    """A fingerprint of each model."""
    code: str
    """A fingerprint of evalmake, so that an upgrade makes results anew from the stored replies."""
    id: str = field(default_factory=lambda: f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")
    jobs: dict[str, Job] = field(default_factory=dict)
    """Inference, by name."""
    scoring_jobs: dict[str, Job] = field(default_factory=dict)
    to_score: list[tuple[str, str]] = field(default_factory=list)
    """What the watcher and the summary are to score."""
    on_cluster: bool = False
    may_ask: bool = True
    """False under the target `score`, which uses stored replies alone."""
    changed_models: dict[str, str] = field(default_factory=dict)
    """The models whose server no longer holds the weights that gave their stored replies, each with what to do."""

    @cached_property
    def results(self) -> ResultPaths:
        return ResultPaths(self.config.results)

    @cached_property
    def folder(self) -> RunPaths:
        return RunPaths(self.results.work / "runs" / self.id)

    def shards(self, model: str) -> range:
        return range(self.config.models[model].shards)

    def card(self, model: str, dataset: str) -> ScorerSet:
        task = self.config.datasets[dataset]
        return ScorerSet(task, self.config.scorers[dataset], is_greedy(self.config.models[model], dataset, task))

    def needed_to_score(self, model: str, dataset: str) -> list[tuple[str, str, int]]:
        return [(name, dataset, shard) for name in self.config.compared(model, dataset) for shard in self.shards(name)]

    @cached_property
    def checks_digests(self) -> dict[str, str]:
        """A dataset's samples, and the scorers that check and score them."""
        return {
            name: digest(self.code, self.data[name], task, [(s, s.fingerprint()) for s in self.config.scorers[name]])
            for name, task in self.config.datasets.items()
        }

    @cached_property
    def scores_digests(self) -> dict[str, str]:
        """What decides a dataset's scores, besides the predictions."""
        digests = {}
        for dataset, scorers in self.config.scorers.items():
            judges = [name for scorer in scorers for name in scorer.judges()]
            judging = [(self.models[name], _settings(self.config.judges[name], dataset)) for name in judges]
            digests[dataset] = digest(self.checks_digests[dataset], judging)
        return digests

    @cached_property
    def predictions_digests(self) -> dict[tuple[str, str], str]:
        """Keys, concurrency, time-outs and scorers stay out of it."""
        asked = {name: digest(self.code, self.data[name], task.asked()) for name, task in self.config.datasets.items()}
        return {
            (name, dataset): digest(asked[dataset], self.models[name], model.shards, _settings(model, dataset))
            for name, dataset in self.config.pairs()
            for model in [self.config.models[name]]
        }

    def freeze(self) -> None:
        with atomic_write(self.folder.plan) as file:
            pickle.dump(self, file)


def make_plan(config: Config) -> Plan:
    from evalmake.data.samples import fingerprint  # Jobs only read a plan, and so need no Jinja.

    return Plan(
        config,
        data={name: fingerprint(task) for name, task in config.datasets.items()},
        models={
            name: digest(model.fingerprint(), model.reasoning_markers)
            for name, model in (config.models | config.judges).items()
        },
        code=_code_fingerprint(),
    )


def frozen_plan() -> Plan:
    """The plan of the run that started this job."""
    try:
        plan: Plan = pickle.loads(RunPaths(Path(os.environ[RUN_VARIABLE])).plan.read_bytes())
    except KeyError:
        raise UserError(
            "This job did not get the run's environment. Have the cluster pass it on (`qsub -V`)."
        ) from None
    except FileNotFoundError:
        raise UserError(
            "This job's run is gone: a newer one replaced it, or --no-hooks kept it from starting."
        ) from None
    return plan


@cache
def _code_fingerprint() -> str:
    return digest([sha256_of(path) for path in sorted(Path(__file__).parent.parent.rglob("*")) if path.suffix in _CODE])


def _settings(model: Backend, dataset: str) -> Override:
    """What a model says about how this dataset is asked."""
    own = model.overrides.get(dataset, Override())
    return Override(system=model.system if own.system is None else own.system, params=model.params | own.params)


def blank_request(model: Backend, dataset: str, params: dict[str, Any], repeats: int) -> Request:
    """The parameters that all of a dataset's requests share, given the dataset's own."""
    params = params | _settings(model, dataset).params
    defaults = {} if "temperature" in params else {"temperature": 0 if repeats == 1 else 1}
    return Request(params={key: value for key, value in params.items() if value is not None}, defaults=defaults)


def kind_of_request(model: Backend, dataset: str, task: Task) -> str:
    """Equal for any two datasets, of any two entries of a model, that may send the same request."""
    own, blank = _settings(model, dataset).system, blank_request(model, dataset, task.params, task.repeats)
    # A reply may serve a request with another length limit.
    blank = replace(blank, params={name: value for name, value in blank.params.items() if name not in LENGTH_LIMITS})
    return digest(key_of(blank) if task.method == "generate" else "", (task.system if own is None else own) or "")


def is_greedy(model: Backend, dataset: str, task: Task) -> bool:
    """Whether equal requests get equal replies. Replayed ones may have been sampled, unless `params` say otherwise."""
    if task.method in LOGPROB_METHODS:
        return True
    blank = blank_request(model, dataset, task.params, task.repeats)
    params = blank.defaults | blank.params if model.stored else blank.params
    return params.get("temperature") == 0 or params.get("top_k") == 1


def request_maker(model: Backend, dataset: str, task: Task) -> Callable[[Sample, int], Request]:
    """Gives the first request for a sample and its repeat number. Call it once for each, in the dataset's order.

    When sampling, a row that repeats an earlier row's prompt gets a higher `Request.repeat`, and so its own reply.
    """
    sampling, seen = not is_greedy(model, dataset, task), Counter[int]()
    blank = blank_request(model, dataset, task.params, task.repeats)
    runs_on = model.may_be_base_model() and "stop" not in task.params | _settings(model, dataset).params

    def request(sample: Sample, repeat: int) -> Request:
        defaults = blank.defaults | {"stop": sample.stop} if runs_on and sample.stop else blank.defaults
        messages = with_system(sample.messages, model, dataset)
        origin = Origin(dataset, sample.id, repeat=repeat, rotation=sample.rotation)
        if sampling:
            prompt = hash(msgspec.json.encode((messages, sample.tools, repeat)))
            repeat += seen[prompt] * max(_REPEATS_PER_DUPLICATE, task.repeats)
            seen[prompt] += 1
        return replace(blank, messages=messages, defaults=defaults, repeat=repeat, origin=origin)

    return request


def with_system(messages: list[Message], model: Backend, dataset: str) -> list[Message]:
    """A sample's messages under the model's own system prompt, if it has one."""
    if model.system is None and dataset not in model.overrides:
        return messages
    if (system := _settings(model, dataset).system) is None:
        return messages
    rest = [message for message in messages if message["role"] != "system"]
    return [{"role": "system", "content": system}, *rest] if system else rest
