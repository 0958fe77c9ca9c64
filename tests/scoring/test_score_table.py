import json
from pathlib import Path
from random import Random

import pytest

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.scoring.comparison import PairedDifference
from tests import official_files, tiny
from tests.stored_samples import DATA

TRUTH = """question_id,image,question,answer,split
1,photos/a.jpg,What color is the circle?,red,test
2,photos/a.jpg,Is there a cross?,yes,test
3,photos/b.jpg,What color is the circle?,blue,test
4,photos/b.jpg,How many squares are there?,2,train
"""
BY_ID = "question_id,answer\n4,3\n3,Blue.\n2,yes\n1,red\n"
BY_PHOTO = """image,question,answer
b.jpg,How many squares are there?,3
b.jpg,what color is the circle,blue
a.jpg,Is there a cross?,yes
a.jpg,What color is the circle?,red
"""
GQA = tiny.ROOT.parent / "shared" / "data" / "gqa-testdev"


def lines(records):
    return "\n".join(map(json.dumps, records))


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    """Runs the command on these texts, and gives its JSON, its text or its error."""
    monkeypatch.chdir(tmp_path)

    def saved(name, text):
        if isinstance(text, Path):
            return text
        path = Path(name + (".jsonl" if text.startswith("{") else ".csv"))
        path.write_text(text)
        return path

    def run(truth, *predictions, options=("--json",), status=0):
        files = [saved(f"model{at}", text) for at, text in enumerate(predictions)]
        arguments = "--answers", saved("truth", truth), "--predictions", *files, *options
        assert tiny.run("score", "table", *arguments) == status
        out, error = capsys.readouterr()
        return error if status else json.loads(out) if "--json" in options else out

    return run


@pytest.mark.parametrize(
    "predictions",
    [
        BY_ID,
        BY_PHOTO,
        "questionId,answer,prediction\n1.0,red,red\n2.0,yes,yes\n3.0,blue,blue\n4.0,2,\n",
        lines({"question_id": at, "prompt": "Say.", "text": x} for at, x in enumerate(["red", "Yes", "blue", "3"], 1)),
        lines({"question_id": at, "text": x} for at, x in enumerate(["red", "Yes", "blue", "3"], 1)),
        # Numbered in an order of its own.
        "\n".join(f"{at or 'question_id'},{line}" for at, line in enumerate(BY_PHOTO.splitlines())),
    ],
)
def test_each_way_of_saving_answers_gives_the_same_score(score, predictions):
    result = score(TRUTH, predictions)
    assert (result["accuracy"], result["count"], result["notes"]) == (75, 4, [])


def test_what_is_left_out_is_counted(score):
    result = score(TRUTH.replace(",blue,", ",,"), BY_ID, options=["--split", "test", "--json"])
    assert [result[name] for name in ("accuracy", "count", "unlabelled", "ignored_predictions")] == [100, 2, 1, 2]
    assert len(result["notes"]) == 2


def test_other_shapes_of_true_answers(score, tmp_path):
    renamed = TRUTH.replace("answer", "label")
    assert score(renamed, BY_ID, options=["--json", "--columns", "answer=label"])["accuracy"] == 75
    header, _, bare = TRUTH.partition("\n")
    assert score(bare, BY_ID, options=["--json", "--columns", *header.split(",")])["accuracy"] == 75
    turns = [("human", "<image>\nWhat color is the circle?"), ("gpt", "red"), ("human", "Is there a cross?")]
    talk = [{"from": who, "value": text} for who, text in [*turns, ("gpt", "no")]]
    assert score(lines([{"image": "a.jpg", "conversations": talk}]), BY_PHOTO)["accuracy"] == 50
    (folder := tmp_path / "imagefolder").mkdir()
    official_files.write_photo(folder / "a.jpg", 1)
    (folder / "metadata.csv").write_text("file_name,question,answer\na.jpg,Is there a cross?,yes\n")
    assert score(folder, BY_PHOTO)["accuracy"] == 100


def test_a_reviewed_sheets_unchecked_guesses_are_not_the_truth(score):
    result = score("question_id,answer,checked\n1,'=red,x\n2,no,\n", "question_id,answer\n1,=red\n2,yes\n")
    assert (result["accuracy"], result["count"], result["unlabelled"]) == (100, 1, 1)


def test_rows_with_no_ids_are_numbered_as_predict_numbers_them(score):
    truth = 'question,answers\nWhat?,"[""cup"", ""cup""]"\nWho?,man\n'
    assert score(truth, "question_id,answer\nq2,boy\nq1,cup\n")["accuracy"] == 50


