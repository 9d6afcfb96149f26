"""Makes the workbooks in this folder, each saved by LibreOffice. Run it again after changing a sheet below.

In the sheet `cells`, the column `expected` is plain text that says how the cell beside it must be read.
"""

import datetime
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

DAY = datetime.date(2024, 3, 5)
HEADER = ["question", "answer"]


def rich(before, styled, after="", **font):
    return CellRichText(*filter(None, [before, TextBlock(InlineFont(**font), styled), after]))


CELLS = [
    ("10³", rich("10", "3", vertAlign="superscript"), "General"),
    ("😀 2⁻¹ m", rich("😀 2", "-1", " m", vertAlign="superscript"), "General"),
    ("H₂O", rich("H", "2", "O", vertAlign="subscript"), "General"),
    ("1st place", rich("1", "st", " place", vertAlign="superscript"), "General"),
    ("a bold word", rich("a ", "bold", " word", b=True), "General"),
    ("Café\n  two  spaces", "Café\n  two  spaces", "General"),
    ("007", "007", "@"),
    ("3/4", 0.75, "# ?/?"),
    ("1 1/3", 4 / 3, "# ?/?"),
    ("-1/2", -0.5, "# ?/?"),
    ("7/4", 1.75, "?/?"),
    ("4/8", 0.5, "# ?/8"),
    ("3:45", datetime.time(3, 45), "h:mm"),
    ("3:45 PM", datetime.time(15, 45), "h:mm AM/PM"),
    ("03:45:10", datetime.time(3, 45, 10), "hh:mm:ss"),
    ("03:45", datetime.time(0, 3, 45), "mm:ss"),
    ("01:02.5", 62.5 / 86400, "mm:ss.0"),
    ("36:30", 36.5 / 24, "[h]:mm"),
    ("2024-03-05", DAY, "dd/mm/yyyy"),
    ("2024-03-05", DAY, "mmmm d, yyyy"),
    ("2024-03-05 14:30", datetime.datetime(2024, 3, 5, 14, 30), "m/d/yyyy h:mm"),
    ("5-Mar", DAY, "d-mmm"),
    ("March 2024", DAY, "mmmm yyyy"),
    ("Tuesday", DAY, "dddd"),
    ("02134-1234", 21341234, "00000\\-0000"),
    ("(617) 555-0100", 6175550100, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####"),
    ("555-0100", 5550100, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####"),
    ("007", 7, "000"),
    ("1.10", 1.1, "0.00"),
    ("1234.50", 1234.5, "#,##0.00"),
    ("-1234", -1234, "#,##0_);[Red](#,##0)"),
    ("$1,234.50", 1234.5, '"$"#,##0.00'),
    ("-$5.00", -5, '"$"#,##0.00'),
    ("9.99 €", 9.99, "0.00\\ [$€-1]"),
    ("5 kg", 5, '0" kg"'),
    ("2.5M", 2500000, '0.0,,"M"'),
    ("No", 0, '"Yes";"Yes";"No"'),
    ("12.5%", 0.125, "0.0%"),
    ("3.14159", 3.14159, "0.00"),
    ("3.33", "=10/3", "0.00"),
    ("0.13", "=1/8", "0.00"),
    ("33%", "=1/3", "0%"),
    ("0", "=1-1", "General"),
    ("ab", '="a"&"b"', "General"),
    ("0.3", 0.1 + 0.2, "General"),
    ("123456789012", 123456789012, "General"),
    ("TRUE", True, "General"),
]


def build():
    book = openpyxl.Workbook()
    cells = book.active
    cells.title = "cells"
    cells.append(["expected", "cell"])
    for number, (expected, value, code) in enumerate(CELLS, 2):
        cells.append([expected, value])
        cells.cell(number, 2).number_format = code

    bad = book.create_sheet("bad")
    answers = ["fine", "=1/0", "hidden", rich("x", "a+b", vertAlign="superscript"), rich("7 ", "8", strike=True), 9]
    for row in [HEADER, *(["q", answer] for answer in answers)]:
        bad.append(row)
    bad.row_dimensions[4].hidden = True
    bad["B7"].font = Font(strike=True)

    merged = book.create_sheet("merged")
    for row in [["Quiz"], [], ["passage", "word"], ["P", "a"], [None, "b"], ["Q", "c"], ["Q", "c"], [], [None, "d"]]:
        merged.append(row)
    merged.merge_cells("A1:B1")
    merged.merge_cells("A4:A5")

    old = book.create_sheet("old")
    old.append(["passage", "word"])
    old.append(["O", "z"])
    old.sheet_state = "hidden"
    return book


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "book.xlsx")
        build().save(source)
        for suffix in "xlsx", "xlsm", "xls", "ods":
            command = ["soffice", "--headless", "--convert-to", suffix, "--outdir", Path(__file__).parent, source]
            subprocess.run(command, check=True)
