"""Two small stand-ins for language models. They know nothing but the prompt, so a better prompt helps them."""

import re
from collections.abc import Callable


def by_words(prompt: str) -> str:
    return closest_team(prompt, words)


def by_letters(prompt: str) -> str:
    """Runs of four letters also find `charged` in `charges`."""
    return closest_team(prompt, runs_of_letters)


def closest_team(prompt: str, pieces: Callable[[str], set[str]]) -> str:
    """The team whose line in the prompt shares the most pieces with the ticket."""
    instructions, _, ticket = prompt.partition("Ticket:")
    lines = dict(re.findall(r"(?m)^- (\w+)(.*)", instructions))
    return max(lines, key=lambda team: len(pieces(team + lines[team]) & pieces(ticket)))


def words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))


def runs_of_letters(text: str) -> set[str]:
    return {word[start : start + 4] for word in words(text) for start in range(len(word) - 3)}
