import csv
import json
import random

import pytest
from openpyxl import load_workbook
from openpyxl.styles import Font

from hf_vqa.errors import InputError
from hf_vqa.files.sheet_writing import write_records
from hf_vqa.files.sheets import SHEET_COLUMNS, Sheet, SheetChangedError

ENDINGS = [".csv", ".tsv", ".xlsx", ".jsonl"]
TEXTS = ["007", "1/2", "=1+1", "@x", "-5", "#N/A", 'a, "b"; c', "two\nlines", "café 红", "<b>&", "_x0041_", "a\x01b"]
BOX = [0.1, 0.2, 0.5, 0.75]


def written(folder, ending, answers=TEXTS):
    records = (
        {"image": f"{at}.jpg", "question": "What?", "answer": answer, "score": 0.25, "box": BOX, "boxes": [BOX]}
        for at, answer in enumerate(answers)
    )
    write_records(path := folder / f"sheet{ending}", ending, SHEET_COLUMNS, records)
    return path


@pytest.mark.parametrize("ending", ENDINGS)
def test_any_changes_are_read_back_and_touch_nothing_else(tmp_path, ending):
    sheet, rng = Sheet(written(tmp_path, ending)), random.Random(0)
    assert sheet.answer(0) == {"answer": "007", "score": 0.25, "box": BOX, "boxes": [BOX]}
    expected = [(text, "") for text in TEXTS]
    for _ in range(15):
        assert [(row["answer"], row["checked"]) for row in Sheet(sheet.path).rows] == expected
        at, text = rng.randrange(len(TEXTS)), rng.choice([*TEXTS, ""])
        sheet.change(at, answer=text, checked="x")
        expected[at] = text, "x"
    assert Sheet(sheet.path).rows == sheet.rows


def test_no_cell_is_a_formula_and_text_stays_text(tmp_path):
    for ending in (".csv", ".xlsx"):
        Sheet(written(tmp_path, ending)).change(3, answer="=2+2")
    content = (tmp_path / "sheet.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbfimage,question,answer,") and b",'=1+1," in content and b"'=2+2" in content
    answers = load_workbook(tmp_path / "sheet.xlsx").active["C"][1:5]
    assert [(cell.value, cell.data_type, cell.number_format) for cell in answers] == [
        (text, "s", "@") for text in ("007", "1/2", "=1+1", "=2+2")
    ]


def test_a_csv_that_excel_saved_keeps_its_columns_and_separator(tmp_path):
    (path := tmp_path / "s.csv").write_bytes(
        "My photos\r\nMine;Image;Question;Answer;score\r\n=A1;a.jpg;Où est le café?;là;0,5\r\n".encode("cp1252")
    )
    sheet = Sheet(path)
    assert sheet.answer(0)["score"] == 0.5
    sheet.change(0, answer="红", checked="x")
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter=";")) == [
        ["My photos"],
        ["Mine", "Image", "Question", "Answer", "score", "checked"],
        ["=A1", "a.jpg", "Où est le café?", "红", "0,5", "x"],
    ]


def test_a_workbook_keeps_its_other_sheets_formulas_and_styles(tmp_path):
    workbook = load_workbook(path := written(tmp_path, ".xlsx", ["red", "blue"]))
    answers = workbook.active
    answers.delete_cols(4)
    answers["K1"], answers["K2"], answers["C2"].font, answers["C3"] = "mine", "=1+1", Font(bold=True), "=C2"
    workbook.create_sheet("notes", 0)["A1"] = "kept"
    workbook.create_sheet("hidden", 0).sheet_state = "hidden"
    workbook.active = 1
    workbook.save(path)
    Sheet(path).change(0, answer="green", checked="x")
    with pytest.raises(InputError, match="C3 holds a formula"):
        Sheet(path).change(1, answer="green")
    workbook = load_workbook(path)
    cells = [workbook["answers"][address].value for address in ("C2", "K2", "L1", "L2")]
    assert cells == ["green", "=1+1", "checked", "x"]
    assert workbook["answers"]["C2"].font.bold and workbook["notes"]["A1"].value == "kept"


def test_an_interrupted_workbook_is_closed(tmp_path, monkeypatch):
    from openpyxl.worksheet._write_only import WriteOnlyWorksheet

    real, closed = WriteOnlyWorksheet.close, []
    monkeypatch.setattr(WriteOnlyWorksheet, "close", lambda sheet: closed.append(real(sheet)))
    with pytest.raises(ZeroDivisionError):
        written(tmp_path, ".xlsx", (1 / number for number in (1, 0)))
    assert closed


def test_json_lines_keep_their_other_keys(tmp_path):
    (path := tmp_path / "s.jsonl").write_text('{"Photo": "a.jpg", "question": "Q?", "mine": [1]}')
    Sheet(path).change(0, answer="007")
    assert json.loads(path.read_text()) == {"Photo": "a.jpg", "question": "Q?", "mine": [1], "answer": "007"}


def test_another_programs_edit_is_never_overwritten(tmp_path):
    sheet = Sheet(path := written(tmp_path, ".csv"))
    path.write_bytes(edited := path.read_bytes().replace(b"007", b"mine"))
    with pytest.raises(SheetChangedError):
        sheet.change(1, checked="x")
    assert path.read_bytes() == edited


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_failed_save_is_not_saved_with_the_next(tmp_path, ending, monkeypatch):
    sheet = Sheet(written(tmp_path, ending))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("hf_vqa.files.writing.flush_to_disk", lambda path: 1 / 0)
        sheet.change(0, answer="lost")
    sheet.change(1, checked="x")
    assert [row["answer"] for row in Sheet(sheet.path).rows] == TEXTS
