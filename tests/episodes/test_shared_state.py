"""One episode does not change another's score through a global variable or a file."""

import asyncio
import importlib
import io
import itertools
import py_compile
import queue
import sqlite3
from contextvars import copy_context
from pathlib import Path

import pytest
from provider import completion

from evalmake.environments import shared_files
from evalmake.environments.shared_globals import _hash_of, changed_global, run_watched
from evalmake.models.tool_functions import call_tool
from evalmake.workers.client import Worker

TOOL = """
import functools, itertools, os, pathlib, sqlite3, tempfile, threading
from collections import Counter
{top}
def add():
    open("pids.log", "a").write(f"{{os.getpid()}}\\n")
    {body}

class Shop:
    def __init__(self, row): {start}
    def add(self): return add()
    def close(self): {end}
"""
GLOBALS = {
    "list": ("CART = []", "CART.append(1); return len(CART)"),
    "number": ("total = 0", "global total; total += 1; return total"),
    "nested": ("DATA = {'sold': Counter()}", "DATA['sold']['a'] += 1; return DATA['sold']['a']"),
    "object": ("class Till: total = 0\ntill = Till()", "till.total += 1; return till.total"),
    "class": ("class Till: total = 0", "Till.total += 1; return Till.total"),
    "counter": ("ids = itertools.count(1)", "return next(ids)"),
    "generator": ("ids = (number for number in range(1, 9))", "return next(ids)"),
    "cycle": ("ids = itertools.cycle([1, 2, 3])", "return next(ids)"),
    "module": ("import helper", "helper.CART.append(1); return len(helper.CART)"),
    "database": (
        "db = sqlite3.connect(':memory:', check_same_thread=False)\ndb.execute('CREATE TABLE t (x)')",
        "db.execute('INSERT INTO t VALUES (1)'); return db.execute('SELECT count(*) FROM t').fetchone()[0]",
    ),
}
KINDS = {"class": {"environment": "shop.py:Shop"}, "functions": {"functions": ["shop.py:add"]}}


def set_up(project, provider, kind, top, body, start="pass", end="pass"):
    (project.folder / "shop.py").write_text(TOOL.format(top=top, body=body, start=start, end=end))
    project.sums(count=2, **KINDS[kind])
    project.api(provider)
    provider.script = add_twice


def add_twice(request):
    call = {"id": "c", "function": {"name": "add", "arguments": "{}"}}
    return completion(None, "tool_calls", tool_calls=[call]) if len(request.body["messages"]) < 5 else "1"


def tool_results(project):
    return [[said["content"] for said in row["prompt"] if said["role"] == "tool"] for row in project.predictions()]


@pytest.mark.parametrize(("kind", "name"), [("functions", "list"), ("class", "database")])
def test_each_episode_starts_from_the_globals_as_they_were_imported(project, provider, kind, name):
    set_up(project, provider, kind, *GLOBALS[name])
    assert project.evaluate()
    assert tool_results(project) == [["1", "2"]] * 2
    assert not any(row.get("episode", {}).get("diverged") for row in project.predictions())


@pytest.mark.parametrize("name", GLOBALS)
def test_a_change_in_any_kind_of_global_is_noticed(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    top, body = GLOBALS[name]
    (tmp_path / "helper.py").write_text("CART = []")
    (shop := tmp_path / "shop.py").write_text(TOOL.format(top=top, body=body, start="pass", end="pass"))
    with Worker(str(shop), 60, "") as worker:
        assert worker.call("", run_watched, int) == (0, "")
        assert worker.call("", call_tool, f"{shop}:add", "{}") == ("1", False)
        assert worker.call("", changed_global)


def test_constants_locks_caches_and_logs_leave_the_episodes_in_one_process(project, provider):
    top = "PRICES = {'a': [1]}\nlock = threading.Lock()\nclient = None\n@functools.cache\ndef index(): return [1]"
    body = "global client; client = client or threading.Event(); lock.acquire(False); return PRICES['a'] + index()"
    set_up(project, provider, "class", top, body)
    assert project.evaluate()
    assert len(set((project.folder / "pids.log").read_text().split())) == 1


@pytest.mark.parametrize(
    ("start", "body"),
    [
        ("open('cart', 'w').close()", "open('cart', 'a').write('1'); return len(open('cart').read())"),
        (
            "pass",
            "sqlite3.connect('cart', isolation_level=None).execute(f'CREATE TABLE t{os.urandom(8).hex()} (x)')",
        ),
    ],
    ids=["text", "sqlite"],
)
def test_episodes_that_keep_their_state_in_one_file_get_no_score(project, provider, start, body):
    set_up(project, provider, "class", "", body, start)

    async def in_step(request):
        """Every episode takes a step before any takes the next."""
        length = len(request.body["messages"])
        while sum(len(other.body["messages"]) == length for other in provider.calls) < 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05 * int(request.body["messages"][0]["content"][-2]))
        return add_twice(request)

    provider.script = in_step
    assert not project.evaluate()
    assert "cart and read what others had left there" in project.row()["notes"]


