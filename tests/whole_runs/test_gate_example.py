"""examples/gate passes a harmless change and fails a bad one, in the GitHub Actions job that the docs show."""

import json
import os
import re
import shutil
import subprocess

import pytest
import yaml
from project import BIN, ROOT

EXAMPLE = ROOT / "examples/gate"
WORKFLOW = (EXAMPLE / "workflow.yml").read_text()
HARMLESS, BAD = re.findall(r"(?m)^sed .*", (EXAMPLE / "README.md").read_text())
ENVIRONMENT = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "GIT_CONFIG_GLOBAL": os.devnull}


def shell(script, folder, **variables):
    environment = os.environ | ENVIRONMENT | variables
    return subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


def commit(repository, edit):
    git = "git -c user.name=test -c user.email=test@example.com"
    done = shell(f"{edit}\ngit add -A\n{git} commit -qm edit\ngit rev-parse HEAD", repository)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Runner:
    """Runs the job's shell steps in a fresh clone, with a folder in place of GitHub's cache."""

    def __init__(self, folder):
        self.folder = folder
        self.workspace = folder / "workspace"
        self.caches = {}
        self.runs = 0

    def run(self, event, sha):
        """The exit status of each shell step that ran, by name."""
        shutil.rmtree(self.workspace, ignore_errors=True)
        assert shell("git clone -q --depth 2 file://$PWD/repository workspace", self.folder).returncode == 0
        self.runs += 1
        self.context = {"github.sha": sha, "github.run_id": str(self.runs), "github.run_attempt": "1"}
        statuses = {}
        for step in yaml.safe_load(WORKFLOW)["jobs"]["gate"]["steps"]:
            conditions = {
                None: True,
                "always()": True,
                "github.event_name == 'push'": event == "push",
                "steps.baseline.outputs.cache-hit != 'true'": not self.context.get("steps.baseline.outputs.cache-hit"),
            }
            if not conditions[step.get("if")] or step.get("name") == "Install":
                continue
            if "run" in step:
                statuses[step["name"]] = self._run_script(step, sha)
            elif step["uses"].startswith("actions/cache/"):
                self._use_cache(step)
        return statuses

    def _run_script(self, step, sha):
        output = self.folder / "output"
        output.write_text("")
        files = {"GITHUB_OUTPUT": str(output), "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md")}
        done = shell(step["run"], self.workspace, GITHUB_SHA=sha, **files)
        print(done.stdout, done.stderr)
        for line in output.read_text().splitlines():
            name, value = line.split("=")
            self.context[f"steps.{step['id']}.outputs.{name}"] = value
        return done.returncode

    def _use_cache(self, step):
        key = re.sub(r"\$\{\{ (\S+) \}\}", lambda match: self.context[match[1]], step["with"]["key"])
        path = self.workspace / step["with"]["path"]
        if "/save@" in step["uses"]:
            self.caches[key] = shutil.copytree(path, self.folder / key)
            return
        self.context[f"steps.{step.get('id')}.outputs.cache-hit"] = key in self.caches
        if found := [name for name in self.caches if name.startswith(step["with"].get("restore-keys", key))]:
            shutil.copytree(self.caches[found[-1]], path)

    def stored_replies(self):
        return sum(len(file.read_text().splitlines()) for file in self.workspace.glob("store/models/*/replies/*"))


def test_the_job_passes_a_harmless_change_and_fails_a_bad_one(tmp_path):
    repository = shutil.copytree(EXAMPLE, tmp_path / "repository", ignore=shutil.ignore_patterns("results", "store"))
    commit(repository, "git init -q")
    runner = Runner(tmp_path)

    statuses = runner.run("push", commit(repository, HARMLESS))
    assert set(statuses.values()) == {0}
    assert "Evaluate the base commit" in statuses
    [comparison] = json.loads((runner.workspace / "results/gate.json").read_text())["comparisons"]
    assert (comparison["value_a"], comparison["value_b"]) == (35 / 40, 36 / 40)
    assert runner.stored_replies() == 80

    statuses = runner.run("pull_request", commit(repository, BAD))
    assert statuses == {"Find the base commit": 0, "Evaluate this commit": 0, "Compare": 1}
    assert "accuracy is worse by 0.6" in (tmp_path / "summary.md").read_text()
    assert runner.stored_replies() == 120


def test_the_docs_show_the_job_that_is_tested():
    assert f"```yaml\n{WORKFLOW}```" in (ROOT / "docs/ci.md").read_text()
    assert len((EXAMPLE / "eval.yaml").read_text().splitlines()) < 25


def test_actionlint_accepts_the_job():
    actionlint = os.environ.get("EVALMAKE_TEST_ACTIONLINT") or shutil.which("actionlint")
    if not actionlint:
        pytest.skip("actionlint is not on the PATH, and EVALMAKE_TEST_ACTIONLINT does not name it")
    done = subprocess.run([actionlint, EXAMPLE / "workflow.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
