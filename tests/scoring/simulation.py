"""Made-up datasets and models whose true score is known, put through the real sampling, request and scoring code.

`python tests/scoring/simulation.py 4000` prints the figures in docs/validation.md.
"""

import asyncio
import json
import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from evalmake.data.samples import render_samples
from evalmake.methods.generate import ask
from evalmake.plan.parse import parse_config
from evalmake.plan.requests import is_greedy, request_maker
from evalmake.records import Reply
from evalmake.scoring.aggregate import MetricAggregator
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.store.journals import key_of


class Trial(NamedTuple):
    error: float
    covered: bool
    width: float
    kinds: list[str]


def random_rows(rng):
    """Subsets of very unequal size and difficulty. A row's `chance` is that of a right answer."""
    rows = []
    duplicated, cluster_size = rng.choice([0, 0, 0.3, 0.8]), rng.choice([1, 1, 5])
    for subset in range(rng.choice([1, 2, 5, 12, 30])):
        size = rng.choice([4, 10, 25]) if subset else rng.choice([40, 150, 400])
        level = rng.uniform(0.02, 0.98)
        for place in range(size):
            if place % cluster_size == 0:
                chance = rng.betavariate(2 * level, 2 * (1 - level))
            row = {"question": f"{subset}.{place}", "topic": subset, "chance": chance}
            row["passage"] = f"{subset}.{place // cluster_size}"
            rows.append(rng.choice(rows[-place:]) if place and rng.random() < duplicated else row)
    return rows, duplicated > 0, cluster_size > 1


def true_score(rows, average):
    subsets = defaultdict(list)
    for row in rows:
        subsets[row["topic"] if average == "macro" else ""].append(row["chance"])
    return fmean(map(fmean, subsets.values()))


async def headline(folder, rows, keys, rng):
    """The first metric of a model that, like the store, gives one reply for each distinct request."""
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    dataset = {"path": "rows.jsonl", "prompt": "{{ question }}", "target": "yes", "subset": "{{ topic }}", **keys}
    models = {"m": {"base_url": "http://127.0.0.1:1/v1", "model": "m"}}
    config = parse_config({"models": models, "datasets": {"d": dataset}}, folder)
    task, backend = config.datasets["d"], config.models["m"]
    greedy = is_greedy(backend, "d", task)
    chances, replies = {row["question"]: row["chance"] for row in rows}, {}

    async def model(request):
        key = request.text if greedy else key_of(request)
        return replies.setdefault(key, Reply(text="yes" if rng.random() < chances[request.text] else "no"))

    card, request_for = ScorerSet(task, config.scorers["d"], greedy), request_maker(backend, "d", task)
    tally = MetricAggregator(card, len(rows))
    for sample in render_samples(task):
        for repeat in range(task.repeats):
            prediction = await ask(task, sample, request_for(sample, repeat), model)
            tally.take(await card.row(sample, prediction, None))
    return tally.finish()[0][0]


async def trial(folder, seed):
    rng = random.Random(seed)
    rows, duplicated, clustered = random_rows(rng)
    keys = {
        "limit": rng.choice([3, 8, 20, 35, 60, 150, None]),
        "average": rng.choice(["micro", "macro"]),
        "repeats": rng.choice([1, 1, 4]),
        "params": {"temperature": rng.choice([0, 1])},
        "cluster": "{{ passage }}" if clustered else None,
        "seed": seed,
    }
    metric, truth = await headline(folder, rows, keys, rng), true_score(rows, keys["average"])
    limit, sampled = keys["limit"] or len(rows), keys["params"]["temperature"] > 0
    kinds = {
        "All": True,
        f"`average: {keys['average']}`": True,
        "No limit": limit >= len(rows),
        "A limit": limit < len(rows),
        "A limit below the number of subsets": limit <= rows[-1]["topic"],
        "Duplicates, sampled": duplicated and sampled,
        "Duplicates, greedy": duplicated and not sampled,
        "Repeats, sampled": keys["repeats"] > 1 and sampled,
        "Repeats, greedy": keys["repeats"] > 1 and not sampled,
        "Clusters": clustered,
    }
    covered = metric.ci_low <= truth <= metric.ci_high
    return Trial(metric.value - truth, covered, metric.ci_high - metric.ci_low, [k for k, v in kinds.items() if v])


async def simulate(folder, count):
    return [await trial(folder, seed) for seed in range(count)]


def bias(errors):
    """The mean error, and its standard error."""
    return fmean(errors), stdev(errors) / len(errors) ** 0.5


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trials = asyncio.run(simulate(Path(folder), int(sys.argv[1])))
    for kind in sorted({kind for each in trials for kind in each.kinds}):
        among = [each for each in trials if kind in each.kinds]
        mean, stderr = bias([each.error for each in among])
        covered, width = fmean(each.covered for each in among), fmean(each.width for each in among)
        print(f"| {kind} | {len(among):,} | {mean:+.4f} ± {stderr:.4f} | {covered:.1%} | {width:.2f} |")
