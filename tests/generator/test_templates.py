import re
from random import Random
from typing import get_args

import pytest

from hf_vqa.data.generator.fact_wordings import FACT_WORDINGS
from hf_vqa.data.generator.templates import LEAD_IN_TEMPLATES, RELATION_TEMPLATES, QuestionWriter, templates_for
from hf_vqa.data.generator.wordings import Role
from hf_vqa.knowledge.executor import Scene
from hf_vqa.knowledge.layouts import parse_layout
from tests.knowledge.brute_force import graph_of

RELATIONS = [("K", name) for name in [*FACT_WORDINGS, "stored in", "costs", "colour"]]
RELATIONS += [("I", name) for name in ["on", "hold", "has", "zig"]]
SCENE = Scene(graph_of(["man", "skis", "knife", "desk"], []))


def texts(split):
    families = [LEAD_IN_TEMPLATES, *RELATION_TEMPLATES.values()]
    for source, relation in RELATIONS:
        families += [templates_for(source, relation, role, acts) for role in get_args(Role) for acts in (False, True)]
    return {template.text for family in families for template in family[split]}


def words(split):
    return {word for text in texts(split) for word in re.findall(r"[a-z]+", text.lower())}


def test_held_out_templates_are_new_wordings_of_known_words():
    train, validation, test = map(texts, ("train", "validation", "test"))
    assert min(len(validation), len(test)) > 300
    assert not train & validation | train & test | validation & test
    assert words("validation") | words("test") <= words("train")


def questions(layout, step_answers, split="train"):
    writer = QuestionWriter(SCENE, split, Random(0))
    return {writer.write(parse_layout(layout), step_answers) for _ in range(1500)}


@pytest.mark.parametrize(
    ("layout", "step_answers", "expected"),
    [
        ("(Q_ar_I man hold)", ["knife"], "What is the man holding?"),
        ("(Q_ar_I skis on)", ["desk"], "What are the skis on?"),
        ("(Q_rb_I has knife)", ["man"], "Who has the knife?"),
        ('(Q_rb_K UsedFor "cut bread")', ["knife"], "What is used to cut bread?"),
        ('(Q_rb_K UsedFor "cutting bread")', ["knife"], "What is used for cutting bread?"),
        ("(Q_rb_K AtLocation office)", ["desk"], "What is usually found in an office?"),
        ("(Q_ar_K knife costs)", ["$5"], "What does the knife usually cost?"),
        ("(Q_rb_K stored_in {shed})", ["skis"], "What is usually stored in {shed}?"),
        (
            "(Q_ar_K (Q_rb_I on desk) UsedFor)",
            ["knife", "carving"],
            "What is the object that is on the desk used for?",
        ),
    ],
)
def test_questions_read_as_english(layout, step_answers, expected):
    assert (expected, False) in questions(layout, step_answers)


def test_a_question_is_marked_unseen_only_if_train_cannot_word_it_so():
    def shapes(split, unseen):
        written = questions("(Q_ab_I man desk)", ["near"], split)
        return {question for question, is_unseen in written if is_unseen == unseen}

    assert not shapes("train", True)
    assert shapes("test", False) == shapes("train", False)
    assert shapes("test", True)
    assert shapes("test", True).isdisjoint(shapes("train", False) | shapes("validation", True))
