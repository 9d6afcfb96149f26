import os
import shutil
import signal
import subprocess

import psutil
import pytest
from project import wait_for

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("EVALMAKE_TEST_SLURM"),
        reason="EVALMAKE_TEST_SLURM is not set, so there is no Slurm to test on",
    ),
]

PROFILES = {
    "slurm": ["--profile", "slurm", "--slurm-status-command", "squeue", "--slurm-no-account"],
    "generic": [
        *("--profile", "generic", "--cluster-generic-cancel-cmd", "scancel"),
        *("--cluster-generic-submit-cmd", "sbatch --parsable --time {resources.runtime} -c {threads}"),
    ],
}


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def jobs(project):
    """The ids of this test's jobs in a state. Whatever is left is cancelled."""

    def jobs(states="PENDING,RUNNING"):
        lines = slurm("squeue", "-h", "-t", states, "-o", "%i %Z").splitlines()
        return [line.split()[0] for line in lines if line.endswith(str(project.folder))]

    yield jobs
    for job in jobs():
        slurm("scancel", job)


@pytest.mark.parametrize("profile", PROFILES)
def test_a_long_queue_and_a_scancel_cost_only_what_was_in_flight(project, provider, jobs, profile, monkeypatch):
    monkeypatch.setenv("THE_KEY", "key-0123456789")
    project.sums("a", 40)
    project.sums("b", 40)
    project.api(
        provider, shards=2, max_workers=4, api_key_env="THE_KEY", hours=0.5, headers={"X-Key": "key-9876543210"}
    )
    project.config["watch"] = {"heartbeat_timeout": 4}
    wrapper = project.folder / "bin/sbatch"
    wrapper.parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\n[ -e open ] && exec {shutil.which("sbatch")} "$@"\nexec {shutil.which("sbatch")} --hold "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
    release = provider.hold_after(20)
    process = project.start(*PROFILES[profile])

    queued = wait_for(lambda: len(jobs()) == 2 and jobs())
    (project.folder / "eval.yaml").write_text("edited: [while the jobs wait")
    shown = slurm("scontrol", "show", "job", queued[0]) + slurm("scontrol", "write", "batch_script", queued[0], "-")
    assert "TimeLimit=00:30:00" in shown
    assert "key-" not in shown
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(5)
    (project.folder / "open").touch()
    slurm("scontrol", "release", ",".join(queued))
    wait_for(lambda: len(provider.calls) == 24, 180)
    slurm("scancel", queued[0])
    wait_for(lambda: provider.in_flight.total() == 2)
    release()

    assert process.wait(180) == 0, process.screen()
    assert "Attempt 2" in process.screen()
    assert (len(provider.calls), provider.paid_twice) == (82, 0)
    assert provider.calls[-1].headers["Authorization"] == "Bearer key-0123456789"
    on_the_cluster = project.table()
    project.config["store_dir"], project.models["m"]["revision"] = "local", "afresh"
    project.evaluate()
    assert project.table() == on_the_cluster


def test_interrupting_the_driver_cancels_its_jobs_and_a_cap_holds(project, provider, jobs):
    project.sums(count=80)
    project.api(provider, shards=8)
    provider.hold_after(0)
    process = project.start(*PROFILES["slurm"], "--jobs", "2")
    wait_for(lambda: provider.calls, 180)
    assert len(jobs()) == 2
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) != 0
    wait_for(lambda: not jobs())


def test_old_jobs_are_waited_for_and_programs_run_on_a_node_with_one_job_allowed(project, provider, jobs):
    project.sums(count=20, scorer={"name": "code", "tests": "assert x == 1"})
    project.api(provider, max_workers=2, cores=1)
    project.config["watch"] = {"log_interval": 0.2}
    release = provider.hold_after(6, reply="x = 1")
    first = project.start(*PROFILES["slurm"], "--jobs", "1")
    wait_for(lambda: len(provider.calls) == 8, 180)
    watchers = psutil.Process(first.pid).children()
    first.kill()
    first.wait()
    second = project.start(*PROFILES["slurm"], "--jobs", "1")
    wait_for(lambda: "waiting for process" in second.screen(), 180)
    release()
    assert second.wait(180) == 0, second.screen()
    assert (len(provider.calls), project.value()) == (20, 1)
    assert len(jobs("all")) == 3
    assert "sums" not in (project.results / "logs/watch.log").read_text()
    assert not [watcher for watcher in watchers if watcher.is_running() and watcher.status() != "zombie"]


def test_a_job_with_gpus_asks_for_one_node_and_a_refusal_comes_in_slurms_words(project, provider):
    project.sums()
    project.api(provider, gpus=4)
    screen = project.run(*PROFILES["slurm"], "--retries", "0", code=1)
    assert "--nodes=1" in screen
    assert "sbatch: error:" in project.row()["notes"]


def test_until_stops_cluster_jobs_where_it_stops_on_one_machine(project, provider, jobs):
    provider.script = lambda call: "The answer is 0." if call.body["model"] == "weak" else None
    project.sums(count=2000, until={"goal": "best"})
    project.api(provider, "strong", shards=2, max_workers=4)
    project.api(provider, "weak", max_workers=4)
    assert "sums: strong is the best" in project.run(*PROFILES["slurm"])
    assert provider.paid < 200
    on_the_cluster = project.table()
    project.config |= {"results_dir": "here", "store_dir": "other"}
    project.results = project.folder / "here"
    assert project.evaluate()
    assert project.table() == on_the_cluster
