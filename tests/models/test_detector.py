"""The detector: its boxes' bookkeeping, what `detect` promises, and learning from scene graphs."""

import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.errors import InputError
from hf_vqa.files.cache import cache_folder
from hf_vqa.knowledge.scene_graphs import SceneGraph, SceneObject
from hf_vqa.models.dag.boxes import SAME_THING, merge_duplicates
from hf_vqa.models.dag.detection import CANDIDATES, Detector
from hf_vqa.models.dag.running import detect
from hf_vqa.runtime.logits import logit
from hf_vqa.scoring.boxes import box_iou
from hf_vqa.text.inflection import singular
from hf_vqa.training.detector import train_detector
from hf_vqa.training.detector_examples import Example, graph_examples
from hf_vqa.training.detector_losses import presence_loss
from hf_vqa.vision.blip import fusion_encoder
from hf_vqa.vision.fusion import Patches
from hf_vqa.vision.spec import FeatureSpec

BOX = (0.1, 0.2, 0.5, 0.6)


@pytest.fixture(scope="module")
def encoder(tiny_blip):
    return fusion_encoder(FeatureSpec.for_backbone(str(tiny_blip), 64), torch.device("cpu"))


@pytest.fixture
def detector():
    torch.manual_seed(0)
    detector = Detector(16, 4, width=12).eval()
    torch.nn.init.normal_(detector.locator.head.weight, std=0.2)
    return detector


def noise(seed, side=4):
    return Patches(f"noise {seed} {side}", torch.randn(1 + side**2, 16, generator=torch.manual_seed(seed)))


def graph(*things):
    return SceneGraph("photo", 64, 64, tuple(SceneObject(*thing) for thing in things), ())


def with_square(seed):
    """Noise, and in two photos of three a cup that fills four patches."""
    features = noise(seed).features / 4 + torch.linspace(-1, 1, 16)
    if seed % 3 == 0:
        return graph(), Patches(f"empty {seed}", features)
    x, y = random.Random(seed).choices(range(3), k=2)
    features[1:].view(4, 4, 16)[y : y + 2, x : x + 2] *= -1
    return graph(("cup", (x / 4, y / 4, x / 4 + 0.5, y / 4 + 0.5))), Patches(f"cup {seed}", features)


@given(st.integers(0, 999), st.integers(1, 12))
def test_each_box_votes_once_and_winners_are_distinct(seed, cells):
    corners = torch.rand(2, cells, 2, generator=torch.manual_seed(seed)) * 0.3
    boxes, scores = torch.cat([corners, corners + 0.5], -1), torch.rand(2, cells) + 0.01
    winners, _, votes = merge_duplicates(boxes, scores, 12)
    torch.testing.assert_close(votes.sum(1), scores.sum(1))
    assert winners[:, 0].equal(scores.argmax(1))
    kept = boxes[0, winners[0, votes[0] > 0]]
    assert box_iou(kept[:, None], kept).tril(-1).max() < SAME_THING


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("side", [1, 4, 18, 24])
def test_any_phrase_on_any_grid_gets_boxes_and_counts_that_agree(detector, encoder, side, dtype):
    phrases = ["cup", "", " ?", "猫", "[SEP]", "very " * 200 + "long"]
    for found in detect(detector.to(dtype), encoder, [noise(0, side)] * len(phrases), phrases):
        assert 1 <= len(found.boxes) == len(found.scores) == len(found.count_logits) - 1 <= CANDIDATES
        assert found.boxes.min() >= 0 and found.boxes.max() <= 1 and (found.boxes[:, :2] < found.boxes[:, 2:]).all()
        assert (np.diff(found.scores) <= 0).all()
        assert np.exp(found.count_logits).sum() == pytest.approx(1, abs=1e-4)
        assert logit(np.exp(found.count_logits[0]), 1e-9) == pytest.approx(-found.presence, abs=1e-3)


