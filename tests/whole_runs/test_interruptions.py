import os
import resource
import signal

import pytest
from project import descendant, wait_for


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGKILL)],
    ids=["ctrl-c", "sigint-to-driver", "sigterm-to-driver", "kill-9"],
)
def test_rerun_after_a_signal_asks_only_for_missing_replies(project, provider, send, number):
    project.sums("a", 40)
    project.sums("b", 60)
    model = project.api(provider, max_workers=4)
    release = provider.hold_after(60)
    process = project.start()
    wait_for(lambda: len(provider.calls) == 64)
    send(process.pid, number)
    assert process.wait(30) != 0
    assert "Traceback" not in process.screen()
    wait_for(lambda: not provider.in_flight.total())
    release()
    model["max_workers"] = 7
    assert project.evaluate()  # test_chaos.py reruns Snakemake itself after each of these signals.
    assert (len(provider.calls), provider.paid_twice) == (104, 0)
    assert [(row["value"], row["n"]) for row in project.table()] == [("0.75", "40"), ("0.75", "60")]


def test_ctrl_c_lets_replies_that_are_nearly_there_land(project, provider):
    project.sums(count=100)
    project.api(provider, max_workers=4)
    release = provider.hold_after(0)
    process = project.start()
    wait_for(lambda: len(provider.calls) == 4)
    os.killpg(process.pid, signal.SIGINT)
    release()
    process.wait(30)
    assert project.evaluate()
    assert len(provider.calls) == 100


def test_a_job_that_outlives_its_driver_is_waited_for(project, provider):
    project.sums(count=200)
    project.api(provider, max_workers=4)
    release = provider.hold_after(20)
    project.config["watch"] = {"log_interval": 0.1}
    first = project.start()
    wait_for(lambda: len(provider.calls) == 24)
    first.kill()
    first.wait()
    second = project.start()
    wait_for(lambda: "waiting for process" in second.screen())
    release()
    assert second.wait(60) == 0
    assert (len(provider.calls), provider.peak["m"], project.value()) == (200, 4, 0.75)


def test_a_full_disk_stops_the_spending_and_loses_only_what_was_in_flight(project, provider):
    project.sums(count=100)
    project.api(provider, max_workers=4)
    provider.script = lambda call: "x" * 1000 + f" {sum(map(int, call.prompt[8:-1].split('+')))}"
    # Past this size a write fails half-way, as on a full disk.
    screen = project.run(code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
    assert "File too large" in screen
    assert provider.paid < 60
    project.run()
    assert provider.paid_twice <= 4
    assert project.value() == 1


@pytest.mark.parametrize("watching", [True, False])
def test_frozen_inference_is_ended_and_other_models_finish(project, providers, watching):
    stuck, healthy = providers(), providers()
    project.sums("a")
    project.sums("b")
    project.api(stuck, "stuck", max_workers=1)
    project.api(healthy)
    project.config["watch"] = {"heartbeat_timeout": 2}
    stuck.hold_after(10)
    process = project.start(*([] if watching else ["infer"]))
    wait_for(lambda: len(stuck.calls) == 11 and project.status("a", "stuck").get("status") == "done")
    frozen = descendant(process, "infer_stuck_0")
    frozen.suspend()
    assert process.wait(60) == 1
    assert not frozen.is_running()
    assert "no heartbeat for 2 s" in process.screen()
    assert "no heartbeat" in project.status("b", "stuck")["error"]
    assert project.status("b")["status"] == "done"
    if watching:
        assert [row["value"] for row in project.table()] == ["0.75", "", "0.75", "0.75"]


def test_a_worker_that_dies_is_named_with_its_log(project, provider):
    project.sums()
    project.api(provider)
    provider.hold_after(2)
    process = project.start()
    wait_for(lambda: len(provider.calls) == 8)
    descendant(process, "infer_m_0").kill()
    assert process.wait(30) == 1
    assert "the job died" in process.screen()
    assert "results/logs/infer_m_0.log" in process.screen()
    assert project.row()["status"] == "incomplete"


def test_a_second_live_run_is_refused(project, provider):
    project.sums()
    project.api(provider)
    release = provider.hold_after(2)
    first = project.start()
    wait_for(lambda: len(provider.calls) == 8)
    assert "Another run is using" in project.run(code=1)
    release()
    assert first.wait(30) == 0
    assert (len(provider.calls), project.value()) == (8, 0.75)
