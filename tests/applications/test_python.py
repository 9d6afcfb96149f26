"""A function as a model."""

import textwrap

import pytest

from evalmake import load_samples
from evalmake.errors import UserError

LOGGING = """
def log(word):
    with open(__file__ + ".calls", "a") as file:
        print(word, file=file)
"""
ROWS = [{"question": f"q{i}", "answer": f"Q{i}", "user": f"u{i}"} for i in range(6)]


def application(project, source, **keys):
    (project.folder / "app.py").write_text(LOGGING + textwrap.dedent(source))
    project.models["m"] = {"python": "app.py:answer", **keys}
    if not project.datasets:
        project.dataset("d", ROWS)


def calls(project):
    """The calls since the last look."""
    path = project.folder / "app.py.calls"
    found = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return sorted(found)


def errors(project):
    return {row["id"]: row["error"] for row in project.predictions("d") if row["outcome"] == "failed"}


@pytest.mark.parametrize("keyword", ["def", "async def"])
def test_metadata_is_stored_and_reaches_scorers_and_frames(project, keyword):
    source = f"""
        {keyword} answer(prompt):
            log(prompt)
            return {{"response": prompt.upper(), "contexts": (prompt, "other")}}
    """
    application(project, source)
    assert project.evaluate()
    assert project.value("d") == 1
    (project.folder / "s.py").write_text("def found(metadata, row): return metadata['contexts'][0] == row['question']")
    project.datasets["d"] |= {"scorer": "s.py:found", "limit": 5}
    assert project.evaluate()
    assert project.value("d") == 1
    assert len(calls(project)) == 6
    first = load_samples(project.results).iloc[0]
    assert first["metadata"] == {"contexts": [first["response"].lower(), "other"]}


def test_it_is_asked_again_after_an_edit_of_its_code_its_imports_its_prompt_file_or_its_revision(project):
    (project.folder / "helper.py").write_text("MARK = ''")
    (project.folder / "style.txt").write_text("")
    source = """
        import helper, pathlib
        STYLE = pathlib.Path(__file__).with_name("style.txt").read_text()
        def answer(prompt):
            log(prompt)
            return prompt + helper.MARK + STYLE
    """
    application(project, source)

    def run():
        assert project.evaluate()
        return len(calls(project)), project.predictions("d")[0]["response"]

    assert run() == (6, "q0")
    project.models["m"] |= {"timeout": 50, "max_workers": 2, "shards": 1}
    assert run() == (0, "q0")
    (project.folder / "helper.py").write_text("MARK = '!'")
    assert run() == (6, "q0!")
    (project.folder / "style.txt").write_text("?")
    assert run() == (6, "q0!?")
    application(project, source.replace("prompt +", "'x' +"))
    assert run() == (6, "x!?")
    project.models["m"]["revision"] = "new index"
    assert run() == (6, "x!?")


def test_a_new_document_beside_it_and_a_revision_from_the_environment_ask_again(project, monkeypatch):
    source = """
        import glob
        DOCUMENTS = [open(name).read() for name in glob.glob("*.md")]
        def answer(prompt):
            log(prompt)
            return "".join(DOCUMENTS)
    """
    application(project, source, revision="${COMMIT}")
    for commit, name, expected in [("a", "x.txt", 6), ("a", "y.txt", 0), ("a", "z.md", 6), ("b", "z.md", 6)]:
        monkeypatch.setenv("COMMIT", commit)
        (project.folder / name).write_text("Q0")
        assert project.evaluate()
        assert len(calls(project)) == expected


def test_a_file_that_calls_read_asks_again_when_edited_but_their_own_cache_does_not(project):
    source = """
        from pathlib import Path
        def answer(prompt):
            log(prompt)
            Path("cache.txt").write_text(Path("cache.txt").read_text() + prompt)
            return Path("prompt.txt").read_text()
    """
    application(project, source, max_workers=1)
    (project.folder / "cache.txt").touch()
    for text, expected in [("old", 6), ("old", 0), ("new", 6), ("new", 0), ("old", 0), ("newer", 6)]:
        (project.folder / "prompt.txt").write_text(text)
        assert project.evaluate()
        assert (len(calls(project)), project.predictions("d")[0]["response"]) == (expected, text)


