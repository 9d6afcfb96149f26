"""What is out of date, judged by digests and not by the times of files, and the jobs that will mend it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os.path import abspath
from pathlib import Path

from evalmake.files import digest, read_json
from evalmake.models.base import Backend
from evalmake.run.plan import Job, Plan
from evalmake.run.result import Result, current_result
from evalmake.run.status import finished

_CLUSTER_CORES = 4
"""What a job that computes asks a cluster for, unless its model says."""


@dataclass(frozen=True)
class Wanted:
    """What the command line asks for."""

    targets: list[str] = field(default_factory=list)
    forced: bool = False
    cluster: bool = False


def summary_digest(plan: Plan, results: Mapping[tuple[str, str], Result | None]) -> str:
    scored = [
        (pair, result and not result.error and (result.digest, result.sha256)) for pair, result in results.items()
    ]
    prices = [model.price for model in (plan.config.models | plan.config.judges).values()]
    return digest(scored, prices, plan.config.groups)


class Selection:
    """Fills in the plan's jobs."""

    def __init__(self, plan: Plan, wanted: Wanted) -> None:
        self.plan, self._wanted = plan, wanted
        results = {pair: current_result(plan, *pair) for pair in plan.config.pairs()}
        self._shards = [(model, dataset, shard) for model, dataset in results for shard in plan.shards(model)]
        self.stale_shards = {shard for shard in self._shards if not (s := finished(plan, *shard)) or s.failed}
        self.stale_scores = [
            pair for pair, result in results.items() if not result or self.stale_shards & {*plan.needed_to_score(*pair)}
        ]
        summarized = read_json(plan.results.summarized, str) == summary_digest(plan, results)
        self.stale_summary = bool(self.stale_scores) or not summarized

        plan.to_score, plan.may_ask = (
            list(results),
            "score" not in wanted.targets or bool({"all", "infer"} & {*wanted.targets}),
        )
        if wanted.targets == ["infer"]:
            plan.to_score = []
        named = self._narrow({abspath(target) for target in wanted.targets}) if wanted.targets else []
        if wanted.forced:
            self.stale_scores = list(dict.fromkeys(self.stale_scores + plan.to_score))
            self.stale_summary = self.stale_summary or bool(plan.to_score)
        self._make_scoring_jobs(named)
        self._make_inference_jobs()

    def stale_files(self) -> list[Path]:
        results = self.plan.results
        return [
            *(results.status(*shard) for shard in self.stale_shards),
            *(results.scores(*pair) for pair in self.stale_scores),
            *([*results.summaries, results.watched] if self.stale_summary else []),
        ]

    def _narrow(self, targets: set[str]) -> list[tuple[str, str]]:
        """If only datasets' own files are asked for, no other dataset is paid for. Returns the scores asked for."""
        plan, results = self.plan, self.plan.results
        makers = {abspath(file(*s)): [s] for s in self._shards for file in (results.predictions, results.status)}
        named = [pair for pair in plan.to_score if abspath(results.scores(*pair)) in targets]
        makers |= {abspath(results.scores(*pair)): plan.needed_to_score(*pair) for pair in named}
        if targets <= makers.keys():
            needed = {shard for target in targets for shard in makers[target]}
            self._shards, plan.to_score = [shard for shard in self._shards if shard in needed], named
        return named

    def _make_scoring_jobs(self, named: list[tuple[str, str]]) -> None:
        """Scores get a job of their own if they are asked for by name, or would weigh on a cluster's login node."""
        plan, stale, left = self.plan, set(self.stale_scores), []
        for model, dataset in plan.to_score:
            scorers = plan.config.scorers[dataset]
            judges = [plan.config.judges[name] for scorer in scorers for name in scorer.judges()]
            heavy = any(judge.threads() for judge in judges) or any(scorer.runs_programs() for scorer in scorers)
            if (model, dataset) in named or (heavy and self._wanted.cluster and (model, dataset) in stale):
                name = f"score_{model}+{dataset}"
                plan.scoring_jobs[name] = self._job(name, model, 0, [dataset], judges, heavy)
            else:
                left.append((model, dataset))
        plan.to_score = left

    def _make_inference_jobs(self) -> None:
        by_job = defaultdict(list)
        for model, dataset, shard in self._shards:
            by_job[model, shard].append(dataset)
        for (model, shard), datasets in by_job.items():
            backend, name = self.plan.config.models[model], f"infer_{model}_{shard}"
            # Snakemake deletes a job's outputs before it starts, so a job that has to run leaves out what is current.
            stale = [dataset for dataset in datasets if (model, dataset, shard) in self.stale_shards]
            everything = self._wanted.forced or backend.needs or not stale
            self.plan.jobs[name] = self._job(name, model, shard, datasets if everything else stale, [backend], False)

    def _job(
        self, name: str, model: str, shard: int, datasets: list[str], users: Sequence[Backend], heavy: bool
    ) -> Job:
        """`users` are the models that run in it."""
        resources = {key: value for user in users for key, value in user.resources().items()}
        threads = max((user.threads() for user in users), default=0)
        if not self._wanted.cluster:
            return Job(name, model, shard, datasets, threads, resources | ({} if threads else {"waiting_jobs": 1}))
        for user in users:
            asked = {"mem_mb": user.memory_gb and user.memory_gb * 1024, "runtime": user.hours and user.hours * 60}
            resources |= {key: max(1, round(value)) for key, value in asked.items() if value}
            resources |= {"slurm_partition": user.partition} if user.partition else {}
        # The cores of the machine that submits a job say nothing of the node that will run it.
        cores = max((user.cores or 0 for user in users), default=0) or (_CLUSTER_CORES if threads or heavy else 1)
        return Job(name, model, shard, datasets, cores, resources)
