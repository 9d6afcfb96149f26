import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import random
import zipfile

import msgspec
import openpyxl
import pyarrow
import pytest
from pyarrow import feather, ipc, parquet

from evalmake.data.readers import data_file, documents
from evalmake.data.readers import delimited as delimited_module
from evalmake.data.readers.rows import read_rows
from evalmake.errors import UserError

HEADER = ["question", "answer"]
TABLE = [['Who wrote "Emma", and when?', "Austen"], ["Bond; the number", "007"], ["Café\nprice?", "1.10"]]
ROWS = [dict(zip(HEADER, cells, strict=True)) for cells in TABLE]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def delimited(table, **options):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | options).writerows(table)
    return text.getvalue()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for number, cells in enumerate(table, 1):
            for place, cell in enumerate(cells, 1):
                value, form = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.cell(number, place, value).number_format = form
    book.save(path)
    return path


def pairs(samples):
    return [[sample.messages[0]["content"], sample.target] for sample in samples]


CLEAN = delimited([HEADER, *TABLE])
AS_SAVED = {
    "clean.csv": CLEAN,
    "CAPITALS.CSV": CLEAN,
    "byte-order-mark.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "semicolons.csv": delimited([HEADER, *TABLE], delimiter=";"),
    "sep-line.csv": "sep=;\n" + delimited([HEADER, *TABLE], delimiter=";"),
    "tabs.csv": delimited([HEADER, *TABLE], delimiter="\t"),
    "tabs.tsv": delimited([HEADER, *TABLE], delimiter="\t"),
    "blank-rows.csv": delimited([[], HEADER, TABLE[0], ["", ""], [], *TABLE[1:], [" "]]),
    "title.csv": delimited([["Spring quiz"], [], HEADER, *TABLE]),
    "padded-title.csv": delimited([["Spring quiz", ""], ["", ""], HEADER, *TABLE], delimiter=";"),
    "joined.csv": delimited([HEADER, TABLE[0], HEADER, *TABLE[1:]]),
    "joined-marks.csv": "\ufeff" + CLEAN.replace("Bond;", '\ufeff"Question",Answer\nBond;'),
    "joined-marks.jsonl": "".join(f"\ufeff{line}\n" for line in LINES.splitlines()),
    "spare-delimiters.csv": delimited([HEADER, TABLE[0], *([*cells, ""] for cells in TABLE[1:])]),
    "spare-columns.csv": delimited([[*cells, "", ""] for cells in [HEADER, *TABLE]]),
    "spaced.csv": "question, answer\n" + "".join(f"{delimited([cells[:1]])[:-1]}, {cells[1]}\n" for cells in TABLE),
    "byte-order-mark.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "lines.json": LINES,
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "question": "Any", "tags": ["a"], "data": ROWS}),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, load, name):
    (tmp_path / name).write_bytes(AS_SAVED[name].encode())
    assert pairs(load(name)) == TABLE
    assert list(read_rows(tmp_path / name)) == ROWS


def test_the_columns_that_a_task_uses_find_the_header_in_any_letter_case(tmp_path, load):
    table = [
        ["Exported", "5 May", "by Ann"],
        ["", " Question", "Right Answer"],
        *([i, *c] for i, c in enumerate(TABLE)),
    ]
    (tmp_path / "a.csv").write_text(delimited(table))
    workbook(tmp_path / "a.xlsx", notes=[["Read me", "first"]], quiz=table)
    assert pairs(load("a.csv", target="{{ right_answer }}")) == TABLE
    assert pairs(load("a.xlsx", target="{{ row['Right Answer'] }}")) == TABLE


def test_any_table_survives_being_saved_and_read(tmp_path, rows_with):
    rng = random.Random(0)
    for _ in range(300):
        names = ["question", "b", "c"][: rng.randint(1, 3)]
        table = [["x" + "".join(rng.choices('a ,;\t|"\n0é', k=rng.randrange(8))) for _ in names] for _ in range(5)]
        delimiter = rng.choice(",;\t") if len(names) > 1 else ","
        (tmp_path / "a.csv").write_text(delimited([names, *table], delimiter=delimiter))
        assert [list(row.values()) for row in rows_with(tmp_path / "a.csv", "question")] == table


