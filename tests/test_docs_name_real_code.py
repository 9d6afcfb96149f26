import re

import pytest
from project import ROOT

SOURCE = ROOT / "src/evalmake"
# extending.md names files that the reader is to create.
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if page.name != "extending.md"]


def source_paths(page):
    """Python files in a folder of the repository. On the architecture page, every Python file and folder."""
    text = page.read_text()
    if page.name == "architecture.md":
        paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
        return [path for path in paths if not path.startswith("results/")]
    packages = [folder.name for folder in SOURCE.iterdir() if folder.is_dir()]
    folders = "|".join(["src", "tests", "bench", *packages])
    return re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/]+\.py\b", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_source_path_in_the_docs_exists(page):
    missing = [path for path in source_paths(page) if not (SOURCE / path).exists() and not (ROOT / path).exists()]
    assert not missing


def test_each_class_is_in_the_file_that_the_architecture_page_names():
    places = re.findall(r"`(\w+)` in `([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert places
    for name, path in places:
        assert re.search(rf"(?m)^class {name}\b", (SOURCE / path).read_text()), (name, path)
