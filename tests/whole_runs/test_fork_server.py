"""Local jobs are forked from one process that has made their imports. A user sees no difference but the speed."""

import os
import sys

import psutil
import pytest
from project import ROOT, descendant, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the fork server.")

SERVER = str(ROOT / "scripts/fork_server.py")
IMPORTER = """
import evalmake, json, os

module evaluation:
    snakefile: evalmake.snakefile()
    config: json.load(open("eval.yaml"))

use rule * from evaluation as eval_*

"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_jobs_are_forked_from_one_thread_and_a_killed_server_leaves_no_job_behind(project, provider, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    project.sums()
    project.api(provider, max_workers=1)
    release = provider.hold_after(2)
    process = project.start()
    wait_for(lambda: len(provider.calls) == 3)
    server, job = descendant(process, SERVER), descendant(process, "infer_m_0")
    assert (job.parent(), server.num_threads()) == (server, 1)
    server.kill()
    assert process.wait(60) == 1
    assert has_ended(job)
    assert "infer_m_0: the job died" in process.screen()
    release()
    assert "profile" not in project.run()
    assert project.value() == 0.75


def test_the_server_ends_when_the_main_process_is_killed(project, provider):
    project.sums()
    project.api(provider)
    release = provider.hold_after(0)
    process = project.start()
    wait_for(lambda: provider.calls)
    server = descendant(process, SERVER)
    process.kill()
    wait_for(lambda: has_ended(server))
    release()


@pytest.mark.parametrize(
    "setting",
    [
        "os.environ['LATE_KEY'] = 'from-the-importer'",
        "shell.prefix('export LATE_KEY=from-the-importer; ')",
        "os.environ['PYTHONPATH'] = os.path.abspath('site') + os.pathsep + os.environ.get('PYTHONPATH', '')",
    ],
)
def test_a_job_gets_what_an_importing_workflow_sets_after_the_server_has_started(project, provider, setting):
    (project.folder / "site").mkdir()
    (project.folder / "site/sitecustomize.py").write_text("import os; os.environ['LATE_KEY'] = 'from-the-importer'")
    (project.folder / "Snakefile").write_text(f"{IMPORTER}{setting}\n")
    project.sums(count=1)
    project.api(provider, api_key_env="LATE_KEY")
    project.run(command=["snakemake", "--cores", "1", "eval_infer"], env=os.environ | {"LATE_KEY": "from-the-shell"})
    assert provider.calls[0].headers["authorization"] == "Bearer from-the-importer"
