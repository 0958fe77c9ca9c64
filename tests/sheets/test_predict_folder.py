import json
import os
import shutil
from pathlib import Path

import pytest

import hf_vqa
from hf_vqa.data.opening import open_dataset
from hf_vqa.data.question_lists import read_question_list
from hf_vqa.data.table import QuestionTable
from hf_vqa.errors import InputError
from hf_vqa.files.sheets import Sheet
from hf_vqa.inference import resuming, sources
from tests import tiny

PHOTOS = [" a.png", "=1+1.png", "b, é.PNG", "day 2/007.png", "day 2/late/c.png"]
QUESTIONS = ["Is there a cross?", "How many shapes are there?"]
ASK = [part for question in QUESTIONS for part in ("--question", question)]


@pytest.fixture(autouse=True)
def folder(few_drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "PHOTOS_AT_ONCE", 2)
    for name, photo in zip([*PHOTOS, ".thumbnails/a.png"], sorted(few_drawn.rglob("*.png")), strict=False):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, Path("photos", name))
    Path("photos/._a.png").write_text("not a photo")
    Path("photos/day 2/back").symlink_to("..")


@pytest.fixture
def model(tiny_model):
    return tiny_model("dag")


@pytest.fixture
def predict(model):
    return lambda out, *options, source="photos": tiny.run("predict", source, "--model", model, "--out", out, *options)


def column(path, name):
    return [row[name] for row in Sheet(Path(path)).rows]


@pytest.mark.parametrize("out", ["s.csv", "photos/s.xlsx", "photos/day 2/s.csv", "far/away/s.jsonl"])
def test_a_sheet_has_the_pipelines_answers_and_its_checked_rows_are_labels(out, predict, model):
    assert predict(out, *ASK) == predict(out, *ASK) == 0
    pairs = [(Path("photos", photo).resolve(), question) for photo in PHOTOS for question in QUESTIONS]
    sheet = Sheet(Path(out))
    assert [(Path(out).parent.joinpath(row["image"]).resolve(), row["question"]) for row in sheet.rows] == pairs
    expected = [answers[0] for answers in hf_vqa.pipeline(model)(*zip(*pairs, strict=True))]
    assert column(out, "answer") == [answer["answer"] for answer in expected]
    assert list(map(float, column(out, "score"))) == tiny.nearly([answer["score"] for answer in expected], 0.01)
    for at in range(0, len(pairs), 2):
        sheet.change(at, answer="=007", checked="x")
    rows = list(open_dataset(out, purpose="evaluate").rows("test"))
    assert [(row.photo_root / row["image"], row["answer"]) for row in rows] == [(it, "=007") for it, _ in pairs[::2]]
    edited = Path(out).read_bytes()
    assert predict(out, *ASK) == 1 and Path(out).read_bytes() == edited


def test_each_question_has_its_own_choices(predict):
    Path("q.csv").write_text("Question;Choices\nWhat is it?;007 | 1/2\nWhere?;\nWhere?;\n")
    assert predict("s.xlsx", "--questions", "q.csv", "--choices", "Here", "There") == 0
    answers = column("s.xlsx", "answer")
    assert len(answers) == 10 and set(answers[::2]) <= {"007", "1/2"} and set(answers[1::2]) <= {"Here", "There"}


def test_a_plain_list_of_questions_and_a_bad_one():
    Path("q.txt").write_text("Is\xa0it red, or blue?\r\n\r\nOù est-il?", encoding="utf-16")
    assert [row["question"] for row in read_question_list(Path("q.txt"))] == ["Is it red, or blue?", "Où est-il?"]
    Path("q.csv").write_text("question,choices\nWhy?,\n,a|b")
    with pytest.raises(InputError, match=r"q\.csv: row 3: the question"):
        read_question_list(Path("q.csv"))


