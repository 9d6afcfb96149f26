"""The `cases` of the code scorer: from a row's value to inputs and expected outputs."""

import ast
import base64
import json
import marshal
import pickletools
import zlib
from typing import Any

from evalmake.errors import UserError
from evalmake.sandbox.bubblewrap import SCRATCH_BYTES
from evalmake.sandbox.parsing import PARSER_LOCK

MAX_UNPACKED_BYTES = 1 << 30

_TEXT_OPCODES = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
_FRAMING_OPCODES = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "STOP"}
_EXAMPLE = 'a list like [{"input": ..., "output": ...}]'


def read_cases(value: object, calls_function: bool, has_reference: bool) -> list[tuple[Any, Any]]:
    """Pairs of input and expected output. A function's arguments are marshalled, so that copies are cheap."""
    cases = _decoded(value) if isinstance(value, str) else value
    if not isinstance(cases, list):
        raise UserError(f"expected {_EXAMPLE}, got {value!r:.60}.")
    needed = ["input"] if has_reference else ["input", "output"]
    pairs = []
    for case in cases:
        if not isinstance(case, dict) or not all(key in case for key in needed):
            raise UserError(f"each case needs `{'` and `'.join(needed)}`, got {case!r:.60}.")
        pairs.append(_call_case(case, has_reference) if calls_function else _script_case(case))
    return pairs


def _script_case(case: dict[str, Any]) -> tuple[str, str]:
    given, expected = case["input"], case["output"]
    if not isinstance(given, str) or not isinstance(expected, str):
        raise UserError(f"`input` and `output` must be text, got {case!r:.60}. To call a function, set `function`.")
    if max(len(given.encode()), len(expected.encode())) > SCRATCH_BYTES:
        raise UserError(f"a case's input or output is larger than the limit of {SCRATCH_BYTES >> 20} MB.")
    return given, expected


def _call_case(case: dict[str, Any], has_reference: bool) -> tuple[bytes, Any]:
    arguments = case["input"]
    expected = None if has_reference else case["output"]
    if isinstance(arguments, str):
        arguments = [_value(line) for line in arguments.split("\n") if line.strip()]
        if isinstance(expected, str):
            expected = _value(expected)
    if not isinstance(arguments, list):
        raise UserError(f"`input` must be the list of the function's arguments, got {arguments!r:.60}.")
    return marshal.dumps(arguments), expected


def _value(source: str) -> Any:
    """A value in JSON, or as a Python literal."""
    try:
        return json.loads(source)
    except ValueError:
        try:
            with PARSER_LOCK:
                return ast.literal_eval(source.strip())
        except (ValueError, SyntaxError, TypeError):
            raise UserError(f"{source!r:.60} is neither JSON nor a Python literal.") from None


def _decoded(source: str) -> Any:
    if source.lstrip().startswith(("[", "{")):
        return _value(source)
    try:
        return json.loads(_unpacked(source))
    except (ValueError, zlib.error):
        raise UserError(f"expected {_EXAMPLE}, got {source!r:.60}.") from None


def _unpacked(source: str) -> str:
    """LiveCodeBench's form: base64 of zlib of a pickled text. Loading a pickle can run code, so it is only read."""
    decompressor = zlib.decompressobj()
    pickled = decompressor.decompress(base64.b64decode(source), MAX_UNPACKED_BYTES)
    if decompressor.unconsumed_tail:
        raise UserError(f"they unpack to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB.")
    steps = (step for step in pickletools.genops(pickled) if step[0].name not in _FRAMING_OPCODES)
    first = next(steps, None)
    if not first or first[0].name not in _TEXT_OPCODES or next(steps, None):
        raise UserError("they are a pickle of something other than one text, which is not safe to load.")
    return str(first[1])
