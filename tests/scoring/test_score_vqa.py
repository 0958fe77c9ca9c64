import gzip
import json
import subprocess
import sys
from zipfile import ZipFile

import pytest

ANSWERS = {1: ["yes"] * 10, 2: ["2"] * 3 + ["3"] * 7, 3: ["007"] * 10, 4: ["none"] * 2 + ["red"] * 8}
PREDICTIONS = [{"question_id": key, "answer": text} for key, text in {1: "Yes", 2: "two", 3: "007", 4: "None"}.items()]


def annotation(key, answers, answer_type="other", question_type="what"):
    types = {"answer_type": answer_type, "question_type": question_type}
    return {"question_id": key, "image_id": key // 2, "answers": [{"answer": text} for text in answers], **types}


ANNOTATIONS = [annotation(key, answers) for key, answers in ANSWERS.items()]


@pytest.fixture
def score_vqa(score, save):
    def run(*options, annotations=None, predictions=None, fails=False):
        annotations = annotations or save("annotations.json", {"annotations": ANNOTATIONS})
        predictions = predictions or save("predictions.json", PREDICTIONS)
        return score("vqa", "--annotations", annotations, "--predictions", predictions, *options, fails=fails)

    return run


def test_golden_totals(score_vqa, save, golden_vqa, shared_data):
    cases = list(enumerate(golden_vqa))
    records = [annotation(key, case["references"], case["answer_type"], case["question_type"]) for key, case in cases]
    answers = [{"question_id": key, "answer": case["prediction"]} for key, case in reversed(cases)]
    result = score_vqa("--json", annotations=save("a.json", records), predictions=save("p.json", answers))
    official = json.loads((shared_data / "golden" / "vqa_accuracy_totals.json").read_text())["official"]
    assert {name: result[name] for name in official} == official


def test_the_normalised_score_stands_beside_the_official_one(score_vqa):
    result = score_vqa("--json", "--per-question")
    assert (result["overall"], result["normalised"]) == (62.5, 87.5)
    assert result["perQuestion"] == {"1": 0, "2": 90, "3": 100, "4": 60}
    assert result["interval"][0] < 62.5 < result["interval"][1]
    first, second, *_ = score_vqa().splitlines()
    assert "official" in first and "62.50" in first and "normalised" in second and "87.50" in second


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", "\n".join(json.dumps({**item, "question_id": str(item["question_id"])}) for item in PREDICTIONS)),
        ("p.json.gz", gzip.compress(json.dumps(PREDICTIONS).encode())),
        ("p.json", "\ufeff" + json.dumps(PREDICTIONS)),
        ("p.json", {"results": PREDICTIONS}),
        ("p.csv", "\ufeffMy run;\r\n\r\nQuestion ID;Answer\r\n1;Yes\r\n2;2\r\n;\r\n3;007\r\n4;None\r\n"),
        ("p.csv", ",question_id,answer\n0,1.0,Yes\n1,2.0,2\n2,3.0,007\n3,4.0,None\n"),
        ("p.tsv", "question_id\tanswer\tprediction\n1\tyes\tYes\n2\t3\t2\n3\t007\t007\n4\tred\tNone\n"),
    ],
    ids=["json lines", "gzip", "byte-order mark", "wrapped", "spreadsheet", "pandas", "beside the true answer"],
)
def test_predictions_as_people_save_them(score_vqa, save, name, content):
    assert score_vqa("--json", predictions=save(name, content))["overall"] == 62.5


def test_a_null_answer_is_wrong_and_counted(score_vqa, save):
    result = score_vqa("--json", predictions=save("p.json", [{"question_id": key, "answer": None} for key in ANSWERS]))
    assert (result["overall"], result["count"]) == (0, 4)


def test_zipped_annotations(score_vqa, tmp_path):
    archive = tmp_path / "download.zip"
    with ZipFile(archive, "w") as opened:
        opened.writestr("readme.txt", "")
        opened.writestr("vqa/val_annotations.json", json.dumps(ANNOTATIONS))
    assert score_vqa("--json", annotations=archive)["overall"] == 62.5
    with ZipFile(archive, "a") as opened:
        opened.writestr("vqa/train_annotations.json", "[]")
    assert "2 files that could be meant" in score_vqa(annotations=archive, fails=True)
    assert score_vqa("--json", annotations=archive / "val_annotations.json")["overall"] == 62.5


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("predictions", PREDICTIONS[:3], "missing ids: 1 (4)"),
        ("predictions", [*PREDICTIONS, {"question_id": 9, "answer": ""}], "extra ids: 1 (9)"),
        ("predictions", PREDICTIONS + PREDICTIONS[:1], "repeated ids: 1 (1)"),
        ("predictions", [{"question_id": 9, "answer": "no"}], "different split"),
        ("predictions", json.dumps(PREDICTIONS)[:-9], "truncated"),
        ("predictions", [{"question_id": 1, "guess": "yes"}], "'answer' or 'prediction'"),
        ("predictions", [{"question_id": 1, "answer": ["yes"]}], "row 1: has several values"),
        ("predictions", json.dumps(PREDICTIONS).encode("utf-16"), "UTF-8"),
        ("predictions", "[]", "empty"),
        ("annotations", json.dumps(ANNOTATIONS)[:-9], "truncated"),
        ("annotations", ANNOTATIONS * 2, "repeated ids: 4"),
        ("annotations", {"questions": []}, "not the questions file"),
        ("annotations", [annotation(1, [])], "$[0].answers"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_faults_name_their_file_and_cause(score_vqa, save, option, content, cause):
    message = score_vqa(**{option: save("faulty.json", content)}, fails=True)
    assert "faulty.json" in message and cause in message


def test_scoring_imports_nothing_heavy():
    code = "import sys, hf_vqa.scoring.official_scores, hf_vqa.scoring.summary, hf_vqa.cli.score; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "transformers", "datasets", "evaluate", "pyarrow"}.intersection(loaded)
