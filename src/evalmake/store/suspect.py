"""Detects a broken server that answers with status 200: every reply to a dataset shows the same symptom."""

import zlib
from collections.abc import Iterable

from evalmake.models.error_text import MAX_ERROR_LENGTH, has_error_words
from evalmake.records import Reply

_WORDS_IN_A_SENTENCE = 6
"""A weak model may give one short answer to every question, such as "The answer is A". It seldom repeats more."""
_FEWEST_REPLIES = {"too_long": 2, "empty": 2, "error": 2, "sentence": 8}
_CAUSES = {
    "too_long": "every prompt was too long, so the server's context length may be set too low",
    "empty": "every reply is empty, so the server or its chat template may be broken",
    "error": "every reply is the same error text, so the server may be broken",
    "sentence": "every reply is the same text, which may be an error from the server",
}


def symptom(reply: Reply) -> str:
    """Equal for replies that may show the same fault, and empty for a reply that shows none. It quotes no text."""
    if reply.outcome == "too_long":
        return "too_long"
    if reply.outcome != "ok" or reply.tool_calls or reply.reasoning or reply.loglikelihood is not None:
        return ""
    text = reply.text.strip()
    if not text:
        return "empty"
    if len(text) > MAX_ERROR_LENGTH:
        return ""
    if has_error_words(text):
        return f"error {zlib.crc32(text.encode())}"
    return f"sentence {zlib.crc32(text.encode())}" if len(text.split()) >= _WORDS_IN_A_SENTENCE else ""


def is_plain_fault(reply: Reply) -> bool:
    """False for an ordinary sentence, which is a symptom only where it is repeated."""
    return symptom(reply).partition(" ")[0] not in ("", "sentence")


def likely_cause(shared_symptom: str, replies: int) -> str:
    """What to tell the user if this many replies all have the same symptom. Empty if that may be chance."""
    kind = shared_symptom.partition(" ")[0]
    return _CAUSES[kind] if kind and replies >= _FEWEST_REPLIES[kind] else ""


def all_show_a_fault(replies: Iterable[tuple[str, Reply]]) -> bool:
    """Takes replies with their keys, and stops reading at the first good one."""
    shared = ""
    keys = set()
    for key, reply in replies:
        found = symptom(reply)
        if not found or (shared and found != shared):
            return False
        shared = found
        keys.add(key)
    return bool(likely_cause(shared, len(keys)))
