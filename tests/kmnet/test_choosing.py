"""The front door: which of the two starters answers."""

import subprocess
import sys

import pytest

from hf_vqa.choosing import FACTS_UNUSED, chosen, is_worth_asking_kmnet


def from_dag(score, **more):
    return [{"answer": "seen", "score": score, **more}]


def from_kmnet(score, source="K", needs_facts=0.9, **more):
    return [{"answer": "known", "score": score, "layout": f"(Q_ar_{source} a b)", "needs_facts": needs_facts, **more}]


@pytest.mark.parametrize(
    ("dag", "kmnet", "has_facts", "expected"),
    [
        (from_dag(0.4), from_kmnet(0.6), False, "known"),
        (from_dag(0.7), from_kmnet(0.6), True, "seen"),
        (from_dag(0.9, note="not seen"), from_kmnet(0.6), False, "known"),
        (from_dag(0.4), from_kmnet(0.9, "I"), True, "seen"),  # KM-net only passed on what DAG told it
        (from_dag(0.3), from_kmnet(0.1, note="no fact"), True, "known"),  # which is then withheld
        (from_dag(0.3), from_kmnet(0.1, note="no fact"), False, "seen"),
        (from_dag(0.3), from_kmnet(0.1, needs_facts=0.2, note="no fact"), True, "seen"),
    ],
)
def test_the_surer_model_answers_and_unused_facts_are_mentioned(dag, kmnet, has_facts, expected):
    (best,) = chosen(dag, kmnet, has_facts)
    assert best["answer"] == expected
    assert (best.get("facts_note") == FACTS_UNUSED) == (has_facts and expected == "seen")


@pytest.mark.parametrize("answers", [from_dag(0.2), from_dag(0.8, note="not seen")])
def test_with_no_facts_kmnet_is_loaded_only_for_a_question_that_calls_for_one(answers):
    assert not is_worth_asking_kmnet("What color is the cup?", answers, False)
    assert is_worth_asking_kmnet("What color is the cup?", answers, True)
    assert is_worth_asking_kmnet("Which object here is used for stirring?", answers, False)


def test_choosing_needs_no_torch():
    script = "import sys, hf_vqa.choosing; assert not {'torch', 'numpy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
