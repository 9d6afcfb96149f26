"""Workers that are started when they are first needed, and again after a crash or a time-out."""

from evalmake.workers.async_client import AsyncWorker


class WorkerPool:
    """A worker for each of the user's files. The arguments are those of `AsyncWorker`."""

    def __init__(self, timeout: float, option: str, threads: int, import_timeout: float = 0) -> None:
        self._settings = (timeout, option, threads, import_timeout)
        self._newest: dict[str, AsyncWorker] = {}
        self._open: list[AsyncWorker] = []
        """A worker that was replaced after a time-out may still be finishing its other calls."""

    def of(self, file: str) -> AsyncWorker:
        worker = self._newest.get(file)
        if worker is None or worker.error:
            worker = self._newest[file] = AsyncWorker(file, *self._settings)
            self._open = [older for older in self._open if not older.closed] + [worker]
        return worker

    def close(self) -> None:
        for worker in self._open:
            worker.close()