@pytest.mark.parametrize("packing", ["", ".gz", ".bz2", ".xz", ".zst", ".zip"])
def test_every_format_is_read_packed_or_not_and_offline(tmp_path, load, go_offline, packing):
    go_offline()
    table = pyarrow.Table.from_pylist(ROWS)
    parquet.write_table(table, tmp_path / "a.parquet")
    feather.write_feather(table, tmp_path / "a.feather")
    with ipc.new_stream(tmp_path / "a.arrow", table.schema) as stream:
        stream.write_table(table)
    workbook(tmp_path / "a.xlsx", quiz=[HEADER, *TABLE])
    for name, text in {"a.csv": CLEAN, "a.jsonl": LINES, "a.json": json.dumps(ROWS)}.items():
        (tmp_path / name).write_text(text)
    packers = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
    packers[".zst"] = lambda content: pyarrow.compress(content, "zstd", asbytes=True)
    for path in list(tmp_path.glob("a.*")):
        packed = path.with_name(path.name + packing)
        if packing == ".zip":
            with zipfile.ZipFile(packed, "w") as archive:
                archive.write(path, path.name)
                archive.writestr(f"__MACOSX/._{path.name}", "")
        else:
            packed.write_bytes(packers[packing](path.read_bytes()))
        assert pairs(load(packed)) == TABLE, packed


def test_numbers_in_json_keep_their_spelling(tmp_path, load):
    spellings = ["1.10", "1e3", "12345678901234567890123", "0.1000000000000000055511", "true", "0"]
    (tmp_path / "a.jsonl").write_text("".join(f'{{"question": "q", "answer": {text}}}\n' for text in spellings))
    assert [sample.target for sample in load("a.jsonl")] == spellings
    assert load("a.jsonl", prompt="{{ answer }} {{ answer * 2 }}")[0].messages[0]["content"] == "1.10 2.2"


def test_excel_cells_read_as_they_are_shown_but_never_rounded(tmp_path, load):
    shown = {
        "007": (7, "000"),
        "1.10": (1.1, "0.00"),
        "3.14159": (3.14159, "0.00"),
        "1234.50": (1234.5, "#,##0.00"),
        "7%": (0.07, "0%"),
        "12.50%": (0.125, "0.00%_);[Red](0.00%)"),
        "8%": (8, "0\\%"),
        "-007": (-7, "000"),
        "0.00001": 1e-5,
        "100000000000000000000": 1e20,
        "6.02e+23": (6.02e23, "0.00E+00"),
        "42": 42.0,
        "0.3": 0.1 + 0.2,
        "2024-03-05": (datetime.date(2024, 3, 5), "dd/mm/yyyy"),
        "TRUE": True,
    }
    workbook(tmp_path / "a.xlsx", quiz=[HEADER, *(["q", cell] for cell in shown.values())])
    assert [sample.target for sample in load("a.xlsx")] == list(shown)


def test_one_of_several_tables_must_be_named(tmp_path, load):
    workbook(tmp_path / "a.xlsx", train=[HEADER, ["q", "a"]], test=[HEADER, *TABLE])
    (tmp_path / "a.json").write_text(json.dumps({"train": ROWS[:1], "test": ROWS}))
    for name in "a.xlsx", "a.json":
        with pytest.raises(UserError, match=r"train, test\. Name one with `table`"):
            load(name)
        with pytest.raises(UserError, match="Did you mean 'test'"):
            load(name, table="tests")
        assert pairs(load(name, table="test")) == TABLE


def test_a_table_without_a_header_takes_its_names_from_the_config(tmp_path, load):
    (tmp_path / "a.tsv").write_text(delimited(TABLE, delimiter="\t"))
    assert pairs(load("a.tsv", columns=HEADER)) == TABLE
    assert pairs(load(workbook(tmp_path / "a.xlsx", quiz=TABLE), columns=HEADER)) == TABLE


def test_a_single_column_is_not_split_where_its_cells_share_a_sign(tmp_path, rows_with):
    (tmp_path / "a.csv").write_text("question\nSELECT 1;\nSELECT 2;\n")
    assert [row["question"] for row in rows_with(tmp_path / "a.csv", "question")] == ["SELECT 1;", "SELECT 2;"]


def test_indented_code_in_a_tsv_cell_is_one_cell(tmp_path, load):
    table = [["Write f", "def f():\n\treturn 1"]]
    (tmp_path / "a.tsv").write_text(delimited([HEADER, *table], delimiter="\t"))
    assert pairs(load("a.tsv")) == table


