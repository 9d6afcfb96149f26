"""What is out of date, and the jobs that will make it again. Digests decide that, never the times of files."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from os.path import abspath
from pathlib import Path

from evalmake import usercode
from evalmake.errors import UserError
from evalmake.files import digest, read_json
from evalmake.models.base import Backend
from evalmake.plan.plan import Job, Plan
from evalmake.plan.until import Pair, candidates
from evalmake.progress.metrics import DatasetResult, current_result
from evalmake.progress.status import finished, rejected_by_server, statuses_of, too_many_rejected
from evalmake.store.guard import changed_models
from evalmake.store.suspect import likely_cause

_CLUSTER_CORES = 4
"""On a cluster, a job that computes asks for this many cores, unless its model sets `cores`."""


def summary_digest(plan: Plan, results: Mapping[Pair, DatasetResult | None]) -> str:
    scored = [
        (pair, result and not result.error and (result.digest, result.sha256)) for pair, result in results.items()
    ]
    prices = [model.price for model in plan.config.backends.values()]
    return digest(scored, prices, plan.config.groups)


def _must_ask(plan: Plan, model: str, dataset: str, shard: int) -> bool:
    status = finished(plan, model, dataset, shard)
    if not status or status.failed or not usercode.unchanged(status.files):
        return True
    if not rejected_by_server([status]):
        return False
    # Rejections are not stored. A few stand, but if they leave the dataset incomplete, they are asked again.
    statuses = statuses_of(plan, model, dataset)
    failed, rows = sum(each.failed for each in statuses), sum(each.total for each in statuses)
    return too_many_rejected(plan.config.datasets[dataset], rejected_by_server(statuses), failed, rows)


class Selection:
    """Finds what is out of date, and fills in the plan's jobs. `targets` are the command line's stages and files."""

    def __init__(self, plan: Plan, targets: Sequence[str] = ()) -> None:
        self.plan = plan
        plan.may_ask = _may_ask(targets)
        results = {pair: current_result(plan, *pair) for pair in plan.config.pairs()}
        self._shards = plan.shards_of(results)
        self.stale_shards = {shard for shard in self._shards if _must_ask(plan, *shard)}
        if plan.may_ask:
            plan.changed_models = changed_models(plan.config.store, plan.config.models)
            in_doubt = [pair for pair, result in results.items() if self._in_doubt(pair[0], result)]
            self.stale_shards.update(plan.shards_of(in_doubt))
        self._mark_all_candidates_stale(pair for pair, result in results.items() if self._must_decide(pair, result))
        self.stale_scores = [
            pair for pair, result in results.items() if not result or self.stale_shards & {*plan.needed_to_score(*pair)}
        ]
        summarized = read_json(plan.results.summarized, str) == summary_digest(plan, results)
        self.stale_summary = bool(self.stale_scores) or not summarized

        plan.to_score = [] if list(targets) == ["infer"] else list(results)
        self._named_scores = self._narrow({abspath(target) for target in targets}) if targets else []
        self._make_scoring_jobs()
        self._make_inference_jobs()

    def force(self) -> None:
        """Make everything again that was asked for. Replies still come from the store."""
        self._mark_all_candidates_stale(self.plan.config.pairs())
        self.stale_scores = list(dict.fromkeys(self.stale_scores + self.plan.to_score))
        self.stale_summary = self.stale_summary or bool(self.plan.to_score)
        self._make_inference_jobs(everything=True)

    def place_jobs(self, on_cluster: bool) -> None:
        """Scores keep a job of their own if they are asked for by name, or would load a cluster's login node."""
        plan = self.plan
        stale = set(self.stale_scores)
        plan.on_cluster = on_cluster
        jobs = {(job.model, job.datasets[0]): job for job in plan.scoring_jobs.values()}
        kept = {pair for pair in jobs if pair in self._named_scores or (on_cluster and pair in stale)}
        plan.scoring_jobs = {job.name: job for pair, job in jobs.items() if pair in kept}
        plan.to_score = [pair for pair in plan.to_score if pair not in kept]

    def keep(self, jobs: Collection[str], stages: Collection[str]) -> None:
        """Keep only the jobs that Snakemake has chosen to run. `stages` are the target rules that it runs them for."""
        self.plan.jobs = {name: job for name, job in self.plan.jobs.items() if name in jobs}
        self.plan.may_ask = self.plan.may_ask and _may_ask(stages)

    def check_decisions(self, has_watcher: bool) -> None:
        """A dataset with `until` is decided by the watcher, from all the jobs that ask it."""
        plan = self.plan
        kept = {(job.model, dataset, job.shard) for job in plan.jobs.values() for dataset in job.datasets}
        for name, pairs in candidates(plan.config).items():
            shards = set(plan.shards_of(pairs))
            if shards & kept and not (has_watcher and shards <= kept):
                raise _needs_whole_run(name)

    def _must_decide(self, pair: Pair, result: DatasetResult | None) -> bool:
        """A model with `needs` is assumed to run again, since only Snakemake knows whether it will."""
        is_stale = not self.stale_shards.isdisjoint(self.plan.shards_of([pair]))
        return is_stale or not result or bool(self.plan.config.models[pair[0]].needs)

    def _mark_all_candidates_stale(self, pairs: Iterable[Pair]) -> None:
        """On a dataset with `until`, one model's scores move the others' stops. All are asked again, from the store."""
        stale = set(pairs)
        for together in candidates(self.plan.config).values():
            if stale.intersection(together):
                self.stale_shards.update(self.plan.shards_of(together))

    def _in_doubt(self, model: str, result: DatasetResult | None) -> bool:
        """Whether the model's job must run again, because its server has other weights or seemed to be broken."""
        if model in self.plan.changed_models:
            return True
        backend = self.plan.config.models[model]
        if not backend.remote or not result:
            return False
        # A server's context may have grown since. For one that the job starts itself, that would change its identity.
        if result.outcomes.get("too_long") and not backend.threads():
            return True
        return bool(likely_cause(result.meter.symptom, result.meter.replies))

    def stale_jobs(self) -> set[str]:
        """The inference jobs that have something to ask."""
        stale = {(model, shard) for model, _, shard in self.stale_shards}
        return {name for name, job in self.plan.jobs.items() if (job.model, job.shard) in stale}

    def stale_files(self) -> list[Path]:
        results = self.plan.results
        return [
            *(results.status(*shard) for shard in self.stale_shards),
            *(results.scores(*pair) for pair in self.stale_scores),
            *([*results.summaries, results.watched] if self.stale_summary else []),
        ]

    def _narrow(self, targets: set[str]) -> list[Pair]:
        """If only datasets' own files are asked for, no other dataset is paid for. Returns the scores asked for."""
        plan, results = self.plan, self.plan.results
        named = [pair for pair in plan.to_score if abspath(results.scores(*pair)) in targets]
        shards_by_file = {abspath(results.scores(*pair)): plan.needed_to_score(*pair) for pair in named}
        for shard in self._shards:
            shards_by_file[abspath(results.predictions(*shard))] = [shard]
            shards_by_file[abspath(results.status(*shard))] = [shard]
        for target in targets & shards_by_file.keys():
            _, dataset, _ = shards_by_file[target][0]
            if plan.config.datasets[dataset].until:
                raise _needs_whole_run(dataset)
        if targets <= shards_by_file.keys():
            needed = {shard for target in targets for shard in shards_by_file[target]}
            self._shards = [shard for shard in self._shards if shard in needed]
            plan.to_score = named
        return named

    def _make_scoring_jobs(self) -> None:
        """Every job that `place_jobs` may keep, since Snakemake needs its rules before it says where they will run."""
        plan = self.plan
        for model, dataset in plan.to_score:
            if plan.config.datasets[dataset].until:
                continue  # The watcher scores it as it decides.
            scorers = plan.config.scorers[dataset]
            judges = [plan.config.judges[name] for scorer in scorers for name in scorer.needs().judges]
            heavy = any(judge.threads() for judge in judges) or any(scorer.needs().sandbox for scorer in scorers)
            if heavy or (model, dataset) in self._named_scores:
                name = f"score_{model}+{dataset}"
                plan.scoring_jobs[name] = _job(name, model, 0, [dataset], judges, heavy)

    def _make_inference_jobs(self, everything: bool = False) -> None:
        by_job = defaultdict(list)
        for model, dataset, shard in self._shards:
            by_job[model, shard].append(dataset)
        for (model, shard), datasets in by_job.items():
            backend = self.plan.config.models[model]
            name = f"infer_{model}_{shard}"
            # Snakemake deletes a job's outputs before it starts, so a job that has to run leaves out what is current.
            stale = [dataset for dataset in datasets if (model, dataset, shard) in self.stale_shards]
            asked = datasets if everything or backend.needs or not stale else stale
            self.plan.jobs[name] = _job(name, model, shard, asked, [backend], heavy=False)


