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
from evalmake.report.summary import read_summary
from evalmake.report.withheld import shareable_provenance


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("tracker", choices=["mlflow", "wandb"])
    parser.add_argument("results", type=Path, nargs="?", default=Path("results"))
    parser.add_argument("--project", default="evalmake", help="MLflow's experiment, or the project in Weights & Biases")
    options = parser.parse_args(words)
    summary = read_summary(options.results)
    if not find_spec(options.tracker):
        raise UserError(f"{options.tracker} is not installed. Install evalmake's `{options.tracker}` extra.")
    for model in dict.fromkeys(entry.model for entry in summary.entries):
        entries = [entry for entry in summary.entries if entry.model == model]
        metrics = [(entry.dataset, metric) for entry in entries for metric in entry.metrics]
        metrics += [(group.name, group.metric) for group in summary.groups if group.model == model]
        values: dict[str, float] = {}
        for dataset, metric in metrics:
            if metric.value is not None:
                name = re.sub(r"[^\w./-]", "_", f"{dataset}/{metric.metric.replace('@', '_at_')}")
                extras = {f"{name}_{key}": getattr(metric, key) for key in ("stderr", "ci_low", "ci_high", "n")}
                values |= {name: metric.value} | {key: value for key, value in extras.items() if value is not None}
        provenance = {
            entry.dataset: shareable_provenance(entry)
            # Not the error itself, which may quote a sample.
            | {"status": "incomplete" if entry.error else "done", "spending": msgspec.to_builtins(entry.spending)}
            for entry in entries
        }
        {"mlflow": _to_mlflow, "wandb": _to_wandb}[options.tracker](
            options.project, model, summary.run, values, provenance
        )
        print(f"Sent {model}.")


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
