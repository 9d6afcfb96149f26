"""What the Snakefile calls. Snakemake goes through three phases, and the driver does a part of its work in each.

1. The Snakefile is read: the driver reads the config, finds what is out of date, and gives the rules their files.
2. The graph of jobs is built: Snakemake's settings are known now, so the driver forces and places the jobs.
3. The jobs run, between `start` and `finish`.
"""

import asyncio
import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from evalmake.config.yaml_file import read_yaml
from evalmake.errors import UserError, describe, suggest
from evalmake.plan.parse import parse_config
from evalmake.plan.plan import RUN_VARIABLE, Job, frozen_plan, make_plan
from evalmake.plan.until import candidates
from evalmake.progress.lock import locked
from evalmake.progress.selection import Selection
from evalmake.secrets import redact_output
from evalmake.stages.prepare import prepare_run
from evalmake.terminal_text import printable
from evalmake.workflow.fork_server import SCRIPTS, fork_server
from evalmake.workflow.internals import Scheduler, Workflow, fork_local_jobs
from evalmake.workflow.log_events import ScreenFilter
from evalmake.workflow.monitor import Monitor
from evalmake.workflow.terminal import print_notices, print_table

STAGES = ["all", "infer", "score"]
_WAITING_JOBS = 16
"""Jobs that take no core still take 100 MB each, so one machine runs this many at most."""


class Invocation(NamedTuple):
    """What `evalmake run` hands over when it starts Snakemake in its own process."""

    config: dict[str, Any]
    folder: Path
    targets: list[str]


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Snakemake would wrap an exception in a traceback."""
    try:
        yield
    except (UserError, OSError) as error:
        raise SystemExit(f"evalmake: {describe(error)}") from None


def _spare_the_garbage_collector() -> None:
    """Snakemake's modules are many long-lived objects. Searching them for garbage, now or at exit, wastes time."""
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)


def targets_in(words: list[str]) -> list[str]:
    """Snakemake tells a Snakefile nothing of its targets, so we read its arguments again with its own parser."""
    if all(word.startswith("-") or word.isdigit() for word in words) and not any("--until=" in word for word in words):
        return []  # The usual case, which need not wait for the parser to be built.
    from snakemake.cli import get_argument_parser

    arguments = get_argument_parser().parse_known_args(words)[0]
    return [*(arguments.targets or ()), *(arguments.until or ())]


def _command_line_targets() -> list[str]:
    script = Path(sys.argv[0])
    from_the_command_line = "snakemake" in (script.name, script.parent.name)
    return targets_in(sys.argv[1:]) if from_the_command_line else []


