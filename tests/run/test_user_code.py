"""The user's scorers, tools and row functions run apart from evalmake, and what they read is followed."""

import json
import re
import textwrap
from contextlib import suppress

import psutil
import pytest
from project import wait_for
from provider import completion

from evalmake.errors import UserError

ACCIDENTS = {
    "import ctypes; ctypes.string_at(0)": "Segmentation fault",
    "import os; os._exit(0)": "exit code 0",
    # It hangs with the GIL held, as a runaway regular expression does.
    "import ctypes; ctypes.PyDLL(None).sleep(99)": "did not finish within 1.5 s",
}


def write(project, name, source):
    (project.folder / name).write_text(textwrap.dedent(source))


def replay_right_answers(project):
    rows = [
        {"dataset": name, "id": number, "response": str(json.loads(line)["answer"])}
        for name, dataset in project.datasets.items()
        for number, line in enumerate((project.folder / dataset["path"]).read_text().splitlines())
    ]
    project.replay("", rows)


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def call_tool_then_repeat_its_result(call):
    if len(call.body["messages"]) > 1:
        return call.prompt
    arguments = json.dumps({"question": call.prompt})
    return completion(None, "tool_calls", tool_calls=[{"id": "c", "function": {"name": "f", "arguments": arguments}}])


def test_a_scorer_that_crashes_exits_or_hangs_costs_only_its_dataset(project):
    accidents = ACCIDENTS | {"raise SystemExit(0)": "SystemExit"}
    branches = "".join(f"    if target == '{100 * n + 5}': {accident}\n" for n, accident in enumerate(accidents))
    write(project, "mine.py", f"def f(target):\n{branches}    return True")
    for number in range(len(accidents)):
        project.sums(f"d{number}", start=100 * number, scorer={"name": "mine.py:f", "timeout": 1.5})
    project.sums("other", scorer="mine.py:f")
    replay_right_answers(project)
    assert not project.evaluate()
    for number, message in enumerate(accidents.values()):
        assert re.search(rf"f\(\) on id 5: .*{message}", project.row(f"d{number}")["notes"])
    assert project.value("other") == 1


def test_an_async_scorer_keeps_one_event_loop_and_may_exit(project):
    source = """
        import asyncio, sys
        loops = set()
        async def f(target):
            await asyncio.sleep(0)
            loops.add(asyncio.get_running_loop())
            return sys.exit(3) if target == "2001" else len(loops)
    """
    write(project, "mine.py", source)
    project.sums(scorer="mine.py:f")
    project.sums("other", scorer="mine.py:f")
    replay_right_answers(project)
    assert not project.evaluate()
    assert project.value() == 1
    assert "id 1: SystemExit: 3" in project.row("other")["notes"]


def test_a_scorers_folder_state_and_printing_reach_no_other_dataset(project, capsys):
    source = """
        import os
        start, seen = os.getcwd(), []
        os.chdir("elsewhere")
        def f(target):
            print("looking at", target)
            os.write(1, b"raw bytes \\xff\\n")
            seen.append(target)
            return {"seen": len(seen)}
    """
    write(project, "mine.py", source)
    (project.folder / "elsewhere").mkdir()
    project.sums(count=3, scorer="mine.py:f")
    project.sums("other", count=3, scorer="mine.py:f")
    replay_right_answers(project)
    assert project.evaluate()
    assert (project.value(), project.value("other")) == (2, 2)
    assert not list((project.folder / "elsewhere").iterdir())
    assert "looking at 2002" in capsys.readouterr().err


def test_none_leaves_a_row_out(project):
    write(project, "mine.py", "def f(row): return None if row['answer'] % 4 else row['answer'] == 1000")
    project.sums(scorer="mine.py:f")
    replay_right_answers(project)
    assert project.evaluate()
    assert (project.value(), project.row()["n"]) == (0.5, "2")


@pytest.mark.parametrize("key", ["scorer", "row", "functions"])
def test_a_file_that_crashes_on_import_is_refused_before_anything_is_spent(project, provider, key):
    write(project, "mine.py", "import os; os._exit(0)")
    project.sums(**{key: ["mine.py:f"] if key == "functions" else "mine.py:f"})
    project.api(provider)
    with pytest.raises(UserError, match=r"datasets.sums: .*mine.py cannot be imported: .*exit code 0"):
        project.evaluate()
    assert not provider.calls


@pytest.mark.parametrize(("accident", "message"), ACCIDENTS.items())
def test_a_row_function_that_crashes_or_hangs_is_told_with_its_row(project, provider, accident, message):
    write(project, "mine.py", f"def f(row):\n    if row['answer'] == 1005: {accident}\n    return row")
    project.sums(row="mine.py:f", function_timeout=1.5)
    project.api(provider)
    with pytest.raises(UserError, match=rf"sums.jsonl, row 6: f\(\) failed: .*{message}"):
        project.evaluate()


