"""What decides a server's replies, besides its address and the model's name: headers, and a command's files."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from evalmake import usercode
from evalmake.errors import UserError
from evalmake.files import digest, sha256_of
from evalmake.secrets import VARIABLE, expand, names_a_credential, unstash

_ROUTING = re.compile(r"model|rout|deployment|version|virtual")
_BOOKKEEPING = re.compile(
    r"accept.*|content-.*|connection|user-agent|(http-)?referer|x-(openrouter-)?title|baggage|openai-(organization|project)"
    r"|.*(trace|request-id|correlation|idempotency).*"
)
"""Headers about the client or the connection. They never choose the model."""
_OUTPUT_OPTION = re.compile(r"-.*\b(log|logs|logfile|out|output|pid|pidfile|cache|save|dump|trace)\b.*|\d?>+")
_OUTPUT_SUFFIXES = (".log", ".out", ".pid", ".lock", ".db", ".sqlite", ".sqlite3", ".jsonl")
_SCRIPT = re.compile(r"[\w./-]+\.(?:py|sh|js)\b")
_MODULE = re.compile(r"([A-Za-z_][\w.]*)(:[\w.()]+)?")


def routing_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """A hash of each header that may choose the model. Any header may, unless it is a credential or bookkeeping."""
    found = {}
    for name, value in headers.items():
        name = name.lower()
        if _BOOKKEEPING.fullmatch(name) or _is_credential(name, value):
            continue
        try:
            found[name] = digest(expand(value))
        except UserError as error:
            raise UserError(f"the header '{name}' may choose the model, so its value is needed: {error}") from None
    return found


def _is_credential(name: str, value: str) -> bool:
    if _ROUTING.search(name) and not re.search("api-?key|token|secret|auth", name):
        return False  # Such as x-routing-key, or Portkey's virtual key, which picks the provider.
    variables = VARIABLE.findall(unstash(value))
    # The last word says what a header holds: x-auth-token is a credential, and x-token-budget is not.
    last_word = re.split("[-_]", re.sub(r"[-_]v?\d+$", "", name))[-1]
    return any(map(names_a_credential, [last_word, *variables]))


def command_files(parts: list[str], folder: Path) -> dict[str, str]:
    """A hash of each file that a command reads, as far as its words show: scripts, modules, templates and configs."""
    files = list(dict.fromkeys(_named_files(parts, folder)))
    for file in files:
        if file.suffix == ".sh":
            files += [it for it in _scripts_in(file.read_text(errors="replace"), folder) if it not in files]
    hashes = {}
    for file in files:
        name = os.path.relpath(file, folder) if file.is_relative_to(folder) else str(file)
        hashes[name] = usercode.file_version(file) if file.suffix == ".py" else sha256_of(file)
    return hashes


def _named_files(parts: list[str], folder: Path) -> Iterator[Path]:
    program = folder / parts[0]
    # An installed program is left out, or each upgrade of the environment would make every reply new.
    if "/" in parts[0] and program.is_relative_to(folder) and program.parent.name != "bin" and os.path.isfile(program):
        yield program
    for option, part in pairwise(parts):
        if _OUTPUT_OPTION.fullmatch(option.replace("_", "-")) or part.endswith(_OUTPUT_SUFFIXES):
            continue  # The server writes it, so it changes with every run.
        if os.path.isfile(folder / part):
            yield folder / part
        elif " " in part:
            yield from _scripts_in(part, folder)  # As in `sh -c "python app.py"`.
        elif (module := _MODULE.fullmatch(part)) and (option == "-m" or module[2]):
            yield from usercode.module_files(folder, module[1])  # As in `python -m app` and `uvicorn app:api`.


def _scripts_in(text: str, folder: Path) -> list[Path]:
    return [folder / name for name in dict.fromkeys(_SCRIPT.findall(text)) if os.path.isfile(folder / name)]