class Driver:
    invocation: ClassVar[Invocation | None] = None

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        redact_output()
        _spare_the_garbage_collector()
        self._workflow = workflow
        self._selection: Selection | None = None
        self._is_planned = False
        self._screen: ScreenFilter | None = None
        self._monitor: Monitor | None = None
        self._held = ExitStack()
        with _plain_errors():
            self._internals = Workflow(workflow)
            will_run_jobs = workflow.is_main_process and not workflow.output_settings.dryrun
            if will_run_jobs and (server := fork_server()):
                fork_local_jobs(server)
            # A cluster job reads the Snakefile again, perhaps hours later, when the config may have changed.
            if workflow.is_main_process or not self._load_frozen_plan():
                self._read_config(config)
        self.results = self.plan.results
        # Through the environment, so that a moved installation is no reason to run anything again.
        os.environ["EVALMAKE_PYTHON"] = sys.executable
        os.environ["EVALMAKE_SCRIPTS"] = str(SCRIPTS)

    # Phase 1: the Snakefile is read.

    def _load_frozen_plan(self) -> bool:
        try:
            self.plan = frozen_plan()
        except UserError:
            if self._internals.is_module:
                return False  # This is one of the importer's own jobs, in a run that needs none of ours.
            raise
        return True

    def _read_config(self, module_config: dict[str, Any]) -> None:
        is_module = self._internals.is_module
        raw, folder, targets = Invocation(module_config, Path.cwd(), []) if is_module else self._invocation()
        self.plan = make_plan(parse_config(raw, folder))
        self._selection = Selection(self.plan, targets)
        rules = [*STAGES, "watch", "summarize", *self.plan.jobs, *self.plan.scoring_jobs]
        for target in targets:
            if target not in rules and os.sep not in target:
                raise UserError(f"'{target}' is neither a stage nor a file of the results. {suggest(target, STAGES)}")
        if not is_module and not self._workflow.output_settings.verbose:
            self._screen = ScreenFilter(self._workflow, on_nothing_to_do=lambda: print_table(self.plan.results))
        if self._workflow.is_main_process:
            for notice in self.plan.config.notices:
                print(printable(notice), file=sys.stderr)
            os.environ[RUN_VARIABLE] = str(self.plan.folder.root.absolute())

    def _invocation(self) -> Invocation:
        files = self._internals.config_files()
        if len(files) > (0 if self.invocation else 1):
            raise UserError("Give one config file: they are not merged. Put targets before --configfile.")
        path = files[0] if files else Path("config/config.yaml")
        given = self.invocation or Invocation(read_yaml(path), path.absolute().parent, _command_line_targets())
        # Snakemake's --config takes only True and False for booleans, and YAML spells them in lower case.
        overrides = {
            key: value == "true" if value in ("true", "false") else value
            for key, value in self._workflow.config_settings.config.items()
        }
        self._internals.forget_config()
        return given._replace(config=given.config | overrides)

    def predictions(self, job: Job) -> list[str]:
        return [str(self.results.predictions(job.model, dataset, job.shard)) for dataset in job.datasets]

    def statuses(self, job: Job) -> list[str]:
        return [str(self.results.status(job.model, dataset, job.shard)) for dataset in job.datasets]

    def inferred(self) -> list[str]:
        """One file of each inference job. That makes the edge, and Snakemake's time grows with inputs × outputs."""
        return [self.statuses(job)[0] for job in self.plan.jobs.values()]

    def decided(self) -> list[Path]:
        """The watcher's file, if a dataset has `until`. The watcher then runs even where nothing else is scored."""
        return [self.results.watched] if candidates(self.plan.config) else []

    # Phase 2: the graph is built. Snakemake calls these, since the rules name them.

    def plan_jobs(self, wildcards: object = None) -> list[str]:
        """An input function that gives no files. Every rule has it, so that it runs before any job is chosen."""
        if self._selection and not self._is_planned:
            self._is_planned = True
            with _plain_errors():
                self._plan_jobs(self._selection)
        return []

    def _plan_jobs(self, selection: Selection) -> None:
        settings, workflow = self._workflow.dag_settings, self._workflow
        if workflow.touch:
            raise UserError("--touch does nothing here: what is out of date is told by contents, not by times.")
        if settings.forceall or settings.forcetargets or settings.forcerun:
            selection.force()
        on_cluster = not workflow.local_exec
        selection.place_jobs(on_cluster)
        self._internals.force(map(str, selection.stale_files()))
        if self._internals.is_module:
            self._internals.add_handlers(self.start, self.finish)
        if self._screen:
            self._screen.on_cluster = on_cluster
        if not on_cluster:
            self._limit_local_resources()

    def _limit_local_resources(self) -> None:
        # The jobs of a dataset with `until` wait for each other, so they all run at once.
        deciding = {model for model, _ in self.plan.to_decide}
        together = sum(job.model in deciding for job in self.plan.jobs.values())
        self._internals.limit_resource("waiting_jobs", _WAITING_JOBS + together)
        if most := max((int(job.resources.get("gpu", 0)) for job in self.plan.jobs.values()), default=0):
            from evalmake.machine import gpus

            self._internals.limit_resource("gpu", max(gpus(), most))

    def threads(self, job: Job) -> Callable[[object], int]:
        def count(wildcards: object) -> int:
            self.plan_jobs()
            return job.cluster_threads if self.plan.on_cluster else job.threads

        return count

    def scored(self, wildcards: object) -> list[str]:
        """The scores that have a job of their own."""
        self.plan_jobs()
        pairs = [(job.model, *job.datasets) for job in self.plan.scoring_jobs.values()]
        return [str(self.results.scores(*pair)) for pair in pairs]

    def conda_env(self, wildcards: object) -> str | None:
        """Jobs use the Python that started the run. Under `--sdm conda`, Snakemake activates its environment."""
        methods = {method.name for method in self._workflow.deployment_settings.deployment_method}
        return sys.prefix if "CONDA" in methods and Path(sys.prefix, "conda-meta").is_dir() else None

    # Phase 3: the jobs run.

    def start(self) -> None:
        """Nothing has been spent before this returns."""
        with _plain_errors():
            scheduler = Scheduler(self._workflow)
            if not scheduler.jobs or not self._selection:
                return
            self._selection.keep(jobs=set(scheduler.jobs), stages=self._internals.stages())
            self._selection.check_decisions(has_watcher="watch" in scheduler.jobs)
            self._held.enter_context(locked(self.results))
            print_notices(prepare_run(self._selection))
            self._monitor = Monitor(self.plan, scheduler)
            if self._screen:
                self._screen.we_report_failures = True

    def finish(self, succeeded: bool) -> None:
        if not self._monitor:
            return
        with self._held, _plain_errors():
            self._monitor.close(succeeded)
            if not self._monitor.has_job("summarize"):
                return
            if not succeeded:
                # Snakemake does not run `summarize` after a failure, so that is done here.
                from evalmake.stages.summarize import publish, summarize

                if self._monitor.interrupted:
                    publish(self.plan)
                else:
                    asyncio.run(summarize(self.plan))
            print_table(self.results)
