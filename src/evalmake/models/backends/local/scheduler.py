"""The engine as a Model. Requests gather here, and one thread computes, so the event loop is never held up."""

import asyncio
import math
import traceback
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import torch
from msgspec.structs import replace

from evalmake.errors import UserError, describe
from evalmake.models.backends.local.generate import write
from evalmake.models.backends.local.loglikelihood import SpanScore, weigh
from evalmake.models.backends.local.params import SamplingParams, parse_params
from evalmake.models.backends.local.runner import ModelRunner, out_of_memory
from evalmake.models.backends.local.sequence import Draft
from evalmake.models.base import Stop
from evalmake.models.tokens import PromptEncoder, TokenSpan
from evalmake.records import Reply, Request, Usage

_GATHER_SECONDS = 0.005
_CHARACTERS_AT_ONCE = 1 << 19
"""For the tokenizer, which takes a hundred bytes and more for each token."""
_TOKENS_IN_A_ROUND = 1 << 22


@dataclass(frozen=True, eq=False)
class _Job:
    request: Request
    params: SamplingParams
    future: asyncio.Future[Reply]


Finished = list[tuple[_Job, Reply | Stop]]


class Engine:
    def __init__(self, network: ModelRunner, text: PromptEncoder, ends: set[int], most: int, thread: Executor) -> None:
        """`most` replies are written at once, and any of the tokens `ends` finishes one."""
        self._network, self._text, self._ends, self._most, self._thread = network, text, ends, most, thread
        self._queues: dict[tuple[str, bool], deque[_Job]] = {}
        """By dataset, in the order first seen, and by whether they ask for writing."""
        self._taken: set[_Job] = set()
        self._arrived = asyncio.Event()

    async def __call__(self, request: Request) -> Reply:
        if request.tools or not all(isinstance(message.get("content"), str) for message in request.messages):
            raise Stop("a local model takes text alone, not tools or images. Put it behind a server for this dataset.")
        if self._text.chat_to_write and "stop" in request.defaults:  # It ends its own turn, and may quote the question.
            defaults = {name: value for name, value in request.defaults.items() if name != "stop"}
            return replace(await self(replace(request, defaults=defaults)), dropped=["stop"])
        try:
            params = parse_params(request.defaults | request.params, "a local model's params")
        except UserError as error:
            raise Stop(f"{error} To remove a dataset's parameter, set it to null in the model's `params`.") from None
        job = _Job(request, params, asyncio.get_running_loop().create_future())
        self._queues.setdefault((request.origin.dataset, request.continuation is None), deque()).append(job)
        self._arrived.set()
        return await job.future

    async def run(self) -> None:
        while True:
            if not any(self._queues.values()):
                await self._arrived.wait()
            while self._arrived.is_set():
                self._arrived.clear()
                await asyncio.sleep(_GATHER_SECONDS)
            writing, queue = self._first()
            steps = self._write() if writing else self._weigh(queue)
            try:
                loop = asyncio.get_running_loop()
                while (finished := await loop.run_in_executor(self._thread, _step, steps)) is not None:
                    self._deliver(finished)
            except Exception as error:
                self._deliver([(job, explain(error)) for job in self._taken])
                if not isinstance(error, UserError):
                    traceback.print_exc()

    def _deliver(self, finished: Finished) -> None:
        for job, result in finished:
            self._taken.discard(job)
            if job.future.done():
                continue
            if isinstance(result, Stop):
                job.future.set_exception(result)
            else:
                job.future.set_result(result)

    def _first(self) -> tuple[bool, deque[_Job]]:
        """The earliest dataset that has requests, so that it is finished and scored while later ones run."""
        return next(((writing, queue) for (_, writing), queue in list(self._queues.items()) if queue), (False, deque()))

    def _take(self, queue: deque[_Job], count: int) -> list[_Job]:
        jobs = [job for _ in range(min(count, len(queue))) if not (job := queue.popleft()).future.done()]
        self._taken.update(jobs)
        return jobs

    def _settings(self, **more: Any) -> dict[str, Any]:
        network = self._network
        dtype = str(network.model.dtype).removeprefix("torch.")
        return {"device": network.device.type, "dtype": dtype, "batch_tokens": network.pass_tokens, **more}

    def _round(self, queue: deque[_Job]) -> dict[_Job, list[TokenSpan]]:
        """The requests to be sorted and weighed together."""
        spans_of: dict[_Job, list[TokenSpan]] = {}
        tokens = 0
        while queue and tokens < _TOKENS_IN_A_ROUND:
            size = len(queue[0].request.text) + len(queue[0].request.continuation or "")
            if jobs := self._take(queue, 1 + _CHARACTERS_AT_ONCE // max(size, 2048)):
                spans_of.update(zip(jobs, self._text.spans([job.request for job in jobs]), strict=True))
                tokens += sum(len(span.tokens) for job in jobs for span in spans_of[job])
        return spans_of

    def _weigh(self, queue: deque[_Job]) -> Iterator[Finished]:
        spans_of = self._round(queue)
        empty = [job for job, spans in spans_of.items() if not spans]
        yield [(job, Reply(loglikelihood=0) if job.request.rolling else Reply(outcome="too_long")) for job in empty]
        # Sorting brings shared prefixes together. A document's windows stay together, so that it is stored early.
        jobs = sorted(filter(spans_of.get, spans_of), key=lambda job: spans_of[job][0].tokens.tobytes())
        owners = [job for job in jobs for _ in spans_of[job]]
        weights: dict[_Job, list[SpanScore]] = {job: [] for job in jobs}
        for step in weigh(self._network, [span for job in jobs for span in spans_of[job]]):
            finished: Finished = []
            for weight in step:
                weights[job := owners[weight.span]].append(weight)
                if len(weights[job]) == len(own := spans_of[job]):
                    total = math.fsum(one.loglikelihood for one in weights[job])
                    reply = Reply(
                        loglikelihood=total,
                        greedy=all(one.greedy for one in weights[job]),
                        outcome="truncated" if own[0].cut else "ok",
                        usage=Usage(input_tokens=own[0].start + sum(len(span.tokens) - span.start for span in own)),
                        settings=self._settings(),
                    )
                    finished.append((job, reply if math.isfinite(total) else explain(FloatingPointError())))
            yield finished

    def _write(self) -> Iterator[Finished]:
        jobs: dict[Draft, _Job] = {}
        refused: Finished = []

        def more() -> list[Draft]:
            writing, queue = self._first()
            drafts = []
            for job in self._take(queue, 4 * self._most) if writing else []:
                try:
                    draft = Draft(job.request, job.params, self._text, self._ends)
                except Stop as error:
                    refused.append((job, error))
                    continue
                if draft.reply:
                    refused.append((job, draft.reply))
                else:
                    jobs[draft] = job
                    drafts.append(draft)
            return drafts

        for step in write(self._network, more, self._most):
            finished, refused[:] = refused[:], []
            for draft in step:
                job = jobs.pop(draft)
                asked = {"max_tokens": job.params.max_tokens, **job.request.defaults, **job.request.params}
                assert draft.reply
                finished.append((job, replace(draft.reply, settings=self._settings(batch_size=self._most, **asked))))
            yield finished
        yield refused


def explain(error: Exception) -> Stop:
    if isinstance(error, FloatingPointError):
        return Stop("the model's output is not a finite number. If `dtype` is float16, try bfloat16 or float32.")
    if out_of_memory(error):
        return Stop("memory ran out. Lower `max_length`, use `dtype: bfloat16`, or raise `gpus`.")
    if "trust_remote_code" in str(error):
        return Stop("the model brings Python code of its own. If you trust it, set `trust_remote_code: true`.")
    if "for this kind of AutoModel" in str(error):  # Which goes on to list every architecture.
        return Stop("transformers cannot run it as a causal language model. Put it behind a server.")
    return Stop(describe(error))


def _step(steps: Iterator[Finished]) -> Finished | None:
    with torch.inference_mode():
        return next(steps, None)
