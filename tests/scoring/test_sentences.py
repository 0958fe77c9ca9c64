from itertools import permutations

import pytest

from hf_vqa.scoring.summary import row_scores

COLOR, SIDE = "What color is the circle?", "Is the cup on the left or on the right side?"


def lenient(question, reference, prediction):
    return row_scores({"question": question, "answer": reference}, prediction).lenient


@pytest.mark.parametrize(
    "case",
    [
        (COLOR, "red", "The circle is red."),
        (None, "red", "The circle is red."),
        (COLOR, "red", "It's a **red** circle!"),
        (COLOR, "red", "Answer: red"),
        (COLOR, "black and white", "The circle in the photo is black and white."),
        (SIDE, "left", "The cup is on the left side."),
        ("How many dogs are there?", "2", "There are two dogs."),
        ("What time is it?", "10:30", "It is 10:30."),
        ("What is he wearing?", "t-shirt", "He is wearing a T-shirt."),
        ("Is there a dog?", "yes", "The answer is yes."),
        ("Is there a dog?", "no", "No, there is no dog, but there is a cat."),
    ],
)
def test_a_sentence_that_gives_the_answer_is_right_by_the_lenient_score_alone(case):
    assert row_scores({"question": case[0], "answer": case[1]}, case[2]) == (0, 0, 1)


@pytest.mark.parametrize(
    "case",
    [
        (COLOR, "red", "The circle is not red."),
        (COLOR, "red", "It isn't red."),
        (COLOR, "red", "The circle is dark red."),
        (COLOR, "red", "The circle is colored."),
        (SIDE, "left", "left side right side"),
        ("What is this?", "dog", "It is a hot dog."),
        ("How many are there?", "5", "There are 3.5."),
        ("How cold is it?", "5", "It is -5."),
        ("Is there a dog?", "yes", "Yes, no."),
        ("Is there a dog?", "no", "No one can tell."),
        ("Which letter is it?", "a", "It is a b."),
    ],
)
def test_a_sentence_that_only_holds_the_word_is_wrong(case):
    assert lenient(*case) == 0


@pytest.mark.parametrize(
    "joint", [" ", ", ", " or ", " and ", "/", "\n", "; ", ". It is ", "\nit is ", " - ", " the "]
)
@pytest.mark.parametrize("opening", ["", "The circle is "])
def test_a_list_of_the_options_gets_nothing(joint, opening):
    for question, options in [(COLOR, ["red", "blue", "green"]), ("Is it red or blue?", ["red", "blue"])]:
        for order in permutations(options):
            assert lenient(question, "red", opening + joint.join(order)) == 0
    assert lenient("Is it red?", "yes", f"yes{joint}no") == lenient("Is it red?", "no", f"no{joint}yes") == 0


def test_a_sentence_gets_the_votes_of_its_answer():
    assert row_scores({"answers": ["red"] * 2 + ["pink"] * 8}, "It is red.").lenient == 0.6
