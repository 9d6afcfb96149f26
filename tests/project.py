"""A user's folder, with a config that can be run through Snakemake or, more quickly, in this process."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path

import psutil

from evalmake.plan.parse import parse_config
from evalmake.plan.plan import make_plan
from evalmake.stages.in_process import run_in_process

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def descendant(process, word):
    """The process below this one that has the word on its command line, if there is one yet."""
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if word in child.cmdline():
                return child


def read_lines(path):
    with open(path, encoding="utf-8") as file:
        return [json.loads(line) for line in file]


class Project:
    def __init__(self, folder):
        self.folder, self.results = folder, folder / "results"
        self.models, self.datasets = {}, {}
        self.config = {"models": self.models, "datasets": self.datasets}
        self._processes = []

    def write(self, name, rows):
        (self.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    def dataset(self, name, rows, **keys):
        path = self.write(f"{name}.jsonl", rows)
        self.datasets[name] = {"path": path, "prompt": "{{ question }}", "target": "{{ answer }}", **keys}
        return self.datasets[name]

    def sums(self, name="sums", count=8, start=None, **keys):
        """The provider gets three in four of these right."""
        start = 1000 * (len(self.datasets) + 1) if start is None else start
        rows = [{"question": f"What is {start} + {i}?", "answer": start + i} for i in range(count)]
        return self.dataset(name, rows, **{"scorer": "number", **keys})

    def api(self, provider, name="m", **keys):
        self.models[name] = {"base_url": provider.url, "model": name, **keys}
        return self.models[name]

    def replay(self, dataset, responses, name="m"):
        """Responses by row number, or whole rows."""
        rows = [row if isinstance(row, dict) else {"id": i, "response": row} for i, row in enumerate(responses)]
        self.models[name] = {
            "replay": self.write(f"{name}.replay.jsonl", [{"dataset": dataset, **row} for row in rows])
        }

    def save(self):
        (self.folder / "eval.yaml").write_text(json.dumps(self.config))

    def start(self, *arguments, command=("evalmake", "run", "eval.yaml"), **options):
        self.save()
        log = self.folder / f"screen{len(self._processes)}.txt"
        with log.open("w") as screen:
            process = subprocess.Popen(
                [BIN / command[0], *command[1:], *arguments],
                cwd=self.folder,
                stdout=screen,
                stderr=screen,
                start_new_session=True,
                **options,
            )
        process.screen = log.read_text
        self._processes.append(process)
        return process

    def run(self, *arguments, code=0, **options):
        """The whole thing, through Snakemake. Returns what the user saw."""
        process = self.start(*arguments, **options)
        assert process.wait(240) == code, process.screen()
        return process.screen()

    def evalmake(self, *arguments, code=0):
        return self.run(*arguments, command=["evalmake"], code=code)

    def evaluate(self):
        """Without Snakemake. True if every dataset is complete."""
        with chdir(self.folder):
            self.plan = make_plan(parse_config(json.loads(json.dumps(self.config)), self.folder))
            return run_in_process(self.plan)

    def table(self, name="summary.csv"):
        with (self.results / name).open(newline="") as file:
            return list(csv.DictReader(file))

    def row(self, dataset="sums", model="m", metric=None):
        rows = [row for row in self.table() if (row["model"], row["dataset"]) == (model, dataset)]
        return next(row for row in rows if metric in (None, row["metric"]))

    def value(self, *arguments, **keys):
        return float(self.row(*arguments, **keys)["value"])

    def predictions(self, dataset="sums", model="m", shard=0):
        return read_lines(self.results / f"predictions/{model}/{dataset}_{shard}.jsonl")

    def scores(self, dataset="sums", model="m"):
        return read_lines(self.results / f"scores/{model}/{dataset}.jsonl")

    def status(self, dataset="sums", model="m", shard=0):
        with suppress(FileNotFoundError):
            return json.loads((self.results / f"infer_status/{model}/{dataset}_{shard}.json").read_text())
        return {}

    def close(self):
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
