import ast
import re
from fractions import Fraction

from evalmake.data.values import Row
from evalmake.records import Prediction, Sample
from evalmake.scoring.base import targets
from evalmake.scoring.extract.choice import find_choice
from evalmake.scoring.extract.number import find_number
from evalmake.scoring.scorers.exact import Exact

_MAX_IMAGES = 7
_DECIMAL = re.compile(r"-?\d*\.?\d+")
_LAST_LINE = Exact(after="Answer:")


def with_choices(row: Row) -> Row:
    """The column `options` holds a list in Python's notation. It is empty for an open question."""
    options = ast.literal_eval(row["options"])
    if len(options) == 1 and isinstance(options[0], list):  # MMMU-Pro has a list within a list.
        options = options[0]
    return row | {"choices": list(map(str, options))}


def question(row: Row) -> Row:
    """Only the images that the question or its options mention are shown. Others may belong to the explanation."""
    wording = row["question"] + row["options"]
    numbers = range(1, _MAX_IMAGES + 1)
    shown = [number for number in numbers if f"<image {number}>" in wording] or [1]
    answer = row["answer"]
    is_list = answer.startswith(("['", '["'))
    return with_choices(row) | {
        "images": [row[f"image_{number}"] if number in shown else None for number in numbers],
        "answers": ast.literal_eval(answer) if is_list else answer,
        "subject": "_".join(row["id"].split("_")[1:-1]),  # As in validation_Art_Theory_7.
    }


def score(sample: Sample, prediction: Prediction) -> dict[str, object]:
    """For rows that the scorer `choice` cannot take: open questions, and choices that the prompt does not list."""
    if not sample.row["choices"]:
        return _score_open(sample, prediction)
    labels, inferred = find_choice(prediction.response or "", sample.row["choices"], False)
    if len(labels) != 1 or (inferred and prediction.outcome == "truncated"):
        return {"accuracy": False, "answer": None}
    return {"accuracy": labels <= set(targets(sample)), "answer": min(labels)}


def _score_open(sample: Sample, prediction: Prediction) -> dict[str, object]:
    """Numbers are compared to two decimal places, as the makers do."""
    answer, golds = _LAST_LINE.compared(sample, prediction)
    numbers, _ = find_number(f"Answer: {answer}", "")
    said = {round(Fraction(number), 2) for number in numbers}
    wanted = {round(Fraction(gold), 2) for gold in targets(sample) if _DECIMAL.fullmatch(gold)}
    return {"accuracy": answer in golds or bool(said & wanted), "answer": answer or None}
