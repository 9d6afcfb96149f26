"""Back ends and scorers from outside the package."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from argparse import ArgumentParser
from contextlib import chdir
from pathlib import Path

import jsonschema
import pytest
import yaml
from plugins.saving import save
from project import ROOT

from evalmake import UserError, plugins
from evalmake.cli import check, compare, schema
from evalmake.models import backends
from evalmake.plan.plan import RUN_VARIABLE, frozen_plan
from evalmake.scoring import scorers

RELEASED = Path(__file__).parent / "released"
"""The two examples in the docs of evalmake 0.1.0, as written."""
ROWS = [{"question": f"Question {i}", "answer": "yes"} for i in range(4)]
BACKEND = """
from evalmake import Backend, Reply
from words import WORD

class Says(Backend):
    suffix: str = ""

    async def ask(self, request):
        with open("asked.txt", "a") as log:
            log.write(".")
        return Reply(text=WORD + self.suffix)
"""
SCORER = """
from evalmake import Scorer, verdict

class SaysYes(Scorer):
    async def score(self, sample, prediction):
        return verdict(prediction.response, prediction.response == "yes")
"""


def edit(project, name, old, new):
    text = (project.folder / name).read_text()
    assert old in text
    save(project, name, text.replace(old, new))


def asked(project):
    return len((project.folder / "asked.txt").read_text())


@pytest.fixture(autouse=True)
def no_plugin_outlives_its_test():
    yield
    plugins.use_files([], [])
    for name in [name for name in sys.modules if name.startswith("my_evals")]:
        del sys.modules[name]


@pytest.fixture
def docs(project):
    """The project that docs/extending.md describes."""
    page = (ROOT / "docs/extending.md").read_text()
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", page, re.DOTALL):
        save(project, name, text)
    save(project, "tasks/capitals.csv", re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    config = yaml.safe_load((project.folder / "eval.yaml").read_text())
    project.models.update(config.pop("models"))
    project.datasets.update(config.pop("datasets"))
    project.config.update(config)
    return project


@pytest.fixture
def mine(project):
    save(project, "mine.py", BACKEND + SCORER)
    save(project, "words.py", "WORD = 'yes'")
    project.config["plugins"] = ["mine.py"]
    project.models["m"] = {"backend": "says"}
    project.dataset("sums", ROWS, scorer="says_yes")
    return project


def install(site, name, entry_points):
    """What an installer writes for a package's entry points."""
    info = site / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    lines = []
    for group, entries in entry_points.items():
        lines += [f"[{group}]", *(f"{key} = {value}" for key, value in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))


@pytest.fixture
def packaged(docs, monkeypatch):
    site = docs.folder / "site"
    install(site, "my_evals", tomllib.loads((docs.folder / "pyproject.toml").read_text())["project"]["entry-points"])
    shutil.move(docs.folder / "my_evals", site / "my_evals")
    for name in ("mine.py", "tasks"):
        shutil.move(docs.folder / name, site / "my_evals" / name)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    del docs.config["plugins"]
    docs.datasets.update(
        brief={"task": "capitals", "scorer": {"name": "short", "most": 3}}, capitals={"task": "capitals"}
    )
    return docs


@pytest.fixture
def command(project, capsys):
    """Runs a command in this process, which forgets its plug-ins first. Returns what the command printed."""

    def run(module, *words):
        plugins.use_files([], [])
        project.save()
        capsys.readouterr()
        with chdir(project.folder):
            assert not module.main(ArgumentParser(), list(words))
        return capsys.readouterr().out

    return run


