"""The memory of taught rows, on a tiny random BLIP."""

import json

import pytest
import torch
from transformers import AutoModel, AutoProcessor

import hf_vqa
from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.models.dag.slots import SlotTable
from hf_vqa.training import memorising
from tests import tiny

QUESTIONS = ["Whose is it?", "这是谁的"]


@pytest.fixture(scope="module")
def rows(few_drawn):
    """Arbitrary answers, which nothing but the photo and the words together can give."""
    photos = sorted({str(row.photo_root / row["image"]) for row in PreparedDataset.open(few_drawn).rows("train")})
    return [
        {"image": photo, "question": question, "answer": str((at + shift) % 5), "split": "train"}
        for at, photo in enumerate(photos[:8])
        for shift, question in enumerate(QUESTIONS)
    ]


@pytest.fixture
def teach(tiny_blip, tmp_path):
    def taught(rows, **options):
        """The networks get one step too small to matter."""
        (table := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        options = {"backbone": tiny_blip, "resolution": 64, "epochs": 1, "learning_rate": 1e-9} | options
        return tiny.train(table, tmp_path / "model", "--overwrite", **options)

    return taught


def recalled(model, rows):
    answers = hf_vqa.pipeline(model)([{name: row[name] for name in ("image", "question")} for row in rows])
    return sum(best["answer"] == row["answer"] for row, (best, *_) in zip(rows, answers, strict=True))


def test_taught_rows_are_recalled_and_only_with_a_memory(teach, rows):
    assert recalled(teach(rows), rows) == len(rows)
    without = teach(rows, memory_share=0)
    assert recalled(without, rows) < len(rows) / 2
    assert not any(name.startswith("memories.") for name in tiny.weights_of(without))


@pytest.mark.parametrize("kept", [slice(1), slice(0, None, 2)], ids=["one row", "one question"])
def test_a_table_in_which_something_never_varies_gives_probabilities(teach, rows, kept):
    folder = teach(rows[kept])
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    logits = model(**processor(images=rows[-1]["image"], text=[*QUESTIONS, "Something else?"])).logits
    torch.testing.assert_close(logits.exp().sum(1), torch.ones(3))
    assert recalled(folder, rows[kept]) == len(rows[kept])


def test_a_large_table_is_sampled_and_its_memory_counts_less(teach, rows, monkeypatch):
    monkeypatch.setattr(memorising, "MOST_ROWS", len(rows) // 4)
    model = AutoModel.from_pretrained(teach(rows))
    assert len(model.memories["0"].keys) == len(rows) // 4
    assert model.memories["0"].share.item() == pytest.approx(model.config.memory_share / 4)


def test_an_added_concept_leaves_the_memory_with_the_same_answers(teach, rows):
    folder = teach([*rows, rows[0] | {"question": "Which color?", "answer": "red"}])
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    inputs = processor(images=[row["image"] for row in rows], text=[row["question"] for row in rows])
    grown = model.with_concepts({model.slots[0][0]: ["quince"]})  # which moves the later groups' slots
    assert [grown.slots[slot][1] for slot in grown(**inputs).logits.argmax(1)] == [row["answer"] for row in rows]


def test_each_sense_gets_its_concepts_total():
    table = SlotTable(LabelSpace({"color": ["orange", "red"], "fruit": ["fig", "orange"]}))
    assert table.concept_totals(torch.tensor([[1.0, 2, 4, 8]])).tolist() == [[9, 2, 4, 9]]
