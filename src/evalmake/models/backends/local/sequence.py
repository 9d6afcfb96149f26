"""One reply while it is generated: its tokens so far, and when it stops."""

import numpy as np

from evalmake.files import digest
from evalmake.models.backends.local.params import SamplingParams
from evalmake.models.thinking import split_thinking, stop_position, stop_strings
from evalmake.models.tokens import PromptEncoder, Tokens
from evalmake.records import CallFormat, Reply, Request, Usage


class Sequence:
    def __init__(
        self,
        request: Request,
        params: SamplingParams,
        encoder: PromptEncoder,
        eos_ids: set[int],
        call_format: CallFormat = "",
    ) -> None:
        self.params = params
        self._encoder = encoder
        self._eos_ids = eos_ids
        self._call_format = call_format
        tools = {"tools": request.tools} if request.tools else {}
        self.prompt_ids, self._thinking_marker = encoder.encode_prompt(request, params.chat_template_kwargs | tools)
        self.output_ids: list[int] = []
        self.reply = Reply(outcome="too_long") if len(self.prompt_ids) > encoder.max_length else None
        """None until the sequence is finished."""
        self._stop_strings = stop_strings({"stop": params.stop})
        self._stop_endings = {string[-1] for string in self._stop_strings} | {"\N{REPLACEMENT CHARACTER}"}
        """Only a token with one of these can complete a stop string. The last stands for a part of a character."""
        self._stop_lookback = max((len(string.encode()) for string in self._stop_strings), default=0) + 2
        """This many tokens are enough to hold any of the stop strings."""
        self.seed = digest(params.seed, request.repeat, request.messages)

    def __len__(self) -> int:
        return len(self.prompt_ids) + len(self.output_ids)

    def context_left(self) -> int:
        """How many more tokens fit the model's context. The last token is never fed back, so it needs no position."""
        return self._encoder.max_length + 1 - len(self)

    def tokens_left(self) -> int:
        return min(self.params.max_tokens - len(self.output_ids), self.context_left())

    def token_ids(self) -> Tokens:
        return np.concatenate([self.prompt_ids, np.array(self.output_ids, np.int32)])

    def append(self, token: int) -> None:
        """Add a token, and set `reply` if it finishes the sequence."""
        is_eos = token in self._eos_ids
        if not is_eos:
            self.output_ids.append(token)
        at_limit = self.tokens_left() <= 0
        if not (is_eos or at_limit or self._tail_has_stop_string()):
            return
        text = self._thinking_marker + self._encoder.decode(self.output_ids)
        stopped = is_eos or self._answer_has_stop_string(text)
        if stopped or at_limit:
            self.reply = Reply(
                text=text,
                special_tokens=self._encoder.special_tokens_in(text),
                from_base_model=not self._encoder.chat_for_generation,
                call_format=self._call_format,
                outcome="ok" if stopped else "truncated",
                usage=Usage(input_tokens=len(self.prompt_ids), output_tokens=len(self.output_ids) + int(is_eos)),
            )

    def _tail_has_stop_string(self) -> bool:
        """A cheap first test, which avoids decoding the whole output at every step."""
        if not self._stop_strings or self._stop_endings.isdisjoint(self._encoder.token_text(self.output_ids[-1])):
            return False
        tail = self._encoder.decode(self.output_ids[-self._stop_lookback :])
        return any(string in tail for string in self._stop_strings)

    def _answer_has_stop_string(self, text: str) -> bool:
        """A stop string counts only in the answer, not in the reasoning."""
        answer = split_thinking(text, self._encoder.markers).answer
        return answer is not None and stop_position(answer, self._stop_strings) is not None
