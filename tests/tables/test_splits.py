import logging
from pathlib import Path

import pytest

from hf_vqa.data.splits import split_called, splits_of_files


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        ("trainset.json testset.json", ["train", "test"]),
        ("myTrainingData.csv val2014.csv.gz qa_test-dev_all.json", ["train", "validation", "test"]),
        ("train/metadata.jsonl test/more/metadata.jsonl", ["train", "test"]),
        ("test/a.csv test/b.csv", [None, None]),
        ("contest.csv train_val.csv held_out.csv", [None, None, "test"]),
        ("test/val_sceneGraphs.json", ["validation"]),
    ],
)
def test_a_file_takes_its_split_from_its_name_or_its_own_folder(files, splits):
    assert list(splits_of_files([Path(name) for name in files.split()]).values()) == splits


def test_only_doubtful_names_are_explained(caplog):
    caplog.set_level(logging.INFO, "hf_vqa")
    splits_of_files(["train.csv", "test/q.csv"])
    splits_of_files(["kitchen.csv", "garden.csv"])
    assert not caplog.text
    splits_of_files(["test_tubes.csv", "mytest.csv"])
    assert "test_tubes.csv is test; mytest.csv names no split (train)" in caplog.text


def test_a_sheet_makes_a_split_only_if_its_name_says_nothing_else():
    assert list(map(split_called, ["Test set", "DEV 2", "Test tubes"])) == ["test", "validation", None]
