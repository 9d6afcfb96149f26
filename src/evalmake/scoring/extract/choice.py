"""The choice that a reply gives as its answer."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain

from evalmake.records import letter
from evalmake.scoring.extract.languages import CORRECT, CORRECT_OPTION, IS, OR
from evalmake.scoring.extract.mentions import Choices, asserted, mentions, with_latin_letters, without_markup
from evalmake.scoring.extract.multiple import hedges, with_lists_joined
from evalmake.scoring.extract.sentences import LONG_WINDOW, THEREFORE, WINDOW
from evalmake.scoring.extract.statements import MAX_CUES, Answer, Statement, answer_part, other_box, statements
from evalmake.scoring.extract.structure import fold_signs
from evalmake.scoring.extract.unasserted import OTHERS_ANSWER, alternative, is_counterfactual, withdrawal

_Stated = tuple[int, set[str]]
"""Where a cue ends, and the labels that it names."""

_LOWER_LABEL = re.compile(
    rf"\W{{0,3}}(?:[Oo]ption |[Cc]hoice )?\(?([a-z])(?:\)?(?:,| {OR}) \(?(?!i )([a-z])\b"
    r"|[):,]|\.(?!\w)|[ \]]*(?:\n|\Z)| because)"
)
"""A label in lower case, or two of them: "b)", "option c.", "a or b"."""
_FILLER = re.compile(
    r"(?:[\W_]|选项|ข้อ|विकल्प|الخيار"
    r"|\b(?:[a-z]+ly|options?|choices?|letter|вариант|la|(?-i:a(?= |\Z))|letra|opci[oó]n"
    r"|therefore|thus|then|indeed|most|still|either|the|i think|it is|it's)\b)*",
    re.I,
)
"""What may stand between a cue and its choice."""
_FILLER_WORD = re.compile(r"\A(?:option|choice) ", re.I)
_CUE = re.compile(
    r"""\b(?:
        (?:correct|right|best|final|my|appropriate|likely|closest)\ (?:option|choice|one|statement|response|pick)
        (?:\ (?:is|would\ be|must\ be)|\**:)
      | (?:i|we)(?:'ll|'d|\ will|\ would)?\ (?:choose|pick|select|go\ with|say)
      | going\ with
      | (?:corresponds\ to|matches)\ (?=\W{0,3}(?:option|choice|\()))
    | (?<!不)(?<!不[能应可])选择?(?![项；。，])  # "Choose", but not "do not choose".
    | (?<!不)(?:正确|符合题意)的?(?:选项|一项|说法)?[是为:]  # "The correct one is".
    | ^\**(?:choice|selection|selected\ option)\**:
    | ^\**ans\**[.:]""",
    re.I | re.M | re.X,
)
"""Words that announce a choice, other than "answer"."""
_FOREIGN_CUE = re.compile(rf"{CORRECT}(?: \w+)?(?: {IS}| ?[:は])|{CORRECT_OPTION}(?: {IS})?", re.I)
_APPROVAL = re.compile(
    r"""\ (?:is|are|as|seems|must\ be|would\ be)\ (?:\w+ly\ )?(?:(?:the|my|our)\ (?:only\ |most\ |\w+st\ )?)?\**
      (?: correct|right(?!\ to|\ of)|best|answer|final\ answer|appropriate
        | (?:more|most)\ (?:plausible|likely|accurate)(?!\ \w))\b
    | \ fits\ be(?:st|tter)
    | (?P<tick>
        (?:\ [-–—(]|:\**|(?<=\b[A-Z])[).])\ ?\**(?i:correct|right)\b(?!\ \w|\?)  # "B: correct"
      | \ ?[✓✔✅]
      | (?:选?项)?(?:的?(?:说法|表述))?[:，]?才?是?(?:正[确確]|对的|对(?!\w)|最合适|最佳))
    | が正""",
    re.X,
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
"""The gap between two sentences. The full stop of a label, as in "B. Venus", ends none."""
_WORKING = re.compile(r"\w{3,}(?: \w+)? (?:is|was|has) (?!correct|right|the (?:correct|right|best))[^.]*\. \w")
"""A sentence of reasoning that another follows: "Mercury is closer. But"."""
_LISTED = re.compile(r"^[ -]{0,4}(?:Option )?\(?([A-Z]{1,2})(?:[).:](?=\s|$)| -| *$)", re.M)
"""A line that starts with a label: "A. ", "- (B) ", "Option C:"."""


def find_choice(reply: str, texts: list[str], multiple: bool = False) -> Answer[set[str]]:
    """The labels that the reply gives. Unless the question asks for `multiple` choices, several are a hedge."""
    choices = {letter(index): _comparable(text) for index, text in enumerate(texts)}
    reply, marked = answer_part(reply)
    reply = _with_plain_labels(reply, choices, multiple)
    reply = _without_others_answers(reply, texts, choices)
    stated = next(_stated(reply, choices, multiple), None)
    if stated:
        end, labels = stated
        correction = withdrawal(reply, end)
        if correction and (corrected := _concluded(correction, choices, is_correction=True)):
            return Answer(corrected, inferred=True)
        if other := _opening(without_markup(alternative(reply, end)), choices) - labels:
            return Answer(set() if multiple else labels | other)
        answer = Answer(labels)
    else:
        answer = Answer(_concluded(reply, choices), inferred=not marked and not _stands_alone(reply, choices))
    return Answer(set()) if multiple and hedges(reply, answer.value, choices) else answer


def _comparable(choice: str) -> str:
    return " ".join(without_markup(fold_signs(choice)).lower().split()).rstrip(".")


def _with_plain_labels(reply: str, choices: Choices, multiple: bool) -> str:
    """The reply with its labels in Latin letters, and without the boxes that hold no choice."""
    reply = re.sub(r"\A\s*(?:1\.|A:(?= \(?[A-Z]\W*\Z)) ", "", reply)  # "1. B" and "A: B" mean B.
    reply = with_latin_letters(reply, choices)
    if "\\boxed" in reply:
        reply = _BOX.sub(lambda box: box[0] if _holds_choice(box[1], choices) else "", reply)
    return with_lists_joined(reply, choices) if multiple else reply


def _without_others_answers(reply: str, texts: list[str], choices: Choices) -> str:
    """The reply without clauses such as "many would pick A", unless a choice is worded so or none is left."""
    own = reply[:-LONG_WINDOW] + OTHERS_ANSWER.sub("", reply[-LONG_WINDOW:])
    if own == reply or any(map(OTHERS_ANSWER.search, texts)):
        return reply
    return own if mentions(without_markup(own[-LONG_WINDOW:]), choices) else reply


def _holds_choice(box: str, choices: Choices) -> bool:
    """Whether a box holds a label or a choice's text, and not some other formula."""
    if "\\mathcal" in box or "\\mathbb" in box:
        return False
    text = without_markup(box).strip()
    result = re.split(r"=|≈|\\approx", text)[-1].strip()
    return bool(_BOXED_LABEL.match(text)) or _is_mention(result, choices, with_unit=True)


def _stands_alone(reply: str, choices: Choices) -> bool:
    """Whether the first or last line is just a choice, or the reply is a label and the start of its text."""
    reply = reply.strip()
    first_line = without_markup(reply[:WINDOW]).partition("\n")[0]
    last_line = without_markup(reply[-WINDOW:]).rpartition("\n")[2]
    label, _, start = first_line.partition(" ")
    if "\n" not in reply and choices.get(label.strip("().:").upper(), "?").startswith(start.lower()):
        return True
    return any(_is_mention(_FILLER_WORD.sub("", line).rstrip(". "), choices) for line in (first_line, last_line))


def _stated(reply: str, choices: Choices, multiple: bool) -> Iterator[_Stated]:
    """The choices that the reply states. The plainest kind of cue comes first, and within a kind the last cue."""
    yield from _after_statements(reply, choices)
    for cue in chain(_last_first(_CUE, reply), _last_first(_FOREIGN_CUE, reply)):
        if labels := _opening(without_markup(reply[cue.end() : cue.end() + WINDOW]), choices):
            yield cue.end(), labels
    for verdict in _FITS_QUESTION, _ENDS_IN_CORRECT:
        if labels := _before_chinese_verdicts(verdict, reply, choices):
            yield len(reply), labels
    yield from _before_approvals(reply, choices, multiple)


def _after_statements(reply: str, choices: Choices) -> Iterator[_Stated]:
    """A box that holds a choice's value and not its label may be a step of the working, so it comes last."""
    boxed_values = []
    for statement in statements(reply):
        labels = _in_statement(reply, statement, choices)
        if not labels:
            continue
        if statement.kind == "box" and not _BOXED_LABEL.match(without_markup(statement.text)):
            boxed_values.append((statement.end, labels))
        else:
            yield statement.end, labels
    yield from boxed_values


def _in_statement(reply: str, statement: Statement, choices: Choices) -> set[str]:
    text = without_markup(other_box(reply, statement) + statement.text).lstrip(" \n:#>")
    heads_working = statement.kind == "label" and statement.start == 0 and _WORKING.match(text)
    labels = set() if heads_working else _opening(text, choices)
    if not labels and statement.kind != "label":
        labels = asserted(_SENTENCES.split(text)[0].rpartition("=")[2], choices)
    if not labels and text.startswith("A ") and reply.endswith(" is ", 0, statement.end):
        # Within a sentence, a capital A is no article.
        labels = asserted("(A)" + _SENTENCES.split(text)[0][1:], choices)
    return labels


def _before_approvals(reply: str, choices: Choices, multiple: bool) -> Iterator[_Stated]:
    """The choices before words such as "is correct". Ticks in a list are gathered, since they may approve several."""
    ticked: set[str] = set()
    for approval in _last_first(_APPROVAL, reply):
        clause = _SENTENCES.split(without_markup(reply[max(0, approval.start() - WINDOW) : approval.start()]))[-1]
        found = mentions(clause, choices)
        if not found:
            continue
        last = found[-1]
        ends_clause = last.end >= len(clause.rstrip(") ,"))
        if ends_clause and last.labels <= asserted(clause, choices):
            if not (approval["tick"] or ticked or multiple):
                yield approval.end(), last.labels
            ticked |= last.labels
    if ticked:
        yield len(reply), ticked


def _last_first(pattern: re.Pattern[str], reply: str) -> Iterator[re.Match[str]]:
    return reversed(deque(pattern.finditer(reply), MAX_CUES))


def _before_chinese_verdicts(verdict: re.Pattern[str], reply: str, choices: Choices) -> set[str]:
    """For each verdict, the last choice that its line names before it."""
    if reply.isascii():
        return set()
    labels: set[str] = set()
    for match in _last_first(verdict, reply):
        line = without_markup(reply[max(0, match.start() - WINDOW) : match.end()]).rpartition("\n")[2]
        if found := mentions(line, choices):
            labels |= found[-1].labels
    return labels


def _opening(text: str, choices: Choices) -> set[str]:
    """The choices that the text opens with, unless it only goes through them one by one."""
    first = next(iter(mentions(text, choices)), None)
    lower = _LOWER_LABEL.match(text)
    if lower and not (first and first.start <= lower.start(1)):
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


def _concluded(reply: str, choices: Choices, is_correction: bool = False) -> set[str]:
    """The choices of a reply that has no cue. The first of these that gives any is taken:

    1. A choice alone on the last line.
    2. A last sentence that concludes ("So it is B") or corrects.
    3. A label that opens the reply.
    4. The last sentence of a long reply, or every sentence of a short one.
    """
    head = without_markup(reply[:LONG_WINDOW]).strip()
    tail = without_markup(reply[-LONG_WINDOW:]).strip()
    last_line = tail.rpartition("\n")[2]
    lists_choices = len({*_LISTED.findall(head), *_LISTED.findall(tail)} & choices.keys()) > 1
    is_set_apart = tail == last_line or tail.endswith("\n\n" + last_line) or (not lists_choices and len(last_line) < 5)
    if is_set_apart and _is_mention(last_line, choices) and (labels := _opening(last_line, choices)):
        return labels

    sentences = [sentence for sentence in _SENTENCES.split(tail) if sentence.strip()] or [""]
    if len(sentences) > 1 and is_counterfactual(sentences[-1], question=""):
        sentences.pop()
    working = _is_working(tail, sentences)
    ends_in_list = lists_choices and _LISTED.match(last_line)
    last = set() if ends_in_list else _in_last_sentence(sentences[-1], choices, working)
    if last and (is_correction or THEREFORE.search(sentences[-1])):
        return last

    opens_list = lists_choices and not re.match(r".*\n\n", head)
    if not opens_list and _opens_with_choice(head, sentences[0], choices, working):
        labels = _opening(head.partition("\n")[0], choices)
        if labels:
            return labels

    if working or lists_choices:
        return last
    return {label for sentence in sentences for label in asserted(sentence, choices)}


def _is_working(text: str, sentences: list[str]) -> bool:
    """Whether the text is reasoning, which names choices in passing: it is long, calculates, or is cut off."""
    is_cut_off = len(sentences) > 1 and not text.endswith((".", "。", "!", ")"))
    return len(sentences) > 4 or len(text) > WINDOW or "=" in text or is_cut_off


def _opens_with_choice(head: str, first_sentence: str, choices: Choices, working: bool) -> bool:
    has_label = _LISTED.match(head) or _LOWER_LABEL.match(head)
    # In working, a longer opening such as "(a) We first find the mass" numbers a part of the problem.
    if has_label and (not working or len(first_sentence) < 5 or head[1] == "."):
        return True
    return _is_mention(first_sentence.rstrip(".!"), choices)


def _is_mention(text: str, choices: Choices, with_unit: bool = False) -> bool:
    """Whether the text is one mention of a choice and no more. With `with_unit`, a unit may follow it."""
    found = mentions(text, choices)
    if not found or found[0].start > 1:
        return False
    end = found[0].end
    return end >= len(text) - 1 or (with_unit and bool(_UNIT.fullmatch(text, end)))


def _in_last_sentence(sentence: str, choices: Choices, working: bool) -> set[str]:
    """The choices that the last sentence asserts. In working, two signs must show that it is a conclusion."""
    result = sentence.rpartition("=")[2]
    if result != sentence and not _is_mention(result.rstrip("."), choices):
        return set()
    ends_in_choice = any(last.end >= len(result.rstrip(".。!)")) for last in mentions(result, choices))
    finished = sentence.endswith((".", "。", "!"))
    concludes = bool(THEREFORE.search(sentence)) and (finished or result == sentence)
    signs = sum([ends_in_choice, finished, concludes])
    return asserted(result, choices) if signs >= 2 or not working else set()
