"""The page's Samples view in a real browser, with no network."""

import re
import shutil

from playwright.sync_api import expect
from report_page import MARKUP, whole_text

from evalmake.report import excerpt


def test_samples_are_filtered_searched_and_opened(two_model_run, open_page):
    page = open_page(two_model_run, "samples")
    count = page.get_by_role("status")
    for choice, found in {"No answer": 1, "Truncated": 1, "Refused": 0, "Models disagree": 10, "Wrong": 10}.items():
        page.get_by_label("Show").select_option(label=choice)
        expect(count).to_contain_text(re.compile(f"^{found} question"))
    page.get_by_label("Model").select_option("strong")
    expect(page.locator(".asked")).to_have_text(["sums · odd · 11What is 1000 + 11?"])

    page.get_by_label("Model").select_option("")
    for words, found in {"pondering 5.": "5", "CANNOT": "2", "1000 + 7?": "7"}.items():
        page.get_by_role("searchbox").fill(words)
        expect(page.locator(".asked small")).to_have_text([re.compile(f" {found}$")])
    page.locator(".asked").click()
    page.get_by_text("Reasoning").click()
    expect(page.locator(".question pre:visible")).to_have_text(
        ["What is 1000 + 7?", "1007", "The answer is 7.", "7", "Pondering 7.", "The answer is 1007.", "1007"]
    )


def test_metadata_is_shown_as_text_and_can_be_searched(project, visit):
    project.sums(count=2)
    project.replay("sums", [{"id": 0, "response": "1"}, {"id": 1, "response": "1", "contexts": ["Refunds", MARKUP]}])
    page = visit("samples")
    page.get_by_role("searchbox").fill("refunds")
    expect(page.get_by_role("status")).to_have_text("1 question")
    page.locator(".asked").click()
    page.get_by_text("Metadata").click()
    expect(page.locator(".answer")).to_contain_text(re.compile("contextsRefunds.*<img src=x", re.DOTALL))
    assert page.evaluate("window.ran") is None


def test_a_large_run_keeps_the_telling_questions_and_says_what_it_leaves_out(project, visit, monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_QUESTIONS", 100)
    project.dataset("quiz", [{"question": f"Question {i}", "answer": "yes"} for i in range(1000)], scorer="contains")
    project.replay("quiz", ["start " + "long " * 3000 + "yes"] * 1000, "x")
    project.replay("quiz", ["no" if i % 20 == 19 else "yes" for i in range(1000)], "y")
    page = visit("samples")
    expect(page.locator(".notice")).to_contain_text("this page holds 100 of 1,000 questions")
    page.get_by_text("Show more (50 left)").click()
    expect(page.locator(".question")).to_have_count(100)
    page.get_by_label("Show").select_option("disagree")
    expect(page.get_by_role("status")).to_have_text("50 questions")
    page.locator(".asked").first.click()
    expect(page.locator(".answer pre").first).to_have_text(
        re.compile(r"^start .*5,009 characters are left.* yes$", re.S)
    )
    assert (project.results / "report.html").stat().st_size < 400_000


def test_rotations_and_likelihoods_are_shown(project, provider, visit):
    def echo(call):
        tokens = [*re.findall(r" ?\S+", call.prompt), " next"]
        return {"choices": [{"logprobs": {"tokens": tokens, "token_logprobs": [None, *(-len(t) for t in tokens[1:])]}}]}

    provider.script = echo
    project.api(provider)
    rows = [{"question": "Which?", "options": ["this one", "that"], "answer": "B"}]
    project.dataset("quiz", rows, choices="options", method="loglikelihood", choice_order="rotate")
    project.evaluate()
    shutil.rmtree(project.results / ".work")
    page = visit("samples")
    page.locator(".asked").click()
    expect(page.locator(".choices li")).to_have_text(["this one−9.000", "that−5.000"])
    page.get_by_label("Sample").select_option("1")
    expect(page.locator(".choices li")).to_have_text(["that−5.000", "this one−9.000"])


def test_long_replies_do_not_outgrow_the_page(project, monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_BYTES", 100_000)
    project.dataset("quiz", [{"question": i, "answer": "yes"} for i in range(100)], scorer="contains")
    project.replay("quiz", ["marker" + "好" * 3000] * 100)
    project.evaluate()
    assert whole_text(project).count("marker") in (11, 12)  # Of 9,000 bytes each.


def test_an_image_is_a_note(project, provider):
    (project.folder / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(30))
    project.api(provider)
    project.sums(count=1, images="{{ 'dot.png' }}")
    assert project.evaluate()
    assert "(an image)" in whole_text(project)


def test_each_agents_transcript_and_final_state_are_shown_on_its_own_side(project, visit):
    source = "class Box:\n def __init__(self, row): self._in = ''\n def put(self, thing): self._in = thing\n"
    (project.folder / "box.py").write_text(source + " def state(self): return {'holds': self._in}\n")
    project.sums(count=1, environment="box.py:Box")
    for model, thing in (("a", "apple"), ("b", "brick")):
        call = {"name": "put", "arguments": {"thing": thing}}
        project.replay("sums", [{"id": 0, "tool_calls": [call]}, {"id": 0, "turn": 1, "response": "1000"}], model)
    page = visit("samples")
    page.locator("details.question").first.evaluate("question => question.open || question.firstChild.click()")
    for side, thing in zip(page.locator("article.answer").all(), ("apple", "brick"), strict=True):
        side.get_by_text("Transcript: 2 messages").click()
        side.get_by_text("Metadata").click()
        expect(side).to_contain_text(f'put({{"thing": "{thing}"}})')
        expect(side).to_contain_text(f'"holds": "{thing}"')