def test_objects_in_metadata_are_stored_as_their_attributes_or_fail_the_row(project):
    source = """
        import collections, dataclasses, pathlib
        class Plain:
            def __init__(self): self.text, self._client = "a", object()
        class Slotted:
            __slots__ = ("inner",)
            def __init__(self): self.inner = Plain()
        @dataclasses.dataclass
        class Record:
            documents: object
        def answer(prompt):
            found = [Slotted(), Record(collections.deque([Plain()])), pathlib.Path("x")]
            return {"response": "x", "found": {"q0": found, "q1": object(), "q2": answer}[prompt]}
    """
    project.dataset("d", ROWS[:3], tolerate_failures=0.9)
    application(project, source)
    project.evaluate()
    found = project.predictions("d")[0]["metadata"]["found"]
    assert found == [{"inner": {"text": "a"}}, {"documents": [{"text": "a"}]}, "x"]
    assert ["no public attributes" in error for error in errors(project).values()] == [True, True]


def test_adding_labels_for_a_judge_asks_nothing_again(project):
    source = """
        def answer(row):
            log(row["user"])
            return "x"
        def judge(prompt): return "Verdict: [[correct]]"
    """
    application(project, source)
    project.config["judges"] = {"j": {"python": "app.py:judge"}}
    assert project.evaluate()
    project.dataset("d", [row | {"My label": "yes"} for row in ROWS], scorer={"name": "judge", "labels": "my_label"})
    assert project.evaluate()
    assert len(calls(project)) == 6


def test_retrieving_one_document_is_not_taken_for_greedy_decoding(project):
    project.dataset("d", ROWS[:2], repeats=2)
    application(project, "def answer(prompt, top_k): return prompt.upper()", params={"top_k": 1})
    assert project.evaluate()
    assert project.value("d", metric="pass@2") == 1


def test_rows_with_one_prompt_get_their_own_replies_and_count_as_independent(project):
    application(project, "def answer(row): return row['question'].upper() if row['user'] < 'u3' else 'no'")
    assert project.evaluate()
    with_columns = project.row("d")
    project.datasets["d"]["prompt"] = "Help this user."
    assert project.evaluate()
    assert project.row("d") == with_columns
    assert project.value("d") == 0.5
    project.replay("d", ["x"] * 6, name="other")
    with pytest.raises(UserError, match="the prompt uses no column"):
        project.evaluate()


def test_the_target_reaches_only_a_function_that_names_its_column(project):
    source = """
        import json
        def answer(row): return {"response": row["answer"], "got": row.get("answer"), "all": [json.dumps(row), {**row}]}
        def vague(**inputs): return repr(inputs)
    """
    application(project, source)
    project.models["vague"] = {"python": "app.py:vague"}
    assert project.evaluate()
    first = project.predictions("d")[0]
    assert (first["response"], first["metadata"]["got"]) == ("Q0", "Q0")
    assert "u0" in str(first["metadata"]["all"])
    assert "Q0" not in str(first["metadata"]["all"]) + project.predictions("d", "vague")[0]["response"]


def test_it_gets_the_conversation_and_its_parameters_and_each_turn_keeps_its_metadata(project):
    source = """
        def answer(prompt, messages, top_k=3):
            return {"response": f"{top_k} {prompt!r}", "length": len(messages)}
    """
    project.dataset("d", ROWS[:1], system="Be brief.", turns=["More."], scorer="s.py:length")
    (project.folder / "s.py").write_text("def length(metadata): return metadata['length']")
    application(project, source, params={"top_k": 5})
    assert project.evaluate()
    assert project.predictions("d")[0]["earlier"] == [r"5 'Be brief.\n\nq0'"]
    assert project.predictions("d")[0]["earlier_metadata"] == [{"length": 2}]
    assert project.value("d", metric="length") == 4


