"""The manual of config keys, made from the settings: `python -m evalmake.cli.reference > config/README.md`."""

import ast
import inspect
import json
import textwrap
from functools import cache
from itertools import pairwise

import msgspec

from evalmake.config.lm_eval import LmEval
from evalmake.config.settings import Settings
from evalmake.config.task import Shots, Task, User
from evalmake.config.until import Until
from evalmake.environments.lookup import ENVIRONMENTS
from evalmake.models.application import Application
from evalmake.models.backends.api.backend import Api
from evalmake.models.backends.api.settings import ApiSettings
from evalmake.models.base import Backend, Override
from evalmake.models.lookup import BACKENDS
from evalmake.models.money import Price
from evalmake.models.thinking import ReasoningMarkers
from evalmake.plan.config import ConfigFile, Watch
from evalmake.scoring.base import Scorer
from evalmake.scoring.lookup import SCORERS


@cache
def descriptions(kind: type[Settings]) -> dict[str, str]:
    """The string under each field that the class itself declares."""
    body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
    assert isinstance(body, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(str(ast.literal_eval(text.value)).split())
        for field, text in pairwise(body.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _section(title: str, kind: type[Settings]) -> str:
    lines = [title, "", inspect.getdoc(kind) or ""]
    texts = dict(descriptions(kind))
    if kind is Api:
        texts |= descriptions(ApiSettings)
    if issubclass(kind, Application):
        texts |= descriptions(Application)
    settable = [field for field in msgspec.structs.fields(kind) if not field.name.startswith("_")]
    fields = [field for field in settable if field.name in texts]
    if fields:
        lines += ["", "| Key | Default | Meaning |", "|---|---|---|"]
    for field in fields:
        meaning = texts[field.name].replace("|", "&#124;")
        lines.append(f"| `{field.encode_name}` | {_default(field)} | {meaning} |")
    return "\n".join(lines)


def _default(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return "required"
    if field.default in (None, "", msgspec.NODEFAULT) or isinstance(field.default, Settings):
        return ""
    return f"`{json.dumps(field.default)}`"


def manual() -> str:
    sections: list[tuple[str, type[Settings]]] = [
        ("## The file", ConfigFile),
        ("### watch", Watch),
        ("## Models", Backend),
        ("### overrides", Override),
        ("### price", Price),
        ("### reasoning_markers", ReasoningMarkers),
        *((f"### {name}", BACKENDS.find(name, "")) for name in BACKENDS.builtin_names()),
        ("## Datasets", Task),
        ("### shots", Shots),
        ("### until", Until),
        ("### lm_eval", LmEval),
        ("### user", User),
        *((f"### environment: {name}", ENVIRONMENTS.find(name, "")) for name in ENVIRONMENTS.builtin_names()),
        ("## Scorers", Scorer),
        *((f"### {name}", SCORERS.find(name, "")) for name in SCORERS.builtin_names()),
    ]
    heading = "# Config keys\n\n<!-- Made by `python -m evalmake.cli.reference > config/README.md`. -->"
    return "\n\n".join([heading, *(_section(title, kind) for title, kind in sections)])


if __name__ == "__main__":
    print(manual())
