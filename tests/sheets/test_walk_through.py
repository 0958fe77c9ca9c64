"""The manual's three commands, with a tiny model in the starter's place."""

import csv
import shutil
from pathlib import Path

from hf_vqa.files.sheets import Sheet
from tests import tiny
from tests.test_docs import examples_of


def test_a_folder_becomes_a_taught_model(few_drawn, tiny_blip, tmp_path, monkeypatch):
    starter = tiny.train(few_drawn, tmp_path / "starter", backbone=tiny_blip, resolution=64)
    monkeypatch.setattr("hf_vqa.models.loading.starter_folder", lambda name: starter)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(few_drawn / "photos", "my-photos")
    ask, teach, ask_again, *_ = (arguments for _, arguments in examples_of(tiny.ROOT / "docs" / "sheets.md"))

    assert tiny.run(*ask) == 0
    rows = list(csv.DictReader(Path("sheet.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 28 and "teal" not in {row["answer"] for row in rows}
    for row in rows[:20]:
        row |= {"answer": "teal" if "color" in row["question"] else "no", "checked": "x"}
    with Path("sheet.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])

    assert tiny.run(*teach, "--set", "learning_rate=0.02") == tiny.run(*ask_again) == 0
    assert [row["answer"] for row in Sheet(Path("better.csv")).rows] == ["teal"] * 14
