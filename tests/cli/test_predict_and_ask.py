import json
import shutil

import pytest

import hf_vqa
from tests import tiny

QUESTIONS = [("b.png", "How many shapes are there?"), ("a.png", "Is there a cross?"), ("b.png", "Is there a cross?")]


@pytest.fixture
def table(drawn, tmp_path):
    for name, photo in zip("ab", sorted(drawn.rglob("*.png")), strict=False):
        shutil.copy(photo, tmp_path / f"{name}.png")
    lines = ["Question_ID;Image;Question", *(f"00{at};{';'.join(row)}" for at, row in enumerate(QUESTIONS))]
    (tmp_path / "questions.csv").write_text("\n".join(lines), encoding="utf-8-sig")
    return tmp_path / "questions.csv"


@pytest.fixture
def predict(table, drawn_dag):
    return lambda out, *arguments: tiny.run("predict", table, "--model", drawn_dag, "--out", out, *arguments)


def test_predict_gives_the_pipelines_answers_in_the_tables_order(predict, drawn_dag, tmp_path):
    assert predict(tmp_path / "answers.jsonl", "--top-k", 2) == 0
    lines, vqa = tiny.lines_of(tmp_path / "answers.jsonl"), hf_vqa.pipeline(drawn_dag)
    assert [line["question_id"] for line in lines] == ["000", "001", "002"]
    for line, (photo, question) in zip(lines, QUESTIONS, strict=True):
        best, second = vqa(tmp_path / photo, question, top_k=2)
        assert (line["image_id"], line["question"], line["answer"]) == (photo, question, best["answer"])
        assert line["score"] == pytest.approx(best["score"], abs=0.01)
        assert [answer["answer"] for answer in line["runners_up"]] == [second["answer"]]


def test_predict_keeps_a_line_for_each_row_that_it_abstains_on(predict, tmp_path):
    assert predict(tmp_path / "answers.jsonl", "--threshold", 1) == 0
    lines = tiny.lines_of(tmp_path / "answers.jsonl")
    assert [line["answer"] for line in lines] == [None] * 3 and all(line["best_guess"] for line in lines)


@pytest.mark.parametrize(
    "text", ["My thesis", '{"question_id":"1","image_id":"a","question":"Why?","answer":"labelled"}\n', "[1, 2]"]
)
def test_predict_replaces_only_predictions_unasked(text, predict, tmp_path, capsys):
    out = tmp_path / "out.jsonl"
    out.write_text(text)
    assert predict(out) == 1 and "--overwrite" in capsys.readouterr().err and out.read_text() == text
    assert predict(out, "--overwrite") == predict(out, "--threshold", 1) == predict(out) == 0


@pytest.mark.parametrize("name", ["questions.csv", "."])
def test_predict_never_replaces_its_input_or_a_folder(name, predict, table, tmp_path):
    before = table.read_bytes()
    assert predict(tmp_path / name, "--overwrite") == 1 and table.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        ("image,remark\na.png,Why?", ["question"]),
        ("image,question\na.png,\nc.png,Why?", ["2 problems", "row 2", "row 3"]),
    ],
)
def test_predict_reports_a_bad_table_and_writes_nothing(text, messages, predict, table, tmp_path, capsys):
    table.write_text(text)
    assert predict(tmp_path / "out.jsonl") == 1 and not (tmp_path / "out.jsonl").exists()
    error = capsys.readouterr().err
    assert all(message in error for message in ["questions.csv", *messages])


def test_an_answer_outside_the_vocabulary_counts_as_wrong(table, drawn_dag, tmp_path, capsys):
    table.write_text("image,question,answer,split\na.png,What is it?,okapi,test\nb.png,What is it?,tapir,test")
    assert tiny.run("prepare", "table", table, "--out", tmp_path / "data") == 0
    capsys.readouterr()
    arguments = "--data", tmp_path / "data", "--split", "test", "--diagnose"
    assert tiny.run("evaluate", "--model", drawn_dag, *arguments, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["accuracy"], result["count"]) == (0, 2)
    assert tiny.run("evaluate", "--model", drawn_dag, *arguments) == 0
    assert capsys.readouterr().out.startswith("accuracy")
    assert tiny.run("train", *tiny.train_arguments(tmp_path / "data", tmp_path / "model")) == 1
    assert "has no split 'train'" in capsys.readouterr().err


def test_ask_prints_the_pipelines_answers_and_nothing_else(table, drawn_dag, tmp_path, capfd):
    arguments = "ask", tmp_path / "a.png", "Is there a cross?", "--model", drawn_dag
    expected = hf_vqa.pipeline(drawn_dag)(*arguments[1:3], top_k=3)
    capfd.readouterr()
    assert tiny.run(*arguments, "--json") == 0
    out, err = capfd.readouterr()
    assert json.loads(out) == expected and err == ""
    assert tiny.run(*arguments) == 0 and capfd.readouterr().out.startswith(expected[0]["answer"])


@pytest.mark.parametrize(
    ("photo", "question", "model", "message"),
    [
        ("c.png", "Why?", None, "c.png: no such photo"),
        ("questions.csv", "Why?", None, "cannot be read as a photo"),
        ("a.png", " ", None, "the question is empty"),
        ("a.png", "Why?", ".", "is not a model folder"),
    ],
)
def test_ask_refuses_bad_input_in_one_line(photo, question, model, message, table, drawn_dag, tmp_path, capsys):
    capsys.readouterr()
    assert tiny.run("ask", tmp_path / photo, question, "--model", model or drawn_dag) == 1
    out, err = capsys.readouterr()
    assert not out and message in err and err.count("\n") == 1


def test_predict_writes_no_json_lines_under_another_formats_name(table, drawn_dag, tmp_path, capsys):
    assert tiny.run("predict", table, "--model", drawn_dag, "--out", tmp_path / "answers.parquet") == 1
    assert "name a .csv, .xlsx or .jsonl file" in capsys.readouterr().err
