"""Send a run's scores and provenance to a tracker, as one tracked run for each model. No sample is sent.

The tracker's own variables say where to: MLFLOW_TRACKING_URI, or WANDB_API_KEY and WANDB_MODE.
"""

import re
from argparse import ArgumentParser
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from evalmake.errors import UserError
from evalmake.report.summary import Summary, read_summary
from evalmake.report.withheld import shareable_provenance


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("tracker", choices=["mlflow", "wandb"])
    parser.add_argument("results", type=Path, nargs="?", default=Path("results"))
    parser.add_argument("--project", default="evalmake", help="MLflow's experiment, or the project in Weights & Biases")
    options = parser.parse_args(words)
    summary = read_summary(options.results)
    if not find_spec(options.tracker):
        raise UserError(f"{options.tracker} is not installed. Install evalmake's `{options.tracker}` extra.")
    send = _to_mlflow if options.tracker == "mlflow" else _to_wandb
    for model in summary.models:
        send(options.project, model, summary.run, _metric_values(summary, model), _provenance(summary, model))
        print(f"Sent {model}.")


def _metric_values(summary: Summary, model: str) -> dict[str, float]:
    """The model's scores, under names that trackers accept, such as `gsm8k/pass_at_4_stderr`."""
    metrics = [(entry.dataset, metric) for entry in summary.entries if entry.model == model for metric in entry.metrics]
    metrics += [(group.name, group.metric) for group in summary.groups if group.model == model]
    values = {}
    for dataset, metric in metrics:
        if metric.value is None:
            continue
        name = re.sub(r"[^\w./-]", "_", f"{dataset}/{metric.metric.replace('@', '_at_')}")
        values[name] = metric.value
        for field in ("stderr", "ci_low", "ci_high", "n"):
            if getattr(metric, field) is not None:
                values[f"{name}_{field}"] = getattr(metric, field)
    return values


def _provenance(summary: Summary, model: str) -> dict[str, Any]:
    """Each dataset's settings and status. An error's text is left out, because it may quote a sample."""
    return {
        entry.dataset: {
            **shareable_provenance(entry),
            "status": "incomplete" if entry.error else "done",
            "spending": msgspec.to_builtins(entry.spending),
        }
        for entry in summary.entries
        if entry.model == model
    }


def _to_mlflow(project: str, model: str, run: str, values: dict[str, float], provenance: dict[str, Any]) -> None:
    import mlflow

    mlflow.set_experiment(project)
    with mlflow.start_run(run_name=model, tags={"evalmake.run": run}):
        mlflow.log_metrics(values)
        mlflow.log_params(
            {f"{name}/{key}": each.get(key) for name, each in provenance.items() for key in ("data_hash", "evalmake")}
        )
        mlflow.log_dict(provenance, "provenance.json")


def _to_wandb(project: str, model: str, run: str, values: dict[str, float], provenance: dict[str, Any]) -> None:
    import wandb

    settings = wandb.Settings(x_disable_stats=True, x_disable_meta=True, disable_git=True, console="off")
    with wandb.init(project=project, name=model, group=run, config=provenance, settings=settings) as tracked:
        tracked.log(values)