def test_the_docs_examples_run_and_can_be_checked_and_compared(docs, command):
    assert "What is the capital of France?" in command(check, "eval.yaml")
    assert docs.evaluate()
    assert [docs.value("brief", model, "accuracy") for model in docs.models] == [1, 0]
    assert [docs.value("brief", model, "wordiness") for model in docs.models] == [4 / 5, 20 / 5]
    assert [docs.value("capitals", model) for model in docs.models] == [0.25, 0.25]
    assert re.search(r"wordiness +polly +chatty +0\.80* +4", command(compare, "polly", "chatty"))

    validator = jsonschema.Draft202012Validator(json.loads(command(schema, "eval.yaml")))
    validator.validate(docs.config)
    docs.datasets["brief"]["scorer"][0]["most"] = "few"
    with pytest.raises(jsonschema.ValidationError):
        validator.validate(docs.config)

    # Edited code is not the formula that the results were scored by.
    edit(docs, "wordiness.py", "return said / wanted", "return said / wanted + 1")
    with pytest.raises(UserError, match="only with the code of its scorer"):
        command(compare, "polly", "chatty")


def test_a_corpus_metric_is_compared_with_a_baseline_whose_plugin_file_has_moved(docs, command):
    assert docs.evaluate()
    docs.results.rename(docs.folder / "baseline")
    (docs.folder / "wordiness.py").rename(docs.folder / "moved.py")
    docs.config["plugins"] = ["mine.py", "moved.py"]
    assert docs.evaluate()
    screen = command(compare, "baseline:polly", "results:polly", "--fail-on-drop")
    assert re.search(r"wordiness .* 0\.80* +0\.80* ", screen)


def test_snakemakes_jobs_load_plugins_from_an_installed_package_and_from_a_file(packaged):
    save(packaged, "own.py", BACKEND)
    save(packaged, "words.py", "WORD = 'yes'")
    packaged.config["plugins"] = ["own.py", "wordiness.py"]
    packaged.models["chatty"] = {"backend": "says", "suffix": " it is Paris"}
    packaged.datasets["capitals"]["scorer"] = ["contains", "wordiness"]
    packaged.run()
    assert [packaged.value("brief", model) for model in packaged.models] == [1, 0]
    assert packaged.value("capitals", "polly") == 0.25
    assert packaged.value("capitals", "chatty", "wordiness") == 16 / 5
    edit(packaged, "site/my_evals/mine.py", "text=self.parrot", "text='Lima. Tokyo.'")
    assert packaged.evaluate()
    assert packaged.value("capitals", "polly") == 0.5


def test_two_installed_plugins_with_one_name_are_refused(packaged):
    install(packaged.folder / "site", "other", {"evalmake.scorers": {"short": "other:Short"}})
    with pytest.raises(UserError, match=r"two installed packages .* 'short': my_evals.mine:Short and other:Short"):
        packaged.evaluate()


def test_a_config_of_built_in_names_reads_no_entry_points(project, provider, monkeypatch):
    monkeypatch.setattr("importlib.metadata.entry_points", lambda **keys: pytest.fail("entry points were read"))
    project.sums()
    project.api(provider)
    assert project.evaluate()


def test_importing_evalmake_imports_none_of_its_stages():
    program = "import evalmake, sys; print(*sorted(m for m in sys.modules if m.startswith(('evalmake.', 'msgspec'))))"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["evalmake.errors", "evalmake.version"]


@pytest.mark.parametrize("place", ["package", "plugins"])
def test_the_released_examples_keep_working(project, monkeypatch, request, place):
    if place == "plugins":
        project.config["plugins"] = [str(RELEASED / "short.py"), str(RELEASED / "parrot.py")]
    else:
        for package, name in ((scorers, "short"), (backends, "parrot")):
            save(project, f"{name}/{name}.py", (RELEASED / f"{name}.py").read_text())
            monkeypatch.setattr(package, "__path__", [*package.__path__, str(project.folder / name)])
        plugins.names.cache_clear()
        request.addfinalizer(plugins.names.cache_clear)
    project.sums(scorer={"name": "short", "most": 1})
    project.models.update(m={"parrot": "hello"}, wordy={"parrot": "hello there"})
    assert project.evaluate()
    assert (project.value(), project.value(model="wordy")) == (1, 0)
    if place == "package":  # Its stored replies are found again.
        assert project.plan.config.models["m"].identity() == {"parrot": "hello"}


