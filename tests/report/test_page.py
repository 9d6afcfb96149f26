"""The page in a real browser, with no network."""

import base64
import re
import shutil
import zlib
from contextlib import ExitStack

import pytest
import tiny_models
from playwright.sync_api import expect, sync_playwright
from provider import completion, error

from evalmake.report import excerpt

expect.set_options(timeout=60_000)  # A busy machine is no failure.

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
MARKUP = '</script><!--<script>window.ran = 1</script><img src=x onerror="window.ran = 1"> $script \u2028 &amp; 你好'


@pytest.fixture
def visit(project):
    """Runs the project and opens its page, which must neither log anything nor ask for anything."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    complaints = []

    def visit(view=""):
        project.evaluate()  # First, since Playwright keeps an event loop running in this thread.
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=chromium, args=QUIET.split())
        page, address = browser.new_page(offline=True), (project.results / "report.html").as_uri()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))
        page.goto(f"{address}#{view}")
        return page

    with ExitStack() as stack:
        yield visit
    assert not complaints


def go(page, view):
    page.locator("nav").get_by_text(view).click()
    return page.locator(f"div.{view.lower()}")


def whole_text(project):
    """All that the file holds, whether it is shown or not."""
    text = (project.results / "report.html").read_text()
    packed = re.findall(r'-data">([\w+/=]+)<', text)
    return text + "".join(zlib.decompress(base64.b64decode(each)).decode() for each in packed)


def two_models(project, provider):
    """On sums, `weak` gets 3 of 12 right and `strong` 11. Only `weak` gets the last one."""

    def script(call):
        i = int(re.search(r"\+ (\d+)", call.prompt)[1])
        if call.body["model"] == "strong":
            return completion(f"The answer is {1000 + i + (i == 11)}.", reasoning_content=f"Pondering {i}.")
        odd = {2: completion("I cannot say."), 3: completion("Let me see", "length")}
        return odd.get(i, f"The answer is {1000 + i if i in (0, 1, 11) else 7}.")

    provider.script = script
    project.api(provider, "weak", price={"input": 1000, "output": 1000})
    project.api(provider, "strong", price={"input": 9000, "output": 9000}, shards=3)
    project.sums(count=12, subset="{{ 'odd' if answer % 2 else 'even' }}")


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


def test_the_overview_ranks_sorts_and_draws(project, provider, visit):
    two_models(project, provider)
    project.config["groups"] = {"all": ["sums"]}
    page = visit()
    board, detail, subsets = page.locator("table").first, page.locator("table").nth(1), page.locator("table").nth(2)
    expect(board.locator("tbody th")).to_have_text(["strong", "weak"])
    weak = board.locator("tbody tr").last.locator("td")
    score = "0.2500.089 to 0.5321 no answer1 truncated"
    expect(weak).to_have_text([score, score, "120", "60", "0.18"])
    board.get_by_role("button", name="Cost").click()
    expect(board.locator("tbody th")).to_have_text(["weak", "strong"])
    board.get_by_role("button", name="Cost").click()
    expect(board.locator("tbody th")).to_have_text(["strong", "weak"])
    expect(board.locator(".best b")).to_have_text(["0.917", "0.917"])
    expect(detail).to_contain_text("8% truncated: raise max_tokens")
    expect(subsets.locator("tbody tr").first).to_have_text(re.compile(r"^even61\.000.*0\.167"))

    scores, costs, timeline = page.evaluate("Object.values(Chart.instances).map(c => c.data.datasets.map(d => d.data))")
    assert [point["x"] for series in scores[2:] for point in series] == pytest.approx([0.25, 0.089, 0.532], abs=1e-3)
    assert [(point["x"], point["y"]) for [point] in costs] == [
        pytest.approx((1.62, 11 / 12)),
        pytest.approx((0.18, 0.25)),
    ]
    assert [len(bars) for bars in timeline] == [2, 4]
    expect(go(page, "Provenance")).to_contain_text(re.compile(f"{project.plan.data['sums']}.*127.0.0.1.*temperature0"))

    # Charts are redrawn only some frames after a resize. The page must fit before that too, so here they never are.
    page.evaluate("Object.values(Chart.instances).forEach(chart => chart.resize = () => {})")
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for view in ("Overview", "Compare", "Samples", "Provenance"):
        expect(go(page, view).locator(".card").first).to_be_visible()
        expect(page.locator("html")).to_have_js_property("scrollWidth", 360)


def test_samples_are_filtered_searched_and_opened(project, provider, visit):
    two_models(project, provider)
    page = visit("samples")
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


def test_two_models_are_compared_either_way_round(project, provider, visit):
    two_models(project, provider)
    page = visit("compare")
    row = page.locator("tbody tr")
    expect(row).to_have_text(re.compile(r"strong is better0\.2500\.917\+0\.667\+0\.19\d to \+0\.9.*0\.021McNemar"))
    expect(page.locator(".question")).to_have_count(9)
    page.get_by_label("Model A").select_option("strong")
    expect(row).to_have_text(re.compile(r"strong is better0\.9170\.250−0\.667−0\.9\d+ to −0\.19"))
    page.get_by_role("button", name="Right only for weak: 1").click()
    left, right = page.locator(".answer").first, page.locator(".answer").nth(1)
    expect(left).to_have_text(re.compile("strong✗.*The answer is 1012"))
    expect(right).to_have_text(re.compile("weak✓.*The answer is 1011"))
    assert page.locator(".answer").evaluate_all("([left, right]) => left.offsetTop === right.offsetTop")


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


def test_rows_left_out_are_shown_beside_the_score(project, visit):
    (project.folder / "mine.py").write_text("def grade(response):\n    return True if response == 'a' else None\n")
    project.sums(count=4, scorer="mine.py:grade")
    project.replay("sums", "aabb")
    expect(visit().locator(".score small.warn").first).to_have_text("2 left out by the scorer")


@pytest.mark.xdist_group("torch")
def test_a_checkpoint_series_is_plotted_against_its_steps(project, visit):
    for step in (100, 20):
        tiny_models.save_tiny(project.folder / f"step-{step}", seed=step)
    project.models["run"] = {"local": "step-{step}"}
    project.dataset("text", [{"question": "the sun sets"}], method="perplexity", target=None)
    canvas = visit().get_by_label("against step")
    points = canvas.evaluate("canvas => Chart.getChart(canvas).data.datasets[0].data.map(({ x, y }) => [x, y])")
    assert points == [[step, project.value("text", f"run-{step}")] for step in (20, 100)]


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
