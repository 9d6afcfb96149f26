import asyncio
import gzip
import json
import sys
import threading

import pytest
from project import read_lines

from evalmake import machine
from evalmake.errors import UserError
from evalmake.records import Prediction, Sample
from evalmake.sandbox import bubblewrap
from evalmake.scoring.scorers import code

ROW = {"question": 'def double(x):\n    """Twice x."""\n', "test": "assert double(2) == 4"}
RIGHT = "def double(x):\n    return 2 * x\n"


@pytest.fixture
def sandbox():
    try:
        bubblewrap.require()
    except UserError as error:
        pytest.skip(str(error))


def programs(project, rows, replies=None, **options):
    scorer = {"name": "code", "tests": "{{ test }}", "stub": "{{ question }}", **options}
    del project.dataset("code", rows, scorer=scorer)["target"]
    if replies:
        project.replay("code", replies)


def verdicts(project):
    assert project.evaluate()
    return [row["scores"]["accuracy"] for row in project.scores("code")]


def fake_bwrap(folder, monkeypatch, script):
    (folder / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


def test_a_function_in_an_unclosed_fence_is_tested(project, sandbox):
    programs(project, [ROW] * 3, [f"Here it is.\n```python\n{RIGHT}", "    return 3 * x", "I don't know."])
    assert verdicts(project) == [1, 0, 0]
    assert [row["outcome"] for row in project.scores("code")] == ["ok", "ok", "no_answer"]


def test_a_program_that_exits_or_writes_outside_is_contained_and_wrong(project, sandbox):
    outside = project.folder / "outside"
    programs(project, [ROW] * 2, ["    exit(0)", f"    open('{outside}', 'w')\n    return 2 * x"])
    assert verdicts(project) == [0, 0]
    assert [row["reason"].partition(":")[0] for row in project.scores("code")] == ["SystemExit", "FileNotFoundError"]
    assert not outside.exists()


def test_a_program_that_loops_is_wrong(project, sandbox):
    programs(project, [ROW], ["    while True: pass"], timeout=0.01)
    assert (verdicts(project), project.scores("code")[0]["reason"]) == ([0], "out of time (0.01 s)")


def test_the_models_own_unit_tests_decide_nothing(project, sandbox):
    case = "import unittest\nclass {}(unittest.TestCase):\n    def test(self): self.assertEqual(double(2), {})\n"
    programs(project, [ROW | {"test": case.format("Ours", 4) + "unittest.main()"}], [RIGHT + case.format("Own", 5)])
    assert verdicts(project) == [1]


@pytest.mark.parametrize("script", [None, "echo 'bwrap: no namespaces' >&2; exit 1"])
def test_without_a_sandbox_nothing_is_asked(project, provider, monkeypatch, script):
    bubblewrap.require.cache_clear()
    monkeypatch.setenv("PATH", str(project.folder))
    monkeypatch.setattr(sys, "executable", str(project.folder / "python"))
    if script:
        fake_bwrap(project.folder, monkeypatch, script)
    programs(project, [ROW])
    project.api(provider)
    with pytest.raises(UserError, match=f"{'no namespaces' if script else 'not found'}.*install bubblewrap"):
        project.evaluate()
    assert not provider.calls


def test_a_sandbox_that_breaks_leaves_the_dataset_incomplete(project, sandbox, monkeypatch):
    programs(project, [ROW], ["pass"])
    assert project.evaluate()  # The tests are checked while the sandbox works, so that it breaks during scoring.
    programs(project, [ROW], [RIGHT])
    with monkeypatch.context() as patch:
        fake_bwrap(project.folder, patch, "exit 1")
        assert not project.evaluate()
    assert (project.row("code")["status"], project.row("code")["value"]) == ("incomplete", "")
    assert verdicts(project) == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tests": "{{ tets }}"}, "`tests`: there is no column 'tets'"),
        ({"tests": "{{ test"}, "`tests`: .*unexpected end"),
        ({"tests": "assert ("}, "`tests` is not Python"),
        ({"stub": "Write a function."}, "`stub` is not Python"),
        ({"tests": ""}, "any program would pass"),
        ({"tests": "def check(f):\n    assert f(2) == 4"}, "never call 'check'"),
        ({"tests": "xs = range(3)\ndef test_it(tmp_path):\n    {{ test }}"}, "never call 'test_it'"),
        ({"tests": "import unittest; unittest.main()"}, "any program would pass"),
        ({"tests": "{{ [test] }}"}, "any program would pass"),
        ({"tests": "import absent.part\n{{ test }}"}, "import 'absent'"),
    ],
)
def test_tests_that_cannot_judge_a_program_are_refused(project, sandbox, options, message):
    programs(project, [ROW], [RIGHT], **options)
    with pytest.raises(UserError, match=message):
        project.evaluate()


def test_datasets_share_the_cores_and_leave_the_loop_free(monkeypatch):
    async def main():
        loop, release, started = asyncio.get_running_loop(), asyncio.Event(), []

        def run(*job):
            started.append(threading.get_ident())
            asyncio.run_coroutine_threadsafe(release.wait(), loop).result(60)
            return ""

        monkeypatch.setattr(bubblewrap, "run", run)
        sample = Sample(id=0, messages=[], row=ROW)
        prediction = Prediction(id=0, repeat=0, prompt="", response=RIGHT, outcome="ok")
        scorers = [code.Code(tests="{{ test }}") for _ in range(3 * machine.cores())]
        scores = asyncio.gather(*(scorer.score(sample, prediction) for scorer in scorers))
        while len(started) < machine.cores():
            await asyncio.sleep(0.01)
        release.set()
        assert all(score.scores == {"accuracy": 1} for score in await scores)
        assert len(set(started)) == machine.cores()

    asyncio.run(main())


def humaneval(project, problems, replies, **options):
    rows = [{**problem, "question": problem["prompt"]} for problem in problems]
    programs(project, rows, replies, tests="{{ test }}\ncheck({{ entry_point }})", **options)
    return verdicts(project)


def test_humanevals_references_pass(project, sandbox, data):
    with gzip.open(data / "humaneval/HumanEval.jsonl.gz") as file:
        problems = [json.loads(line) for line in file]
    assert humaneval(project, problems, [problem["canonical_solution"] for problem in problems]) == [1] * 164


def test_half_of_humanevals_example_samples_pass(project, sandbox, data):
    replies = [row["completion"] for row in read_lines(data / "humaneval/example_samples.jsonl")]
    assert humaneval(project, read_lines(data / "humaneval/example_problem.jsonl") * 6, replies, timeout=1) == [
        0,
        0,
        0,
        1,
        1,
        1,
    ]


def test_gpt4s_mbpp_programs_get_their_published_verdicts(project, sandbox, data):
    rows = read_lines(next((data / "mbpp_outputs").glob("*.jsonl")))
    programs(project, [{**row, "question": row["prompt"]} for row in rows], [row["solution"] or "" for row in rows])
    found = verdicts(project)
    differ = {row["name"].split("_")[1] for row, right in zip(rows, found, strict=True) if right != row["is_solved"]}
    # These six are right and were published as wrong: see docs/validation.md.
    assert (sum(found), differ) == (318 + 6, {"67", "170", "419", "598", "724", "798"})
