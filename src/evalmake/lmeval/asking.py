"""Sends the requests that lm-eval built for a sample, and makes one prediction of their replies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.lmeval.records import Form
from evalmake.methods import overall_outcome
from evalmake.methods.perplexity import document_loglikelihood
from evalmake.models.backends.api.backend import Api
from evalmake.models.backends.local.backend import Local
from evalmake.models.base import Backend, Model, Override, Rejected, gather_all
from evalmake.models.thinking import stop_strings
from evalmake.records import Prediction, Prompt, Reply, Request, Sample, Usage, with_system_first

ALL_RESPONSES = "responses"
"""The key in a prediction's metadata for its responses, where lm-eval asks for more than one."""


def form_for(model: Backend) -> Form:
    """A model gets conversations where lm-eval would need `--apply_chat_template` for it."""
    if isinstance(model, Local):
        return "chat" if model.chat_template else "text"
    return "chat" if isinstance(model, Api) and not model.may_be_base_model() else "text"


def forms_for(models: list[Backend]) -> list[Form]:
    """The forms to build. A server's log-likelihoods are those of plain text, even if it also chats."""
    forms = [form_for(model) for model in models]
    if not forms or any(isinstance(model, Api) for model in models):
        forms.append("text")
    return list(dict.fromkeys(forms))


@dataclass(frozen=True)
class LmEvalMethod:
    """How one model is asked the samples of one dataset. `settings` are the model's own for that dataset."""

    backend: Backend
    settings: Override

    async def ask(self, task: Task, sample: Sample, request: Request, model: Model) -> Prediction:
        requests = list(self.requests(task, sample, request))
        replies = await gather_all(map(model, requests))
        texts = []
        scored = []
        for each, reply in zip(requests, replies, strict=True):
            if each.continuation is None:
                texts.append(_text(each, reply))
            else:
                scored.append(_checked_likelihood(each, reply))
        return Prediction(
            id=sample.id,
            repeat=request.origin.repeat,
            prompt=requests[0].messages or requests[0].continuation or "",
            response=texts[0] if texts else None,
            reasoning=replies[0].reasoning,
            loglikelihoods=[loglikelihood for loglikelihood, _ in scored],
            greedy=[greedy for _, greedy in scored],
            outcome=overall_outcome(replies),
            usage=sum((reply.usage for reply in replies), Usage()),
            metadata={ALL_RESPONSES: texts} if len(texts) > 1 else {},
        )

    def requests(self, task: Task, sample: Sample, first: Request) -> Iterator[Request]:
        """`first` is the request that any dataset would send for the sample. It has the repeat number."""
        form = form_for(self.backend)
        if isinstance(self.backend, Api) and sample.prompts["text"][0].continuations:
            form = "text"
        is_local_chat = form == "chat" and isinstance(self.backend, Local)
        defaults = {key: value for key, value in first.defaults.items() if key == "temperature"}
        # A system message from lm-eval holds the task's description, so the user's own goes in front of it.
        system = task.system if self.settings.system is None else self.settings.system
        for prompt in sample.prompts[form]:
            messages = with_system_first(system or "", prompt.messages)
            for continuation in prompt.continuations:
                yield Request(
                    messages=messages,
                    continuation=continuation,
                    rolling=prompt.rolling,
                    verbatim=is_local_chat and not prompt.rolling,
                    origin=first.origin,
                )
            if prompt.continuations:
                continue
            # With lm-eval's `gen_prefix`, the last message is the start of the reply.
            verbatim = is_local_chat and bool(messages) and messages[-1]["role"] == "assistant"
            for number in range(prompt.replies):
                yield replace(
                    first,
                    messages=messages,
                    params=self._params(task, prompt),
                    defaults=defaults,
                    repeat=first.repeat * prompt.replies + number,
                    verbatim=verbatim,
                )

    def _params(self, task: Task, prompt: Prompt) -> dict[str, Any]:
        """The dataset's parameters win over lm-eval's, and the model's over both. `null` removes one."""
        params = prompt.params | task.params | self.settings.params
        if params.get("max_completion_tokens") or params.get("max_output_tokens"):
            del params["max_tokens"]
        return {key: value for key, value in params.items() if value is not None}


def _text(request: Request, reply: Reply) -> str:
    """lm-eval stops even at a blank line before the answer. After reasoning, such a line is no part of the answer."""
    text = reply.text
    if not reply.reasoning and not reply.usage.reasoning_tokens:
        for stop in stop_strings(request.params):
            text = text.partition(stop)[0]
    return text


def _checked_likelihood(request: Request, reply: Reply) -> tuple[float, bool]:
    if request.rolling:
        return document_loglikelihood(reply), reply.greedy
    if reply.loglikelihood is None:
        raise Rejected(f"the model gave no log-likelihood ({reply.outcome})")
    return reply.loglikelihood, reply.greedy