def test_odd_values_can_be_written_as_json(tmp_path, load):
    (tmp_path / "a.jsonl").write_text('{"question": "a\\ud83d \\ud83d\\ude00", "answer": 1.50, "x": [NaN, Infinity]}')
    columns = {"question": [b"bytes"], "answer": pyarrow.array([0.1], "float32"), "x": [float("nan")]}
    parquet.write_table(
        pyarrow.table(columns | {"blob": [b"\xff"], "day": [datetime.date(2024, 3, 5)]}), tmp_path / "a.parquet"
    )
    samples = load("a.jsonl", with_rows=True) + load("a.parquet", with_rows=True)
    assert pairs(samples) == [["a\ufffd 😀", "1.50"], ["bytes", "0.1"]]
    assert [sample["row"] for sample in json.loads(msgspec.json.encode(samples))] == [
        {"question": "a\ufffd 😀", "answer": 1.5, "x": [None, None]},
        {"question": "bytes", "answer": 0.1, "x": None, "blob": None, "day": "2024-03-05"},
    ]


def test_objects_in_parquet_do_not_gain_each_others_keys(tmp_path):
    calls = [{"calls": [{"name": "f", "arguments": {key: 1}}], "note": None} for key in "ab"]
    parquet.write_table(pyarrow.Table.from_pylist(calls), tmp_path / "a.parquet")
    assert list(read_rows(tmp_path / "a.parquet")) == calls


def test_a_map_in_parquet_is_an_object(tmp_path, load):
    options = pyarrow.array([{"A": "cat", "B": "dog"}], pyarrow.map_(pyarrow.string(), pyarrow.string()))
    parquet.write_table(pyarrow.table({"question": ["q"], "answer": ["B"], "x": options}), tmp_path / "a.parquet")
    assert load("a.parquet", choices="x")[0].choices == ["cat", "dog"]


def test_a_cell_may_be_a_megabyte_or_empty(tmp_path):
    (tmp_path / "a.csv").write_text(delimited([["id", "response"], [1, "x\n" * 500_000], [2, ""]]))
    assert [len(row["response"]) for row in read_rows(tmp_path / "a.csv")] == [1_000_000, 0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("cp1252"), "a.csv is not in UTF-8"),
        ("a.csv", b"question,answer\nq,a\n\nIs it, then,yes\n", "a.csv, row 4: it has 3 cells under 2"),
        ("a.csv", b'question,answer\nq,a\n"open,b\nq,c\n', 'row 3: a cell that starts with " must end with one'),
        ("a.csv", b"question,answer,note\nq,a,\nIs it, then,yes,\n", "row 3: it has 4 cells under 3"),
        ("a.csv", b"question,answer\nq,a\nanswer,question\nb,r\n", "row 3: it is a header with the columns in"),
        ("a.tsv", b'question\tanswer\n"Go.\ta\nNow."\tb\n', "row 2: a cell in quotes seems to hold whole rows"),
        ("a.csv", b"question,answer,answer\nq,a,b\n", "two columns are named 'answer'"),
        ("a.csv", b"question,Answer,ANSWER\nq,a,b\n", "could be the column 'Answer' or 'ANSWER'"),
        ("a.csv", b"question,answer\n", "there are no rows"),
        ("a.csv", b"", "there are no rows"),
        ("a.jsonl", LINES.encode() + b'\n{"question": "cut', "a.jsonl, row 5: it is not JSON"),
        ("a.jsonl", json.dumps(ROWS, indent=1).encode(), "name it .json"),
        ("a.jsonl", b'["q", "a"]', "row 1: expected one JSON object"),
        ("a.jsonl", b'{"a": ' + b"[" * 100_000, "too deep"),
        ("a.json", b'{"question": {"0": "q"}, "answer": {"0": "a"}}', "orient='records'"),
        ("a.json", b'{"question": ["q", "r"], "answer": ["a", "b"]}', "orient='records'"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-9], "a.jsonl.gz cannot be read"),
        ("a.parquet", b"version https://git-lfs", "a.parquet cannot be read"),
        ("a.xlsx", CLEAN.encode(), "not an Excel workbook"),
        ("a.doc", b"", "Save it as .jsonl"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, load, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError) as error:
        load(name)
    assert message in str(error.value)


