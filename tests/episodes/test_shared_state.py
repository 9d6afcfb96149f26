"""One episode does not change another's score through a global variable or a file."""

import asyncio

import numpy as np
import pandas as pd
import pytest
from provider import completion

from evalmake.environments.shared_globals import _hash_of

TOOL = """
import functools, os, sqlite3, threading
from collections import Counter
{top}
def add():
    open("pids.log", "a").write(f"{{os.getpid()}}\\n")
    {body}

class Shop:
    def __init__(self, row): {start}
    def add(self): return add()
"""
GLOBALS = {
    "list": ("CART = []", "CART.append(1); return len(CART)"),
    "number": ("total = 0", "global total; total += 1; return total"),
    "nested": ("DATA = {'sold': Counter()}", "DATA['sold']['a'] += 1; return DATA['sold']['a']"),
    "object": ("class Till: total = 0\ntill = Till()", "till.total += 1; return till.total"),
    "class": ("class Till: total = 0", "Till.total += 1; return Till.total"),
    "module": ("import helper", "helper.CART.append(1); return len(helper.CART)"),
    "database": (
        "db = sqlite3.connect(':memory:', check_same_thread=False)\ndb.execute('CREATE TABLE t (x)')",
        "db.execute('INSERT INTO t VALUES (1)'); return db.execute('SELECT count(*) FROM t').fetchone()[0]",
    ),
}
KINDS = {"class": {"environment": "shop.py:Shop"}, "functions": {"functions": ["shop.py:add"]}}


def set_up(project, provider, kind, top, body, start="pass"):
    (project.folder / "shop.py").write_text(TOOL.format(top=top, body=body, start=start))
    project.sums(count=3, **KINDS[kind])
    project.api(provider)
    provider.script = add_twice


def add_twice(request):
    call = {"id": "c", "function": {"name": "add", "arguments": "{}"}}
    return completion(None, "tool_calls", tool_calls=[call]) if len(request.body["messages"]) < 5 else "1"


def tool_results(project):
    return [[said["content"] for said in row["prompt"] if said["role"] == "tool"] for row in project.predictions()]


@pytest.mark.parametrize(("kind", "name"), [("functions", "list"), *(("class", name) for name in GLOBALS)])
def test_each_episode_starts_from_the_globals_as_they_were_imported(project, provider, kind, name):
    (project.folder / "helper.py").write_text("CART = []")
    set_up(project, provider, kind, *GLOBALS[name])
    assert project.evaluate()
    assert tool_results(project) == [["1", "2"]] * 3
    assert not any(row.get("episode", {}).get("diverged") for row in project.predictions())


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
        while sum(len(other.body["messages"]) == length for other in provider.calls) < 3:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05 * int(request.body["messages"][0]["content"][-2]))
        return add_twice(request)

    provider.script = in_step
    assert not project.evaluate()
    assert "cart while the episode was using it" in project.row()["notes"]


def test_a_tool_function_runs_again_when_its_file_is_edited(project, provider):
    set_up(project, provider, "functions", "", "return open('price.txt').read()")
    for price in ("3", "4"):
        (project.folder / "price.txt").write_text(price)
        assert project.evaluate()
        assert tool_results(project) == [[price, price]] * 3


def test_a_change_in_an_array_or_a_frame_is_seen_and_reading_one_is_no_change():
    frame = pd.DataFrame({"stock": [1, 2], "name": ["a", "b"]})
    data = {"frame": frame, "array": np.zeros(3)}
    before = _hash_of(data)
    assert frame[frame.stock > 1].name.tolist() == ["b"]
    assert _hash_of(data) == before
    frame.loc[0, "stock"] = 0
    changed = _hash_of(data)
    data["array"][1] = 1
    assert len({before, changed, _hash_of(data)}) == 3
