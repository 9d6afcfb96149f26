import json
import re

from project import ROOT


def test_the_docs_lookup_back_end_is_asked_again_when_its_file_changes(project):
    source = re.search(r"# lookup.py\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)[1]
    (project.folder / "lookup.py").write_text(source)
    project.config["plugins"] = ["lookup.py"]
    project.dataset("d", [{"question": "Who?", "answer": "me"}])
    project.models["m"] = {"lookup": "replies.json"}
    for reply, value in [("me", 1), ("you", 0)]:
        (project.folder / "replies.json").write_text(json.dumps({"Who?": reply}))
        assert project.evaluate()
        assert project.value("d") == value


def test_a_value_below_a_metrics_range_is_an_error_even_with_no_upper_bound(project):
    (project.folder / "size.py").write_text(
        "from evalmake import MetricSpec, Score, Scorer\n"
        "class Size(Scorer):\n"
        "    def metrics(self):\n        return [MetricSpec('size', range=(0, float('inf')))]\n"
        "    async def score(self, sample, prediction):\n        return Score(answer='', scores={'size': -5})\n"
    )
    project.config["plugins"] = ["size.py"]
    project.sums(count=1, scorer="size")
    project.replay("sums", ["1"])
    assert not project.evaluate()
    assert "outside its range" in project.row()["notes"]