@pytest.mark.parametrize(("key", "accident"), [("row", "raise KeyError('x')"), ("read", "__import__('os')._exit(3)")])
def test_a_failing_row_or_read_function_costs_only_its_dataset(project, provider, key, accident):
    write(project, "mine.py", f"def f(source):\n    {accident}")
    project.sums(**{key: "mine.py:f"})
    project.sums("other")
    project.api(provider, shards=2)
    assert not project.evaluate()
    assert "f() failed" in project.row()["notes"]
    assert (project.row()["value"], project.value("other"), provider.paid) == ("", 0.75, 8)
    write(project, "mine.py", "def f(source):\n    return {'question': '1 + 2', 'answer': 3}")
    assert project.evaluate()
    assert (project.value(), provider.paid) == (1, 9)


def test_a_misspelt_row_function_stops_the_whole_run(project, provider):
    write(project, "mine.py", "def clean(row):\n    return row")
    project.sums(row="mine.py:claen")
    project.sums("other")
    project.api(provider)
    with pytest.raises(UserError, match="has no function 'claen'"):
        project.evaluate()
    assert not provider.calls


def test_read_and_row_functions_may_keep_state_change_folder_and_give_their_own_objects(project):
    source = """
        import dataclasses, os
        seen = set()
        @dataclasses.dataclass
        class Item:
            number: int
        def read(path):
            os.chdir("/")
            for number in range(600):
                yield {"item": Item(number // 2)}
        def once(row):
            if row["item"].number not in seen:
                seen.add(row["item"].number)
                return row
    """
    write(project, "mine.py", source)
    keys = {"prompt": "{{ item }}", "target": "{{ item.number }}", "limit": 299}
    project.dataset("d", [{}], read="mine.py:read", row="mine.py:once", **keys)
    project.replay("d", map(str, range(300)))
    assert project.evaluate()
    assert (project.value("d"), project.row("d")["n"]) == (1, "299")
    assert "Item(number=" in str(project.predictions("d")[0]["prompt"])


def test_a_tool_that_crashes_or_hangs_costs_only_its_dataset(project, provider):
    branches = "".join(f"    if 'is {n} +' in question: {accident}\n" for n, accident in enumerate(ACCIDENTS))
    write(project, "mine.py", f"async def f(question):\n{branches}    return 2000")
    for number in range(len(ACCIDENTS)):
        project.sums(f"d{number}", count=1, start=number, functions=["mine.py:f"], function_timeout=1.5)
    project.sums("other", count=1, start=2000, functions=["mine.py:f"])
    project.api(provider)
    provider.script = call_tool_then_repeat_its_result
    assert not project.evaluate()
    for number, message in enumerate(ACCIDENTS.values()):
        assert re.search(f"the tool f failed.*{message}", project.status(f"d{number}")["error"])
    assert project.value("other") == 1


def test_an_edited_tool_is_offered_with_its_new_description_in_the_same_process(project, provider):
    project.sums(count=1, functions=["mine.py:f"])
    project.api(provider)
    for description in ("Old.", "New."):
        write(project, "mine.py", f"def f():\n    {description!r}")
        assert project.evaluate()
        assert provider.calls[-1].body["tools"][0]["function"]["description"] == description


def test_tool_calls_run_side_by_side_and_one_that_hangs_fails_alone(project, provider):
    source = """
        import threading, time
        together = threading.Barrier(4)
        def f(question):
            together.wait()
            time.sleep(999 if "+ 0" in question else 0)
            return 1
    """
    write(project, "mine.py", source)
    project.sums(count=4, functions=["mine.py:f"], function_timeout=2)
    project.api(provider)
    provider.script = call_tool_then_repeat_its_result
    assert not project.evaluate()
    assert (project.status()["completed"], project.status()["failed"]) == (3, 1)


def test_a_worker_and_its_children_end_when_their_job_is_killed(project):
    source = """
        import ctypes, os, subprocess
        child = subprocess.Popen(["sleep", "300"])
        with open("draft", "w") as file:
            print(os.getpid(), child.pid, file=file)
        os.rename("draft", "pids")
        ctypes.PyDLL(None).sleep(300)
    """
    write(project, "mine.py", source)
    program = "from evalmake.workers.client import Worker; Worker('mine.py', 300, 'timeout')"
    job = project.start(command=("python", "-c", program))
    wait_for((project.folder / "pids").exists)
    pids = list(map(int, (project.folder / "pids").read_text().split()))
    job.kill()
    assert wait_for(lambda: all(map(is_gone, pids)), seconds=20)


