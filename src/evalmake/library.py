"""evalmake from Python: run a config, and load what it found as pandas frames."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalmake.errors import UserError, suggest

if TYPE_CHECKING:
    import pandas as pd

    from evalmake.records import Prediction, ScoreRow
    from evalmake.report.summary import SummaryEntry

Location = str | os.PathLike[str]


def snakefile() -> str:
    """For the `snakefile:` of a Snakemake `module`."""
    from evalmake.files import BUNDLED

    return str(BUNDLED / "Snakefile")


def evaluate(config: Location | Mapping[str, Any], *arguments: str) -> Path:
    """Do what `evalmake run` does, and return the results folder. Raises a UserError if anything is incomplete.

    The config is a file, or a dict whose paths are relative to the working folder. `arguments` go to Snakemake.
    A dict may hold a data frame in place of a file. It may also hold functions and loaded transformers models, and
    then runs in this process, without Snakemake.
    """
    from evalmake.config.settings import results_folder
    from evalmake.config.yaml_file import read_yaml
    from evalmake.notebook.objects import Objects
    from evalmake.plan.paths import ResultPaths

    if isinstance(config, Mapping):
        results = results_folder(dict(config))
        with Objects(ResultPaths(results).work / "frames") as objects:
            settings = objects.plain_config(config)
            if objects.need_this_process:
                _run_here(settings, arguments)
            else:
                _run_command(["-", *arguments], results, stdin=json.dumps(settings, ensure_ascii=False))
    else:
        results = results_folder(read_yaml(Path(config)))
        _run_command([str(config), *arguments], results, stdin="")
    return results


def _run_here(settings: dict[str, Any], arguments: tuple[str, ...]) -> None:
    """Like `_run_command`, for a config whose objects cannot be sent to another process."""
    from evalmake.plan.parse import parse_config
    from evalmake.plan.plan import make_plan
    from evalmake.report.summary import read_summary
    from evalmake.secrets import redact_output
    from evalmake.stages.in_process import run_in_process
    from evalmake.workflow.terminal import print_table

    if arguments:
        raise UserError(
            f"A config with a function or a loaded model runs without Snakemake, so it takes no '{arguments[0]}'. "
            "Remove the arguments, or name the function as 'file.py:function'."
        )
    with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr):  # These put the caller's streams back.
        redact_output()
        plan = make_plan(parse_config(settings, Path.cwd()))
        is_complete = run_in_process(plan)
        print_table(plan.results)
    if not is_complete:
        first = next(entry for entry in read_summary(plan.results.root).entries if entry.error)
        raise UserError(f"The run is incomplete. {first.label} on {first.dataset}: {first.error}")


def _run_command(arguments: list[str], results: Path, stdin: str) -> None:
    """Call `evalmake run` and echo its output. If it fails, raise its last error message.

    It needs a process of its own: Snakemake takes over signals and logging, and cannot run in a notebook's event loop.
    """
    error = f"The run is incomplete. What it found is in {results}."
    with subprocess.Popen(
        [sys.executable, "-m", "evalmake", "run", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env=os.environ | {"PYTHONIOENCODING": "utf-8"},
    ) as process:
        assert process.stdin and process.stdout
        process.stdin.write(stdin)
        process.stdin.close()
        for line in process.stdout:
            print(line, end="", flush=True)
            if line.startswith("evalmake: "):
                error = line.removeprefix("evalmake: ").strip()
    if process.returncode:
        raise UserError(error)


def load_summary(results: Location = "results") -> "pd.DataFrame":
    """A row for each model, dataset and metric, as in summary.csv."""
    import pandas as pd

    from evalmake.report.summary import read_summary
    from evalmake.report.tables import COLUMNS, headline_rows

    frame = pd.DataFrame(headline_rows(read_summary(Path(results))), columns=COLUMNS)
    return frame.astype(dict.fromkeys(["value", "stderr", "ci_low", "ci_high", "bound_low", "bound_high"], float))


def load_samples(results: Location = "results", model: str | None = None, dataset: str | None = None) -> "pd.DataFrame":
    """A row for each scored sample and repeat: its prediction, its answer and target, and a column for each metric."""
    import pandas as pd

    from evalmake.files import read_lines
    from evalmake.plan.paths import ResultPaths
    from evalmake.progress.predictions import as_graded
    from evalmake.records import ScoreRow
    from evalmake.report.summary import read_summary

    entries = read_summary(Path(results)).entries
    files = ResultPaths(Path(results))
    for name, known in ((model, {entry.model for entry in entries}), (dataset, {entry.dataset for entry in entries})):
        if name and name not in known:
            raise UserError(f"'{name}' is not in {results}. {suggest(name, known)}")
    rows = []
    for entry in entries:
        if entry.error or model not in (None, entry.model) or dataset not in (None, entry.dataset):
            continue
        pair = entry.pair
        predictions = as_graded(files, *pair, entry.shards)
        for prediction, scored in zip(predictions, read_lines(files.scores(*pair), ScoreRow), strict=True):
            rows.append(_sample_row(entry, prediction, scored))
    return pd.DataFrame(rows)


def _sample_row(entry: "SummaryEntry", prediction: "Prediction", scored: "ScoreRow") -> dict[str, Any]:
    import msgspec

    row: dict[str, Any] = {"model": entry.model, "dataset": entry.dataset, "variant": entry.variant}
    row |= {"subset": scored.subset, "rotation": scored.rotation}
    row |= msgspec.to_builtins(prediction) | msgspec.to_builtins(scored)
    for internal in ("index", "scores", "usage", "hashes", "prompt_hash", "row_digest"):
        row.pop(internal, None)
    row["input_tokens"] = prediction.usage.input_tokens
    row["output_tokens"] = prediction.usage.output_tokens
    for metric, value in scored.scores.items():
        column = f"{metric}_score" if metric in row else metric
        row[column] = value
    return row
