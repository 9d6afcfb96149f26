import os
import re
import shutil
import subprocess

from project import BIN, ROOT

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


def commands(page):
    """Each command of the page's console blocks, with the output that the page shows for it."""
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, _, output = step.partition("\n")
            yield command, output


def test_the_tutorial_prints_what_it_shows(tmp_path):
    folder = shutil.copytree(ROOT / "examples/tutorial", tmp_path / "tutorial")
    assert f"```yaml\n{(folder / 'eval.yaml').read_text()}```" in TUTORIAL
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for command, shown in commands(TUTORIAL):
        done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        # A line of three dots stands for lines that the page leaves out.
        pattern = ".*".join(re.escape(part) for part in shown.split("...\n"))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"{command} printed:\n{done.stdout}"


def test_the_readme_shows_the_tutorials_output():
    shown = set(commands((ROOT / "README.md").read_text()))
    assert shown
    assert shown <= set(commands(TUTORIAL))
