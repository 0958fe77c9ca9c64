import json
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from hf_vqa.data.photo_paths import PhotoFinder
from hf_vqa.demo.review.journal import Journal
from hf_vqa.demo.review.progress import PAGE_ROWS, Review
from hf_vqa.demo.review.teaching import Teacher
from hf_vqa.errors import InputError
from hf_vqa.files.sheet_editing import CsvEditor
from hf_vqa.files.sheet_writing import write_records
from hf_vqa.files.sheets import SHEET_COLUMNS, Sheet
from tests import tiny


def checked(sheet):
    return {Path(row["image"]).stem: row["answer"] for row in Sheet(sheet).rows if row["checked"] == "x"}


def decide(review, place, answer=""):
    card = review.cards(1)[place]
    review.decide(card.key, card.cells, answer)


def save_as_a_spreadsheet(sheet, rows):
    write_records(sheet, sheet.suffix, [*SHEET_COLUMNS, "my notes"], rows)


def test_declined_rows_come_first_then_the_least_sure_with_answers_to_pick(sheet):
    rows = Sheet(sheet).rows
    rows[0] |= {"answer": "", "best_guess": "pink", "note": "There is no cup."}
    rows[28] |= {"question": "Is it day?", "answer": "yes"}
    rows[27] |= {"question": "How many?", "answer": "2"}
    rows[26] |= {"choices": '["red", "teal"]'}
    save_as_a_spreadsheet(sheet, rows)
    review = Review(sheet)
    assert [(Path(card.image).stem, card.offers) for card in review.cards(1)[:5]] == [
        ("0", ["blue", "red", "pink"]),
        ("29", ["blue", "red"]),
        ("28", ["yes", "no"]),
        ("27", []),
        ("26", ["red", "teal"]),
    ]
    assert [len(review.cards(page)) for page in (1, 2, 3)] == [PAGE_ROWS, 30 - PAGE_ROWS, 0]


@pytest.mark.parametrize("ending", [".csv", ".xlsx", ".jsonl"])
def test_a_spreadsheets_older_copy_loses_neither_its_edits_nor_the_decisions(sheet, ending):
    rows, sheet = Sheet(sheet).rows, sheet.with_suffix(ending)
    save_as_a_spreadsheet(sheet, rows)
    review = Review(sheet)
    for place, answer in enumerate(["", "=1+1", "teal"]):
        decide(review, place, answer)
    assert checked(sheet) == {"29": "blue", "28": "=1+1", "27": "teal"}
    for number in (0, 27):
        rows[number] |= {"answer": "green", "checked": "x"}
    for follow in (review.refresh, lambda: Review(sheet)):  # the page is open, or is opened later
        save_as_a_spreadsheet(sheet, rows[:3:-1] + rows[:2])
        follow()
        assert checked(sheet) == {"29": "blue", "28": "=1+1", "27": "green", "0": "green"}
    assert "put back: 2" in review.notice


def test_a_mark_that_a_person_removes_stays_removed(sheet):
    review = Review(sheet)
    for place in range(3):
        decide(review, place)
    rows = Sheet(sheet).rows
    rows[29]["checked"], rows[27]["checked"] = "", "no"
    save_as_a_spreadsheet(sheet, rows)
    review.refresh()
    assert checked(sheet) == {"28": "red"}


def test_a_new_photo_under_an_old_name_gets_no_old_decision(sheet):
    unreviewed = sheet.read_bytes()
    decide(Review(sheet), 0, "teal")
    Image.new("RGB", (9, 9)).save(sheet.parent / "photos" / "29.png")
    sheet.write_bytes(unreviewed)
    Review(sheet)
    assert not checked(sheet)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["", "red", "teal", None])), max_size=8), st.data())
def test_any_older_copy_is_brought_up_to_date(sheet, steps, data):
    own = sheet.with_name("own.csv")
    own.write_bytes(sheet.read_bytes())
    Journal(own).path.unlink(missing_ok=True)
    review, copies = Review(own), [own.read_bytes()]
    for place, answer in steps:
        decide(review, place, answer)
        copies.append(own.read_bytes())
    rows = Sheet(own).rows
    own.write_bytes(data.draw(st.sampled_from(copies)))
    Review(own)
    assert Sheet(own).rows == rows


def test_a_row_that_changed_since_it_was_shown_is_not_decided(sheet):
    review = Review(sheet)
    changed, deleted = review.cards(1)[:2]
    rows = Sheet(sheet).rows
    save_as_a_spreadsheet(sheet, [*rows[:28], rows[29] | {"answer": "green"}])
    for card, message in [(changed, "changed elsewhere"), (deleted, "no longer in the sheet")]:
        with pytest.raises(InputError, match=message):
            review.decide(card.key, card.cells, "")
    assert not checked(sheet)


