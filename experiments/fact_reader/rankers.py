"""Trains a ranker by the final-answer loss: the starter's, or the one that every KM-net with no reader starts from."""

import argparse
import pickle
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import torch
from cases import Case, dataset_cases, table_cases, written_cases
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.inference.answering import over_batches
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.scene_graphs import read_scene_graphs
from hf_vqa.models.kmnet.ranker import CLUES, FIRST_WEIGHTS, LOG_PROBABILITIES, RouteRanker
from hf_vqa.models.kmnet.wording import name_stems
from hf_vqa.models.layers.photos import IMPOSSIBLE
from hf_vqa.models.loading import load_model


class Routes(NamedTuple):
    case: Case
    clues: np.ndarray  # (routes, clues)
    answers: list[str]
    reaches: list[bool]
    is_missing: list[bool]  # whether the presence check failed
    facts: list[tuple]


def searched(model: Any, processor: Any, cases: Iterable[Case]) -> Iterator[Routes]:
    rows = [{"image": it.photo.name, "photo_root": str(it.photo.parent), "case": it} for it in cases]
    photos = photos_for(model, rows)

    def search(regions: Any, index: np.ndarray, batch: list) -> list:
        found = []
        for facts, run in groupby(range(len(batch)), lambda at: batch[at]["case"].facts):
            places = list(run)
            asked = [{"question": batch[at]["case"].question, "patches": batch[at].get("patches")} for at in places]
            ids = torch.as_tensor(processor.input_ids([row["question"] for row in asked]))
            found += (model.with_facts(facts) if facts else model).candidates(ids, regions, index[places], asked)
        return found

    for row, found in over_batches(search, rows, photos, model.device):
        case, answers = row["case"], [route.steps[-1].answer for route in found.routes]
        right = {*map(entity_key, [case.answer, *case.also])} if case.answer else set()
        is_loose = case.kind == "visual" and case.answer  # DAG has its own names for things
        reaches = [
            entity_key(it) in right or bool(is_loose and name_stems(it) & name_stems(case.answer)) for it in answers
        ]
        missing = [any(step.missing for step in route.steps) for route in found.routes]
        facts = [tuple(step.fact for step in route.steps) for route in found.routes]
        yield Routes(case, found.clues, answers, reaches, missing, facts)


def only(routes: Routes, kept: list[int], **changes: Any) -> Routes:
    return Routes(routes.case._replace(**changes), routes.clues[kept], *([it[at] for at in kept] for it in routes[2:]))


def variants(routes: Routes) -> Iterator[Routes]:
    """The question as it was asked, and as it would be with other tables."""
    case, beside = routes.case, routes.clues[:, CLUES.index("beside own")]
    if "fvqa" in case.kind.lower() and not case.kind.startswith("check"):  # the starter's own facts may be right too
        routes = only(routes, np.flatnonzero(beside == 0).tolist())
    yield as_words_allow(routes)
    if case.kind.startswith("everyday"):
        clues = routes.clues.copy()
        clues[:, CLUES.index("beside own")] = clues[:, CLUES.index("on the facts")]
        yield from (routes, routes._replace(clues=clues))
    is_named = "unnamed" not in case.kind and "subject" not in case.kind  # so that no other thing could be meant
    if case.facts and is_named and any(as_words_allow(routes).reaches) and case.answer not in ("yes", "no"):
        cited = {facts[-1] for facts, reaches in zip(routes.facts, routes.reaches, strict=True) if reaches}
        kept = [at for at, facts in enumerate(routes.facts) if not cited & {*facts}]
        yield only(routes, kept, kind="missing fact", answer=None)


