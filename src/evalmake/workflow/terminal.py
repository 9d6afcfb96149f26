"""Progress while a run lasts, and its scores when it ends."""

import os
import shutil
import sys
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from datetime import timedelta

from evalmake.config.variants import split_dataset
from evalmake.errors import UserError
from evalmake.files import read_json
from evalmake.models.base import Activity
from evalmake.plan.paths import ResultPaths
from evalmake.plan.plan import Plan
from evalmake.progress.heartbeat import Heartbeat
from evalmake.report.matrix import Matrix
from evalmake.report.origin import dates
from evalmake.report.summary import Summary
from evalmake.terminal_text import printable

_RATE_SECONDS = 20
_DATASETS_SHOWN = 4
_PIPE_WIDTH = 120
_READING_SECONDS = 15

Line = tuple[str, int, int, str]
"""A label, completed, total and remarks."""


class Bars:
    """The live display. rich is imported only where there is a terminal to draw on."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._live.start()

    def say(self, text: str) -> None:
        self._live.console.print(text, soft_wrap=True)

    def draw(self, lines: list[Line]) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        table = Table.grid(padding=(0, 2))
        for justify in ("left", "left", "right", "left"):
            table.add_column(justify=justify, no_wrap=justify == "right")
        if len(lines) > self._live.console.height - 2:
            lines = [line for line in lines if not line[0].startswith(" ")]
        for label, completed, total, remarks in lines:
            table.add_row(label, ProgressBar(total, completed, width=20), f"{completed}/{total}", printable(remarks))
        self._live.update(table, refresh=True)

    def close(self) -> None:
        self._live.stop()


class Progress:
    """Live bars on a terminal; elsewhere plain lines every `log_interval`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._heartbeats: dict[str, dict[str, Heartbeat]] = defaultdict(dict)
        self._history: dict[str, deque[tuple[float, int]]] = defaultdict(deque)
        self._reported: set[tuple[str, str]] = set()
        self._shown = time.monotonic()
        self._bars = Bars() if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else None
        if models := list(dict.fromkeys(job.model for job in plan.jobs.values())):
            datasets = {split_dataset(dataset)[0] for job in plan.jobs.values() for dataset in job.datasets}
            self.say(f"Running {_count(len(models), 'model')} on {_count(len(datasets), 'dataset')}.")

    def say(self, text: str) -> None:
        if self._bars:
            self._bars.say(printable(text))
        else:
            print(printable(text), file=sys.stderr, flush=True)

    def update(self, name: str, heartbeat: Heartbeat, quiet: bool) -> None:
        """Take in a job's heartbeat, and report each new kind of failure at once."""
        model = self._plan.jobs[name].model
        self._heartbeats[model][name] = heartbeat
        for dataset, status in heartbeat.statuses.items():
            if status.status == "fail" and not quiet and (model, status.error) not in self._reported:
                self._reported.add((model, status.error))
                self.say(f"{model}/{dataset} failed: {status.error}\n  Log: {self._plan.results.log(name)}")

    def show(self) -> None:
        if time.monotonic() - self._shown < (0.25 if self._bars else self._plan.config.watch.log_interval):
            return
        self._shown = time.monotonic()
        lines = [line for model in self._heartbeats for line in self._lines(model)]
        if self._bars:
            self._bars.draw(lines)
            return
        for label, completed, total, remarks in lines:
            self.say(f"{label}: {completed}/{total}{', ' if remarks else ''}{remarks}")

    def _lines(self, model: str) -> Iterator[Line]:
        """A line for the model, then one for each dataset under way."""
        beats = self._heartbeats[model].values()
        completed, total, failed = Counter[str](), Counter[str](), Counter[str]()
        running = {}
        for heartbeat in beats:
            for dataset, status in heartbeat.statuses.items():
                completed[dataset] += status.completed
                total[dataset] += status.total
                failed[dataset] += status.failed
                if status.status == "running":
                    running[dataset] = True
        remarks = []
        rate = self._rate(model, completed.total() - sum(beat.activity.reused for beat in beats))
        if rate and running:
            left = timedelta(seconds=round((total.total() - completed.total()) / rate))
            remarks += [f"{rate:.1f}/s", f"{left} left"]
        remarks += [f"{sum(beat.activity.retries for beat in beats)} retries", f"{failed.total()} errors"]
        remarks += [beat.activity.note for beat in beats if beat.activity.note and not beat.ended][:1]
        yield model, completed.total(), total.total(), ", ".join(remarks)
        for dataset in list(running)[:_DATASETS_SHOWN]:
            errors = f"{failed[dataset]} errors" if failed[dataset] else ""
            yield f"  {dataset}", completed[dataset], total[dataset], errors

    def _rate(self, model: str, asked: int) -> float:
        history, now = self._history[model], time.monotonic()
        if not history:
            starts = [status.started for beat in self._heartbeats[model].values() for status in beat.statuses.values()]
            history.append((now - max(0, time.time() - min(filter(None, starts), default=time.time())), 0))
        history.append((now, asked))
        while len(history) > 2 and now - history[1][0] > _RATE_SECONDS:
            history.popleft()
        return max(0, asked - history[0][1]) / max(now - history[0][0], 0.1)

    def close(self) -> None:
        if self._bars:
            self._bars.close()
        for model, heartbeats in self._heartbeats.items():
            activities = [heartbeat.activity for heartbeat in heartbeats.values()]
            self.say(f"{model}: {_reuse_and_retries(activities)}.")


