"""`hf-vqa tune`, on a tiny random BLIP."""

import re
import shutil

import pytest
import torch

import hf_vqa
from hf_vqa.cli import tune
from hf_vqa.cli.tune import _NUMBERS
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.runtime.examining import PhotoQuestion, examine
from hf_vqa.training import accelerators
from hf_vqa.training.answer_likelihood import answered_rows
from hf_vqa.training.tuning import TuningOptions
from hf_vqa.vision import blip
from hf_vqa.vision.decoding import name_tokens, prefix_numbers
from hf_vqa.vision.encoding import encode
from hf_vqa.vision.fusion import Patches
from hf_vqa.vision.spec import FeatureSpec
from tests import tiny

CPU = torch.device("cpu")


def command(data, backbone, out, *more):
    sizes = "--layers", 1, "--rank", 4, "--epochs", 2, "--learning-rate", 0.02, "--resolution", 32
    return "tune", "--data", data, "--backbone", backbone, "--out", out, "--device", "cpu", *sizes, *more


@pytest.fixture(scope="module")
def deep_blip(tmp_path_factory):
    """Each encoder has a lower layer as well as an upper one."""
    vision = tiny.LAYERS | {"num_hidden_layers": 2, "image_size": 64, "patch_size": 16, "initializer_range": 0.3}
    return tiny.write_network(tmp_path_factory.mktemp("backbones") / "deep-blip", "blip", vision_config=vision)


@pytest.fixture(scope="module")
def tuned(few_drawn, deep_blip, tmp_path_factory):
    out = tmp_path_factory.mktemp("backbones") / "my-blip"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accelerators, "fast_precision", lambda device: "no")
        assert tiny.run(*command(few_drawn, deep_blip, out)) == 0
    return out


def frozen_loss(backbone, data):
    """The validation loss by the encoder and decoder that answer questions, which share no code with tuning's."""
    spec, losses = FeatureSpec.for_backbone(str(backbone), 32), []
    encoder = blip.fusion_encoder.__wrapped__(spec, CPU)
    for row in answered_rows([PreparedDataset.open(data)], "validation"):
        [[photo]] = encode([(row["path"], [None])], spec, CPU)
        asked = PhotoQuestion(Patches(row["image"], photo.features), row["question"], (row["answer"],))
        [(_, leaves, likelihoods)], _ = examine(encoder, [asked])
        losses.append(-likelihoods[leaves == prefix_numbers(name_tokens(encoder, asked.names)[0])[-1]].item())
    return sum(losses) / len(losses)


def test_the_loss_falls_and_is_that_of_the_backbones_as_they_are_used(tuned, deep_blip, few_drawn, monkeypatch):
    monkeypatch.setattr(blip, "fast_dtype", lambda device: torch.float32)
    record = tiny.record_of(tuned)
    before, after = (record["validation"][name] for name in ("loss_before", "loss_after"))
    assert after == min(epoch["validation_loss"] for epoch in record["history"]) < before - 0.5
    assert [frozen_loss(it, few_drawn) for it in (deep_blip, tuned)] == pytest.approx([before, after], abs=0.005)


def test_only_the_encoders_upper_layers_change(tuned, deep_blip):
    before, after = tiny.weights_of(deep_blip), tiny.weights_of(tuned)
    assert before.keys() == after.keys()
    changed = {re.match(r"\D+\d*", name)[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"vision_model.encoder.layers.1", "text_encoder.encoder.layer.1"}


def test_a_taught_model_goes_on_with_the_tuned_backbone(tuned, tiny_blip, few_drawn, tmp_path):
    first = tiny.train(few_drawn, tmp_path / "first", backbone=tiny_blip, resolution=32)
    arguments = "--data", few_drawn, "--out", tmp_path / "second", "--set", "epochs=1"
    assert tiny.run("train", "--from", first, "--backbone", tuned, *arguments) == 0
    vqa = hf_vqa.pipeline(tmp_path / "second")
    assert vqa.model.config.feature_spec == FeatureSpec.for_backbone(str(tuned), 32)
    assert vqa(min(few_drawn.rglob("*.png")), "Is it red?", choices=["yes", "no"])[0]["answer"] in ("yes", "no")


def test_nothing_but_an_unedited_result_is_replaced(tuned, deep_blip, few_drawn, tiny_model, tmp_path, capsys):
    def said(status, *arguments):
        assert tiny.run(*arguments) == status
        return "".join(capsys.readouterr())

    out = shutil.copytree(tuned, tmp_path / "my-blip")
    assert re.search(r"before, and .* after(?s:.*)already tuned", said(0, *command(few_drawn, deep_blip, out)))
    assert "add --overwrite" in said(1, *command(few_drawn, deep_blip, out, "--epochs", 1))
    assert "in use" in said(1, *command(few_drawn, out, out, "--overwrite"))
    assert "in use" in said(1, "train", "--data", few_drawn, "--backbone", out, "--out", out, "--overwrite")
    assert "holds a model" in said(1, *command(few_drawn, deep_blip, tiny_model("dag"), "--overwrite"))
    said(0, *command(few_drawn, deep_blip, out, "--epochs", 1, "--overwrite"))
    (out / "notes.txt").write_text("mine")
    assert "notes.txt" in said(1, *command(few_drawn, deep_blip, out, "--overwrite"))
    assert len(tiny.record_of(out)["history"]) == 1 and list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize(
    ("more", "message"),
    [(("--layers", 3), "have 2 layers"), (("--epochs", 0), "epochs"), (("--backbone", "pixels"), "is not a BLIP")],
)
def test_a_bad_option_gets_one_line_and_leaves_nothing(more, message, few_drawn, tiny_blip, tmp_path, capsys):
    assert tiny.run(*command(few_drawn, tiny_blip, tmp_path / "out", *more)) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_without_peft_it_says_what_to_install(few_drawn, tiny_blip, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(tune, "find_spec", lambda name: None)
    assert tiny.run(*command(few_drawn, tiny_blip, tmp_path / "out")) == 1
    assert "pip install peft" in capsys.readouterr().err


def test_the_help_gives_the_true_defaults():
    defaults = {name: getattr(TuningOptions(), name) for name in _NUMBERS}
    told = {name: summary.partition("(default: ")[2][:-1] for name, (_, summary) in _NUMBERS.items()}
    assert told == {name: "starter-dag's" if value is None else str(value) for name, value in defaults.items()}
