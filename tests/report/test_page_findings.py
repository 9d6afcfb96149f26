"""The page blames the right model, opens the sample that matters, and agrees with the terminal and the files."""

from playwright.sync_api import expect
from provider import error
from report_page import go

from evalmake.report.tables import format_number

SCORERS = """
def faults(response, target):
    return {"faults": float(response != target), "accuracy": float(response == target)}

def value(response):
    return {"value": float(response)}
"""


def test_the_model_that_lacks_scores_is_named_whichever_side_it_is_on(project, provider, visit):
    def script(call):
        if call.body["model"] == "lossy" and call.prompt.endswith("+ 0?"):
            return error(400, "no")

    provider.script = script
    for name in ("lossy", "whole"):
        project.api(provider, name)
    project.sums(tolerate_failures=0.3, subset="{{ answer % 2 }}")
    page = visit("compare?a=whole&b=lossy")
    for _ in range(2):
        expect(page.locator(".differences")).to_contain_text("lossy lacks scores that whole has, on 1 of 8")
        page.get_by_label("Swap A and B").click()
    even = go(page, "Overview").get_by_role("group", name="by subset").locator("tbody tr").first
    expect(even.locator("small", has_text="questions")).to_have_count(2)
    assert sorted(even.locator("small", has_text="questions").all_inner_texts()) == ["3 questions", "4 questions"]


def test_complete_scores_without_a_sound_test_are_not_called_incomplete(project, visit):
    (project.folder / "mine.py").write_text(SCORERS + "\ndef top(value):\n    return max(value)\n")
    project.sums(count=3, scorer={"name": "mine.py:value", "aggregate": "mine.py:top"})
    project.replay("sums", "123", "a")
    project.replay("sums", "124", "b")
    page = visit("compare")
    expect(page.locator(".differences")).to_contain_text("as no sound paired test applies to these scores: sums")


def test_a_flipped_question_opens_on_the_order_of_choices_that_went_wrong(project, provider, visit):
    def script(call):
        right = "A" if call.prompt.index("yes") < call.prompt.index("never") else "B"
        return "Answer: " + (right if call.body["model"] == "sure" else "A")

    provider.script = script
    for name in ("sure", "first"):
        project.api(provider, name)
    rows = [{"question": "Is it?", "answer": "A", "options": ["yes", "never"]}]
    project.dataset("d", rows, choices="options", choice_order="rotate")
    sides = visit("compare?a=first&b=sure").locator(".flipped .answer")
    expect(sides.locator("option:checked")).to_have_text(["Repeat 1, order 2: ✗", "Repeat 1, order 2: ✓"])


def test_wrong_means_the_same_as_in_the_terminal_where_lower_is_better(project, visit):
    (project.folder / "mine.py").write_text(SCORERS)
    project.sums(count=4, start=0, scorer={"name": "mine.py:faults", "lower_is_better": ["faults"]}, primary="faults")
    project.replay("sums", "0999")
    expect(visit("samples?show=wrong").get_by_role("status")).to_have_text("3 questions")


def test_the_page_and_the_files_write_a_number_with_the_same_digits(project, visit):
    (project.folder / "mine.py").write_text(SCORERS)
    written = {4.7e-5: "0.000047", 4.7e-9: "4.7e-9", 0.8125: "0.812", 0.1875: "0.188", 12.125: "12.12", 0: "0.000"}
    project.sums(count=1, scorer="mine.py:value")
    for place, value in enumerate(written):
        project.replay("sums", [str(value)], f"m{place}")
    scores = visit().locator(".leaderboard .score b")
    expect(scores).to_have_text([written[value] for value in sorted(written, reverse=True)])
    assert {value: format_number(value) for value in written} == written


def test_a_control_character_from_the_data_reaches_no_table(project):
    rows = [{"question": "?", "answer": "1", "kind": kind} for kind in ("\x1b[31mred", "plain")]
    project.dataset("d", rows, subset="{{ kind }}")
    project.replay("d", "11")
    project.evaluate()
    text = (project.results / "subsets.csv").read_text()
    assert "\x1b" not in text and r"\u001b[31mred" in text


def test_an_address_that_names_something_unknown_says_so(two_model_run, open_page):
    page = open_page(two_model_run, "samples?model=gone")
    expect(page.locator(".unknown")).to_contain_text("“gone”")
    for address, name in {"samples?subset=": "lost", "compare?a=": "absent", "overview?dataset=": "missing"}.items():
        page.evaluate("hash => location.hash = hash", address + name)
        expect(page.locator(".unknown:visible")).to_contain_text(f"“{name}”")


def test_the_subset_filter_offers_only_subsets(two_model_run, open_page):
    page = open_page(two_model_run, "samples?dataset=sums")
    expect(page.get_by_label("Subset").locator("option")).to_have_text(["All", "even", "odd"])
    expect(page.locator(".unknown")).to_have_count(0)
