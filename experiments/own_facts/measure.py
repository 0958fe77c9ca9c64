"""Measures a model on users' own facts: `python experiments/own_facts/measure.py DATA [--model M] [--wrong-photos]`.

It prints aggregates only, so that whoever works on the model never sees a question.
"""

import argparse
import csv
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import hf_vqa
from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.knowledge_base import fact_key
from hf_vqa.text.normalisation import lenient_answer

TRADES = sorted(file.parent for file in Path(__file__).parent.glob("*/facts.csv"))
FIGURES = ("right", "declined", "true triplets", "cites support", "right, wrong photo")

Row = dict[str, str]


def read_rows(file: Path) -> list[Row]:
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def supporting_facts(row: Row) -> list[tuple[str, ...]]:
    return [tuple(fact.split("; ")) for fact in row["supporting_facts"].split("|") if fact]


def scene_names(data: Path) -> dict[str, set[str]]:
    """The names of the objects in each photo's scene graph, by the photo's path below `data`."""
    return {
        f"{source}/images/{stem}.jpg": {thing["name"] for thing in graph["objects"].values()}
        for source in ("vrd", "coco-large")
        for file in (data / source).glob("*_sceneGraphs.json")
        for stem, graph in json.loads(file.read_bytes()).items()
    }


def wrong_photos(shown: dict[str, set[str]]) -> dict[str, str]:
    """For each photo, another that shows as few of the same entities as any does."""
    rng, swaps = random.Random(0), {}
    for photo, entities in shown.items():
        overlaps = {other: len(entities & shown[other]) for other in shown if other != photo}
        swaps[photo] = rng.choice([other for other in overlaps if overlaps[other] == min(overlaps.values())])
    return swaps


def is_right(answer: str | None, row: Row) -> bool:
    return answer is not None and lenient_answer(answer) in map(lenient_answer, row["answers"].split("|"))


def is_true(triplet: Sequence[str], known: set[tuple[str, str, str]], visible: set[str]) -> bool:
    """A triplet that is no known fact is a claim about the photo, which is judged by its two ends."""
    seen = {entity_key(name) for name in [*visible, "photo"]}
    return fact_key(triplet) in known or {entity_key(triplet[0]), entity_key(triplet[2])} <= seen


def outcomes(
    vqa: Any, trade: Path, data: Path, names: dict[str, set[str]], control: bool
) -> Iterator[tuple[Row, str, bool]]:
    """Each question's row, with a figure that it counts towards and whether it counts in favour."""
    vqa = vqa.with_facts(trade / "facts.csv")
    known = {fact_key(fact) for fact in vqa.model.facts}
    shown = {row["image"]: set(row["shown"].split("|")) for row in read_rows(trade / "shown.csv")}
    swaps = wrong_photos(shown)
    for row in read_rows(trade / "questions.csv"):
        photo = row["image"]
        best = vqa(image=str(data / photo), question=row["question"])[0]
        cited = best.get("facts") or []
        yield row, "declined", best["answer"] is None
        for triplet in cited:
            yield row, "true triplets", is_true(triplet, known, shown[photo] | names[photo])
        if not row["answers"]:
            continue
        yield row, "right", is_right(best["answer"], row)
        if best["answer"] is not None:
            yield row, "cites support", set(map(fact_key, supporting_facts(row))) <= set(map(fact_key, cited))
        if control:
            swapped = vqa(image=str(data / swaps[photo]), question=row["question"])[0]
            yield row, "right, wrong photo", is_right(swapped["answer"], row)


def share(results: list[bool]) -> str:
    return f"{100 * sum(results) / len(results):.1f}% of {len(results)}" if results else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds vrd/ and coco-large/")
    parser.add_argument("--model", default="starter-kmnet")
    parser.add_argument("--wrong-photos", action="store_true", help="also ask each fair question about another photo")
    options = parser.parse_args()
    names = scene_names(options.data)
    if not names:
        parser.error(f"{options.data} holds no scene graphs in vrd/ or coco-large/")

    vqa = hf_vqa.pipeline(options.model)
    results: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for trade in TRADES:
        for row, figure, outcome in outcomes(vqa, trade, options.data, names, options.wrong_photos):
            group = "fair" if row["answers"] else "unanswerable"
            results[group][figure].append(outcome)
            results[f"{group}: {row['kind']}"][figure].append(outcome)
            if figure == "true triplets":
                results["all"][figure].append(outcome)

    print(f"{'':32}" + "".join(f"{figure:>20}" for figure in FIGURES))
    for group in sorted(results):
        print(f"{group:32}" + "".join(f"{share(results[group][figure]):>20}" for figure in FIGURES))


if __name__ == "__main__":
    main()
