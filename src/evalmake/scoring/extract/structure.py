"""The first step of every rule-based scorer: a reply's tokens, tags, JSON and Unicode forms."""

import json
import re
import unicodedata
from collections import deque
from functools import cache
from typing import NamedTuple

from evalmake.scoring.extract.languages import ANSWER

_TAG_START = re.compile("<[/|｜A-Za-z]")
_TURN_END = re.compile(
    r"<\|(?:im_end|im_start|endoftext|eot_id|end|user)\|>|<end_of_turn>|<｜end▁of▁sentence｜>|</s>\s*\Z"
)
"""A chat template's end-of-turn token."""
_OPENING_TOKEN = r"<\|(?:(?:begin_of|start)_(?:solution|box|answer|response)|(?:box|answer)_start)\|>"
_CLOSING_TOKEN = r"<\|(?:end(?:_of)?_(?:solution|box|answer|response)|(?:box|answer)_end)\|>"
_TOKEN = re.compile(f"{_OPENING_TOKEN}|{_CLOSING_TOKEN}", re.I)
_BOX = re.compile(
    r"\\(?:(?:frame|f|oval|shadow|double|A|)box(?:ed)?|bbox|fcolorbox\{\w*\}\{\w*\}|colorbox\{\w*\})"
    r"(?:\[[^\[\]]{0,40}\]){0,3}(?![a-z])|(?<![\\a-z])boxed(?=\{)"
)
r"""A LaTeX command that draws a box, with its options: `\fbox`, `\bbox[yellow]`, `\colorbox{red}`."""
_TAG_NAME = r"(?:final[_ -]?)?(?:answer|solution|result)|ans|final"
_TAG = re.compile(
    rf"""<(?:{_TAG_NAME})(?: \w+="[^"<>]{{0,40}}")?>|(?-i:\[ANSWER\])|{_OPENING_TOKEN}"""
    rf"|(?P<closes></(?:{_TAG_NAME})>|(?-i:\[/ANSWER\])|{_CLOSING_TOKEN})",
    re.I,
)
"""A tag or token that opens or closes an answer: `<answer>`, `[/ANSWER]`, `<|begin_of_box|>`."""
_OUTER_TAGS = re.compile(r"\s*<(answer|solution)>((?:(?!</?\1>).)*)</\1>\s*", re.S)
_BETWEEN_TAGS = re.compile(r" ?(?:,|,? ?or|,? ?and|或|和|、) ?")

_STRING = r""""(?:[^"\\]|\\.){0,5000}+"|'(?:[^'\\\n]|\\.){0,5000}+'"""
_JSON_START = re.compile(r"""\{\s*["'][^"'\n]{1,40}["']\s?:""")
_CODE_BEFORE = re.compile(r"(?:= ?|\w\(|\b(?:return|yield) )[(\[]{0,3}\Z")
"""What shows that an object is a dict in a program: `d = `, `print(`, `return `."""
_DECOMPOSED = re.compile("[^\\W\\d][\u0300-\u036f\u1160-\u11ff\u3099\u309a]{1,3}")
_JSON_PART = re.compile(
    rf"""["'](?P<key>[^"'\n]{{1,40}})["']\s?:\s*(?P<value>{_STRING}|\[[^\[\]{{}}]*\]|[^,{{}}\["'\n]*)|{_STRING}|[{{}}]"""
)
"""A key with its value, any other string, or a brace."""
_ANSWER_KEY = re.compile(
    rf"(?:(?:final|correct|my)[_ ]?)?(?:answers|ans|{'|'.join(ANSWER)}|정답)(?:[_ ]?(?:letter|choice|value))?", re.I
)
_RESULT_KEY = re.compile("answer|result|choice|option|letter|select|predict|solution|output|value|total", re.I)
"""A key that may hold the answer if none is named "answer"."""
_REMARK_KEY = re.compile(
    "confiden|certain|reason|why|expla|rationale|justif|step|source|note|unit|options|thought|wrong|incorrect|type",
    re.I,
)
"""A key that never holds the answer."""

