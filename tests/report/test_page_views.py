"""What the Overview and Compare show, and that an address brings it back."""

import json
import random
import re
from itertools import combinations

import pytest
from playwright.sync_api import expect
from provider import SUM
from report_page import MANY_MODELS, drawn_at, go, whole_text

PHONE = {"width": 390, "height": 800}


def section(page, heading):
    return page.locator(".table", has=page.get_by_role("heading", name=heading))


def cells(table):
    """The first line of each cell, by row."""
    expect(table.locator("tbody tr").first).to_be_visible()
    return table.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.split('\\n')[0]))"
    )


def test_the_pair_the_subset_and_the_open_question_survive_reload_back_and_forward(two_model_run, open_page):
    page = open_page(two_model_run, "compare")
    page.get_by_label("Swap A and B").press("Enter")
    page.locator(".by-subset tr", has_text="odd").get_by_role("button").press("Enter")
    flipped = page.locator(".flipped")
    expect(flipped).to_be_focused()
    flipped.get_by_label("Right only for strong: 4").click()
    flipped.locator("details.question > summary").nth(2).click()
    expect(page).to_have_url(re.compile("open=7"))

    page.reload()
    expect(page.get_by_label("Model A")).to_have_value("strong")
    expect(flipped.get_by_label("Subset", exact=True)).to_have_value("odd")
    expect(flipped.locator(".question")).to_have_count(4)
    expect(flipped.locator(".question[open]")).to_contain_text(["What is 1000 + 7?"])
    expect(flipped.locator(".question[open] > summary")).to_be_in_viewport()
    for _ in range(4):
        page.go_back()
    expect(page.get_by_label("Model A")).to_have_value("weak")
    expect(flipped.locator(".question")).to_have_count(9)
    page.go_forward()
    expect(page.get_by_label("Model A")).to_have_value("strong")
    go(page, "Overview")
    expect(go(page, "Compare").get_by_label("Model A")).to_have_value("strong")


def test_the_overviews_dataset_and_order_survive_a_reload(many_model_run, open_page):
    page = open_page(many_model_run, "overview?dataset=second")
    page.get_by_label("Dataset", exact=True).select_option("text")
    page.locator(".leaderboard").get_by_role("button", name="Cost").click()
    page.reload()
    expect(page.get_by_label("Metric")).to_have_value("chrf")
    expect(page.locator(".leaderboard")).to_contain_text("Ranked by Cost")
    cheapest, *_, partial = cells(page.locator(".leaderboard"))
    assert [cheapest[0], partial[0]] == [MANY_MODELS[1], MANY_MODELS[0]]
    expect(page.locator(".leaderboard tr", has_text="partial").locator("th")).to_have_text([MANY_MODELS[0]])


def test_an_address_that_names_nothing_shows_the_first_view(two_model_run, open_page):
    nonsense = "a=constructor&b=%&dataset=__proto__&metric=x&subset=<b>&better=c&open=99&sort-subsets=-"
    page = open_page(two_model_run, f"compare?{nonsense}")
    expect(page.locator(".flipped .question")).to_have_count(9)
    for view in ("overview", "provenance"):
        page.evaluate("hash => location.hash = hash", f"{view}?{nonsense}")
        expect(page.locator(f".{view}").get_by_label("Dataset", exact=True)).to_have_value("sums")


def test_subsets_are_compared_as_in_the_csv_file_with_the_weakest_first(many_model_run, open_page):
    a, b = MANY_MODELS[8], MANY_MODELS[3]
    page = open_page(many_model_run, f"compare?a={a}&b={b}&dataset=needles")
    rows = [row for row in many_model_run.table("subset_comparisons.csv") if row["dataset"] == "needles"]
    rows = [row for row in rows if (row["model_a"], row["model_b"]) == (b, a)]
    rows.sort(key=lambda row: float(row["difference"]))
    shown = cells(page.locator(".by-subset"))
    assert len(shown) == 3
    for row, (subset, difference, _, *numbers, _) in zip(rows, shown, strict=True):
        assert (subset, float(difference.replace("−", "-"))) == (row["subset"], -float(row["difference"]))
        assert numbers == [f"{float(row[name]):.3f}" for name in ("value_b", "value_a", "p_value", "p_adjusted")]


