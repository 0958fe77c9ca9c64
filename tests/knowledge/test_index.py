import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.knowledge import index
from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.index import FactIndex, best
from hf_vqa.knowledge.sentences import TextModel, embed
from tests import tiny

NAMES = st.sampled_from(["bike", "Bicycles", "Room 101", "Room 103", "blood A+", "blood A-", "blood A", "é\0"])
MANY = [Fact(f"crate {number}", "stored in", f"bay {number % 7}") for number in range(1500)]


@given(st.lists(st.builds(Fact, NAMES, st.just("near"), NAMES), max_size=8), NAMES, st.sampled_from([0, 2]))
def test_an_entitys_facts_are_those_that_a_scan_finds(facts, name, end):
    expected = [at for at, fact in enumerate(facts) if entity_key(fact[end]) == entity_key(name)]
    assert FactIndex(facts).with_end(end, entity_key(name)).tolist() == expected


@given(st.lists(st.integers(-2, 3), max_size=12), st.integers(1, 5))
def test_the_best_scores_are_those_that_a_stable_sort_puts_first(scores, count):
    expected = sorted((at for at, score in enumerate(scores) if score > 0), key=lambda at: -scores[at])
    assert best(np.array(scores), count) == expected[:count]


def test_names_that_differ_by_a_sign_are_different():
    assert len({entity_key(name) for name in ("blood A+", "blood A-", "blood A", "blood", "B", "B-", "B+")}) == 7


def test_a_number_finds_its_fact_among_many():
    assert best(FactIndex(MANY).relevance("Where is crate 1234?").words, 1) == [1234]


def test_an_edit_embeds_only_its_own_block_and_a_second_load_nothing(tmp_path, monkeypatch):
    encoder, embedded = TextModel(str(tiny.write_network(tmp_path / "bert", "bert"))), []
    monkeypatch.setattr(index, "embed", lambda *given: embedded.append(len(given[1])) or embed(*given))
    vector = embed(encoder, ["crate 5 stored in the loft"])[0]
    first = FactIndex(MANY, encoder).relevance("", vector).meaning
    assert sum(embedded) == len(MANY)
    embedded.clear()
    assert (FactIndex(MANY, encoder).relevance("", vector).meaning == first).all() and not embedded
    edited = FactIndex([*MANY[:5], Fact("crate 5", "stored in", "the loft"), *MANY[6:]], encoder)
    assert len(embedded) == 1 and edited.relevance("", vector).meaning[5] == pytest.approx(1, abs=0.01)


def test_a_few_facts_leave_nothing_on_disk_and_a_damaged_cache_is_done_without(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path))
    FactIndex(MANY[:100])
    assert not [*tmp_path.iterdir()]
    (tmp_path / index.CACHE).write_text("damaged")
    assert FactIndex(MANY).with_end(0, "crate 9").tolist() == [9]