def test_an_edit_of_a_scorer_rescores_and_asks_nothing(mine):
    assert mine.evaluate()
    assert (mine.value(), asked(mine)) == (1, 4)
    edit(mine, "mine.py", '== "yes")', '== "nay")  # Changed.')
    assert mine.evaluate()
    assert (mine.value(), asked(mine)) == (0, 4)


@pytest.mark.parametrize("identity", ["", "    def identity(self):\n        return {'says': 1}\n\n"])
@pytest.mark.parametrize("change", [("mine.py", "WORD + self", "'no' + self"), ("words.py", "yes", "nay")])
def test_an_edit_of_a_back_end_leaves_no_old_score(mine, change, identity):
    edit(mine, "mine.py", "    async def ask", identity + "    async def ask")
    assert mine.evaluate()
    edit(mine, *change)
    assert mine.evaluate()
    assert (mine.value(), asked(mine)) == (0, 8)


def test_a_scorer_that_the_back_end_uses_counts_as_its_code(mine):
    edit(mine, "mine.py", "WORD + self.suffix", "SaysYes.word")
    edit(mine, "mine.py", "    async def score", "    word = 'yes'\n\n    async def score")
    assert mine.evaluate()
    edit(mine, "mine.py", "word = 'yes'", "word = 'nay'")
    assert mine.evaluate()
    assert mine.value() == 0


def test_a_back_ends_own_options_decide_its_replies_and_its_workers_do_not(mine):
    assert mine.evaluate()
    mine.models["m"].update(max_workers=2, shards=2)
    assert mine.evaluate()
    assert asked(mine) == 4
    mine.models["m"]["suffix"] = "!"
    assert mine.evaluate()
    assert (mine.value(), asked(mine)) == (0, 8)


def test_a_code_version_keeps_replies_until_it_is_changed(mine):
    edit(mine, "mine.py", "    suffix:", "    code_version = '1'\n    suffix:")
    assert mine.evaluate()
    edit(mine, "words.py", "yes", "nay")
    assert mine.evaluate()
    assert asked(mine) == 4
    edit(mine, "mine.py", "'1'", "'2'")
    assert mine.evaluate()
    assert (mine.value(), asked(mine)) == (0, 8)


def test_a_key_among_the_options_reaches_no_file_of_the_store_or_the_report(mine):
    edit(mine, "mine.py", "    suffix:", "    api_key: str\n    suffix:")
    mine.models["m"]["api_key"] = "sk-a1b2c3d4e5f6"
    assert mine.evaluate()
    files = [path for name in ("store", "results") for path in (mine.folder / name).rglob("*") if path.is_file()]
    assert [path for path in files if b"a1b2c3d4e5f6" in path.read_bytes() and path.suffix != ".pickle"] == []


def test_ask_alone_gets_retries_and_a_limit_on_concurrency(mine):
    source = """
import asyncio
from evalmake import Backend, Passing, Reply

FAULTS, running = [Passing("busy"), ConnectionResetError(), TimeoutError()], set()

class Says(Backend):
    async def ask(self, request):
        if FAULTS:
            raise FAULTS.pop()
        running.add(request.text)
        await asyncio.sleep(0.2)
        together = len(running)
        running.remove(request.text)
        return Reply(text=str(together))
"""
    save(mine, "mine.py", source + SCORER)
    mine.models["m"]["max_workers"] = 2
    assert mine.evaluate()
    assert max(row["response"] for row in mine.predictions()) == "2"


def test_a_file_that_a_scorer_needs_rescores_also_as_a_judges_first_rule(mine):
    edit(mine, "mine.py", "Scorer, verdict", "Needs, Scorer, verdict")
    edit(mine, "mine.py", '== "yes"', '== open("right.txt").read()')
    needs = "    def needs(self):\n        return Needs(files=['right.txt'])\n\n"
    edit(mine, "mine.py", "    async def score", needs + "    async def score")
    mine.config["judges"] = {"j": {"backend": "says", "suffix": " Verdict: [[incorrect]]"}}
    mine.datasets["sums"]["scorer"] = {"name": "judge", "first": "says_yes"}
    for right, value in (("yes", 1), ("nay", 0)):
        save(mine, "right.txt", right)
        assert mine.evaluate()
        assert mine.value() == value