@pytest.mark.parametrize(
    ("body", "end"),
    [
        ("open('cart', 'a').write('1'); return len(open('cart').read())", "pass"),
        ("old = open('cart').read(); open('new', 'w').write(old + '1'); os.replace('new', 'cart')", "pass"),
        ("return len(open('cart').read())", "open('cart', 'w').write('11')"),
        ("sqlite3.connect('db', isolation_level=None).execute('INSERT INTO t VALUES (1)')", "pass"),
    ],
    ids=["appended", "replaced", "saved at the end", "sqlite"],
)
def test_an_episode_that_goes_on_from_a_file_of_an_earlier_one_gets_no_score(project, provider, body, end):
    (project.folder / "cart").write_text("1")
    sqlite3.connect(project.folder / "db").execute("CREATE TABLE t (x)").connection.close()
    set_up(project, provider, "class", "", body, end=end)
    project.datasets["sums"]["limit"] = 1
    assert not project.evaluate()
    assert "and read what others had left there" in project.row()["notes"]


def test_a_new_database_that_two_episodes_open_at_once_gets_no_score(project, provider):
    body = """
    database = sqlite3.connect("db", isolation_level=None, timeout=60)
    both_connected.wait()
    database.execute("CREATE TABLE IF NOT EXISTS t (x)")
    database.execute("INSERT INTO t VALUES (1)")
    count = database.execute("SELECT count(*) FROM t").fetchone()[0]
    both_connected.wait()
    return count
    """
    set_up(project, provider, "functions", "both_connected = threading.Barrier(2)", body)
    provider.script = lambda request: add_twice(request) if len(request.body["messages"]) == 1 else "1"
    assert not project.evaluate()
    assert "db and read what others had left there" in project.row()["notes"]


def test_files_of_its_own_a_log_and_a_database_that_is_only_read_fail_no_episode(project, provider):
    database = sqlite3.connect(project.folder / "db")
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
    database.close()
    body = """
    cart = pathlib.Path(tempfile.mkdtemp(dir="."), "cart")
    os.system(f"echo 1 >{cart}")
    cart.write_text(cart.read_text() + "1")
    cached = pathlib.Path(f"cached-{cart.parent.name}")
    cached.write_text("1"), cached.read_text()
    open("calls.log", "a+").write("add")
    return sqlite3.connect("db").execute("SELECT count(*) FROM t").fetchone()[0]
    """
    set_up(project, provider, "class", "", body)
    assert project.evaluate()
    assert tool_results(project) == [["0", "0"]] * 2


def test_an_import_that_renews_outdated_bytecode_shares_no_file(tmp_path, monkeypatch):
    (source := tmp_path / "updated_library.py").write_text("VERSION = 1")
    bytecode = Path(py_compile.compile(source))
    outdated = bytecode.read_bytes()
    source.write_text("VERSION = 22")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    copy_context().run(shared_files.run_watched, 0, importlib.import_module, "updated_library")
    assert bytecode.read_bytes() != outdated
    shared_files.check_unshared(0)


def test_a_tool_function_runs_again_when_its_file_is_edited(project, provider):
    set_up(project, provider, "functions", "", "return open('price.txt').read()")
    for price in ("3", "4"):
        (project.folder / "price.txt").write_text(price)
        assert project.evaluate()
        assert tool_results(project) == [[price, price]] * 2


def test_a_change_in_an_array_or_a_frame_is_seen_and_reading_one_is_no_change():
    import numpy as np
    import pandas as pd

    frame = pd.DataFrame({"stock": [1, 2], "name": ["a", "b"]})
    data = {"frame": frame, "array": np.zeros(3)}
    before = _hash_of(data)
    assert frame[frame.stock > 1].name.tolist() == ["b"]
    assert _hash_of(data) == before
    frame.loc[0, "stock"] = 0
    changed = _hash_of(data)
    data["array"][1] = 1
    assert len({before, changed, _hash_of(data)}) == 3


def test_a_change_in_a_queue_a_buffer_a_counter_or_a_closure_is_seen():
    def adder(cart):
        return lambda: cart.append(1)

    jobs, buffer, ids, add = data = [queue.Queue(), io.StringIO(), itertools.count(), adder([])]
    add.__module__ = "project"  # Only functions of the user's modules are looked into.
    hashes = {_hash_of(data), _hash_of(data)}
    for change in (lambda: jobs.put(1), lambda: buffer.write("a"), lambda: next(ids), add):
        change()
        hashes.add(_hash_of(data))
    assert len(hashes) == 5
