"""Show whether a run is going on, has died or has ended, and how far each model has come on each dataset."""

import socket
import time
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

from evalmake.config.settings import results_folder
from evalmake.config.yaml_file import read_yaml
from evalmake.errors import UserError
from evalmake.files import read_json
from evalmake.plan.paths import ResultPaths, RunPaths
from evalmake.progress.heartbeat import Queue
from evalmake.progress.metrics import DatasetResult
from evalmake.progress.status import Status
from evalmake.terminal_text import aligned


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("results", type=Path, nargs="?", default=Path("results"), help="a results folder or a config")
    parser.add_argument(
        "--wait", type=float, default=5, metavar="SECONDS", help="for a sign of life from another machine"
    )
    options = parser.parse_args(words)
    root = options.results
    results = ResultPaths(results_folder(read_yaml(root)) if root.is_file() else root)
    run = RunPaths(max(results.work.glob("runs/*"), default=results.work))
    if not (queue := read_json(run.queue, Queue)):
        raise UserError(f"No run has started in {results.root}.")

    where = f"process {queue.driver.pid} on {queue.driver.host}"
    if queue.outcome:
        state = queue.outcome
    elif _alive(run, queue, options.wait):
        state = f"running, as {where}"
    else:
        state = f"dead: {where} gives no sign of life. Jobs on other nodes may go on; a new run takes over from them"
    print(f"Run {run.root.name}: {state}.\n")

    rows = [["model", "dataset", "status", "completed", "error"]]
    shards = defaultdict(list)
    for model, dataset, shard in read_json(run.shards, list[tuple[str, str, int]]) or ():
        shards[model, dataset].append(read_json(results.status(model, dataset, shard), Status))
    for (model, dataset), found in shards.items():
        statuses = list(filter(None, found))
        states = {status.status if status else "pending" for status in found}
        word: str = "fail" if "fail" in states else states.pop() if len(states) == 1 else "running"
        result = read_json(results.metrics(model, dataset), DatasetResult) if word == "done" else None
        word = word if not result else "fail" if result.error else "scored"
        word = "stopped" if word == "running" and not state.startswith("running") else word
        completed = f"{sum(status.completed for status in statuses)}/{sum(status.total for status in statuses)}"
        error = next((each.error for each in (result, *statuses) if each and each.error), "").partition("\n")[0]
        rows.append([model, dataset, word, completed if statuses else "", error])
    print("\n".join(aligned(rows)))


def _alive(run: RunPaths, queue: Queue, wait: float) -> bool:
    """On another machine, only a change in the beat tells: its clock may differ from ours."""
    if queue.driver.host == socket.gethostname():
        return not queue.driver.known_dead()
    deadline = time.monotonic() + wait
    while time.monotonic() < deadline:
        if read_json(run.queue, Queue) != queue:
            return True
        time.sleep(0.1)
    return False
