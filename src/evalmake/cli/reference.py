"""The manual of config keys, made from the settings: `python -m evalmake.cli.reference > config/README.md`."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from itertools import pairwise

import msgspec

from evalmake import plugins
from evalmake.config.settings import Settings
from evalmake.config.task import Shots, Task
from evalmake.models import backends
from evalmake.models.backends.api.backend import Api
from evalmake.models.backends.api.settings import ApiSettings
from evalmake.models.base import Backend, Override
from evalmake.models.money import Price
from evalmake.models.thinking import ReasoningMarkers
from evalmake.plan.config import ConfigFile, Watch
from evalmake.scoring import scorers
from evalmake.scoring.base import Scorer


def descriptions(kind: type[Settings]) -> dict[str, str]:
    """The string under each field that the class itself declares."""
    body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
    assert isinstance(body, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(str(ast.literal_eval(text.value)).split())
        for field, text in pairwise(body.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _section(title: str, kind: type[Settings]) -> Iterator[str]:
    yield f"\n{title}\n\n{inspect.getdoc(kind)}"
    texts = descriptions(kind)
    if kind is Api:
        texts |= descriptions(ApiSettings)
    if fields := [field for field in msgspec.structs.fields(kind) if field.name in texts]:
        yield "\n| Key | Default | Meaning |\n|---|---|---|"
    for field in fields:
        empty = field.default in (None, "", msgspec.NODEFAULT) or isinstance(field.default, Settings)
        default = "required" if field.required else "" if empty else f"`{json.dumps(field.default)}`"
        yield f"| `{field.encode_name}` | {default} | {texts[field.name].replace('|', '&#124;')} |"


def manual() -> str:
    lines = ["# Config keys\n\n<!-- Made by `python -m evalmake.cli.reference > config/README.md`. -->"]
    lines += [*_section("## The file", ConfigFile), *_section("### watch", Watch), *_section("## Models", Backend)]
    lines += [*_section("### overrides", Override), *_section("### price", Price)]
    lines += _section("### reasoning_markers", ReasoningMarkers)
    for name in plugins.names(backends):
        lines += _section(f"### {name}", plugins.find(backends, name, "").BACKEND)
    lines += [*_section("## Datasets", Task), *_section("### shots", Shots), *_section("## Scorers", Scorer)]
    for name in plugins.names(scorers):
        lines += _section(f"### {name}", plugins.find(scorers, name, "").SCORER)
    return "\n".join(lines)


if __name__ == "__main__":
    print(manual())
