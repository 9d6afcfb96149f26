"""Show whether a run is going on, has died or has ended, and how far each model has come on each dataset."""

import socket
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

from evalmake.config.variants import model_label, split_dataset
from evalmake.errors import UserError
from evalmake.files import read_json
from evalmake.liveness import beats_within
from evalmake.plan.paths import ResultPaths, RunPaths
from evalmake.progress.heartbeat import RunState
from evalmake.progress.metrics import DatasetResult
from evalmake.progress.status import Status
from evalmake.terminal_text import aligned


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("results", type=Path, nargs="?", default=Path("results"), help="a results folder or a config")
    parser.add_argument(
        "--wait", type=float, default=5, metavar="SECONDS", help="for a sign of life from another machine"
    )
    options = parser.parse_args(words)
    results = ResultPaths.named_by(options.results)
    run = RunPaths(max(results.work.glob("runs/*"), default=results.work))
    if not (state := read_json(run.state, RunState)):
        raise UserError(f"No run has started in {results.root}.")

    where = f"process {state.driver.pid} on {state.driver.host}"
    running = not state.outcome and _alive(run, state, options.wait)
    if state.outcome:
        label = state.outcome
    elif running:
        label = f"running, as {where}"
    else:
        label = f"dead: {where} gives no sign of life. Jobs on other nodes may go on; a new run takes over from them"
    print(f"Run {run.root.name}: {label}.\n")

    shards = defaultdict(list)
    for model, dataset, shard in read_json(run.shards, list[tuple[str, str, int]]) or ():
        shards[model, dataset].append(read_json(results.status(model, dataset, shard), Status))
    rows = [_table_row(results, model, dataset, statuses, running) for (model, dataset), statuses in shards.items()]
    print("\n".join(aligned([["model", "dataset", "status", "completed", "error"], *rows])))


def _table_row(results: ResultPaths, model: str, dataset: str, shards: list[Status | None], running: bool) -> list[str]:
    """`shards` holds None for a shard that has not started."""
    started = [status for status in shards if status]
    errors = [status.error for status in started if status.error]
    label = _combined_state({status.status if status else "pending" for status in shards})
    if label == "running" and not running:
        label = "stopped"
    if label == "done" and (result := read_json(results.metrics(model, dataset), DatasetResult)):
        label = "fail" if result.error else "scored"
        if result.error:
            errors.insert(0, result.error)
    completed = f"{sum(status.completed for status in started)}/{sum(status.total for status in started)}"
    error = errors[0].partition("\n")[0] if errors else ""
    name, variant = split_dataset(dataset)
    return [model_label(model, variant), name, label, completed if started else "", error]


def _combined_state(shard_states: set[str]) -> str:
    if "fail" in shard_states:
        return "fail"
    return shard_states.pop() if len(shard_states) == 1 else "running"


def _alive(run: RunPaths, state: RunState, wait: float) -> bool:
    """For a run on another machine, wait for its heartbeat to change. Its clock may differ from ours."""
    if state.driver.host == socket.gethostname():
        return not state.driver.known_dead()
    return beats_within(wait, lambda: read_json(run.state, RunState))
