"""Turns requests into token ids with a model's tokenizer and chat template."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalmake.models.base import Stop
from evalmake.models.thinking import Markers, left_open
from evalmake.records import Request

Tokens = NDArray[np.int32]

_TAIL_CHARACTERS = 96
"""The end of a long context that is tokenized again with each continuation."""
_SPLICE_TOKENS = 8


@dataclass(frozen=True)
class TokenSpan:
    """Tokens, of which those from `start` on are scored. The last is never fed to the model."""

    tokens: Tokens
    start: int
    truncated: bool = False
    """True if the beginning of the prompt was dropped to fit the context."""


def common_prefix_length(one: Tokens, other: Tokens) -> int:
    length = min(len(one), len(other))
    differing = np.flatnonzero(one[:length] != other[:length])
    return int(differing[0]) if len(differing) else length


def _splice(context: Tokens, tail: Tokens, extended_tail: Tokens) -> Tokens | None:
    """The tokens of a context with its continuation, from those of the context's tail with and without it.

    In BPE, two tokenizations that share a run of tokens can be joined there. Returns None if there is no such run.
    """
    unchanged = common_prefix_length(tail, extended_tail)
    overlap = tail[unchanged - _SPLICE_TOKENS :]
    if unchanged <= _SPLICE_TOKENS or not np.array_equal(context[-len(overlap) :], overlap):
        return None
    kept = len(context) - (len(tail) - unchanged)
    return np.concatenate([context[:kept], extended_tail[unchanged:]])


class PromptEncoder:
    def __init__(
        self,
        tokenizer: Any,
        max_length: int,
        chat_template: bool | None,
        arguments: dict[str, Any],
        markers: Markers = True,
    ) -> None:
        """`arguments` go to the chat template for log-likelihood requests, which carry no parameters."""
        self.tokenizer = tokenizer
        self.max_length = max_length
        self._template_arguments = arguments
        self.markers = markers
        if chat_template and not tokenizer.chat_template:
            raise Stop("the model has no chat template. Remove `chat_template: true`.")
        self._chat_for_loglikelihood = bool(chat_template)
        self.chat_for_generation = bool(tokenizer.chat_template) and chat_template is not False
        marked = tokenizer.encode("a")
        bare = tokenizer.encode("a", add_special_tokens=False)
        self._bos_ids = np.array(marked[: marked.index(bare[0])] if bare else [], np.int32)
        """The special tokens that the tokenizer puts before a text. Those that it puts after one are never used."""
        self._decode_prefix = [] if self.chat_for_generation else bare
        """A dummy token to decode before a continuation, because SentencePiece strips the first space of a text."""
        self._decode_prefix_length = len(tokenizer.decode(self._decode_prefix))
        self._special_tokens = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._token_texts: dict[int, str] = {}
        self._is_bpe = (
            hasattr(tokenizer, "backend_tokenizer") and type(tokenizer.backend_tokenizer.model).__name__ == "BPE"
        )

    def encode_prompt(self, request: Request, template_arguments: dict[str, Any]) -> tuple[Tokens, str]:
        """The prompt's tokens, and the marker such as `<think>` that the template left open, or an empty string."""
        chat = self.chat_for_generation
        text = self._apply_chat_template(request, template_arguments) if chat else request.text
        return self._with_bos(self._encode([text])[text], chat), left_open(text, self.markers)

    def spans(self, requests: list[Request]) -> list[list[TokenSpan]]:
        """The spans to score for each request. It has none if its continuation alone exceeds the context."""
        pairs = [self._context_and_whole(request) for request in requests]
        tokens = self._encode_pairs(pairs)
        return [
            self._rolling_windows(tokens[whole])
            if request.rolling
            else self._continuation_span(tokens[context], tokens[whole])
            for request, (context, whole) in zip(requests, pairs, strict=True)
        ]

    def decode(self, tokens: list[int]) -> str:
        """Special tokens are kept, since they may mark thinking or be stop strings."""
        text: str = self.tokenizer.decode(self._decode_prefix + tokens, clean_up_tokenization_spaces=False)
        return text[self._decode_prefix_length :]

    def token_text(self, token: int) -> str:
        """The token's text on its own, after a space, since SentencePiece may have stripped one."""
        if token not in self._token_texts:
            self._token_texts[token] = " " + self.decode([token])
        return self._token_texts[token]

    def special_tokens_in(self, text: str) -> list[str]:
        return [token for token in self._special_tokens if token in text]

    def _context_and_whole(self, request: Request) -> tuple[str, str]:
        """The context, and the context with its continuation."""
        continuation = request.continuation or ""
        if request.rolling:
            return "", continuation
        if self._chat_for_loglikelihood and request.messages:
            context = self._apply_chat_template(request, self._template_arguments)
            if marker := left_open(context, self.markers).strip():
                raise Stop(
                    f"the chat template opens the reasoning with {marker}, so the choices would be scored inside it. "
                    "Turn thinking off under `params.chat_template_kwargs`, remove `chat_template: true`, or use "
                    "`method: generate`."
                )
            if request.verbatim:
                return context.rstrip(), context + continuation
            return context, context + continuation.removeprefix(" ")
        # Tokenizers join a space to the word after it, so a space at the boundary belongs to the continuation.
        return request.text.rstrip(), request.text + continuation

    def _continuation_span(self, context: Tokens, whole: Tokens) -> list[TokenSpan]:
        # A token that crosses the boundary between context and continuation counts as part of the continuation.
        scored = max(1, len(whole) - common_prefix_length(context, whole))
        if scored > self.max_length:
            return []
        tokens = np.concatenate([self._with_bos(whole[:-scored], self._chat_for_loglikelihood), whole[-scored:]])
        truncated = len(tokens) > self.max_length + 1
        if truncated:
            start = self._bos_ids[: self.max_length + 1 - scored]
            tokens = np.concatenate([start, tokens[len(start) - self.max_length - 1 :]])
        return [TokenSpan(tokens, len(tokens) - scored, truncated)]

    def _rolling_windows(self, document: Tokens) -> list[TokenSpan]:
        """Windows that score each token once. The last one takes more context, so it is as long as the others."""
        size = self.max_length + 1
        first = self._with_bos(document[:0], chat=False)
        scored = min(len(document), size - len(first))
        spans = [TokenSpan(np.concatenate([first, document[:scored]]), len(first))] if scored else []
        # A model whose tokenizer adds a start token, such as Gemma, needs one in every window.
        text_tokens = size - len(self._bos_ids)
        while scored < len(document):
            end = min(scored + max(1, text_tokens - 1), len(document))
            begin = max(0, end - text_tokens)
            window = np.concatenate([self._bos_ids, document[begin:end]])
            spans.append(TokenSpan(window, len(self._bos_ids) + scored - begin))
            scored = end
        return spans

    def _with_bos(self, tokens: Tokens, chat: bool) -> Tokens:
        """Add the BOS token if the model uses one and it is missing. A chat template writes its own."""
        if not chat and common_prefix_length(tokens, self._bos_ids) < len(self._bos_ids):
            return np.concatenate([self._bos_ids, tokens])
        if len(tokens):
            return tokens
        for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id):
            if token is not None:
                return np.array([token], np.int32)
        raise Stop("the tokenizer has no start or end token, so a text's first token has nothing to follow.")

    def _encode_pairs(self, pairs: list[tuple[str, str]]) -> dict[str, Tokens]:
        """The tokens of each context and each whole. A long context is tokenized once for all its choices."""
        tails = {}
        for context, whole in pairs:
            if self._is_bpe and len(context) > 3 * _TAIL_CHARACTERS and whole.startswith(context):
                start = len(context) - _TAIL_CHARACTERS
                tails[context, whole] = (context[start:], whole[start:])
        texts = [text for pair in pairs for text in (pair[0], *tails.get(pair, pair))]
        tokens = self._encode(texts)
        for (context, whole), (tail, extended_tail) in tails.items():
            spliced = _splice(tokens[context], tokens[tail], tokens[extended_tail])
            if spliced is not None:
                tokens[whole] = spliced
        missing = [whole for _, whole in pairs if whole not in tokens]
        return tokens | self._encode(missing) if missing else tokens

    def _encode(self, texts: list[str]) -> dict[str, Tokens]:
        distinct = list(dict.fromkeys(texts))
        rows = self.tokenizer(distinct, add_special_tokens=False, return_attention_mask=False, verbose=False)
        return {text: np.array(row, np.int32) for text, row in zip(distinct, rows["input_ids"], strict=True)}

    def _apply_chat_template(self, request: Request, arguments: dict[str, Any]) -> str:
        try:
            options = {"add_generation_prompt": True, **arguments, "tokenize": False}
            if request.verbatim and request.messages[-1]["role"] == "assistant":
                options |= {"add_generation_prompt": False, "continue_final_message": True}
            return str(self.tokenizer.apply_chat_template(request.messages, **options))
        except Exception as error:  # A template is a program, and may raise anything.
            raise Stop(f"the model's chat template refused the messages: {error}") from None
