"""Where everything lies under `results/`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ResultPaths:
    root: Path

    def predictions(self, model: str, dataset: str, shard: int) -> Path:
        return self.root / f"predictions/{model}/{dataset}_{shard}.jsonl"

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
        return [self.root / name for name in (*tables, "report.html")]

    @property
    def summary(self) -> Path:
        return self.root / "summary.json"

    @property
    def work(self) -> Path:
        """What the stages hand one another."""
        return self.root / ".work"

    def samples(self, dataset: str) -> Path:
        return self.work / f"samples/{dataset}.jsonl"

    def prepared(self, dataset: str) -> Path:
        return self.work / f"samples/{dataset}.json"

    @property
    def watched(self) -> Path:
        return self.work / "watched"

    @property
    def summarized(self) -> Path:
        """Names what the summaries were made from."""
        return self.work / "summarized.json"


@dataclass(frozen=True)
class RunPaths:
    """One run's own files. A new run removes its forerunners' folders, which tells their jobs to end."""

    root: Path

    @property
    def plan(self) -> Path:
        return self.root / "plan.pickle"

    @property
    def queue(self) -> Path:
        """The main process's word on which inference jobs are still to come."""
        return self.root / "queue.json"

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

    def heartbeat(self, job: str) -> Path:
        return self.root / f"heartbeats/{job}.json"

    def given_up(self, job: str) -> Path:
        return self.root / f"given_up/{job}.json"
