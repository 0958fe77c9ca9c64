"""What torch and transformers expect of any model."""

import numpy as np
import pytest
import torch
from torch.export import Dim
from transformers import Trainer, TrainingArguments

import hf_vqa
from hf_vqa.vision.regions import Regions
from tests import tiny
from tests.models.test_every_model import PHOTO_INDEX, case  # noqa: F401


def inputs_of(case, rows, photos, photo_index):  # noqa: F811
    arrays = {"photo_index": photo_index, **case.processor.encode(rows)}
    return Regions.stack(photos)._asdict() | {name: torch.as_tensor(values) for name, values in arrays.items()}


def test_an_export_answers_other_questions_and_batch_sizes(case):  # noqa: F811
    if case.model.config.model_type == "kmnet":
        pytest.skip("KM-net searches its facts in Python")
    example = inputs_of(case, case.rows[:4], case.photos[:2], np.array([0, 1, 1, 0]))
    axes = {name: dict.fromkeys(range(min(2, tensor.ndim)), Dim.AUTO) for name, tensor in example.items()}
    exported = torch.export.export(case.model, (), example, dynamic_shapes=axes).module()
    longer = [{"question": f"{row['question']} {case.rows[0]['question']}"} for row in case.rows]
    for other in (
        inputs_of(case, longer, case.photos, PHOTO_INDEX),
        inputs_of(case, case.rows[-1:], case.photos[:1], np.array([0])),
    ):
        assert other["input_ids"].shape != example["input_ids"].shape
        torch.testing.assert_close(exported(**other).logits, case.model(**other).logits, rtol=1e-4, atol=1e-4)


def test_an_attention_mask_hides_padding_and_a_tuple_can_be_had(case):  # noqa: F811
    inputs = inputs_of(case, case.rows, case.photos, PHOTO_INDEX)
    expected, ids = case.model(**inputs), inputs["input_ids"]
    masked = inputs | {"input_ids": ids.masked_fill(ids == 0, 2), "attention_mask": (ids != 0).long()}
    output = case.model(**masked, return_dict=False)
    assert isinstance(output, tuple)
    torch.testing.assert_close(output[0], expected[0])


def test_the_trainer_reports_a_loss_and_computes_metrics(case, tmp_path):  # noqa: F811
    def collate(places):
        columns = case.processor.pad(case.model.training_columns(case.processor, [case.rows[at] for at in places]))
        arrays = {"photo_index": PHOTO_INDEX[places], **columns}
        return Regions.stack(case.photos)._asdict() | {name: torch.as_tensor(it) for name, it in arrays.items()}

    def count(prediction):
        return {"rows": len(prediction.predictions), "labels": len(prediction.label_ids)}

    arguments = TrainingArguments(tmp_path, use_cpu=True, report_to=[], remove_unused_columns=False)
    trainer = Trainer(case.model, arguments, collate, eval_dataset=list(range(6)), compute_metrics=count)
    metrics = trainer.evaluate()
    assert metrics["eval_loss"] == pytest.approx(case.loss(case.rows, case.photos, PHOTO_INDEX).item(), rel=1e-4)
    assert metrics["eval_rows"] == metrics["eval_labels"] == 6


def test_it_answers_in_bfloat16(case):  # noqa: F811
    vqa, questions = hf_vqa.pipeline(case.folder), [row["question"] for row in case.rows]
    exact = [answers[0]["score"] for answers in vqa(case.photo, questions)]
    vqa.model.bfloat16()
    assert [answers[0]["score"] for answers in vqa(case.photo, questions)] == tiny.nearly(exact, 0.1)