def test_an_arrow_key_takes_one_model_past_the_other(many_model_run, open_page):
    page = open_page(many_model_run, f"compare?a={MANY_MODELS[2]}&b={MANY_MODELS[1]}&dataset=text")
    page.get_by_label("Model B").press("ArrowDown")
    expect(page.get_by_label("Model B")).to_have_value(MANY_MODELS[3])
    expect(page.get_by_label("Model B")).to_be_focused()
    expect(page.get_by_label("Model A")).to_have_value(MANY_MODELS[2])


def test_a_groups_bold_follows_its_paired_tests(many_model_run, open_page):
    board = open_page(many_model_run, "overview?dataset=text").locator(".leaderboard")
    expect(board).to_contain_text(re.compile(r"Ranked by core \(group, accuracy\).*core is the mean of quiz, needles"))
    best = cells(board)[0][0]
    tests = [row for row in many_model_run.table("subset_comparisons.csv") if row["kind"] == "group"]
    beaten = {row[side] for row in tests if row["better"] == best for side in ("model_a", "model_b")} - {best}
    bold = board.locator("tr:has(td:nth-child(2) .best) th").all_text_contents()
    assert set(bold) == set(MANY_MODELS) - beaten
    assert 1 < len(bold) < 12


def test_nothing_is_hidden_without_a_cue(many_model_run, open_page):
    page = open_page(many_model_run)
    cue = page.locator(".leaderboard .cue")
    expect(cue).to_have_text(re.compile(r"\d more columns? →"))
    cue.press("Enter")
    expect(cue).to_be_hidden()
    expect(page.locator(".leaderboard th", has_text="Tokens").last).to_be_in_viewport(ratio=0.9)
    subsets = section(page, "Subsets")
    subsets.get_by_text("Show all 35 rows").press("Enter")
    expect(subsets.locator("tbody tr").nth(30)).to_be_focused()
    assert page.locator(".scroll").evaluate_all("all => all.every(box => box.scrollHeight <= box.clientHeight + 1)")


def test_on_a_phone_twelve_models_and_their_difference_can_be_read(many_model_run, open_page):
    page = open_page(many_model_run, viewport=PHONE, color_scheme="dark")
    scores, costs = page.locator(".figures .chart").all()
    expect(scores.locator("text", has_text=re.compile(r"^alder-3\.1-\d+b-instruct$"))).to_have_count(12)
    labels = costs.locator(".point-label")
    assert sorted(labels.all_text_contents()) == sorted(MANY_MODELS)
    boxes = labels.evaluate_all("all => all.map(label => label.getBoundingClientRect().toJSON())")
    assert all(box["left"] >= 0 and box["right"] <= 390 for box in boxes)
    for a, b in combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or abs(a["top"] - b["top"]) >= 12
    marks = "all => all.map(mark => [mark.getAttribute('fill'), mark.points.length].join())"
    assert len(set(costs.locator("polygon").evaluate_all(marks))) == 12

    compare = go(page, "Compare")
    expect(compare.locator("tbody td").first).to_be_in_viewport(ratio=1)
    assert compare.get_by_label("Model A").bounding_box()["width"] > 300
    expect(page.locator("html")).to_have_js_property("scrollWidth", 390)


def test_axes_and_whiskers_keep_to_the_metrics_scale(many_model_run, open_page):
    page = open_page(many_model_run, "overview?dataset=second")
    scores, costs = page.locator(".figures .chart").all()
    expect(scores.locator(".x-tick").last).to_have_text("1")
    expect(costs.locator(".y-tick").last).to_have_text("1")
    chrf = page.locator(".leaderboard tbody tr").first.locator("td").nth(3)
    place = chrf.locator(".whisker").evaluate("whisker => parseFloat(whisker.style.getPropertyValue('--value'))")
    assert 0 < place < 50
    assert place == pytest.approx(float(chrf.locator("b").text_content()), abs=0.01)


