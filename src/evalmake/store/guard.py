"""Detects that a server has changed its model, so that the replies of two models are never mixed in one score."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from evalmake.models.base import Backend, Model, Seat, Stop
from evalmake.models.served import Change, Description, ServedModel
from evalmake.records import Reply, Request
from evalmake.store.folders import confirm_folder, find_folder, model_folder
from evalmake.store.journals import Journals, key_of

_RESTART_SECONDS = 5
"""A server that has been silent for this long may have been restarted."""


class ModelGuard:
    """Stops the model when a reply, or the server's list of models, names other weights than the stored replies'."""

    def __init__(self, model: Model, backend: Backend, seat: Seat, journals: Journals) -> None:
        self._model = model
        self._backend = backend
        self._seat = seat
        self._served = ServedModel(seat.folder)
        self._checking = asyncio.Lock()
        self._checked = False
        self._retries_at_check = 0
        self._last_heard = 0.0
        self._change: Change | None = None
        self._revision_journals: dict[str, Journals] = {}
        self._open_files = ExitStack()
        if "model" not in self._served.recorded:
            # evalmake 0.1.0 kept no record for a model with a `revision`, but its replies name the model.
            for entry in islice(journals.entries(), 100):
                self._served.record({"model": entry.reply.model})

    async def __call__(self, request: Request) -> Reply:
        if not self._checked:
            await self._check_weights()
        if self._change:
            raise self._stop(self._change)
        reply = await self._model(request)
        if self._check_is_due():
            await self._check_weights()
        self._last_heard = time.monotonic()
        is_recorded_model = reply.model == self._served.recorded.get("model")
        if not is_recorded_model and (change := self._compare([{"model": reply.model}])):
            self._store_under_new_revision(change, request, reply)
            raise self._stop(change)
        if self._change:
            self._seat.billed(request, reply.usage)  # Either model may have given it.
            raise self._stop(self._change)
        return reply

    def _check_is_due(self) -> bool:
        """Before the first request, and after any sign that the server was away."""
        if not self._checked:
            return True
        silent = time.monotonic() - self._last_heard > _RESTART_SECONDS
        retried = self._seat.activity.retries != self._retries_at_check
        return "weights" in self._served.recorded and not self._change and (silent or retried)

    async def _check_weights(self) -> None:
        async with self._checking:
            if self._check_is_due():
                retries = self._seat.activity.retries
                self._change = self._compare(await self._backend.describe_servers())
                self._checked = True
                self._retries_at_check = retries
                self._last_heard = time.monotonic()

    def _compare(self, descriptions: list[Description]) -> Change | None:
        if descriptions and not self._served.change_in(descriptions):
            self._served.record(descriptions[0])
        return self._served.change_in(descriptions)

    def _store_under_new_revision(self, change: Change, request: Request, reply: Reply) -> None:
        """The reply is paid for, so it is stored under the revision that the user is offered."""
        if change.now not in self._revision_journals:
            renamed = self._backend.under_revision(change.revision(_revision(self._backend)))
            if not renamed:
                self._seat.billed(request, reply.usage)
                return
            folder = model_folder(self._seat.store, renamed.identity())
            confirm_folder(folder, renamed.identity())
            self._revision_journals[change.now] = self._open_files.enter_context(
                closing(Journals(folder, self._seat.writer))
            )
        self._revision_journals[change.now].add(key_of(request), request, reply)

    def _stop(self, change: Change) -> Stop:
        self._seat.activity.stopped = change.explain(_revision(self._backend))
        return Stop(self._seat.activity.stopped)

    def close(self) -> None:
        self._open_files.close()


def _revision(backend: Backend) -> object:
    return backend.identity().get("revision")


def changed_models(store: Path, models: Mapping[str, Backend]) -> dict[str, str]:
    """The models whose server now holds other weights than gave their stored replies, each with what to do.

    Nothing is requested unless a server has named its weights before. One that cannot be reached counts as unchanged.
    """
    remote = {name: model for name, model in models.items() if model.stored and model.remote and not model.needs}
    served = {name: ServedModel(find_folder(store, model.identity())) for name, model in remote.items()}
    known = [name for name in remote if "weights" in served[name].recorded]
    if not known:
        return {}

    async def describe(names: list[str]) -> dict[str, list[Description]]:
        answers = await asyncio.gather(*(remote[name].describe_servers() for name in names))
        return dict(zip(names, answers, strict=True))

    descriptions = asyncio.run(describe(known))
    changes = {name: change for name in known if (change := served[name].change_in(descriptions[name]))}
    if changes:
        descriptions |= asyncio.run(describe([name for name in remote if name not in known]))
    # Models may take turns on one server. If it now holds another model of the config, that is not a change.
    expected = [descriptions[name] for name in descriptions if name not in changes]
    unexpected = [name for name in changes if descriptions[name] not in expected]
    return {name: changes[name].explain(_revision(remote[name])) for name in unexpected}
