"""`until` when jobs fail, are killed, or cannot run together."""

import asyncio
import os
import signal

from project import descendant, wait_for
from provider import error
from skilled_models import decision, forget_everything, reply, stops


def test_a_killed_run_stops_at_the_same_place(project, provider, race):
    race(["top", "mid"], {"goal": "best"})
    assert project.evaluate()
    first = stops(project)
    forget_everything(project)
    provider.served.clear()
    provider.latency = 0.05
    process = project.start()
    wait_for(lambda: provider.paid > 40)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    provider.latency = 0
    assert project.evaluate()
    assert stops(project) == first
    assert provider.paid_twice <= 8  # Those in flight at the kill.


def test_a_broken_model_leaves_no_decision_and_the_rerun_makes_one(project, provider, race):
    race(["top", "mid", "low"], {"goal": "best"})
    provider.script = lambda call: error(401) if call.body["model"] == "top" else reply(call)
    assert not project.evaluate()
    assert decision(project) == "No decision, since the results of top are incomplete."
    assert provider.paid < 600
    provider.script = reply
    assert project.evaluate()
    assert decision(project).startswith("top is the best")
    assert not provider.paid_twice


def test_a_fault_beyond_the_stop_does_not_matter(project, provider, race):
    race(["top", "low"], {"goal": "best"})
    assert project.evaluate()
    first = stops(project)
    needed = {row["prompt"][-1]["content"] for row in project.predictions(model="top")}
    forget_everything(project)

    async def script(call):
        if call.prompt in needed:
            return reply(call)
        await asyncio.sleep(0.05)
        return error(400)

    provider.script = script
    assert project.evaluate()
    assert stops(project) == first


def test_a_budget_that_runs_out_beyond_the_stop_does_not_matter(project, provider, race):
    race(["top", "low"], {"goal": "best"}, model_keys={"max_workers": 16})
    assert project.evaluate()
    first = stops(project)
    forget_everything(project)
    needed = int(first["top"][0])
    project.models["top"] |= {"price": {"input": 1e5, "output": 0}, "budget": needed + 12, "params": {"max_tokens": 9}}

    async def low_is_slow(call):
        await asyncio.sleep(0.15 * (call.body["model"] == "low"))
        return reply(call)

    provider.script = low_is_slow
    assert project.evaluate()
    assert stops(project) == first


def test_a_job_that_is_started_again_after_its_stop_keeps_its_rows(project, provider, race):
    race(["top"], {"width": 0.5}, model_keys={"price": {"input": 1, "output": 1}})
    project.sums("later", start=90000)
    held = [True]

    async def script(call):
        while held and "9000" in call.prompt:
            await asyncio.sleep(0.02)
        return reply(call)

    provider.script = script
    project.models["top"]["max_workers"] = 12
    process = project.start("--retries", "1")
    wait_for(lambda: project.status(model="top").get("status") == "done")
    descendant(process, "infer_top_0").kill()
    held.clear()
    assert process.wait(60) == 0, process.screen()
    assert "Attempt 2" in process.screen()
    assert len(project.predictions(model="top")) == int(project.row(model="top")["n"]) > 0


def test_jobs_that_cannot_run_together_do_not_wait_for_ever_and_are_decided_even_with_watch_off(project, race):
    race(["top", "low"], {"goal": "best"}, count=200)
    assert project.evaluate()
    first = stops(project)
    forget_everything(project)
    project.config["watch"] = False
    project.sums("other")
    project.run("--resources", "waiting_jobs=1")
    assert stops(project) == first
    assert project.row("other", "top")["n"] == "8"


def test_jobs_fail_if_the_watcher_dies(project, provider, race):
    race(["top", "twin"], {"goal": "best"})
    provider.latency = 0.05
    process = project.start()
    wait_for(lambda: provider.paid > 10)
    wait_for(lambda: descendant(process, "watch")).kill()
    assert process.wait(60) == 1
    assert "the watcher, which decides when to stop, has ended" in process.screen()
