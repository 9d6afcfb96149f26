"""What the Snakefile calls: the plan as rules see it, and the start and end of a run."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar

from evalmake.config.yaml_file import read_yaml
from evalmake.errors import UserError, describe, suggest
from evalmake.files import BUNDLED
from evalmake.run.begin import begin, locked
from evalmake.run.config import parse_config
from evalmake.run.plan import RUN_VARIABLE, Job, frozen_plan, make_plan
from evalmake.run.select import Selection
from evalmake.secrets import redact_output
from evalmake.workflow.internals import Snakemake
from evalmake.workflow.monitor import Monitor
from evalmake.workflow.terminal import print_table

_WAITING_JOBS = 16
"""Jobs that take no core still take 100 MB each, so one machine runs this many at most."""


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Snakemake would wrap an exception in a traceback."""
    try:
        yield
    except (UserError, OSError) as error:
        raise SystemExit(f"evalmake: {describe(error)}") from None


class Driver:
    given: ClassVar[tuple[dict[str, Any], Path] | None] = None
    """A config and its folder, handed over by `evalmake run`, which starts Snakemake in its own process."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        redact_output()
        self._snakemake = Snakemake(workflow)
        self._monitor: Monitor | None = None
        self._running: set[str] = set()
        self._held = ExitStack()
        with _plain_errors():
            # A cluster job reads the Snakefile again, perhaps hours later, when the config may have changed.
            if workflow.is_main_process or not self._thaw():
                self._select(workflow, config)
        self.results = self.plan.results
        # Through the environment, so that a moved installation is no reason to run anything again.
        os.environ["EVALMAKE_PYTHON"], os.environ["EVALMAKE_SCRIPTS"] = sys.executable, str(BUNDLED / "scripts")

    def _thaw(self) -> bool:
        try:
            self.plan = frozen_plan()
        except UserError:
            if self._snakemake.imported:
                return False  # This is one of the importer's own jobs, in a run that needs none of ours.
            raise
        return True

    def _select(self, workflow: Any, config: dict[str, Any]) -> None:
        snakemake = self._snakemake
        if snakemake.imported:
            raw, folder = config, Path.cwd()
        else:
            if len(files := workflow.overwrite_configfiles) > (0 if self.given else 1):
                raise UserError("Give one config file: they are not merged. Put targets before --configfile.")
            path = (files or [Path("config/config.yaml")])[0]
            raw, folder = self.given or (read_yaml(path), path.absolute().parent)
            raw = raw | dict(workflow.config_settings.config)
            snakemake.forget_config()
        self.plan = make_plan(parse_config(raw, folder))
        self._selection = Selection(self.plan, wanted := snakemake.wanted())
        stages = ["all", "infer", "score", "watch", "summarize", *self.plan.jobs, *self.plan.scoring_jobs]
        for target in wanted.targets:
            if target not in stages and os.sep not in target:
                raise UserError(
                    f"'{target}' is neither a stage nor a file of the results. {suggest(target, stages[:3])}"
                )
        snakemake.tidy_screen(self._interrupt, lambda: print_table(self.plan.results))
        snakemake.before_graph(map(str, self._selection.stale_files()), self.start, self.finish)
        if not wanted.cluster:
            snakemake.limit("waiting_jobs", _WAITING_JOBS)
            if most := max((int(job.resources.get("gpu", 0)) for job in self.plan.jobs.values()), default=0):
                from evalmake.models.engine.machine import gpus

                snakemake.limit("gpu", max(gpus(), most))
        if workflow.is_main_process:
            os.environ[RUN_VARIABLE] = str(self.plan.folder.root.absolute())

    def conda_env(self, wildcards: object) -> str | None:
        """Jobs use the Python that started the run. Under `--sdm conda`, Snakemake activates its environment."""
        return sys.prefix if self._snakemake.deploys_conda and Path(sys.prefix, "conda-meta").is_dir() else None

    def predictions(self, job: Job) -> list[str]:
        return [str(self.results.predictions(job.model, dataset, job.shard)) for dataset in job.datasets]

    def statuses(self, job: Job) -> list[str]:
        return [str(self.results.status(job.model, dataset, job.shard)) for dataset in job.datasets]

    def inferred(self) -> list[str]:
        """One file of each inference job. That makes the edge, and Snakemake's time grows with inputs × outputs."""
        return [self.statuses(job)[0] for job in self.plan.jobs.values()]

    def start(self) -> None:
        """Nothing has been spent before this returns."""
        plan, self._running = self.plan, self._snakemake.begin()
        if self._running:
            plan.jobs = {name: job for name, job in plan.jobs.items() if name in self._running}
            with _plain_errors():
                self._held.enter_context(locked(plan.results))
                begin(self._selection)
                self._monitor = Monitor(plan, self._snakemake, self._running)

    def _interrupt(self) -> None:
        if self._monitor:
            self._monitor.interrupt()

    def finish(self, succeeded: bool) -> None:
        if not self._monitor:
            return
        with self._held, _plain_errors():
            self._monitor.close(succeeded)
            if "summarize" not in self._running:
                return
            if not succeeded:
                from evalmake.report.publish import publish
                from evalmake.run.score import score_all

                if not self._monitor.interrupted:
                    asyncio.run(score_all(self.plan, self.plan.to_score))
                publish(self.plan)
            print_table(self.results)
