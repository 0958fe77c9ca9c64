from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.data.generator.sampling import RouteSampler
from hf_vqa.data.generator.suitability import is_suitable
from hf_vqa.knowledge.executor import Scene
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from tests.knowledge import brute_force
from tests.knowledge.brute_force import graph_of


def sample(graphs, facts=()):
    sampler = RouteSampler(KnowledgeBase(facts), Random(0), len(graphs), 30)
    return [(graph, route) for graph in graphs for route in sampler.sample(graph, Scene(graph))]


@given(st.lists(brute_force.graphs(), min_size=1, max_size=3), brute_force.facts)
def test_brute_force_finds_exactly_the_recorded_answers(graphs, facts):
    once_only = Counter()
    for graph, route in sample(graphs, facts):
        found = [brute_force.search(step, graph, facts, step is route.layout) for step in route.layout.steps()]
        assert found == [{answer} for answer in route.step_answers]
        assert len(route.triplets) == route.layout.depth == (1 if route.qtype < 3 else 2)
        for triplet, is_fact in zip(route.triplets, route.from_knowledge, strict=True):
            assert triplet in (facts if is_fact else brute_force.scene_triplets(graph))
            once_only[triplet] += is_fact and route.qtype in (2, 3, 5)
    assert max(once_only.values(), default=0) <= 1


def test_no_answer_with_knowledge_passes_a_hundred_uses():
    facts = [("cup", "UsedFor", f"purpose {number}") for number in range(400)]
    uses = Counter(route.qtype for _, route in sample([graph_of(["cup"], [])] * 60, facts))
    assert uses == {0: 100, 2: 100}


def test_a_habitual_answer_is_held_to_its_share():
    graphs = [graph_of(["man", f"hat {number}"], [(0, "wear", 1)]) for number in range(300)]
    answers = Counter(route.step_answers[-1] for _, route in sample(graphs))
    assert len(answers) > 290
    assert 0 < answers["man"] < 30


@pytest.mark.parametrize("boxed_twice", [False, True])
def test_a_route_passes_through_one_thing_however_often_it_is_boxed(boxed_twice):
    graph = graph_of(["man", "cup", "cup", "desk"], [(0, "hold", 1), (2, "on", 3)])
    if boxed_twice:
        graph = graph._replace(objects=(*graph.objects[:2], graph.objects[1], graph.objects[3]))
    assert {route.qtype for _, route in sample([graph])} == set(range(7 if boxed_twice else 3))


def test_a_colour_is_not_taken_for_the_fruit():
    routes = sample([graph_of(["carrot", "orange"], [])], [("carrot", "HasProperty", "orange")])
    assert routes
    assert not [route for _, route in routes if route.step_answers == ["orange"]]


@pytest.mark.parametrize(
    ("fact", "suitable"),
    [
        ("glass|UsedFor|drinking a cocktail", True),
        ("widget|notched for|bolt", True),
        ("dog|HasProperty|stupid", False),
        ("woman|HasProperty|talkative", False),
        ("bikes|IsA|bicycle", False),
        ("dog|RelatedTo|dog house", False),
        ("cup|UsedFor|holding any one of many hot drinks", False),
        ("bottle|HasA|cap on it", False),
        ("dog|NotCapableOf|fly", False),
    ],
)
def test_junk_and_insults_make_no_questions(fact, suitable):
    assert is_suitable(Fact(*fact.split("|"))) == suitable
