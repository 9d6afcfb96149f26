"""The page in a real browser, with no network."""

import re

import pytest
from playwright.sync_api import expect
from provider import completion, error
from report_page import MARKUP, drawn_at, go, whole_text

from evalmake.cli import export
from evalmake.report.comparisons import RunComparisons
from evalmake.report.page import write_page
from evalmake.report.summary import read_summary


def test_each_variant_is_a_row_with_its_own_prompt(project, provider, visit):
    provider.script = lambda call: "It is 0." if "Hurry" in call.prompt else None
    project.sums(prompt=None, prompts={"rude": "Hurry! {{ question }}", "plain": "{{ question }}"})
    project.config["groups"] = {"all": ["sums"]}
    project.api(provider)
    page = visit()
    expect(page.locator(".leaderboard tbody th")).to_have_text(["m/plain", "m/rude"])
    expect(page.locator(".leaderboard .score b")).to_have_text(["0.750", "0.750", "0.000", "0.000"])
    expect(go(page, "Compare").get_by_label("Right only for m/plain: 6")).to_be_visible()
    with_prompt = go(page, "Provenance").locator("article", has_text="Hurry!")
    expect(with_prompt.locator(".model")).to_have_text(["m/rude"])


def test_the_overview_ranks_sorts_and_draws(two_model_run, open_page):
    page = open_page(two_model_run)
    board, detail, subsets = page.locator("table").first, page.locator("table").nth(1), page.locator("table").nth(2)
    expect(board.locator("tbody th")).to_have_text(["strong", "weak"])
    weak = board.locator("tbody tr").last.locator("td")
    score = "0.2500.089 to 0.5321 no answer1 truncated"
    expect(weak).to_have_text([score, score, "0.18", "120", "60"])
    board.get_by_role("button", name="Cost").click()
    expect(board.locator("tbody th")).to_have_text(["weak", "strong"])
    board.get_by_role("button", name="Cost").click()
    expect(board.locator("tbody th")).to_have_text(["strong", "weak"])
    expect(board.locator(".best b")).to_have_text(["0.917", "0.917"])
    expect(detail).to_contain_text("8% truncated: raise max_tokens")
    expect(subsets.locator("tbody tr").first).to_have_text(re.compile(r"^even61\.000.*0\.167"))

    scores, costs, timeline = page.locator(".chart").all()
    expect(scores.locator("title")).to_have_text(["strong: 0.917 (0.646 to 0.985)", "weak: 0.250 (0.089 to 0.532)"])
    assert drawn_at(scores, "x") == pytest.approx([11 / 12, 0.25], abs=0.005)
    assert drawn_at(costs, "x") == pytest.approx([1.62, 0.18], abs=0.005)
    assert drawn_at(costs, "y") == pytest.approx([11 / 12, 0.25], abs=0.005)
    assert [timeline.locator("title", has_text=stage).count() for stage in ("Scoring", "Inference")] == [2, 4]
    expect(go(page, "Provenance")).to_contain_text(
        re.compile(f"{two_model_run.plan.data['sums']}.*127.0.0.1.*temperature0")
    )

    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for view in ("Overview", "Compare", "Samples", "Provenance"):
        expect(go(page, view).locator(".card").first).to_be_visible()
        expect(page.locator("html")).to_have_js_property("scrollWidth", 360)


def test_two_models_are_compared_either_way_round(two_model_run, open_page):
    page = open_page(two_model_run, "compare")
    row = page.locator(".differences tbody tr", has_text="sums")
    expect(row).to_have_text(re.compile(r"\+0\.667\+0\.19\d to \+0\.9\d+strong is better0\.2500\.9170\.021McNemar"))
    expect(page.locator(".question")).to_have_count(9)
    page.get_by_label("Model A").select_option("strong")
    expect(row).to_have_text(re.compile(r"−0\.667−0\.9\d+ to −0\.19\dstrong is better0\.9170\.250"))
    page.get_by_role("button", name="Right only for weak: 1").click()
    left, right = page.locator(".answer").first, page.locator(".answer").nth(1)
    expect(left).to_have_text(re.compile("strong✗.*The answer is 1012"))
    expect(right).to_have_text(re.compile("weak✓.*The answer is 1011"))
    assert page.locator(".answer").evaluate_all("([left, right]) => left.offsetTop === right.offsetTop")


def test_markup_stays_text_wherever_it_comes_from(project, provider, visit):
    def script(call):
        if call.body["model"] == "broken":
            return error(400, MARKUP)
        judging = call.body["model"] == "j"
        return f"{MARKUP}\nVerdict: CORRECT" if judging else completion(MARKUP, reasoning_content=MARKUP)

    provider.script = script
    for name in ("constructor", "broken"):
        project.api(provider, name)
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}
    rows = [{"id": MARKUP, "question": MARKUP, "answer": MARKUP}, {"id": "__proto__", "question": "?", "answer": "!"}]
    project.dataset("d", rows, scorer="judge", subset="{{ question }}", system=MARKUP)
    page = visit()
    expect(page.locator(".notice").first).to_contain_text(re.compile("incomplete.*broken on d: .*<img src=x"))
    expect(page.locator("table").first.locator("tbody tr").last).to_contain_text("brokenincomplete")
    expect(go(page, "Compare")).to_contain_text("Not compared")
    expect(go(page, "Provenance")).to_contain_text("<img src=x")
    go(page, "Samples").locator(".asked").first.click()
    expect(page.locator(".question pre").last).to_contain_text("Verdict: CORRECT")
    shown = page.locator(".question pre").all_text_contents()
    assert shown[:5] == [MARKUP] * 5  # The system prompt, the question, the target, the reasoning and the reply.
    assert MARKUP in shown[-1]
    assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 4]


