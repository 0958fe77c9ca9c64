"""DAG on a frozen fusion encoder, against transformers' own BLIP. The networks are tiny and random."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.export import Dim
from transformers import AutoModel, AutoProcessor, BlipForQuestionAnswering

import hf_vqa
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.models.dag.prior import NameTree
from hf_vqa.vision import blip, fusion
from hf_vqa.vision.backbones import load_backbone
from hf_vqa.vision.blip import fusion_encoder
from hf_vqa.vision.decoding import decode, name_tokens, prefix_numbers
from hf_vqa.vision.extraction import open_store
from hf_vqa.vision.fusion import Patches
from hf_vqa.vision.result_cache import RESULTS
from hf_vqa.vision.spec import FeatureSpec
from tests import tiny

CPU = torch.device("cpu")
QUESTIONS = ["is it red?", "what shape is left of the circle?", "a?"]
NAMES = ["a", "ab", "b c", "yes"]


@pytest.fixture
def exact(tiny_blip, monkeypatch):
    """The spec of a BLIP that loads in float32, whatever this CPU does best. It is too narrow to be quantised."""
    monkeypatch.setattr(blip, "fast_dtype", lambda device: torch.float32)
    yield FeatureSpec.for_backbone(str(tiny_blip), 48)
    for loader in (fusion_encoder, load_backbone):
        loader.cache_clear()


@pytest.fixture(scope="module")
def taught(few_drawn, tiny_blip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "taught"
    return tiny.train(few_drawn, folder, backbone=tiny_blip, resolution=64, epochs=12, learning_rate=0.01)


@pytest.fixture
def photo(few_drawn):
    row = next(PreparedDataset.open(few_drawn).rows("test"))
    return row.photo_root / row["image"]


@pytest.mark.parametrize("runtime", ["torch", "onnx"])
@torch.no_grad()
def test_the_likelihood_of_a_whole_name_is_that_of_transformers_own_blip(exact, tiny_blip, runtime, monkeypatch):
    monkeypatch.setenv("HF_VQA_RUNTIME", runtime)
    stock, encoder, backbone = (
        BlipForQuestionAnswering.from_pretrained(tiny_blip),
        fusion_encoder(exact, CPU),
        load_backbone(exact, CPU),
    )
    pixels = torch.randint(256, (2, 48, 48, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    patches = torch.cat([backbone(photo[None], backbone.boxes[None]) for photo in pixels])
    seen = stock.vision_model(pixels.permute(0, 3, 1, 2) / 127.5 - 1, interpolate_pos_encoding=True)[0]
    torch.testing.assert_close(patches.float(), seen, rtol=2e-3, atol=2e-3)

    photos, texts, names = [0, 0, 1], encoder.tokenize(QUESTIONS), name_tokens(encoder, NAMES)
    fused = encoder(Patches("first", patches[0]), texts[:2]) + encoder(Patches("second", patches[1]), texts[2:])
    for at, ids, decoded in zip(photos, texts, decode(encoder, fused, [names] * 3), strict=True):
        states = stock.text_encoder(torch.tensor([ids]), encoder_hidden_states=patches[at, None].float())[0]
        tree = dict(zip(decoded.leaves.tolist(), decoded.likelihoods.tolist(), strict=True))
        for name in names:
            inputs = torch.tensor([[encoder.settings.opening_token, *name[:-1]]])
            steps = stock.text_decoder(inputs, encoder_hidden_states=states).logits[0].log_softmax(-1)
            assert tree[prefix_numbers(name)[-1]] == pytest.approx(
                steps[range(len(name)), name].sum().item(), abs=1e-3
            )
        assert np.exp(decoded.likelihoods).sum() <= 1.001  # no two leaves overlap


def test_each_name_finds_the_leaf_that_it_passes_through():
    names = [[5, 3], [7, 8, 9, 3], [5, 6, 3], [7, 3], [4, 3], [5, 3]]
    leaves = [prefix_numbers(tokens)[-1] for tokens in ([7], [5, 3], [9], [5, 6])]
    leaf_of, unread = NameTree(names)(torch.tensor([[*leaves, -1]]))
    assert leaf_of.tolist() == [[1, 0, 3, 0, -1, 1]]
    assert unread[leaf_of >= 0].tolist() == [0, 3, 1, 1, 0]


def test_a_photos_keys_are_computed_once(exact, monkeypatch):
    encoder, calls = fusion_encoder(exact, CPU), []
    encoder.networks.photo_memory.module.register_forward_hook(lambda *_: calls.append(1))
    monkeypatch.setattr(encoder, "_memories", fusion.Recent(2))
    for text in encoder.tokenize(QUESTIONS):
        encoder(Patches("one", torch.ones(10, 16)), [text])
    assert len(calls) == 1


def test_it_learns_and_a_second_run_reads_the_cache_alone(taught, few_drawn, tiny_blip, tmp_path, monkeypatch):
    history = tiny.record_of(taught)["history"]
    assert history[-1]["loss"] < 0.7 * history[0]["loss"]
    monkeypatch.setattr(fusion.FusionEncoder, "__call__", None)
    tiny.train(few_drawn, tmp_path / "again", backbone=tiny_blip, resolution=64, seed=1)


def test_a_score_depends_on_neither_top_k_nor_the_batch_nor_the_interface(taught, few_drawn, tmp_path):
    vqa, rows = hf_vqa.pipeline(taught), list(PreparedDataset.open(few_drawn).rows("test"))
    together = [answers[0] for answers in vqa(rows, top_k=5)]
    assert tiny.run("predict", few_drawn, "--model", taught, "--out", tmp_path / "out.jsonl") == 0
    for others in ([vqa(row, top_k=1)[0] for row in rows], tiny.lines_of(tmp_path / "out.jsonl")):
        assert [it["answer"] for it in others] == [it["answer"] for it in together]
        assert [it["score"] for it in others] == pytest.approx([it["score"] for it in together], abs=0.01)


def test_choices_are_spelt_as_given_in_any_order_and_any_words(taught, photo):
    vqa, choices = hf_vqa.pipeline(taught), ["Red", "BLUE.", "quince"]
    answers = vqa(photo, "What color is the circle?", choices=choices)
    assert {answer["answer"] for answer in answers} == set(choices)
    assert sum(answer["score"] for answer in answers) <= 1.001
    assert vqa(photo, "What color is the circle?", choices=choices[::-1]) == tiny.nearly(answers)


def test_a_further_round_of_teaching_leaves_the_earlier_one_as_it_was(taught, few_drawn, tmp_path):
    again = tiny.train(few_drawn, tmp_path / "again", "--from", taught, backbone=None, learning_rate=0.01)
    before, after = tiny.weights_of(taught), tiny.weights_of(again)
    assert any(name.startswith("networks.1.") for name in after)
    assert all(torch.equal(tensor, after[name][: len(tensor)]) for name, tensor in before.items())
    assert tiny.record_of(again)["before"]["accuracy"] == tiny.record_of(taught)["validation"]["accuracy"]


def test_with_its_gate_shut_a_correction_changes_nothing(taught, photo):
    model, processor = AutoModel.from_pretrained(taught), AutoProcessor.from_pretrained(taught)
    inputs = processor(images=photo, text=QUESTIONS)
    prior = model.prior(inputs["name_leaves"], inputs["name_likelihoods"], model.table)
    for bias, is_prior in [(-1e3, True), (1e3, False)]:
        torch.nn.init.constant_(model.networks[0].gate.output.bias, bias)
        assert torch.allclose(model(**inputs).logits, prior, atol=1e-4) == is_prior


def test_an_export_answers_other_questions(taught, photo):
    model, processor = AutoModel.from_pretrained(taught), AutoProcessor.from_pretrained(taught)
    example = dict(processor(images=[photo, Image.new("RGB", (9, 9))], text=QUESTIONS[:2]))
    axes = {name: dict.fromkeys(range(min(2, tensor.ndim)), Dim.AUTO) for name, tensor in example.items()}
    exported = torch.export.export(model, (), example, dynamic_shapes=axes).module()
    other = dict(processor(images=photo, text=["Is there a cross?", "How many?", "Which is it?"]))
    torch.testing.assert_close(exported(**other).logits, model(**other).logits, rtol=1e-4, atol=1e-4)


def test_a_table_is_refitted_on_all_its_rows_and_reports_before_and_after(taught, few_drawn, tmp_path, capsys):
    rows = list(PreparedDataset.open(few_drawn).rows("train"))
    table = tmp_path / "rows.jsonl"
    lines = [
        {"image": str(row.photo_root / row["image"]), "question": "Whose is it?", "answer": f"owner {at}"}
        for at, row in enumerate(rows)
    ]
    table.write_text("\n".join(map(json.dumps, {line["image"]: line for line in lines}.values())))
    space = json.loads((taught / "label_space.json").read_text())
    record = tiny.record_of(tiny.train(table, tmp_path / "model", "--from", taught, backbone=None))
    printed = capsys.readouterr().out
    assert record["refitted"] and "Before:" in printed and "95% interval" in printed and "too small to tell" in printed
    grown = json.loads((tmp_path / "model" / "label_space.json").read_text())
    added = sum(map(len, grown.values())) - sum(map(len, space.values()))
    assert added == len(table.read_text().splitlines())  # the held-out rows' answers too


def test_a_damaged_cache_of_results_is_done_without(taught, few_drawn, tiny_blip, tmp_path):
    assert (
        tiny.run("extract", few_drawn, "--backbone", tiny_blip, "--resolution", 64, "--out", tmp_path / "store") == 0
    )
    (tmp_path / "store" / RESULTS).write_bytes(b"not a database, by any means")
    model = shutil.copytree(taught, tmp_path / "model")
    assert tiny.run("evaluate", "--model", model, "--data", few_drawn, "--features", tmp_path / "store") == 0


def test_each_runtime_has_its_own_store_of_patches(exact, monkeypatch):
    monkeypatch.setenv("HF_VQA_DEVICE", "cpu")
    first = open_store(exact).folder
    monkeypatch.setenv("HF_VQA_RUNTIME", "torch")
    assert open_store(exact).folder != first
