"""Credentials travel in the environment alone, and are redacted where text leaves for a file or the screen.

Two kinds of text leave. Data (prompts, replies, answers) decides scores, so it loses only whole credentials that
could not be an ordinary word. Messages (errors, logs, the terminal) also lose short credentials, and clipped ones.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TextIO, TypeVar
from urllib.parse import quote, quote_plus, unquote

import msgspec

from evalmake.errors import UserError

T = TypeVar("T")

_REDACTED = "[secret]"
SECRET_NAME = re.compile(r"key|token|secret|sig|code|auth|pass", re.IGNORECASE)
"""Marks the parts of an address's query and command that stay out of a model's identity in the store."""

VARIABLE = re.compile(r"\$\{(\w+)\}")
_STASH = "EVALMAKE_SECRET_"
_REGISTERED = "EVALMAKE_REDACT"
"""Holds the config's credentials as a JSON list, so that jobs inherit them."""

_CREDENTIAL_WORD = re.compile(r".*(key|token|secret|password|passwd)|pass|pat|auth|authorization|cookie|sig|signature")
_CERTAIN_NAME = re.compile(r"(api|access|secret|private)_?key|(secret|password|passwd)$", re.IGNORECASE)
_NOT_THE_VALUE = {"path", "file", "dir", "name", "id", "url", "env", "sock", "type", "method"}
"""Last words of names such as HF_TOKEN_PATH, which say something about a credential and do not hold it."""
_PLACEHOLDERS = {"empty", "none", "null", "true", "false", "dummy", "fake", "test", "local", "ollama", "unused"}
_ORDINARY = re.compile(
    r"""
    .{,7}                                       # A short value.
    | [\d.:-]+                                  # A number or a date.
    | .*[ ].*                                   # A phrase.
    | [a-zA-Z]{,15}                             # A word.
    | (?!sk-)[a-zA-Z]{,12}[-_][a-zA-Z]{,12}     # Two joined words.
    | <.*> | \[.*\]                             # A model's special token.
    """,
    re.VERBOSE,
)
"""Values that may well be part of an answer, and so are not redacted in data."""
_LOGINS = (
    # postgres://user:password@host. The password may hold @ and /, but digits and then a path are a port.
    re.compile(r"://(?P<login>(?P<user>[^\s:/]*):(?!\d+[/,?])(?P<password>(?:(?!://)\S)+))@"),
    # https://token@host
    re.compile(r"://(?P<login>(?P<user>)(?P<password>[\w-]{20,})):?@"),
    # user:password@tcp(host)/database
    re.compile(r"^(?P<login>(?P<user>[^\s:/]+):(?P<password>\S+))@(?:tcp|unix)\("),
    # jdbc:oracle:thin:user/password@host
    re.compile(r"jdbc:oracle:\w+:(?P<login>(?P<user>\w+)/(?P<password>[^\s@]+))@"),
)
_SETTING = re.compile(
    r"""
    (?<![\w.-]) (?P<name>[\w.-]*(?:password|passwd|pwd|secret|key|token|sig)) [ ]*=[ ]*
    (?P<value> '[^']*' | "[^"]*" | \{[^}]*\} | [^;=]+(?=;) | [^;\s]+ )
    """,
    re.VERBOSE | re.IGNORECASE,
)
"""A part of a connection string or of a URL's query, such as `Password=...;` or `password='...'`."""
_SHORTEST_FRAGMENT = 12
"""A clipped credential is recognized by this many of its first or last characters."""
_MESSAGE_FIELDS = ("error", "reason")


def stash(value: str, where: str) -> str:
    """Put a config value in the environment, and give a reference to it that is safe to write down."""
    name = _STASH + hashlib.sha256(where.encode()).hexdigest()[:12].upper()
    os.environ[name] = value
    return f"${{{name}}}"


def unstash(reference: str) -> str:
    """The config's own text for a reference that `stash` gave. Its variables are not filled in."""
    return os.environ.get(reference.removeprefix("${").removesuffix("}"), reference)


