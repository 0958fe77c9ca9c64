"""Prints the paper's Tables IV and V and Fig. 11 for a benchmark that `hf-vqa generate` made, as Markdown."""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.evaluation import evaluate, photos_for
from hf_vqa.inference.features import located_rows
from hf_vqa.knowledge.executor import Scene, execute
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from hf_vqa.knowledge.layouts import Query, parse_layout
from hf_vqa.models.kmnet import KmNetModel
from hf_vqa.models.loading import load_model
from hf_vqa.scoring.summary import Summary

KINDS = ("no knowledge", "knowledge")


def scored(rows: list[dict], predictions: Iterable[dict]) -> dict[str, Any]:
    summary = Summary()
    for row, prediction in zip(rows, predictions, strict=True):
        summary.add(row, prediction)
    return summary.result()


def type_modes(dataset: PreparedDataset, rows: list[dict]) -> Iterator[dict]:
    """The commonest training answer of each question's type."""
    counts: dict[tuple, Counter] = defaultdict(Counter)
    for row in dataset.rows("train"):
        counts[row["qtype"], row["uses_knowledge"]][row["answer"]] += 1
    for row in rows:
        answers = counts[row["qtype"], row["uses_knowledge"]]
        yield {"answer": max(answers, key=answers.__getitem__, default=None)}


def executed(dataset: PreparedDataset, rows: list[dict], layouts: Iterable[Query]) -> Iterator[dict]:
    """Runs layouts on the true scene graphs. Finding several answers counts as finding none."""
    knowledge, graphs = KnowledgeBase(dataset.facts()), {graph.image_id: graph for graph in dataset.scene_graphs()}
    for row, layout in zip(rows, layouts, strict=True):
        support = execute(layout, Scene(graphs[row["image_id"]]), knowledge).support
        answer, facts = next(iter(support.items())) if len(support) == 1 else (None, ())
        yield {"answer": answer, "facts": facts}


def parsed(model: KmNetModel, processor: Any, rows: list[dict]) -> Iterator[Query]:
    questions = (row["question"] for row in rows)
    while batch := list(islice(questions, 256)):
        yield from model.parse(processor, batch)


def on_wrong_photos(model: KmNetModel, processor: Any, rows: list[dict]) -> Iterator[dict]:
    """Each photo's questions are asked of the next photo in a shuffled order."""
    images = sorted({row["image"] for row in rows})
    random.Random(0).shuffle(images)
    others = dict(zip(images, images[1:] + images[:1], strict=True))
    swapped = [row | {"image": others[row["image"]]} for row in rows]
    for _, answers in answer_rows(model, processor, swapped, photos_for(model, rows), force_answer=True):
        yield answers[0]


def print_table(results: dict[str, dict], columns: list[tuple[str, str]], figure: Any) -> None:
    """A column is a breakdown and one of its labels. The whole split comes last."""
    print("| Method |", " | ".join(label for _, label in columns), "| all |")
    print("|---|" + "--:|" * (len(columns) + 1))
    for name, result in results.items():
        parts = [*(result[breakdown][label] for breakdown, label in columns), result]
        print(f"| {name} |", " | ".join(f"{figure(part):.1f}" for part in parts), "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the benchmark's folder")
    parser.add_argument("models", nargs="+", help="trained models: the baselines, then KM-net")
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    dataset, split = PreparedDataset.open(options.data), options.split
    rows = list(located_rows(dataset, split))
    results = {"question-type mode": scored(rows, type_modes(dataset, rows))}
    for model, processor in map(load_model, options.models):
        results[model.config.model_type] = evaluate(model, processor, dataset, split)
        if isinstance(model, KmNetModel):
            results["kmnet with layout"] = evaluate(model, processor, dataset, split, given_layout=True)
            results["kmnet, wrong photos"] = scored(rows, on_wrong_photos(model, processor, rows))
            results["QUERY"] = scored(rows, executed(dataset, rows, parsed(model, processor, rows)))
    results["FULL"] = scored(rows, executed(dataset, rows, (parse_layout(row["layout"]) for row in rows)))

    def columns(*breakdowns: str) -> list[tuple[str, str]]:
        return [(breakdown, label) for breakdown in breakdowns for label in results["FULL"][breakdown]]

    for kind in KINDS:
        types = [column for column in columns("by_qtype_and_knowledge") if column[1].endswith(f", {kind}")]
        print_table(results, types, lambda part: part["accuracy"])
    print_table(results, columns("by_knowledge", "by_question_type"), lambda part: part["accuracy"])
    explained = {name: result for name, result in results.items() if "triplets" in result}
    print_table(explained, columns("by_knowledge"), lambda part: part["triplets"]["precision"])


if __name__ == "__main__":
    main()
