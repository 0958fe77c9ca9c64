from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.errors import InputError
from hf_vqa.knowledge.layouts import SYMBOLS, Query, derive_layout, derive_step_answers, parse_layout
from hf_vqa.limits import MAX_LAYOUT_DEPTH

entries = st.text() | st.text('()"\\ \n') | st.sampled_from(list(SYMBOLS))
sources = st.sampled_from("IK")
entities = st.recursive(
    entries,
    lambda inner: (
        st.builds(Query, st.just("ar"), sources, inner, entries)
        | st.builds(Query, st.just("rb"), sources, entries, inner)
    ),
    max_leaves=4,
)
layouts = st.builds(Query, st.just("ab"), sources, entities, entities)


def test_the_papers_example():
    text = "(Q_ar_K (Q_rb_I on desk) UsedFor)"
    layout = parse_layout(text)
    assert layout == Query("ar", "K", Query("rb", "I", "on", "desk"), "UsedFor")
    assert (str(layout), layout.depth, layout.uses_knowledge) == (text, 2, True)
    assert [step.symbol for step in layout.steps()] == ["Q_rb_I", "Q_ar_K"]


@given(layouts)
def test_any_entry_text_survives_printing(layout):
    assert parse_layout(str(layout)) == layout


@given(st.lists(st.sampled_from(["(", ")", '"', "\\", " ", "a", "(Q_ar_K ", "(Q_ab_I ", '"b c"'])).map("".join))
def test_any_text_is_parsed_or_refused(text):
    with suppress(InputError):
        assert parse_layout(str(layout := parse_layout(text))) == layout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must start with"),
        ("(Q_xx_I a b)", "one of Q_ab_I"),
        ("(Q_ar_I a)", "two arguments"),
        ("(Q_rb_I on dining table)", "double quotes"),
        ('(Q_rb_I on "desk)', "not a complete JSON string"),
        ("(Q_ar_I a b) c", "text follows"),
        ("(Q_ar_I (Q_ab_I a b) on)", "needs an entity"),
        ("(Q_ar_I a (Q_ar_I a on))", "needs a relation"),
        ("(Q_ar_I " * 100_000, "queries deep"),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_layout(text)


def test_the_depth_limit_holds_for_built_layouts_too():
    layout = parse_layout("(Q_ar_I " * MAX_LAYOUT_DEPTH + "cup" + " on)" * MAX_LAYOUT_DEPTH)
    with pytest.raises(InputError, match="queries deep"):
        Query("ar", "I", layout, "on")


@pytest.mark.parametrize(
    ("qtype", "reason", "layout", "step_answers"),
    [
        (0, ["ArB"], "(Q_ab_I A B)", "r"),
        (1, ["ArB"], "(Q_ar_I A r)", "B"),
        (2, ["ArB"], "(Q_rb_I r B)", "A"),
        (3, ["ArB", "BsC"], "(Q_ab_K (Q_ar_I A r) C)", "Bs"),
        (4, ["ArB", "BsC"], "(Q_ab_I A (Q_rb_K s C))", "Br"),
        (5, ["ArB", "BsC"], "(Q_ar_K (Q_ar_I A r) s)", "BC"),
        (5, ["BrA", "BsC"], "(Q_ar_K (Q_rb_I r A) s)", "BC"),
        (6, ["ArB", "BsC"], "(Q_rb_I r (Q_rb_K s C))", "BA"),
    ],
)
def test_layouts_follow_table_two(qtype, reason, layout, step_answers):
    assert str(derive_layout(qtype, reason, [False, True])) == layout
    assert derive_step_answers(qtype, reason) == list(step_answers)


def test_a_type_needs_its_number_of_triplets():
    with pytest.raises(InputError, match="found type 4 with 1"):
        derive_layout(4, ["ArB"], [False])
