import asyncio
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from project import descendant, wait_for
from root_images import small_image

from evalmake.environments.kinds.workspace import Workspace
from evalmake.models.base import Failed
from evalmake.records import ToolCall


def call(name, **arguments):
    return ToolCall("1", name, json.dumps(arguments))


def shell(command):
    return call("shell", command=command)


def episode(*calls, row=None, **options):
    """The observations, and the final state."""

    async def run():
        async with Workspace(**options).open(row or {}) as workspace:
            await workspace.start()
            return [await workspace.call(each) for each in calls], await workspace.state()

    return asyncio.run(run())


def texts(*calls, **options):
    return [observation.text for observation in episode(*calls, **options)[0]]


def test_files_start_from_the_folder_and_the_row_and_last_for_the_episode(tmp_path):
    (tmp_path / "run.sh").write_text("#!/bin/sh\necho ran\n")
    (tmp_path / "run.sh").chmod(0o700)
    (tmp_path / "old.txt").write_text("old")
    seen, state = episode(
        shell("./run.sh; cat a/b.txt; rm old.txt"),
        call("edit_file", path="a/b.txt", old="two", new="2"),
        call("write_file", path="new/é.txt", content="é\r\n"),
        call("python", code="print(open('a/b.txt').read().split()); open('bin', 'wb').write(b'\\xff')"),
        call("read_file", path="a/b.txt", first_line=2, last_line=2),
        row={"files": {"a/b.txt": "one\ntwo\nthree\n", "absent": None}},
        folder=str(tmp_path),
        files="{{ files }}",
    )
    assert seen[0].text == "ran\none\ntwo\nthree\n"
    assert [seen[3].text, seen[4].text] == ["['one', '2', 'three']\n", "2\n"]
    assert state["files"] == {"a/b.txt": "one\n2\nthree\n", "new/é.txt": "é\r\n"}
    assert (state["binary_files"], state["deleted"]) == ({"bin": "/w=="}, ["old.txt"])
    assert (tmp_path / "old.txt").exists()


def test_a_bad_call_is_told_to_the_model_and_a_failing_program_is_no_bad_call():
    seen, _ = episode(
        call("shel", command="ls"),
        ToolCall("1", "shell", "{"),
        call("shell", cmd="ls"),
        shell("a\0b"),
        call("read_file", path="missing"),
        call("edit_file", path="f", old="a", new="b"),
        shell("echo oops >/dev/stderr; exit 3"),
        files={"f": "aa"},
    )
    assert all(each.is_error and each.text.startswith("Error: ") for each in [*seen[:3], *seen[4:6]])
    assert "null" in seen[3].text
    assert "2 times" in seen[5].text
    assert (seen[6].text, seen[6].is_error) == ("oops\n\n(exit status 3)", False)


def test_episodes_that_are_open_together_do_not_see_each_others_files():
    async def run():
        async with Workspace().open({}) as first, Workspace().open({}) as second:
            await first.start()
            await second.start()
            await first.call(shell("touch mine /tmp/mine /dev/shm/mine"))
            look = shell("ls /workspace /tmp /dev/shm /proc/*/cwd/ /proc/*/root/tmp 2>/dev/null")
            return await first.call(look), await second.call(look)

    first, second = asyncio.run(run())
    assert "mine" in first.text
    assert "mine" not in second.text


def test_an_episode_sees_no_key_no_file_of_the_user_and_no_network(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-4711")
    private = tmp_path / "key.txt"
    private.write_text("sk-made-up-4711")
    (tmp_path / "start").mkdir()
    (tmp_path / "start/link").symlink_to(private)
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
        seen = texts(
            shell("env; cat /proc/*/environ /proc/*/cmdline"),
            shell(f"cat {private} link"),
            call("read_file", path="link"),
            call("python", code=f"import socket; socket.create_connection({server.getsockname()})"),
            folder=str(tmp_path / "start"),
        )
    assert "HOME=/tmp" in seen[0]
    assert "made-up" not in "".join(seen)
    assert "ConnectionRefusedError" in seen[3]


def test_the_workspace_goes_on_after_a_call_breaks_a_limit():
    seen = texts(shell("echo started; sleep 60"), call("read_file", path="/dev/zero"), shell("echo ok"), timeout=0.2)
    assert seen[0] == "started\n\nError: out of time (0.2 s)"
    assert seen[1].startswith("Error: out of")
    assert seen[2] == "ok\n"
    memory, disk, output, leftovers = texts(
        call("python", code="bytearray(200 << 20)"),
        shell("head -c 2M /dev/zero >big"),
        shell("sleep 60 & seq 100000"),
        shell("cat /proc/[0-9]*/comm"),
        memory_mb=100,
        disk_mb=1,
        output_bytes=400,
    )
    assert "MemoryError" in memory
    assert "No space left" in disk
    assert re.fullmatch(r"1\n2\n.{196}\n\[588495 bytes left out\]\n.{193}100000\n", output, re.DOTALL)
    assert "sleep" not in leftovers


@pytest.mark.parametrize("command", ["truncate -s 1T sparse", "truncate -s 17M large"])
def test_changes_that_are_too_large_are_not_saved(command):
    assert "over 16 MB" in episode(shell(command))[1]["problem"]


def test_a_resumed_episode_sees_the_same_listing():
    [listing] = texts(shell("echo a >f; ls -l f"))
    assert listing.split()[4:] == ["2", "f"]


def test_tools_see_only_the_root_file_system_that_is_given(tmp_path):
    seen, state = episode(
        shell("read name </release; echo $name $PWD >out; echo /usr/bin/*"),
        call("write_file", path="/release", content=""),
        root=small_image(tmp_path),
    )
    assert seen[0].text == "/usr/bin/*\n"
    assert seen[1].is_error
    assert state["files"] == {"out": "small /workspace\n"}


def test_an_image_whose_shell_does_not_run_fails_the_episode(tmp_path):
    (tmp_path / "bin").mkdir()
    with pytest.raises(Failed, match="does not run"):
        episode(root=str(tmp_path))


JOB = """
import asyncio, json, sys
from evalmake.environments.kinds.{module} import *
from evalmake.records import ToolCall

async def main():
    async with {kind}.open({{}}) as environment:
        await environment.start()
        await environment.call(ToolCall("1", {tool!r}, json.dumps({arguments!r})))

asyncio.run(main())
"""
SERVER = str(Path(__file__).with_name("faulty_mcp_server.py"))


@pytest.mark.parametrize(
    ("module", "kind", "tool", "arguments"),
    [
        ("workspace", "Workspace()", "shell", {"command": "setsid sleep 600 & wait"}),
        ("mcp", f"Mcp(servers=[Server(command=[sys.executable, {SERVER!r}])])", "hang", {}),
    ],
    ids=["workspace", "mcp"],
)
def test_nothing_outlives_a_kill_9(tmp_path, module, kind, tool, arguments):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    code = JOB.format(module=module, kind=kind, tool=tool, arguments=arguments)
    with subprocess.Popen([sys.executable, "-c", code], env={**os.environ, "TMPDIR": str(tmp_path)}) as job:
        try:
            wait_for(lambda: descendant(job, "600"))
            processes = psutil.Process(job.pid).children(recursive=True)
        finally:
            job.kill()
    wait_for(lambda: all(map(is_gone, processes)), 20)
    assert not list(tmp_path.glob("evalmake-*"))
