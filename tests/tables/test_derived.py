import random

import pytest

from hf_vqa.data.derived import derive_questions, grounding_box
from hf_vqa.knowledge.scene_graphs import Relation, SceneGraph, SceneObject
from hf_vqa.text.inflection import plural

PERSON, KNIFE = (0.0, 0.0, 0.3, 1.0), (0.7, 0.1, 0.9, 0.3)
GRAPH = SceneGraph(
    "photo",
    100,
    100,
    (
        SceneObject("person", PERSON),
        SceneObject("knife", KNIFE, ("silver", "sharp")),
        SceneObject("bus", (0.6, 0.5, 0.75, 0.7)),
        SceneObject("bus", (0.8, 0.5, 1.0, 0.7)),
        SceneObject("fly", (0.5, 0.5, 0.51, 0.51)),
    ),
    (Relation(0, "hold", 1), Relation(0, "look at", 1), Relation(0, "look at", 2)),
)


def test_derived_questions_are_true_balanced_and_unambiguous():
    vocabulary = ["bus", "elephant", "scissors", "man", "fly"]
    rows = [row for seed in range(60) for row in derive_questions(GRAPH, vocabulary, random.Random(seed))]
    answers = {row["question"]: row["answer"] for row in rows}
    expected = {
        "Is there an elephant?": "no",
        "Are there any scissors?": "no",
        "Is there a bus?": "yes",
        "How many buses are there?": "2",
        "What is on the left?": "person",
        "What vehicle is this?": "bus",
        "What color is the knife?": "silver",
        "What is the person holding?": "knife",
    }
    assert answers.items() >= expected.items()
    assert not [text for text in answers if any(word in text for word in ("right", "looking", " fl", "a man"))]
    assert sum(row["answer"] == "yes" for row in rows) == sum(row["answer"] == "no" for row in rows)
    assert {row["target_box"] for row in rows if "holding" in row["question"]} == {KNIFE}
    assert {row["target_box"] for row in rows if row["answer"] == "no"} == {None}


@pytest.mark.parametrize(
    ("question", "answer", "box"),
    [
        ("Is the man tall?", "yes", PERSON),
        ("What is the man holding?", "Knife", KNIFE),
        ("Are the knives sharp?", None, KNIFE),
        ("What color is the bus?", "red", None),
        ("Is the man holding a knife?", "yes", None),
        ("Is it a busy day?", "no", None),
    ],
)
def test_a_box_needs_exactly_one_named_object(question, answer, box):
    assert grounding_box(question, answer, GRAPH) == box


def test_plurals():
    names = ["person", "woman", "sheep", "skis", "wine glass", "shelf", "lady", "toy", "tomato", "piano", "cup of tea"]
    assert ", ".join(map(plural, names)) == (
        "people, women, sheep, skis, wine glasses, shelves, ladies, toys, tomatoes, pianos, cups of tea"
    )
