"""The engine as a Model. Requests queue up here, and one thread computes them, so the event loop is never blocked."""

import asyncio
import math
import traceback
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from msgspec.structs import replace

from evalmake.errors import UserError, describe
from evalmake.models.backends.local.generate import generate
from evalmake.models.backends.local.loglikelihood import SpanScore, score_spans
from evalmake.models.backends.local.params import SamplingParams, parse_params
from evalmake.models.backends.local.runner import ModelRunner, is_out_of_memory
from evalmake.models.backends.local.sequence import Sequence
from evalmake.models.backends.local.tool_template import find_call_format, template_messages
from evalmake.models.base import Stop
from evalmake.models.tokens import PromptEncoder, TokenSpan
from evalmake.records import CallFormat, Reply, Request, Usage

_BATCH_WAIT_SECONDS = 0.005
"""Work starts once no request has arrived for this long."""
_MAX_TOKENIZER_CHARACTERS = 1 << 19
"""The text in one call of the tokenizer, which needs over a hundred bytes of memory for each token."""
_MAX_ROUND_TOKENS = 1 << 22
"""The tokens of the log-likelihood requests that are sorted and scored together."""


@dataclass(frozen=True, eq=False)
class _PendingRequest:
    request: Request
    params: SamplingParams
    future: asyncio.Future[Reply]


Finished = list[tuple[_PendingRequest, Reply | Stop]]


