import base64
import json
import random
import tracemalloc
from pathlib import Path

import jinja2
import pyarrow
import pytest
from pyarrow import parquet

from evalmake.data.samples import fingerprint, render_samples
from evalmake.data.templates import render, render_value
from evalmake.errors import UserError

ROW = {"question": "Why?", "answer": "So"}
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([ROW, ROW | {"answer": " "}], {}, "row 2: the target is empty"),
        ([ROW, ROW | {"answer": None}], {}, "row 2: the target is empty"),
        ([ROW, ROW | {"answer": float("nan")}], {}, "row 2: the target is empty"),
        ([ROW, ROW | {"answer": [""]}], {}, "row 2: the target is empty"),
        ([ROW, ROW | {"question": None}], {"prompt": "Q: {{ question }}"}, "row 2: the prompt's columns are empty"),
        ([ROW | {"question": ""}], {"choices": ["So", "No"]}, "row 1: the prompt's columns are empty"),
        ([ROW | {"answer": None}], {"target": "{{ answer | trim }}"}, "row 1: the target is empty"),
        ([ROW | {"answer": {"a": None}}], {"target": "{{ answer.a | upper ~ answer['a'] }}"}, "the target is empty"),
        ([ROW | {"question": None}], {"prompt": "Q: {{ row['question'] | trim }}"}, "the prompt's columns are empty"),
        ([ROW | {"answer": "1,234"}], {"target": "{{ answer | int }}"}, "'1,234' is not a number"),
        ([ROW], {"target": "{{ answer.strip }}"}, "'strip' is a function here"),
        ([ROW], {"prompt": "Q: {{ question.title }}"}, "'title' is a function here"),
        ([ROW | {"1": "x"}], {"target": "{{ 1 }}"}, "write {{ row['1'] }}"),
        ([ROW], {"messages": [{"role": "user", "content": [{"type": "image", "path": "a"}]}]}, "under `images`"),
        ([ROW, {"question": "Why?"}], {}, "row 2: there is no column 'answer'"),
        ([ROW], {"prompt": "{{ qestion | upper }}"}, "no column 'qestion'. Did you mean 'question'?"),
        ([ROW], {"target": "{{ [answer, other] }}"}, "no column 'other'"),
        ([ROW | {"id": 1}, ROW | {"id": "1"}], {"limit": 1}, "row 2: the id '1' is used twice"),
        ([ROW | {"ID": 1}, ROW | {"ID": ""}], {}, "row 2: the id is empty"),
        ([ROW | {"topic": ""}], {"subset": "{{ topic }}"}, "row 1: the subset is empty"),
        ([ROW], {"target": "answer"}, "`target` is a template: write {{ answer }}"),
        ([ROW], {"prompt": "Tell me: {question}"}, "`prompt` is a template: write {{ question }}"),
        ([ROW | {"A": "x", "B": "y"}], {"choices": ["A", "B"]}, "`choices` is a template: write {{ a }}"),
        ([ROW], {"prompt": "{{ the question }}"}, "Write {{ the_question }}"),
        ([ROW], {"prompt": "{{ question | nonsense }}"}, "No filter named 'nonsense'"),
        ([ROW], {"prompt": "{{ question + 1 }}"}, "row 1: the template '{{ question + 1 }}' failed: TypeError"),
        ([ROW], {"prompt": "{{ question.__class__.__mro__ }}"}, "SecurityError"),
        ([ROW], {"prompt": None}, "datasets.d.prompt is missing"),
        ([ROW], {"choice_order": "shuffle"}, "datasets.d.choices is missing"),
        ([ROW], {"tools": [{"description": "Adds"}]}, "needs a `name`"),
        ([ROW], {"messages": [{"role": "human", "content": "Hi"}]}, "a message needs a `role`"),
        ([ROW | {"chat": [{"role": "assistant", "content": "So"}]}], {"prompt": None, "messages": "chat"}, "must end"),
    ],
)
def test_a_bad_row_or_template_is_refused_with_its_place(load, rows, keys, message):
    with pytest.raises(UserError) as error:
        load(rows, **keys)
    assert message in str(error.value)


def test_plain_templates_are_filled_as_jinja_would():
    rng, row = random.Random(0), {"a": " x\n", "b": 7, "c": ["{{ b }}"]}
    pieces = ["{{ a }}", "{{b}}", "{{- c -}}", "{# no #}", "{% raw %}{{ a }}{% endraw %}", " ", "\n", "\r\n", "é", "}"]
    for _ in range(300):
        source = "".join(rng.choices(pieces, k=rng.randrange(6)))
        assert render(source, row) == jinja2.Template(source).render(row), source


def test_templates_see_the_data_and_not_python():
    row = {"order": {"items": ["<é>"]}, "note": None, "Right Answer": "a|b", "cell": '["a", "b"]'}
    assert render("{{ order.items | tojson }}[{{ note }}]{{ hint | default('none') }}", row) == '["<é>"][]none'
    assert render_value("{{ right_answer.split('|') | map('upper') }}", row) == ["A", "B"]
    assert render_value("{{ cell | fromjson }}", row) == ["a", "b"]
    assert render_value("{{ order.items | length }} item", row) == "1 item"
    assert render("{{ note is none }} {{ note | tojson }} {{ note | int(3) }} {{ '4' | int }}", row) == "True null 3 4"
    assert render("Say {{ order.items | map('upper') }}", row) == "Say ['<É>']"