def expand(text: str) -> str:
    """Fill in each `${VARIABLE}`."""
    return VARIABLE.sub(_expand_reference, text)


def _expand_reference(reference: re.Match[str]) -> str:
    name = reference[1]
    # A stashed value comes from the config, so it may name variables of its own.
    return expand(variable(name)) if name.startswith(_STASH) else variable(name)


def variable(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    if name.startswith(_STASH):
        raise UserError("this job did not get the run's environment. Have the cluster pass it on (`qsub -V`).")
    # A name that is not in capitals may be the key itself, pasted by mistake, so it is not shown.
    raise UserError(f"the environment variable {name if name.isupper() else 'that the config names'} is not set.")


def names_a_credential(name: str) -> bool:
    """True for OPENAI_API_KEY, x-api-key and --hf-token. False for MAX_TOKENS, TOKENIZER_PATH and HF_TOKEN_PATH."""
    words = re.findall(r"[a-z]+", name.lower())
    return any(map(_CREDENTIAL_WORD.fullmatch, words)) and words[-1] not in _NOT_THE_VALUE


def add_credential(*values: str) -> None:
    """Redact these values from now on, in this process and in those that it starts. The environment is read anew."""
    os.environ[_REGISTERED] = json.dumps(sorted({*_registered(), *values}))
    _credentials.cache_clear()


def _registered() -> list[str]:
    values: list[str] = json.loads(os.environ.get(_REGISTERED, "[]"))
    return values


class _Credentials:
    """Every spelling of every known credential, longest first."""

    def __init__(self, distinctive: set[str], ordinary: set[str]) -> None:
        self.distinctive = _spellings(distinctive)
        """Redacted in data and in messages."""
        self.ordinary = _spellings(ordinary)
        """Redacted only in messages, and only as whole words."""
        self.beginnings = _by_beginning(self.distinctive)
        self.reversed_endings = _by_beginning(text[::-1] for text in self.distinctive)
        fragments = [*self.beginnings, *(ending[::-1] for ending in self.reversed_endings), *self.ordinary]
        self.fragments_in_json = [msgspec.json.encode(fragment)[1:-1] for fragment in fragments]
        """JSON that holds none of these needs no redacting."""


def _by_beginning(texts: Iterable[str]) -> dict[str, list[str]]:
    """Groups texts by their first characters. Each group holds the rest of each text."""
    rests: dict[str, list[str]] = {}
    for text in texts:
        rests.setdefault(text[:_SHORTEST_FRAGMENT], []).append(text[_SHORTEST_FRAGMENT:])
    return rests


@cache
def _credentials() -> _Credentials:
    certain = {value.strip() for value in _registered()}
    doubtful = set()
    for name, value in os.environ.items():
        if name == _REGISTERED or name.startswith(_STASH):
            continue
        value = value.strip()
        if names_a_credential(name) and len(value) >= 8 and not _is_path(value):
            if _CERTAIN_NAME.search(name) or not _is_words(value):
                certain.add(value)
            else:
                doubtful.add(value)
        for login in _logins(value):
            doubtful.add(login["login"])  # This hides even a password that is too short to look for on its own.
            if login["password"] != login["user"]:  # As in postgres:postgres, where the word is no secret.
                certain |= {login["password"], unquote(login["password"])}
        for password in _passwords_in_settings(value):
            certain |= {password, unquote(password)}
    values = set(filter(_can_be_redacted, certain | doubtful))
    distinctive = {value for value in values & certain if not _ORDINARY.fullmatch(value)}
    return _Credentials(distinctive, values - distinctive)


def _logins(text: str) -> Iterator[re.Match[str]]:
    """The user names and passwords in the URLs and database addresses that a text holds."""
    if "@" in text:
        for pattern in _LOGINS:
            yield from pattern.finditer(text)


def _passwords_in_settings(text: str) -> Iterator[str]:
    """The credentials in a connection string such as `Server=db;Password=...`, or in a URL's query."""
    if "=" not in text:
        return
    for part in re.split(r"[&,](?=[\w.-]+=)", text):
        for setting in _SETTING.finditer(part):
            value = setting["value"].strip("'\"{} ")
            is_password = setting["name"].lower().endswith(("password", "passwd", "pwd"))
            # A `key` or a `token` is often something else, so its value must look generated.
            is_generated = len(value) >= 16 and not _is_words(value)
            if (is_password or is_generated) and not _is_path(value):
                yield value


def _can_be_redacted(value: str) -> bool:
    return len(value) >= 4 and value.isprintable() and value.lower() not in _PLACEHOLDERS


def _is_words(value: str) -> bool:
    """True for a value made of words, as in ANSWER_KEY=gold_answer_text or TOKEN_ENCODING=cl100k_base."""
    words = re.split(r"[-_./:@]+", value)
    return words[0] != "sk" and all(re.fullmatch(r"[a-zA-Z]{,12}(\d{1,4}[a-z]?)?", word) for word in words)


def _is_path(value: str) -> bool:
    return os.path.isabs(value) and os.path.exists(value)


def _spellings(values: Iterable[str]) -> list[str]:
    """The values as they are, and as a URL, JSON or Python's repr() would write them. The longest come first."""
    found = set()
    for value in values:
        escaped = json.dumps(value)[1:-1]
        found |= {value, quote(value), quote(value, safe=""), quote_plus(value), repr(value)[1:-1]}
        found |= {escaped, escaped.replace("/", "\\/")}
    return sorted(found, key=len, reverse=True)


def redact(text: str) -> str:
    """An error, a line of a log or text for the screen, without credentials. For records, see `redacted`."""
    text = _redact_data(text)
    known = _credentials()
    text = _redact_beginnings(text, known.beginnings, _REDACTED)
    text = _redact_beginnings(text[::-1], known.reversed_endings, _REDACTED[::-1])[::-1]
    for credential in known.ordinary:
        if credential in text:
            text = re.sub(rf"(?<!\w){re.escape(credential)}(?!\w)", _REDACTED, text)
    return text


def _redact_data(text: str) -> str:
    for credential in _credentials().distinctive:
        text = text.replace(credential, _REDACTED)
    return text


def _redact_beginnings(text: str, beginnings: dict[str, list[str]], mark: str) -> str:
    """Redact each beginning of a credential, and as much of its rest as follows. A clipped error can hold one."""
    for beginning, rests in beginnings.items():
        first, *pieces = text.split(beginning)
        kept = [piece[max(_shared_length(piece, rest) for rest in rests) :] for piece in pieces]
        text = mark.join([first, *kept])
    return text


def _shared_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071  These are not paths.


def redacted_json(value: object) -> bytes:
    """The value as JSON, without credentials. Every record goes through this on its way to a file."""
    data = msgspec.json.encode(value)
    for fragment in _credentials().fragments_in_json:
        if fragment in data:
            return msgspec.json.encode(_redact_values(msgspec.json.decode(data)))
    return data


def redacted(record: T) -> T:
    """The record as it will be once it is written and read back. Use it for a record that is also used at once."""
    data = redacted_json(record)
    return msgspec.json.decode(data, type=type(record)) if _REDACTED.encode() in data else record


def _redact_values(value: Any, field: str = "") -> Any:
    if isinstance(value, str):
        return redact(value) if field in _MESSAGE_FIELDS else _redact_data(value)
    if isinstance(value, list):
        return [_redact_values(item) for item in value]
    if isinstance(value, dict):
        # A dataset's row is data, even if it has a column named `error`.
        return {
            _redact_data(key): _redact_values(item, "row" if field == "row" else key) for key, item in value.items()
        }
    return value


class _RedactingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def redact_output() -> None:
    """Redact all that this process prints from now on, tracebacks included."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and not isinstance(stream, _RedactingStream):
            setattr(sys, name, _RedactingStream(stream))