def test_a_formula_error_is_not_taken_for_an_answer(tmp_path, load):
    with pytest.raises(UserError, match="row 2: the formula under 'answer' gives #REF!"):
        load(workbook(tmp_path / "a.xlsx", quiz=[HEADER, ["q", "#REF!"]]))


def test_a_formula_gives_its_saved_result_or_is_refused(tmp_path, load):
    path = workbook(tmp_path / "a.xlsx", quiz=[[*HEADER, "note"], ["p", "a"], ["q", "=1+1", '=""']])
    with pytest.raises(UserError, match="row 3: the formula under 'answer' gives no saved result"):
        load(path)

    def saved(result, *removed):
        with zipfile.ZipFile(path) as before, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as after:
            for name in before.namelist():
                content = before.read(name).replace(b"1+1</f>", b"1+1</f><v>%d</v>" % result)
                for attribute in removed:
                    content = content.replace(attribute, b"")
                after.writestr(name, content.replace(b'<c r="C3"', b'<c r="C3" t="str"'))
        return pairs(load("b.xlsx"))

    assert saved(2) == [["p", "a"], ["q", "2"]]
    assert saved(0, b'fullCalcOnLoad="1"') == [["p", "a"], ["q", "0"]]
    with pytest.raises(UserError, match="no saved result"):
        saved(0)  # As XlsxWriter leaves every formula.


def edited(path, edit):
    edit(book := openpyxl.load_workbook(path))
    book.save(path)
    return path


def test_a_hidden_row_is_neither_asked_nor_dropped_in_silence(tmp_path, load):
    path = workbook(tmp_path / "a.xlsx", quiz=[["Title"], HEADER, *TABLE, [" "]])
    for empty_or_title in 1, 6:
        edited(path, lambda book, row=empty_or_title: book["quiz"].row_dimensions.group(row, hidden=True))
    assert pairs(load(path)) == TABLE
    with pytest.raises(UserError, match="row 4: it is hidden or filtered out"):
        load(edited(path, lambda book: book["quiz"].row_dimensions.group(4, hidden=True)))


def test_a_hidden_sheet_is_read_only_by_name(tmp_path, load):
    def hide(book):
        book["old"].sheet_state = "hidden"

    old = [HEADER, ["q", "a"]]
    assert pairs(load(edited(workbook(tmp_path / "a.xlsx", old=old, new=[HEADER, *TABLE]), hide))) == TABLE
    path = edited(workbook(tmp_path / "b.xlsx", old=old, notes=[["Read", "me"]]), hide)
    with pytest.raises(UserError, match="the sheet 'old' has the columns, but is hidden"):
        load(path)
    assert pairs(load(path, table="old")) == old[1:]


def test_a_merged_cell_holds_for_each_of_its_rows_and_a_note_in_the_margin_for_none(tmp_path, load):
    table = [["passage", *HEADER], ["P", "q", 1, None, "#REF!"], [None, "r", 2], [], [None, "s", 3]]
    path = edited(workbook(tmp_path / "a.xlsx", quiz=table), lambda book: book["quiz"].merge_cells("A2:A4"))
    assert pairs(load(path, prompt="{{ passage }}{{ question }}")) == [["Pq", "1"], ["Pr", "2"], ["s", "3"]]


@pytest.mark.parametrize("target", ["{{ correct_answer }}", "{{ Correct answer? }}", "Correct answer?"])
def test_the_way_to_read_a_column_with_punctuation_is_spelt_out(load, target):
    table, advice = [{"question": "q", "Correct answer?": "a"}], "{{ row['Correct answer?'] }}"
    with pytest.raises(UserError) as error:
        load(table, target=target)
    assert advice in str(error.value)
    assert load(table, target=advice)[0].target == "a"


def test_input_past_a_limit_is_refused(tmp_path, load, monkeypatch):
    for module, limit in (data_file, "MAX_ROW"), (delimited_module, "MAX_ROW"), (documents, "MAX_JSON"):
        monkeypatch.setattr(module, limit, 1 << 20)
    row = {"question": "x\n" * 600_000, "answer": "a"}
    texts = {"a.jsonl": json.dumps(row), "a.json": json.dumps([row]), "a.csv": delimited([row, row.values()])}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(UserError, match="longer than the limit of 1 MB"):
            load(name)
