"""Can a concept that training never saw be added afterwards?

    python experiments/new_concepts.py DATASET OUT [--split test] [--seed 0]

One in five of the answers with enough rivals and uses is withheld: its rows leave the train and validation splits.
The light DAG is trained on the rest, the answers are added back with `with_concepts`, and the model must then
recognise each within its true group. Chance is one over the group's size.
"""

import argparse
import json
import random
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import numpy as np

from hf_vqa.concepts.building import build_label_space
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.writing import write_dataset
from hf_vqa.hardware import default_device
from hf_vqa.inference.answering import over_batches
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.inference.features import located_rows
from hf_vqa.models.loading import load_model
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.training.run import train

LEAST_USES, LEAST_RIVALS = 3, 10


def measure(data: str | Path, out: Path, split: str, seed: int) -> dict[str, float]:
    dataset = PreparedDataset.open(data)
    uses = Counter(canonical_answer(row["answer"]) for row in dataset.rows("train"))
    space = build_label_space(uses)
    group_of = {answer: space.groups_of(answer)[0] for answer in sorted(uses) if uses[answer] >= LEAST_USES}
    eligible = [answer for answer, group in group_of.items() if len(space.groups[group]) > LEAST_RIVALS]
    withheld = set(random.Random(seed).sample(eligible, len(eligible) // 5))
    splits = {
        name: [row for row in dataset.rows(name) if canonical_answer(row["answer"]) not in withheld]
        for name in ("train", "validation")
    }
    write_dataset(out / "data", splits, kind="table", photo_root=dataset.photo_root, label_space=space)
    train([out / "data"], out / "model", {"seed": seed, "start_from": "nothing"})

    model, processor = load_model(out / "model")
    additions = defaultdict(list)
    for answer in sorted(withheld):
        additions[group_of[answer]].append(answer)
    model = model.with_concepts(additions).to(default_device())
    rows = [
        row | {"answer": answer}
        for row in located_rows(dataset, split)
        if (answer := canonical_answer(row["answer"])) in withheld
    ]

    def recognise(regions: tuple, photo_index: np.ndarray, batch: list) -> list[int]:
        groups = np.array([model.table.group_ids[group_of[row["answer"]]] for row in batch])
        return model.run(processor, regions, photo_index, batch, groups=groups).logits.argmax(-1).tolist()

    hits = defaultdict(list)
    for row, slot in over_batches(recognise, rows, photos_for(model, rows), model.device):
        hits[row["answer"]].append(model.slots[slot][1] == row["answer"])
    accuracy = mean(map(mean, hits.values()))
    chance = mean(1 / len(model.label_space.groups[group_of[answer]]) for answer in hits)
    return {
        "concepts": len(hits),
        "questions": len(rows),
        "accuracy": 100 * accuracy,
        "chance": 100 * chance,
        "times_chance": accuracy / chance,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--seed", type=int, default=0)
    print(json.dumps(measure(**vars(parser.parse_args()))))
