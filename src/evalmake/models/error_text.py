"""Recognises an error message that a server or gateway has sent as if it were the model's reply."""

import re

from evalmake.records import Reply

_ERROR_WORDS = re.compile(
    r"error|exception|traceback|fail(ed|ure)|unavailable|overloaded|timed? ?out|not (found|loaded|ready|available)"
    r"|unauthori[sz]ed|forbidden|quota|rate.limit|try again|went wrong|maintenance|bad gateway|<html",
    re.IGNORECASE,
)
_ERROR_PREFIX = re.compile(r"\W*error\W*[:\]]\s*\S", re.IGNORECASE)
"""As in `Error: no healthy upstream` and `[ERROR] timeout`."""
MAX_ERROR_LENGTH = 2000


def has_error_words(text: str) -> bool:
    return len(text) <= MAX_ERROR_LENGTH and bool(_ERROR_WORDS.search(text))


def is_gateway_filler(reply: Reply, states_zero_tokens: bool, counted_tokens_before: bool) -> bool:
    """For a reply that reports no tokens: whether a gateway made it up because the model behind it is down.

    Some servers never count tokens, and a model may well write "error". So the text must look more like an error
    where the token counts say less.
    """
    if reply.outcome != "ok" or reply.tool_calls or reply.reasoning:
        return False
    if not (states_zero_tokens or counted_tokens_before):
        return False
    text = reply.text.strip()
    if not text or _ERROR_PREFIX.match(text):
        return True
    return states_zero_tokens and counted_tokens_before and has_error_words(text)
