import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.knowledge.layouts import KINDS, parse_layout
from hf_vqa.models.kmnet import KmNetConfig
from hf_vqa.models.kmnet.encoder import CPU_ROWS, WordEncoder
from hf_vqa.models.kmnet.estimator import LONGEST_SPAN, span_bounds, span_number
from hf_vqa.models.kmnet.grammar import SHAPES, SLOTS, unchain
from hf_vqa.models.kmnet.learner import MISSING_FACT_WEIGHT, final_answer_loss
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.visual import EntryAttention, VisualModule, VisualQueries, fuse
from hf_vqa.models.kmnet.wording import find_mention
from hf_vqa.text.stems import split
from hf_vqa.vision.regions import Regions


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
        ("What can the can hold?", "can", (3, 3)),
        ("Which is used for playing the songs?", "play song", (4, 6)),
        ("What is the animal in this photo?", "a cat in a hat", None),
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
    encoder, ids = WordEncoder(KmNetConfig(vocab_size=50), 8, 2).eval(), ragged_ids(2 * CPU_ROWS + 3)
    for row, together in zip(ids, encoder(ids), strict=True):
        torch.testing.assert_close(together[row != 0], encoder(row[row != 0][None])[0])


def test_noise_keeps_track_of_every_true_word():
    encoder, ids = WordEncoder(KmNetConfig(vocab_size=50, word_noise=0.4), 8, 1), ragged_ids(40)
    rows = torch.arange(len(ids))[:, None]
    noisy, places = encoder._noisy(ids, rows)
    found, true = noisy[rows, places][ids != 0], ids[ids != 0]
    assert ((found == true) | (found == 1)).all() and 0.4 < (found == true).float().mean() < 0.8
    assert noisy.count_nonzero() > 1.2 * len(true)


def test_the_fusion_is_equation_1_as_printed():
    torch.manual_seed(0)
    table, weights, question, attended = torch.randn(4, 7), torch.rand(7), torch.randn(5), torch.randn(3)
    w_h, w_g = torch.randn(3, 4), torch.randn(3, 5)
    expected = [max(0.0, float((w_h[i] @ table @ weights) * (w_g[i] @ question) * attended[i])) for i in range(3)]
    assert fuse(w_h @ table @ weights, w_g @ question, attended).tolist() == pytest.approx(expected, abs=1e-5)
    assert 0 in expected and any(expected)


def test_the_visual_module_attends_and_fuses_by_equation_1():
    """With 1 + W^G q and 1 + f as the last two factors, which docs/kmnet.md records."""
    torch.manual_seed(0)
    config = KmNetConfig(scene_things=["cup", "desk"], scene_relations=["on"], hidden_size=6, feature_size=5)
    attention, visual = (kind(config, Lexicon(config)).eval() for kind in (EntryAttention, VisualModule))
    torch.nn.init.normal_(attention.own)
    view = attention(Regions(torch.randn(1, 4, 5), torch.rand(1, 4, 4), torch.ones(1, 4, dtype=torch.bool)))
    question, joined, maps = torch.randn(1, 6), [], view.maps[0].T[1:]
    visual.fusion.register_forward_pre_hook(lambda _, inputs: joined.append(inputs[0][0]))
    queries = VisualQueries(*np.array([[0], [KINDS.index("ab")], [1], [0]]))
    visual(view, question, np.array([0]), queries, view.things[None, 1:], maps[None])
    for side, weights in enumerate(torch.eye(3)[1:]):  # ê for the cup on the left, and for the desk on the right
        entry, regions = weights @ view.things, view.keys[0]  # E ê, and V
        f = (regions @ visual.attention(entry) / 6**0.5 + 2 * maps[side]).softmax(0) @ regions
        m = torch.relu(visual.entry(entry) * (1 + visual.question(question[0])) * (1 + f))
        torch.testing.assert_close(joined[0][6 * side : 6 * side + 6], m)


def test_the_final_answer_loss_sums_over_the_routes_that_reach_the_answer():
    odds = torch.tensor([[2.0, 3, 4, 5], [2, 3, 4, 5]])  # three routes and a plain answer, against 1 for no answer
    reaches = torch.tensor([[True, False, True], [False] * 3])
    expected = -np.log(6 / 15) - MISSING_FACT_WEIGHT * np.log(1 / 9), -np.log(5 / 15)
    assert final_answer_loss(odds.log(), reaches, torch.tensor([1, 1])).item() == pytest.approx(np.mean(expected))
