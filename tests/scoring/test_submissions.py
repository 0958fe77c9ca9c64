import json
from zipfile import ZipFile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.errors import InputError
from hf_vqa.scoring.predictions import read_predictions
from hf_vqa.scoring.submissions import check_submission, write_submission


def test_each_server_gets_its_own_keys_and_id_type(tmp_path):
    path = tmp_path / "submission.json"
    assert write_submission(path, "vqa", iter([("12", "no"), (5, None)]), ["5", "12"]) == 2
    assert json.loads(path.read_text()) == [{"question_id": 12, "answer": "no"}, {"question_id": 5, "answer": ""}]
    write_submission(path, "gqa", [("0012", "café")], iter(["0012"]))
    assert json.loads(path.read_text()) == [{"questionId": "0012", "prediction": "café"}]


@given(st.dictionaries(st.text(min_size=1), st.text(), min_size=1))
def test_what_is_written_passes_the_check_and_reads_back(tmp_path_factory, answers):
    path = tmp_path_factory.getbasetemp() / "round_trip.json"
    write_submission(path, "gqa", answers.items(), answers)
    assert check_submission(path, "gqa", answers) == len(answers)
    assert read_predictions(path, answers.keys()) == answers


@pytest.mark.parametrize(
    ("kind", "ids", "expected", "cause"),
    [
        ("vqa", ["1"], ["1", "2"], "missing ids"),
        ("vqa", ["1", "2"], ["1"], "extra ids"),
        ("vqa", ["1", 1], None, "repeated ids"),
        ("vqa", ["007"], ["007"], "must be integers"),
        ("gqa", [7], ["7"], "must be strings"),
        ("gqa", [], None, "no predictions"),
        ("okvqa", ["1"], None, "Choose from vqa, gqa"),
    ],
)
def test_a_faulty_submission_leaves_the_earlier_one(tmp_path, save, kind, ids, expected, cause):
    path = save("submission.json", "earlier")
    with pytest.raises(InputError, match=cause):
        write_submission(path, kind, [(key, "yes") for key in ids], expected)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_the_check_lists_every_kind_of_fault_together(score, save):
    questions = save("q.json", {"questions": [{"question_id": key} for key in (1, 2, 3, 4)]})
    items = [*({"question_id": key, "answer": "no"} for key in (1, 1, "2", 9)), {"question_id": 4, "answer": 2}, 5]
    message = score("check", "vqa", "--questions", questions, "--predictions", save("s.json", items), fails=True)
    for fault in ("missing ids: 1 (3)", "extra ids: 1 (9)", "repeated ids: 1 (1)", "integers: 1 ('2')", "text: 1 (4)"):
        assert fault in message
    assert "item 6" in message
    assert "not a GQA questions file" in score(
        "check", "gqa", "--questions", questions, "--predictions", "-", fails=True
    )


def test_the_official_archive_means_the_whole_test_set(score, save, tmp_path):
    with ZipFile(tmp_path / "test.zip", "w") as archive:
        for split, ids in {"test-dev2015": [1], "test2015": [1, 2]}.items():
            questions = {"questions": [{"question_id": key} for key in ids]}
            archive.writestr(f"v2_OpenEnded_mscoco_{split}_questions.json", json.dumps(questions))
    check = ["check", "vqa", "--questions", tmp_path / "test.zip", "--predictions"]
    items = [{"question_id": key, "answer": "no"} for key in (1, 2)]
    assert "each of the 2 questions" in score(*check, save("s.json", items))
    assert "missing ids: 1 (2)" in score(*check, save("s.json", items[:1]), fails=True)
