import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from tests.knowledge import brute_force


@pytest.mark.parametrize("text", ["bikes", "a bicycle", "Bicycle", " the Bike "])
def test_other_wordings_link(text):
    assert KnowledgeBase([("Bicycle", "UsedFor", "travel")]).link(text) == "Bicycle"


@pytest.mark.parametrize(
    ("one", "other"), [("glass", "glasses"), ("vitamin A", "vitamin"), ("C++", "C"), ("007", "7"), ("-5", "5")]
)
def test_different_things_stay_apart(one, other):
    assert entity_key(one) != entity_key(other)


@pytest.mark.parametrize(
    "spellings",
    [
        ["UsedFor", "used for", "/r/UsedFor", "used_for", "USED FOR", "is used for", "usedfor"],
        ["IsA", "is a", "is an", "is a kind of", "isa"],
        ["HasA", "has", "has a", "have"],
        ["HasProperty", "has_property", "hasproperty"],
        ["wear", "wears", "Wearing"],
    ],
)
def test_a_relation_has_one_key(spellings):
    assert len(set(map(relation_key, spellings))) == 1
    assert relation_key(spellings[0]) != relation_key("NotUsedFor")


def test_a_reworded_fact_is_the_same_fact():
    knowledge = KnowledgeBase([("Bicycle", "UsedFor", "travel")])
    assert knowledge.add([("bikes", "used for", "Travel")]) == 0
    assert knowledge.link_relation("used_for") == "UsedFor"
    assert knowledge.remove([("a bike", "/r/UsedFor", "travel"), ("cat", "IsA", "pet")]) == 1
    assert (knowledge.link("bike"), knowledge.link("travel"), knowledge.relations) == (None, None, [])


@given(st.lists(st.tuples(st.sampled_from(["add", "remove", "overlay"]), st.integers(0, 9), brute_force.facts)))
def test_bases_and_their_overlays_behave_as_separate_sets(edits):
    pairs = [(KnowledgeBase(), set())]
    for action, place, facts in edits:
        knowledge, expected = pairs[place % len(pairs)]
        if action == "add":
            assert knowledge.add(facts) == len(set(facts) - expected)
            expected.update(facts)
        elif action == "remove":
            assert knowledge.remove(facts) == len(set(facts) & expected)
            expected.difference_update(facts)
        else:
            pairs.append((knowledge.overlay(), set(expected)))
    for knowledge, expected in pairs:
        assert (sorted(knowledge), len(knowledge)) == (sorted(expected), len(expected))
        assert set(knowledge.relations) == {relation for _, relation, _ in expected}
        assert {fact for entity in brute_force.ENTITIES for fact in knowledge.with_object(entity)} == expected