@pytest.mark.parametrize(
    ("truth", "predictions", "message"),
    [
        (TRUTH, BY_ID.replace("2,yes\n", ""), "missing ids: 1 (2)"),
        (TRUTH, "question_id,answer\n9,red\n", "No id matches"),
        (TRUTH, BY_ID + "1,pink\n", "row 6: repeats the id '1' of row 5"),
        (TRUTH, BY_PHOTO.replace("b.jpg,what", "other/b.jpg,what"), "no answer to 'What color is the circle?'"),
        (TRUTH, BY_PHOTO + "a.jpg,Is there a cross?,no\n", "rows 4 and 6 answer the same question"),
        (TRUTH, TRUTH.replace("a cross", "a cat"), "row 3: the id '2' belongs to another question"),
        (TRUTH, "question_id,guess\n1,red\n", "no column named 'answer'"),
        (TRUTH, "question_id,answer\n", "holds no predictions"),
        (TRUTH, "question_id,answer,facts\n1,red,cup on desk\n", "row 2: the facts must be a JSON list"),
        (TRUTH + "4,c.jpg,What?,cup,test\n", BY_ID, "repeated ids: 1 (4)"),
        ("question_id,answer\n1,\n", BY_ID, "has no rows with an answer"),
    ],
)
def test_files_that_do_not_fit_are_refused_with_the_cause(score, truth, predictions, message):
    assert message in score(truth, predictions, status=1)


def test_a_wide_gap_is_explained_by_its_causes(score):
    wordy = 'question_id,answer\n1,The circle is red.\n2,"Yes, there is."\n3,red or blue\n4,two\n'
    result = score(TRUTH, wordy)
    assert [result[f"{kind}accuracy"] for kind in ("", "normalised_", "lenient_")] == [0, 25, 75]
    sentence, number = result["notes"]
    assert sentence.startswith("50.00 points") and "'The circle is red.' for 'red'" in sentence
    assert number.startswith("25.00 points") and "number words: 'two' for '2'" in number
    assert sentence in score(TRUTH, wordy, options=())


def test_two_files_are_compared(score):
    second = "question_id,answer\n1,pink\n2,no\n3,blue\n4,2\n"
    [compared] = score(TRUTH, BY_ID, second)["comparisons"]
    assert [compared[name] for name in ("accuracy", "difference", "better", "worse")] == [50, -25, 1, 2]
    # One photo lost both its answers and the other gained one, but two photos say little.
    assert compared["difference_interval"] == pytest.approx([-100, 80.2], abs=0.1)
    assert [change["question_id"] for change in compared["changed"]] == ["1", "2", "4"]
    text = score(TRUTH, BY_ID, second, options=())
    assert "'3' became '2'" in text and "-25.00" in text and "includes 0" in text


def test_pairing_finds_a_small_steady_gain():
    random, paired = Random(0), PairedDifference()
    for at in range(1000):
        first = random.random() < 0.5
        paired.add({"image_id": at}, ("a", "b"), (first, first or random.random() < 0.04))
    low, high = paired.result()["difference_interval"]
    assert 0 < low < paired.result()["difference"] < high < 4  # each model's own interval is 6 points wide


def test_triplets_are_scored_with_relations_matched_as_in_a_facts_file(score):
    reason = [
        {"e1_label": "man", "r": "wearing", "e2_label": "rain_coat"},
        {"e1_label": "rain coat", "r": "warm#f", "e2_label": "shirt", "KB": "webchild"},
    ]
    truth = lines([{"question_id": 1, "answer": "shirt", "qtype": 5, "KB": 1, "reason": reason}])
    facts = [["man", "wears", "rain coat"], ["rain coat", "is warmer than", "shirt"], ["man", "/r/IsA", "person"]]
    result = score(truth, lines([{"question_id": "1", "answer": "shirt", "facts": facts}]))
    assert result["triplets"] == pytest.approx({"precision": 200 / 3, "recall": 100, "f1": 80, "count": 1})
    assert list(result["by_qtype_and_knowledge"]) == ["5, knowledge"]
    assert "triplets" not in score(truth, "question_id,answer\n1,shirt\n")


def test_a_prepared_dataset_is_scored_on_its_test_split(score):
    first, *others = PreparedDataset.open(DATA).rows("test", ["question_id", "image_id", "question", "answer"])
    predictions = lines([first | {"answer": None}, *others])
    assert score(DATA, predictions)["accuracy"] == pytest.approx(100 * len(others) / (len(others) + 1))
    assert "No id matches" in score(DATA, predictions, options=["--split", "train"], status=1)


@pytest.mark.skipif(not GQA.is_dir(), reason="needs GQA's test-dev questions")
def test_llava_has_its_published_score(score):
    assert round(score(GQA / "questions.csv", GQA / "llava-1.5-13b.csv")["accuracy"], 2) == 63.34


def test_the_official_scorers_read_llavas_files_and_explain_a_gap(tmp_path, capsys):
    predictions = tmp_path / "answers.jsonl"
    predictions.write_text(lines([{"question_id": 1, "prompt": "What?", "text": "Cup", "answer": "cup"}]))
    questions = official_files.write_json(tmp_path / "q.json", {"1": official_files.gqa_question(1, "What?", "cup")})
    untyped = official_files.write_json(tmp_path / "a.json", [{"question_id": 1, "answers": [{"answer": "cup"}] * 10}])
    for task in (["gqa", "--questions", questions], ["vqa", "--annotations", untyped]):
        assert tiny.run("score", *task, "--predictions", predictions) == 0
        out = capsys.readouterr().out
        assert "100.00 points are lost" in out and "'Cup' for 'cup'" in out and "per answer type" not in out
