"""Made-up judges with known errors, put through the real code that grades, reads labels and corrects the score.

`python tests/scoring/judge_simulation.py 300` prints the table in docs/validation.md.
"""

import asyncio
import json
import random
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from evalmake.data.samples import render_samples
from evalmake.files import writing_lines
from evalmake.plan.parse import parse_config
from evalmake.plan.plan import make_plan
from evalmake.records import Prediction, Reply
from evalmake.report.judge_labels import with_label_metrics
from evalmake.scoring.aggregate import MetricAggregator


class Case(NamedTuple):
    shares: list[float]
    """The true share of each grade: wrong and right, or the ratings from 1."""
    confusion: list[list[float]]
    """For each true grade, the chance of each verdict."""
    labels: int
    rows: int = 200
    cluster_size: int = 1
    """The rows of a cluster have one true grade and one verdict."""

    @property
    def grades(self):
        return [0, 1] if len(self.shares) == 2 else list(range(1, len(self.shares) + 1))

    @property
    def true_score(self):
        return float(np.dot(self.shares, self.grades))

    @property
    def true_kappa(self):
        joint = np.array(self.shares)[:, None] * self.confusion
        distances = np.subtract.outer(self.grades, self.grades) ** 2
        return 1 - (joint * distances).sum() / (np.outer(joint.sum(1), joint.sum(0)) * distances).sum()


LENIENT = [[0.5, 0.5], [0.02, 0.98]]
GENEROUS = [[0.2, 0.5, 0.2, 0, 0.1], [0, 0.2, 0.6, 0.2, 0], [0, 0, 0.3, 0.6, 0.1], [0, 0, 0, 0.4, 0.6], [0, 0, 0, 0, 1]]
CASES = {
    "Passes half of the wrong replies, 10 labels": Case([0.4, 0.6], LENIENT, 10),
    "Passes half of the wrong replies, 30 labels": Case([0.4, 0.6], LENIENT, 30),
    "Passes half of the wrong replies, 100 labels": Case([0.4, 0.6], LENIENT, 100),
    "The same, 60 labels, clusters of five": Case([0.4, 0.6], LENIENT, 60, cluster_size=5),
    "Fails a fifth of the right replies, 20 labels": Case([0.1, 0.9], [[0.95, 0.05], [0.2, 0.8]], 20),
    "Wrong on 5% of the replies, 50 labels": Case([0.3, 0.7], [[0.95, 0.05], [0.05, 0.95]], 50),
    "Rates too high, from 1 to 5, 20 labels": Case([0.15, 0.2, 0.3, 0.25, 0.1], GENEROUS, 20),
}


class ScriptedJudge:
    """The scoring context of one row."""

    model = "m"
    dataset = "d"

    def __init__(self, verdict):
        self.verdict = verdict

    async def judge(self, name, request, charged=True):
        return Reply(text=f"Verdict: [[{self.verdict}]]")


def random_rows(case, rng):
    labelled = set(rng.sample(range(case.rows), case.labels))
    rows = []
    for number in range(case.rows):
        if number % case.cluster_size == 0:
            [true] = rng.choices(range(len(case.shares)), case.shares)
            [verdict] = rng.choices(case.grades, case.confusion[true])
        label = case.grades[true] if number in labelled else None
        rows.append({"question": number, "passage": number // case.cluster_size, "verdict": verdict, "human": label})
    return rows


async def trial(folder, case, rng):
    """The judge's own score, the corrected one, the agreement and, if there is one, kappa."""
    rows = random_rows(case, rng)
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    is_rating = len(case.shares) > 2
    scorer = {"name": "judge", "model": "m", "rubric": "Grade it.", "labels": "human"}
    if is_rating:
        scorer |= {"mode": "rating", "scale": [1, 5]}
    dataset = {"path": "rows.jsonl", "prompt": "{{ question }}", "cluster": "{{ passage }}", "scorer": scorer}
    models = {"m": {"base_url": "http://127.0.0.1:1/v1", "model": "m"}}
    plan = make_plan(parse_config({"models": models, "datasets": {"d": dataset}}, folder))
    scorers = plan.config.scorer_set("m", "d")
    aggregator = MetricAggregator(scorers, len(rows))
    with writing_lines(plan.results.scores("m", "d")) as writer:
        for sample in render_samples(scorers.task, with_rows=True):
            prediction = Prediction(id=sample.id, repeat=0, prompt=sample.messages, response="A reply.", outcome="ok")
            verdict = sample.row["verdict"] if is_rating else ["incorrect", "correct"][sample.row["verdict"]]
            row = await scorers.row(sample, prediction, ScriptedJudge(verdict))
            writer.write(row)
            aggregator.take(row)
    return with_label_metrics(plan, "m", "d", aggregator.finish()[0], len(rows))


def simulate(folder, case, count):
    async def trials():
        return [await trial(folder, case, random.Random(f"{case} {seed}")) for seed in range(count)]

    with chdir(folder):
        return asyncio.run(trials())


def coverage(metrics, truth):
    return fmean(metric.ci_low <= truth <= metric.ci_high for metric in metrics)


if __name__ == "__main__":
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            results = simulate(Path(folder), case, int(sys.argv[1]))
        raw, corrected = ([metrics[place] for metrics in results] for place in (0, 1))
        kappas = [metrics[3] for metrics in results if len(metrics) > 3]
        errors = [metric.value - case.true_score for metric in corrected]
        cells = [
            name,
            f"{fmean(metric.value for metric in raw) - case.true_score:+.3f}",
            f"{coverage(raw, case.true_score):.1%}",
            f"{fmean(errors):+.3f} ± {stdev(errors) / len(errors) ** 0.5:.3f}",
            f"{coverage(corrected, case.true_score):.1%}",
            f"{fmean(metric.ci_high - metric.ci_low for metric in corrected):.2f}",
            f"{coverage(kappas, case.true_kappa):.1%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
