import json
import shutil
from pathlib import Path

import pytest

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.knowledge.scene_graphs import Relation, SceneGraph, SceneObject

VERSION_1 = Path(__file__).parents[1] / "stored_formats" / "dataset_v1"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "copy")


def test_version_1_opens_with_the_same_content():
    dataset = PreparedDataset.open(VERSION_1)
    assert {split: dataset.num_rows(split) for split in dataset.splits} == {"train": 1, "validation": 1}
    (row,) = dataset.rows("train")
    assert {key: value for key, value in row.items() if value is not None} == {
        "question_id": "007",
        "image_id": "cup.png",
        "image": "cup.png",
        "question": "What color is the cup?",
        "answer": "red",
        "answers": ["red", "red", "pink"],
        "answer_type": "other",
        "group": "color",
        "target_box": [0, 0, 0.5, 1],
    }
    assert (dataset.photo_root / row["image"]).is_file()
    assert row["choices"] is None and not dataset.validation_is_held_out
    assert dataset.label_space().groups == {"color": ["red", "blue"]}
    assert list(dataset.facts()) == [("cup", "UsedFor", "drinking")]
    objects = SceneObject("cup", (0, 0, 0.5, 1), ("red",), "1"), SceneObject("table", None, (), "2")
    assert list(dataset.scene_graphs()) == [SceneGraph("cup.png", 4, 4, objects, (Relation(0, "on", 1),))]


def test_datasets_opens_every_config(tmp_path):
    from datasets import load_dataset

    for config, column in [(None, "question"), ("facts", "subject"), ("scene_graphs", "objects")]:
        assert column in next(iter(load_dataset(str(VERSION_1), config, split="train", streaming=True)))


def test_a_newer_version_is_refused(copy):
    (copy / "hf_vqa_dataset.json").write_text(json.dumps({"format_version": 2, "all": "different"}))
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        PreparedDataset.open(copy)


def test_wrong_folders_splits_and_damage_are_named(copy):
    with pytest.raises(InputError, match="not a prepared dataset"):
        PreparedDataset.open(copy.parent)
    with pytest.raises(InputError, match="no such dataset folder"):
        PreparedDataset.open(copy / "absent")
    with pytest.raises(InputError, match="Its splits are train, validation"):
        PreparedDataset.open(copy).batches("test")
    (copy / "questions" / "train.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="missing or damaged"):
        list(PreparedDataset.open(copy).rows("train"))