def test_the_row_is_not_taken_for_a_column_or_a_cell_of_that_name(tmp_path, load):
    keys = {"prompt": "{{ row['Word?'] }}", "target": "{{ row['Rhyme?'] }}"}
    for table in "Row,Word?,Rhyme?\n1,cat,hat\n2,row,tow\n", "Word?,Rhyme?\ncat,hat\nrow,tow\n":
        (tmp_path / "a.csv").write_text(table)
        assert [sample.target for sample in load("a.csv", **keys)] == ["hat", "tow"]


def test_ids_come_from_the_column_a_template_or_the_row_number(load):
    assert [sample.id for sample in load([ROW | {"Id": "007"}, ROW | {"Id": 7}])] == ["007", 7]
    assert [sample.id for sample in load([ROW | {"id": 1, "key": 5}], id="{{ key }}")] == [5]
    assert [sample.id for sample in load([ROW, ROW])] == [0, 1]


def test_a_target_is_text_several_golds_or_json(load):
    call = {"name": "add", "arguments": {"a": 1.5, "é": None}}
    answers = [" 12 ", 0, ["a", 2, ""], call, [call]]
    targets = [sample.target for sample in load([ROW | {"answer": answer} for answer in answers])]
    assert targets[:3] == ["12", "0", ["a", "2"]]
    assert list(map(json.loads, targets[3:])) == [call, [call]]
    assert load([ROW], target=None)[0].target == ""


def test_a_row_is_carried_only_when_a_scorer_wants_it(load):
    assert (load([ROW])[0].row, load([ROW], with_rows=True)[0].row) == ({}, ROW)


def test_a_document_is_not_trimmed(load):
    [sample] = load([{"text": " a \n\n"}], prompt="{{ text }}", target=None, method="perplexity")
    assert sample.messages == [{"role": "user", "content": " a \n\n"}]


def test_a_history_is_given_in_the_config_or_in_a_column(load):
    chat = [{"role": "user", "content": "{{ 1 + 1 }}"}, {"role": "assistant", "content": "Hello"}]
    system, last = {"role": "system", "content": "Say So."}, {"role": "user", "content": "Why?"}
    [given] = load([ROW | {"chat": chat}], messages="chat", system="Say {{ answer }}.")
    assert given.messages == [system, *chat, last]
    [whole] = load([ROW], prompt=None, messages=[system, {"role": "user", "content": "{{ question }}"}])
    assert whole.messages == [system, last]
    [cut] = load([ROW | {"chat": chat}], prompt=None, messages="{{ chat[:-1] }}", target="{{ chat[-1].content }}")
    assert (cut.messages, cut.target) == (chat[:1], "Hello")


def test_turns_and_tools_come_from_columns_or_the_config(load):
    bare = {"name": "add", "parameters": {"type": "object"}}
    whole = {"type": "function", "function": bare}
    [held] = load([ROW | {"more": ["And?"], "kit": json.dumps([bare, whole]), "answer": []}], turns="more", tools="kit")
    assert (held.turns, held.tools, held.target) == (["And?"], [whole, whole], "[]")
    [given] = load([ROW], turns=["{{ answer }}?", ""], tools=[{"type": "function", **bare}])
    assert (given.turns, given.tools) == (["So?"], [whole])


def test_questions_on_one_passage_share_a_cluster(load):
    rows = [ROW | {"passage": letter * 5000} for letter in "aab"]
    first, second, third = (sample.cluster for sample in load(rows, cluster="{{ passage }}"))
    assert first == second != third
    assert len(first) < 100


def test_an_image_is_the_same_from_a_path_a_data_url_or_a_column(tmp_path, load):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.jpg").write_bytes(PNG)
    (tmp_path / "data/a.csv").write_text("question,answer,name\nWhy?,So,a\n")
    parquet.write_table(pyarrow.Table.from_pylist([ROW | {"x": {"bytes": PNG, "path": "b"}}]), tmp_path / "a.parquet")
    samples = [
        *load("data/a.csv", images=["{{ name }}.jpg"]),
        *load("a.parquet", images="x"),
        *load([ROW | {"x": [f"data:image/png;base64,{base64.b64encode(PNG).decode()}"]}], images="x"),
    ]
    for image, text in (sample.messages[0]["content"] for sample in samples):
        assert (image["type"], image["media_type"], Path(image["path"]).read_bytes()) == ("image", "image/png", PNG)
        assert image["sha256"] == samples[0].messages[0]["content"][0]["sha256"]
        assert text == {"type": "text", "text": "Why?"}


def test_a_changed_image_changes_the_fingerprint_and_a_touched_one_does_not(tmp_path, task):
    made = task([ROW | {"x": "a.png"}], images="x")
    with pytest.raises(UserError, match=r"row 1: the image .*a.png cannot be read"):
        fingerprint(made)
    fingerprints = []
    for content in PNG, PNG, PNG + b"more":
        (tmp_path / "a.png").write_bytes(content)
        fingerprints.append(fingerprint(made))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2] == fingerprint(made)


def test_a_file_that_is_no_image_is_never_sent(tmp_path, load):
    (tmp_path / "notes.png").write_text("private")
    with pytest.raises(UserError, match="is not a PNG, JPEG, GIF or WebP image"):
        load([ROW | {"x": "notes.png"}], images="x")


@pytest.mark.parametrize("keys", [{}, {"limit": 100, "shots": 2}])
def test_rows_are_streamed(task, keys):
    made = task([{"question": f"{i} " + "x" * 5000, "answer": i} for i in range(2000)], **keys)
    tracemalloc.start()
    try:
        assert sum(1 for _ in render_samples(made)) == keys.get("limit", 2000)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
