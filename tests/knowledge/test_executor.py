from hypothesis import given, settings
from hypothesis import strategies as st

from hf_vqa.knowledge.executor import Scene, execute
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from hf_vqa.knowledge.layouts import derive_layout, parse_layout
from tests.knowledge import brute_force

SCENE = Scene(brute_force.graph_of(["man", "bike", "street", "bike"], [(0, "riding", 1), (3, "on", 2)]))
KNOWLEDGE = KnowledgeBase(
    [
        ("Bicycles", "UsedFor", "travel"),
        ("train", "UsedFor", "travel"),
        ("bicycle", "AtLocation", "garage"),
        ("bicycle", "AtLocation", "a street"),
    ]
)


def run(layout):
    return execute(parse_layout(layout), SCENE, KNOWLEDGE)


def test_candidates_are_narrowed_to_the_scene():
    assert run("(Q_rb_K UsedFor travel)").answers == ["bike"]
    assert run("(Q_ar_K bike AtLocation)").answers == ["street"]


def test_only_a_last_step_may_answer_with_something_unseen():
    assert run("(Q_ar_K bike UsedFor)").answers == ["travel"]
    assert run("(Q_rb_K UsedFor (Q_ar_K bike UsedFor))").step_answers == [[], []]


def test_support_keeps_its_wording_and_is_in_chain_order():
    chain = (("man", "riding", "bike"), ("Bicycles", "UsedFor", "travel"))
    assert run('(Q_ar_K (Q_ar_I man rides) "used for")').support == {"travel": chain}
    assert run("(Q_ab_I man (Q_rb_K UsedFor travel))").support == {"riding": chain}


@settings(max_examples=150)
@given(brute_force.graphs(), brute_force.facts, st.data())
def test_execution_agrees_with_brute_force(graph, facts, data):
    in_scene = brute_force.scene_triplets(graph)
    triplets = st.sampled_from([*in_scene, *facts, ("cup", "on", "desk")])
    scene, knowledge = Scene(graph), KnowledgeBase(facts)
    for qtype in range(7):
        reason = [data.draw(triplets) for _ in range(1 if qtype < 3 else 2)]
        layout = derive_layout(qtype, reason, [triplet in facts for triplet in reason])
        execution = execute(layout, scene, knowledge)
        expected = [brute_force.search(step, graph, facts, step is layout) for step in layout.steps()]
        assert [sorted(answers) for answers in execution.step_answers] == [sorted(answers) for answers in expected]
        for answer, support in execution.support.items():
            assert set(support) <= {*in_scene, *facts}
            assert any(answer in triplet for triplet in support)