def test_a_box_over_the_whole_photo_is_found_once(encoder):
    detector = Detector(16, 4, width=12).eval()
    detector.locator.head.bias.data[3:] = 9
    [found] = detect(detector, encoder, [noise(0)], ["sky"])
    assert len(found.boxes) < CANDIDATES and np.exp(found.count_logits).sum() == pytest.approx(1, abs=1e-4)


def test_results_do_not_depend_on_the_batch(detector, encoder):
    photos, phrases = [noise(0), noise(1), noise(0), noise(2)], ["cup", "fire hydrant", "dogs", "cup"]
    for photo, phrase, together in zip(photos, phrases, detect(detector, encoder, photos, phrases), strict=True):
        torch.testing.assert_close(detect(detector, encoder, [photo], [phrase])[0], together, atol=1e-4, rtol=0)
    assert detect(detector, encoder, [], []) == []


@given(st.lists(st.lists(st.sampled_from(["cup", "dog", "left lung", "lung"]), max_size=4), max_size=6), st.integers())
def test_only_things_that_a_graph_lacks_are_absent(names, seed):
    graphs = [graph(*((name, BOX) for name in of_graph)) for of_graph in names]
    for of_graph, examples in zip(names, graph_examples(graphs, random.Random(seed)), strict=True):
        for example in examples:
            noun = singular(example.phrase.split()[-1])
            assert example.present == any(name.endswith(noun) for name in of_graph) == bool(example.boxes)


def test_things_with_no_usable_box_are_present_but_not_counted():
    things = ("cup", BOX), ("cup", None), ("dog", (0.5, 0.5, 0.5, 0.9))
    [examples] = graph_examples([graph(*things)], random.Random(0))
    assert sorted(example[1:4] for example in examples) == [(True, (), False), (True, (BOX,), False)]


def test_a_doubtful_label_costs_little_when_it_is_contradicted():
    examples = [Example("sky", False), Example("sky", False, doubt=0.1)]
    assert presence_loss(torch.tensor([9.0, 9.0]), examples).tolist() == pytest.approx([9, 2.3], abs=0.01)


def test_it_learns_where_a_thing_is_and_when_it_is_absent(detector, encoder):
    graphs, photos = zip(*map(with_square, range(36)), strict=True)
    trained = train_detector(detector, encoder, graphs[:24], photos[:24], steps=40)

    def right(model):
        found = list(zip(graphs[24:], detect(model, encoder, photos[24:], ["cup"] * 12), strict=True))
        overlaps = [box_iou(it.boxes[0], np.array(true.objects[0].box)) for true, it in found if true.objects]
        return sum(overlap >= 0.5 for overlap in overlaps), sum(
            (it.presence > 0) == bool(true.objects) for true, it in found
        )

    (boxes_before, presence_before), (boxes, presence) = right(detector), right(trained)
    assert boxes_before <= 2 and boxes >= 7
    assert presence_before <= 9 and presence == 12


def test_training_is_seeded_and_leaves_nothing_behind(detector, encoder):
    graphs, photos = zip(*map(with_square, range(3)), strict=True)
    state = torch.get_rng_state()
    first, again, other = (train_detector(detector, encoder, graphs, photos, steps=2, seed=seed) for seed in (1, 1, 2))
    torch.testing.assert_close(first.state_dict(), again.state_dict(), atol=0, rtol=0)
    assert not first.locator.head.weight.equal(other.locator.head.weight)
    assert state.equal(torch.get_rng_state()) and not list(cache_folder().glob(".probes-*"))


def test_a_head_with_nothing_to_learn_from_is_kept(detector, encoder):
    """With no absent example, it would learn that everything is always there."""
    trained = train_detector(detector, encoder, [graph(("cup", BOX))], [noise(0)], steps=2)
    torch.testing.assert_close(trained.reader.state_dict(), detector.reader.state_dict())
    with pytest.raises(InputError, match="name no objects"):
        train_detector(detector, encoder, [graph()], [noise(0)])
