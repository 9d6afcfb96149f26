"""Where a reply states its answer, whatever kind of answer that is.

Only a bounded stretch is read around each cue, and a bounded number of cues, so that time is linear in the reply.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from evalmake.records import Sample
from evalmake.scoring.extract.languages import ANSWER, CORRECT, IS, NOT, NOT_AFTER, OR, WRONG
from evalmake.scoring.extract.sentences import REACH
from evalmake.scoring.extract.structure import marked_answer, standard_form
from evalmake.scoring.extract.unasserted import (
    RIVAL,
    withdrawal,
)

TRIES = 100
"""Cues that are read, from the last."""

_CUES = ("\\boxed", "####", "\na:", *ANSWER)
_ASCII_CUES = tuple(cue for cue in _CUES if cue.isascii())
_LINK = re.compile(
    rf"""(?:(?<!answer)(?:\ (?:az?|{CORRECT}|گزینه)){{0,2}}(?:\ |(?<=案))  # With no verb before it: "A válasz (B)."
      (?=[*(]{{0,3}}(?-i:[A-Z]|-?\d[\d.,]*)[*)]{{0,3}}(?:\ {IS}|'?d[ıiu]r)?(?:[।۔。]|[.*]*(?:\n|\Z)|\.\ ))
    | (?!s?\ (?:choice\ |option\ )?[*(]{{0,3}}(?-i:[A-HJ]|I(?=\ is|:))[\ :)*])  # "Answer A is" speaks of an option.
      (?:s|(?<!answer)(?<=[a-zа-я])[a-zıźа-я]{{1,5}})?(?!["']\ ?:)[*_"'}}\ ]{{0,6}}
      (?:(?P<label>[:=\]ঃ፦]|\n|(?<=:))
      | (?:\ ?(?!{NOT})[\w'\u0300-\u036f\u0900-\u0dff]+(?<!not)(?<!n't)\ ){{0,6}}?
        {IS}(?!\ (?:found|given|\w+ed)\ (?:by|from|as\ follows))
      | (?!\ ?(?:choices|options|\w+\ (?:part|step)))(?:\ \w+){{1,3}}?[*\ ]{{0,3}}:
      | —|-\ |[应應就]?[该該]?[是为為选]|[は은는]|ที่ถูก(?:ต้อง)?คือ|(?<=ం)|(?<=ตอบ)(?=\W*[A-Z\d]))
    )(?!\ {NOT}\ (?-i:\W?[A-Z\d]))[\s:]*""",
    re.X | re.I,
)
"""What joins the word "answer" to the answer."""
_DENIED = re.compile(rf"\S{{1,12}}? ?{NOT_AFTER}")
_OPENINGS = ("\n", "\n**", "\nthe ", ". the ", "so the ", "therefore, the ", "\nfinal ", "**final ", ". the final ")
"""What mostly stands before a cue, and needs no closer reading."""
_NOT_YET = re.compile(r"\W*(?:Step 1|1[.)] .*\n\W*2[.)] )|[^\s?]{1,20}\?", re.S)
"""After a cue: the first step of the working, or a guess with a question mark."""
_ONLY_ITEM = re.compile(r"\A\**1[.)] (?=.*\d|\W*[A-Z]\b)")
_SUPPOSED = re.compile(
    r"\b(?:if|whether|suppose|assum\w+|check\w*|verif\w+|confirm|tempting|previous|earlier|initial|other|to|thought"
    r"|(?:would|might|may) (?:say|think|argue)|n[o']t (?:think|mean))(?: (?:that|the|my|our|this))* \Z"
    rf"|(?:{WRONG} ?|오|不)\Z"
)
_FOLLOW_UP = re.compile(
    r"""\n[\ \#*]{0,6}(?:
        (?:Q|(?:New\ |Next\ |(?:Here(?:'s|\ is)\ a|A)nother\ )?(?:[Qq]uestion|QUESTION|[Pp]roblem|Example|Exercise)
          |User|Human|Frage|Pregunta|Задача|Вопрос|Swali|问题|問題|โจทย์|প্রশ্ন|ప్రశ్న)
        (?:\ ?\d{1,3})?[*\ ]{0,3}[:\n] | \[Question\])""",
    re.X,
)
_SUB_QUESTION = re.compile(r"Q(?:uestion)? ?1\W")
_STRUCK_OUT = re.compile(r"~~[^~\n]+~~")
_PREFACE = re.compile(
    r"|\**(?:let|i will|i'll|sure|okay|here|to solve|we (?:need|know|are)|given|#)[^\n=]*|[^\n\d]{12,}!"
    r"|.*:\**",
    re.I | re.S,
)
_BRACE = re.compile(r"\\.|[{}]")
_OTHER_BOX = re.compile(rf"\\boxed\{{[^{{}}]+\}}\W*{OR}\W*\Z")
_BARE_BOX = re.compile(r"(?: +|(?=\d))([^\s$]+)")


T = TypeVar("T")


class Answer(NamedTuple, Generic[T]):
    value: T
    inferred: bool = False
    """The reply did not state it, so it was taken from what the reply mentions."""


class Statement(NamedTuple):
    start: int
    end: int
    """Of the cue."""
    text: str
    """What follows the cue, or what a box holds."""
    kind: str
    """`box`, `label` (as in "Answer:", which may only head the working) or `claim` (as in "the answer is")."""


def statements(reply: str) -> Iterator[Statement]:
    """From the last to the first."""
    lower = reply.replace("İ", "I").lower()  # The one letter whose lower case is longer.
    found = []
    for cue in _ASCII_CUES if reply.isascii() else _CUES:
        if cue in lower:
            at = len(lower)
            for _ in range(TRIES):
                if (at := lower.rfind(cue, 0, at)) < 0:
                    break
                found.append((at, cue))
    for start, cue in sorted(found, reverse=True)[:TRIES]:
        end = start + len(cue)
        if cue[0] == "\\":
            if box := _box(reply, start, end):
                yield box
        elif cue == "####":
            line = reply[end : end + REACH].partition("\n")[0]
            if len(line.split()) <= 3 and not re.match(r"\s*(?:\d+[.)] |\**[^\W\d]{3})", line):  # Not a heading.
                yield Statement(start, end, line, "claim")
        elif cue == "\na:" and "\nb:" in lower:
            continue  # The first of a list.
        elif len(cue) < 6 and cue.isascii() and cue.isalpha() and lower[start - 1 : start].isalpha():
            continue  # Part of another word, as "amsa" is of "samsara".
        elif link := _LINK.match(reply, end, end + REACH):
            before = lower[max(0, start - 80) : start]
            usual = (cue == "\na:" or not start or before.endswith(_OPENINGS)) and " would " not in link[0]
            if usual or not (_supposed(before, link[0]) or _in_rival(lower, start)):
                kind = "label" if link["label"] is not None and not before.endswith("final ") else "claim"
                text = reply[link.end() : link.end() + REACH]
                if "\n" in link[0] and not _NOT_YET.match(text):
                    text = _ONLY_ITEM.sub("", text)
                if not _NOT_YET.match(text) and (text.isascii() or not _DENIED.match(text)):
                    yield Statement(start, link.end(), text, kind)


def _supposed(before: str, link: str) -> bool:
    """Whether the answer is only spoken of: "if the answer is 5", "check the answer:"."""
    if " would " in link and re.search(r"\b(?:if|had|unless|otherwise)\b[^.\n]*\Z", before):
        return True
    return bool(_SUPPOSED.search(before, len(before) - 26))


def _in_rival(reply: str, at: int) -> bool:
    return any(rival.start() <= at < rival.end() for rival in RIVAL.finditer(reply, max(0, at - 60), at + 60))


def _box(reply: str, start: int, end: int) -> Statement | None:
    if not reply[end : end + 3].lstrip().startswith("{"):
        bare = _BARE_BOX.match(reply, end, end + REACH)
        return bare and Statement(start, bare.end(), bare[1].rstrip(".,"), "box")
    depth = 0
    for brace in _BRACE.finditer(reply, end, end + 5 * REACH):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            text = reply[end : brace.start()].lstrip()[1:].strip()
            return Statement(start, brace.end(), text, "box") if text else None
    return None


def question_text(sample: Sample) -> str:
    question = sample.messages[-1]["content"]
    return question if isinstance(question, str) else ""


def answer_part(reply: str) -> tuple[str, bool]:
    """The text in which to look for the answer, and whether tags or JSON mark all of that text as the answer."""
    reply = own_part(standard_form(reply))
    marked = marked_answer(reply)
    if not marked:
        return reply, False
    if marked.rest and (any(statements(marked.rest)) or withdrawal(marked.rest, 0)):
        return f"Final answer: {marked.text}\n{marked.rest}", False
    return marked.text, marked.closed


def own_part(reply: str) -> str:
    """The reply less what it strikes out, up to where the model goes on to set itself another problem."""
    if "~~" in reply:
        reply = _STRUCK_OUT.sub("", reply)
    reply = reply.replace(". Question:", ".\nQuestion:").replace(". Q:", ".\nQ:")
    for follow_up in islice(_FOLLOW_UP.finditer(reply), 3):
        own = reply[: follow_up.start()]
        if _SUB_QUESTION.search(own):
            break
        # Before any answer, the model may be restating its problem or giving an example.
        is_turn = follow_up[0].endswith((":", "]")) and "Example" not in follow_up[0]
        if any(statements(own)) or marked_answer(own) or (is_turn and not _PREFACE.fullmatch(own.strip()[-REACH:])):
            return own
    return reply


def other_box(reply: str, box: Statement) -> str:
    """The text from the box before this one, if only "or" stands between them."""
    found = _OTHER_BOX.search(reply, max(0, box.start - 60), box.start) if box.kind == "box" else None
    return found[0] if found else ""
