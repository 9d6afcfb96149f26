"""All that evalmake uses of Snakemake beyond its documented interfaces.

`check_compatibility` looks for each of these parts at start-up, so that a Snakemake without one is refused at once.
"""

import asyncio
import logging
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import reduce
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import snakemake
from snakemake.shell import shell

from evalmake.errors import UserError
from evalmake.workflow.fork_server import Command, ForkedJob, ForkServer

_NEEDED_TO_READ = [
    "modifier.is_main_snakefile",
    "overwrite_configfiles",
    "config_settings.configfiles",
    "config_settings.config_args",
    "configfiles.clear",
    "global_resources",
    "register_resource",
    "_onstart",
    "_onsuccess",
    "_onerror",
]
_NEEDED_TO_PLAN = ["dag.forcefiles.update", "dag.needrun_jobs", "dag.finished", "dag.jobs"]
_NEEDED_TO_RUN = ["scheduler.get_executor", "scheduler.failed", "scheduler.running", "scheduler.job_rate_limiter"]
_NEEDED_ON_A_CLUSTER = ["sleep", "wait", "lock", "active_jobs", "next_seconds_between_status_checks"]
_PLAIN_COMMAND = re.compile(
    r'set -euo pipefail; +exec "\$EVALMAKE_PYTHON" "\$EVALMAKE_SCRIPTS/(?P<script>\w+\.py)" '
    r"(?P<job>[\w.+-]+) > (?P<log>.+) 2>&1"
)
"""One of our rules' commands, with no Conda environment, container, environment module or shell prefix around it."""


def check_compatibility(owner: object, paths: Iterable[str]) -> None:
    for path in paths:
        try:
            reduce(getattr, path.split("."), owner)
        except AttributeError:
            raise UserError(
                f"Snakemake {snakemake.__version__} has no `{path}`, which evalmake needs. "
                "Install the version that evalmake was tested with: pip install 'snakemake==9.27.*'"
            ) from None


def skip_unused_imports(words: list[str]) -> None:
    """Keep Snakemake's start from importing modules that a run does not use. That saves 0.2 to 0.5 s."""
    from snakemake_interface_report_plugins.registry import ReportPluginRegistry

    with _hidden("numpy"), suppress(ImportError):
        import_module("yte")  # It reads the profiles.
    with _hidden("requests"), _hidden("boto3"), _hidden("azure"), _hidden("google"), suppress(ImportError):
        import_module("smart_open")  # It reads the Snakefile and the rules, which are local files.
    if not any(word.startswith(("--rep", "--h", "-h")) for word in words):
        with _hidden("snakemake.report"), suppress(ImportError):  # An installed report plug-in may import it.
            ReportPluginRegistry()
    _import_when_called("snakemake.persistence.db", "DbPersistence")  # Only `--persistence-backend db` needs it.
    # Every installed executor is imported, even for a local run. This part of Slurm's needs pandas.
    _import_when_called("snakemake_executor_plugin_slurm.efficiency_report", "create_efficiency_report")


def _import_when_called(module: str, function: str) -> None:
    """Put a stand-in in the module's place, until the function is called or another of its names is used."""

    def real(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)  # The import system looks for `__path__`.
        if sys.modules[module] is stand_in:
            del sys.modules[module]
        return getattr(import_module(module), name)

    stand_in = ModuleType(module)
    vars(stand_in).update({function: lambda *args, **kwargs: real(function)(*args, **kwargs), "__getattr__": real})
    sys.modules.setdefault(module, stand_in)


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Importing the module fails inside the block, as if it were not installed."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]


def run_snakemake(words: list[str]) -> None:
    """Run Snakemake's command line in this process, without the line in which it names its profiles."""
    from snakemake import cli

    def print_unless_about_profiles(*values: object, **options: Any) -> None:
        if not any(str(value).endswith("for setting default command line arguments.") for value in values):
            print(*values, **options)

    cli.print = print_unless_about_profiles  # That line comes before there is a logger to filter.
    cli.main(words)


def snakemake_logger() -> logging.Logger:
    logger: logging.Logger = snakemake.logging.logger
    return logger


def nothing_to_do_message() -> str:
    """What Snakemake logs in place of calling `onsuccess` when no job has to run."""
    return str(snakemake.common.NOTHING_TO_BE_DONE_MSG)


class Workflow:
    """Snakemake's workflow, from the reading of the Snakefile until its graph of jobs is built."""

    def __init__(self, workflow: Any) -> None:
        check_compatibility(workflow, _NEEDED_TO_READ)
        check_compatibility(snakemake, ["logging.logger", "common.NOTHING_TO_BE_DONE_MSG"])
        self._workflow = workflow
        self.is_module = not workflow.modifier.is_main_snakefile()

    def config_files(self) -> list[Any]:
        """Those named by --configfile."""
        return list(self._workflow.overwrite_configfiles)

    def forget_config(self) -> None:
        """Keep the config, which may hold secrets, out of `--report` and off the command lines of cluster jobs."""
        self._workflow.config_settings.configfiles = []
        self._workflow.config_settings.config_args = None
        self._workflow.configfiles.clear()
        self._workflow.config.clear()

    def limit_resource(self, resource: str, amount: int) -> None:
        """Like `--resources`, unless the user has given that."""
        if resource not in self._workflow.global_resources:
            self._workflow.register_resource(resource, amount)

    def force(self, files: Iterable[str]) -> None:
        """Have these files made again if they are needed. Unlike `--forcerun`, this does not make them targets."""
        check_compatibility(self._workflow, _NEEDED_TO_PLAN)
        self._workflow.dag.forcefiles.update(files)

    def add_handlers(self, start: Callable[[], None], finish: Callable[[bool], None]) -> None:
        """Snakemake ignores a module's `onstart`, `onsuccess` and `onerror`, so ours are put before the importer's."""
        workflow = self._workflow
        workflow.onstart(_in_turn(start, workflow._onstart))
        workflow.onsuccess(_in_turn(lambda: finish(True), workflow._onsuccess))
        workflow.onerror(_in_turn(lambda: finish(False), workflow._onerror))

    def stages(self) -> set[str]:
        """Which of our target rules (`all`, `infer`, `score`) are in the graph, under whatever name."""
        return {stage for job in self._workflow.dag.jobs if (stage := job.rule.params.get("evalmake_stage"))}


