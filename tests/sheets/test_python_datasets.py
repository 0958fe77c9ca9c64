from pathlib import Path

import datasets
import pytest
import torch
from PIL import Image

import hf_vqa
from hf_vqa.files.sheets import Sheet
from tests import tiny

QUESTIONS = ["Is there a cross?", "How many shapes are there?", "What color is the square?"]


@pytest.fixture(scope="module")
def vqa(tiny_model):
    return hf_vqa.pipeline(tiny_model("dag"))


@pytest.fixture
def photos(few_drawn):
    return [str(photo) for photo in sorted(few_drawn.rglob("*.png"))[:3]]


@pytest.fixture
def dataset(photos):
    images = [{"bytes": Path(photo).read_bytes(), "path": None} for photo in photos]
    return datasets.Dataset.from_dict({"image": images, "question": QUESTIONS}).cast_column("image", datasets.Image())


class Counted(torch.utils.data.Dataset):
    """Never raises IndexError, as many do not."""

    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, at):
        assert at < 10, "iterated past the end"
        return self.items[at % len(self)]


def test_datasets_and_their_columns_give_what_lists_give(vqa, photos, dataset):
    from transformers.pipelines.pt_utils import KeyDataset

    expected = tiny.nearly(vqa(photos, QUESTIONS))
    assert vqa(dataset) == expected
    assert vqa(dataset.cast_column("image", datasets.Image(decode=False))) == expected
    assert vqa(dataset["image"], dataset["question"]) == expected
    assert vqa(KeyDataset(dataset, "image"), KeyDataset(dataset, "question")) == expected
    assert vqa(Counted(list(dataset))) == vqa(Counted(photos), Counted(QUESTIONS)) == expected
    assert list(vqa(dataset.to_iterable_dataset())) == expected
    table = dataset.to_pandas().set_axis([5, 3, 9])
    assert vqa(table["image"], table["question"]) == expected
    assert vqa(dataset["image"], QUESTIONS[0]) == tiny.nearly(vqa(photos, QUESTIONS[0]))


def test_a_column_of_photos_is_decoded_a_batch_at_a_time(vqa, monkeypatch):
    made, seen, real = [], [], vqa._forward

    class Photos(Counted):
        def __getitem__(self, at):
            made.append(at)
            return Image.new("RGB", (8, 8), (super().__getitem__(at), 0, 0))

    monkeypatch.setattr(vqa, "_forward", lambda *arguments: seen.append(len(made)) or real(*arguments))
    assert len(vqa(Photos(range(6)), "Why?", batch_size=2)) == 6 and seen == [2, 4, 6]


def test_a_dataset_and_a_folder_get_sheets_from_python(vqa, photos, dataset, tmp_path):
    assert vqa.write_sheet(dataset, tmp_path / "s.csv") == 3
    rows = Sheet(tmp_path / "s.csv").rows
    assert [row["answer"] for row in rows] == [answers[0]["answer"] for answers in vqa(dataset)]
    assert [(tmp_path / row["image"]).read_bytes() for row in rows] == [Path(photo).read_bytes() for photo in photos]
    vqa.write_sheet(Path(photos[0]).parent, tmp_path / "s.csv", questions=[{"question": "A?", "choices": ["B", "C"]}])
    assert {row["answer"] for row in Sheet(tmp_path / "s.csv").rows} <= {"B", "C"}


def test_a_model_reads_questions_that_have_no_spaces(photos, tmp_path):
    """Each question is new as a whole, and only some of its characters tell the answer."""
    lines = [
        f"{photo},{opening}{subject}是什么,{answer}"
        for photo in photos
        for opening in ("请问", "图中", "这里")
        for subject, answer in [("颜色", "红"), ("形状", "圆")]
    ]
    (tmp_path / "q.csv").write_text("\n".join(["image,question,answer", *lines]), encoding="utf-8")
    model = tiny.train(tmp_path / "q.csv", tmp_path / "m", epochs=40, learning_rate=0.01, word_vectors="none")
    answers = hf_vqa.pipeline(model)(photos[0], ["颜色是什么", "形状是什么"])
    assert [best["answer"] for best, *_ in answers] == ["红", "圆"]
