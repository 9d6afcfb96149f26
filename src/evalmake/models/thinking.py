"""Reads a reply as the server sent it: splits off the reasoning, and cuts the answer at a stop string.

This happens above the store, each time a reply is read, so a better parser costs no request.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from evalmake.config.settings import Settings
from evalmake.records import Reply, Request


class ReasoningMarkers(Settings, frozen=True, kw_only=True):
    """Under a model's `reasoning_markers:`. They replace the forms that evalmake recognises by itself."""

    start: str = ""
    """The text that opens the reasoning. Leave it out if the chat template writes it, so that replies begin inside."""
    end: Annotated[str, Meta(min_length=1)]
    """The text that ends the reasoning. The answer follows it."""


Markers = ReasoningMarkers | bool
"""The user's own markers, true for the usual forms, or false to take the whole reply as the answer."""


class Split(NamedTuple):
    reasoning: str
    answer: str | None
    """None if the reasoning never ends."""


# A tag is a name in any of the brackets that models use: <think>, <|begin_of_thought|>, [THINK], ◁think▷.
_TAG = re.compile(r"<[|｜]?(/?[\w:▁-]{1,40})[|｜]?>|\[(/?[A-Z_]{1,40})\]|◁(/?\w{1,40})▷")
_ABOUT_THINKING = re.compile(r"think|thought|reason|reflection|scratchpad|monologue|inner_|思考", re.IGNORECASE)
_END_SIGN = re.compile(r"^/|(?<![a-z])(?:end|suffix)(?![a-z])", re.IGNORECASE)
# Gemma's thought channel is the one pair whose closing tag does not repeat the name.
_GEMMA_START = "<|channel>thought"
_GEMMA_END = "<channel|>"
_ANSWER_TOKENS = re.compile(r"<\|(?:begin_of|start|end_of|end)_(?:solution|response|answer)\|>", re.IGNORECASE)

_HARMONY_HEADER = re.compile(
    r"(?:<\|start\|>assistant[^<]{0,80})?<\|channel\|>(\w+)[^<]{0,80}(?:<\|constrain\|>[^<]{0,40})?<\|message\|>"
)
_HARMONY_END = re.compile(r"<\|(?:end|return|call)\|>")
# A server that skips special tokens leaves the channels' names joined to the text: "analysisWe need…assistantfinal84".
_BARE_ANALYSIS = re.compile(r"\s*(?:assistant)?analysis(?=[A-Z][a-z'’]*[:,]? [\w\"“]|[^\x00-\x7f])")
_BARE_FINAL = re.compile(r"assistantfinal(?: ?json(?=\s*[{\[]))?")

_INLINE_QUOTATION = re.compile(r"""`[^`]*`|(?<!\w)[rfb]?"[^"]{0,80}"|(?<!\w)[rfb]?'[^']{0,80}'(?!\w)|“[^”]{0,80}”""")
# A tag without quotes may be a word of a sentence: "The closing tag is </think>." or "<think> is a tag."
_SENTENCE_BEFORE = re.compile(r"(?:[^\W\d_][,:]? |\()\Z")
_SENTENCE_AFTER = re.compile(r"[.,;:!?)](?:\s|\Z|[.,])| [a-z]|\s*\Z")
_PREDICATE = re.compile(r" (?:is (?:an?|the|used)|tags?|tokens?|and|or|opens|closes|marks|starts|begins|ends|means)\b")
_APRIEL_START = "[BEGIN FINAL RESPONSE]"
_APRIEL_END = "[END FINAL RESPONSE]"
_MAX_MARKERS = 100
"""A reply that loops may hold any number of markers. Only this many are looked at, so that time stays linear."""


