import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.knowledge.layouts import parse_layout
from hf_vqa.models.kmnet import KmNetConfig
from hf_vqa.models.kmnet.encoder import CPU_ROWS, WordEncoder
from hf_vqa.models.kmnet.estimator import LONGEST_SPAN, span_bounds, span_number
from hf_vqa.models.kmnet.grammar import SHAPES, SLOTS, unchain
from hf_vqa.models.kmnet.words import find_mention, split


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_makes_a_layout_that_parses_back(shape):
    layout = None
    for node in shape:
        layout = node.query({"a": 'a "cat"', "r": "(on)", "b": "mat"}, layout)
    assert tuple(node for node, _ in unchain(parse_layout(str(layout)))) == shape
    assert sum(len(node.open_ends) for node in shape) <= SLOTS


@given(st.integers(0, 500), st.integers(0, LONGEST_SPAN - 1))
def test_a_spans_number_gives_it_back(start, extra):
    assert span_bounds(span_number(start, start + extra)) == (start, start + extra)


@pytest.mark.parametrize(
    ("question", "entry", "words"),
    [
        ("What can the can hold? I can see it", "can", (3, 3)),
        ("Which is used for playing the songs?", "play song", (4, 6)),
        ("What are the bikes for?", "a bicycle", (3, 3)),
        ("What is this room for?", "kitchen", None),
    ],
)
def test_an_entry_is_found_in_a_question(question, entry, words):
    assert find_mention(split(question), entry) == words


def ragged_ids(rows):
    torch.manual_seed(0)
    return torch.randint(2, 50, (rows, 9)) * (torch.arange(9) < torch.randint(1, 10, (rows, 1)))


def test_the_encoder_reads_a_question_alike_in_any_batch():
    encoder, ids = WordEncoder(KmNetConfig(vocab_size=50, hidden_size=8)).eval(), ragged_ids(2 * CPU_ROWS + 3)
    for row, together in zip(ids, encoder(ids), strict=True):
        torch.testing.assert_close(together[row != 0], encoder(row[row != 0][None])[0])


def test_noise_keeps_track_of_every_true_word():
    encoder, ids = WordEncoder(KmNetConfig(vocab_size=50, word_noise=0.4)), ragged_ids(40)
    rows = torch.arange(len(ids))[:, None]
    noisy, places = encoder._noisy(ids, rows)
    found, true = noisy[rows, places][ids != 0], ids[ids != 0]
    assert ((found == true) | (found == 1)).all() and 0.4 < (found == true).float().mean() < 0.8
    assert noisy.count_nonzero() > 1.2 * len(true)
