"""Task files from outside the package."""

import pytest
from plugins.saving import save

from evalmake import UserError


def test_a_task_files_paths_are_relative_to_it_and_the_configs_to_the_config(project):
    save(project, "t/base/rows.csv", "q,a\none,1\ntwo,2\n")
    save(project, "t/base/task.yaml", "path: rows.csv\nprompt: '{{ q }}'\ntarget: '{{ a }}'\n")
    save(project, "t/shots.csv", "q,a\nnine,9\n")
    save(project, "t/grade.py", "def right(response, target):\n    return response == target")
    save(project, "grade.py", "def right(response):\n    return True")
    save(project, "t/task.yaml", "task: base/task.yaml\nshots: {count: 1, path: shots.csv}\nscorer: [grade.py:right]\n")
    project.datasets["d"] = {"task": "t/task.yaml"}
    project.replay("d", ["1", "3"])
    assert project.evaluate()
    assert project.value("d") == 0.5
    assert "nine" in str(project.predictions("d")[0]["prompt"])
    project.datasets["d"]["scorer"] = "grade.py:right"
    assert project.evaluate()
    assert project.value("d") == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("task: task.yaml", "is its own `task`"),
        ("task: missing.yaml", "missing.yaml does not exist"),
        ("task: gsm8", "Did you mean 'gsm8k'"),
        ("with_method: 3", "`with_method` must hold"),
        ("{path: 3, prompt: x}", "path: expected text"),
        ("{path: rows.csv, prompt: '{{ q }}', target: '{{ a }}'}", "#NAME"),
    ],
)
def test_a_bad_task_file_gives_one_message(project, keys, message):
    save(project, "t/task.yaml", keys)
    save(project, "t/rows.csv", "q,a\none,#NAME?\n")
    project.datasets["d"] = {"task": "t/task.yaml"}
    project.replay("d", ["1"])
    with pytest.raises(UserError, match=message):
        project.evaluate()
