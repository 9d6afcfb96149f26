"""Needles in a haystack. Each word and each sign is one token in common tokenizers, so lengths hold for all models."""

import re
from collections.abc import Callable, Iterator
from itertools import cycle, pairwise
from random import Random
from typing import NamedTuple

from evalmake.data.values import Row

_MIN_LENGTH = 1024
_MAX_LENGTH = 2**22
_RESERVED_TOKENS = 256 + 30
"""For the chat template and the reply, and for the fixed words of the prompt."""
_WORDS = """
    apple baby ball bank bear bed bell bird boat book box bread bridge cake camp car card cat chair city clock cloud
    coat corn desk dog door egg farm field fire fish flag floor forest game garden gate glass gold hand hat hill horse
    house ice iron island king lake leaf letter map milk moon music night ocean oil paper park queen rain ring river
    road rock room salt sand school ship snow song star stone sugar table train tree wall water wheel window wood
"""
_VOCABULARY = _WORDS.split()
_FILLER = ["The day was long.", "People came and went.", "Nothing much took place.", "Then it all began again."]


class _Problem(NamedTuple):
    needles: list[str]
    question: str
    answers: list[str]


def samples(row: Row, lengths: list[int], count: int) -> Iterator[Row]:
    """A sample depends only on its id, so more lengths or a larger count keep the replies that are stored."""
    _check(lengths, count)
    for length in lengths:
        for number in range(count):
            sample_id = f"{row['kind']}/{length}/{number}"
            yield {"id": sample_id, "length": length} | _sample(row["kind"], length, Random(sample_id))


def _check(lengths: object, count: object) -> None:
    given = lengths if isinstance(lengths, list) else []
    if not given or not all(type(length) is int and _MIN_LENGTH <= length <= _MAX_LENGTH for length in given):
        raise ValueError(f"`lengths` must be a list of numbers from {_MIN_LENGTH} to {_MAX_LENGTH}, got {lengths!r}.")
    if type(count) is not int or count < 1:
        raise ValueError(f"`count` must be a whole number of 1 or more, got {count!r}.")


def _sample(kind: str, length: int, rng: Random) -> Row:
    phrases = _phrases(rng)
    problem = _KINDS[kind](phrases)
    room = length - _RESERVED_TOKENS - _tokens(" ".join([*problem.needles, problem.question]))
    sentences = []
    for sentence in _other_needles(phrases) if kind == "multikey" else cycle(_FILLER):
        room -= _tokens(sentence)
        if room < 0:
            break
        sentences.append(sentence)
    places = sorted(rng.randrange(len(sentences) + 1) for _ in problem.needles)
    for place, needle in reversed(list(zip(places, problem.needles, strict=True))):
        sentences.insert(place, needle)
    return {"text": " ".join(sentences), "question": problem.question, "answers": problem.answers}


def _tokens(text: str) -> int:
    return len(re.findall(r"\w+|\S", text))


def _phrases(rng: Random) -> Iterator[str]:
    """Names and codes of four words each. None comes twice."""
    seen = set()
    while True:
        phrase = " ".join(rng.choices(_VOCABULARY, k=4))
        if phrase not in seen:
            seen.add(phrase)
            yield phrase


def _needle(name: str, code: str) -> str:
    return f"A code for {name} is {code}."


def _other_needles(phrases: Iterator[str]) -> Iterator[str]:
    return (_needle(name, next(phrases)) for name in phrases)


def _one_code(phrases: Iterator[str]) -> _Problem:
    name = next(phrases)
    code = next(phrases)
    return _Problem([_needle(name, code)], f"What is the code for {name}?", [code])


def _codes_of_one_name(phrases: Iterator[str]) -> _Problem:
    name = next(phrases)
    codes = [next(phrases) for _ in range(4)]
    return _Problem([_needle(name, code) for code in codes], f"What are all the codes for {name}?", codes)


def _codes_of_several_names(phrases: Iterator[str]) -> _Problem:
    codes = {next(phrases): next(phrases) for _ in range(4)}
    needles = [_needle(name, code) for name, code in codes.items()]
    return _Problem(needles, f"What is the code for each of these: {', '.join(sorted(codes))}?", list(codes.values()))


def _chain(phrases: Iterator[str]) -> _Problem:
    """A code is handed on four times."""
    code = next(phrases)
    names = [next(phrases) for _ in range(5)]
    links = [f"The code for {later} is the same as for {earlier}." for earlier, later in pairwise(names)]
    return _Problem([_needle(names[0], code), *links], f"Which are all the names that have the code {code}?", names)


_KINDS: dict[str, Callable[[Iterator[str]], _Problem]] = {
    "single": _one_code,
    "multikey": _one_code,
    "multivalue": _codes_of_one_name,
    "multiquery": _codes_of_several_names,
    "tracking": _chain,
}
