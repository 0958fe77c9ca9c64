import json
import pickle

import numpy as np
import pytest

from hf_vqa.errors import InputError
from hf_vqa.scoring.calibration import Calibration
from hf_vqa.scoring.intervals import accuracy_interval
from hf_vqa.scoring.summary import IMAGE_BLOCKS, Summary, row_score, row_scores
from hf_vqa.scoring.triplets import triplet_scores

RIDES, IS_A = ["man", "rides", "horse"], ["horse", "IsA", "animal"]


def summarise(pairs):
    summary = Summary()
    for row, prediction in pairs:
        summary.add(row, prediction)
    return json.loads(json.dumps(summary.result()))


@pytest.mark.parametrize(
    ("references", "answer", "expected"),
    [
        (["Yes"], "yes", (1, 1, 1)),
        (["Yes"] * 10, "yes", (1, 1, 1)),
        (["yes"] * 10, "Yes", (0, 1, 1)),
        (["two"] * 3 + ["3"] * 7, "2", (0.9, 0.9, 0.9)),
        (["two"], "2", (0, 1, 1)),
        (["the dogs"], "dog", (0, 0, 1)),
        (["bed, lamp"], "bed", (0, 0, 0)),
        (["bed, lamp"], "bed,lamp", (1, 1, 1)),
        (["a"] * 5 + ["b"] * 5, "", (0, 0, 0)),
        (["none"], None, (0, 0, 0)),
    ],
)
def test_row_scores(references, answer, expected):
    assert row_scores({"answers": references}, answer) == expected
    assert row_score({"answers": references}, answer) == expected[0]


def test_real_references_get_the_official_score(golden_vqa):
    cases = [case for case in golden_vqa if case["source"] == "vqa-v2-train" and case["prediction"].strip()]
    scores = [row_score({"answers": case["references"]}, case["prediction"]) for case in cases]
    assert scores == pytest.approx([case["accuracy"] for case in cases])


def test_totals_and_breakdowns():
    known = {"answer": "horse", "answer_type": "other", "qtype": 3, "uses_knowledge": True, "facts": [RIDES, IS_A]}
    seen = {"answer": "yes", "answer_type": "yes/no", "qtype": 0, "uses_knowledge": False, "facts": [RIDES]}
    result = summarise(
        [
            (known, {"answer": "horse", "score": 0.9, "facts": [RIDES]}),
            (known, {"answer": "horses", "score": 0.9, "facts": [IS_A, RIDES]}),
            (seen, {"answer": None, "score": 0.0}),
            (seen | {"group": "yes/no"}, {"answer": "no", "score": 0.2, "group": "yes/no", "facts": []}),
        ]
    )
    assert (result["accuracy"], result["lenient_accuracy"], result["count"]) == (25, 50, 4)
    assert result["calibration_error"] == pytest.approx(25)
    assert result["group_accuracy"] == 100
    assert result["triplets"] == pytest.approx({"precision": 50, "recall": 37.5, "f1": 125 / 3, "count": 4})
    assert result["by_answer_type"]["other"]["accuracy"] == 50
    assert result["by_knowledge"]["knowledge"]["triplets"]["recall"] == 75
    assert list(result["by_qtype_and_knowledge"]) == ["0, no knowledge", "3, knowledge"]
    assert "by_question_type" not in result


def test_figures_without_inputs_are_left_out():
    result = summarise([({"answer": "a", "facts": [RIDES]}, {"answer": "a"})])
    assert set(result) == {"accuracy", "normalised_accuracy", "lenient_accuracy", "interval", "count"}


def test_rows_that_cannot_be_scored_are_refused():
    with pytest.raises(InputError, match="no rows"):
        Summary().result()
    with pytest.raises(InputError, match="question 7 has no reference"):
        Summary().add({"question_id": "7", "answer": None, "answers": []}, {"answer": "a"})
    with pytest.raises(InputError, match="from 0 to 1"):
        Calibration().add(float("nan"), 1)


def test_the_summary_stops_growing_and_its_interval_stays_close():
    images = np.arange(20 * IMAGE_BLOCKS).repeat(2)
    right = (np.random.default_rng(0).random(images.max() + 1) < 0.5)[images]
    summary, sizes = Summary(), []
    for half in np.split(np.arange(len(images)), 2):
        for image, is_right in zip(images[half].tolist(), right[half].tolist(), strict=True):
            summary.add({"image_id": str(image), "answer": "a"}, {"answer": "a" if is_right else "b"})
        sizes.append(len(pickle.dumps(summary)))
    assert sizes[1] < 1.05 * sizes[0]
    width = np.diff(summary.result()["interval"]) / 100
    assert width == pytest.approx(np.diff(accuracy_interval(right, images)), rel=0.15)


def test_intervals_match_a_plain_bootstrap_of_images():
    rng = np.random.default_rng(1)
    sizes = rng.integers(1, 12, 300)
    images = np.arange(300).repeat(sizes)
    scores = (rng.random(len(images)) < rng.beta(0.3, 0.3, 300)[images]).astype(float)
    drawn = rng.integers(0, 300, (4000, 300))
    plain = np.quantile(np.bincount(images, scores)[drawn].sum(1) / sizes[drawn].sum(1), [0.025, 0.975])
    interval = accuracy_interval(scores, [f"photo {image}" for image in images])
    assert interval == pytest.approx(plain, abs=0.007)
    assert interval == accuracy_interval(scores[::-1], images[::-1])
    assert np.diff(interval) > 1.5 * np.diff(accuracy_interval(scores))


def test_a_few_right_answers_do_not_claim_certainty():
    assert accuracy_interval([1] * 5) == pytest.approx((0.478, 1), abs=1e-3)
    assert accuracy_interval([1, 1, 1, 0, 1, 1], [*"aabbcc"])[0] < 0.3
    assert accuracy_interval([1, 0], ["one photo"] * 2) == pytest.approx((0, 1), abs=0.02)


def test_triplet_scores():
    assert triplet_scores([RIDES, RIDES, IS_A], [("Man", "rides", "horse")]) == pytest.approx((0.5, 1, 2 / 3))
    assert triplet_scores([["hot_dog", "on", "plate"]], [["hot dog", "ON", "plate"]]) == (1, 1, 1)
    assert triplet_scores([RIDES[::-1]], [RIDES]) == triplet_scores([], [RIDES]) == (0, 0, 0)
    with pytest.raises(InputError, match="three texts"):
        triplet_scores(RIDES, [RIDES])
