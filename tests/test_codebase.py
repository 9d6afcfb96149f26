import re

from project import ROOT

from evalmake import plugins
from evalmake.models import backends
from evalmake.scoring import scorers


def test_links_in_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], page


def test_the_docs_scorer_and_back_end_work_as_single_files(project, monkeypatch, request):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    for package, name, source in zip((scorers, backends), ("short", "parrot"), blocks, strict=True):
        (project.folder / name).mkdir()
        (project.folder / name / f"{name}.py").write_text(source)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(project.folder / name)])
    plugins.names.cache_clear()
    request.addfinalizer(plugins.names.cache_clear)
    project.sums(scorer={"name": "short", "most": 1})
    project.models.update(m={"parrot": "hello"}, wordy={"parrot": "hello there"})
    assert project.evaluate()
    assert (project.value(), project.value(model="wordy")) == (1, 0)
