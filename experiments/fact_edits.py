"""Scores a KM-net on a split's questions, with wrong photos, and after the facts that it cited are edited.

`python experiments/fact_edits.py MODEL DATA [--split S] [--facts FILE] [--only TABLE COLUMN VALUE]`
"""

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.inference.features import located_rows
from hf_vqa.models.kmnet.memory import FactMemory, Layer
from hf_vqa.models.loading import load_model
from hf_vqa.scoring.summary import row_scores


def edited(memory: FactMemory, fact: tuple, object_: str) -> FactMemory:
    layers = [
        Layer([(*it[:2], object_) if it == fact else it for it in layer.facts], layer.is_added)
        if fact in layer.facts
        else layer
        for layer in (memory.shipped, memory.added)
    ]
    return FactMemory(*layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--split", default="test")
    parser.add_argument("--facts", type=Path, action="append", default=[])
    parser.add_argument("--only", nargs=3, metavar=("TABLE", "COLUMN", "VALUE"), help="keep to these rows of a table")
    parser.add_argument("--edit", action="store_true", help="give each cited fact another's object, and ask again")
    options = parser.parse_args()
    model, processor = load_model(options.model)
    for facts in options.facts:
        model = model.with_facts(facts)
    rows = list(located_rows(PreparedDataset.open(options.data), options.split))
    if options.only:
        table, column, value = options.only
        with Path(table).open(encoding="utf-8") as file:
            kept = {
                (Path(it["image"]).name, it["question"].strip()) for it in csv.DictReader(file) if it[column] == value
            }
        rows = [row for row in rows if (Path(row["image"]).name, row["question"]) in kept]
    photos, rng = photos_for(model, rows), random.Random(0)

    def answered(asked: list[Any]) -> list[Any]:
        return [answers[0] for _, answers in answer_rows(model, processor, asked, photos, force_answer=True)]

    images = sorted({row["image"] for row in rows})
    swapped = [row | {"image": rng.choice([it for it in images if it != row["image"]])} for row in rows]
    best = answered(rows)
    for name, answers in (("Own photos", best), ("Wrong photos", answered(swapped))):
        scores = [row_scores(row, it["answer"]) for row, it in zip(rows, answers, strict=True)]
        exact, lenient = (100 * sum(score[at] for score in scores) / len(rows) for at in (0, 2))
        given = 100 * sum(score[2] for score, it in zip(scores, answers, strict=True) if "note" not in it) / len(rows)
        citing = 100 * sum(bool(it["facts"]) for it in answers) / len(rows)
        print(
            f"{name}, {len(rows)} questions: {exact:.1f}% exact, {lenient:.1f}% lenient, "
            f"{given:.1f}% if it may decline; {citing:.0f}% cite a fact"
        )
    if not options.edit:
        return
    citers, memory, followed = defaultdict(list), model.memory, defaultdict(list)
    for row, answer in zip(rows, best, strict=True):
        if answer["facts"]:
            citers[tuple(answer["facts"][-1])].append((row, answer["answer"]))
    for fact, asked in citers.items():
        object_ = rng.choice(
            sorted({it.object for it in memory if it.relation == fact[1]} - {fact[2]}) or ["something else"]
        )
        model.memory = edited(memory, fact, object_)
        for (_, before), after in zip(asked, answered([row for row, _ in asked]), strict=True):
            if before == fact[2]:
                followed["the new object is the answer"].append(after["answer"] == object_)
            else:  # the question gave the old object, so the fact no longer bears on it
                has_followed = (
                    "note" in after
                    or after["answer"] != before
                    or (after["facts"] and after["facts"][-1][:2] != [*fact[:2]])
                )
                followed["the answer changes, or rests on another fact"].append(bool(has_followed))
    followed["all"] = [mark for marks in followed.values() for mark in marks]
    for name, marks in followed.items():
        print(f"After an edit, {name}: {sum(marks)} of {len(marks)}")


if __name__ == "__main__":
    main()
