"""The quick paths for many questions give the plain path's answers. The GPU's are taken on the CPU."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.background import mapped_ahead
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.inference import answering, arithmetic, features
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.inference.photos import NO_PHOTO
from hf_vqa.inference.prediction import predict
from hf_vqa.inference.sources import question_source
from hf_vqa.models.classifier import ClassifierProcessor
from hf_vqa.models.loading import load_model
from hf_vqa.models.vocabulary import word_tokenizer
from hf_vqa.text.word_ids import UNKNOWN_ID
from hf_vqa.vision.text_anchors import TextAnchors
from tests import tiny

CPU = torch.device("cpu")


@pytest.fixture
def answer(drawn_dag, drawn):
    """A function that answers the drawn world's test split."""
    model, processor = load_model(drawn_dag)
    rows = list(features.located_rows(PreparedDataset.open(drawn), "test"))
    photos = photos_for(model, rows)
    return lambda top_k=1: [answers for _, answers in answer_rows(model, processor, rows, photos, top_k)]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednn_gives_the_same_answers(answer, monkeypatch):
    expected, calls, linear = answer(3), [], arithmetic._linear
    monkeypatch.setattr(answering, "exact_arithmetic", lambda *_: arithmetic.OneDnnProducts())
    monkeypatch.setattr(arithmetic, "LARGE_PRODUCT", 1)
    monkeypatch.setattr(arithmetic, "_linear", lambda *arguments: calls.append(1) or linear(*arguments))
    assert answer(3) == tiny.nearly(expected, 1e-4) and calls
    left, right = torch.randn(2, 3, 40), torch.randn(40, 50)
    with arithmetic.OneDnnProducts():
        calls.clear()
        product = left @ right
    assert calls and torch.allclose(product, left @ right, atol=1e-4)


def test_half_precision_with_its_close_calls_settled_gives_the_same_answers(answer, monkeypatch):
    expected = answer()
    monkeypatch.setattr(answering, "gains_from_half", lambda *_: True)
    monkeypatch.setattr(answering, "fast_dtype", lambda device: torch.bfloat16)
    monkeypatch.setattr(answering, "prefetched", lambda make, items, device: mapped_ahead(make, items, 2))
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # so that any CPU emulates bf16
    rough = answer()
    assert [[it["answer"] for it in answers] for answers in rough] == [[it["answer"]] for (it,) in expected]
    errors = [abs(one["score"] - other["score"]) for (one,), (other,) in zip(rough, expected, strict=True)]
    assert 1e-4 < max(errors) < 0.05
    monkeypatch.setattr(answering, "is_clear", lambda answers: answers[0]["score"] > 2)
    assert answer() == expected


def test_an_overflow_is_never_a_clear_answer():
    assert not arithmetic.is_clear([{"score": float("nan")}])
    assert not arithmetic.is_clear([{"score": 0.41}, {"score": 0.4}])
    assert arithmetic.is_clear([{"score": 0.6}, {"score": 0.4}])


def test_predict_reads_resident_features_once(tiny_model, few_drawn, tmp_path, monkeypatch):
    model, processor = load_model(tiny_model("dag"))
    source, kept = question_source(few_drawn, "train"), []
    predict(model, processor, source, tmp_path / "plain.jsonl")
    monkeypatch.setattr(features, "free_memory", lambda device: 2**30)
    keep_on = features.StoredPhotos.keep_on

    def keep_and_forget_the_store(photos, device):
        numbers = np.array([3, NO_PHOTO, 0, 3])
        from_disk = photos.regions(numbers, device)
        keep_on(photos, device)
        photos.features = None
        torch.testing.assert_close(photos.regions(numbers, device), from_disk, rtol=0, atol=0)
        kept.append(device)

    monkeypatch.setattr(features.StoredPhotos, "keep_on", keep_and_forget_the_store)
    predict(model, processor, source, tmp_path / "resident.jsonl")
    assert kept == [CPU] and tiny.lines_of(tmp_path / "resident.jsonl") == tiny.lines_of(tmp_path / "plain.jsonl")


def test_the_new_words_of_many_batches_are_embedded_together(tiny_model, few_drawn, monkeypatch):
    model, processor = load_model(tiny_model("dag"))
    row, embed, calls = next(features.located_rows(PreparedDataset.open(few_drawn), "test")), TextAnchors._embed, []
    rows = [{**row, "question": f"Is it a bulkword{at // 50}?"} for at in range(1000)]
    monkeypatch.setattr(TextAnchors, "_embed", lambda *given: calls.append(len(given[1])) or embed(*given))
    assert len(list(answer_rows(model, processor, rows, photos_for(model, rows)))) == 1000
    assert len(calls) == 1 and calls[0] >= 20


@given(st.lists(st.text(" \t\n?-'_aAbİΣß1猫\u0301\u00a0", max_size=12), min_size=1, max_size=5))
def test_reading_each_piece_once_equals_the_tokenizer(questions):
    processor = ClassifierProcessor(word_tokenizer(["a", "b", "ab", "猫"]), {"backbone": "pixels"}, True)
    rows, first_new = [{"question": question} for question in questions], len(processor.tokenizer)
    ids, new_words = processor._ids_and_new_words(rows)
    assert [[it if it < first_new else UNKNOWN_ID for it in of_row] for of_row in ids] == processor.token_ids(rows)
    for question, of_row in zip(questions, ids, strict=True):
        spans = processor.tokenizer.backend_tokenizer.encode(question).offsets
        for token, (start, end) in zip(of_row, spans, strict=False):
            assert token < first_new or new_words[token - first_new] == question[start:end].lower()
