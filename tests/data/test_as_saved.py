"""A file means what its author saw, or is refused with the cause."""

import gzip
import json
import random
import zipfile

import pyarrow
import pytest
from pyarrow import parquet

from evalmake.data.bad_rows import MAX_BAD_ROWS
from evalmake.data.readers.rows import read_rows
from evalmake.errors import UserError

ROW = {"question": "Why?", "answer": "So"}


@pytest.fixture
def saved(tmp_path, load):
    """Saves a file, and gives each of its samples' question and target."""

    def saved(name, content, with_rows=False, **keys):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [(sample.messages[-1]["content"], sample.target) for sample in load(name, with_rows, **keys)]

    return saved


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.yaml"])
@pytest.mark.parametrize(
    "text", [r"\frac{1}{2}", r"\boxed{5}", r"2 \times 3", r"\text{cm}", r"\theta", r"a \neq b", r"\rho", r"C:\files"]
)
def test_a_single_backslash_is_refused_and_a_doubled_one_is_read(saved, name, text):
    with pytest.raises(UserError, match=r"the backslash in \\[a-z]+ makes a control character"):
        saved(name, f'{{"question": "{text}", "answer": "a"}}')
    assert saved(name, json.dumps({"question": text, "answer": "a"})) == [(text, "a")]


def test_control_characters_that_are_meant_are_kept(saved):
    text = "Page one\fand two\nequal\teq = 1\text = 2\r\nA:\nfoo \\\nu $$\nu(t)"
    assert saved("a.jsonl", json.dumps({"question": text, "answer": "a"})) == [(text, "a")]
    assert saved("a.jsonl", r'{"question": "\u000crac", "answer": "a", "unused": 1}') == [("\frac", "a")]
    assert saved("a.jsonl", r'{"question": "q", "answer": "a", "unused": "\frac"}') == [("q", "a")]


def test_latex_that_a_program_saved_is_never_refused(saved):
    rng = random.Random(0)
    pieces = ["\\", "\\\\", "\\frac", "\\boxed", "\\times", "\\neq ", "\n", "\t", " ", '"', "$", "é"]
    texts = ["x" + "".join(rng.choices(pieces, k=8)) for _ in range(500)]
    lines = "\n".join(json.dumps({"question": text, "answer": "a"}) for text in texts)
    assert saved("a.jsonl", lines) == [(text, "a") for text in texts]


def test_a_benchmark_can_be_read_as_published_and_a_models_reply_as_it_was_written(tmp_path, saved):
    assert saved("a.jsonl", r'{"question": "\frac", "answer": "a"}', as_published=True) == [("\frac", "a")]
    assert saved("a.csv", "question,answer\nq,#N/A\n", as_published=True) == [("q", "#N/A")]
    (tmp_path / "replies.jsonl").write_text(r'{"response": "\frac"}' + "\n" + r'{"response": "\boxed{5}"}')
    with pytest.raises(UserError, match=r"^\S+, row 2: .* Write \\\\boxed\.$"):
        list(read_rows(tmp_path / "replies.jsonl"))


def test_a_shot_shows_every_right_choice_where_all_must_be_named(load, task):
    rows = [{"question": question, "answer": ["A", "C"]} for question in ("One?", "Two?")]
    sample = load(rows, choices=["x", "y", "z"], shots=1, scorer={"name": "choice", "multiple": True})[0]
    assert "Answer: A, C\n" in sample.messages[0]["content"]
    keys = {"choices": ["x", "y", "z"], "shots": 1}
    assert task(rows, **keys, scorer={"name": "choice", "multiple": True}).asked() != task(rows, **keys).asked()


@pytest.mark.parametrize("error", ["#NAME?", "#N/A", "#DIV/0!", "#WERT!", "Err:502"])
def test_a_formula_error_in_csv_is_refused_where_its_column_may_be_used(saved, error):
    with pytest.raises(UserError, match="row 3: the formula under 'question' gives"):
        saved("a.csv", f"question,answer\nq,a\n{error},b\n")
    table = f"question,answer,note\nWhat does {error} mean?,#1,{error}\n"
    assert saved("a.csv", table) == [(f"What does {error} mean?", "#1")]
    with pytest.raises(UserError, match="row 2: the formula under 'note' gives"):
        saved("a.csv", table, with_rows=True)


@pytest.mark.parametrize("header", ["Question,Answer", "Frage,Antwort", "a,q", "Problem text,Gold"])
def test_a_header_under_columns_is_never_asked(saved, header):
    keys = {"columns": ["q", "a"], "prompt": "{{ q }}", "target": "{{ a }}"}
    table = f"{header}\nWho wrote Emma?,Austen\nWhere is Lima?,Peru\n"
    with pytest.raises(UserError, match=r"row 1: .*header"):
        saved("a.csv", table, **keys)
    assert saved("a.csv", table, header=True, **keys) == [("Who wrote Emma?", "Austen"), ("Where is Lima?", "Peru")]


