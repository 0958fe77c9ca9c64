import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_vqa.data.generator.english import indefinite, is_action, is_plural
from hf_vqa.knowledge.entries import relation_key
from hf_vqa.text.inflection import conjugated, plural, singular
from hf_vqa.text.verbs import SCENE_VERBS, VERB_OF_FORM


@pytest.mark.parametrize(
    "pair",
    [
        *(
            "bus/buses",
            "knife/knives",
            "tomato/tomatoes",
            "cookie/cookies",
            "daisy/daisies",
            "lens/lenses",
            "ski/skis",
        ),
        *("person/people", "snowman/snowmen", "mouse/mice", "sheep/sheep", "fungus/fungi", "glove/gloves"),
    ],
)
def test_nouns_go_both_ways(pair):
    one, many = pair.split("/")
    assert (singular(many), singular(one), plural(one), plural(many)) == (one, one, many, many)


def test_words_that_are_not_plural_nouns_stay():
    words = ["yes", "has", "its", "this", "these", "they", "are", "us", "tennis", "grass", "news", "dice", "1990s"]
    assert [*map(singular, words)] == words


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=8) | st.text("aeimnsuv", min_size=1, max_size=6))
def test_no_word_is_erased_or_breaks_a_library(word):
    assert singular(word) and all(conjugated(word))


def test_articles_follow_the_sound_and_leave_the_name_alone():
    names = ["an hourglass", "a unicycle", "an umbrella", "a one-way sign", "an apple  pie", "jeans", "rice"]
    assert [indefinite(re.sub("^an? ", "", name)) for name in names] == names
    assert is_plural("scissors") and not is_plural("bus")


def test_every_form_of_a_scene_verb_is_one_relation():
    assert [*conjugated("lie"), *conjugated("ski")] == ["lie", "lies", "lying", "ski", "skis", "skiing"]
    assert len(VERB_OF_FORM) == 3 * len(SCENE_VERBS)
    assert all(
        len({relation_key(f"{form} near") for form in conjugated(verb)}) == 1 for verb in SCENE_VERBS - {"have"}
    )
    assert is_action("whittle wood", presumed=True) and not is_action("ridden by people", presumed=True)


def test_the_slow_libraries_load_only_when_needed():
    script = """
import sys
from hf_vqa.data import derived
from hf_vqa.data.generator import suitability
from hf_vqa.knowledge.entries import entity_key, relation_key
assert entity_key("bikes") == "bicycle" and not {"inflect", "lemminflect"} & sys.modules.keys()
assert relation_key("wearing") == "wear" and "inflect" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