def parse_reply(reply: Reply, request: Request, markers: Markers = True) -> Reply:
    """The reply with its reasoning moved out of `text`, and its answer cut at the first stop string."""
    if request.call or not reply.text:
        return reply
    thinking, answer = split_thinking(reply.text, markers)
    reasoning = "\n".join(filter(None, [reply.reasoning, thinking]))
    outcome = reply.outcome
    if answer is None:
        if outcome == "ok" and not reply.tool_calls:
            outcome = "truncated"
        return replace(reply, text="", reasoning=reasoning, outcome=outcome)
    if reasoning:
        answer = answer.lstrip()

    defaults = {name: value for name, value in request.defaults.items() if name not in reply.dropped}
    end = stop_position(answer, stop_strings(defaults | request.params))
    if end is not None:
        answer = answer[:end]
        if outcome == "truncated":
            outcome = "ok"
    for token in reply.special_tokens:
        answer = answer.replace(token, "")
    return replace(reply, text=answer, reasoning=reasoning, outcome=outcome)


def stop_strings(params: Mapping[str, Any]) -> list[str]:
    stop = params.get("stop") or []
    return [stop] if isinstance(stop, str) else [string for string in stop if string]


def stop_position(answer: str, stop: list[str]) -> int | None:
    """Where the first stop string begins. Blank lines before the answer do not count as one."""
    indent = len(answer) - len(answer.lstrip())
    positions = (answer.find(string, indent if string.isspace() else 0) for string in stop)
    return min((position for position in positions if position >= 0), default=None)


def split_thinking(text: str, markers: Markers = True) -> Split:
    if isinstance(markers, ReasoningMarkers):
        return _split_at_markers(text, markers)
    if not markers:
        return Split("", text)
    return _split_harmony(text) or _split_bare_harmony(text) or _split_apriel(text) or _split_tags(text)


def left_open(prompt: str, markers: Markers = True) -> str:
    """The marker with which the end of a prompt opens the model's reasoning, or nothing."""
    ending = prompt.rstrip()
    if isinstance(markers, ReasoningMarkers):
        candidates = [markers.start]
    else:
        candidates = [_GEMMA_START, *(tag[0] for tag in _TAG.finditer(ending[-50:]) if _opening_length(tag[0]))]
    for marker in candidates:
        if marker and ending.endswith(marker):
            return prompt[len(ending) - len(marker) :]
    return ""


def _split_at_markers(text: str, markers: ReasoningMarkers) -> Split:
    reasoning, ended, answer = text.rpartition(markers.end)
    if ended:
        return Split(reasoning.strip().removeprefix(markers.start).strip(), answer.lstrip())
    if text.lstrip().startswith(markers.start):
        return Split(text.strip().removeprefix(markers.start).strip(), None)
    return Split("", text)


def _split_harmony(text: str) -> Split | None:
    """gpt-oss writes messages in channels. The `final` channel is the answer, and the others are reasoning."""
    first = _HARMONY_HEADER.search(text) if "<|channel|>" in text else None
    if not first or _is_quoted(text, first.start(), 0):
        return None
    before, *rest = _HARMONY_HEADER.split(text)
    reasoning = [before]
    answer = None
    for channel, message in zip(rest[::2], rest[1::2], strict=True):
        if channel == "final":
            answer = _HARMONY_END.split(message)[0].lstrip()
        else:
            reasoning.append(message)
    return Split(_HARMONY_END.sub("\n", "".join(reasoning)).strip(), answer)


def _split_bare_harmony(text: str) -> Split | None:
    final = _BARE_FINAL.search(text) if "assistantfinal" in text else None
    if final and not _is_quoted(text, final.start(), 0):
        reasoning = text[: final.start()].strip().removeprefix("assistant").removeprefix("analysis")
        return Split(reasoning.strip(), text[final.end() :].lstrip())
    if opening := _BARE_ANALYSIS.match(text):
        return Split(text[opening.end() :].strip(), None)
    return None


