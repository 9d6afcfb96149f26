"""The page's Samples view in a real browser, with no network."""

import base64
import re
import shutil

import pytest
from playwright.sync_api import expect
from provider import completion
from report_page import MARKUP, whole_text

from evalmake.report import excerpt
from evalmake.report.previews import previews

DOT = base64.b64decode("R0lGODlhAwABAIAAAP8AAAAAACH5BAAAAAAALAAAAAADAAEAAAIChAsAOw==")
"""A GIF of 3 by 1 pixels."""
BOX = """
class Box:
    def __init__(self, row): self._in = ""
    def put(self, thing): self._in = thing; return f"{thing} is in"
    def state(self): return {"holds": self._in}
"""
INSTRUCTION = "Think about this carefully step by step and then give one number as the answer to"
WORKING = "So far we have 18.\n" * 700


def every_kind(project, provider):
    """Models `a` and `b` on one small dataset of each kind."""

    def script(call):
        model, messages = call.body["model"], call.body["messages"]
        if model == "umpire":
            first = re.search("reply of (.)", call.prompt)[1]
            return f"First is {first}.\nVerdict: [[{first.upper()}]]"
        if model == "checker":
            return "It does.\nVerdict: [[MET]]"
        if "tools" in call.body and messages[-1]["role"] == "user":
            function = {"name": "put", "arguments": f'{{"thing": "{model}-thing"}}'}
            return completion(None, "tool_calls", tool_calls=[{"id": "1", "type": "function", "function": function}])
        if "apples" in str(messages):
            return (
                f"😀 {WORKING}The answer is 18.\n\n{'A note on 18. ' * 900}"
                if model == "a"
                else WORKING + "I cannot tell."
            )
        return f"reply of {model} to {len(messages)} messages"

    provider.script = script
    for name in "ab":
        project.api(provider, name)
    project.config["judges"] = {name: {"base_url": provider.url, "model": name} for name in ("umpire", "checker")}
    (project.folder / "box.py").write_text(BOX)
    (project.folder / "dot.gif").write_bytes(DOT)
    rows = [{"question": f"{INSTRUCTION} {count} apples?", "answer": 18} for count in ("nine", "ten")]
    project.dataset("long", rows, scorer="number")
    judges = [
        {"name": "judge", "model": "umpire", "mode": "pairwise"},
        {
            "name": "judge",
            "model": "checker",
            "mode": "checklist",
            "criteria": {"kind": "Is kind", "short": "Is short"},
        },
    ]
    project.dataset("talk", [{"question": "Hello", "answer": "Hi", "more": ["Go on"]}], turns="more", scorer=judges)
    project.dataset("agent", [{"question": "Pack", "answer": "x"}], environment="box.py:Box", scorer="exact")
    call = {"name": "put", "arguments": {"thing": "a-thing"}}
    rows = [{"question": "Call", "answer": call, "tools": [{"name": "put", "parameters": {"type": "object"}}]}]
    project.dataset("call", rows, tools="tools", scorer="tool_calls")
    project.dataset("picture", [{"question": "See", "answer": "x"}], images="{{ 'dot.gif' }}", scorer="exact")


@pytest.fixture(scope="module")
def every_kind_run(shared_run):
    return shared_run(every_kind)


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
    project.dataset("quiz", [{"question": f"Question {i}", "answer": "yes"} for i in range(250)], scorer="contains")
    project.replay("quiz", ["start " + "long " * 3000 + "yes"] * 250, "x")
    project.replay("quiz", ["no" if i % 5 == 4 else "yes" for i in range(250)], "y")
    page = visit("samples")
    expect(page.locator(".notice")).to_contain_text("this page holds 100 of 250 questions")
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


@pytest.mark.parametrize("width", [1280, 390])
def test_a_reply_opens_at_the_span_that_was_taken(every_kind_run, open_page, width):
    page = open_page(every_kind_run, "samples?dataset=long", viewport={"width": width, "height": 720})
    expect(page.locator(".asked > span")).to_have_text(["nine apples?", "ten apples?"])
    page.locator(".question > summary").first.press("Enter")
    mark = page.locator("mark")
    expect(mark).to_have_text("18")
    assert mark.evaluate("mark => mark.previousSibling.data").endswith("The answer is ")
    expect(mark).to_be_in_viewport()
    expect(page.locator("html")).to_have_js_property("scrollWidth", width)