_SIGNS = {
    **dict.fromkeys("‐‑‒–−﹣⁃˗➖", "-"),
    **dict.fromkeys("‘’‚‛ʼ", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict(zip("【】〔〕⁄∕٫٬٪∶", "[][]//.,%:", strict=True)),
}
_MAY_VARY = re.compile(rf"[{''.join(_SIGNS)}\u00a0\u00ad\u061c\u2000-\u200f\u202a-\u202f\u205f-\u2069\u3000\ufeff"
                       r"Ⓐ-ⓩ＂-＋－-：＜-＞＠-～\U0001d400-\U0001d7ff]|(?![0-9])\d")  # fmt: skip
"""A character with an ASCII form. Full-width commas, semicolons, ! and ? stay, since no space follows them."""


class Marked(NamedTuple):
    """The part of a reply that its structure marks as the answer."""

    text: str
    rest: str
    """What the reply says after it."""
    closed: bool = True
    """False if the opening or the closing tag is missing, so that the text may hold more than the answer."""


def fold_signs(text: str) -> str:
    """Text with the Unicode variants of hyphens, quotes, spaces, digits and Latin letters in their ASCII forms.

    An accent that is written as a character of its own is joined to its letter.
    """
    if text.isascii():
        return text
    if not unicodedata.is_normalized("NFC", text):
        text = _DECOMPOSED.sub(lambda letter: unicodedata.normalize("NFC", letter[0]), text)
    return _MAY_VARY.sub(lambda sign: _ascii_form(sign[0]), text)


@cache
def _ascii_form(sign: str) -> str:
    if sign.isdecimal():
        return str(int(sign))
    if unicodedata.category(sign) == "Cf":  # Invisible, such as a zero-width space or a mark of direction.
        return ""
    return _SIGNS.get(sign) or unicodedata.normalize("NFKC", sign)


def _has_tags(reply: str) -> bool:
    """A quick test that saves most replies the search for each tag and token."""
    return ("<" in reply and bool(_TAG_START.search(reply))) or "[ANSWER]" in reply


def first_turn(reply: str) -> str:
    """The reply up to the first end-of-turn token that a server left in it."""
    return (_TURN_END.split(reply, 1)[0] or reply) if _has_tags(reply) else reply


def without_tokens(reply: str) -> str:
    """The whole reply, less the tokens and outer tags that a model puts around its answer unasked."""
    if not _has_tags(reply):
        return reply
    bare = _TOKEN.sub("", first_turn(reply))
    if wrapped := _OUTER_TAGS.fullmatch(bare):
        bare = wrapped[2]
    return reply if bare == reply else bare.strip()


def standard_form(reply: str) -> str:
    """The reply's first turn, with plain signs and with every kind of LaTeX box as `\\boxed`."""
    reply = fold_signs(first_turn(reply))
    has_other_boxes = "box" in reply and reply.count("box") > reply.count("\\boxed{")
    return _BOX.sub(r"\\boxed", reply) if has_other_boxes else reply


def without_tags(text: str) -> str:
    return _TAG.sub("", text)


def marked_answer(reply: str, any_key: bool = True) -> Marked | None:
    """What the last pair of answer tags or box tokens holds, or the answer's field in JSON.

    With `any_key`, JSON needs no key named "answer": `result` will do, or else the fields that are no remarks.
    """
    tagged = _in_tags(reply) if _has_tags(reply) else None
    text = tagged.text if tagged else reply
    field = _in_json(text, any_key) if "{" in text and ('"' in text or "':" in text) else None
    return field or tagged


def _in_tags(reply: str) -> Marked | None:
    found: Marked | None = None
    opening = None
    closed_at = 0
    for tag in deque(_TAG.finditer(reply), 100):
        if not tag["closes"]:
            opening = tag
            continue
        text = reply[opening.end() if opening else 0 : tag.start()].strip()
        rest = reply[tag.end() :]
        if not opening and not found and text and tag[0] == "</answer>":
            return Marked(text, rest, closed=False)  # The prompt opened the tag.
        # Empty tags, or "<answer> and </answer>", only repeat the prompt's instruction.
        if opening and text.strip(". …") and text not in ("and", "answer here"):
            gap = reply[closed_at : opening.start()]
            if found and _BETWEEN_TAGS.fullmatch(gap):  # A list of answers, or a hedge.
                found = Marked(found.text + gap + text, rest)
            elif not _may_hold_working(opening) or (not found and (" " not in text or not rest.strip())):
                found = Marked(text, rest)
            closed_at = tag.end()
        opening = None
    if opening and not found:  # A stop string may have removed the closing tag.
        text = reply[opening.end() :].strip()
        return Marked(text, "", closed=False) if text and not text.startswith("tag") else None
    return found


def _may_hold_working(tag: re.Match[str]) -> bool:
    """Whether the tag may hold the working or a tool's output, as `<solution>` may and `<answer>` does not."""
    return bool(re.search("solution|result|response", tag[0], re.I))


def _in_json(reply: str, any_key: bool) -> Marked | None:
    """The answer in the last object. `json` cannot read it: models use single quotes, bare LaTeX, or get cut off."""
    fields, end = _last_object(reply)
    closed = end <= len(reply)
    fields = [field for field in fields if field.value and not _REMARK_KEY.search(field.key)]
    rest = reply[end:].strip("` \n")
    named = [field for field in fields if _ANSWER_KEY.fullmatch(field.key)]
    if not named and (rest or not any_key or not closed):
        return None
    named = named or [field for field in fields if _RESULT_KEY.search(field.key)]
    if named:
        # A "final" key comes first, then the outermost, then the last.
        best = max(reversed(named), key=lambda field: ("final" in field.key, -field.depth))
        return Marked(best.value, rest)
    return Marked("\n".join(field.value for field in fields), rest) if fields else None


class _Field(NamedTuple):
    key: str
    value: str
    depth: int


def _last_object(reply: str) -> tuple[list[_Field], int]:
    """The fields of the last JSON object, and where it ends. A dict in a line of code does not count."""
    last: tuple[list[_Field], int] = [], 0
    end = 0
    while opening := _JSON_START.search(reply, end):
        start = opening.start()
        fields, end = _object_at(reply, start)
        if not _CODE_BEFORE.search(reply, max(0, start - 12), start):
            last = fields, end
    return last


def _object_at(reply: str, start: int) -> tuple[list[_Field], int]:
    """The fields of one object at every depth, and where it ends. The end is past the reply if it is cut off."""
    fields = []
    depth = 0
    for part in _JSON_PART.finditer(reply, start):
        if part["key"]:
            fields.append(_Field(part["key"], _json_value(part["value"].strip()), depth))
        elif part[0] == "{":
            depth += 1
        elif part[0] == "}":
            depth -= 1
        if depth == 0:
            return fields, part.end()
    return fields, len(reply) + 1


def _json_value(value: str) -> str:
    if value.startswith("["):
        return re.sub(r"""["']""", "", value[1:-1]).strip() if value[1:].lstrip()[:1] in "\"'" else value
    if not value.startswith(('"', "'")):
        return value
    # JSON would read the \f of \frac and the \b of \boxed as control characters.
    escapes = r'\\(?:["\\/]|n(?![eu]q?\b)|u[0-9a-fA-F]{4})'
    return fold_signs(re.sub(escapes, _unescaped, value[1:-1])).strip()


def _unescaped(escape: re.Match[str]) -> str:
    sign: str = json.loads(f'"{escape[0]}"')
    return escape[0] if unicodedata.category(sign) == "Cs" else sign  # Half a surrogate pair cannot be written out.
