"""Requests to tokens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalmake.models.base import Stop
from evalmake.models.thinking import Markers, left_open
from evalmake.records import Request

Tokens = NDArray[np.int32]


@dataclass(frozen=True)
class TokenSpan:
    """Tokens, of which those from `start` on are scored. The last is never fed to the model."""

    tokens: Tokens
    start: int
    cut: bool = False
    """The beginning of the prompt did not fit."""


def shared_length(one: Tokens, other: Tokens) -> int:
    length = min(len(one), len(other))
    differing = np.flatnonzero(one[:length] != other[:length])
    return int(differing[0]) if len(differing) else length


class PromptEncoder:
    def __init__(
        self, tokenizer: Any, limit: int, chat_template: bool | None, arguments: dict[str, Any], markers: Markers = True
    ) -> None:
        """`arguments` are for the chat template where a request brings none, as those for likelihoods do not."""
        self.tokenizer, self.limit, self._arguments = tokenizer, limit, arguments
        self.markers = markers
        if chat_template and not tokenizer.chat_template:
            raise Stop("the model has no chat template. Remove `chat_template: true`.")
        self._chat_to_weigh = bool(chat_template)
        self.chat_to_write = bool(tokenizer.chat_template) and chat_template is not False
        marked, bare = tokenizer.encode("a"), tokenizer.encode("a", add_special_tokens=False)
        self._start = np.array(marked[: marked.index(bare[0])] if bare else [], np.int32)
        """What the tokenizer puts before a text. What it puts after one is never wanted."""
        self._lead = [] if self.chat_to_write else bare
        """Decoded before a continuation, or a tokenizer would take its first space for a text's, and strip it."""
        self._lead_length = len(tokenizer.decode(self._lead))
        self._special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]

    def prompt(self, request: Request, template_arguments: dict[str, Any]) -> tuple[Tokens, str]:
        """The tokens to write after, and the mark with which the template opened the model's thinking, if it did."""
        chat = self.chat_to_write
        text = self._render(request, template_arguments) if chat else request.text
        return self._started(self._encode([text])[text], chat), left_open(text, self.markers)

    def spans(self, requests: list[Request]) -> list[list[TokenSpan]]:
        """What to score for each request: nothing, if its continuation alone is more than the model holds."""
        pairs = [self._pair(request) for request in requests]
        tokens = self._encode([text for pair in pairs for text in pair])
        return [
            self._windows(tokens[whole]) if request.rolling else self._span(tokens[context], tokens[whole])
            for request, (context, whole) in zip(requests, pairs, strict=True)
        ]

    def decode(self, tokens: list[int]) -> str:
        """With special tokens, since they may mark thinking or be stop strings."""
        return str(self.tokenizer.decode(self._lead + tokens, clean_up_tokenization_spaces=False))[self._lead_length :]

    def special_tokens_in(self, text: str) -> list[str]:
        return [token for token in self._special if token in text]

    def _pair(self, request: Request) -> tuple[str, str]:
        """The context, and the context with its continuation."""
        continuation = request.continuation or ""
        if request.rolling:
            return "", continuation
        if self._chat_to_weigh:
            context = self._render(request, self._arguments)
            if marker := left_open(context, self.markers).strip():
                raise Stop(
                    f"the chat template opens the reasoning with {marker}, so the choices would be scored inside it. "
                    "Turn thinking off under `params.chat_template_kwargs`, remove `chat_template: true`, or use "
                    "`method: generate`."
                )
            return context, context + continuation.removeprefix(" ")
        # Tokenizers join a space to the word after it, so space at the join is scored with the continuation.
        return request.text.rstrip(), request.text + continuation

    def _span(self, context: Tokens, whole: Tokens) -> list[TokenSpan]:
        # A token that spans the join is scored, so at least one always is.
        scored = max(1, len(whole) - shared_length(context, whole))
        if scored > self.limit:
            return []
        tokens = np.concatenate([self._started(whole[:-scored], self._chat_to_weigh), whole[-scored:]])
        if cut := len(tokens) > self.limit + 1:
            start = self._start[: self.limit + 1 - scored]
            tokens = np.concatenate([start, tokens[len(start) - self.limit - 1 :]])
        return [TokenSpan(tokens, len(tokens) - scored, cut)]

    def _windows(self, document: Tokens) -> list[TokenSpan]:
        """Windows that score each token once. The last reaches back, so that it is as full as the others."""
        size = self.limit + 1
        first = self._started(document[:0], chat=False)
        scored = min(len(document), size - len(first))
        spans = [TokenSpan(np.concatenate([first, document[:scored]]), len(first))] if scored else []
        # A model whose tokenizer adds a start token, such as Gemma, needs one in every window.
        room = size - len(self._start)
        while scored < len(document):
            end = min(scored + max(1, room - 1), len(document))
            begin = max(0, end - room)
            spans.append(
                TokenSpan(np.concatenate([self._start, document[begin:end]]), len(self._start) + scored - begin)
            )
            scored = end
        return spans

    def _started(self, tokens: Tokens, chat: bool) -> Tokens:
        """With the start token once, if the model has one. A chat template writes its own."""
        if not chat and shared_length(tokens, self._start) < len(self._start):
            return np.concatenate([self._start, tokens])
        if len(tokens):
            return tokens
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return np.array([token], np.int32)
        raise Stop("the tokenizer has no start or end token, so a text's first token has nothing to follow.")

    def _encode(self, texts: list[str]) -> dict[str, Tokens]:
        distinct = list(dict.fromkeys(texts))
        rows = self.tokenizer(distinct, add_special_tokens=False, return_attention_mask=False, verbose=False)
        return {text: np.array(row, np.int32) for text, row in zip(distinct, rows["input_ids"], strict=True)}

    def _render(self, request: Request, arguments: dict[str, Any]) -> str:
        try:
            options = {"add_generation_prompt": True, **arguments, "tokenize": False}
            return str(self.tokenizer.apply_chat_template(request.messages, **options))
        except Exception as error:  # A template is a program, and may raise anything.
            raise Stop(f"the model's chat template refused the messages: {error}") from None