def test_a_run_in_which_nothing_finished_has_a_page(project, provider, visit):
    provider.script = lambda call: error(401, "bad key")
    project.api(provider)
    project.sums()
    page = visit()
    expect(page.locator(".notice")).to_contain_text("bad key")
    expect(go(page, "Samples")).to_contain_text("sums is incomplete")
    expect(go(page, "Provenance")).to_contain_text("No model has finished")


def test_a_private_dataset_leaves_no_item_in_the_file_until_asked(project, provider):
    def script(call):
        if call.body["model"] == "broken":
            return error(400, f"cannot read {call.prompt}")
        judging = call.body["model"] == "j"
        return "hush-why\nVerdict: CORRECT" if judging else completion("hush-reply", reasoning_content="hush-reasoning")

    provider.script = script
    for name in ("m", "n", "broken"):
        project.api(provider, name)
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}
    rows = [{"id": "hush-id", "question": "hush-question", "answer": "hush-target"}]
    task = project.dataset(
        "d", rows, private=True, system="hush-system", scorer={"name": "judge", "rubric": "hush-rubric"}
    )
    project.evaluate()
    assert "hush" not in whole_text(project) and '"value":1.0' in whole_text(project)
    task["private"] = False
    project.evaluate()
    parts = {"id", "question", "target", "reply", "reasoning", "system", "rubric", "why"}
    assert set(re.findall(r"hush-([a-z]+)", whole_text(project))) == parts
    assert "cannot read hush-question" in whole_text(project)


@pytest.mark.parametrize("source", ["server", "scorer", "judge"])
def test_an_error_that_quotes_a_private_item_reaches_no_summary_file(project, provider, source):
    """The judge's error stops it, so the open dataset fails with the same words."""
    (project.folder / "mine.py").write_text("def grade(target):\n    return int(target)\n")
    failing = {"server": "m", "judge": "j"}.get(source)
    provider.script = lambda call: error(401, "cannot read hush") if call.body["model"] == failing else "1"
    project.api(provider)
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}
    scorer = {"server": "exact", "scorer": "mine.py:grade", "judge": "judge"}[source]
    project.dataset("d", [{"question": "Who?", "answer": "hush"}], scorer=scorer, private=True)
    project.dataset("open", [{"question": "How many?", "answer": "1"}], scorer=scorer)
    assert not project.evaluate()
    files = [path for path in project.results.iterdir() if path.is_file()]
    assert len(files) == 9
    assert not [path.name for path in files if "hush" in path.read_text()]
    assert "See `error` in metrics/ or infer_status/" in project.row("d")["notes"]
    assert "hush" in "".join(path.read_text() for path in project.results.glob("[im]*/m/d*.json"))


def test_a_server_that_quotes_a_private_item_to_reject_it_puts_nothing_in_the_file(project, provider):
    provider.script = lambda call: error(400, f"cannot read {call.prompt}") if "hush" in call.prompt else "1"
    project.api(provider)
    rows = [{"question": f"Question {number}", "answer": 1} for number in range(200)]
    task = project.dataset("d", [*rows, {"question": "hush", "answer": 1}], scorer="number", private=True)
    project.config["groups"] = {"all": ["d"]}
    assert project.evaluate()
    assert "1 rejected" in whole_text(project) and "hush" not in whole_text(project)
    task["private"] = False
    project.evaluate()
    assert "cannot read hush" in project.row("d")["notes"]


def test_no_setting_of_a_private_dataset_puts_its_texts_in_the_file_or_in_an_export(project, provider):
    as_completion = {"choices": [{"text": "hush-reply", "finish_reason": "stop"}]}
    provider.script = lambda call: "hush-reply" if "messages" in call.body else as_completion
    project.api(provider, "base", api="completions")
    project.api(provider, "chat")
    rows = [{"question": f"hush-{number}", "answer": "hush-target"} for number in range(40)]
    params = {"guided_choice": ["hush-choice"], "stop": ["hush-stop"], "temperature": 0.25}
    project.dataset("d", rows, private=True, prompt="hush-opening words: {{ question }}", params=params)
    project.dataset("e", rows, private=True, prompt="hush-opening words: {{ question }}")
    assert project.evaluate()
    assert "hush" not in whole_text(project) and '"temperature":0.25' in whole_text(project)
    assert "hush" not in (project.results / "summary.md").read_text()
    entries = read_summary(project.results).entries
    assert "hush" in str(entries) and "hush" not in str(export._provenance(entries))


def test_rows_left_out_are_shown_beside_the_score(project, visit):
    (project.folder / "mine.py").write_text("def grade(response):\n    return True if response == 'a' else None\n")
    project.sums(count=4, scorer="mine.py:grade")
    project.replay("sums", "aabb")
    expect(visit().locator(".score small.warn").first).to_have_text("2 left out by the scorer")


def test_a_checkpoint_series_is_plotted_against_its_steps(project, open_page):
    """Replays stand in for the checkpoints. That real ones get their steps is tested with their export."""
    project.sums(count=4, start=0)
    project.replay("sums", "0129", "run-100")
    project.replay("sums", "0999", "run-20")
    project.evaluate()
    summary = read_summary(project.results)
    for entry, step in zip(summary.entries, (100, 20), strict=True):
        entry.series = "run"
        entry.step = step
    write_page(project.results / "report.html", summary, RunComparisons(), [])
    chart = open_page(project).get_by_role("img", name="against step")
    expect(chart).to_be_visible()
    assert drawn_at(chart, "x") == pytest.approx([20, 100], abs=0.1)
    assert drawn_at(chart, "y") == pytest.approx([0.25, 0.75], rel=0.01)