def test_a_first_row_under_columns_is_asked_if_it_is_like_the_others_or_said_to_be_no_header(saved):
    columns = ["question", "answer"]
    assert len(saved("a.csv", "cat,chat\ndog,chien\n", columns=columns)) == 2
    assert len(saved("a.csv", "QUESTION,Answer\ndog,chien\n", columns=columns)) == 1
    assert len(saved("a.csv", "answer,réponse\ndog,chien\n", columns=columns, header=False)) == 2


@pytest.mark.parametrize(
    ("name", "encoding", "keys"),
    [
        ("a.txt", "utf-16", {}),
        ("a.csv", "utf-16", {}),
        ("a.csv", "cp1252", {"encoding": "cp1252"}),
        ("a.csv", "utf-8-sig", {"encoding": "cp1252"}),
        ("a.txt.gz", "utf-16", {}),
    ],
)
def test_text_as_excel_saves_it_is_read(saved, name, encoding, keys):
    content = 'question\tanswer\r\n"Café, ""crème""?"\t5 €\r\n'.encode(encoding)
    content = gzip.compress(content) if name.endswith(".gz") else content
    assert saved(name, content, **keys) == [('Café, "crème"?', "5 €")]


def test_a_yaml_list_of_rows_keeps_the_spelling_of_its_values(saved):
    answers = ["no", "007", "1.10", "1_000", "+49", "3:45", "2024-03-05", "1,000", "true"]
    rows = "".join(f"- question: Café?\n  answer: {answer}\n" for answer in answers)
    assert saved("a.yaml", rows) == saved("a.yml", "rows:\n" + rows) == [("Café?", answer) for answer in answers]


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("a.csv", "question,answer\nCafé,a".encode("cp1252"), {}, "`encoding: cp1252`"),
        ("a.csv", "question,answer\nq,a", {"encoding": "windows"}, "encoding: 'windows' is not known"),
        ("a.csv", "question,answer\nq,a", {"header": True}, "only with `columns`"),
        ("a.csv", "question,answer\nq,1\nr,2\nTotal,3\n", {}, "row 4: it looks like a row of totals"),
        ("a.csv", "```csv\nquestion,answer\nq,a\n```", {}, "Markdown code block"),
        ("a.csv", gzip.compress(b"question,answer"), {}, "Add .gz to its name"),
        ("a.jsonl", "version https://git-lfs.github.com/spec/v1", {}, "Git LFS pointer"),
        ("a.jsonl", r'{"question": "\sqrt{2}"}', {}, "Write each backslash as"),
        ("a.yaml", "- question: What is issue #5 about?\n  answer: a", {}, "line 1: YAML takes the # for"),
        ("a.yaml", "- question: q\n  answer: [1,500, 1500]", {}, "line 2: the comma in 1,500 ends an item"),
        ("a.yaml", "- {question: Well, why, answer: a}", {}, "a comma ends a value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_as_it_was_meant_is_refused_with_the_cause(saved, name, content, keys, message):
    with pytest.raises(UserError) as error:
        saved(name, content, **keys)
    assert message in str(error.value)


def test_a_readme_beside_the_data_in_a_zip_is_passed_over(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("README.txt", "About")
        archive.writestr("a.jsonl", json.dumps(ROW))
    assert list(read_rows(tmp_path / "a.zip")) == [ROW]


def test_a_null_in_a_parquet_map_is_kept(tmp_path):
    fields = pyarrow.array([{"a": 1, "b": None}], pyarrow.map_(pyarrow.string(), pyarrow.int64()))
    parquet.write_table(pyarrow.table({"fields": fields}), tmp_path / "a.parquet")
    assert list(read_rows(tmp_path / "a.parquet")) == [{"fields": {"a": 1, "b": None}}]


@pytest.mark.parametrize("scored_before", [False, True])
def test_all_bad_rows_are_named_at_once_whatever_is_wrong_with_each(project, scored_before):
    project.replay("d", ["1"] * 4)
    dataset = project.dataset("d", [], path="a.csv")
    table = "question,answer\nq,1\nr,many\ns,2\nt,few\n"
    expected = ["row 3: id 1: ", "row 5: id 3: "]
    if scored_before:
        (project.folder / "a.csv").write_text(table)
        assert project.evaluate()
    else:
        (project.folder / "a.csv").write_text(table + "u,\nv,w,3\n#N/A,4\nx,\n")
        expected += ["row 6: the target is empty. The same in row 9.", "row 7: it has 3 cells", "row 8: the formula"]
    dataset["scorer"] = "number"
    with pytest.raises(UserError) as error:
        project.evaluate()
    for cause, line in zip(expected, str(error.value).splitlines(), strict=True):
        assert cause in line


def test_the_list_of_bad_rows_is_capped(saved):
    with pytest.raises(UserError, match=f"stopped after {MAX_BAD_ROWS} bad rows") as error:
        saved("a.jsonl", "".join(f"bad {number}\n" for number in range(1000)))
    assert len(str(error.value).splitlines()) == MAX_BAD_ROWS + 1


@pytest.mark.parametrize(
    "keys", [{}, {"limit": 1}, {"choices": ["So", "No"]}, {"messages": [{"role": "user", "content": "Hi"}]}]
)
def test_a_prompt_that_uses_no_column_is_refused(load, keys):
    with pytest.raises(UserError, match="the prompt uses no column"):
        load([ROW, ROW], prompt="solve problem", **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"choices": ["{{ answer }}", "No"]},
        {"system": "{{ question }}"},
        {"intro": "{{ question }}"},
        {"turns": ["{{ question }}"]},
        {"messages": [{"role": "user", "content": "{{ question }}"}]},
        {"images": "picture"},
    ],
)
def test_a_fixed_prompt_is_asked_if_the_row_enters_another_way_or_is_the_only_one(tmp_path, load, keys):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    assert len(load([ROW | {"picture": "a.png"}] * 2, prompt="Go on.", **keys)) == 2
    assert len(load([ROW], prompt="Go on.")) == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("&mut self", "'&mut' for an anchor"),
        ("&mut [T]", "'&mut' for an anchor"),
        ("&str", "'&str' for an anchor"),
        ("! done", "for a tag"),
        ("!= 3", "for a tag"),
        ("*args", "an alias"),
        ("color #fff", "takes the # for"),
        ("#fff", "takes the # for"),
        ("5 #1", "takes the # for"),
        ("print(x) # shows x", "takes the # for"),
    ],
)
def test_text_that_yaml_would_drop_is_refused_and_is_read_in_quotes(saved, answer, cause):
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        saved("a.yaml", f"- question: q\n  answer: {answer}\n")
    assert saved("a.yaml", f"- question: q\n  answer: '{answer}'  # A comment.\n") == [("q", answer)]


