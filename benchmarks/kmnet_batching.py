"""KM-net's cost for each question: in batches against one at a time, and with ten times the facts.

The model is starter-kmnet with ConceptNet's facts, and the questions are generated from the VRD scene graphs.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from inputs import real_data
from timing import in_turns

from hf_vqa.cli.main import main
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.inference.features import located_rows
from hf_vqa.knowledge.facts import Fact, read_facts
from hf_vqa.models.kmnet.memory import Layer, Memory
from hf_vqa.models.loading import load_model

SINGLES = 100


def tenfold(facts: list[Fact]) -> Iterator[Fact]:
    """Each entity gets ten times the facts, and each word is in ten times the names."""
    yield from facts
    for copy in range(1, 10):
        for fact in facts:
            end = Fact._fields[copy % 2 * 2]
            yield fact._replace(**{end: f"{getattr(fact, end)} {copy}"})


def run(quick: bool) -> dict[str, float]:
    vrd, source = real_data("vrd"), real_data("knowledge") / "conceptnet.tsv"
    model, processor = load_model("starter-kmnet")
    with TemporaryDirectory() as folder:
        graphs = ["--scene-graphs", str(vrd / "validation_sceneGraphs.json"), "--images", str(vrd / "images")]
        main(["generate", *graphs, "--facts", str(source), "--per-image", "8", "--out", str(Path(folder, "data"))])
        dataset = PreparedDataset.open(Path(folder, "data"))
        rows = sorted(located_rows(dataset, "validation"), key=lambda row: row["image_id"])[: 128 if quick else 1024]
    photos = photos_for(model, rows)
    facts = list(islice(read_facts(source), 5_000 if quick else None))
    small, large = Memory(Layer(facts, False)), Memory(Layer(tenfold(facts), False))

    def answer(memory: Memory, batches: list) -> None:
        model.memory = memory
        for batch in batches:
            list(answer_rows(model, processor, batch, photos))

    singles = [[row] for row in rows[:: max(1, len(rows) // SINGLES)]]
    contenders = {"batched": (small, [rows]), "single": (small, singles), "tenfold": (large, [rows])}
    seconds = in_turns({name: partial(answer, *given) for name, given in contenders.items()}, 1 if quick else 5)
    batched, single = seconds["batched"] / len(rows), seconds["single"] / len(singles)
    return {
        "ratio": single / batched,
        "ratio_tenfold_facts": seconds["tenfold"] / seconds["batched"],
        "batched_seconds": batched,
        "single_seconds": single,
    }
