"""The workers that run a user's scorers."""

import asyncio

from evalmake import usercode
from evalmake.scoring.scorer_calls import wanted_arguments
from evalmake.workers.async_client import AsyncWorker
from evalmake.workers.audit import files_read

TIMEOUT_OPTION = "the scorer's `timeout`"


class ScorerWorkers:
    """Each pair of a model and a dataset has its own workers, so a function's state cannot affect other scores."""

    def __init__(self) -> None:
        self._workers: dict[tuple[str, float], AsyncWorker] = {}
        self._arguments: dict[str, asyncio.Future[list[str]]] = {}

    async def prepare(self, reference: str, timeout: float) -> tuple[AsyncWorker, list[str]]:
        """The function's worker, and the arguments that the function takes. Functions of one file share a worker."""
        file = usercode.file_of(reference)
        if (file, timeout) not in self._workers:
            self._workers[file, timeout] = AsyncWorker(file, timeout, TIMEOUT_OPTION)
        worker = self._workers[file, timeout]
        if reference not in self._arguments:
            self._arguments[reference] = worker.call(f"{usercode.name_of(reference)}()", wanted_arguments, reference)
        return worker, await self._arguments[reference]

    async def files_read(self) -> dict[str, str]:
        """A hash of each file that the scorers have read or imported."""
        hashes: dict[str, str] = {}
        for (file, _), worker in self._workers.items():
            hashes |= await asyncio.to_thread(usercode.hash_files, await worker.call(file, files_read))
        return hashes

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
