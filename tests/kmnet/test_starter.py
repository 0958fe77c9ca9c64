"""The starter, with a user's own facts on real photos. These tests need its pretrained parts."""

import csv
import json

import pytest
from PIL import Image
from skimage import data

import hf_vqa
from hf_vqa.choosing import FACTS_UNUSED
from hf_vqa.knowledge.facts import write_facts
from hf_vqa.models.kmnet.answers import NO_FACT
from tests import tiny

FACTS = [
    ("cat", "afraid of", "the vacuum cleaner"),
    ("cat", "vaccinated by", "Dr Imani"),
    ("cat", "belongs to", "Noor"),
    ("tractor", "belongs to", "Ivan"),
    ("tractor", "used for", "ploughing"),
    ("teapot", "stored in", "the dresser"),
    ("teapot", "washed with", "soda"),
    ("Noor", "phone", "555-0199"),
    ("Dock 12", "reserved by", "the harbour master"),
    ("Hana", "outranks", "Piet"),
    ("Piet", "outranks", "Wim"),
    ("glue", "cannot be stored in", "the freezer"),
    ("flapjack", "free from", "gluten"),
]
BEARS, KITCHEN, METER = "7401056888_55e8cdea5c_b", "6834952690_740e6ea3f8_b", "7205963930_cea220ba20_b"


@pytest.fixture(scope="module")
def starter(has_backbones):
    if not has_backbones():
        pytest.skip("needs BLIP and MiniLM")
    return hf_vqa.pipeline("starter-kmnet")


@pytest.fixture(scope="module")
def informed(starter):
    return starter.with_facts(FACTS)


@pytest.fixture(scope="module")
def cat(tmp_path_factory):
    Image.fromarray(data.chelsea()).save(path := tmp_path_factory.mktemp("photos") / "cat.png")
    return path


@pytest.mark.parametrize(
    ("question", "expected", "has_box"),
    [
        ("Where do we keep the teapot?", "the dresser", False),
        ("What scares the cat?", "the vacuum cleaner", False),
        ("Who owns this animal?", "Noor", True),
        ("Whose cat is this?", "Noor", True),
        ("What is the phone number of the cat's owner?", "555-0199", False),
        ("Is the teapot kept in the dresser?", "yes", False),
        ("Is the teapot kept in the garage?", "no", False),
        ("Is there anything here that is used for ploughing?", "no", False),
        ("Whose tractor is this?", None, False),
        ("What in this photo is used for ploughing?", None, False),
        ("When was the cat vaccinated?", None, False),
        ("What is the teapot not washed with?", None, False),
        ("Who reserved Dock 13?", None, False),
        ("What is the tractor next to?", None, False),
        ("Who outranks Piet?", "Hana", False),
        ("Who does Piet outrank?", "Wim", False),
        ("Who outranks Hana?", None, False),
        ("Does Piet outrank Wim?", "yes", False),
        ("Can the glue be stored in the freezer?", "no", False),
        ("Does the flapjack contain gluten?", "no", False),
        ("Is the teapot kept in the loft or the dresser?", "the dresser", False),
        ("Which dock is reserved by the harbour master?", "Dock 12", False),
    ],
)
def test_it_answers_from_the_facts_and_claims_to_see_only_what_is_there(informed, cat, question, expected, has_box):
    best = informed(cat, question)[0]
    assert (best["answer"], bool(best["box"])) == (expected, has_box)
    assert bool(best["facts"]) == bool(expected) and all(tuple(fact) in FACTS for fact in best["facts"])
    assert any("the photo shows" in step["sentence"] for step in best["steps"]) == has_box


@pytest.mark.parametrize("question", ["Does Piet outrank Hana?", "Does Wim outrank Piet?"])
def test_a_fact_does_not_confirm_its_reverse(informed, cat, question):
    assert informed(cat, question)[0]["answer"] in (None, "no")


@pytest.mark.parametrize(
    ("question", "note"),
    [("What is the capital of Peru?", NO_FACT), ("Whose tractor is this?", '"tractor" was not seen in the photo')],
)
def test_a_note_names_a_missing_thing_only_if_it_was_meant(informed, cat, question, note):
    assert informed(cat, question)[0]["note"] == note