def _in_turn(ours: Callable[[], None], theirs: Callable[[Any], None]) -> Callable[[Any], None]:
    def handler(log: Any) -> None:
        ours()
        theirs(log)

    return handler


def fork_local_jobs(server: ForkServer) -> None:
    """Have the server start our rules' commands. Snakemake still waits for each job, and kills it if need be."""

    def start(command: str, **options: Any) -> ForkedJob | subprocess.Popen[bytes]:
        job = None
        if match := _PLAIN_COMMAND.fullmatch(command):
            log = shlex.split(match["log"])[0]
            job = server.start(Command(match["script"], match["job"], log, os.getcwd(), options["env"]))
        return job or subprocess.Popen(command, **options)

    module: Any = sys.modules["snakemake.shell"]
    check_compatibility(module, ["sp.Popen"])
    module.sp = SimpleNamespace(**vars(subprocess) | {"Popen": start})


class Scheduler:
    """Snakemake's view of the jobs of ours that are to run."""

    def __init__(self, workflow: Any) -> None:
        check_compatibility(workflow, _NEEDED_TO_RUN)
        check_compatibility(shell, ["kill"])
        self._workflow, self._scheduler = workflow, workflow.scheduler
        # Our rules carry their job's name as a parameter, because an importing workflow may rename them.
        self.jobs: dict[str, Any] = {
            name: job for job in workflow.dag.needrun_jobs() if (name := job.rule.params.get("evalmake_job"))
        }
        self._cluster: _ClusterExecutor | None = None
        for executor in {self._scheduler.get_executor(job) for job in self.jobs.values()}:
            if hasattr(executor, "pool"):
                # The local pool has `cores + 5` threads. A job beyond those would count as running while it waits.
                check_compatibility(executor, ["workers"])
                executor.workers += len(self.jobs)
                executor.pool = ThreadPoolExecutor(executor.workers)
            elif workflow.local_exec:
                check_compatibility(executor, ["pool"])
            else:
                self._cluster = _ClusterExecutor(executor)
        if workflow.local_exec:
            self._scheduler.job_rate_limiter = None  # Its timers delay the exit by a second.

    def is_local(self, name: str) -> bool:
        return bool(self._workflow.local_exec or self.jobs[name].is_local)

    def has_failed(self, name: str) -> bool:
        """On its last attempt."""
        return self.jobs[name] in self._scheduler.failed

    def is_over(self, name: str) -> bool:
        """The job has ended, or will never start."""
        job = self.jobs[name]
        if self._workflow.dag.finished(job) or self.has_failed(name):
            return True
        run_is_ending = self._scheduler.failed and not self._workflow.execution_settings.keep_going
        return bool(run_is_ending and job not in self._scheduler.running)

    def attempt(self, name: str) -> int:
        return int(self.jobs[name].attempt)

    def expect_end(self, name: str, retry: bool) -> None:
        """The job says that it is done. Without `retry`, it is not started again if it has failed."""
        if not retry:
            self.jobs[name].rule.restart_times = 0
        if self._cluster:
            self._cluster.poll_often_until = time.monotonic() + 10

    def kill(self, name: str) -> None:
        shell.kill(self.jobs[name].jobid)
        if self._cluster and not self.is_local(name):
            self._cluster.to_cancel.add(self.jobs[name])


class _ClusterExecutor:
    """Replaces the executor's sleep between status checks, in order to cancel single jobs and to wake up early."""

    def __init__(self, executor: Any) -> None:
        check_compatibility(executor, _NEEDED_ON_A_CLUSTER)
        self._executor = executor
        self.to_cancel: set[Any] = set()
        self.poll_often_until = 0.0
        executor.sleep = self._sleep

    async def _sleep(self) -> None:
        """The executor's own sleep grows to minutes. This runs in its thread, so no job is reported twice."""
        began = time.monotonic()
        while self._executor.wait:
            await asyncio.sleep(0.1)
            while self.to_cancel:
                self._cancel(self.to_cancel.pop())
            now = time.monotonic()
            interval = 1 if now < self.poll_often_until else self._executor.next_seconds_between_status_checks
            if now - began >= interval:
                return

    def _cancel(self, job: Any) -> None:
        executor = self._executor
        with executor.lock:
            submitted = [info for info in executor.active_jobs if info.job is job]
            executor.active_jobs[:] = [info for info in executor.active_jobs if info.job is not job]
        for info in submitted:
            # The generic executor shuts down when it is asked to cancel and has no command for that.
            if getattr(executor.workflow.executor_settings, "cancel_cmd", True):
                executor.cancel_jobs([info])
            # A cluster's scheduler may never say that a cancelled or preempted job has failed.
            executor.report_job_error(info, msg="evalmake cancelled it.")
