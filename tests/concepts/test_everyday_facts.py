import json
from pathlib import Path

import hf_vqa
from hf_vqa.knowledge.facts import read_facts

FACTS = list(read_facts(Path(hf_vqa.__file__).parent / "starters" / "starter-kmnet" / "facts.csv"))


def test_the_starter_facts_are_distinct_and_use_few_relations():
    assert len(set(FACTS)) == len(FACTS) > 1900
    assert len({fact.relation for fact in FACTS}) == 11


def test_every_coco_class_has_several_facts(shared_data):
    graphs = json.loads((shared_data / "coco" / "train_sceneGraphs.json").read_text())
    subjects = [fact.subject for fact in FACTS]
    names = {thing["name"] for graph in graphs.values() for thing in graph["objects"].values()}
    assert [name for name in names if subjects.count(name) < 4] == []