def test_a_no_answer_comes_first_and_says_why(every_kind_run, open_page):
    side = open_page(every_kind_run, "samples?show=no_answer&in=long&open=1").locator(".answer").first
    expect(side).to_contain_text(re.compile("^bno answer.*I cannot tell.*`number` looked for one number", re.S))
    assert side.locator("pre").first.evaluate("box => box.scrollHeight - box.scrollTop - box.clientHeight") < 2


def test_each_model_has_its_own_turns_and_each_verdict_is_shown_once(every_kind_run, open_page):
    page = open_page(every_kind_run, "samples?dataset=talk&open=0")
    expect(page.locator(".body > .prompt pre")).to_have_text(["Hello"])
    for side, model, rival in zip(page.locator(".answer").all(), "ab", "ba", strict=True):
        expect(side.locator(".transcript pre")).to_have_text([f"reply of {model} to 1 messages", "Go on"])
        criteria = [f"checker on {name} (+1): met. Is {name}" for name in ("kind", "short")]
        titles = [f"umpire: {model} as A, {rival} as B", *criteria]
        expect(side.locator(".reason summary")).to_have_text([f"Verdict by {title}" for title in titles])
        expect(side.locator(".reason pre").first).to_have_text(f"First is {model}.\nVerdict: [[{model.upper()}]]")
    page.get_by_label("Model").select_option("a")
    page.locator(".asked").click()
    expect(page.get_by_text("Verdict by umpire: b as A, a as B")).to_be_visible()


def test_a_judge_of_each_turn_has_one_verdict_for_each(project, provider, visit):
    words = "Fine.\n\nTurn 1: polite.\nVerdict: [[7]]"
    provider.script = lambda call: words if call.body["model"] == "j" else "Hi"
    project.api(provider)
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}
    scorer = {"name": "judge", "mode": "rating", "each_turn": True}
    project.dataset("talk", [{"question": "Hello", "answer": "Hi", "more": ["Go on"]}], turns="more", scorer=scorer)
    reasons = visit("samples?in=talk&open=0").locator(".reason")
    expect(reasons).to_have_text([f"Turn {turn}: Verdict by j{words}" for turn in (1, 2)])


def test_an_agents_transcript_reads_as_steps_with_its_final_state(every_kind_run, open_page):
    page = open_page(every_kind_run, "samples?dataset=agent&open=0")
    expect(page.locator(".answer")).to_have_count(2)
    for side, model in zip(page.locator(".answer").all(), "ab", strict=True):
        step = f'Step 1Callput({{"thing": "{model}-thing"}})Result{model}-thing is in'
        expect(side.locator(".transcript > li")).to_have_text([step])
        expect(side).to_contain_text(f'Final state{{\n  "holds": "{model}-thing"')


def test_a_tool_call_is_shown_once_beside_the_expected_one(every_kind_run, open_page):
    body = open_page(every_kind_run, "samples?dataset=call&model=b&open=0").locator(".body")
    expect(body.locator("pre")).to_have_text(["Call", 'put({"thing": "b-thing"})', 'put({"thing": "a-thing"})'])
    expect(body).not_to_contain_text("empty")


def test_an_image_is_shown_and_stored_once(every_kind_run, open_page):
    page = open_page(every_kind_run, "samples?dataset=picture&open=0")
    expect(page.get_by_alt_text("Image 1")).to_have_js_property("naturalWidth", 3)
    assert whole_text(every_kind_run).count(base64.b64encode(DOT).decode()) == 1


def test_images_beyond_the_limit_or_at_an_address_are_notes(project, provider, monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_IMAGES_BYTES", 3000)
    urls = [f"data:image/gif;base64,{base64.b64encode(DOT + bytes([i]) * 900).decode()}" for i in range(5)]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in [f"{provider.url}/cat.png", *urls]]
    rows = [{"chat": [{"role": "user", "content": [*parts, {"type": "text", "text": "See"}]}], "answer": "x"}]
    project.dataset("d", rows, prompt=None, messages="chat", scorer="exact")
    project.replay("d", ["x"])
    assert project.evaluate()
    text = whole_text(project)
    assert [url in text for url in urls] == [True, True, False, False, False]
    assert "cat.png" not in text and "left out of this page)\\n(image 1)" in text


