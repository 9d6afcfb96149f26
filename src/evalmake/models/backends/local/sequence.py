"""One reply as it is written: which token comes next, and when to stop."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor

from evalmake.files import digest
from evalmake.models.backends.local.params import SamplingParams
from evalmake.models.thinking import split_thinking, stop_position, stop_strings
from evalmake.models.tokens import PromptEncoder, Tokens
from evalmake.records import Reply, Request, Usage


class Draft:
    def __init__(self, request: Request, params: SamplingParams, text: PromptEncoder, ends: set[int]) -> None:
        self.params, self._text, self._ends = params, text, ends
        self.prompt, self._opened = text.prompt(request, params.chat_template_kwargs)
        self.written: list[int] = []
        self.reply = Reply(outcome="too_long") if len(self.prompt) > text.limit else None
        """Set when it is finished."""
        self._stop = stop_strings({"stop": params.stop})
        self._tail = max((len(string.encode()) for string in self._stop), default=0) + 2
        """Tokens enough to hold any stop string."""
        self._seed = digest(params.seed, request.repeat, request.messages)

    def __len__(self) -> int:
        return len(self.prompt) + len(self.written)

    def room(self) -> int:
        """How many more tokens the model's context allows."""
        return self._text.limit + 1 - len(self)

    def tokens(self) -> Tokens:
        return np.concatenate([self.prompt, np.array(self.written, np.int32)])

    def choose(self, logits: Tensor) -> int:
        """The next token. Its randomness comes from the request and its place in the reply, never from the batch."""
        params, logits = self.params, self._penalised(logits.float())
        best = logits.max(0)
        if not best.values.isfinite():
            raise FloatingPointError
        if params.temperature < 1e-30:  # Single precision rounds much less to 0.
            return int(best.indices)
        shares = ((logits - best.values) / params.temperature).softmax(0)
        generator = torch.Generator(logits.device).manual_seed(int(digest(self._seed, len(self.written))[:15], 16))
        # A race of exponential waits picks each token with its probability, and rounding seldom changes the winner.
        speeds = shares / -torch.rand(len(shares), generator=generator, device=logits.device).log_()
        while True:
            token = int(speeds.argmax())
            likelier = shares > shares[token]
            if token == best.indices or not likelier.any() or self._allowed(shares, token, likelier):
                return token
            speeds = speeds.where(likelier, -1)

    def add(self, token: int) -> None:
        ended = token in self._ends
        if not ended:
            self.written.append(token)
        full = len(self.written) >= self.params.max_tokens or not self.room()
        tail = self._text.decode(self.written[-self._tail :]) if self._stop else ""
        if ended or full or any(string in tail for string in self._stop):
            text = self._opened + self._text.decode(self.written)
            finished = ended or self._reached_stop(text)
            if finished or full:
                self.reply = Reply(
                    text=text,
                    special_tokens=self._text.special_tokens_in(text),
                    outcome="ok" if finished else "truncated",
                    usage=Usage(input_tokens=len(self.prompt), output_tokens=len(self.written) + ended),
                )

    def _reached_stop(self, text: str) -> bool:
        """A stop string counts only in the answer, not in the reasoning."""
        answer = split_thinking(text, self._text.markers).answer
        return answer is not None and stop_position(answer, self._stop) is not None

    def _allowed(self, shares: Tensor, token: int, likelier: Tensor) -> bool:
        """Whether top-k, then top-p and min-p keep this token. Asking for one token spares sorting them all."""
        params = self.params
        if 0 < params.top_k <= likelier.sum() or shares[token] < params.min_p * shares.max():
            return False
        total = shares.topk(params.top_k).values.sum() if 0 < params.top_k < len(shares) else 1
        return params.top_p == 1 or bool(shares.where(likelier, 0).sum() < params.top_p * total)

    def _penalised(self, logits: Tensor) -> Tensor:
        params = self.params
        if (factor := params.repetition_penalty) != 1:
            seen = torch.as_tensor(np.unique(self.tokens()), dtype=torch.long, device=logits.device)
            logits = logits.index_put(
                (seen,), torch.where(logits[seen] > 0, logits[seen] / factor, logits[seen] * factor)
            )
        if self.written and (params.presence_penalty or params.frequency_penalty):
            seen, counts = torch.tensor(list(Counter(self.written).items()), device=logits.device).T
            logits = logits.index_add(
                0, seen, params.presence_penalty + params.frequency_penalty * counts.float(), alpha=-1
            )
        return logits