def test_decisions_wait_while_the_sheet_is_locked(sheet, monkeypatch):
    def locked(editor, path):
        raise PermissionError("in use")

    review = Review(sheet)
    with monkeypatch.context() as patch:
        patch.setattr(CsvEditor, "write", locked)
        decide(review, 0, "teal")
        decide(review, 1)
        assert review.summary()["checked"] == 2 and not checked(sheet)
        with pytest.raises(InputError, match=r"cannot be saved \(in use\)"):
            Teacher(review).teach()
    review.refresh()
    assert checked(sheet) == {"29": "teal", "28": "red"} and not review.notice


def test_the_journal_survives_a_kill_and_refuses_a_newer_format(sheet):
    path, size = Journal(sheet).path, (sheet.parent / "photos" / "29.png").stat().st_size
    first = {
        "row": "f29ed133b80534bc",
        "photo_bytes": size,
        "cells": ["teal", "x"],
        "earlier": [["blue", ""]],
        "format_version": 1,
    }
    path.write_text(json.dumps(first) + '\n{"row": "cut sh')
    decide(Review(sheet), 1)
    assert checked(sheet) == {"29": "teal", "28": "red"}
    path.write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="Upgrade hf_vqa"):
        Review(sheet)


def test_guesses_are_never_taught_and_a_failure_is_told(sheet):
    teacher = Teacher(Review(sheet), start=str(sheet.parent / "no" / "such" / "model"))
    with pytest.raises(InputError, match="check some answers first"):
        teacher.teach()
    decide(teacher.review, 0)
    teacher.teach()
    teacher.run.join()
    assert not teacher.status["is_running"] and teacher.status["lines"][0].startswith("Teaching failed")


def test_a_page_of_ten_thousand_photos_opens_only_its_own(sheet, serve_review, monkeypatch):
    rows = [
        {"image": f"photos/{at}.png", "question": "Why?", "answer": "no", "score": at / 1e4} for at in range(10_000)
    ]
    write_records(sheet, ".csv", SHEET_COLUMNS, rows[::-1])
    opened, find = set(), PhotoFinder.find
    monkeypatch.setattr(PhotoFinder, "find", lambda finder, cell: opened.add(cell) or find(finder, cell))
    server = serve_review(sheet)
    page = json.loads(server.respond("GET", ["page", "1"], b"")[1])
    decide(server.review, 0, "yes")
    assert page["rows"] == 10_000 and page["html"].count("<article") == PAGE_ROWS
    assert opened == {row["image"] for row in rows[:PAGE_ROWS]} and checked(sheet) == {"0": "yes"}


def test_only_the_secret_address_is_served_and_only_the_sheets_photos(sheet, serve_review):
    def request(path, body=None):
        connection = HTTPConnection(*server.server_address)
        connection.request("POST" if body else "GET", path, body)
        with connection.getresponse() as response:
            return response.status, response.read()

    server = serve_review(sheet)
    Image.new("RGB", (9, 9)).save(sheet.parent / "private.png")
    card, home = server.review.cards(1)[0], f"/{server.secret}"
    assert server.server_address[0] == "127.0.0.1"
    assert Image.open(BytesIO(request(f"{home}/thumbnail/{card.key}")[1])).size == (480, 320)
    for path in ("photo/private.png", "photo/../private.png", "photo/..%2Fprivate.png", "sheet.csv", "decide"):
        assert request(f"{home}/{path}")[0] in (400, 404)
    decision = json.dumps({"key": card.key, "seen": card.cells, "answer": "teal"})
    for path, body in [("/", None), (f"/wrong/photo/{card.key}", None), ("/decide", decision), ("//decide", decision)]:
        status, content = request(path, body)
        assert status == 404 and server.secret.encode() not in content
    assert request(f"{home}/decide", "{")[0] == 400 and not checked(sheet)
    assert request(f"{home}/decide", decision)[0] == 200 and checked(sheet) == {"29": "teal"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--publish", "me/space"], "this computer alone"),
        (["--host", "0.0.0.0"], "this computer alone"),
        (["--model", "a", "--model", "b"], "one --model"),
        ([], "no such sheet"),
    ],
)
def test_bad_options_stop_the_review(tmp_path, capsys, arguments, message):
    assert tiny.run("demo", "--review", tmp_path / "none.csv", *arguments) == 1
    assert message in capsys.readouterr().err