def test_a_private_datasets_images_steps_and_reasons_stay_out_of_the_file(project, provider):
    every_kind(project, provider)
    items = [base64.b64encode(DOT).decode(), "a-thing", "apples", "reply of", "First is", "one number that is given"]
    for is_private in (True, False):
        for task in project.datasets.values():
            task["private"] = is_private
        assert project.evaluate()
        assert [item in whole_text(project) for item in items] == [not is_private] * len(items)


def test_filters_and_the_open_sample_survive_reload_and_back(two_model_run, open_page):
    page = open_page(two_model_run, "samples")
    page.get_by_label("Subset").select_option("odd")
    page.get_by_label("Model").select_option("weak")
    page.get_by_label("Show").select_option("wrong")
    page.get_by_role("searchbox").press_sequentially("is 7")
    page.locator(".question > summary").nth(1).press("Enter")
    page.reload()
    expect(page.locator(".asked small")).to_have_text([f"sums · odd · {i}" for i in (5, 7, 9)])
    expect(page.locator(".question[open] > summary")).to_contain_text("1000 + 7")
    expect(page.locator(".question[open] > summary")).to_be_focused()
    page.go_back()
    expect(page.locator(".question[open]")).to_have_count(0)
    expect(page.get_by_role("searchbox")).to_have_value("is 7")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    expect(page.get_by_role("status")).to_have_text("4 questions")


def test_the_repeat_that_matches_the_filter_opens(project, visit):
    project.sums(count=1, repeats=20)
    replies = {18: "I cannot say.", 5: "7"}
    project.replay("sums", [{"id": 0, "repeat": i, "response": replies.get(i, "1000")} for i in range(20)])
    page = visit("samples?show=no_answer&in=sums&open=0")
    chosen = page.get_by_label("Sample").locator("option:checked")
    expect(chosen).to_have_text("Repeat 19: ✗, no answer")
    page.get_by_label("Show").select_option("wrong")
    page.locator(".asked").click()
    expect(chosen).to_have_text("Repeat 6: ✗")
    page.get_by_label("Sample").select_option("2")
    page.reload()
    expect(chosen).to_have_text("Repeat 3: ✓")


def test_a_model_that_stopped_early_has_its_own_replies_and_says_what_it_was_not_asked(project, provider, visit):
    provider.script = lambda call: f"I cannot do {call.prompt}" if call.body["model"] == "low" else None
    for name in ("low", "top", "twin"):
        project.api(provider, name, shards=2)
    project.sums(count=100, until={"goal": "best"})
    page = visit("samples?model=low")
    asked = int(project.row(model="low")["n"])
    assert asked < int(project.row(model="top")["n"])
    expect(page.get_by_role("status")).to_have_text(f"{asked} questions")
    last = page.locator(".question").last
    last.locator(".asked").click()
    expect(last.locator(".answer")).to_contain_text("I cannot do " + last.locator(".asked > span").text_content())
    page.get_by_label("Model").select_option("")
    lacking = page.locator(".question", has=page.get_by_title("low: not asked")).first
    lacking.locator(".asked").click()
    expect(lacking.locator(".answer").last).to_have_text("lownot asked")


def test_the_notice_tells_datasets_that_are_cut_from_those_that_are_absent(project, provider, visit, monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_QUESTIONS", 3)
    project.api(provider)
    for name in "abcd":
        project.sums(name, count=2, private=name == "d")
    notice = visit("samples").locator(".notice summary")
    expect(notice).to_have_text("This page holds only some of the samples of 3 datasets, and no samples of 1 dataset")


def test_a_preview_starts_with_the_sentence_that_differs():
    examples = {subject: f"Questions on {subject}.\n" + "Q: An example?\nA: Yes\n" * 600 for subject in ("law", "art")}
    questions = ["Who wrote it?", "Who read it?", "Why?"]
    prompts = [f"{shots}Q: {question}" for shots in examples.values() for question in questions]
    assert previews(prompts) == questions * 2
    assert previews(["Alone. Here", "Alone. Here", ""]) == ["Alone. Here", "Alone. Here", ""]
