"""From files of scene graphs and facts to a dataset of questions."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

from tqdm import tqdm

from hf_vqa.data.destination import check_destination
from hf_vqa.data.generator.images import SPLIT_SHARES, Images, find_photos
from hf_vqa.data.generator.sampling import RouteSampler, SampledRoute, default_per_image
from hf_vqa.data.generator.spool import Spool
from hf_vqa.data.generator.statistics import Statistics
from hf_vqa.data.generator.templates import QuestionWriter
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.writing import write_dataset
from hf_vqa.errors import InputError
from hf_vqa.knowledge.executor import Scene
from hf_vqa.knowledge.facts import read_facts
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from hf_vqa.knowledge.scene_graphs import SceneGraph

SEEN_TEMPLATE, UNSEEN_TEMPLATE = "seen template", "unseen template"  # the values of `question_type`
INTRODUCTION = (
    "Questions that take one or two steps of reasoning over a photo's scene graph and a knowledge base, generated "
    'from templates with seed {seed} by the method of Cao et al. 2019, "Explainable High-order Visual Question '
    'Reasoning". This is not their HVQR release, and scores on it are not comparable with theirs. Each question has '
    "exactly one answer, its layout, the answer of each step and its supporting triplets. `question_type` says "
    "whether the train split shares its template.\n\n"
)


def generate_benchmark(
    scene_graphs: Sequence[str | Path],
    facts: Sequence[str | Path],
    out: str | Path,
    *,
    photo_folders: Sequence[str | Path] = (),
    seed: int = 0,
    per_image: int | None = None,
    credit: str = "",
    overwrite: bool = False,
) -> PreparedDataset:
    """Writes the questions, with the facts and the scene graphs that answer them. One seed gives one dataset."""
    if per_image is not None and per_image < 1:
        raise InputError(f"the number of questions per image must be at least 1, not {per_image}")
    sources = [*scene_graphs, *facts, *photo_folders]
    check_destination(out, overwrite=overwrite, keep=sources)
    random = Random(seed)
    knowledge = KnowledgeBase(chain.from_iterable(map(read_facts, facts)))
    with ExitStack() as spools:
        images = Images(scene_graphs, spools.enter_context(closing(Spool(SceneGraph))), random)
        photo_root, photos = find_photos(photo_folders, list(images.splits))
        rows: dict[str, Spool[dict]] = {split: spools.enter_context(closing(Spool(dict))) for split in SPLIT_SHARES}
        per_image = per_image or default_per_image(images.with_relations)
        sampler, statistics = RouteSampler(knowledge, random, len(images.splits), per_image), Statistics()
        # Facts and answers run out. In random order, no split or file gets the first pick of them.
        order = random.sample(range(len(images.splits)), len(images.splits))
        for graph in map(images.graph, tqdm(order, desc="Generating", unit=" images", delay=2, disable=None)):
            scene, split = Scene(graph), images.splits[graph.image_id]
            writer = QuestionWriter(scene, split, random)
            for number, route in enumerate(sampler.sample(graph, scene)):
                question, is_unseen = writer.write(route.layout, route.step_answers)
                statistics.add(split, graph.image_id, question, is_unseen, route)
                rows[split].append(
                    _row(graph.image_id, photos.get(graph.image_id), number, question, is_unseen, route)
                )
        if not statistics.questions:
            raise InputError(
                f"No question can be made from {len(order):,} scene graphs and {len(knowledge):,} facts. "
                "The graphs need relations, or objects that the facts name."
            )
        left_out = {**images.dropped, "facts about these scenes unfit for questions": len(sampler.decks.unsuitable)}
        file_names = ", ".join(dict.fromkeys(Path(path).name for path in [*scene_graphs, *facts]))
        return write_dataset(
            out,
            rows,
            kind="hvqr",
            credit=credit or f"Generated from {file_names}, whose terms apply.",
            description=INTRODUCTION.format(seed=seed) + statistics.describe(knowledge, left_out),
            photo_root=photo_root,
            facts=knowledge,
            scene_graphs=images,
            overwrite=overwrite,
            sources=sources,
        )


def _row(
    image_id: str, photo: str | None, number: int, question: str, is_unseen: bool, route: SampledRoute
) -> dict[str, Any]:
    return {
        "question_id": f"{image_id}-{number}",
        "image_id": image_id,
        "image": photo,
        "question": question,
        "answer": route.step_answers[-1],
        "question_type": UNSEEN_TEMPLATE if is_unseen else SEEN_TEMPLATE,
        "qtype": route.qtype,
        "uses_knowledge": any(route.from_knowledge),
        "layout": str(route.layout),
        "step_answers": route.step_answers,
        "facts": route.triplets,
    }