class Engine:
    def __init__(
        self, runner: ModelRunner, encoder: PromptEncoder, eos_ids: set[int], max_batch_size: int, thread: Executor
    ) -> None:
        self._runner = runner
        self._encoder = encoder
        self._eos_ids = eos_ids
        self._max_batch_size = max_batch_size
        self._thread = thread
        self._queues: dict[tuple[str, bool], deque[_PendingRequest]] = {}
        """A queue for each dataset and kind of request (true for generation), in the order first seen."""
        self._running: set[_PendingRequest] = set()
        self._arrived = asyncio.Event()

    async def __call__(self, request: Request) -> Reply:
        if any(isinstance(message.get("content"), list) for message in request.messages):
            raise Stop("a local model takes only text, not images. Put it behind a server for this dataset.")
        if self._encoder.chat_for_generation and "stop" in request.defaults:
            # A chat model ends its own turn. The default stop string would cut a reply that quotes the question.
            defaults = {name: value for name, value in request.defaults.items() if name != "stop"}
            reply = await self(replace(request, defaults=defaults))
            return replace(reply, dropped=["stop"])
        try:
            params = parse_params(request.defaults | request.params, "a local model's params")
        except UserError as error:
            raise Stop(f"{error} To remove a dataset's parameter, set it to null in the model's `params`.") from None
        pending = _PendingRequest(request, params, asyncio.get_running_loop().create_future())
        is_generation = request.continuation is None
        self._queues.setdefault((request.origin.dataset, is_generation), deque()).append(pending)
        self._arrived.set()
        return await pending.future

    async def run(self) -> None:
        """Work through the queues until cancelled."""
        loop = asyncio.get_running_loop()
        while True:
            await self._wait_for_requests()
            is_generation, queue = self._next_queue()
            steps = self._generation_steps() if is_generation else self._loglikelihood_steps(queue)
            try:
                while (finished := await loop.run_in_executor(self._thread, _run_step, steps)) is not None:
                    self._deliver(finished)
            except Exception as error:
                self._deliver([(pending, explain(error)) for pending in self._running])
                if not isinstance(error, UserError):
                    traceback.print_exc()

    async def _wait_for_requests(self) -> None:
        if not any(self._queues.values()):
            await self._arrived.wait()
        while self._arrived.is_set():
            self._arrived.clear()
            await asyncio.sleep(_BATCH_WAIT_SECONDS)

    def _deliver(self, finished: Finished) -> None:
        for pending, result in finished:
            self._running.discard(pending)
            if pending.future.done():
                continue
            if isinstance(result, Stop):
                pending.future.set_exception(result)
            else:
                pending.future.set_result(result)

    def _next_queue(self) -> tuple[bool, deque[_PendingRequest]]:
        """The earliest dataset with requests goes first, so that it can be scored while the later ones run."""
        for (_, is_generation), queue in list(self._queues.items()):  # A copy, since the event loop may add a queue.
            if queue:
                return is_generation, queue
        return False, deque()

    def _take(self, queue: deque[_PendingRequest], count: int) -> list[_PendingRequest]:
        """Take up to `count` requests from the queue, and drop those that were cancelled."""
        taken = [queue.popleft() for _ in range(min(count, len(queue)))]
        live = [pending for pending in taken if not pending.future.done()]
        self._running.update(live)
        return live

    def _reply_settings(self, **more: Any) -> dict[str, Any]:
        runner = self._runner
        dtype = str(runner.model.dtype).removeprefix("torch.")
        return {"device": runner.device.type, "dtype": dtype, "batch_tokens": runner.max_batch_tokens, **more}

    def _take_round(self, queue: deque[_PendingRequest]) -> dict[_PendingRequest, list[TokenSpan]]:
        """Tokenize the next log-likelihood requests."""
        spans_of: dict[_PendingRequest, list[TokenSpan]] = {}
        tokens = 0
        while queue and tokens < _MAX_ROUND_TOKENS:
            characters = len(queue[0].request.text) + len(queue[0].request.continuation or "")
            if taken := self._take(queue, 1 + _MAX_TOKENIZER_CHARACTERS // max(characters, 2048)):
                spans_of.update(zip(taken, self._encoder.spans([pending.request for pending in taken]), strict=True))
                tokens += sum(len(span.tokens) for pending in taken for span in spans_of[pending])
        return spans_of

    def _loglikelihood_steps(self, queue: deque[_PendingRequest]) -> Iterator[Finished]:
        spans_of = self._take_round(queue)
        yield [(pending, _reply_without_spans(pending.request)) for pending, spans in spans_of.items() if not spans]
        # Sorting brings shared prefixes together. A document's windows stay together, so that it is stored early.
        ordered = [pending for pending, spans in spans_of.items() if spans]
        ordered.sort(key=lambda pending: spans_of[pending][0].tokens.tobytes())
        all_spans = [span for pending in ordered for span in spans_of[pending]]
        owners = [pending for pending in ordered for _ in spans_of[pending]]
        scores_of: dict[_PendingRequest, list[SpanScore]] = {pending: [] for pending in ordered}
        for step in score_spans(self._runner, all_spans):
            finished: Finished = []
            for score in step:
                pending = owners[score.span_index]
                scores_of[pending].append(score)
                if len(scores_of[pending]) == len(spans_of[pending]):
                    finished.append((pending, self._loglikelihood_reply(spans_of[pending], scores_of[pending])))
            yield finished

    def _loglikelihood_reply(self, spans: list[TokenSpan], scores: list[SpanScore]) -> Reply | Stop:
        total = math.fsum(score.loglikelihood for score in scores)
        if not math.isfinite(total):
            return explain(FloatingPointError())
        return Reply(
            loglikelihood=total,
            greedy=all(score.greedy for score in scores),
            outcome="truncated" if spans[0].truncated else "ok",
            usage=Usage(input_tokens=spans[0].start + sum(len(span.tokens) - span.start for span in spans)),
            settings=self._reply_settings(),
        )

    def _generation_steps(self) -> Iterator[Finished]:
        owners: dict[Sequence, _PendingRequest] = {}
        finished: Finished = []

        def take_more() -> list[Sequence]:
            is_generation, queue = self._next_queue()
            if not is_generation:
                return []
            sequences = []
            for pending in self._take(queue, self._max_batch_size):
                try:
                    sequence = self._sequence(pending)
                except Stop as error:
                    finished.append((pending, error))
                    continue
                if sequence.reply:  # The prompt is too long.
                    finished.append((pending, sequence.reply))
                else:
                    owners[sequence] = pending
                    sequences.append(sequence)
            return sequences

        for step in generate(self._runner, take_more, self._max_batch_size):
            for sequence in step:
                pending = owners.pop(sequence)
                finished.append((pending, self._generated_reply(pending, sequence)))
            yield finished
            finished = []
        yield finished

    @cached_property
    def _call_format(self) -> CallFormat:
        return find_call_format(self._encoder, self._eos_ids)

    def _sequence(self, pending: _PendingRequest) -> Sequence:
        request = pending.request
        call_format = self._call_format if request.tools else ""
        if call_format:
            request = replace(request, messages=template_messages(request.messages, call_format))
        return Sequence(request, pending.params, self._encoder, self._eos_ids, call_format)

    def _generated_reply(self, pending: _PendingRequest, sequence: Sequence) -> Reply:
        assert sequence.reply
        params = {"max_tokens": pending.params.max_tokens, **pending.request.defaults, **pending.request.params}
        return replace(sequence.reply, settings=self._reply_settings(batch_size=self._max_batch_size, **params))


def _reply_without_spans(request: Request) -> Reply:
    """A request has no spans if its document is empty, or if its continuation does not fit the context."""
    return Reply(loglikelihood=0) if request.rolling else Reply(outcome="too_long")


def explain(error: Exception) -> Stop:
    """Turn an error of torch or transformers into advice."""
    if isinstance(error, FloatingPointError):
        return Stop("the model's output is not a finite number. If `dtype` is float16, try bfloat16 or float32.")
    if is_out_of_memory(error):
        return Stop("memory ran out. Lower `max_length`, use `dtype: bfloat16`, or raise `gpus`.")
    if "trust_remote_code" in str(error):
        return Stop("the model comes with its own Python code. If you trust it, set `trust_remote_code: true`.")
    if "for this kind of AutoModel" in str(error):  # The original message lists every architecture.
        return Stop("transformers cannot run it as a causal language model. Put it behind a server.")
    return Stop(describe(error))


def _run_step(steps: Iterator[Finished]) -> Finished | None:
    with torch.inference_mode():
        return next(steps, None)
