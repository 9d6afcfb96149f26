"""Where everything lies under `results/`."""

import re
from dataclasses import dataclass
from pathlib import Path


def safe_name(text: str) -> str:
    """The text as the name of a model or a dataset, which becomes part of a path. It may be empty."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("._-")[:100]


@dataclass(frozen=True)
class ResultPaths:
    root: Path

    @classmethod
    def named_by(cls, path: Path) -> "ResultPaths":
        """`path` is a results folder, or a config file whose results are meant."""
        from evalmake.config.settings import results_folder
        from evalmake.config.yaml_file import read_yaml  # Jobs need no YAML parser.

        return cls(results_folder(read_yaml(path)) if path.is_file() else path)

    def predictions(self, model: str, dataset: str, shard: int) -> Path:
        return self.root / f"predictions/{model}/{dataset}_{shard}.jsonl"

    def all_predictions(self, model: str, dataset: str, shards: int) -> list[Path]:
        return [self.predictions(model, dataset, shard) for shard in range(shards)]

    def status(self, model: str, dataset: str, shard: int) -> Path:
        return self.root / f"infer_status/{model}/{dataset}_{shard}.json"

    def scores(self, model: str, dataset: str) -> Path:
        return self.root / f"scores/{model}/{dataset}.jsonl"

    def metrics(self, model: str, dataset: str) -> Path:
        return self.root / f"metrics/{model}/{dataset}.json"

    def log(self, job: str) -> Path:
        return self.root / f"logs/{job}.log"

    @property
    def summaries(self) -> list[Path]:
        tables = ("summary.csv", "summary.md", "summary.json", "subsets.csv", "usage.csv", "comparisons.csv")
        return [self.root / name for name in (*tables, "subset_comparisons.csv", "confusion.csv", "report.html")]

    @property
    def summary(self) -> Path:
        return self.root / "summary.json"

    @property
    def disagreements(self) -> Path:
        return self.root / "disagreements.csv"

    @property
    def work(self) -> Path:
        """The files that the stages pass to each other."""
        return self.root / ".work"

    def samples(self, dataset: str) -> Path:
        return self.work / f"samples/{dataset}.jsonl"

    def prepared(self, dataset: str) -> Path:
        return self.work / f"samples/{dataset}.json"

    def labelled_replies(self, key: str) -> Path:
        """Hashes of the replies that a column of labels was first used with."""
        return self.work / f"labelled/{key}.json"

    @property
    def watched(self) -> Path:
        return self.work / "watched"

    @property
    def summarized(self) -> Path:
        """Holds a digest of the results that the summaries were made from."""
        return self.work / "summarized.json"


@dataclass(frozen=True)
class RunPaths:
    """One run's own files. A new run removes the folders of earlier runs, which tells their jobs to stop."""

    root: Path

    @property
    def plan(self) -> Path:
        return self.root / "plan.pickle"

    @property
    def state(self) -> Path:
        """Written by the main process: which inference jobs are unfinished."""
        return self.root / "state.json"

    @property
    def shards(self) -> Path:
        """Each model, dataset and shard of the run's config."""
        return self.root / "shards.json"

    @property
    def stop(self) -> Path:
        """Exists once the user has interrupted the run."""
        return self.root / "stop"

    @property
    def done(self) -> Path:
        return self.root / "done"

    def done_marker(self, job: str, dataset: str) -> Path:
        return self.done / f"{job}@{dataset}"

    def order(self, dataset: str) -> Path:
        """The order in which a dataset with `until` is asked."""
        return self.root / f"until/{dataset}.json"

    def demand(self, model: str, dataset: str) -> Path:
        return self.root / f"until/demand/{model}@{dataset}.json"

    def mailbox(self, model: str, dataset: str) -> Path:
        return self.root / f"until/mailbox/{model}@{dataset}"

    def heartbeat(self, job: str) -> Path:
        return self.root / f"heartbeats/{job}.json"

    def given_up(self, job: str) -> Path:
        return self.root / f"given_up/{job}.json"
