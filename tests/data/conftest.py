import json
import socket

import pytest

from evalmake.config.parse_task import parse_task
from evalmake.data.readers.rows import numbered_rows
from evalmake.data.readers.tables import TableOptions
from evalmake.data.samples import render_samples


@pytest.fixture
def task(tmp_path):
    """Makes a task of a file's name, or of rows, which it saves."""

    def task(source=None, **keys):
        if isinstance(source, list):
            (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in source))
            source = "rows.jsonl"
        usual = {} if "task" in keys else {"prompt": "{{ question }}", "target": "{{ answer }}"}
        return parse_task(usual | ({"path": str(source)} if source else {}) | keys, tmp_path, "datasets.d")

    return task


@pytest.fixture
def load(task):
    return lambda source=None, with_rows=False, **keys: list(render_samples(task(source, **keys), with_rows))


@pytest.fixture
def rows_with():
    """Reads a file's rows, with these columns to find its header by."""
    return lambda path, *wanted: [row for _, row in numbered_rows(path, TableOptions(wanted=frozenset(wanted)))]


@pytest.fixture
def go_offline(monkeypatch):
    """From the call on, an attempt to reach any host fails the test."""

    def refuse(*arguments, **_):
        pytest.fail(f"the network was used: {arguments}")

    return lambda: (
        monkeypatch.setattr(socket.socket, "connect", refuse),
        monkeypatch.setattr(socket, "getaddrinfo", refuse),
    )
