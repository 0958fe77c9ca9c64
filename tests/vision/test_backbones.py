import pytest
import torch
from transformers import SiglipModel

from hf_vqa import InputError
from hf_vqa.scoring.boxes import box_iou
from hf_vqa.vision import backbones
from hf_vqa.vision.backbones import load_backbone
from hf_vqa.vision.spec import FeatureSpec
from hf_vqa.vision.text_anchors import TextAnchors, has_text_tower
from hf_vqa.vision.windows import WINDOW_BOXES, patch_coverage
from tests import tiny

CPU = torch.device("cpu")


def random_pixels(side):
    return torch.randint(256, (2, side, side, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def test_siglips_regions_are_its_own_head_on_the_patches_in_each_window(tiny_siglip, monkeypatch):
    monkeypatch.setattr(backbones, "fast_dtype", lambda device: torch.float32)
    backbone = load_backbone.__wrapped__(FeatureSpec.for_backbone(str(tiny_siglip)), CPU)
    pixels, boxes = random_pixels(32), torch.tensor([[[0, 0, 1, 1], [0.5, 0, 1, 0.25]]])
    whole, corner = backbone(pixels, boxes).float().unbind(1)

    tower = SiglipModel.from_pretrained(tiny_siglip).vision_model
    plain = tower(pixels.permute(0, 3, 1, 2) / 127.5 - 1)
    in_corner = plain.last_hidden_state.unflatten(1, (8, 8))[:, :2, 4:].flatten(1, 2)
    torch.testing.assert_close(whole, plain.pooler_output, atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(corner, tower.head(in_corner), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("kind", ["siglip", "resnet", "dinov2"])
def test_a_backbone_loads_quietly_and_treats_each_photo_alone(kind, tmp_path, capfd):
    spec = FeatureSpec.for_backbone(str(tiny.write_network(tmp_path, kind)))
    backbone = load_backbone(spec, CPU)
    pixels = random_pixels(backbone.side)
    features = backbone(pixels, WINDOW_BOXES[None])
    assert features.shape == (2, 36, 16) and features.dtype == torch.float16
    assert not torch.equal(features[:, 1], features[:, 2])
    torch.testing.assert_close(backbone(pixels[1:], WINDOW_BOXES[None]), features[1:], atol=0.02, rtol=0.02)
    assert has_text_tower(spec) == (kind == "siglip")
    assert capfd.readouterr() == ("", "")


def test_a_text_model_is_no_backbone(tmp_path):
    with pytest.raises(InputError, match="is no vision backbone"):
        load_backbone(FeatureSpec.for_backbone(str(tiny.write_network(tmp_path, "bert"))), CPU)


def test_a_backbone_that_changed_is_another_backbone(tmp_path):
    before = FeatureSpec.for_backbone(str(tiny.write_network(tmp_path, "resnet")))
    after = FeatureSpec.for_backbone(str(tiny.write_network(tmp_path, "resnet", seed=1)))
    assert before.folder_name != after.folder_name
    with pytest.raises(InputError, match="has changed since the features were made"):
        load_backbone(before, CPU)


def test_text_anchors_are_the_same_in_a_batch_alone_and_from_the_store(tiny_siglip):
    spec, words = FeatureSpec.for_backbone(str(tiny_siglip)), [f"thing{number}" for number in range(20)]
    alone = TextAnchors(spec)(words[3:4])
    together = TextAnchors(spec)(words)
    assert "a photo of thing3" in TextAnchors(spec).store
    torch.testing.assert_close(together[3:4], alone, atol=0.01, rtol=0)
    torch.testing.assert_close(together.norm(dim=1), torch.ones(20), atol=0.01, rtol=0)


def test_coverage_is_each_patchs_share_of_the_box():
    boxes = torch.tensor([[0, 0, 0.75, 0.5], [0.9, 0.1, 0.9, 0.1], [1, 1, 1.2, 1.2]])
    expected = torch.tensor([[2 / 3, 1 / 3, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    torch.testing.assert_close(patch_coverage(boxes, 2), expected)


def test_overlap_of_boxes():
    others = torch.tensor([[0, 0, 0.5, 0.5], [0.25, 0, 0.75, 0.5], [0.6, 0.6, 1, 1], [0, 0, 0, 0]])
    torch.testing.assert_close(box_iou(others[0], others), torch.tensor([1, 1 / 3, 0, 0]))
