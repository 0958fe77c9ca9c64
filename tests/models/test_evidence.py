"""From detections to votes, boxes and declines: first with made-up detections, then with the starter."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from skimage import data

import hf_vqa
from hf_vqa.runtime.answering import likeliest
from hf_vqa.runtime.explaining import _boxes, reason_to_decline
from hf_vqa.runtime.looking import QuestionFindings
from hf_vqa.runtime.observing import wordings
from hf_vqa.runtime.parses import Parse, Phrase
from hf_vqa.runtime.probing import Detection
from hf_vqa.runtime.question_kinds import Kind, Scope, Side
from hf_vqa.runtime.voting import ballot_of
from tests import tiny


def phrase(text, question=""):
    return Phrase(text, question.find(text), question.find(text) + len(text), 1.0, text)


def seen(presence, *lefts):
    boxes = np.array([[left, 0, left + 0.1, 1] for left in lefts or [0]])
    return Detection(presence, boxes, np.linspace(0.9, 0.5, len(boxes)), np.zeros(len(boxes) + 1))


def favourite(parse, **detections):
    ballot = ballot_of(QuestionFindings(parse, detections, 0.0, None))
    return ballot.answers[ballot.scores.argmax()]


@given(st.booleans(), st.booleans(), st.booleans())
def test_or_and_both_follow_from_two_presence_checks(has_cup, has_bowl, needs_all):
    parse = Parse(Kind.EXISTS, 1, targets=(phrase("cup"), phrase("bowl")), scope=Scope.PLAIN, needs_all=needs_all)
    answer = favourite(parse, cup=seen(8 * has_cup - 4), bowl=seen(8 * has_bowl - 4))
    assert (answer == "yes") == (all if needs_all else any)([has_cup, has_bowl])


@pytest.mark.parametrize(
    ("side", "reference", "answer"),
    [
        (Side.LEFT_OR_RIGHT, None, "left"),
        (Side.LEFT_OR_RIGHT, "bowl", "right"),
        (Side.RIGHT, "bowl", "yes"),
        (Side.RIGHT, None, "no"),
    ],
)
def test_sides_follow_from_the_boxes(side, reference, answer):
    parse = Parse(Kind.SIDE, 1, subject=phrase("cup"), reference=reference and phrase(reference), side=side)
    assert favourite(parse, cup=seen(4, 0.3), bowl=seen(4, 0.1)) == answer


@pytest.mark.parametrize(("answer", "count"), [("0", 0), ("2", 2), ("3", 3), ("4", 0), ("many", 0)])
def test_a_count_has_as_many_boxes_or_none(answer, count):
    parse = Parse(Kind.COUNT, 1, targets=(phrase("cups"),), scope=Scope.PLAIN)
    assert len(_boxes(QuestionFindings(parse, {"cups": seen(4, 0.1, 0.4, 0.7)}, 0, None), answer)) == count


@pytest.mark.parametrize("kind", Kind)
def test_an_absent_premise_is_declined_unless_zero_or_no_is_true(kind):
    note = reason_to_decline("Why?", QuestionFindings(Parse(kind, 1), {}, 0.9, "man"))
    assert (note is None) == (kind in (Kind.COUNT, Kind.EXISTS))


@given(st.permutations(["red", "dark blue", "green"]))
def test_the_order_of_alternatives_is_forgotten(names):
    question = "Is it {}, {} or {}?".format(*names)
    parse = Parse(Kind.EITHER_OR, 1, alternatives=tuple(phrase(name, question) for name in names))
    assert wordings(question, parse) == ["Is it dark blue, green or red?", "Is it red, green or dark blue?"]


@pytest.fixture(scope="module")
def starter(has_backbones):
    if not has_backbones():
        pytest.skip("needs BLIP")
    return hf_vqa.pipeline()


@pytest.fixture(scope="module")
def coffee():
    return Image.fromarray(data.coffee())


@pytest.mark.parametrize("question", ["What is the man holding?", "blorp flarg wibble?", "杯子是什么颜色?"])
def test_the_starter_declines_and_keeps_its_guess(question, starter, coffee):
    [declined], forced = starter(coffee, question), starter(coffee, question, force_answer=True)
    assert declined["answer"] is declined["box"] is None and declined["note"]
    assert declined["best_guess"] == forced[0]["answer"] is not None


def test_the_starter_counts_boxes_and_tells_sides(starter, coffee):
    none, one, absent = starter(coffee, ["How many dogs are there?", "How many cups are there?", "Is there a dog?"])
    assert [(it[0]["answer"], len(it[0]["boxes"])) for it in (none, one, absent)] == [("0", 0), ("1", 1), ("no", 0)]
    either = starter(coffee, ["Is there a cup or a bus?", "Is there a car or a bus?"])
    assert [answers[0]["answer"] for answers in either] == ["yes", "no"]
    x1, y1, x2, y2 = one[0]["box"]
    assert x1 < 290 < x2 and y1 < 130 < y2 and (x2 - x1) * (y2 - y1) < 0.6 * 600 * 400
    wide = ImageOps.pad(Image.fromarray(data.chelsea()), (900, 300), color="white", centering=(0, 0))
    sides = starter([wide, ImageOps.mirror(wide)], "Is the cat on the left or on the right?")
    assert [answers[0]["answer"] for answers in sides] == ["left", "right"]


def test_the_starter_ignores_the_order_of_alternatives(starter, coffee):
    first, second = starter(coffee, ["Is this espresso or lemonade?", "Is this lemonade or espresso?"])
    assert first[0]["answer"] == second[0]["answer"] == "espresso"
    assert first[0]["score"] == pytest.approx(second[0]["score"], abs=0.01)


def test_the_starter_tells_familiar_wordings_from_others(starter):
    dag = starter.model.runtime()
    questions = ["How many people are there?", "Which kind of furniture is to the left of the lamp that looks tall?"]
    familiar, other = map(dag.weights.unfamiliarity, dag.encoder.mean_embeddings(questions))
    assert familiar < 0.5 < other


def test_long_and_rare_names_compete_on_equal_terms(starter):
    cat = Image.fromarray(data.chelsea())
    assert "cat" in starter(cat, "What is this?", choices=["dog", "a cat looking at the camera"])[0]["answer"]
    wider = starter.with_concepts({"animal": ["axolotl", "tabby kitten"]})
    scores = {answer["answer"]: answer["score"] for answer in wider(cat, "What animal is this?", top_k=20)}
    assert scores["tabby kitten"] > 0.02 > scores.get("axolotl", 0)


def test_teaching_changes_its_own_question_and_no_other(starter, coffee, tmp_path):
    lines = ["image,question,answer"]
    for at, (photo, owner) in enumerate([(coffee, "Ana"), (Image.fromarray(data.chelsea()), "Ben")] * 3):
        photo.crop((at, at, *photo.size)).save(tmp_path / f"{at}.png")
        lines.append(f"{at}.png,Who owns this?,{owner}")
    (tmp_path / "owners.csv").write_text("\n".join(lines))
    assert tiny.run("train", "--data", tmp_path / "owners.csv", "--out", tmp_path / "model") == 0
    taught, others = hf_vqa.pipeline(tmp_path / "model"), ["What color is the saucer?", "What is the man holding?"]
    assert taught(coffee, "Who owns this?")[0]["answer"] == taught(coffee, "who owns this")[0]["answer"] == "ana"
    assert taught(coffee, "Who owns this?", choices=["Cy", "Ben", "Ana"])[0]["answer"] == "Ana"
    assert taught(coffee, "What is the man holding")[0]["answer"] is None
    assert taught(coffee, others, top_k=1) == tiny.nearly(starter(coffee, others, top_k=1), 0.03)


def test_only_labels_about_unseen_things_overrule_the_presence_check(starter, coffee, tmp_path):
    coffee.save(tmp_path / "cup.png")
    Image.fromarray(data.astronaut()).save(tmp_path / "woman.png")
    rows = ["woman.png,What is the woman wearing?,spacesuit", "cup.png,What color is the bus?,none"]
    (tmp_path / "rows.csv").write_text("\n".join(["image,question,answer", *rows]))
    assert tiny.run("train", "--data", tmp_path / "rows.csv", "--out", tmp_path / "model") == 0
    answers = hf_vqa.pipeline(tmp_path / "model")(coffee, ["What is the woman wearing?", "What color is the bus?"])
    assert [best["answer"] for best, *_ in answers] == [None, "none"]


@pytest.mark.parametrize(("row", "best"), [({}, "t2"), ({"choices": ["weighted", "flair"]}, "weighted")])
def test_a_taught_name_in_the_question_is_an_alternative_but_not_a_choice(row, best):
    dag = SimpleNamespace(slots_of={"t2": [0], "weighted": [1], "lung": [2]}, sharpness=1.0)
    seen = SimpleNamespace(offered={"weighted": -1.0, "flair": -9.0}, reading=SimpleNamespace(taught=0.99))
    row |= {"question": "Is it T2 weighted or flair?"}
    assert likeliest(dag, row, np.array([0.3, 0.1, 0.6]), seen, 1)[0][0] == best