def test_a_scorer_need_not_list_its_metrics(mine):
    edit(mine, "mine.py", "Scorer, verdict", "Score, Scorer")
    edit(mine, "mine.py", 'verdict(prediction.response, prediction.response == "yes")', "Score(answer='', scores=N)")
    edit(mine, "mine.py", "scores=N", "scores={'letters': len(prediction.response)}")
    edit(mine, "mine.py", "Backend, Reply", "Backend, Failed, Reply")
    fail_one = "        if '0' in request.text:\n            raise Failed('no')\n"
    edit(mine, "mine.py", "        return Reply", fail_one + "        return Reply")
    mine.datasets["sums"].update(tolerate_failures=0.5, repeats=2)
    assert mine.evaluate()
    assert [(row["metric"], float(row["value"])) for row in mine.table()] == [("letters", 3)]


def test_a_job_refuses_code_that_was_edited_after_the_run_began(mine, monkeypatch):
    assert mine.evaluate()
    monkeypatch.chdir(mine.folder)
    mine.plan.freeze()
    monkeypatch.setenv(RUN_VARIABLE, str(mine.plan.folder.root))
    assert frozen_plan().config.models == mine.plan.config.models
    edit(mine, "words.py", "yes", "nay")
    with pytest.raises(UserError, match="has changed"):
        frozen_plan()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nimport not_there", "other.py failed on import, at line 2 of other.py: ModuleNotFoundError"),
        ("def (", r"other.py failed on import: SyntaxError.*line 1"),
        ("raise SystemExit(3)", "other.py failed on import"),
        ("x = 1", "defines no subclass of evalmake.Backend or evalmake.Scorer"),
        (SCORER, r"two scorers are named 'says_yes': one in \S+other.py and one in \S+mine.py"),
        (SCORER.replace("SaysYes", "Exact"), "two scorers are named 'exact'.*evalmake itself"),
        (BACKEND.replace("Says", "Local"), "two back ends are named 'local'"),
    ],
)
def test_a_bad_plugin_file_gives_one_message(mine, source, message):
    save(mine, "other.py", source)
    mine.config["plugins"].append("other.py")
    with pytest.raises(UserError, match=message):
        mine.evaluate()


@pytest.mark.parametrize("method", ["ask", "score"])
def test_a_method_that_is_not_async_is_refused_before_anything_is_asked(mine, method):
    edit(mine, "mine.py", f"async def {method}", f"def {method}")
    with pytest.raises(UserError, match=f"must define `async def {method}"):
        mine.evaluate()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Reply(text=WORD + self.suffix)", "WORD", "Return a Reply"),
        ("return verdict(", "return (", "Return a Score"),
        ('prediction.response == "yes"', "5", "outside its range of 0 to 1"),
    ],
)
def test_a_result_of_the_wrong_form_gives_no_score(mine, old, new, message):
    edit(mine, "mine.py", old, new)
    assert not mine.evaluate()
    assert message in mine.row()["notes"]


def test_a_back_end_that_gives_only_text_gets_no_score_for_likelihoods(mine):
    mine.datasets["sums"].update(method="loglikelihood", scorer="likelihood")
    assert not mine.evaluate()
    assert "gave no `loglikelihood`" in mine.row()["notes"]


def test_plugins_in_two_folders_cannot_get_each_others_module(mine):
    save(mine, "more/other.py", BACKEND.replace("Says", "Other"))
    save(mine, "more/words.py", "WORD = 'no'")
    mine.config["plugins"].append("more/other.py")
    with pytest.raises(UserError, match="imports 'words'"):
        mine.evaluate()
