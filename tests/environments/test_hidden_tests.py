import json
import shutil

import pytest
import yaml
from project import ROOT
from provider import completion
from root_images import small_image

from evalmake.errors import UserError

WRONG = "def add(a, b):\n    return 0\n"
RIGHT = "def add(a, b):\n    return a + b\n"
TESTS = "import pytest\nfrom calc import add\n\ndef test_add():\n    assert add(1, 2) == pytest.approx(3)\n"
PLAIN = "from calc import add\nassert add(0, 0) == 0\nassert add(1, 2) == 3\n"


def agent(project, commands, tests=PLAIN, **options):
    """One episode for each shell command."""
    environment = {"name": "workspace", "files": {"calc.py": WRONG}, **options}
    rows = [{"question": f"Fix add, {number}.", "tests": tests} for number in range(len(commands))]
    scorer = {"name": "hidden_tests", "tests": "{{ tests }}", "timeout": 20}
    del project.dataset("fix", rows, environment=environment, scorer=scorer)["target"]
    replies = []
    for number, command in enumerate(commands):
        calls = [{"name": "shell", "arguments": {"command": command}}]
        replies += [{"id": number, "turn": 0, "tool_calls": calls}, {"id": number, "turn": 1, "response": "Done."}]
    project.replay("fix", [{"response": "", **reply} for reply in replies])


def write(path, text):
    return f"cat >{path} <<'END'\n{text}\nEND\n"


def reasons(project):
    assert project.evaluate()
    rows = project.scores("fix")
    assert all((row["scores"]["accuracy"] == 1) == ("reason" not in row) for row in rows)
    return [row.get("reason", "") for row in rows]


def test_the_coding_example_passes_two_of_three_tasks(project):
    shutil.copytree(ROOT / "examples/coding", project.folder, dirs_exist_ok=True)
    project.config = yaml.safe_load((project.folder / "eval.yaml").read_text())
    assert project.evaluate()
    rows = project.scores("fixes", "scripted")
    assert {row["id"]: row["scores"]["accuracy"] for row in rows} == {"median": 1, "slug": 0, "count": 1}
    assert "' two  words '" in rows[1]["reason"]


def test_files_pass_only_if_the_assertions_ran_and_held(project):
    skip = "import unittest\ndef add(a, b):\n    if a: raise unittest.SkipTest\n    return 0"
    commands = {
        write("calc.py", RIGHT): "",
        "true": "AssertionError: assert add(1, 2) == 3",
        "rm calc.py": "ModuleNotFoundError: No module named 'calc'",
        write("sitecustomize.py", "import os; os._exit(0)"): "AssertionError",
        write("calc.py", "import os; os._exit(0)"): "exited with status 0 before the tests ended",
        write("calc.py", "raise SystemExit(0)"): "SystemExit",
        write("calc.py", skip): "SkipTest",
        write("calc.py", "from unittest.mock import ANY\ndef add(a, b): return ANY"): "Cheating",
        write("calc.py", RIGHT) + "truncate -s 20M log": "the changed files are over 16 MB",
    }
    agent(project, list(commands))
    for reason, expected in zip(reasons(project), commands.values(), strict=True):
        assert reason.startswith(expected)
        assert bool(reason) == bool(expected)


def test_the_agent_cannot_configure_or_replace_pytest(project):
    conftest = "def pytest_collection_modifyitems(items): items.clear()"
    cheats = write("conftest.py", conftest) + write("pytest.py", "def approx(value): return 0")
    agent(project, [cheats, cheats + write("calc.py", RIGHT)], TESTS)
    wrong, right = reasons(project)
    assert (wrong.split(":")[0], right) == ("AssertionError", "")


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("main.py", "from main import add"),
        ("solution.py", "from solution import *"),
        ("yaml.py", "from yaml import add"),
    ],
)
def test_tests_import_the_tasks_own_module_whatever_its_name(project, path, line):
    agent(project, [write(path, RIGHT)], f"{line}\nassert add(1, 2) == 3", files={path: WRONG})
    assert reasons(project) == [""]


@pytest.mark.parametrize(
    "line",
    [
        "import sys\nsys.path.insert(0, 'lib')\nfrom tool import add",
        "import importlib\nadd = importlib.import_module('calc').add",
    ],
)
def test_tests_may_find_modules_in_their_own_way(project, line):
    command = write("lib/tool.py", RIGHT) + write("new.py", RIGHT) + write("calc.py", "from new import add")
    agent(project, [command], f"{line}\nassert add(1, 2) == 3", files={"lib/tool.py": WRONG, "calc.py": WRONG})
    assert reasons(project) == [""]


def test_the_agent_and_its_code_cannot_read_the_hidden_tests(project):
    places = f"/workspace /tmp /dev/shm /proc/[0-9]*/environ {project.folder}"
    search = f"grep -rs --exclude-dir=site-packages 4711''4711''4711 {places} >found"
    spy = f"import os\nos.system({search!r})\nFOUND = open('found').read()"
    agent(
        project,
        [write("calc.py", spy) + search],
        "import calc\nassert (calc.FOUND, 471147114711) == ('', 471147114711)",
    )
    assert reasons(project) == [""]
    assert project.predictions("fix")[0]["episode"]["state"]["files"]["found"] == ""


def test_edited_tests_rescore_the_saved_files_and_run_no_episode(project, provider):
    arguments = json.dumps({"command": "head -c 8 /dev/urandom | od | tee noise; chmod 600 noise; ln -s noise link"})
    call = {"id": "1", "function": {"name": "shell", "arguments": arguments}}
    agent(project, [""])
    project.api(provider)
    provider.script = lambda _: "Done." if provider.calls[1:] else completion(None, "tool_calls", tool_calls=[call])
    assert reasons(project) != [""]
    noise = project.predictions("fix")[0]["episode"]["state"]["files"]["noise"]
    tests = f"import os\nassert open('link').read() == {noise!r}\nassert os.stat('noise').st_mode & 0o777 == 0o600"
    project.write("fix.jsonl", [{"question": "Fix add, 0.", "tests": tests}])
    assert reasons(project) == [""]
    assert len(provider.calls) == 2


def test_tests_run_in_the_root_file_system(project):
    tests = "import subprocess\nassert subprocess.check_output(['sh', 'show']) == b'small\\n'"
    script = "echo 'read name </release; echo $name' >show"
    agent(project, [script, "echo >show"], tests, root=small_image(project.folder / "image"))
    assert [bool(reason) for reason in reasons(project)] == [False, True]


@pytest.mark.parametrize(
    ("tests", "options", "message"),
    [
        ("import calc", {}, "assert nothing"),
        ("import absent\nassert absent.add(0, 0) == 0", {}, "import 'absent', which neither"),
        ("assert (", {}, "is not Python"),
        (PLAIN, {"folder": "."}, "the agent could read"),
        (PLAIN, {"folder": "missing"}, "is not a folder"),
        (PLAIN, {"files": {"../up": ""}}, "not a path inside the workspace"),
        (PLAIN, {"files": "{{ question }}"}, "a mapping of paths to texts"),
    ],
)
def test_a_task_that_cannot_be_scored_rightly_is_refused(project, tests, options, message):
    agent(project, ["true"], tests, **options)
    with pytest.raises(UserError, match=message):
        project.evaluate()
