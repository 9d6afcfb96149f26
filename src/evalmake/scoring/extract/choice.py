"""The choice that a reply gives as its answer."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain

from evalmake.records import letter
from evalmake.scoring.extract.languages import CORRECT, CORRECT_OPTION, IS, OR
from evalmake.scoring.extract.mentions import Choices, asserted, mentions, plain, with_latin_letters
from evalmake.scoring.extract.multiple import hedges, with_lists_joined
from evalmake.scoring.extract.sentences import REACH, THEREFORE
from evalmake.scoring.extract.statements import TRIES, Answer, answer_part, other_box, statements
from evalmake.scoring.extract.structure import fold_signs
from evalmake.scoring.extract.unasserted import RIVAL, alternative, is_counterfactual, withdrawal

_LOWER_LABEL = re.compile(
    rf"\W{{0,3}}(?:[Oo]ption |[Cc]hoice )?\(?([a-z])(?:\)?(?:,| {OR}) \(?(?!i )([a-z])\b"
    r"|[):,]|\.(?!\w)|[ \]]*(?:\n|\Z)| because)"
)
_FILLER = re.compile(
    r"(?:[\W_]|选项|ข้อ|विकल्प|الخيار"
    r"|\b(?:[a-z]+ly|options?|choices?|letter|вариант|la|(?-i:a(?= |\Z))|letra|opci[oó]n"
    r"|therefore|thus|then|indeed|most|still|either|the|i think|it is|it's)\b)*",
    re.I,
)
"""What may stand between a cue and its choice."""
_FILLER_WORD = re.compile(r"\A(?:option|choice) ", re.I)
_CUE = re.compile(
    r"\b(?:(?:correct|right|best|final|my|appropriate|likely|closest) (?:option|choice|one|statement|response|pick)"
    r"(?: (?:is|would be|must be)|\**:)|(?:i|we)(?:'ll|'d| will| would)? (?:choose|pick|select|go with|say)|going with"
    r"|(?:corresponds to|matches) (?=\W{0,3}(?:option|choice|\()))|(?<!不)(?<!不[能应可])选择?(?![项；。，])"
    r"|(?<!不)(?:正确|符合题意)的?(?:选项|一项|说法)?[是为:]"
    r"|^\**(?:choice|selection|selected option)\**:|^\**ans\**[.:]",
    re.I | re.M,
)
"""Words that announce a choice, other than "answer"."""
_CUE_ABROAD = re.compile(rf"{CORRECT}(?: \w+)?(?: {IS}| ?[:は])|{CORRECT_OPTION}(?: {IS})?", re.I)
_PRAISE = re.compile(
    r" (?:is|are|as|seems|must be|would be) (?:\w+ly )?(?:(?:the|my|our) (?:only |most |\w+st )?)?\**"
    r"(?:correct|right(?! to| of)|best|answer|final answer|appropriate"
    r"|(?:more|most) (?:plausible|likely|accurate)(?! \w))\b| fits be(?:st|tter)"
    r"|(?P<tick>(?: [-–—(]|:\**|(?<=\b[A-Z])[).]) ?\**(?i:correct|right)\b(?! \w|\?)| ?[✓✔✅]"
    r"|(?:选?项)?(?:的?(?:说法|表述))?[:：，]?才?是?(?:正[确確]|对的|对(?!\w)|最合适|最佳))|が正"
)
"""Words that approve the choice before them. A `tick` is a verdict in a list, which may approve several."""
_FITS_QUESTION = re.compile(r"(?<![不太])(?:符合题意|符合题干|当选)(?!的)")
"""Where the false statement is asked for, a Chinese reply calls the others correct and says that this one fits."""
_ENDS_IN_CORRECT = re.compile(r"[，。.] ?正确(?=[。；]|$)", re.M)
_BOX = re.compile(r"\\boxed ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\}){1,400})\}")
_BOXED_LABEL = re.compile(
    r"""[^\w\\]*(?:
        [A-Za-z]{1,2}(?:[).:~]|\W*\Z|\ +-?\d|\ ?[,、/]\ ?[A-Z]\b(?![_^])|\ +(?:[-(]\ ?)?(?:[A-Za-z]{3}|or\b)
          |\ *\\(?:q?quad|d?frac))
      | (?i:option|choice|letter|(?:the\ )?answer|[^\x00-\x7f]{2}))
    | .*(?:\ \(|arrow\ ?\(?)[A-Z]\)?\Z""",
    re.X,
)
"""What a box holds if it names a choice by its label."""
_UNIT = re.compile(r"[ ^\\]*[A-Za-z°%][A-Za-z/ ]*(?:\^\d)?")
_SENTENCES = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.) +|(?<=[a-z] [A-Z]\.) +(?=[A-Z][a-z]* )|\n+|(?<=。)")
_WORKING = re.compile(r"\w{3,}(?: \w+)? (?:is|was|has) (?!correct|right|the (?:correct|right|best))[^.]*\. \w")
_LISTED = re.compile(r"^[ -]{0,4}(?:Option )?\(?([A-Z]{1,2})(?:[).:](?=\s|$)| -| *$)", re.M)


def find_choice(reply: str, texts: list[str], multiple: bool = False) -> Answer[set[str]]:
    """The labels that the reply gives. Unless the question asks for `multiple` choices, several are a hedge."""
    choices = {letter(i): " ".join(plain(fold_signs(text)).lower().split()).rstrip(".") for i, text in enumerate(texts)}
    reply, marked = answer_part(reply)
    reply = re.sub(r"\A\s*(?:1\.|A:(?= \(?[A-Z]\W*\Z)) ", "", reply)  # "1. B" and "A: B" mean B.
    reply = with_latin_letters(reply, choices)
    if "\\boxed" in reply:
        reply = _BOX.sub(lambda box: box[0] if _holds_choice(box[1], choices) else "", reply)
    if multiple:
        reply = with_lists_joined(reply, choices)
    own = reply[: -5 * REACH] + RIVAL.sub("", reply[-5 * REACH :])
    if own != reply and not any(map(RIVAL.search, texts)) and mentions(plain(own[-5 * REACH :]), choices):
        reply = own
    if stated := next(_stated(reply, choices, multiple), None):
        end, labels = stated
        rest = withdrawal(reply, end)
        if rest and (corrected := _concluded(rest, choices, last_word=True)):
            return Answer(corrected, inferred=True)
        if other := _opening(plain(alternative(reply, end)), choices) - labels:
            return Answer(set() if multiple else labels | other)
        answer = Answer(labels)
    else:
        answer = Answer(_concluded(reply, choices), inferred=not marked and not _stands_alone(reply, choices))
    return Answer(set()) if multiple and hedges(reply, answer.value, choices) else answer


def _holds_choice(box: str, choices: Choices) -> bool:
    """Whether a box holds a label or a choice's text, and not some other formula."""
    if "\\mathcal" in box or "\\mathbb" in box:
        return False
    text = plain(box).strip()
    result = re.split(r"=|≈|\\approx", text)[-1].strip()
    return bool(_BOXED_LABEL.match(text)) or _is_mention(result, choices, opens=True)


def _stands_alone(reply: str, choices: Choices) -> bool:
    """Whether the first or last line is just a choice, or the reply is a label and the start of its text."""
    lines = plain(reply.strip()[:REACH]).split("\n")[0], plain(reply.strip()[-REACH:]).split("\n")[-1]
    label, _, start = lines[0].partition(" ")
    cut_short = "\n" not in reply.strip() and choices.get(label.strip("().:").upper(), "?").startswith(start.lower())
    return cut_short or any(_is_mention(_FILLER_WORD.sub("", line).rstrip(". "), choices) for line in lines)


def _stated(reply: str, choices: Choices, multiple: bool) -> Iterator[tuple[int, set[str]]]:
    """The end of each cue and the choices that it names. The plainest kind of cue comes first, and of it the last."""
    boxed_values = []
    for statement in statements(reply):
        text = plain(other_box(reply, statement) + statement.text).lstrip(" \n:#>")
        heads_working = statement.kind == "label" and statement.start == 0 and _WORKING.match(text)
        labels = set() if heads_working else _opening(text, choices)
        if not labels and statement.kind != "label":
            labels = asserted(_SENTENCES.split(text)[0].rpartition("=")[2], choices)
        if not labels and text.startswith("A ") and reply.endswith(" is ", 0, statement.end):
            # Within a sentence, a capital A is no article.
            labels = asserted("(A)" + _SENTENCES.split(text)[0][1:], choices)
        if labels and statement.kind == "box" and not _BOXED_LABEL.match(plain(statement.text)):
            boxed_values.append((statement.end, labels))  # It may be a step of the working, so a letter comes first.
        elif labels:
            yield statement.end, labels
    yield from boxed_values
    for cue in chain(_last_first(_CUE, reply), _last_first(_CUE_ABROAD, reply)):
        if labels := _opening(plain(reply[cue.end() : cue.end() + REACH]), choices):
            yield cue.end(), labels
    if fitting := _passed(_FITS_QUESTION, reply, choices) or _passed(_ENDS_IN_CORRECT, reply, choices):
        yield len(reply), fitting
    ticked: set[str] = set()
    for praise in _last_first(_PRAISE, reply):
        clause = _SENTENCES.split(plain(reply[max(0, praise.start() - REACH) : praise.start()]))[-1]
        for last in mentions(clause, choices)[-1:]:
            if last.end >= len(clause.rstrip(") ,")) and last.labels <= asserted(clause, choices):
                if not (praise["tick"] or ticked or multiple):
                    yield praise.end(), last.labels
                ticked |= last.labels
    if ticked:  # A list of verdicts may pass several.
        yield len(reply), ticked


def _last_first(pattern: re.Pattern[str], reply: str) -> Iterator[re.Match[str]]:
    yield from reversed(deque(pattern.finditer(reply), TRIES))


def _passed(verdict: re.Pattern[str], reply: str, choices: Choices) -> set[str]:
    """The choices that a Chinese verdict is about: for each, the last one that its line names before it."""
    labels: set[str] = set()
    for found in () if reply.isascii() else _last_first(verdict, reply):
        line = plain(reply[max(0, found.start() - REACH) : found.end()]).rpartition("\n")[2]
        for last in mentions(line, choices)[-1:]:
            labels |= last.labels
    return labels


def _opening(text: str, choices: Choices) -> set[str]:
    """The choices that the text opens with, unless it only goes through them one by one."""
    first = next(iter(mentions(text, choices)), None)
    if (lower := _LOWER_LABEL.match(text)) and not (first and first.start <= lower.start(1)):
        return {label.upper() for label in lower.groups() if label} & choices.keys()
    if not first or not _FILLER.fullmatch(text, 0, first.start):
        return set()
    line, _, rest = text.partition("\n")
    goes_through = len(line) > 4 and _LISTED.match(line) and _reviews_choices(text, choices)
    if goes_through and (first.end < len(line) or not rest.startswith("\n")):
        return set()
    if line.startswith(" ", first.end) and first.denied(line):
        return set()
    return first.labels


def _reviews_choices(text: str, choices: Choices) -> bool:
    """Whether the text lists three choices, or lists two and then concludes with one."""
    listed = list(_LISTED.finditer(text))
    count = len({item[1] for item in listed} & choices.keys())
    if count != 2:
        return count > 2
    after_list = text[listed[-1].end() :].partition("\n")[2]
    return bool(THEREFORE.search(after_list) and asserted(after_list, choices))


def _concluded(reply: str, choices: Choices, last_word: bool = False) -> set[str]:
    """Without a cue: a label on the last line, a conclusion, an opening label, or all that a short reply names."""
    head, tail = plain(reply[: 5 * REACH]).strip(), plain(reply[-5 * REACH :]).strip()
    last_line = tail.rpartition("\n")[2]
    listing = len({*_LISTED.findall(head), *_LISTED.findall(tail)} & choices.keys()) > 1
    alone = tail == last_line or tail.endswith("\n\n" + last_line) or (not listing and len(last_line) < 5)
    if alone and _is_mention(last_line, choices) and (labels := _opening(last_line, choices)):
        return labels
    sentences = [sentence for sentence in _SENTENCES.split(tail) if sentence.strip()] or [""]
    if len(sentences) > 1 and is_counterfactual(sentences[-1], question=""):
        sentences.pop()
    working = (
        len(sentences) > 4
        or len(tail) > REACH
        or "=" in tail
        or (len(sentences) > 1 and not tail.endswith((".", "。", "!", ")")))
    )
    last = set() if listing and _LISTED.match(last_line) else _ending(sentences[-1], choices, working)
    if last and (last_word or THEREFORE.search(sentences[-1])):
        return last
    first = sentences[0]
    labelled = _LISTED.match(head) or _LOWER_LABEL.match(head)
    # A longer opening such as "(a) We first find the mass" numbers a part of the working.
    opens = (labelled and (not working or len(first) < 5 or head[1] == ".")) or _is_mention(first.rstrip(".!"), choices)
    if opens and (not listing or re.match(r".*\n\n", head)) and (labels := _opening(head.partition("\n")[0], choices)):
        return labels
    return last if working or listing else {label for sentence in sentences for label in asserted(sentence, choices)}


def _is_mention(text: str, choices: Choices, opens: bool = False) -> bool:
    """Whether the text is one mention and no more. If `opens`, a unit may follow it."""
    for first in mentions(text, choices)[:1]:
        return first.start <= 1 and (first.end >= len(text) - 1 or (opens and bool(_UNIT.fullmatch(text, first.end))))
    return False


def _ending(sentence: str, choices: Choices, working: bool) -> set[str]:
    """Working mentions choices in passing and may be cut off, so two signs must show that it has concluded."""
    result = sentence.rpartition("=")[2]
    if result != sentence and not _is_mention(result.rstrip("."), choices):
        return set()
    ends_in_choice = any(last.end >= len(result.rstrip(".。!)")) for last in mentions(result, choices))
    finished = sentence.endswith((".", "。", "!"))
    concludes = bool(THEREFORE.search(sentence)) and (finished or result == sentence)
    signs = sum([ends_in_choice, finished, concludes])
    return asserted(result, choices) if signs >= 2 or not working else set()
