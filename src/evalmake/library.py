"""evalmake from Python: run a config, and load what it found as pandas frames."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalmake.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

Location = str | os.PathLike[str]


def snakefile() -> str:
    """For the `snakefile:` of a Snakemake `module`."""
    from evalmake.files import BUNDLED

    return str(BUNDLED / "Snakefile")


def _path(value: object) -> str:
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    raise UserError(f"A config holds plain values, not {value!r}. Name a function as 'file.py:function'.")


def evaluate(config: Location | Mapping[str, Any], *arguments: str) -> Path:
    """Do what `evalmake run` does, and return the results folder. Raises a UserError if anything is incomplete.

    The config is a file, or a dict whose paths are relative to the working folder. `arguments` go to Snakemake.
    """
    from evalmake.config.settings import results_folder
    from evalmake.config.yaml_file import read_yaml

    given = isinstance(config, Mapping)
    raw = dict(config) if isinstance(config, Mapping) else read_yaml(Path(config))
    command = [sys.executable, "-m", "evalmake", "run", "-" if given else str(config), *arguments]
    # In a process of its own: Snakemake takes over signals and logging, and cannot run in a notebook's event loop.
    text = json.dumps(raw, default=_path, ensure_ascii=False) if given else ""
    pipe, last = subprocess.PIPE, ""
    environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, encoding="utf-8", env=environment
    ) as process:
        assert process.stdin and process.stdout
        process.stdin.write(text)
        process.stdin.close()
        for line in process.stdout:
            print(line, end="", flush=True)
            last = line.removeprefix("evalmake: ").strip() if line.startswith("evalmake: ") else last
    results = results_folder(raw)
    if process.returncode:
        raise UserError(last or f"The run is incomplete. What it found is in {results}.")
    return results


def load_summary(results: Location = "results") -> "pd.DataFrame":
    """A row for each model, dataset and metric, as in summary.csv."""
    import pandas as pd

    from evalmake.report.summary import read_summary
    from evalmake.report.tables import COLUMNS, headline_rows

    frame = pd.DataFrame(headline_rows(read_summary(Path(results))), columns=COLUMNS)
    return frame.astype(dict.fromkeys(["value", "stderr", "ci_low", "ci_high", "bound_low", "bound_high"], float))


def load_samples(results: Location = "results", model: str | None = None, dataset: str | None = None) -> "pd.DataFrame":
    """A row for each scored sample and repeat: its prediction, its answer and target, and a column for each metric."""
    import msgspec
    import pandas as pd

    from evalmake.errors import suggest
    from evalmake.files import read_lines
    from evalmake.plan.paths import ResultPaths
    from evalmake.progress.predictions import as_graded
    from evalmake.records import ScoreRow
    from evalmake.report.summary import read_summary

    entries, files, rows = read_summary(Path(results)).entries, ResultPaths(Path(results)), []
    for name, known in ((model, {entry.model for entry in entries}), (dataset, {entry.dataset for entry in entries})):
        if name and name not in known:
            raise UserError(f"'{name}' is not in {results}. {suggest(name, known)}")
    for entry in entries:
        if entry.error or model not in (None, entry.model) or dataset not in (None, entry.dataset):
            continue
        pair = (entry.model, entry.dataset)
        predictions = as_graded(files, *pair, entry.shards)
        for prediction, scored in zip(predictions, read_lines(files.scores(*pair), ScoreRow), strict=True):
            row = {"model": entry.model, "dataset": entry.dataset, "subset": scored.subset, "rotation": scored.rotation}
            row |= msgspec.to_builtins(prediction) | msgspec.to_builtins(scored)
            del row["index"], row["scores"]
            for internal in ("usage", "hashes", "prompt_hash"):
                row.pop(internal, None)
            usage = {"input_tokens": prediction.usage.input_tokens, "output_tokens": prediction.usage.output_tokens}
            rows.append({**row, **usage, **{name + "_score" * (name in row): v for name, v in scored.scores.items()}})
    return pd.DataFrame(rows)