READERS = """
import pathlib, subprocess, sys
sys.path.append("lib")
ON_IMPORT = open("lib/on_import.py").read()
def total():
    texts = [ON_IMPORT, pathlib.Path("lib/in_call.py").read_text(), subprocess.check_output(["cat", "lib/by_cat.py"])]
    return sum(int(text[4:]) for text in texts) + __import__("as_module").V
def scorer(): return total()
def row(row): return row | {"answer": total()}
"""


@pytest.mark.parametrize("key", ["scorer", "row"])
def test_editing_a_file_that_a_function_read_gives_the_new_score(project, key):
    write(project, "mine.py", READERS)
    (project.folder / "lib").mkdir()
    files = [f"lib/{name}.py" for name in ("on_import", "in_call", "by_cat", "as_module")]
    for file in files:
        write(project, file, "V = 0")
    project.sums(count=1, **{key: f"mine.py:{key}"})
    project.replay("sums", ["1"])
    assert project.evaluate()
    for total, file in enumerate(files, 1):
        write(project, file, "V = 1")
        assert project.evaluate()
        assert (project.value() if key == "scorer" else int(project.scores()[0]["target"])) == total


def test_an_edit_of_a_large_file_is_noticed_when_the_cache_folder_cannot_be_written(project, monkeypatch):
    monkeypatch.setattr("evalmake.files._MIN_BYTES_TO_CACHE_HASH", 100_000)
    write(project, "cache", "A file stands where the cache folder would be.")
    write(project, "mine.py", "def f(): return float(open('table').read(1))")
    project.sums(count=1, scorer="mine.py:f")
    replay_right_answers(project)
    for value in (1, 0):
        write(project, "table", str(value) * 200_000)
        assert project.evaluate()
        assert project.value() == value


@pytest.mark.parametrize("body", ["len(glob.glob('lib/*'))", "exists('lib/new')"])
def test_a_new_file_that_a_scorer_had_looked_for_rescores(project, body):
    source = f"""
        import glob
        def exists(path):
            try: return bool(open(path))
            except OSError: return False
        def f(): return {body}
    """
    write(project, "mine.py", source)
    (project.folder / "lib").mkdir()
    project.sums(count=1, scorer="mine.py:f")
    replay_right_answers(project)
    assert project.evaluate() and project.value() == 0
    (project.folder / "lib/new").touch()
    assert project.evaluate() and project.value() == 1


def test_a_scorers_own_log_temporary_files_and_unrelated_files_rescore_nothing(project):
    source = """
        import importlib.metadata, pathlib, tempfile
        list(importlib.metadata.distributions())
        def f():
            log = pathlib.Path("log")
            log.write_text(log.read_text() + "x")
            with tempfile.TemporaryDirectory(), tempfile.NamedTemporaryFile() as file:
                return open(file.name).read() == open("table").read()
    """
    for name, text in {"mine.py": source, "log": "", "table": ""}.items():
        write(project, name, text)
    project.sums(count=2, scorer="mine.py:f")
    replay_right_answers(project)
    assert project.evaluate()
    (project.folder / "table").touch()
    write(project, "notes.txt", "new")
    assert project.evaluate()
    assert (project.folder / "log").read_text() == "xx"


def test_a_scorer_edited_during_a_run_and_restored_gives_the_present_scorers_score(project, provider):
    present = "def f(): return 1"
    write(project, "mine.py", present)
    project.sums(count=1, scorer="mine.py:f")
    project.api(provider)
    provider.script = lambda call: write(project, "mine.py", "def f(): return 2")
    project.evaluate()
    assert project.value() == 2
    write(project, "mine.py", present)
    assert project.evaluate()
    assert (project.value(), provider.paid) == (1, 1)


def test_forceall_rescores_even_if_no_file_has_changed_and_a_broken_dataset_is_named(project, provider, monkeypatch):
    # A variable that is read from a copy of the environment is not tracked, so only --forceall brings its new value.
    write(project, "mine.py", "import os\ndef f(): return int(os.environ.copy()['GRADE'])")
    project.sums(count=1, scorer="mine.py:f")
    project.api(provider)
    for grade in ("1", "2"):
        monkeypatch.setenv("GRADE", grade)
        assert project.evaluate()
        assert project.value() == 1
    write(project, "reader.py", "def f(source): __import__('os')._exit(3)")
    project.sums("broken", read="reader.py:f")
    assert "f() failed" in project.run("--forceall", code=1)
    assert (project.value(), provider.paid) == (2, 1)
