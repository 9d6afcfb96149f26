import shutil
from pathlib import Path

import pytest

from evalmake.errors import UserError

FAULTY_SERVER = str(Path(__file__).with_name("faulty_mcp_server.py"))
SCORER = """
def check(state):
    return state == {"notes": ["first", "mine"], "keys": ["NAMED_KEY"]}
"""


def notes(project, episodes, command=("python", "server.py"), env=None, **options):
    """Each episode is a list of calls."""
    shutil.copy(Path(__file__).with_name("mcp_server.py"), project.folder / "server.py")
    (project.folder / "score.py").write_text(SCORER)
    (project.folder / "start").mkdir()
    (project.folder / "start/notes.txt").write_text("first\n")
    servers = [{"command": command, "env": env or {}}]
    environment = {"name": "mcp", "servers": servers, "folder": "start", "state_tool": "dump", **options}
    rows = [{"question": f"Take note {number}.", "answer": "-"} for number in range(len(episodes))]
    project.dataset("notes", rows, environment=environment, scorer="score.py:check")
    replies = []
    for number, calls in enumerate(episodes):
        tool_calls = [{"name": name, "arguments": arguments} for name, arguments in calls]
        replies.append({"id": number, "turn": 0, "response": "", "tool_calls": tool_calls})
        replies.append({"id": number, "turn": 1, "response": "Done."})
    project.replay("notes", replies)


def test_each_episode_has_its_own_server_with_only_the_named_keys(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-4711")
    monkeypatch.setenv("NAMED_KEY", "sk-made-up-4712")
    add = ("add", {"note": "mine"})
    notes(project, [[add], [("add", {}), ("dump", {}), add]], env={"NAMED_KEY": "${NAMED_KEY}"})
    assert project.evaluate()
    assert [row["scores"] for row in project.scores("notes")] == [{"accuracy": 1}] * 2
    transcript = str(project.predictions("notes")[1])
    assert "Field required" in transcript
    assert "there is no tool named dump" in transcript
    assert not any(b"made-up" in file.read_bytes() for file in project.folder.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("command", "error"),
    [(["python", FAULTY_SERVER], "the database is gone"), (["python", "-c", "import absent"], "named 'absent'")],
)
def test_a_broken_server_gives_no_score(project, command, error):
    notes(project, [[("crash", {})]], command)
    assert not project.evaluate()
    assert error in project.status("notes")["error"] + str(project.status("notes"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"env": {"API_KEY": "made-up"}}, "would be written to files"),
        ({"env": {"API_KEY": "${NOT_SET_4711}"}}, "is not set"),
        ({"command": ["no-such-program"]}, "was not found"),
        ({"command": ["python", "server.py", "notes.jsonl"], "folder": ""}, "would not find notes.jsonl"),
    ],
)
def test_a_server_that_cannot_work_is_refused(project, keys, message):
    notes(project, [[]], **keys)
    with pytest.raises(UserError, match=message):
        project.evaluate()
