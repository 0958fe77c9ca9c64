"""KM-net learns from questions and answers alone, with no layouts and no download."""

import csv
import json
import random

import numpy as np
import pytest

import hf_vqa
from hf_vqa.data.drawn import FACTS, draw_world
from hf_vqa.knowledge.facts import read_facts, write_facts
from tests import tiny

WORDINGS = {"UsedFor": "What is the {} thing good for?", "RelatedTo": "What does the {} thing remind you of?"}
USES = FACTS["UsedFor"]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """The folder of a model, and its test rows."""
    folder, rng, rows = draw_world(tmp_path_factory.mktemp("plain"), 200), random.Random(0), []
    for at, (name, graph) in enumerate(json.loads((folder / "sceneGraphs.json").read_text()).items()):
        asked = []
        for thing in graph["objects"].values():
            colour, shape, use = thing["attributes"][0], thing["name"], rng.choice([*USES.values()])
            asked += [(wording.format(colour), FACTS[relation][shape]) for relation, wording in WORDINGS.items()]
        asked.append((f"Is a {shape} used for {use}?", "yes" if USES[shape] == use else "no"))
        asked.append(("How many shapes are there?", len(graph["objects"])))
        rows += [(f"images/{name}.png", *pair, "test" if at % 8 == 0 else "train") for pair in asked]
    with (folder / "asked.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "question", "answer", "split"), *rows])
    options = {"model": "kmnet", "epochs": 14, "word_size": 16, "dropout": 0, "word_noise": 0, "learning_rate": 0.004}
    model = tiny.train(folder / "asked.csv", folder / "model", "--facts", folder / "facts.csv", **options)
    return model, [
        (folder / image, question, str(answer)) for image, question, answer, split in rows if split == "test"
    ]


def answered(model, rows):
    photos, questions, _ = zip(*rows, strict=True)
    return [answers[0] for answers in hf_vqa.pipeline(model)(photos, questions, force_answer=True)]


def accuracy(answers, rows):
    return np.mean([answer["answer"] == row[2] for answer, row in zip(answers, rows, strict=True)])


def test_it_learns_which_fact_is_meant_and_needs_the_photo_for_that(taught):
    model, rows = taught[0], [row for row in taught[1] if row[1].startswith("What")]
    answers = answered(model, rows)
    swapped = [(rows[at - 7][0], *row[1:]) for at, row in enumerate(rows)]
    assert accuracy(answers, rows) > accuracy(answered(model, swapped), rows) + 0.15
    assert all(answer["facts"][0][2] == answer["answer"] for answer in answers)


def test_it_confirms_and_denies_by_the_facts(taught):
    rows = [row for row in taught[1] if row[1].startswith("Is")]
    answers = answered(taught[0], rows)
    assert accuracy(answers, rows) == 1 and {answer["answer"] for answer in answers} == {"yes", "no"}
    assert all(answer["facts"][0][0] in row[1] for answer, row in zip(answers, rows, strict=True))


def test_a_question_that_needs_no_fact_cites_none(taught):
    rows = [row for row in taught[1] if row[1].startswith("How many")]
    assert all(answer["answer"].isdigit() and not answer["facts"] for answer in answered(taught[0], rows))


def test_answers_follow_an_edit_of_the_saved_facts(taught, tmp_path):
    model, rows = taught
    hf_vqa.pipeline(model).save_pretrained(tmp_path)
    facts = [it._replace(object="bowling") if it.object == "rolling" else it for it in read_facts(model / "facts.csv")]
    write_facts(tmp_path / "facts.csv", facts)
    citing = [row for row, it in zip(rows, answered(model, rows), strict=True) if it["answer"] == "rolling"]
    assert citing and {answer["answer"] for answer in answered(tmp_path, citing)} == {"bowling"}


def test_no_fact_is_dropped_for_its_words(few_drawn, tmp_path):
    facts = [("lamp", "MadeOf", "die cast zinc"), ("plate", "UsedFor", "chicken breast"), ("B-", "is", "rare")]
    write_facts(tmp_path / "own.csv", [*facts, ("B", "is", "rare")])
    model = tiny.train(few_drawn, tmp_path / "model", "--facts", tmp_path / "own.csv")
    assert [*hf_vqa.pipeline(model).model.facts][:4] == [*facts, ("B", "is", "rare")]


def test_a_table_needs_facts_and_facts_need_a_kmnet(taught, tmp_path, capsys):
    table, facts = (taught[0].parent / name for name in ("asked.csv", "facts.csv"))
    assert tiny.run("train", *tiny.train_arguments(table, tmp_path / "model", model="kmnet")) == 1
    assert "--facts FILE" in capsys.readouterr().err
    assert tiny.run("train", *tiny.train_arguments(table, tmp_path / "model", "--facts", facts, model="dag")) == 1
    assert "only to a kmnet" in capsys.readouterr().err
