import asyncio
import os
import pty
import re
import shutil
import subprocess

from project import BIN, ROOT, wait_for
from provider import error


def test_eight_models_on_one_core_are_scored_while_they_are_asked(project, provider):
    project.sums("first", 8)
    project.sums("last", 8)
    names = [f"m{i}" for i in range(8)]
    for name in names:
        project.api(provider, name, max_workers=3)
    project.config["watch"] = {"heartbeat_timeout": 5}

    async def hold_the_last_until_the_first_is_scored(call):
        await provider.crowd(call, 3)
        while "2000 + 7" in call.prompt and not (project.results / f"scores/{call.body['model']}/first.jsonl").exists():
            await asyncio.sleep(0.05)

    provider.script, provider.latency = hold_the_last_until_the_first_is_scored, 0.05
    screen = project.run("--cores", "1")
    assert [row["value"] for row in project.table()] == ["0.75"] * 16
    assert provider.peak == dict.fromkeys(names, 3)
    assert (provider.paid, provider.paid_twice) == (128, 0)
    assert "0.750" in screen
    assert ".jsonl" not in screen
    assert "profile" not in screen


def test_reruns_pay_only_for_what_is_new(project, provider):
    project.sums()
    model = project.api(provider)
    snakemake = {"command": ["snakemake", "-s", ROOT / "Snakefile", "--cores", "4", "--configfile", "eval.yaml"]}
    project.run(**snakemake)
    assert project.status() | {"status": "done", "total": 8, "completed": 8} == project.status()
    assert "Nothing to be done" in project.run(**snakemake)

    kept = (project.results / "predictions/m/sums_0.jsonl").stat().st_ino
    project.sums("more", 4)
    assert "reused 0 stored" in project.run()
    assert provider.paid == 12
    assert (project.results / "predictions/m/sums_0.jsonl").stat().st_ino == kept

    shutil.rmtree(project.folder / ".snakemake")
    project.datasets["sums"]["prompt"] = "Think. {{ question }}"
    project.run()
    assert provider.paid == 20
    assert project.predictions()[0]["prompt"][0]["content"].startswith("Think.")

    provider.stop()
    project.datasets["sums"]["prompt"], model["shards"] = "{{ question }}", 2
    shutil.rmtree(project.results)
    assert "reused 12 stored replies from 20" in project.run()
    assert "reused 12 stored replies from 20" in project.run("--forceall")
    assert [row["value"] for row in project.table()] == ["0.75", "0.75"]


def test_asking_for_one_file_pays_for_that_dataset_alone(project, provider):
    project.sums("a", 4)
    project.sums("b", 8)
    project.sums("c", 16)
    project.sums("d", 32)
    project.api(provider)
    project.api(provider, "other")
    project.run("results/predictions/m/a_0.jsonl", "results/infer_status/m/b_0.json")
    assert provider.paid == 12
    project.run("results/scores/m/c.jsonl")
    assert provider.paid == 28
    assert len(project.scores("c")) == 16


def test_stages_run_alone_and_a_new_scorer_needs_no_server(project, provider):
    project.sums()
    project.api(provider)
    project.config["watch"] = False
    assert "no reply is stored" in project.run("score", "results/report.html", code=1)
    assert not provider.calls
    project.run("infer", "--persistence-backend", "db")  # `evalmake run` imports that part of Snakemake only on demand.
    assert list(project.folder.glob(".snakemake/*.db"))
    assert not list(project.results.glob("s*"))
    provider.stop()
    project.run("score")
    assert project.value() == 0.75
    project.datasets["sums"]["scorer"] = "exact"
    project.run()
    assert project.value() == 0
    assert not (project.results / "logs/watch.log").exists()


def test_one_failing_dataset_is_reported_at_once_and_leaves_the_others(project, provider):
    project.sums("bad")
    project.sums("good")
    project.api(provider, retries=1)
    process = None

    async def script(call):
        if "1000 + 3" in call.prompt:
            return error(500, "the disk is on fire")
        while "2000 + 7" in call.prompt and "on fire" not in process.screen():
            await asyncio.sleep(0.05)

    provider.script = script
    process = project.start()
    assert process.wait(60) == 1
    assert "Traceback" not in process.screen()
    assert project.value("good") == 0.75
    assert len(project.predictions("good")) == 8
    assert [project.row("bad")[key] for key in ("value", "status", "failed")] == ["", "incomplete", "1"]
    assert project.status("bad")["status"] == "fail"
    assert "on fire" in project.status("bad")["error"]
    assert not (project.results / "predictions/m/bad_0.jsonl").exists()

    provider.script = lambda call: None
    project.run("results/infer_status/m/bad_0.json")
    assert project.status("bad")["status"] == "done"
    project.run()
    assert (provider.paid, project.value("bad")) == (16, 0.75)


def test_a_missing_column_is_one_message_and_costs_nothing(project, provider):
    project.sums("fine")
    project.sums(prompt="{{ qestion }}")
    project.api(provider)
    screen = project.run(code=1)
    assert "Did you mean 'question'?" in screen
    assert "Traceback" not in screen
    assert not provider.calls


def test_touch_is_refused_with_the_reason(project, provider):
    project.sums()
    project.api(provider)
    assert "evalmake: --touch does nothing here" in project.run("--touch", code=1)


def test_progress_is_plain_lines_without_a_terminal_and_bars_with_one(project, provider):
    project.sums(count=20)
    project.api(provider, max_workers=2)
    project.config["watch"] = {"log_interval": 0.2}
    provider.latency, release = 0.05, provider.hold_after(18)
    process = project.start()
    wait_for(lambda: (project.status().get("status"), project.status().get("completed")) == ("running", 18))
    wait_for(lambda: re.search(r"/s, 0:00:\d\d left, 0 retries, 0 errors", process.screen()))
    release()
    assert process.wait(60) == 0
    assert "\x1b" not in process.screen()

    shutil.rmtree(project.folder / "store")
    ours, theirs = pty.openpty()
    command, env = [BIN / "evalmake", "run", "eval.yaml", "-F"], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=project.folder, stdout=theirs, stderr=theirs, env=env):
        screen = b""
        while b"Results are in" not in screen:
            screen += os.read(ours, 65536)
    assert "━" in screen.decode()


def test_a_conda_environment_needs_no_conda_command(project, provider):
    project.sums()
    project.api(provider)
    (project.folder / "conda-meta").mkdir()
    code = "import sys; from evalmake.cli.main import main; import snakemake.cli; sys.prefix = '.'; main()"
    project.run(command=["python", "-c", code, "run", "eval.yaml"])
    assert project.value() == 0.75
