"""A plain install works away from the checkout. This downloads every dependency, so it runs only when asked to."""

import json
import os
import subprocess
import sys

import pytest
from project import ROOT

pytestmark = pytest.mark.skipif(not os.environ.get("EVALMAKE_TEST_INSTALLS"), reason="Set EVALMAKE_TEST_INSTALLS=1.")


def test_installs_from_a_wheel_and_a_git_url_run_the_main_job_without_torch(project, provider, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PIP_QUIET", raising=False)  # It would silence `pip list` too.
    environment = tmp_path / "environment"

    def pip(*words):
        command = [sys.executable, "-m", "pip", "--python", environment, *words]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", ROOT)
    [wheel] = (tmp_path / "dist").iterdir()
    evalmake = [environment / "bin/evalmake"]
    project.sums()
    project.dataset("gsm8k", [{"question": "What is 1000 + 1?", "answer": "Add them.\n#### 1001"}])
    project.datasets["gsm8k"] = {"task": "gsm8k", "path": "gsm8k.jsonl"}

    for name, source in {"wheel": wheel, "git": f"git+{ROOT.as_uri()}"}.items():
        pip("install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
        installed = {package["name"] for package in json.loads(pip("list", "--format", "json"))}
        assert "evalmake" in installed
        assert "torch" not in installed
        project.api(provider, name)
        project.run("run", "eval.yaml", command=evalmake)
        assert (project.value("sums", name), project.value("gsm8k", name)) == (0.75, 1)
        assert "<html" in (project.results / "report.html").read_text()
        pip("uninstall", "--yes", "evalmake")
