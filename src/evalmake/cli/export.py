"""Send a run's scores and provenance to a tracker, as one tracked run for each model or variant.

A checkpoint series is one tracked run, with its scores at each step. No sample is sent.
The tracker's own variables say where to: MLFLOW_TRACKING_URI, or WANDB_API_KEY and WANDB_MODE.
"""

import re
from argparse import ArgumentParser
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from evalmake.config.variants import model_label
from evalmake.errors import UserError
from evalmake.report.summary import Summary, SummaryEntry, read_summary
from evalmake.report.withheld import shareable

ValuesByStep = dict[int | None, dict[str, float]]
"""A model that is not in a series has the one step None."""


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("tracker", choices=["mlflow", "wandb"])
    parser.add_argument("results", type=Path, nargs="?", default=Path("results"))
    parser.add_argument("--project", default="evalmake", help="MLflow's experiment, or the project in Weights & Biases")
    options = parser.parse_args(words)
    summary = read_summary(options.results)
    if not find_spec(options.tracker):
        raise UserError(f"{options.tracker} is not installed. Install evalmake's `{options.tracker}` extra.")
    send = _to_mlflow if options.tracker == "mlflow" else _to_wandb
    for name, entries in _tracked_runs(summary).items():
        labels_by_step = {entry.step: entry.label for entry in entries}
        values = {step: _metric_values(summary, label) for step, label in labels_by_step.items()}
        send(options.project, name, summary.run, values, _provenance(entries))
        print(f"Sent {name}.")


def _tracked_runs(summary: Summary) -> dict[str, list[SummaryEntry]]:
    """The entries of each tracked run, by its name. A series' checkpoints come in the order of their steps."""
    runs = defaultdict(list)
    for entry in summary.entries:
        runs[model_label(entry.series or entry.model, entry.variant)].append(entry)
    return runs


def _metric_values(summary: Summary, label: str) -> dict[str, float]:
    """The model's scores, under names that trackers accept, such as `gsm8k/pass_at_4_stderr`."""
    metrics = [(entry.dataset, metric) for entry in summary.entries if entry.label == label for metric in entry.metrics]
    metrics += [(group.name, group.metric) for group in summary.groups if group.label == label]
    values = {}
    for dataset, metric in metrics:
        if metric.value is None:
            continue
        spelt_out = metric.metric.replace("@", "_at_").replace("^", "_hat_")
        name = re.sub(r"[^\w./-]", "_", f"{dataset}/{spelt_out}")
        values[name] = metric.value
        for field in ("stderr", "ci_low", "ci_high", "n"):
            if getattr(metric, field) is not None:
                values[f"{name}_{field}"] = getattr(metric, field)
    return values


def _provenance(entries: list[SummaryEntry]) -> dict[str, Any]:
    """Each dataset's settings and status. An error's text is left out, because it may quote a sample."""
    return {
        f"{entry.model}/{entry.dataset}" if entry.series else entry.dataset: {
            **entry.provenance,
            "status": "incomplete" if entry.error else "done",
            "spending": msgspec.to_builtins(entry.spending),
        }
        for entry in map(shareable, entries)
    }


def _to_mlflow(project: str, model: str, run: str, values: ValuesByStep, provenance: dict[str, Any]) -> None:
    import mlflow

    mlflow.set_experiment(project)
    with mlflow.start_run(run_name=model, tags={"evalmake.run": run}):
        for step, its_values in values.items():
            mlflow.log_metrics(its_values, step=step)
        mlflow.log_params(
            {f"{name}/{key}": each.get(key) for name, each in provenance.items() for key in ("data_hash", "evalmake")}
        )
        mlflow.log_dict(provenance, "provenance.json")


def _to_wandb(project: str, model: str, run: str, values: ValuesByStep, provenance: dict[str, Any]) -> None:
    import wandb

    settings = wandb.Settings(x_disable_stats=True, x_disable_meta=True, disable_git=True, console="off")
    with wandb.init(project=project, name=model, group=run, config=provenance, settings=settings) as tracked:
        for step, its_values in values.items():
            tracked.log(its_values, step=step, commit=True)