def test_scores_are_drawn_against_context_length(many_model_run, open_page):
    page = open_page(many_model_run, "overview?dataset=needles")
    chart = page.get_by_role("img", name="against context length")
    expect(chart.locator(".x-tick")).to_have_text(["1024", "4096", "16384"])
    rows = [
        row for row in many_model_run.table("subsets.csv") if (row["dataset"], row["kind"]) == ("needles", "subset")
    ]
    expected = {f"{row['model']} at {int(row['subset']):,}": float(row["value"]) for row in rows}
    names = [title.split(":")[0] for title in chart.locator("title").all_text_contents()]
    assert dict(zip(names, drawn_at(chart, "y"), strict=True)) == pytest.approx(expected, abs=0.005)
    page.get_by_label("Dataset", exact=True).select_option("quiz")
    expect(chart).to_have_count(0)


def test_variants_and_confusion_are_matrices(project, provider, visit):
    provider.script = lambda call: "cat" if (call.body["model"], call.prompt[0]) == ("a", "!") else call.prompt[-3:]
    rows = [{"question": f"{i} {animal}", "answer": animal} for i, animal in enumerate(["cat", "dog", "dog", "dog"])]
    prompts = {"loud": "!{{ question }}", "calm": "{{ question }}"}
    project.dataset("pets", rows, scorer="classify", prompt=None, prompts=prompts)
    project.api(provider, "a")
    project.api(provider, "b")
    page = visit()
    expect(page.locator(".leaderboard")).to_contain_text("Ranked by pets (accuracy)")
    variants = cells(section(page, "Models by variants"))
    assert variants == [["a", "0.250", "1.000", "0.750"], ["b", "1.000", "1.000", "0.000"]]
    confusion = page.locator(".confusion")
    assert cells(confusion) == [["cat", "1", "0", "0", "0.250", "1.000"], ["dog", "3", "0", "0", "–", "0.000"]]
    confusion.get_by_role("combobox").select_option("b/loud")
    page.reload()
    assert cells(confusion)[1] == ["dog", "0", "3", "0", "1.000", "1.000"]


def test_win_rates_are_one_matrix_and_a_judge_is_shown_against_the_labels(project, provider, visit):
    def script(call):
        if call.body["model"] != "j":
            return f"quality {call.body['model']}"
        qualities = re.findall(r"quality (\w)", call.prompt)
        if len(qualities) == 1:
            return "Verdict: CORRECT"
        return "Verdict: A" if qualities[0] < qualities[1] else "Verdict: B"

    provider.script = script
    for name in "bac":
        project.api(provider, name)
    project.config["judges"] = {"judge": {"base_url": provider.url, "model": "j"}}
    rows = [{"question": f"hush {i}", "answer": "hush", "human": "yes" if i else "no"} for i in range(4)]
    project.dataset("all", rows, scorer={"name": "judge", "mode": "pairwise"}, private=True)
    project.dataset("one", rows, scorer={"name": "judge", "mode": "pairwise", "baseline": "b"}, private=True)
    project.dataset("labelled", rows, scorer={"name": "judge", "labels": {"a": "human"}}, private=True)
    page = visit()
    assert cells(section(page, "Win rates")) == [
        ["a", "1.000", "–", "1.000", "1.000"],
        ["b", "0.500", "0.000", "–", "1.000"],
        ["c", "0.000", "0.000", "0.000", "–"],
    ]
    expect(page.get_by_label("Metric").locator("option")).to_have_text(["win_rate", "bt_rating"])
    expect(page.locator(".leaderboard tr", has_text="the baseline").locator("th")).to_have_text(["b"])
    page.get_by_label("Dataset", exact=True).select_option("labelled")
    assert cells(section(page, "against your labels")) == [["a", "0.750", "0.000", "4", "1.000", "0.750"]]
    expect(go(page, "Compare").locator(".differences tbody tr")).to_have_count(3)
    expect(page.locator(".flipped")).to_contain_text("is private")
    provenance = go(page, "Provenance")
    expect(provenance.locator("dt", has_text=re.compile("^(judged by|path hash)$")).first).to_be_visible()
    expect(provenance.locator("dt", has_text=re.compile("^(judge judge|path)$"))).to_have_count(0)
    assert "hush" not in whole_text(project)


