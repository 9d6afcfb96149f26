"""Runs that meet in one store, and stores that cannot be written to."""

import asyncio
import errno
import os
import shutil
import signal
from contextlib import chdir
from pathlib import Path

from project import descendant, wait_for

from evalmake.models.backends.api.replicas import ReplicaPool
from evalmake.plan.parse import parse_config
from evalmake.plan.plan import make_plan
from evalmake.progress.selection import Selection
from evalmake.stages.prepare import prepare_run
from evalmake.stages.score import score_all


def test_a_run_that_was_paused_while_another_finished_pays_only_for_what_was_in_flight(project, provider):
    project.sums(count=100)
    project.api(provider, max_workers=4)
    project.config["watch"] = {"heartbeat_timeout": 2}
    release = provider.hold_after(20)
    process = project.start("infer")
    wait_for(lambda: len(provider.calls) == 24)
    job = descendant(process, "infer_m_0")
    for pid in (-process.pid, job.pid):
        os.kill(pid, signal.SIGSTOP)
    release()
    project.config["results_dir"] = "other"
    assert project.evaluate()
    for pid in (job.pid, -process.pid):
        os.kill(pid, signal.SIGCONT)
    assert process.wait(60) == 0, process.screen()
    assert len(provider.calls) == 100 + 4


def test_two_runs_with_one_judge_under_two_names_pay_for_each_verdict_once(project, provider):
    dataset = project.sums()
    project.api(provider)
    assert project.evaluate()
    provider.script = lambda call: "Verdict: [[correct]]"
    provider.latency = 0.05
    dataset["scorer"] = "judge"
    plans = []

    async def score_both():
        return await asyncio.gather(*(score_all(plan, plan.to_score) for plan in plans))

    with chdir(project.folder):
        for name in ("one", "two"):
            shutil.copytree("results", name)
            judges = {name: {"base_url": provider.url, "model": "j"}}
            plans.append(make_plan(parse_config(project.config | {"judges": judges, "results_dir": name}, Path.cwd())))
            prepare_run(Selection(plans[-1]))
        assert [result.metrics[0].value for [result] in asyncio.run(score_both())] == [1, 1]
    assert provider.paid == 8 + 8


def test_a_complete_store_that_is_read_only_can_be_scored(project, provider, monkeypatch):
    dataset = project.sums(scorer="judge")
    project.api(provider)
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}
    provider.script = lambda call: "Verdict: [[correct]]" if call.body["model"] == "j" else None
    assert project.evaluate()
    shutil.rmtree(project.results)

    def read_only(original):
        """File modes would not stop tests that run as root."""

        def guarded(path, *arguments, **options):
            if "store" in path.parts and arguments[:1] not in [("rb",), ("r",)] and "r" not in str(options.get("mode")):
                raise OSError(errno.EROFS, "Read-only file system")
            return original(path, *arguments, **options)

        return guarded

    for name in ("open", "mkdir", "touch", "rename"):
        monkeypatch.setattr(Path, name, read_only(getattr(Path, name)))
    assert project.evaluate()
    assert (project.value(), provider.paid) == (1, 16)
    dataset["prompt"] = "Q: {{ question }}"
    assert not project.evaluate()
    assert "read-only" in project.status()["error"]
    assert provider.paid == 16


def test_an_os_error_in_a_back_end_fails_that_request_alone(project, provider, monkeypatch):
    post = ReplicaPool.post

    def failing(servers, path, body, *rest):
        if "1000 + 3" in str(body):
            raise FileNotFoundError(errno.ENOENT, "No such file", "cat.png")
        return post(servers, path, body, *rest)

    monkeypatch.setattr(ReplicaPool, "post", failing)
    project.sums("a")
    project.sums("b")
    project.api(provider)
    assert not project.evaluate()
    assert (project.row("a")["failed"], project.value("b"), provider.paid) == ("1", 0.75, 15)
    assert "cat.png" in project.status("a")["error"]
