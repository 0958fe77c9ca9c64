import json

import pytest

from hf_vqa.errors import InputError
from hf_vqa.scoring.gqa_records import GqaObject, GqaSceneGraph, Mentions
from hf_vqa.scoring.grounding import grounding_score

QUESTIONS = {
    "01": {"answer": "red", "isBalanced": True, "types": {"structural": "query"}, "entailed": ["01", "02", "03"]},
    "02": {"answer": "yes", "isBalanced": True, "types": {"structural": "verify"}},
    "03": {"answer": "no", "isBalanced": False},
}
ANSWERS = {"01": "red", "02": "Yes", "03": "no"}


@pytest.fixture
def score_gqa(score, save):
    def run(*options, questions=QUESTIONS, answers=ANSWERS, fails=False):
        predictions = save("p.json", [{"questionId": key, "prediction": text} for key, text in answers.items()])
        files = ["--questions", save("q.json", questions), "--predictions", predictions]
        return score("gqa", *files, *options, fails=fails)

    return run


@pytest.mark.parametrize("name", ["gqa_real", "gqa_madeup"])
def test_golden_scores(score, shared_data, name):
    folder = shared_data / "golden" / name
    files = {"questions": "all_questions", "predictions": "predictions", "choices": "choices"}
    if name == "gqa_madeup":
        files |= {"scene-graphs": "sceneGraphs", "attentions": "attentions"}
    result = score("gqa", "--json", *(f"--{option}={folder}/val_{file}.json" for option, file in files.items()))
    for metric, expected in json.loads((folder / "expected_scores.json").read_text()).items():
        if isinstance(expected, dict):
            expected = {label: pytest.approx(part, abs=1e-9) for label, part in expected.items()}
            assert result[metric] == expected
        else:
            assert result[metric] == pytest.approx(expected, abs=1e-9), metric


def test_llava_on_testdev(score, shared_data):
    questions, predictions = (
        shared_data / "gqa" / f"testdev_{name}" for name in ("balanced_questions.json.gz", "llava_predictions.json")
    )
    result = score("gqa", "--questions", questions, "--predictions", predictions, "--json")
    assert (round(result["accuracy"], 2), result["count"]) == (62.07, 5020)
    assert set(result["unavailable"]) == {"consistency", "validity", "plausibility", "grounding"}


def test_only_balanced_questions_count_and_matching_is_exact(score_gqa):
    result = score_gqa("--json", answers={**ANSWERS, "99": "cat"})
    expected = {"accuracy": 50, "open": 100, "binary": 0, "consistency": 50, "count": 2, "ignoredPredictions": 1}
    assert {name: result[name] for name in expected} == expected


def test_a_metric_without_its_inputs_gives_the_reason(score_gqa, save):
    choices = save("choices.json", {"01": {"valid": ["red"], "plausible": []}})
    result = score_gqa("--json", "--choices", choices, answers={"01": "red", "02": "no"})
    assert {name for name, value in result.items() if value is None} == set(result["unavailable"])
    assert "unbalanced questions too, and 1 (such as 03)" in result["unavailable"]["consistency"]
    assert "1 (such as 02) have none" in result["unavailable"]["validity"]
    assert "unavailable: needs the *all* questions file" in score_gqa(questions={"01": QUESTIONS["01"]})


def test_shards_are_joined(score, save):
    shards = [save(f"q{key}.json", {key: record}) for key, record in QUESTIONS.items()]
    table = save("p.csv", "question_id,answer\n01,red\n02,yes\n03,no\n")
    assert score("gqa", "--questions", *shards, "--predictions", table, "--json")["consistency"] == 100
    assert "repeats" in score("gqa", "--questions", *shards, shards[0], "--predictions", table, fails=True)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"answers": {1: "red", 2: "yes"}}, "leading zeros"),
        ({"answers": {"77": "red"}}, "different split"),
        ({"answers": {"01": "red"}}, "missing ids: 1 (02)"),
        ({"questions": {"01": {"question": "What?", "isBalanced": True}}}, "question 01: has no answer"),
        ({"questions": {"03": QUESTIONS["03"]}}, "no balanced questions"),
        ({"questions": {"questions": []}}, "no GQA questions"),
        ({"questions": json.dumps(QUESTIONS)[:-5]}, "truncated"),
        ({"questions": json.dumps(QUESTIONS).replace('"03": {', '"02": {')}, "repeated ids: 1 (02)"),
    ],
)
def test_faults_name_their_cause(score_gqa, inputs, cause):
    assert cause in score_gqa(**inputs, fails=True)


def test_grounding_of_maps_and_boxes():
    right_half = GqaSceneGraph(200, 100, {"7": GqaObject(100, 0, 100, 100)})
    once, twice = Mentions({"1": "7"}), Mentions({"1": "7"}, {"3": "7"})
    assert grounding_score([[0, 0.25], [0.75, 0]], once, right_half) == 0.75
    assert grounding_score([[0.25, 0, 0.75, 1, 1]], twice, right_half) == 1
    assert grounding_score([[0.04] * 5] * 5, once, right_half) == pytest.approx(0.5)
    assert grounding_score([[0.5, 0, 1, 1, 0.2]] * 5, once, right_half) == pytest.approx(1)
    assert grounding_score([[1]], Mentions(), right_half) == 0
    for attention, cause in [([[100, 0, 200, 100, 1]], "not pixels"), ([[1, 0]], "neither a square")]:
        with pytest.raises(InputError, match=cause):
            grounding_score(attention, once, right_half)
