"""Where a reply states its answer, whatever kind of answer that is.

A cue is the word or sign that announces an answer: "answer" in any language, `\\boxed`, "####" or "A:".
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Generic, Literal, NamedTuple, TypeVar

from evalmake.records import Sample
from evalmake.scoring.extract.languages import ANSWER, CORRECT, IS, NOT, NOT_AFTER, OR, WRONG
from evalmake.scoring.extract.sentences import LONG_WINDOW, WINDOW
from evalmake.scoring.extract.structure import marked_answer, standard_form
from evalmake.scoring.extract.unasserted import OTHERS_ANSWER, withdrawal

MAX_CUES = 100
"""Only this many cues are read, from the last, so that a reply that loops takes little time."""
_TAIL = 100
"""The last cue is mostly within this many characters of the end, so they are searched first."""

_CUES = ("\\boxed", "####", "\na:", *ANSWER)
_ASCII_CUES = tuple(cue for cue in _CUES if cue.isascii())
_LONGEST_CUE = max(map(len, _CUES))
_LINK_BY_SPACE = rf"""
    (?<!answer) (?:\ (?:az?|{CORRECT}|گزینه)){{0,2}} (?:\ |(?<=案))
    (?= [*(]{{0,3}} (?-i:[A-Z]|-?\d[\d.,]*) [*)]{{0,3}}   # A label or a number,
        (?:\ {IS}|'?d[ıiu]r)?                            # perhaps a verb,
        (?:[।۔。]|[.*]*(?:\n|\Z)|\.\ ))                    # and the end of the sentence.
"""
"""For languages that put the verb last or leave it out: "A válasz (B)."."""
_LINK_BY_WORDS = rf"""
    (?!s?\ (?:choice\ |option\ )?[*(]{{0,3}}(?-i:[A-HJ]|I(?=\ is|:))[\ :)*])  # "Answer A is" speaks of an option.
    (?:s|(?<!answer)(?<=[a-zа-я])[a-zıźа-я]{{1,5}})?                          # The word's ending.
    (?!["']\ ?:)                                                              # JSON keys are read by structure.py.
    [*_"'}}\ ]{{0,6}}
    (?: (?P<label>[:=\]ঃ፦]|\n|(?<=:))
      # Up to six words and a verb: "answer to the question is", but not "answer is found by".
      | (?:\ ?(?!{NOT})[\w'\u0300-\u036f\u0900-\u0dff]+(?<!not)(?<!n't)\ ){{0,6}}?
        {IS} (?!\ (?:found|given|\w+ed)\ (?:by|from|as\ follows))
      # Up to three words and a colon: "answer in dollars:", but not "answer choices:".
      | (?!\ ?(?:choices|options|\w+\ (?:part|step))) (?:\ \w+){{1,3}}? [*\ ]{{0,3}} :
      # A dash, or a verb or particle of Chinese, Japanese, Korean, Thai or Telugu.
      | — | -\ | [应應就]?[该該]?[是为為选] | [は은는] | ที่ถูก(?:ต้อง)?คือ | (?<=ం) | (?<=ตอบ)(?=\W*[A-Z\d]))
"""
_LINK = re.compile(rf"(?:{_LINK_BY_SPACE}|{_LINK_BY_WORDS}) (?!\ {NOT}\ (?-i:\W?[A-Z\d])) [\s:]*", re.X | re.I)
"""What joins the word "answer" to the answer, unless "not" follows."""
_DENIED = re.compile(rf"\S{{1,12}}? ?{NOT_AFTER}")
_OPENINGS = ("\n", "\n**", "\nthe ", ". the ", "so the ", "therefore, the ", "\nfinal ", "**final ", ". the final ")
"""The usual text before a cue. After it, the slower checks for a supposed answer are skipped."""
_NOT_YET = re.compile(r"\W*(?:Step 1|1[.)] .*\n\W*2[.)] )|[^\s?]{1,20}\?", re.S)
"""After a cue: the first step of the working, or a guess with a question mark."""
_ONLY_ITEM = re.compile(r"\A\**1[.)] (?=.*\d|\W*[A-Z]\b)")
"""The "1." of a list that has one item, which holds a number or a label."""
_SUPPOSED = re.compile(
    r"\b(?:if|whether|suppose|assum\w+|check\w*|verif\w+|confirm|tempting|previous|earlier|initial|other|to|thought"
    r"|(?:would|might|may) (?:say|think|argue)|n[o']t (?:think|mean))(?: (?:that|the|my|our|this))* \Z"
    rf"|(?:{WRONG} ?|오|不)\Z"
)
"""Words before a cue which show that the answer is not asserted: "if the", "check the", "wrong"."""
_FOLLOW_UP = re.compile(
    r"""\n[\ \#*]{0,6}(?:
        (?:Q|(?:New\ |Next\ |(?:Here(?:'s|\ is)\ a|A)nother\ )?(?:[Qq]uestion|QUESTION|[Pp]roblem|Example|Exercise)
          |User|Human|Frage|Pregunta|Задача|Вопрос|Swali|问题|問題|โจทย์|প্রশ্ন|ప్రశ్న)
        (?:\ ?\d{1,3})?[*\ ]{0,3}[:\n] | \[Question\])""",
    re.X,
)
"""A line that starts another question: "Q:", "Problem 2:", "User:"."""
_SUB_QUESTION = re.compile(r"Q(?:uestion)? ?1\W")
"""A model that numbers its questions from 1 is splitting up the problem that it was given."""
_HEADING = re.compile(r"\s*(?:\d+[.)] |\**[^\W\d]{3})")
"""What follows "####" in a Markdown heading: a numbered title, or a word."""
_STRUCK_OUT = re.compile(r"~~[^~\n]+~~")
_PREFACE = re.compile(
    r"|\**(?:let|i will|i'll|sure|okay|here|to solve|we (?:need|know|are)|given|#)[^\n=]*|[^\n\d]{12,}!"
    r"|.*:\**",
    re.I | re.S,
)
"""Text that only leads into the work: "Let me solve this.", "Sure!", or anything that ends in a colon."""
_BRACE = re.compile(r"\\.|[{}]")
_OTHER_BOX = re.compile(rf"\\boxed\{{[^{{}}]+\}}\W*{OR}\W*\Z")
"""A box and the word "or"."""
_BARE_BOX = re.compile(r"(?: +|(?=\d))([^\s$]+)")
r"""What follows a `\boxed` that has no braces."""


T = TypeVar("T")


class Answer(NamedTuple, Generic[T]):
    value: T
    inferred: bool = False
    """The reply did not state it, so it was taken from what the reply mentions."""


class Statement(NamedTuple):
    """One place where the reply states an answer."""

    start: int
    end: int
    """Where the cue ends, with its link or its box."""
    text: str
    """What follows the cue, or what a box holds."""
    kind: Literal["box", "label", "claim"]
    """A `claim` is like "the answer is". A `label` is like "Answer:", which may be only a heading for the working."""


def statements(reply: str) -> Iterator[Statement]:
    """The reply's statements, from the last to the first."""
    lower = reply.replace("İ", "I").lower()  # The lower case of İ is two characters, which would shift the positions.
    for start, cue in islice(_find_cues(lower), MAX_CUES):
        end = start + len(cue)
        if cue == "\\boxed":
            statement = _box(reply, start, end)
        elif cue == "####":
            statement = _after_hashes(reply, start, end)
        else:
            statement = _after_word(reply, lower, start, cue)
        if statement:
            yield statement


def _find_cues(lower: str) -> Iterator[tuple[int, str]]:
    """Each cue with its position, from the last to the first."""
    cues = _ASCII_CUES if lower.isascii() else _CUES
    split = max(0, len(lower) - _TAIL)
    yield from _cues_between(lower, cues, split, len(lower))
    if split:
        yield from _cues_between(lower, cues, 0, split)


def _cues_between(lower: str, cues: tuple[str, ...], start: int, end: int) -> list[tuple[int, str]]:
    """The cues that begin in this range, from the last to the first."""
    text = lower[start : end + _LONGEST_CUE]
    found = []
    for cue in cues:
        if cue not in text:
            continue
        at = text.rfind(cue, 0, end - start + len(cue) - 1)
        for _ in range(MAX_CUES):
            if at < 0:
                break
            found.append((start + at, cue))
            at = text.rfind(cue, 0, at)
    return sorted(found, reverse=True)


def _after_hashes(reply: str, start: int, end: int) -> Statement | None:
    """GSM8K's "#### 18"."""
    line = reply[end : end + WINDOW].partition("\n")[0]
    if len(line.split()) > 3 or _HEADING.match(line):
        return None
    return Statement(start, end, line, "claim")


def _after_word(reply: str, lower: str, start: int, cue: str) -> Statement | None:
    """The statement that a word for "answer" begins, if it begins one."""
    if cue == "\na:" and "\nb:" in lower:
        return None  # The first of a list of options.
    if len(cue) < 6 and cue.isalpha() and cue.isascii() and lower[start - 1 : start].isalpha():
        return None  # Part of another word, as "amsa" is of "samsara".
    end = start + len(cue)
    link = _LINK.match(reply, end, end + WINDOW)
    if not link:
        return None
    before = lower[max(0, start - 80) : start]
    is_usual = (cue == "\na:" or start == 0 or before.endswith(_OPENINGS)) and " would " not in link[0]
    if not is_usual and (_is_supposed(before, link[0]) or _in_others_answer(lower, start)):
        return None
    text = reply[link.end() : link.end() + WINDOW]
    if _NOT_YET.match(text) or (not text.isascii() and _DENIED.match(text)):
        return None
    if "\n" in link[0]:
        text = _ONLY_ITEM.sub("", text)
    is_label = link["label"] is not None and not before.endswith("final ")
    return Statement(start, link.end(), text, "label" if is_label else "claim")


def _is_supposed(before: str, link: str) -> bool:
    """Whether the answer is only spoken of: "if the answer is 5", "check the answer:"."""
    if " would " in link and re.search(r"\b(?:if|had|unless|otherwise)\b[^.\n]*\Z", before):
        return True
    return bool(_SUPPOSED.search(before, len(before) - 26))


def _in_others_answer(reply: str, at: int) -> bool:
    clauses = OTHERS_ANSWER.finditer(reply, max(0, at - 60), at + 60)
    return any(clause.start() <= at < clause.end() for clause in clauses)


def boxes(reply: str, end: int) -> Iterator[Statement]:
    """The boxes that begin before `end`, from the last to the first."""
    for _ in range(MAX_CUES):
        end = reply.rfind("\\boxed", 0, end)
        if end < 0:
            return
        if box := _box(reply, end, end + len("\\boxed")):
            yield box


def _box(reply: str, start: int, end: int) -> Statement | None:
    """What a box holds, up to its matching brace. None if it is empty or never closed."""
    if not reply[end : end + 3].lstrip().startswith("{"):
        bare = _BARE_BOX.match(reply, end, end + WINDOW)
        return bare and Statement(start, bare.end(), bare[1].rstrip(".,"), "box")
    depth = 0
    for brace in _BRACE.finditer(reply, end, end + LONG_WINDOW):
        if brace[0] == "{":
            depth += 1
        elif brace[0] == "}":
            depth -= 1
        if depth == 0:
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
        # The text after the tags may overrule them, so the marked answer becomes one statement among others.
        return f"Final answer: {marked.text}\n{marked.rest}", False
    return marked.text, marked.closed


def own_part(reply: str) -> str:
    """The reply without struck-out text, up to where the model goes on to ask itself another question."""
    if "~~" in reply:
        reply = _STRUCK_OUT.sub("", reply)
    if ". Q" in reply:
        reply = reply.replace(". Question:", ".\nQuestion:").replace(". Q:", ".\nQ:")
    for follow_up in islice(_FOLLOW_UP.finditer(reply), 3):
        own = reply[: follow_up.start()]
        if _SUB_QUESTION.search(own):
            break
        # Before any answer, the model may be restating its problem or giving an example.
        is_turn = follow_up[0].endswith((":", "]")) and "Example" not in follow_up[0]
        if any(statements(own)) or marked_answer(own) or (is_turn and not _PREFACE.fullmatch(own.strip()[-WINDOW:])):
            return own
    return reply


def other_box(reply: str, box: Statement) -> str:
    """The text from the box before this one, if only "or" stands between them."""
    found = _OTHER_BOX.search(reply, max(0, box.start - 60), box.start) if box.kind == "box" else None
    return found[0] if found else ""
