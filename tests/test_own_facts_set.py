import runpy
from pathlib import Path
from types import SimpleNamespace

from hf_vqa.knowledge.facts import read_facts

measure = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "experiments/own_facts/measure.py")))


def test_the_questions_about_own_facts_are_well_formed():
    assert len(measure.TRADES) == 3
    for trade in measure.TRADES:
        facts = {tuple(fact) for fact in read_facts(trade / "facts.csv")}
        shown = {row["image"]: set(row["shown"].split("|")) for row in measure.read_rows(trade / "shown.csv")}
        questions = measure.read_rows(trade / "questions.csv")
        assert len(questions) >= 110
        assert {row["image"] for row in questions} == set(shown)
        assert set().union(*shown.values()) <= {subject for subject, _, _ in facts}
        for row in questions:
            support = measure.supporting_facts(row)
            assert set(support) <= facts and bool(support) == bool(row["answers"])
            if row["kind"] in ("pointing", "subject"):
                assert support[0][0] in shown[row["image"]]
