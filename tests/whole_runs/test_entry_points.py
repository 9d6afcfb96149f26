"""Ways to start the workflow other than `evalmake run`, and machines that lack something."""

import errno
import fcntl
import socket
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from project import ROOT

from evalmake import machine
from evalmake.errors import UserError
from evalmake.plan.paths import ResultPaths
from evalmake.progress.lock import locked

THROUGH_THE_API = f"""
from pathlib import Path
from snakemake.api import ConfigSettings, DAGSettings, ResourceSettings, SnakemakeApi

with SnakemakeApi() as api:
    config = ConfigSettings(configfiles=[Path("eval.yaml")])
    workflow = api.workflow(ResourceSettings(cores=1), config, snakefile=Path("{ROOT}/Snakefile"))
    workflow.dag(DAGSettings(targets=["score"])).execute_workflow()
"""
AS_A_MODULE = """
import evalmake, json

module evaluation:
    snakefile: evalmake.snakefile()
    config: json.load(open("eval.yaml"))

use rule * from evaluation as eval_*
"""


@pytest.mark.parametrize("command", [["python", "start.py"], ["snakemake", "--cores", "1", "eval_score"]])
def test_the_score_target_never_asks_a_model(project, provider, command):
    (project.folder / "start.py").write_text(THROUGH_THE_API)
    (project.folder / "Snakefile").write_text(AS_A_MODULE)
    project.sums()
    project.api(provider)
    assert "no reply is stored" in project.run(command=command, code=1)
    assert not provider.calls


def test_a_snakemake_that_lacks_a_part_is_refused_by_name():
    from evalmake.workflow.internals import Workflow

    with pytest.raises(UserError, match=r"has no `modifier\.is_main_snakefile`, which evalmake needs"):
        Workflow(SimpleNamespace(modifier=None))


def test_modules_that_are_skipped_at_the_start_still_work_later():
    pytest.importorskip("snakemake_executor_plugin_slurm")
    program = """
import sys
from evalmake.workflow.internals import skip_unused_imports
skip_unused_imports([])
from snakemake.cli import get_argument_parser
get_argument_parser()
assert not {"azure", "boto3", "docutils", "numpy", "pandas"} & set(sys.modules)
import numpy, snakemake.report, snakemake_executor_plugin_slurm as slurm
slurm.create_efficiency_report()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "TypeError: create_efficiency_report() missing" in ended.stderr


def test_without_flock_a_run_works_and_a_second_one_is_refused(tmp_path, monkeypatch):
    def flock(file, operation):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    results = ResultPaths(tmp_path)
    with locked(results), pytest.raises(UserError, match="Another run"), locked(results):
        pass
    (results.work / "owners/killed").write_text(f'[{{"host": "{socket.gethostname()}", "pid": 1, "started": 0}}, 0]')
    with locked(results):
        assert len(list((results.work / "owners").iterdir())) == 1


def test_servers_on_one_machine_get_different_gpus(monkeypatch):
    monkeypatch.setattr(machine, "gpu_names", lambda: ["0", "1", "2", "3"])
    with ExitStack() as held:
        seen = [machine.server_environment(count, held)["CUDA_VISIBLE_DEVICES"] for count in (2, 1, None, 0)]
    assert seen == ["0,1", "2", "3,0,1,2", ""]