def _split_apriel(text: str) -> Split | None:
    """Apriel puts markers around its answer, and none around its reasoning."""
    position = text.rfind(_APRIEL_START)
    end = position + len(_APRIEL_START)
    if position < 0 or _is_quoted(text, position, 0) or _is_in_sentence(text, position, end):
        return None
    return Split(text[:position].strip(), text[end:].partition(_APRIEL_END)[0].strip())


def _split_tags(text: str) -> Split:
    if "<" not in text and "[" not in text and "◁" not in text:
        return Split("", text)
    start = _opening_length(text)
    reasoning_end = answer_start = None
    for begin, end in _closing_tags(text, start):
        is_open = start > 0 and answer_start is None
        if _is_quoted(text, begin, answer_start or start) or (not is_open and _is_in_sentence(text, begin, end)):
            continue
        reasoning_end = begin
        answer_start = end
    if answer_start is None:
        return Split(text[start:].strip(), None) if start else Split("", _unwrapped(text))
    answer = text[answer_start:].lstrip()
    if _opening_length(answer):
        return Split(text[start:].strip(), None)
    return Split(text[start:reasoning_end].strip(), _unwrapped(answer))


def _tag_name(tag: re.Match[str]) -> str:
    return tag[1] or tag[2] or tag[3]


def _opening_length(text: str) -> int:
    """The length of the thinking tag that the text opens with, or 0."""
    indent = len(text) - len(text.lstrip())
    if text.startswith(_GEMMA_START, indent):
        return indent + len(_GEMMA_START)
    tag = _TAG.match(text, indent)
    if not tag or _PREDICATE.match(text, tag.end()):
        return 0
    if _ABOUT_THINKING.search(_tag_name(tag)) and not _END_SIGN.search(_tag_name(tag)):
        return tag.end()
    return 0


def _closing_tags(text: str, start: int) -> list[tuple[int, int]]:
    """The spans of the tags that may end the reasoning. `start` is the end of the opening tag, or 0 without one."""
    if (position := text.rfind(_GEMMA_END)) >= 0:
        return [(position, position + len(_GEMMA_END))]
    spans = list(_tags_that_close(text, start))
    if len(spans) > _MAX_MARKERS:
        del spans[_MAX_MARKERS // 2 : -_MAX_MARKERS // 2]
    return spans


def _tags_that_close(text: str, start: int) -> Iterator[tuple[int, int]]:
    # A pair that opens in the middle of a reply, such as <reason>…</reason>, is the answer's own markup.
    opened_later = set()
    opening = text[:start].lower()
    for tag in _TAG.finditer(text, start):
        name = _tag_name(tag).lower()
        if not (subject := _ABOUT_THINKING.search(name)):
            continue
        if not _END_SIGN.search(name):
            opened_later.add(subject[0])
        elif subject[0] not in opened_later or subject[0] in opening or name.endswith("think"):
            yield tag.span()


def _is_quoted(text: str, position: int, since: int) -> bool:
    """Whether a marker stands in a code block or between quotes, where it is part of the answer."""
    if text.count("```", since, position) % 2 and text.count("```", position) % 2:
        return True
    line_start = max(text.rfind("\n", 0, position) + 1, since, position - 200)
    line = text[line_start : position + 200].partition("\n")[0]
    column = position - line_start
    return any(quotation.start() < column < quotation.end() for quotation in _INLINE_QUOTATION.finditer(line))


def _is_in_sentence(text: str, begin: int, end: int) -> bool:
    """Whether a sentence speaks of the marker. A real marker stands between two sentences."""
    if _PREDICATE.match(text, end):
        return True
    return bool(_SENTENCE_BEFORE.search(text[max(0, begin - 3) : begin]) and _SENTENCE_AFTER.match(text, end))


def _unwrapped(answer: str) -> str:
    """Some models put special tokens around the answer too, such as <|begin_of_solution|>."""
    if _ANSWER_TOKENS.match(answer.lstrip()):
        return _ANSWER_TOKENS.sub("", answer).strip()
    return answer
