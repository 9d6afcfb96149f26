"""Structured output: a JSON value against a schema, and field by field against the target."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data.downloads import is_private
from evalmake.data.values import nested, to_json_types
from evalmake.errors import UserError, suggest
from evalmake.records import Prediction, Sample, Score
from evalmake.scoring.base import PROPORTION, MetricSpec, Scorer, TextSpan, zero_scores
from evalmake.scoring.extract.json_value import find_json, json_span
from evalmake.scoring.extract.text import Normalization, literal

_MAX_FIELD_METRICS = 40
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?P<fraction>\.[0-9]+)?")
"""A number as JSON writes it. "007" and "1,200" are text."""
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{1,6})?(?:[+-]\d\d:\d\d)?")
"""A date as pandas and Parquet print it, such as "2024-01-02 00:00:00"."""


class Json(Scorer, frozen=True, kw_only=True):
    """The reply's JSON equals the target (`accuracy`), or does so in a share of its fields (`field_accuracy`), or in
    one field (`accuracy_FIELD`). It is `valid` if it can be parsed and fits the schema."""

    needs_target: ClassVar[bool] = False
    needs_all_targets: ClassVar[bool] = True

    schema: dict[str, Any] | str | None = None
    """A JSON Schema, or the path of a JSON file that holds one. It decides only `valid`."""
    fields: list[str] | None = None
    """The fields that get a metric of their own, as in `[total, vendor.name]`. By default, the 40 most common ones in
    the targets, and none for a private dataset."""
    ignore: list[str] = []
    """Fields that are not compared, such as a `confidence` that the reply adds."""
    ordered: bool = True
    """Whether a list's items must come in the target's order."""
    normalize: Normalization = "basic"
    """How texts are compared, as for `exact`."""
    valid_only: bool = False
    """Give only `valid`. This is so for a dataset without a `target`."""

    def resolve(self, task: Task, folder: Path, where: str) -> Self:
        schema = _read_schema(folder / self.schema, where) if isinstance(self.schema, str) else self.schema
        if schema is not None:
            from evalmake.scoring.json_schema import check_schema

            schema = to_json_types(schema)
            check_schema(schema, f"{where}.schema")
        # The page shows the names of metrics, and a private target's keys may be part of its answer.
        fields = [] if self.fields is None and is_private(task) else self.fields
        return replace(self, schema=schema, fields=fields, valid_only=self.valid_only or not task.target)

    def options_from_targets(self, counts: Mapping[str, int]) -> dict[str, Any]:
        if self.valid_only:
            return {}
        rows = Counter[str]()
        for target, count in counts.items():
            rows.update(dict.fromkeys(self._fields_of(nested(target)), count))
        parents = {parent for field in rows for parent in _parents(field)}
        for field in self.fields or []:
            if field not in rows and field not in parents:
                raise UserError(f"`fields` names '{field}', which no target has. {suggest(field, rows)}")
        if self.fields is not None:
            return {}
        # An object that is null in some targets is measured by its own fields.
        leaves = [field for field, _ in rows.most_common() if field and field not in parents]
        return {"fields": leaves[:_MAX_FIELD_METRICS]}

    def check(self, sample: Sample) -> None:
        self._target(sample)

    def _target(self, sample: Sample) -> Any:
        if self.valid_only:
            return None
        if isinstance(sample.target, list):
            raise UserError('a list of targets means alternatives. For a JSON list, write "{{ column | tojson }}".')
        target = nested(sample.target)
        if not isinstance(target, dict | list):
            raise UserError(f"`json` needs a JSON object or list as the target, but it is {sample.target!r:.80}.")
        return to_json_types(target)

    def metrics(self) -> list[MetricSpec]:
        names = ["valid"]
        if not self.valid_only:
            names = ["accuracy", "field_accuracy", "valid", *(f"accuracy_{field}" for field in self.fields or [])]
        return [MetricSpec(name, PROPORTION) for name in names]

    async def score(self, sample: Sample, prediction: Prediction) -> Score:
        target = self._target(sample)
        try:
            value = find_json(prediction.response or "", self._wants_list(target))
        except ValueError as error:
            return Score(answer=None, scores=zero_scores(self), reason=str(error))
        schema_error = self._schema_error(value)
        scores, differences = ({}, []) if self.valid_only else self._compare(value, target)
        return Score(
            answer=json.dumps(value, sort_keys=True, ensure_ascii=False),
            scores=scores | {"valid": float(not schema_error)},
            reason="\n".join(filter(None, [schema_error, *differences])),
        )

    def _wants_list(self, target: Any) -> bool:
        return isinstance(target, list) or (isinstance(self.schema, dict) and self.schema.get("type") == "array")

    def answer_spans(self, sample: Sample, prediction: Prediction, answer: str) -> list[TextSpan]:
        return [json_span(prediction.response or "", self._wants_list(self._target(sample)))]

    def _schema_error(self, value: Any) -> str:
        if not isinstance(self.schema, dict):
            return ""
        from evalmake.scoring.json_schema import schema_error

        return schema_error(value, self.schema)

    def _compare(self, value: Any, target: Any) -> tuple[dict[str, float], list[str]]:
        """The scores, and a line on each field that is wrong. A missing field counts as null."""
        given = self._fields_of(value)
        wanted = self._fields_of(target)
        if isinstance(value, list) != isinstance(target, list):
            return zero_scores(self), ["One of the reply and the target is a list, and the other is an object."]
        wrong = [field for field in wanted | given if not self._same(given.get(field), wanted.get(field), field)]
        # If `vendor.name` is wrong, so is `vendor`. If the reply gives a text as `vendor`, all fields in it are wrong.
        wrong_and_parents = {*wrong, *(parent for field in wrong for parent in _parents(field))}
        wrongly_given = {field for field in wrong if given.get(field) is not None}

        def is_right(field: str) -> bool:
            return field not in wrong_and_parents and wrongly_given.isdisjoint(_parents(field))

        scores = {"accuracy": float(not wrong), "field_accuracy": fmean(list(map(is_right, wanted)) or [not wrong])}
        scores |= {f"accuracy_{field}": float(is_right(field)) for field in self.fields or []}
        lines = [f"{field or '$'}: {_shown(given.get(field))}, expected {_shown(wanted.get(field))}" for field in wrong]
        return scores, lines[:_MAX_FIELD_METRICS]

    def _fields_of(self, value: Any, path: str = "") -> dict[str, Any]:
        """Each value that is not an object, by its path such as `vendor.name`. A list is one value."""
        if path in self.ignore:
            return {}
        if not isinstance(value, dict):
            return {path: value}
        fields: dict[str, Any] = {}
        for key, item in value.items():
            fields |= self._fields_of(item, f"{path}.{key}" if path else str(key))
        return fields

    def _same(self, given: Any, wanted: Any, path: str) -> bool:
        if isinstance(given, dict) and isinstance(wanted, dict):  # Items of a list.
            given, wanted = self._fields_of(given, path), self._fields_of(wanted, path)
            return all(self._same(given.get(field), wanted.get(field), field) for field in given | wanted)
        if isinstance(given, list):
            wanted = nested(wanted)  # A table's cell holds a list as text.
        if isinstance(given, list) and isinstance(wanted, list):
            return len(given) == len(wanted) and self._same_items(given, wanted, path)
        if isinstance(given, str) and isinstance(wanted, str):
            return literal(given, self.normalize) == literal(wanted, self.normalize) or _same_time(given, wanted)
        if isinstance(wanted, str) and (given is None or isinstance(given, bool)):
            # A target that is built from a table's cells has only texts.
            return wanted.strip().lower() == ("" if given is None else json.dumps(given))
        one, other = _as_number(given), _as_number(wanted)
        if one is None or other is None:
            return given is wanted  # Null, true or false.
        if isinstance(one, int) and isinstance(other, int):
            return one == other
        # A spreadsheet's sums have rounding errors.
        return abs(one) < 1e300 and math.isclose(one, other, rel_tol=1e-14)

    def _same_items(self, given: list[Any], wanted: list[Any], path: str) -> bool:
        if self.ordered:
            return all(self._same(one, other, path) for one, other in zip(given, wanted, strict=True))
        unmatched = list(wanted)
        for item in given:
            match = next((i for i, other in enumerate(unmatched) if self._same(item, other, path)), None)
            if match is None:
                return False
            del unmatched[match]
        return True


def _read_schema(path: Path, where: str) -> dict[str, Any]:
    try:
        schema = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{where}.schema: {path} cannot be read as JSON: {error}") from None
    if not isinstance(schema, dict):
        raise UserError(f"{where}.schema: {path} must hold a JSON object.")
    return schema


def _parents(field: str) -> list[str]:
    """`a` and `a.b` for `a.b.c`."""
    return [field[: dot.start()] for dot in re.finditer(r"\.", field[:1000])]


def _same_time(given: str, wanted: str) -> bool:
    """Whether the target is a table's timestamp, and the reply gives that time in ISO 8601. A date means midnight."""
    if not _TIMESTAMP.fullmatch(wanted):
        return False
    try:
        return datetime.fromisoformat(given) == datetime.fromisoformat(wanted)
    except ValueError:
        return False


def _as_number(value: Any) -> int | float | None:
    if isinstance(value, str) and (number := _NUMBER.fullmatch(value.strip())):
        return float(value) if number["fraction"] else int(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:200]


SCORER = Json