@pytest.mark.parametrize("padding", [",", ",,", ", "])
@pytest.mark.parametrize("row_end", ["", ","])
def test_a_value_split_into_a_column_with_no_name_is_refused(saved, padding, row_end):
    with pytest.raises(UserError, match=r"row 2: it has \d cells under 2 column names"):
        saved("a.csv", f"Question,Answer{padding}\na,1,200{row_end}\nb,2{padding}\n")
    assert saved("a.csv", f'Question,Answer{padding}\na,"1,200"{row_end}\n') == [("a", "1,200")]


def test_two_columns_may_share_a_name_if_nothing_reads_them(saved):
    table = "question,Notes,answer,Notes\nq,x,a,y\n"
    assert saved("a.csv", table) == [("q", "a")]
    with pytest.raises(UserError, match="two columns are named 'Notes'"):
        saved("a.csv", table, system="{{ notes }}")
    with pytest.raises(UserError, match="two columns are named 'Notes'"):
        saved("a.csv", table, with_rows=True)


@pytest.mark.parametrize("name", ["a.tsv", "a.txt", "a.tsv.gz"])
@pytest.mark.parametrize("question", ['"To be or not to be" is from?', '"Never closed', '"a" or "b"'])
def test_a_tsv_file_that_never_quotes_keeps_all_its_quotes(saved, name, question):
    rows = [("Quote it", '"Hi"'), *((f"q{number}", "a") for number in range(60)), (question, "Hamlet")]
    content = "".join(f"{left}\t{right}\n" for left, right in [("question", "answer"), *rows]).encode()
    assert saved(name, gzip.compress(content) if name.endswith(".gz") else content) == rows


@pytest.mark.parametrize("quoted_row", ['"two\nlines"\ta', 'q\t"two\nlines"', '"a 27"" screen"\ta', '"a\ttab"\ta'])
def test_a_tsv_file_with_both_kinds_of_quotes_is_refused(saved, quoted_row):
    with pytest.raises(UserError, match='row 3: a cell that starts with "'):
        saved("a.tsv", f'question\tanswer\n{quoted_row}\n"To be" is from?\tHamlet\n')
