"""Files that earlier releases wrote give the same results today."""

import json
import shutil
from itertools import product

import pytest
import torch
from safetensors.torch import load_file, save_file

import hf_vqa
from hf_vqa.models.kmnet.ranker import FIRST_WEIGHTS
from hf_vqa.training.checkpoints import checkpoint_record
from hf_vqa.vision.extraction import PhotoCrop, extract, open_store
from hf_vqa.vision.store import FeatureStore
from tests import tiny
from tests.stored_samples import (
    ADDED_FACTS,
    CHECKPOINT,
    DATA,
    EXPORT,
    FOLDER,
    MODELS,
    PHOTO,
    RESUMED,
    STORE,
    answers_of,
    exported_answers,
    kmnet_contents,
    model_sample,
)


def every_version(name):
    return sorted(FOLDER.glob(f"{name}_v*"))


def test_every_current_format_has_a_sample():
    assert all(
        folder.is_dir() for folder in [STORE, CHECKPOINT, EXPORT, *map(model_sample, [*MODELS, "kmnet", "taught"])]
    )


@pytest.mark.parametrize("folder", every_version("store"), ids=lambda folder: folder.name)
def test_a_stored_photo_is_found_and_has_the_features_that_it_would_get_today(folder, tmp_path):
    stored = FeatureStore(folder)
    fresh = open_store(stored.spec, tmp_path)
    [key] = extract([PhotoCrop(PHOTO)], fresh)
    torch.testing.assert_close(stored[key], fresh[key], rtol=0, atol=5e-3)


@pytest.mark.parametrize("folder", [one for name in MODELS for one in every_version(name)], ids=lambda one: one.name)
def test_a_stored_model_gives_its_answers(folder):
    assert answers_of(folder) == tiny.nearly(json.loads((folder / "expected.json").read_text()), 1e-3)


@pytest.mark.parametrize("folder", every_version("kmnet"), ids=lambda folder: folder.name)
def test_a_stored_kmnet_gives_its_answers_and_keeps_its_words_and_facts(folder):
    contents, expected = kmnet_contents(folder), json.loads((folder / "expected.json").read_text())
    if folder.name == "kmnet_v1":  # its scores came from costs that a learnt ranker has replaced
        for one in (contents, expected):
            one["answers"] = [[best[name] for name in ("answer", "layout", "facts")] for best, *_ in one["answers"]]
            del one["answers"][2]  # it took the thing above the cross for the cross, and now declines
    if folder.name == "kmnet_v2":  # two runners-up took one circle for two, and shared the score
        for one, at in product((contents, expected), (4, 6)):
            one["answers"][at] = one["answers"][at][0] | {"score": None}
    assert contents == tiny.nearly(expected, 1e-3)
    added, shipped = contents["facts"][: len(ADDED_FACTS)], contents["facts"][len(ADDED_FACTS) :]
    assert sorted(map(tuple, added)) == sorted(ADDED_FACTS) and ["circle", "HasProperty", "round"] in shipped


@pytest.mark.parametrize("folder", every_version("kmnet"), ids=lambda folder: folder.name)
def test_a_stored_kmnet_opens_with_every_weight(folder):
    loaded = hf_vqa.pipeline(folder, device="cpu").model.state_dict()
    first = {f"ranker.{name}": weights for name, weights in load_file(FIRST_WEIGHTS).items()}
    torch.testing.assert_close(dict(loaded), first | tiny.weights_of(folder), rtol=0, atol=0)


@pytest.mark.parametrize("folder", every_version("checkpoint"), ids=lambda folder: folder.name)
def test_a_stored_checkpoint_finishes_its_run(folder, tmp_path, capsys):
    shutil.copytree(folder, tmp_path / "model.unfinished")
    history = tiny.record_of(tiny.train(DATA, tmp_path / "model", **RESUMED))["history"]
    assert "Resuming at step 3" in capsys.readouterr().err
    assert history == [pytest.approx(epoch, rel=0.01) for epoch in json.loads((folder / "expected.json").read_text())]


def test_a_newer_or_damaged_checkpoint_is_refused_and_kept(few_drawn, tmp_path, monkeypatch, capsys):
    tiny.train_until_interrupted(monkeypatch, 1, few_drawn, tmp_path / "model")
    path = tmp_path / "model.unfinished" / "checkpoint.safetensors"
    newer = json.dumps(checkpoint_record(path) | {"format_version": 99})
    save_file(load_file(path), tmp_path / "newer", {"record": newer})
    save_file({"model/other": torch.ones(1)}, tmp_path / "other", {"record": json.dumps(checkpoint_record(path))})
    for content, message in [
        ((tmp_path / "newer").read_bytes(), "Upgrade hf_vqa"),
        ((tmp_path / "other").read_bytes(), "does not fit"),
        (b"cut", "is damaged"),
    ]:
        path.write_bytes(content)
        assert tiny.run("train", *tiny.train_arguments(few_drawn, tmp_path / "model")) == 1
        assert message in capsys.readouterr().err and path.read_bytes() == content


@pytest.mark.parametrize("folder", every_version("taught"), ids=lambda folder: folder.name)
def test_a_stored_correction_to_blip_gives_its_answers(folder, has_backbones):
    if not has_backbones():
        pytest.skip("needs BLIP")
    expected = json.loads((folder / "expected.json").read_text())
    # BLIP runs in bfloat16 on some machines and in float32 on others, which may swap close answers.
    for answers, stored in zip(answers_of(folder), expected, strict=True):
        assert answers[0]["answer"] in [answer["answer"] for answer in stored]
        assert answers[0]["score"] == pytest.approx(stored[0]["score"], abs=0.05)


@pytest.mark.parametrize("folder", every_version("export"), ids=lambda folder: folder.name)
def test_a_stored_export_gives_its_answers(folder):
    assert exported_answers(folder) == tiny.nearly(json.loads((folder / "expected.json").read_text()), 5e-3)
