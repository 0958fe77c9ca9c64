"""Tags the training questions with spaCy: `python tag.py DATA_FOLDER tagged.jsonl`. It needs only spaCy."""

import csv
import gzip
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import spacy


def training_questions(data: Path) -> Iterator[str]:
    with gzip.open(data / "vqa-v2/v2_OpenEnded_mscoco_train2014_questions.json.gz") as file:
        yield from (row["question"] for row in json.load(file)["questions"])
    with gzip.open(data / "gqa/val_balanced_questions.json.gz") as file:
        yield from (row["question"] for row in json.load(file).values())
    for name in ("questions.csv", "more_yes_no.csv"):
        with (data / "coco" / name).open(encoding="utf-8") as table:
            yield from (row["question"] for row in csv.DictReader(table) if row["split"] == "train")


if __name__ == "__main__":
    questions = dict.fromkeys(" ".join(question.split()) for question in training_questions(Path(sys.argv[1])))
    with Path(sys.argv[2]).open("w", encoding="utf-8") as lines:
        for doc in spacy.load("en_core_web_md", exclude=["ner", "lemmatizer", "parser"]).pipe(questions):
            print(json.dumps([(word.text_with_ws, word.tag_) for word in doc]), file=lines)