def _reuse_and_retries(activities: list[Activity]) -> str:
    reused = sum(activity.reused for activity in activities)
    text = f"reused {_count(reused, 'stored reply', 'stored replies')}"
    if days := dates(day * 86400 for activity in activities for day in activity.reused_days):
        text += f" from {days}"
    if retries := sum(activity.retries for activity in activities):
        text += f", retried {retries} times"
    if unused := sum(activity.unused_tokens for activity in activities):
        text += f", {unused} tokens in unused replies"
    return text


def _count(number: int, one: str, many: str = "") -> str:
    return f"{number} {one if number == 1 else many or one + 's'}"


def print_notices(notices: list[str]) -> None:
    """On a terminal, the user gets time to stop the run before it spends."""
    for notice in notices:
        print(printable(notice), file=sys.stderr, flush=True)
    if notices and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        print(f"The run goes on in {_READING_SECONDS} s. Press Ctrl-C to stop it.", file=sys.stderr, flush=True)
        try:
            time.sleep(_READING_SECONDS)
        except KeyboardInterrupt:
            raise UserError("stopped. Nothing was spent.") from None


def _reply_dates(summary: Summary) -> list[str]:
    times: dict[str, list[int]] = defaultdict(list)
    for entry in summary.entries:
        for spent in entry.spending:
            if period := spent.meter.period:
                times[spent.judge or entry.model] += [period.first, period.last]
    models_by_dates = defaultdict(list)
    for model, its_times in times.items():
        models_by_dates[dates(its_times)].append(model)
    return [f"The replies of {', '.join(models)} are from {days}." for days, models in models_by_dates.items()]


def _costs(summary: Summary) -> list[str]:
    costs = [spent.cost for entry in summary.entries for spent in entry.spending if spent.cost is not None]
    if not costs:
        return []
    return [
        f"Cost of these scores, with each dataset's replies counted in full: {sum(costs):.4g}.",
        f"Spent on these models over all runs, with replies that these scores do not use: {summary.spent:.4g}.",
    ]


def print_table(results: ResultPaths) -> None:
    """The end of a run: the matrix of scores, and the notes below it."""
    if not (summary := read_json(results.summary, Summary)):
        return
    matrix = Matrix(summary, results)
    is_terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if is_terminal else _PIPE_WIDTH
    lines = matrix.lines(width, may_split=is_terminal)
    notes = [*matrix.notes(), *_reply_dates(summary), *_costs(summary), *matrix.errors()]
    notes += [f"{each.dataset}: {each.text} {each.savings}".strip() for each in summary.decisions]
    if incomplete := sum(bool(entry.error) for entry in summary.entries):
        notes.append(f"{incomplete} incomplete. Every reply so far is stored: fix the cause and run again.")
    notes.append(f"Results are in {results.root}/. Open report.html there.")
    print(printable("\n".join([*lines, *notes])), flush=True)
