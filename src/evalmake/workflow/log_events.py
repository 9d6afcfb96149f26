"""Snakemake's log: the job events that we learn from, and the messages that we keep off the screen."""

import logging
import re
from collections.abc import Callable
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent

from evalmake.workflow.internals import nothing_to_do_message, snakemake_logger

_FILES_SHOWN = 3
_FAILURE_NOTICES = (
    "Exiting because a job execution failed",
    "--keep-incomplete mode",
    "WorkflowError:\nAt least one job",
)


class JobEvents(logging.Handler):
    """Follows the events that Snakemake defines for logger plug-ins. Jobs go by Snakemake's job id."""

    def __init__(self) -> None:
        super().__init__()
        self.started: set[int] = set()
        """The jobs that have been handed to an executor, and have not failed since."""
        self.errors: dict[int, str] = {}
        """What the executor said of a job's last failure, such as the reason for which Slurm refused it."""
        snakemake_logger().addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        if fields.get("event") == LogEvent.JOB_STARTED:
            self.started.update(fields["jobs"])
        elif fields.get("event") == LogEvent.JOB_ERROR:
            self.started.discard(fields["jobid"])
            self.errors[fields["jobid"]] = " ".join(_before_details(fields.get("rule_msg") or "").split())


def _before_details(message: str) -> str:
    return re.split(r"\n\s+sbatch call:|For further error details", message)[0]


class ScreenFilter(logging.Filter):
    """Keeps Snakemake's progress messages and lists of files off the screen. Its log file still gets everything."""

    def __init__(self, workflow: Any, on_nothing_to_do: Callable[[], None]) -> None:
        super().__init__()
        self._is_dry_run = workflow.output_settings.dryrun
        self._on_nothing_to_do = on_nothing_to_do
        self.on_cluster = False
        self.we_report_failures = False
        for handler in snakemake_logger().handlers:
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        message, event = str(record.msg), getattr(record, "event", None)
        if message == nothing_to_do_message():
            if not self._is_dry_run:
                self._on_nothing_to_do()
            return True
        if message.startswith("Missing metadata for file"):
            return False  # Our profile keeps none: it takes time, and digests say what is out of date.
        if self._is_dry_run:
            _shorten(record)
            return bool(event != LogEvent.WORKFLOW_STARTED)
        if event == LogEvent.JOB_ERROR and self.on_cluster:
            _shorten(record)  # It names the cluster's job id and log.
            return True
        about_a_failed_job = event == LogEvent.JOB_ERROR or getattr(record, "exception", "") == "RuleException"
        if self.we_report_failures and (about_a_failed_job or message.startswith(_FAILURE_NOTICES)):
            return False
        return record.levelno > logging.INFO


def _shorten(record: logging.LogRecord) -> None:
    for key in ("input", "output"):
        files = getattr(record, key, ())
        if len(files) > _FILES_SHOWN:
            setattr(record, key, [*files[:_FILES_SHOWN], f"and {len(files) - _FILES_SHOWN} more"])
    if reason := getattr(record, "reason", ""):
        record.reason = "; ".join(part.partition(":")[0] for part in reason.split("; "))
