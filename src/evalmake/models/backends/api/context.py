"""Requests that do not fit the server's context: a length limit that is too high, and prompts that were cut."""

import re

from evalmake.models.base import Stop
from evalmake.models.money import prompt_tokens
from evalmake.records import Request, Usage, words_of

_MIN_LIMIT = 64
"""A length limit is not halved below this."""
_CONTEXT_LENGTH = re.compile(r"(?:context (?:length|size|window)\D{0,12}|must be <= |\d \+ \d+ > )(\d+)(?!,?\d)")
"""Finds 4096 in "context length is 4096", "must be <= 4096" and "200 + 4000 > 4096"."""
_PROMPT_LENGTH = re.compile(
    r"(?<!at least )\b(\d+) (?:tokens )?(?:in the messages|in your prompt|from the input|of text input)"
    r"|(?<!at least )\b(\d+) `?inputs?`? tokens"
    r"|(?:input|request|prompt) \((\d+) tokens\)|limit: (\d+) \+"
)
"""Finds 200 in "200 in the messages", "200 input tokens", "prompt (200 tokens)" and "limit: 200 + 4000"."""
# Tokenizers first split text into pieces like these, and then make at least one token of each.
_PIECE = re.compile(
    r"""
    [^\W\d_]{1,20}             # a word
    | \d{1,3}                  # up to three digits
    | (?<!\w)[^\w\s]+(?!\w)    # punctuation that touches no word
    | [.,;:?!](?=\s)           # punctuation after a word
    """,
    re.VERBOSE,
)
_USUAL_CONTEXT_STEPS = (256, 500)


def limit_that_fits(message: str, request: Request, limit: int) -> int | None:
    """A lower length limit to try after a context overflow, or None if it is the prompt that is too long."""
    context = _CONTEXT_LENGTH.search(message)
    prompt = _PROMPT_LENGTH.search(message)
    if context and prompt:
        tokens_left = int(context[1]) - int(prompt[prompt.lastindex or 0]) - 1
        if tokens_left < limit:
            return tokens_left if tokens_left > 0 else None
    elif context:
        # Our count is rough, so leave a margin.
        tokens_left = int(context[1]) - prompt_tokens(request) * 3 // 2 - _MIN_LIMIT
        if limit // 2 < tokens_left < limit:
            return tokens_left
    limit_may_be_the_cause = str(limit) in message or limit > prompt_tokens(request)
    return limit // 2 if limit_may_be_the_cause and limit > _MIN_LIMIT else None


def check_room_for_prompt(message: str, name: str, limit: int) -> None:
    """A length limit that alone fills the context is a mistake in the config."""
    context = _CONTEXT_LENGTH.search(message)
    if context and limit >= int(context[1]):
        raise Stop(f"'{name}' leaves no room for a prompt in a context of {context[1]} tokens. Lower it.")


class CutPromptDetector:
    """Detects from the reported token count that a server silently truncated a prompt, as Ollama does.

    A low count alone proves nothing, since some servers leave cached tokens out of it. So the count must also be
    one that a cut gives, and no earlier reply may show that the context is larger.
    """

    def __init__(self) -> None:
        self._longest = 0

    def was_cut(self, request: Request, usage: Usage, fingerprint: object) -> bool:
        tokens_read = usage.input_tokens
        if usage.cached_tokens > tokens_read:
            tokens_read += usage.cached_tokens
        self._longest = max(self._longest, tokens_read)
        # Ollama cuts a message to the whole context, or in later versions to half of it and a few tokens.
        is_ollama = fingerprint == "fp_ollama"
        if _is_usual_context_length(tokens_read) and self._longest <= 2 * tokens_read + 8:
            if is_ollama:
                return tokens_read < _fewest_tokens(request)
            # Some gateways only estimate the count, from words or from bytes.
            return tokens_read < 0.75 * min(_fewest_tokens(request), prompt_tokens(request))
        # It also drops a conversation's oldest messages, which leaves any count.
        if is_ollama and tokens_read >= 512:
            return self._longest < _fewest_tokens(request)
        return False


def _is_usual_context_length(tokens: int) -> bool:
    return tokens > 250 and any((tokens + 1) % step <= 5 for step in _USUAL_CONTEXT_STEPS)


def _fewest_tokens(request: Request) -> float:
    """A lower bound on the prompt's tokens, under any usual tokenizer."""
    return 0.95 * sum(len(_PIECE.findall(words_of(message))) for message in request.messages)
