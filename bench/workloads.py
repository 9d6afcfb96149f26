"""The work that every tool is given: datasets of sums, and the provider that answers them."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

from provider import answers_rightly, latency_of

STORY = "A warehouse counts its crates twice a day and writes both totals in a ledger. " * 10


@dataclass(frozen=True)
class Workload:
    datasets: int
    samples: int  # in each dataset
    workers: int
    provider: dict[str, float | str] = field(default_factory=dict)
    seed: int = 0
    rpm: float | None = None  # the limit that the tool is told of

    def sums(self, dataset: int) -> list[tuple[int, int]]:
        rng = random.Random(f"{self.seed}/{dataset}")
        start = 1000 + dataset * self.samples
        return [(start + i, rng.randrange(1000, 9000)) for i in range(self.samples)]

    def every_sum(self) -> list[tuple[int, int]]:
        return [pair for dataset in range(self.datasets) for pair in self.sums(dataset)]

    def write(self, folder: Path) -> dict[str, Path]:
        folder.mkdir(parents=True, exist_ok=True)
        files = {f"sums{d:03}": folder / f"sums{d:03}.jsonl" for d in range(self.datasets)}
        for dataset, path in enumerate(files.values()):
            rows = ({"question": f"{STORY}What is {a} + {b}?", "answer": str(a + b)} for a, b in self.sums(dataset))
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return files

    def accuracy(self) -> float:
        sums = self.every_sum()
        return sum(answers_rightly(a, b) for a, b in sums) / len(sums)

    def floor(self) -> float:
        """Seconds that no client can beat: the provider's own time at full concurrency or rate."""
        median, spread = (float(self.provider.get(key, 0)) for key in ("latency", "spread"))
        waits = [latency_of(a, b, median, spread) for a, b in self.every_sum()]
        lanes = min(self.workers, int(self.provider.get("capacity") or self.workers))
        rps = float(self.provider.get("rps", 0))
        return max(sum(waits) / lanes, max(waits), len(waits) / rps - 1 if rps else 0)


WORKLOADS = {
    "tiny": Workload(1, 20, 8),
    "suite": Workload(57, 100, 128, {"latency": 0.2, "spread": 0.8}),
    "flood": Workload(4, 5000, 512, {"latency": 0.1}),
    "throttled": Workload(4, 500, 128, {"latency": 0.1, "rps": 100}),
    "flaky": Workload(4, 500, 64, {"latency": 0.1, "faults": 0.1}),
}
