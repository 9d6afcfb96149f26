from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalmake.data.readers.rows import numbered_rows
from evalmake.data.readers.tables import TableOptions
from evalmake.data.values import Row

_WITH_CALLS = {"simple_python", "multiple", "parallel", "parallel_multiple"}
_WITH_CALLS |= {"live_simple", "live_multiple", "live_parallel", "live_parallel_multiple"}
_WITHOUT_CALLS = {"irrelevance", "live_irrelevance"}
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def questions(path: Path) -> Iterator[Row]:
    """Each question with its answer, which is in another file. A copy's other categories are left out."""
    name = path.name.partition(".")[0]
    category = name.removeprefix("BFCL_v4_")
    if category in _WITHOUT_CALLS:
        yield from (row | {"category": category, "ground_truth": []} for row in _rows(path))
    elif category in _WITH_CALLS:
        answer_file = next(path.parent.glob(f"possible_answer/{name}.json*"), None)
        if not answer_file:
            raise FileNotFoundError(f"possible_answer/{name}.json must be beside it")
        for row, answer in zip(_rows(path), _rows(answer_file), strict=True):
            yield row | {"category": category, "ground_truth": answer["ground_truth"]}


def _rows(path: Path) -> Iterator[Row]:
    return (row for _, row in numbered_rows(path, TableOptions(as_published=True)))


def for_tool_apis(row: Row) -> Row:
    """The makers' schemas have Python's type names, and dots in the functions' names. APIs take neither."""
    tools = [
        function | {"name": function["name"].replace(".", "_"), "parameters": _json_schema(function["parameters"])}
        for function in row["function"]
    ]
    # Where there is one tool, the makers ignore the name in the answer, and it is not always right.
    calls = [
        {"name": tools[0]["name"] if len(tools) == 1 else name.replace(".", "_"), "arguments": arguments}
        for call in row["ground_truth"]
        for name, arguments in call.items()
    ]
    [messages] = row["question"]
    return {"id": row["id"], "category": row["category"], "messages": messages, "tools": tools, "calls": calls}


def _json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    kind = schema.get("type", "string")
    converted = schema | {"type": _JSON_TYPES.get(kind, kind)}
    if kind == "float" and "description" in schema:
        # The makers tell the model too, since they refuse an integer in some places.
        converted["description"] = f"{schema['description']} This is a float type value."
    if "properties" in schema:
        converted["properties"] = {name: _json_schema(part) for name, part in schema["properties"].items()}
    if "items" in schema:
        converted["items"] = _json_schema(schema["items"])
    return converted
