"""A model knows which photos it learnt from, and `evaluate` says so."""

import json
import shutil

import pytest
import torch
from huggingface_hub import constants

import hf_vqa
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.inference.learnt_photos import learnt_digests
from hf_vqa.models.loading import load_model
from hf_vqa.vision.spec import IMPORTED, FeatureSpec
from hf_vqa.vision.store import FeatureStore
from tests import tiny
from tests.stored_samples import DATA, FOLDER


@pytest.fixture
def counted(capsys):
    """The learnt and the scored photos, as `evaluate` gives them."""

    def counts(model, data, split, *arguments):
        capsys.readouterr()
        assert tiny.run("evaluate", "--model", model, "--data", data, "--split", split, "--json", *arguments) == 0
        result = json.loads(capsys.readouterr().out)
        return result.get("learnt_photos"), result.get("scored_photos")

    return counts


def photos_in(data, split):
    return {row["image_id"] for row in PreparedDataset.open(data).rows(split)}


@pytest.mark.parametrize("refit", [False, True])
def test_it_learnt_the_training_photos_and_after_a_refit_the_validation_ones(refit, few_drawn, tmp_path, counted):
    model = tiny.train(few_drawn, tmp_path / "model", refit=refit)
    for split, is_learnt in {"train": True, "validation": refit, "test": False}.items():
        count = len(photos_in(few_drawn, split))
        assert counted(model, few_drawn, split) == (count * is_learnt, count)
    assert "drawn_0" not in (model / "config.json").read_text()


def test_a_renamed_copy_or_a_box_of_a_photo_is_that_photo(few_drawn, tiny_model, tmp_path, capsys):
    dataset = PreparedDataset.open(few_drawn)
    for split in ("train", "test"):
        shutil.copy(dataset.photo_root / next(dataset.rows(split))["image"], tmp_path / f"was-{split[1]}.png")
    rows = [{"image": f"was-{letter}.png", "question": "What is it?", "answer": "circle"} for letter in "re"]
    rows.append(rows[0] | {"box": [0.1, 0.1, 0.5, 0.5]})
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    assert tiny.run("evaluate", "--model", tiny_model("dag"), "--data", tmp_path / "rows.json") == 0
    assert "The model learnt from 1 of these 2 photos, which flatters it.\n" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["dag", "kmnet"])
def test_the_record_is_inherited(name, tiny_model, data_for, few_hvqr, tmp_path, counted):
    other = DATA if name == "kmnet" else few_hvqr
    data = [few_hvqr, other] if name == "kmnet" else [other]
    assert tiny.run("train", "--from", tiny_model(name), "--data", *data, "--out", tmp_path, "--set", "epochs=1") == 0
    earlier, later = (learnt_digests(load_model(folder)[0].config) for folder in (tiny_model(name), tmp_path))
    assert earlier and earlier < later


def test_the_record_survives_new_concepts_and_an_upload(
    few_drawn, tiny_model, tiny_siglip, hub, tmp_path, monkeypatch
):
    vqa = hf_vqa.pipeline(tiny_model("dag"))
    vqa.with_concepts({"color": ["teal"]}).save_pretrained(tmp_path / "wider")
    assert load_model(tmp_path / "wider")[0].config.learnt_photos == vqa.model.config.learnt_photos is not None
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    vqa = hf_vqa.pipeline(tiny.train(few_drawn, tmp_path / "model"))
    vqa.push_to_hub("me/model")
    assert load_model("me/model")[0].config.learnt_photos == vqa.model.config.learnt_photos is not None


def test_imported_features_are_known_by_their_ids(few_drawn, tmp_path, counted):
    store = FeatureStore.create(tmp_path / "store", FeatureSpec("random, 4 wide", method=IMPORTED))
    ids = {split: photos_in(few_drawn, split) for split in ("train", "validation", "test")}
    store.add((key, torch.randn(2, 4), torch.rand(2, 4)) for keys in ids.values() for key in keys)
    model = tiny.train(few_drawn, tmp_path / "model", "--features", store.folder, backbone=None, word_vectors="none")
    assert counted(model, few_drawn, "train", "--features", store.folder) == (len(ids["train"]),) * 2
    assert counted(model, few_drawn, "test", "--features", store.folder) == (0, len(ids["test"]))


def test_a_model_with_no_record_says_nothing(counted):
    assert counted(FOLDER / "dag_v1", DATA, "train") == (None, None)
