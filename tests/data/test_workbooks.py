"""The files in saved/ were saved by LibreOffice; saved/make.py says what they hold."""

import datetime
import random
import shutil
import tracemalloc
from fractions import Fraction
from pathlib import Path

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from evalmake.data.readers.rows import read_rows
from evalmake.data.readers.workbooks.number_formats import show_number
from evalmake.errors import UserError

SAVED = Path(__file__).parent / "saved"
HEADER = ["question", "answer"]
every_format = pytest.mark.parametrize("name", ["book.xlsx", "book.xlsm", "book.xls", "book.ods"])


def workbook(path, code="General", **sheets):
    """As a library writes one. `code` is the number format of B2."""
    book = openpyxl.Workbook()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for cells in table:
            sheet.append(cells)
        sheet["B2"].number_format = code
    book.save(path)
    return path


@every_format
def test_each_cell_is_read_as_it_is_shown(rows_with, name):
    rows = rows_with(SAVED / name, "expected", "cell")
    assert len(rows) > 40
    different = {row["expected"]: row["cell"] for row in rows if row["cell"] != row["expected"]}
    assert different == ({"3.14159": "3.14"} if name == "book.xls" else {})


@every_format
def test_all_cells_that_plain_text_cannot_show_are_refused_at_once(load, name):
    with pytest.raises(UserError) as error:
        load(SAVED / name)
    causes = [
        "row 3: the formula under 'answer' gives #DIV/0!",
        "row 4: it is hidden",
        "row 5: 'a+b' under 'answer' is a superscript",
        "row 6: '8' under 'answer' is struck out",
        "row 7: '9' under 'answer' is struck out",
    ]
    for cause, line in zip(causes, str(error.value).splitlines(), strict=True):
        assert cause in line


@every_format
def test_titles_merged_cells_equal_rows_and_hidden_sheets_mean_the_same_in_every_format(rows_with, name):
    rows = rows_with(SAVED / name, "passage", "word")
    assert [row["passage"] + row["word"] for row in rows] == ["Pa", "Pb", "Qc", "Qc", "d"]


@every_format
def test_a_workbook_under_another_name_is_read_or_named(tmp_path, rows_with, name):
    assert len(rows_with(shutil.copy(SAVED / name, tmp_path / "a.xls"), "passage", "word")) == 5
    with pytest.raises(UserError, match=r"workbook.*not text\. End its name in \.xls"):
        list(read_rows(shutil.copy(SAVED / name, tmp_path / "a.csv")))


@pytest.mark.parametrize(
    ("shown", "value", "code"),
    [
        ("10³", CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "3")), "General"),
        ("3:45", datetime.time(3, 45), "h:mm"),
        ("12:05 AM", datetime.time(0, 5), "h:mm AM/PM"),
        ("90:00", datetime.timedelta(minutes=90), "[mm]:ss"),
        ("3/4", datetime.date(2024, 3, 4), "m/d"),
        ("2024-03-04", datetime.date(2024, 3, 4), 'yyyy"年"m"月"d"日"'),
        ("2024-03-04", datetime.date(2024, 3, 4), "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy"),
        ("123-45-6789", 123456789, "000-00-0000"),
        ("ID-0042", 42, '"ID-"0000'),
        ("+5", 5, "+0;-0;0"),
        ("-5", -5, "+0;-0;0"),
        ("0", 0, "+0;-0;0"),
        ("3 down", -3, '0 "up";0 "down"'),
        ("$0.00", 0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'),
        ("20°C", 20, 'General"°C"'),
        ("5 kg", "5", '@" kg"'),
        ("5", 5, "@"),
        ("0.5", 0.5, "#.##"),
        ("0.67", 2 / 3, "0.00"),
        ("1.20e-04", 0.00012, "0.00E+00"),
    ],
)
def test_a_cell_that_a_library_wrote_is_read_as_it_is_shown(tmp_path, load, shown, value, code):
    assert load(workbook(tmp_path / "a.xlsx", code, quiz=[HEADER, ["q", value]]))[0].target == shown


@pytest.mark.parametrize("code", ["[DBNum1]General", "##0.0E+0", "[$-407]mmmm", "[$-411]ggge"])
def test_a_format_that_is_not_understood_is_refused_only_where_it_is_used(tmp_path, load, code):
    path = workbook(tmp_path / "a.xlsx", code, quiz=[HEADER, ["q", 45000]])
    with pytest.raises(UserError, match="row 2: the cell under 'answer' holds 45000 in the number format"):
        load(path)
    assert len(load(path, target=None)) == 1


def test_dates_of_a_workbook_that_counts_from_1904_are_right(tmp_path, load):
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    book.active.append(HEADER)
    book.active.append(["q", datetime.date(2024, 3, 5)])
    book.save(tmp_path / "a.xlsx")
    assert load("a.xlsx")[0].target == "2024-03-05"


def test_typed_numbers_fractions_and_times_come_back_as_they_were_typed():
    rng = random.Random(0)
    for _ in range(500):
        typed = f"{rng.uniform(-1e6, 1e6):.{rng.randrange(1, 6)}f}"
        assert float(show_number(float(typed), rng.choice(["General", "0", "0.00", "#,##0.0"]))) == float(typed)
        fraction = Fraction(rng.randrange(1, 99), rng.randrange(1, 99))
        assert sum(map(Fraction, show_number(float(fraction), "# ??/??").split())) == fraction
        hours, minutes = rng.randrange(100), rng.randrange(60)
        assert show_number(hours / 24 + minutes / 1440, "[h]:mm") == f"{hours}:{minutes:02}"


@pytest.mark.parametrize("header", [["question", "anwser"], ["Questions", "Answers"], ["question", "solution"]])
def test_a_second_sheet_with_a_misspelt_header_is_not_left_out_in_silence(tmp_path, load, header):
    path = workbook(tmp_path / "a.xlsx", one=[HEADER, ["q", "a"]], two=[header, ["r", "b"]])
    with pytest.raises(UserError, match="the sheet 'two' looks like 'one', but has no column"):
        load(path)
    assert len(load(path, table="one")) == 1


def test_a_sheet_that_explains_the_columns_is_not_taken_for_questions(tmp_path, load):
    legend = [["Column", "Meaning"], ["question", "What is asked"], ["answer", "What is right"]]
    assert len(load(workbook(tmp_path / "a.xlsx", legend=legend, quiz=[HEADER, ["q", "a"]]))) == 1


def test_the_rows_of_a_sheet_are_streamed(tmp_path):
    path = workbook(tmp_path / "a.xlsx", quiz=[HEADER, *([number, number] for number in range(4000))])
    next(read_rows(path))  # Imports the reader.
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_rows(path)) == 4000
        assert tracemalloc.get_traced_memory()[1] < 1_500_000
    finally:
        tracemalloc.stop()