def fit(found: list[Routes], decay: float, seed: int = 0) -> RouteRanker:
    """A question whose answer was never found teaches nothing. Weights are drawn to a plain product of the odds."""
    found = sorted(
        (it for it in found if it.answers and (it.case.answer is None or any(it.reaches))),
        key=lambda it: len(it.answers),
    )
    batches = []
    for part in (found[start : start + 256] for start in range(0, len(found), 256)):
        clues = pad_sequence([torch.from_numpy(it.clues) for it in part], batch_first=True)
        reaches = pad_sequence([torch.tensor(it.reaches) for it in part], batch_first=True)
        is_real = torch.arange(clues.shape[1]) < torch.tensor([len(it.answers) for it in part])[:, None]
        batches.append((clues, is_real, torch.cat([reaches, ~reaches.any(1, keepdim=True)], 1)))
    torch.manual_seed(seed)
    ranker, prior = RouteRanker(), torch.tensor([float(name in LOG_PROBABILITIES) for name in CLUES])
    first = {"direct": prior, "hidden": torch.randn_like(ranker.hidden) * 0.05}
    ranker.load_state_dict({name: first.get(name, torch.zeros_like(it)) for name, it in ranker.state_dict().items()})
    optimizer = torch.optim.LBFGS(ranker.parameters(), max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        total = decay * (
            ((ranker.direct - prior) ** 2).sum() + 10 * (ranker.hidden**2).sum() + (ranker.output**2).sum()
        )
        for clues, is_real, is_right in batches:
            scores = torch.nn.functional.pad(ranker(clues).masked_fill(~is_real, IMPOSSIBLE), (0, 1))
            total = total + (scores.logsumexp(1) - scores.masked_fill(~is_right, IMPOSSIBLE).logsumexp(1)).sum()
        (total := total / len(found)).backward()
        return total

    optimizer.step(loss)
    return ranker


@torch.no_grad()
def report(ranker: RouteRanker, found: list[Routes], show: int) -> None:
    marks, mistakes = defaultdict(list), []
    for routes in found:
        odds, mass = ranker(torch.from_numpy(routes.clues)).exp().numpy(), defaultdict(float)
        for answer, chance in zip(routes.answers, odds, strict=True):
            mass[entity_key(answer)] += chance
        places = [at for at, it in enumerate(routes.answers) if entity_key(it) == max(mass, key=mass.get)]
        best = max(places, key=odds.__getitem__, default=None)
        declines = best is None or max(mass.values()) < 1 or routes.is_missing[best]
        guesses = best is not None and routes.reaches[best]
        is_right = declines if routes.case.answer is None else guesses and not declines
        marks[routes.case.kind, routes.case.answer is None].append((is_right, guesses, any(routes.reaches)))
        if not is_right:
            mistakes.append(
                (routes.case.question, routes.case.answer, declines, best is not None and routes.facts[best])
            )
    for (kind, has_none), of_kind in sorted(marks.items()):
        right, guessed, reached = 100 * np.mean(of_kind, 0)
        figures = (
            f"declined {right:.0f}%"
            if has_none
            else f"right {right:.0f}%, forced {guessed:.0f}%, found {reached:.0f}%"
        )
        print(f"{kind:32}{len(of_kind):5}  {figures}")
    for mistake in random.Random(0).sample(mistakes, min(show, len(mistakes))):
        print(*mistake)


def starter_routes(options: argparse.Namespace) -> Iterator[Routes]:
    model, processor = load_model(options.models[0])
    graphs = [
        (graph, options.data / name / "images" / f"{graph.image_id}.jpg")
        for name in ("coco", "coco-large")
        for graph in sorted(
            read_scene_graphs(options.data / name / "validation_sceneGraphs.json"), key=lambda it: not it.relations
        )[:140]
    ]
    yield from searched(model, processor, table_cases(graphs[::2], 5, True))
    yield from searched(model, processor, written_cases(graphs))
    fvqa = PreparedDataset.open(options.datasets[0])
    cases = [*dataset_cases(fvqa, "train", 369, 0.2)]
    cases += [it._replace(kind="check: FVQA validation") for it in dataset_cases(fvqa, "validation", 100, 0)]
    yield from searched(model.with_facts(fvqa.facts()), processor, cases)


def light_routes(options: argparse.Namespace) -> Iterator[Routes]:
    for name, data in zip(options.models, options.datasets, strict=True):
        (model, processor), dataset = load_model(name), PreparedDataset.open(data)
        yield from searched(model, processor, dataset_cases(dataset, "validation", 1200, 0.3))
        paths = {
            row["image_id"]: dataset.photo_root / row["image"] for row in dataset.rows("validation") if row["image"]
        }
        graphs = [(it, paths[it.image_id]) for it in dataset.scene_graphs() if it.image_id in paths][:100]
        cases = (it for it in table_cases(graphs, 1200 // len(graphs), False) if it.answer not in ("yes", "no"))
        yield from searched(model, processor, (it._replace(kind=f"table: {it.kind}") for it in cases))


def as_words_allow(routes: Routes) -> Routes:
    """With no reader, a user's relation that the question does not spell out cannot be told from any other."""
    spelt = routes.clues[routes.reaches, CLUES.index("spelt")]
    if not routes.case.kind.startswith("table") or routes.case.answer is None or (spelt >= 0.5).any():
        return routes
    return routes._replace(
        case=routes.case._replace(kind="table: reworded", answer=None), reaches=[False] * len(routes.answers)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", type=Path, help="a file that keeps the routes found, for another fit")
    parser.add_argument("--models", type=Path, nargs="+", required=True, help="a starter, or models with no reader")
    parser.add_argument("--datasets", type=Path, nargs="+", required=True, help="FVQA, or each model's benchmark")
    parser.add_argument("--data", type=Path, help="for a starter: the folder that holds coco/ and coco-large/")
    parser.add_argument("--decay", type=float, default=1)
    parser.add_argument("--show", type=int, default=0, help="how many development mistakes to print")
    options = parser.parse_args()
    if not options.routes.exists():
        options.routes.write_bytes(pickle.dumps(list((starter_routes if options.data else light_routes)(options))))
    found = [it for routes in pickle.loads(options.routes.read_bytes()) for it in variants(routes)]
    is_held_out = [it.case.kind.startswith("check") or crc32(it.case.question.encode()) % 3 == 0 for it in found]
    ranker = fit([it for it, held in zip(found, is_held_out, strict=True) if not held], options.decay)
    report(ranker, [it for it, held in zip(found, is_held_out, strict=True) if held], options.show)
    ranker = fit([it for it in found if not it.case.kind.startswith("check")], options.decay)
    print({name: round(weight, 2) for name, weight in zip(CLUES, ranker.direct.tolist(), strict=True)})
    if options.data:
        model, _ = load_model(options.models[0])
        model.ranker.load_state_dict(ranker.state_dict())
        model.save_pretrained(options.models[0])
    else:
        save_file(ranker.state_dict(), FIRST_WEIGHTS)


if __name__ == "__main__":
    main()