def _needs_whole_run(dataset: str) -> UserError:
    return UserError(
        f"datasets.{dataset} has `until`, which needs the watcher and all of its jobs. "
        "Name a stage or a summary file as the target, or pass `--config stop_early=false`."
    )


def _may_ask(stages: Collection[str]) -> bool:
    return "score" not in stages or "all" in stages or "infer" in stages


def _job(name: str, model: str, shard: int, datasets: list[str], backends: Sequence[Backend], heavy: bool) -> Job:
    """`backends` are the models that run in the job. A `heavy` job computes, even if none of them does."""
    threads = max((backend.threads() for backend in backends), default=0)
    resources: dict[str, int | str] = {} if threads else {"waiting_jobs": 1}
    for backend in backends:
        resources |= backend.resources()
        if backend.memory_gb:
            resources["mem_mb"] = max(1, round(backend.memory_gb * 1024))
        if backend.hours:
            resources["runtime"] = max(1, round(backend.hours * 60))
        if backend.partition:
            resources["slurm_partition"] = backend.partition
    if resources.get("gpu"):
        resources["nodes"] = 1  # Slurm would otherwise gather the GPUs from several nodes.
    # The cores of the machine that submits a job say nothing of the node that will run it.
    cluster_threads = max((backend.cores or 0 for backend in backends), default=0)
    cluster_threads = cluster_threads or (_CLUSTER_CORES if threads or heavy else 1)
    return Job(name, model, shard, datasets, threads, cluster_threads, resources)