def test_teaching_leaves_other_kinds_of_question_as_they_were(starter, cat, tmp_path):
    photos = {"cat": cat, "cup": tmp_path / "cup.png"}
    Image.fromarray(data.coffee()).save(photos["cup"])
    write_facts(tmp_path / "facts.csv", facts := [("cat", "asset code", "AX-11"), ("cup", "asset code", "AX-12")])
    with (tmp_path / "asked.csv").open("w", newline="") as file:
        rows = [(photos[thing], "Tag?", code, "train") for thing, _, code in facts]
        csv.writer(file).writerows([("image", "question", "answer", "split"), *rows])
    inputs = "--data", tmp_path / "asked.csv", "--facts", tmp_path / "facts.csv"
    assert tiny.run("train", *inputs, "--out", tmp_path / "model", "--set", "epochs=60") == 0
    taught, before = hf_vqa.pipeline(tmp_path / "model"), starter.with_facts(facts)
    assert [taught(photo, "Tag?")[0]["answer"] for photo in photos.values()] == ["AX-11", "AX-12"]
    for question in ("What is the cat doing?", "How many cats are there?", "Where is the cat?"):
        assert taught(cat, question)[0]["answer"] == before(cat, question)[0]["answer"]


def test_a_saved_copy_and_forward_give_the_same_answer(informed, cat, tmp_path):
    informed.save_pretrained(tmp_path)
    saved, question = hf_vqa.pipeline(tmp_path), "Who owns this animal?"
    assert saved(cat, question) == tiny.nearly(informed(cat, question), 1e-3)
    assert saved.model(**saved.processor(cat, question)).answers[0][0]["answer"] == "Noor"


def test_every_front_door_chooses_alike_and_drops_no_facts_in_silence(starter, cat, tmp_path, capsys):
    questions, facts, sheet = ["Whose cat is this?", "What animal is this?"], tmp_path / "f.csv", tmp_path / "s.csv"
    facts.write_text("subject,relation,object\ncat,belongs to,Noor\n")
    expected = [("Noor", ""), ("cat", FACTS_UNUSED)]
    vqa = hf_vqa.pipeline().with_facts(facts)
    assert [(it[0]["answer"], it[0]["facts_note"] or "") for it in vqa(cat, questions)] == expected
    with pytest.raises(hf_vqa.InputError, match="starter-kmnet"):
        vqa.save_pretrained(tmp_path / "model")
    asked = [part for question in questions for part in ("--question", question)]
    assert tiny.run("predict", cat.parent, *asked, "--facts", facts, "--out", sheet) == 0
    with sheet.open(encoding="utf-8-sig") as file:
        assert [(row["answer"], row["facts_note"]) for row in csv.DictReader(file)] == expected
    capsys.readouterr()
    assert tiny.run("ask", cat, questions[0], "--facts", facts, "--json") == 0
    assert json.loads(capsys.readouterr().out)[0]["answer"] == "Noor"
    assert tiny.run("ask", cat, questions[1], "--facts", facts) == 0
    assert FACTS_UNUSED in capsys.readouterr().out


@pytest.mark.parametrize(
    ("table", "photo", "question", "expected"),
    [
        ("kitchen", BEARS, "What in this photo is used for putting out fires?", None),
        ("kitchen", KITCHEN, "Whose mixer is this?", "the bakery"),
        ("kitchen", KITCHEN, "How do I descale the kettle?", "citric acid"),
        ("kitchen", KITCHEN, "When was the stove serviced?", None),
        ("kitchen", KITCHEN, "How much did the kettle cost?", None),
        ("kitchen", METER, "Does the parking meter accept cards?", "no"),
        ("near-misses", BEARS, "What is the pan not safe for?", None),
        ("near-misses", BEARS, "Who is Room 103 booked by?", None),
        ("near-misses", BEARS, "What does blood A+ donate to?", "AB+"),
        ("near-misses", BEARS, "What is the serial number of the laptop?", "SN-4471"),
        (None, BEARS, "What is the elephant next to?", None),
    ],
)
def test_the_shared_cases(starter, shared_data, table, photo, question, expected):
    for vqa in (starter, hf_vqa.pipeline()):
        informed = vqa.with_facts(shared_data.parent / "cases" / "facts" / f"{table}.csv") if table else vqa
        assert informed(shared_data / "vrd" / "images" / f"{photo}.jpg", question)[0]["answer"] == expected
