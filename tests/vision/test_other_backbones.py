"""Backbones of other kinds and sizes either work, with the features that they always had, or say why not."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from PIL import Image
from transformers import AutoModel, SiglipTextModel

import hf_vqa
from hf_vqa import InputError
from hf_vqa.pretrained import load_network
from hf_vqa.vision import backbones, text_anchors
from hf_vqa.vision.backbones import load_backbone
from hf_vqa.vision.encoding import encode
from hf_vqa.vision.extraction import open_store
from hf_vqa.vision.spec import WINDOWS, FeatureSpec
from tests import tiny
from tests.stand_in_hub import Repo

CPU = torch.device("cpu")
NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(50, 70, 3), dtype=np.uint8))
TEXT = {"text_config": tiny.LAYERS | {"vocab_size": 80, "bos_token_id": 2, "eos_token_id": 3}}
STAGES = {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}


def sized(side, patch):
    return tiny.LAYERS | {"image_size": side, "patch_size": patch}


def spec_of(folder, kind, **settings):
    return FeatureSpec.for_backbone(str(tiny.write_network(folder, kind, **settings)))


def features_of(spec):
    [[encoded]] = encode([(NOISE, [None])], spec, CPU)
    return encoded.features


@pytest.mark.parametrize(
    ("kind", "settings", "side", "grid"),
    [
        ("vit", sized(96, 16), 96, 6),
        ("vit", sized(70, 16), 70, 4),
        ("clip", TEXT | {"vision_config": sized(84, 14)}, 84, 6),
        ("clip_vision_model", sized(90, 14), 90, 6),
        ("siglip", {"vision_config": sized(48, 14)}, 48, 3),
        # These take any size, and 0.1.0 gave them 224 pixels whatever their configs said.
        ("dinov2", sized(518, 14), 224, 16),
        ("dinov2", sized(96, 24), 224, 9),
        ("convnext", STAGES | {"image_size": 384}, 224, 28),
    ],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
@torch.no_grad()
def test_a_backbone_at_another_size_gives_its_own_patches(kind, settings, side, grid, tmp_path, monkeypatch):
    monkeypatch.setattr(backbones, "fast_dtype", lambda device: torch.float32)
    spec = spec_of(tmp_path, kind, **settings)
    assert spec.method == WINDOWS and features_of(spec).shape == (36, 16)
    backbone, whole = load_backbone(spec, CPU), AutoModel.from_pretrained(tmp_path)
    assert backbone.side == side
    pixels = torch.rand(1, 3, side, side)
    states = getattr(whole, "vision_model", whole)(2 * pixels - 1).last_hidden_state
    expected = states.flatten(2).mT if states.ndim == 4 else states[:, -(grid**2) :]
    torch.testing.assert_close(backbone.patches(pixels), expected)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("siglip2", TEXT | {"vision_config": tiny.LAYERS}, "is a NaFlex model"),
        ("vit", sized([64, 32], 16), "gives no square grid of patches"),
    ],
    ids=["naflex", "oblong"],
)
def test_a_backbone_that_cannot_work_says_why(kind, settings, message, tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path}: {message}"):
        features_of(spec_of(tmp_path, kind, **settings))


def test_preprocessing_with_no_mean_is_refused(tmp_path):
    (tiny.write_network(tmp_path, "resnet") / "preprocessor_config.json").write_text("{}")
    with pytest.raises(InputError, match="gives no image_mean"):
        features_of(FeatureSpec.for_backbone(str(tmp_path)))


def test_siglip2_is_resized_as_configured_and_its_older_features_stay_apart(tiny_siglip, tmp_path):
    file = tiny.write_network(tmp_path / "siglip2", "siglip") / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"resample": Image.Resampling.BILINEAR}))
    spec = FeatureSpec.for_backbone(str(file.parent))
    older, backbone = replace(spec, method=WINDOWS), load_backbone(spec, CPU)
    pixels = torch.tensor(np.array(NOISE.resize((32, 32), Image.Resampling.BILINEAR)))
    assert torch.equal(features_of(spec), backbone(pixels[None], backbone.boxes[None])[0])
    assert torch.equal(features_of(older), features_of(FeatureSpec.for_backbone(str(tiny_siglip))))
    assert not torch.equal(features_of(older), features_of(spec))
    with pytest.raises(InputError, match="holds features made with"):
        open_store(spec, open_store(older).folder)


def test_casting_after_loading_gives_the_weights_of_loading_in_that_dtype(tiny_siglip):
    cast = load_network(SiglipTextModel, torch.bfloat16, pretrained_model_name_or_path=tiny_siglip)
    direct = SiglipTextModel.from_pretrained(tiny_siglip, dtype=torch.bfloat16)
    torch.testing.assert_close(cast.state_dict(), direct.state_dict(), rtol=0, atol=0)


def test_a_new_word_works_offline_after_a_first_run_that_had_none(
    hub, few_drawn, tiny_siglip, tmp_path, monkeypatch, capsys
):
    def start_afresh(cache):
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / cache))
        monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path / f"{cache}-features"))
        for loader in (load_backbone, text_anchors.text_anchors, text_anchors._load_tower):
            loader.cache_clear()

    hub.repos["model", "me/siglip"] = Repo(False, {file.name: file.read_bytes() for file in tiny_siglip.iterdir()})
    start_afresh("trainer")
    vqa = hf_vqa.pipeline(tiny.train(few_drawn, tmp_path / "model", backbone="me/siglip"))
    online = vqa(NOISE, "What color is the axolotl?")

    start_afresh("user")
    vqa(NOISE.rotate(90), next(iter(vqa.model.label_space.groups["color"])))
    assert list((tmp_path / "user").rglob("model.safetensors"))
    assert "Fetching" not in capsys.readouterr().err
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.repos.clear()
    assert vqa(NOISE, "What color is the axolotl?") == tiny.nearly(online)
    start_afresh("next")
