import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.errors import InputError
from hf_vqa.text.normalisation import canonical_answer


def load(tmp_path, content):
    path = tmp_path / "groups.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return LabelSpace.load(path)


def test_a_concept_may_be_in_several_groups():
    space = LabelSpace({"color": ["red", "orange", "red"], "fruit": ["orange", "pear"]})
    assert space.concepts == ["red", "orange", "pear"]
    assert space.groups["color"] == ["red", "orange"]
    assert space.groups_of("orange") == ["color", "fruit"]
    assert space.groups_of("dog") == []


def test_the_file_has_one_readable_group_a_line(tmp_path):
    LabelSpace({"drink": ["café", "tea"], "number": ["1"]}).save(tmp_path / "groups.json")
    lines = (tmp_path / "groups.json").read_text(encoding="utf-8").splitlines()
    assert lines == ["{", '  "drink": ["café", "tea"],', '  "number": ["1"]', "}"]


def test_typed_concepts_become_canonical_text(tmp_path):
    space = load(tmp_path, '\ufeff{"color": ["Red", " red.", "Sky  Blue"],\r\n"number": [1, 1.0, 2.50, "007"]}')
    assert space.groups == {"color": ["red", "sky blue"], "number": ["1", "1.0", "2.50", "007"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"color": ["red"], "color": ["blue"]}', '"color" is given 2 times'),
        ('{"color": []}', '"color" is empty'),
        ('{"color": "red, blue"}', "must be a list of concepts"),
        ('{"color": ["red", null]}', "null as item 2"),
        ('{"color": [["red"]]}', "as item 1"),
        ('{"color": [" "]}', "non-empty text"),
        ('{" ": ["red"]}', "needs a name"),
        ('{"yes/no": ["yes", "no", "maybe"]}', 'exactly "yes" and "no"'),
        ('["red"]', "must be an object of groups"),
        ("{}", "has no groups"),
        ('{\n"color": ["red"]\n"size": ["big"]}', "line 3, column 1"),
        ('{"drink": ["café"]}'.encode("cp1252"), "UTF-8"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_faulty_file_is_named_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"groups\.json: .*{message}"):
        load(tmp_path, content)


def test_all_faulty_groups_are_reported_together(tmp_path):
    with pytest.raises(InputError, match=r'(?s)2 problems.*"a" is empty.*"c" must be a list'):
        load(tmp_path, '{"a": [], "b": ["x"], "c": 3}')


names = st.text(min_size=1).filter(str.strip)


@given(st.dictionaries(names, st.lists(st.text().map(canonical_answer).filter(bool), min_size=1), min_size=1))
def test_saving_then_loading_changes_nothing(tmp_path_factory, groups):
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    LabelSpace(groups).save(path)
    assert list(LabelSpace.load(path).groups.items()) == list(LabelSpace(groups).groups.items())
