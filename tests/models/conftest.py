import pytest

from evalmake.models import retry
from evalmake.models.backends.api import replicas
from evalmake.models.backends.api.batches import queue


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retry, "backoff", lambda attempt: 0.01)
    monkeypatch.setattr(replicas, "_DEAD_SECONDS", 0.2)
    monkeypatch.setattr(queue, "_QUIET_SECONDS", 0.1)
