import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_vqa.concepts import building, nearest
from hf_vqa.concepts.building import CLOSED_GROUPS, build_label_space, curated_label_space, distinct_concepts
from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.concepts.rules import SpellingRules
from hf_vqa.concepts.word_vectors import unit_rows
from hf_vqa.errors import InputError

CURATED = curated_label_space()
RULES = SpellingRules(CURATED)


def unrelated_vectors(phrases):
    return unit_rows(np.stack([np.random.default_rng(zlib.crc32(p.encode())).normal(size=384) for p in phrases]))


def test_the_curated_file_is_canonical_and_as_saving_writes_it(tmp_path):
    CURATED.save(tmp_path / "curated.json")
    assert (tmp_path / "curated.json").read_bytes() == Path(building.__file__).with_name("curated.json").read_bytes()


@pytest.mark.parametrize("name", ["gqa", "vqa_v2"])
def test_the_curated_groups_cover_the_benchmarks(shared_data, name):
    answers = json.loads((shared_data / "answers" / f"{name}.json").read_text())
    assert [answer for answer in distinct_concepts(answers) if answer not in CURATED] == []


def test_the_curated_groups_cover_cocos_classes(shared_data):
    graphs = json.loads((shared_data / "coco" / "train_sceneGraphs.json").read_text())
    names = {thing["name"] for graph in graphs.values() for thing in graph["objects"].values()}
    assert len(names) == 80
    assert names <= set(CURATED.concepts)


@pytest.mark.parametrize(
    ("answer", "group"),
    [
        ("1,234", "number"),
        ("007", "number"),
        ("twenty-one", "number"),
        ("1987", "date"),
        ("17:57", "clock time"),
        ("6 pm", "clock time"),
        ("45 minutes", "duration"),
        ("3.5 kg", "measurement"),
        ("$4.99", "price"),
        ("19th", "rank"),
        ("teal and maroon", "color"),
        ("pale yellow", "color"),
        ("oranges and kiwis", "fruit"),
        ("sharks", "animal"),
        ("the stapler", "stationery"),
        ("brown dog", "animal"),
        ("wall light", "lamp"),
        ("zither, chair, lamp", "furniture"),
        ("bottle of ink", "container"),
        ("riding camel", "activity"),
        ("cutting mat", "soft furnishing"),
        ("toy horse", "toy"),
        ("under bridge", "location"),
        ("to stay dry", "purpose"),
        ("vitamin c", None),
        ("yes, zither", None),
    ],
)
def test_spelling_settles_common_kinds_of_answer(answer, group):
    assert RULES.group_of(answer) == group
    assert group is None or group in CURATED.groups


def test_familiar_answers_need_no_model():
    code = (
        "import sys; from hf_vqa.concepts.building import build_label_space;"
        "build_label_space(['red', 'sharks', '3:07', 'table, chair']);"
        "print({'torch', 'transformers', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_answers_are_merged_and_yes_brings_no():
    space = build_label_space(["Yes", "Red.", " red", "dog", ""])
    assert space.groups == {"yes/no": ["yes", "no"], "color": ["red"], "animal": ["dog"]}


def test_no_answers_is_an_error():
    with pytest.raises(InputError, match="no answers"):
        build_label_space([" "])


def test_a_second_sense_counts_only_where_it_has_rivals():
    assert build_label_space(["orange", "red"]).groups_of("orange") == ["color"]
    assert build_label_space(["orange", "red", "pear"]).groups_of("orange") == ["color", "fruit"]


def test_new_answers_join_a_users_own_groups():
    base = LabelSpace({"colour": ["red", "blue"], "machines": ["forklift", "dog"]})
    space = build_label_space(["teal", "pale green", "forklifts", "dog", "cat", "no"], base)
    assert space.groups == {
        "colour": ["red", "blue", "teal", "pale green"],
        "machines": ["forklift", "dog", "forklifts"],
        "yes/no": ["yes", "no"],
        "animal": ["cat"],
    }


answer_lists = st.lists(st.sampled_from([*CURATED.concepts[::9], "yes", "no", "sharks", "3:07", "zq"]), min_size=1)


@settings(max_examples=20)
@given(answer_lists, answer_lists)
def test_a_space_holds_exactly_its_answers_and_grows_without_reordering(first, more):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nearest, "embed_phrases", unrelated_vectors)
        base = build_label_space(first)
        assert list(base.groups.items()) == list(build_label_space(first[::-1] * 2).groups.items())
        grown = build_label_space(more, base)
    assert sorted(grown.concepts) == distinct_concepts(first + more)
    assert list(grown.groups)[: len(base.groups)] == list(base.groups)
    assert all(grown.groups[name][: len(group)] == group for name, group in base.groups.items())


def test_many_strangers_make_few_groups(monkeypatch):
    monkeypatch.setattr(nearest, "embed_phrases", unrelated_vectors)
    space = build_label_space(f"zq{number}" for number in range(3000))
    new_groups = [group for name, group in space.groups.items() if name not in CURATED.groups]
    assert len(space.concepts) == 3000
    assert 1 < len(new_groups) <= nearest.MOST_NEW_GROUPS
    assert min(map(len, new_groups)) >= nearest.SMALLEST_NEW_GROUP
    assert CLOSED_GROUPS.isdisjoint(space.groups)


def test_the_text_encoder_joins_near_answers_and_groups_far_ones():
    illnesses = ["pneumonia", "pneumothorax", "atelectasis", "edema", "tumor", "cyst"]
    try:
        space = build_label_space(["dog", "refridgerator", "tequila", *illnesses])
    except InputError as error:
        pytest.skip(str(error))
    assert space.groups_of("refridgerator") == ["kitchen appliance"]
    assert space.groups_of("tequila") == ["drink"]
    (name,) = space.groups_of("pneumonia")
    assert name.startswith("like ")
    assert set(space.groups[name]) == set(illnesses)
