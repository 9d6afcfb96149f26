"""The value of each of a task's keys for one row: its id, target, choices, messages, tools and images."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalmake.config.task import Task
from evalmake.data.images import Part, image_part
from evalmake.data.templates import render, render_value, template
from evalmake.data.values import (
    Row,
    as_list,
    column,
    column_name,
    json_text,
    nested,
    normalize_column,
    reference,
    text,
    to_json_types,
)
from evalmake.errors import UserError
from evalmake.records import Message, letter

_ROLES = ("system", "developer", "user", "assistant", "tool")


def columns_read(templates: Iterable[str | None], lists: Iterable[Any]) -> list[str]:
    """The columns that some keys of a task read.

    `templates` are the values of keys that are always templates. Each of `lists` is a column's name, a template, or a
    list of templates or of messages.
    """
    sources: list[Any] = list(templates)
    names = set()
    for key in lists:
        if isinstance(key, list):
            sources += [item.get("content") if isinstance(item, dict) else item for item in key]
        elif key and "{{" in key:
            sources.append(key)
        elif key:
            names.add(key)
    return sorted(names.union(*(template(source).names for source in sources if isinstance(source, str))))


def question_columns(task: Task) -> list[str]:
    return columns_read([task.prompt, task.ending], [task.choices, task.messages, task.images])


def request_columns(task: Task) -> list[str]:
    """The columns that reach the model."""
    tools = task.tools if isinstance(task.tools, str) else None
    brief = task.user.brief if task.user else None
    return [*question_columns(task), *columns_read([task.system, task.intro, brief], [task.turns, tools])]


def all_columns(task: Task) -> frozenset[str]:
    return frozenset([*request_columns(task), *columns_read([task.id, task.target, task.subset, task.cluster], [])])


def check_braces(task: Task, row: Row) -> None:
    """Refuse a column's name with no braces, or single ones. `target: answer` would make every target "answer"."""
    unread = set(map(normalize_column, row)) - set(map(normalize_column, all_columns(task)))
    templates = [(key, getattr(task, key)) for key in ("prompt", "system", "target", "id", "subset", "cluster")]
    if task.user:
        templates.append(("user.brief", task.user.brief))
    for key in ("choices", "turns"):
        if isinstance(listed := getattr(task, key), list):
            templates += [(key, source) for source in listed]
    for key, source in templates:
        if not source or template(source).names:
            continue
        for name in [source, *re.findall(r"{\s*(\w+)\s*}", source)]:
            if normalize_column(name) in unread:
                raise UserError(f"`{key}` is a template: write {reference(name)} for that column.")


def row_id(task: Task, row: Row) -> str | int | None:
    if task.id:
        value = render_value(task.id, row)
    elif name := column_name("id", row):
        value = row[name]
    else:
        return None
    if type(value) is int:
        return value
    id_text = text(value).strip()
    if not id_text:
        raise UserError("the id is empty.")
    return id_text


def target(task: Task, row: Row) -> str | list[str]:
    if not task.target:
        return ""
    value = render_value(task.target, row)
    found: str | list[str]
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        found = list(filter(None, map(_target_text, value)))
        if task.tools and not value:
            found = "[]"  # No tool should be called.
    else:
        found = _target_text(value)
    if not found:
        raise UserError("the target is empty.")
    if task.weighs_continuations() and not task.choices and isinstance(value, str):
        return value.lstrip(" ").rstrip()  # A leading line break counts in the log-likelihood.
    return found


def _target_text(value: object) -> str:
    return json_text(value) if isinstance(value, dict | list | bool) else text(value).strip()


def value_of(key: str, row: Row) -> Any:
    """The value of a key that is either a column's name or a template."""
    return nested(render_value(key, row) if "{{" in key else column(key, row))


def _list_of(key: str, row: Row) -> list[Any]:
    """An object whose keys are A, B, C and so on counts as a list."""
    value = value_of(key, row)
    if isinstance(value, dict) and [str(label).upper() for label in value] == list(map(letter, range(len(value)))):
        return list(value.values())
    if not isinstance(value, list):
        if text(value).strip():
            raise UserError(f'\'{key}\' must hold a list, such as ["yes", "no"], but holds {value!r:.80}.')
        return []
    return list(value)


def texts(key: str | list[str], row: Row) -> list[str]:
    """Choices or turns. Empty ones at the end are dropped, for a table whose rows have different numbers of them."""
    items = _list_of(key, row) if isinstance(key, str) else [render(source, row) for source in key]
    if any(isinstance(item, dict | list) for item in items):
        raise UserError(f"'{key}' must hold a list of texts, but holds {items!r:.80}.")
    found = list(map(text, items))
    while found and not found[-1].strip():
        found.pop()
    if not all(map(str.strip, found)):
        raise UserError(f"one of {found!r:.200} is empty.")
    return found


def choices(key: str | list[str], row: Row) -> list[str]:
    if not (found := texts(key, row)):
        raise UserError("there are no choices.")
    return found


def history(key: str | list[dict[str, Any]], row: Row) -> list[Message]:
    """The messages in a column, or the config's own list of messages, whose texts are templates."""
    messages = to_json_types(_list_of(key, row) if isinstance(key, str) else key)
    for message in messages:
        _check_message(message)
        content = message.get("content")
        if content is not None and not isinstance(content, dict | list):
            message["content"] = render(text(content), row) if isinstance(key, list) else text(content)
    # Parquet gives each message a null for every key that another message has.
    return [
        {name: value for name, value in message.items() if value is not None or name == "content"}
        for message in messages
    ]


def _check_message(message: Any) -> None:
    if not isinstance(message, dict) or message.get("role") not in _ROLES:
        raise UserError(f"a message needs a `role` ({', '.join(_ROLES)}) and `content`, got {message!r:.80}.")
    content = message.get("content")
    if content is None and not message.get("tool_calls"):
        raise UserError(f"a message has no `content`: {message!r:.80}.")
    if not isinstance(content, dict | list):
        return
    if not all(isinstance(part, dict) and part.get("type", "image") != "image" for part in content):
        raise UserError(f"expected text or OpenAI's parts, and images under `images`, got {content!r:.80}.")


def tools(key: str | list[dict[str, Any]], row: Row) -> list[dict[str, Any]]:
    value = value_of(key, row) if isinstance(key, str) else key
    if value in (None, ""):
        return []
    found = []
    for schema in to_json_types(as_list(value)):
        schema = nested(schema)
        function = schema.get("function", schema) if isinstance(schema, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise UserError(f"a tool's schema needs a `name`, got {schema!r:.80}.")
        found.append({"type": "function", "function": {k: v for k, v in function.items() if k != "type"}})
    return found


def images(key: str | list[str], row: Row, folder: Path | None) -> dict[int, Part]:
    """The images by their number from 1. An empty value keeps its number, and gives no image."""
    values = as_list(value_of(key, row)) if isinstance(key, str) else [render_value(source, row) for source in key]
    return {number: image_part(value, folder) for number, value in enumerate(values, 1) if value}
