"""Generation at the paper's size should take at most ten times as long as loading its input, and be linear in it."""

import json
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from hf_vqa.data.generator.benchmark import generate_benchmark
from hf_vqa.data.generator.sampling import default_per_image
from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.facts import read_facts
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from hf_vqa.knowledge.scene_graphs import read_scene_graphs
from hf_vqa.text.normalisation import canonical_answer, lenient_answer

GRAPHS, FACTS = 33_000, 193_000
OBJECTS_PER_GRAPH, RELATIONS_PER_GRAPH = 16, 20  # Visual Genome has more objects, which would slow only the loading
SCENE_RELATIONS = ["on", "has", "in", "wearing", "behind", "next to", "holding", "near", "under", "sitting on"]
FACT_RELATIONS = ["UsedFor", "IsA", "AtLocation", "CapableOf", "HasA", "PartOf", "RelatedTo", "HasProperty"]


def write_inputs(folder: Path, share: float) -> tuple[Path, Path]:
    """Made-up graphs and facts. As in real ones, a few names are very common and most are rare."""
    random = Random(0)

    def name(count: int) -> str:
        return f"thing {int(count ** random.random())}"

    def graph() -> dict:
        objects: list[dict] = [
            {"name": name(2_000), "x": random.randrange(400), "y": random.randrange(300), "w": 80, "h": 60}
            | {"attributes": [], "relations": []}
            for _ in range(OBJECTS_PER_GRAPH)
        ]
        for _ in range(RELATIONS_PER_GRAPH):
            edge = {"name": random.choice(SCENE_RELATIONS), "object": str(random.randrange(OBJECTS_PER_GRAPH))}
            random.choice(objects)["relations"].append(edge)
        return {"width": 500, "height": 375, "objects": dict(enumerate(objects))}

    graphs, facts = folder / "graphs.json", folder / "facts.tsv"
    graphs.write_text(json.dumps({image: graph() for image in range(int(GRAPHS * share))}))
    lines = (
        f"{name(100_000)}\t{random.choice(FACT_RELATIONS)}\tthing {random.randrange(100_000)}\n"
        for _ in range(int(FACTS * share))
    )
    facts.write_text("subject\trelation\tobject\n" + "".join(lines))
    return graphs, facts


def cold_start() -> float:
    for cached in (entity_key, lenient_answer, canonical_answer):
        cached.cache_clear()
    return time.process_time()


def measure(share: float) -> tuple[float, float, int]:
    """CPU seconds to load, CPU seconds for the whole command with its own loading, and the questions made."""
    with TemporaryDirectory() as folder:
        graphs, facts = write_inputs(Path(folder), share)
        start = cold_start()
        KnowledgeBase(read_facts(facts))
        for _ in read_scene_graphs(graphs):
            pass
        load_seconds = time.process_time() - start
        start = cold_start()
        dataset = generate_benchmark([graphs], [facts], Path(folder, "out"), per_image=default_per_image(GRAPHS))
        return load_seconds, time.process_time() - start, sum(map(dataset.num_rows, dataset.splits))


def run(quick: bool) -> dict[str, float]:
    share = 0.02 if quick else 1.0
    _, quarter_seconds, _ = measure(share / 4)
    load_seconds, generate_seconds, questions = measure(share)
    return {
        "generate_over_load": generate_seconds / load_seconds,
        "time_for_four_times_the_input": generate_seconds / quarter_seconds,
        "load_seconds": load_seconds,
        "generate_seconds": generate_seconds,
        "questions": questions,
    }
