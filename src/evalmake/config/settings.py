"""Typed settings, built from plain data with messages that say where a mistake is."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from evalmake.errors import UserError, suggest
from evalmake.secrets import expand

PositiveInt = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
Proportion = Annotated[float, Meta(ge=0, le=1)]

_TYPE_NAMES = {
    "`str`": "text",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "keys and values",
    "`null`": "nothing",
}


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A block of the config. The string under each field is its entry in the manual."""


S = TypeVar("S", bound=Settings)


def parse(kind: type[S], raw: object, where: str, also: Iterable[str] = ()) -> S:
    """Check a block of the config and build its settings. `also` are more keys to suggest for a misspelt one."""
    if not isinstance(raw, dict):
        raise UserError(
            f"{where or 'the config'}: expected keys and values, got {_describe_value(raw)}.{_colon_hint(raw)}"
        )
    fields = _fields(kind)
    prefix = f"{where}." if where else ""
    for key in raw:
        if key not in fields:
            raise UserError(f"{prefix}{key}: unknown key. {suggest(key, [*fields, *also])}")
    for key, field in fields.items():
        if field.required and key not in raw:
            raise UserError(f"{prefix}{key} is missing.")
    return kind(**{fields[key].name: _convert(fields[key].type, value, prefix + key) for key, value in raw.items()})


@cache
def _fields(kind: type[Settings]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind) if field.name[0] != "_"}


def _convert(hint: Any, value: object, where: str) -> Any:
    """The value as the type `hint`. Blocks and lists are walked here, so that an error can name the exact key."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    for member in members:
        origin = get_origin(member)
        arguments = get_args(member)
        if isinstance(value, dict) and isinstance(member, type) and issubclass(member, Settings):
            return parse(member, value, where)
        if isinstance(value, dict) and origin is dict:
            return {str(key): _convert(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
        if isinstance(value, list) and origin is list:
            return [_convert(arguments[0], item, f"{where}[{i}]") for i, item in enumerate(value)]
        if isinstance(value, str) and origin is Literal and value not in arguments:
            raise UserError(f"{where}: '{value}' is not known. {suggest(value, arguments)}")
    try:
        return msgspec.convert(value, hint)
    except msgspec.ValidationError as error:
        raise UserError(f"{where}: {_explain_wrong_type(error, value)}") from None


def _explain_wrong_type(error: msgspec.ValidationError, value: object) -> str:
    """Rewords msgspec's "Expected `int | null`, got `str`" as "expected a whole number, got '5'", with advice."""
    expected = str(error).partition(", got")[0].replace(" | null", "").replace(" | ", "` or `")
    expected = re.sub(r"`\w+`", lambda word: _TYPE_NAMES.get(word[0], word[0]), expected)
    advice = _colon_hint(value)
    if "text" in expected and isinstance(value, int | float):
        advice = " Put it in quotes."
    elif "number" in expected and isinstance(value, str) and re.fullmatch(r"[1-9]\d*(\.\d+)?|0\.\d+", value):
        advice = " Remove the quotes around it."
    return f"{expected[0].lower()}{expected[1:]}, got {_describe_value(value)}.{advice}"


def _describe_value(value: object) -> str:
    """A wrong value, for a message. A block of the config may hold a credential, so it is only named."""
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "keys and values"
    if _colon_hint(value):
        return "text"
    return f"{value!r:.80}"


def _colon_hint(value: object) -> str:
    """YAML reads `key:value` and `key=value` as one piece of text."""
    joined = re.match(r"([A-Za-z_][\w-]*)(?::[^\s/]| ?=)", value) if isinstance(value, str) else None
    return f" Write '{joined[1]}: ' with a colon and then a space before its value." if joined else ""


def expand_path(name: str, where: str) -> Path:
    """A path from the config, with `~` and each `${VARIABLE}` filled in."""
    try:
        path = Path(expand(name)).expanduser()
        os.fsencode(path)
    except UnicodeEncodeError:
        raise UserError(f"{where}: this locale cannot name the file {name}. Set PYTHONUTF8=1.") from None
    except (UserError, RuntimeError) as error:  # RuntimeError means that `~name` names no user.
        raise UserError(f"{where}: {error}") from None
    return path


def output_folder(name: str, where: str) -> Path:
    """A folder that evalmake makes. A variable in another notation would become part of its name, so it is refused."""
    path = expand_path(name, where)
    # Matches $NAME, $(NAME), %NAME% and a broken ${NAME.
    variable = re.search(r"(?:\$[{(]?|%(?=\w+%))([A-Za-z_]\w*)", str(path))
    if variable and not path.exists():
        raise UserError(f"{where}: write a variable as ${{{variable[1]}}}. No other form is filled in.")
    nearest = next((folder for folder in (path, *path.parents) if folder.exists()), None)
    if nearest and not nearest.is_dir():
        raise UserError(f"{where}: {nearest} is a file. Name a folder.")
    return path


def results_folder(config: dict[str, Any]) -> Path:
    """The `results_dir` of a config that has not been parsed."""
    return output_folder(str(config.get("results_dir", "results")), "results_dir")


def existing_file(name: str, folder: Path, where: str) -> Path:
    """The absolute path of a file that the config names relative to its own folder."""
    path = folder / expand_path(name, where)
    if path.exists():
        return path.resolve()
    if "\\" in name:
        raise UserError(f"{where}: {path} does not exist. Put / between folders, not a backslash.")
    siblings = [sibling.name for sibling in path.parent.glob("[!.]*")]
    raise UserError(f"{where}: {path} does not exist. {suggest(path.name, siblings) if siblings else ''}".strip())
