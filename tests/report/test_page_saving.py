"""Tables and charts taken out of the page: saved, copied and printed."""

import csv
import io
import re
import struct
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect
from pypdf import PdfReader
from report_page import HOSTILE_NAMES, MANY_MODELS, saved

SUBSETS = "accuracy on quiz, by subset"


def test_a_table_is_saved_whole_with_the_runs_numbers_and_text_stays_text(many_model_run, open_page):
    page = open_page(many_model_run)
    rows = list(csv.DictReader(io.StringIO(saved(page, f"CSV: {SUBSETS}").decode(), newline="")))
    names = [name.replace("\x01", r"\u0001") for name in HOSTILE_NAMES]  # As in the run's own files.
    assert [row["Subset"] for row in rows[:5]] == ["'=1+1", *names[1:]]
    by_subset = {row["Subset"]: row for row in rows}
    expected = [
        row for row in many_model_run.table("subsets.csv") if (row["dataset"], row["kind"]) == ("quiz", "subset")
    ]
    assert len(expected) == 33 * 12
    for row in expected:
        shown = [by_subset[row["subset"]][row["model"] + ending] for ending in ("", " ci_low", " ci_high")]
        assert list(map(float, shown)) == [float(row[name]) for name in ("value", "ci_low", "ci_high")]

    html = MarkdownIt("gfm-like", {"linkify": False}).render(saved(page, f"Markdown: {SUBSETS}").decode())
    lines = ElementTree.fromstring(html).findall("tbody/tr")
    assert [len(line) for line in lines] == [14] * 35
    assert [line[0].text for line in lines[:5]] == [*HOSTILE_NAMES[:3], '"@x", y z', "__proto__"]

    latex = saved(page, f"LaTeX: {SUBSETS}").decode()
    assert r"\textbackslash{}input\{x\} 100\% \$\_\&\#\textasciitilde{}\textasciicircum{} & 2 & " in latex
    assert r"a\textbar{}b {*}c{*} \textless{}b\textgreater{}d" in latex
    assert [line.count(" & ") for line in latex.splitlines() if line.endswith(r"\\")] == [13] * 36


def test_the_leaderboard_is_saved_and_pasted_as_a_table(two_model_run, open_page):
    page = open_page(two_model_run)
    best = "0.917 (0.646 to 0.985)"
    assert f"| strong | **{best}** | **{best}** | 1.62 | 120 | 60 |" in saved(page, "Markdown: Leaderboard").decode()
    assert rf"strong & \textbf{{{best}}} & " in saved(page, "LaTeX: Leaderboard").decode()
    page.locator(".leaderboard").select_text()
    page.keyboard.press("ControlOrMeta+c")
    head, strong, weak = [line.split("\t") for line in page.evaluate("navigator.clipboard.readText()").splitlines()]
    assert head[:3] == ["Model", "all (group, accuracy)", "sums (accuracy)"]
    assert strong == ["strong", best, best, "1.62", "120", "60"]
    assert weak[2] == "0.250 (0.089 to 0.532; 1 no answer; 1 truncated)"


def test_a_chart_is_saved_on_white_with_its_title_from_a_dark_phone(two_model_run, open_page):
    page = open_page(two_model_run, color_scheme="dark", viewport={"width": 390, "height": 800})
    source = saved(page, "SVG: accuracy on sums against cost")
    picture = ElementTree.fromstring(source)
    assert picture.find("{*}rect").get("fill") == "#fff"
    assert picture.get("fill") == "#1b2129"
    assert b"var(" not in source
    assert {"accuracy on sums against cost", "strong", "weak"} <= {text.text for text in picture.findall(".//{*}text")}

    png = saved(page, "PNG: accuracy on sums against cost")
    assert struct.unpack(">II", png[16:24]) == (3 * int(picture.get("width")), 3 * int(picture.get("height")))
    corner, darkest_of_title = page.evaluate(
        """async (bytes) => {
          const image = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
          const context = new OffscreenCanvas(600, 110).getContext("2d");
          context.drawImage(image, 0, 0);
          const { data } = context.getImageData(0, 0, 600, 110);
          return [[...data.slice(0, 4)], data.reduce((a, b) => Math.min(a, b))];
        }""",
        list(png),
    )
    assert corner == [255] * 4
    assert darkest_of_title < 60


def printed(page):
    """The text of the A4 sheets, without white space. None of it may lie beyond their right edge."""
    pieces = []

    def note(text, outer, inner, *_):
        if text.strip():
            assert inner[4] * outer[0] + outer[4] < 595 - 34
            pieces.append(text)

    for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages:
        sheet.extract_text(visitor_text=note)
    return re.sub(r"\s", "", "".join(pieces)).replace("ﬁ", "fi")


@pytest.mark.parametrize(("view", "width"), [("Overview", 390), ("Compare", 1280)])
def test_printing_loses_no_row_and_no_column(many_model_run, open_page, view, width):
    address = f"{view.lower()}?a={MANY_MODELS[0]}&b={MANY_MODELS[11]}&dataset=quiz"
    page = open_page(many_model_run, address, viewport={"width": width, "height": 720})
    shown = page.locator(f"div.{view.lower()}")
    expect(shown.get_by_text(re.compile("Show all 3. rows"))).to_be_visible()
    text = printed(page)
    expect(page.locator(".paper table")).to_have_count(0)
    assert all(f"topic-{i}" in text for i in range(28))
    for heading in shown.locator("thead th").all_text_contents():
        assert heading.replace(" ", "") in text
    if view == "Overview":
        rows = [row for row in many_model_run.table("subsets.csv") if row["dataset"] == "quiz"]
        intervals = [f"{float(row['ci_low']):.3f}to{float(row['ci_high']):.3f}" for row in rows]
        assert all(text.count(interval) >= intervals.count(interval) for interval in set(intervals))
    else:
        flipped = int(shown.locator("[aria-pressed=true] b").text_content())
        assert len(set(re.findall(r"Question\d+", text))) >= flipped > 20
        shown.get_by_text("Show more").press("Enter")
        expect(shown.locator(".question > summary").nth(20)).to_be_focused()
