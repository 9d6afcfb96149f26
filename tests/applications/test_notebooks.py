"""Data frames and functions in the config of `evalmake.evaluate`."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import evalmake
from evalmake.notebook.versions import version_of

FRAME = pd.DataFrame({"prompt": list("abcd"), "target": list("ABCx")})


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def value(model, **keys):
    dataset = {"path": FRAME, "prompt": "{{ prompt }}", "target": "{{ target }}", **keys}
    results = evalmake.evaluate({"models": {"m": model}, "datasets": {"d": dataset}})
    return evalmake.load_summary(results)["value"][0]


def test_it_works_inside_an_event_loop_and_asks_nothing_twice():
    calls = []
    lock = threading.Lock()  # It cannot be sent to another process.

    async def shout(prompt):
        with lock:
            calls.append(prompt)
        return {"response": prompt.upper(), "length": 3}

    async def cell():
        return value(shout), value(shout, scorer=lambda metadata: metadata["length"])

    streams = (sys.stdout, sys.stderr)
    assert asyncio.run(cell()) == (0.75, 3)
    assert sorted(calls) == list("abcd")
    assert (sys.stdout, sys.stderr) == streams


def test_an_edited_function_or_frame_gets_no_old_reply_or_score():
    table = {"a": "A"}
    weight = 1

    def model(prompt):
        return table.get(prompt, "?")

    def scorer(response, target):
        return weight * float(response == target)

    assert value(model, scorer=scorer) == 0.25
    table["b"] = "B"
    assert value(model, scorer=scorer) == 0.5
    weight = 2
    assert value(model, scorer=scorer) == 1
    assert value(lambda prompt: "x", scorer=scorer) == 0.5
    assert value(lambda prompt: "y", scorer=scorer) == 0
    assert value(lambda prompt: "y", scorer=scorer, path=FRAME.assign(target="y")) == 2


CELL = """
import functools, re, string, numpy, pandas
STYLE, WORDS, PATTERN = "terse", {"p", "q", "r"}, re.compile("a+")
INDEX, DOCUMENTS = numpy.array([1.5, 2]), pandas.DataFrame({"text": ["one", "two"]})
class Retriever:
    limit = 10
    def __init__(self, k): self.k = k
    def find(self): return self.k + 20
    @property
    def size(self): return 30
    @staticmethod
    def clean(): return 40
@functools.cache
def cached(): return 50
def scaled(factor): return factor
retriever, find, bound = Retriever(60), Retriever(70).find, functools.partial(scaled, 80)
FORM = string.Template("$x")
UNRELATED = 0
def answer(prompt, depth=90):
    return [(STYLE, word) for word in WORDS], PATTERN, INDEX, DOCUMENTS, retriever, find, bound, cached, FORM, answer
"""
EDITS = [(str(number), "1") for number in range(10, 100, 10)]
EDITS += [("terse", "long"), ('"q"', '"z"'), ("a+", "b+"), ("1.5", "2.5"), ("two", "2"), ("$x", "$y")]


def cell_version(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return version_of(names["answer"])


def test_a_version_follows_all_that_the_function_reaches_and_nothing_else():
    versions = {cell_version(CELL.replace(old, new)) for old, new in EDITS} | {cell_version(CELL)}
    assert len(versions) == len(EDITS) + 1
    assert cell_version("\n# A comment.\n" + CELL.replace("UNRELATED = 0", "UNRELATED = 1")) == cell_version(CELL)


BOOKKEEPING = """
calls, count, totals = [], 0, {"tokens": 0}
class Client:
    used = 0
    def ask(self):
        self.used += 1
        return "x"
client = Client()
def answer(prompt):
    global count
    calls.append(prompt)
    count += 1
    totals["tokens"] += 5
    totals[prompt] = 1
    return client.ask()
"""


@pytest.mark.parametrize("read", ["", "len(calls)", "count", "totals['tokens']", "client.used", "vars(client)"])
def test_a_log_or_a_counter_changes_the_version_only_if_the_code_reads_it(read):
    source = BOOKKEEPING.replace("return client.ask()", f"return client.ask(), {read}")
    assert (cell_version(source + "answer('by hand')") != cell_version(source)) == bool(read)


def test_a_version_outlives_the_kernel():
    cell = CELL.replace('{"p", "q", "r"}', "set(string.ascii_letters)")  # Its order differs in each process.
    program = f"{cell}\nfrom evalmake.notebook.versions import version_of\nprint(version_of(answer))"
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "random"})
    assert printed.decode().strip() == cell_version(cell)


def test_a_version_follows_a_module_that_the_function_imports(tmp_path, monkeypatch):
    def answer():
        import notebook_helper

        return notebook_helper.reply()

    monkeypatch.syspath_prepend(tmp_path)
    versions = set()
    for reply in ("old", "newer"):
        (tmp_path / "notebook_helper.py").write_text(f"def reply(): return '{reply}'")
        versions.add(version_of(answer))
        del sys.modules["notebook_helper"]
    assert len(versions) == 2


def test_a_frame_keeps_its_values_and_its_named_index():
    columns = {"count": pd.array([7, None], dtype="Int64"), "tags": [["x", "y"], []], "day": [pd.NaT, pd.NaT]}
    frame = pd.DataFrame(columns | {"prompt": "a", "target": "A"}, index=pd.Index(["first", "second"], name="id"))
    results = evalmake.evaluate({"models": {"m": lambda row: {"response": "A", **row}}, "datasets": {"d": frame}})
    assert list(evalmake.load_samples(results)["metadata"]) == [
        {"id": "first", "count": 7, "tags": ["x", "y"], "day": None, "prompt": "a"},
        {"id": "second", "count": None, "tags": [], "day": None, "prompt": "a"},
    ]


def test_a_function_that_raises_or_hangs_gives_an_error_with_the_cause():
    release = threading.Event()
    with pytest.raises(evalmake.UserError, match=re.escape("m on d: 4 of 4 failed") + ".*ZeroDivisionError"):
        value(lambda prompt: 1 / 0)
    hanging = {"python": lambda prompt: release.wait() if prompt == "d" else prompt.upper(), "timeout": 0.5}
    assert value(hanging, tolerate_failures=0.25) == 1
    release.set()


def test_ctrl_c_keeps_the_replies_so_far_and_the_next_call_asks_only_for_the_rest():
    calls = []

    def model(prompt):
        calls.append(prompt)
        if len(calls) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.5)
        return prompt.upper()

    with pytest.raises(KeyboardInterrupt):
        value({"python": model, "max_workers": 1})
    assert calls == list("ab")
    assert value({"python": model, "max_workers": 1}) == 0.75
    assert calls == list("abcd")


def test_a_dry_run_is_refused_and_not_ignored():
    with pytest.raises(evalmake.UserError, match="takes no '-n'"):
        evalmake.evaluate({"models": {"m": lambda prompt: prompt}, "datasets": {"d": FRAME}}, "-n")