def test_bad_photos_stop_the_run_or_are_counted(predict, capsys):
    Path("photos/cut.png").write_bytes(Path("photos/=1+1.png").read_bytes()[:150])
    Path("photos/empty.jpg").touch()
    assert predict("s.csv", *ASK) == 1 and not Path("s.csv").exists()
    error = capsys.readouterr().err
    assert "empty.jpg" in error and "--skip-bad-photos" in error
    assert predict("s.csv", *ASK, "--skip-bad-photos") == 0 and len(column("s.csv", "image")) == 10
    assert "Skipped 2 bad photos" in capsys.readouterr().err
    Path("q.csv").write_text("image,question\ngone.png,A?\ngone.png,B?\nphotos/cut.png,C?\nphotos/=1+1.png,D?")
    assert predict("t.csv", source="q.csv") == 1
    assert predict("t.csv", "--skip-bad-photos", source="q.csv") == 0 and column("t.csv", "question") == ["D?"]
    assert "Skipped 2 bad photos" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "answered_again"),
    [("nothing", 2), ("photo", 6), ("option", 10), ("concepts", 10), ("cut", 10)],
)
def test_an_interrupted_run_resumes_and_never_uses_stale_answers(change, answered_again, predict, monkeypatch):
    real, sizes = resuming.answer_rows, []

    def answer_or_stop(model, processor, rows, *arguments, **options):
        sizes.append(len(rows))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return real(model, processor, rows, *arguments, **options)

    monkeypatch.setattr(resuming, "KEEP_AFTER_SECONDS", 0)
    monkeypatch.setattr(resuming, "answer_rows", answer_or_stop)
    assert predict("s.csv", *ASK) == 130 and not Path("s.csv").exists()
    Path("c.json").write_text('{"color": ["teal"]}')
    options = {"option": ["--threshold", 1], "concepts": ["--concepts", "c.json"]}.get(change, [])
    if change == "photo":
        shutil.copy("photos/day 2/late/c.png", "photos/ a.png")
    for piece in Path().glob(".s.csv.*/*") if change == "cut" else ():
        os.truncate(piece, 20)
    assert predict("s.csv", *ASK, *options) == 0 and sum(sizes[3:]) == answered_again
    assert predict("whole.csv", *ASK, *options) == 0 and Path("s.csv").read_text() == Path("whole.csv").read_text()
    assert not list(Path().glob(".s.csv*"))


def test_a_table_is_read_once_and_its_ids_and_splits_reach_the_sheet(predict, monkeypatch, capsys):
    Path("q.csv").write_text("scan,question,answer,split\nphotos/=1+1.png,A?,no,test\nphotos/day 2/007.png,B?,no,")
    real, readings = QuestionTable.rows, []
    monkeypatch.setattr(QuestionTable, "rows", lambda *arguments, **options: readings.append(1) or real(*arguments))
    assert predict("out/s.jsonl", "--columns", "image=scan", source="q.csv") == 0 and len(readings) == 1
    first, _ = tiny.lines_of(Path("out/s.jsonl"))
    assert list(first)[:3] == ["image", "question", "answer"] and first["image"] == "../photos/=1+1.png"
    assert (first["question_id"], first["image_id"], first["split"]) == ("q1", "photos/=1+1.png", "test")
    capsys.readouterr()
    scoring = "--answers", "q.csv", "--columns", "image=scan", "--predictions", "out/s.jsonl", "--json"
    assert tiny.run("score", "table", *scoring) == 0 and json.loads(capsys.readouterr().out)["count"] == 2
    Sheet(Path("out/s.jsonl")).change(1, checked="x")
    shutil.copy("out/s.jsonl", "out/mailed.jsonl")
    assert predict("out/mailed.jsonl", "--columns", "image=scan", source="q.csv") == 1


@pytest.mark.parametrize(
    ("source", "out", "options", "message"),
    [
        ("photos/day 2/late", "s.csv", [], "add --question"),
        ("empty", "s.csv", ASK, "holds no photos"),
        ("gone", "s.csv", ASK, "is not a folder of photos"),
        ("photos", "s.csv", ["--question", " "], "the question is empty"),
        ("photos", "photos/=1+1.png", [*ASK, "--overwrite"], "name a .csv"),
    ],
)
def test_a_mistaken_command_says_what_to_do(source, out, options, message, predict, capsys):
    Path("empty").mkdir()
    assert predict(out, *options, source=source) == 1 and message in capsys.readouterr().err
