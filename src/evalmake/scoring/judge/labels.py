"""Reading the user's own labels, with which a judge is checked. `report/judge_labels.py` makes metrics of them."""

import re
from collections.abc import Collection
from contextlib import suppress

from evalmake.config.variants import model_label, split_dataset
from evalmake.data.values import Row, column_name, normalize_column, text
from evalmake.errors import UserError, suggest

_METADATA = "metadata."
_YES = ("yes", "y", "true", "t", "1", "pass", "passed", "correct", "right", "good", "ok", "✓", "✔", "✅", "👍")
_NO = ("no", "n", "false", "f", "0", "fail", "failed", "incorrect", "wrong", "bad", "✗", "✘", "❌", "👎")
_UNLABELLED = ("", "_", "na", "n/a", "nan", "null")
"""As `normalize_column` spells them, which turns a dash into an underscore."""


def sources_by_model(labels: str | dict[str, str], runners: Collection[str], where: str) -> dict[str, str]:
    """Where each model's labels are: in a column, or in `metadata.KEY`. `runners` run the dataset."""
    if isinstance(labels, str):
        source = _bare_name(labels, where)
        if len(runners) > 1 and not in_metadata(source):
            raise UserError(
                f"{where}: a label belongs to one model's reply, and {len(runners)} models run this dataset. "
                f"Say whose replies were labelled, as in `labels: {{{next(iter(runners))}: {source}}}`."
            )
        return dict.fromkeys(runners, source)
    sources = {name: _bare_name(source, f"{where}.{name}") for name, source in labels.items()}
    columns = [normalize_column(source) for source in sources.values() if not in_metadata(source)]
    if len(set(columns)) < len(columns):
        raise UserError(f"{where}: a label belongs to one model's reply. Give each model a column of its own.")
    return sources


def check_variants(sources: dict[str, str], runners: list[str], where: str) -> None:
    """`runners` names each variant as `MODEL/VARIANT`. Each has replies of its own, and so needs its own labels."""
    for name, source in sources.items():
        variants = [runner for runner in runners if runner.startswith(f"{name}/")]
        if variants and not in_metadata(source):
            raise UserError(
                f"{where}: a label belongs to one reply, and '{name}' has variants. "
                f"Say whose replies were labelled, as in `labels: {{'{variants[0]}': {source}}}`."
            )
        if not variants and name not in runners:
            raise UserError(f"{where}: '{name}' does not run this dataset. {suggest(name, runners)}")


def check_columns(sources: dict[str, str], columns: Collection[str]) -> None:
    for source in sources.values():
        if not in_metadata(source) and normalize_column(source) not in map(normalize_column, columns):
            raise UserError(
                f"`labels`: there is no column '{source}'. {suggest(source, columns)} "
                f"For a column of a `replay` file, write `metadata.{source}`."
            )


def _bare_name(source: str, where: str) -> str:
    """An expression is refused, since one such as `grade == 'good'` would turn an empty cell into a label."""
    if "{{" not in source:
        return source
    if name := re.fullmatch(r"{{\s*([\w.]+)\s*}}", source.strip()):
        return name[1]
    raise UserError(f"{where}: name a column, or `metadata.KEY`. A template cannot be used here.")


def in_metadata(source: str) -> bool:
    return source.startswith(_METADATA)


def source_for(sources: dict[str, str], model: str, dataset: str) -> str:
    """Empty if this model's replies have no labels. A column serves only the variant that it is named for."""
    _, variant = split_dataset(dataset)
    if source := sources.get(model_label(model, variant)):
        return source
    source = sources.get(model, "")
    return source if in_metadata(source) else ""


def cell(source: str, row: Row, metadata: Row) -> str:
    """The label as it was written. Empty for a row without one, which in JSON may simply lack the key."""
    values = metadata if in_metadata(source) else row
    name = column_name(source.removeprefix(_METADATA), values)
    written = "" if name is None else text(values[name]).strip()
    return "" if normalize_column(written) in _UNLABELLED else written


def read_verdict(written: str, verdicts: list[str], yes_or_no: bool) -> str:
    """One of `verdicts`. With `yes_or_no`, any usual word for yes means the first, and one for no the second."""
    spellings = {normalize_column(verdict): verdict for verdict in verdicts}
    if yes_or_no:
        spellings = dict.fromkeys(_YES, verdicts[0]) | dict.fromkeys(_NO, verdicts[1]) | spellings
    # pandas saves 1 as 1.0 in a column that has empty cells. An emoji may end in a variation selector.
    word = re.sub(r"\.0*$|\ufe0f", "", normalize_column(written))
    if word in spellings:
        return spellings[word]
    allowed = "yes or no (or 1/0, pass/fail, true/false)" if yes_or_no else f"one of {', '.join(verdicts)}"
    raise UserError(f"`labels`: {written!r:.40} is not a label. Write {allowed}, or leave the cell empty.")


def read_rating(written: str, low: float, high: float) -> float:
    """A number on the scale, such as `4`, `4.0` or `4/5`."""
    with suppress(ValueError):
        rating = float(re.sub(rf"\s*/\s*{high:g}$", "", written))
        if low <= rating <= high:
            return rating
    raise UserError(f"`labels`: {written!r:.40} is not a rating. Write {low:g} to {high:g}, or leave the cell empty.")