def test_metrics_of_one_name_are_each_ranked_in_their_own_direction(project, provider, visit):
    (project.folder / "mine.py").write_text("def size(response):\n    return {'size': len(response)}\n")
    provider.script = lambda call: "x" * {"short": 2, "long": 9}[call.body["model"]]
    for name in ("short", "long"):
        project.api(provider, name)
    project.sums("more", scorer="mine.py:size")
    project.sums("less", scorer={"name": "mine.py:size", "lower_is_better": ["size"]})
    board = visit().locator(".leaderboard")
    assert project.row("more", "long")["metric"] == project.row("less", "long")["metric"]
    assert [row[0] for row in cells(board)] == ["long", "short"]
    expect(board.locator(".best b")).to_have_text(["9.000", "2.000"])


def test_a_dropped_model_does_not_lead_a_group_by_its_few_lucky_questions(project, provider, visit):
    def script(call):
        total = sum(map(int, SUM.findall(call.prompt)[-1]))
        return f"The answer is {total + (call.body['model'] == 'low' and total < 2000)}."

    provider.script = script
    for name in ("low", "top"):
        project.api(provider, name, max_workers=4)
    project.sums(count=100, until={"goal": "best"})
    project.sums("level")
    project.config["groups"] = {"both": ["sums", "level"]}
    project.evaluate()

    # By chance, a dropped model's few questions can give the highest score.
    for model, value in {"low": 0.95, "top": 0.9}.items():
        file = project.folder / project.plan.results.metrics(model, "sums")
        result = json.loads(file.read_text())
        result["metrics"][0]["value"] = value
        file.write_text(json.dumps(result))
    rows = cells(visit().locator(".leaderboard"))
    assert [row[:2] for row in rows] == [["top", "0.950"], ["low", "0.975"]]


def test_of_equivalent_models_the_ranking_names_the_higher_score_first(project, provider, visit):
    def script(call):
        total = sum(map(int, SUM.findall(call.prompt)[-1]))
        return f"The answer is {total + (call.body['model'] == 'second' and total % 10 == 0)}."

    provider.script = script
    for name in ("second", "first"):
        project.api(provider, name)
    project.sums(count=30, until={"goal": "ranked"})
    expect(visit().locator(".decision")).to_contain_text("questions: first, second.")


def test_the_page_says_where_each_model_stopped_and_a_dropped_one_does_not_lead(project, provider, visit):
    def script(call):
        total = sum(map(int, SUM.findall(call.prompt)[-1]))
        skill = {"low": 0.2, "top": 0.9, "mid": 0.6}[call.body["model"]]
        return f"The answer is {total + (random.Random(f'{skill} {total}').random() > skill)}."

    provider.script = script
    for name in ("low", "top", "mid"):
        project.api(provider, name, max_workers=4, price={"input": 100, "output": 0})
    project.sums(count=300, until={"goal": "best"}, subset="{{ answer % 2 }}")
    page = visit()
    asked = {name: project.row(model=name)["n"] for name in project.models}
    top, *others = cells(page.locator(".stopping"))
    assert top[:3] == ["top", f"{asked['top']} of 300", "the best"]
    assert {row[0]: row[1] for row in others} == {name: f"{asked[name]} of 300" for name in ("low", "mid")}
    assert all(row[2].startswith("worse than") for row in others)
    expect(page.locator(".decision")).to_contain_text(f"top is the best, after {asked['top']} of 300 questions")
    expect(page.locator(".decision")).to_contain_text(f"{provider.paid} of 900 replies")
    expect(page.locator(".leaderboard tr", has_text="low")).to_contain_text(f"stopped at {asked['low']} questions")
    expect(go(page, "Provenance")).to_contain_text(f"{min(map(int, asked.values()))} to {asked['top']} of 300")
    expect(go(page, "Compare").locator(".by-subset")).to_contain_text("not tested")
    flipped = page.locator(".flipped [aria-pressed=true] b").text_content()
    expect(page.locator(".flipped .question")).to_have_count(min(20, int(flipped)))

    # By chance, a dropped model's few questions can give the highest score.
    file = project.results / "report.html"
    low = f'"value":{project.value(model="low")},'
    assert low in file.read_text()
    file.write_text(file.read_text().replace(low, '"value":0.999,'))
    page.goto(file.as_uri())
    board = page.locator(".leaderboard")
    expect(board.locator("tbody tr", has_text="low")).to_contain_text("0.999")
    assert cells(board)[0][0] == "top"
    expect(board.locator("tr:has(.best) th")).to_have_text(["top"])
