import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.errors import InputError
from hf_vqa.scoring.vqa import official_and_normalised, question_score, vote_score
from hf_vqa.text.normalisation import canonical_answer, lenient_answer, normalise_answer, trim_answer

TEXTS = st.text() | st.text("aA1 ,.-?'\n", max_size=12)
NEAR_MISSES = st.sampled_from(["two", "2", "Two.", " two", "two\n", "a", "", "t-shirt", "t shirt"])


def test_every_golden_vector_matches(golden_vqa):
    assert len(golden_vqa) == 400
    for case in golden_vqa:
        assert normalise_answer(case["prediction"]) == case["normalised_prediction"], case
        assert question_score(case["prediction"], case["references"]) == pytest.approx(case["accuracy"], abs=1e-9)


@given(NEAR_MISSES, st.lists(NEAR_MISSES, min_size=10, max_size=10) | NEAR_MISSES.map(lambda text: [text] * 10))
def test_the_shortcuts_agree_with_leaving_each_reference_out(prediction, references):
    def left_out(form):
        forms = [form(reference) for reference in references]
        return sum(min(1, (forms[:i] + forms[i + 1 :]).count(form(prediction)) / 3) for i in range(10)) / 10

    official = left_out(trim_answer if len(set(map(trim_answer, references))) == 1 else normalise_answer)
    assert official_and_normalised(prediction, references) == pytest.approx((official, left_out(normalise_answer)))


def test_vote_tables():
    assert [vote_score(matches, 10) for matches in range(6)] == [0, 0.3, 0.6, 0.9, 1, 1]
    assert [vote_score(matches, 2) for matches in range(3)] == [0, 0.5, 1]
    assert all(vote_score(count, count) == 1 for count in range(1, 30))


def test_one_reference_means_exact_match():
    assert question_score("cat", ["cat"]) == question_score("cat", "cat") == 1
    assert question_score("c", "cat") == question_score("Cat", ["cat"]) == 0
    with pytest.raises(InputError, match="at least one reference"):
        question_score("cat", [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("T-shirt", "t shirt"), ("1,000 t-shirts", "1000 tshirts"), ("None.", "0"), ("the dont 3.5", "don't 3.5")],
)
def test_official_normalisation(text, expected):
    assert normalise_answer(text) == expected


def test_the_canonical_form_merges_spellings_and_keeps_meanings():
    assert {canonical_answer(text) for text in ("Yes", "yes.", " yes", "YES!\r\n")} == {"yes"}
    assert canonical_answer("Chair,table ,  lamp") == "chair, table, lamp"
    assert canonical_answer("cafe\N{COMBINING ACUTE ACCENT}") == "café"
    kept = ["none", "na", "007", "1.0", "t-shirt", "3.5", ".5", "1,000", "-5", "a", "?", "10:30", "two"]
    assert [canonical_answer(text) for text in kept] == kept


@given(TEXTS)
def test_the_canonical_form_is_stable_and_never_erases_an_answer(text):
    canonical = canonical_answer(text)
    assert canonical_answer(canonical) == canonical
    assert bool(canonical) == bool(lenient_answer(text)) == bool(text.strip())


@pytest.mark.parametrize(
    "pair",
    [
        *("The Dogs/dog", "buses/a bus", "horses/horse", "berries/berry", "cookies/cookie", "ties/tie", "skis/ski"),
        *("knives/knife", "benches/bench", "women/woman", "T-shirts/t_shirt", "Two/2", "bed, lamps/lamp,bed"),
    ],
)
def test_the_lenient_form_merges(pair):
    assert len(set(map(lenient_answer, pair.split("/")))) == 1


@pytest.mark.parametrize("pair", ["plane/plan", "-5/5", "3.5/35", "a/an", "news/new", "bed, lamp/bed", "1990s/1990"])
def test_the_lenient_form_keeps_apart(pair):
    assert len(set(map(lenient_answer, pair.split("/")))) == 2