def test_each_bad_row_fails_with_its_own_cause_and_takes_no_other_with_it(project):
    source = """
        import os, time
        def answer(prompt):
            log(prompt)
            time.sleep(0.05)
            if prompt == "q0": raise ValueError("no index")
            if prompt == "q1": return 7
            if prompt == "q2": return {"answer": "Q2"}
            if prompt == "q3": os._exit(3)
            if prompt == "q4": time.sleep(60)
            return prompt.upper()
    """
    rows = [{"question": f"q{i}", "answer": f"Q{i}"} for i in range(9)]
    project.dataset("d", rows, tolerate_failures=0.9)
    application(project, source, timeout=1)
    project.evaluate()
    causes = ["ValueError: no index", "returned 7", "whose `response` is text", "exit code 3", "within 1 s"]
    assert sorted(errors(project)) == [0, 1, 2, 3, 4]
    assert all(cause in errors(project)[number] for number, cause in enumerate(causes))
    assert project.value("d") == 1
    assert calls(project).count("q0") <= 6


def test_an_async_function_that_blocks_its_loop_fails_only_the_row_that_blocks(project):
    source = """
        import asyncio, time
        async def answer(prompt):
            if prompt == "q3": time.sleep(60)
            await asyncio.sleep(0.05)
            return prompt.upper()
    """
    project.dataset("d", ROWS, tolerate_failures=0.9)
    application(project, source, timeout=0.7)
    project.evaluate()
    assert list(errors(project)) == [3]


def test_a_network_fault_is_retried_more_often_than_a_bug(project):
    source = """
        tries = []
        def answer(prompt):
            log(prompt)
            tries.append(prompt)
            if prompt == "q0" and tries.count(prompt) < 5: raise ConnectionResetError("down")
            if prompt == "q1": raise KeyError("bug")
            return prompt.upper()
    """
    project.dataset("d", ROWS[:2], tolerate_failures=0.5)
    application(project, source)
    project.evaluate()
    assert list(errors(project)) == [1]
    assert calls(project) == ["q0"] * 5 + ["q1"] * 3


def test_as_many_calls_run_at_once_as_max_workers_says(project):
    source = """
        import threading
        together = threading.Barrier(3, timeout=20)
        running = threading.Semaphore(3)
        def answer(prompt):
            assert running.acquire(blocking=False)
            together.wait()
            running.release()
            return prompt.upper()
    """
    application(project, source, max_workers=3, retries=0)
    assert project.evaluate()


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        ("def answer(promt): ...", {}, "takes 'promt'.*Did you mean 'prompt'"),
        ("def answr(prompt): ...", {}, "has no function 'answer'"),
        ("import nowhere", {}, "No module named 'nowhere'"),
        ("def answer(prompt): ...", {"params": {"top_k": 5}}, "`top_k` would not reach"),
    ],
)
def test_a_mistake_is_reported_before_anything_is_asked(project, source, keys, message):
    application(project, source, **keys)
    with pytest.raises(UserError, match=f"models.m.python: .*{message}"):
        project.evaluate()


def test_a_budget_that_could_not_be_kept_is_refused(project):
    application(project, "def answer(prompt): ...", budget=5, price={"input": 1, "output": 1})
    with pytest.raises(UserError, match="tokens are not counted"):
        project.evaluate()


def test_extra_columns_of_a_replay_file_are_metadata(project):
    project.dataset("d", ROWS[:1])
    (project.folder / "r.csv").write_text('dataset,ID,repeat,response,contexts,note\nd,0,0,Q0,"[""a""]",fast\n')
    project.models["m"] = {"replay": "r.csv"}
    assert project.evaluate()
    assert project.predictions("d")[0]["metadata"] == {"contexts": ["a"], "note": "fast"}
