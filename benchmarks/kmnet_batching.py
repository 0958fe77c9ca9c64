"""KM-net's cost for each question: in batches against one at a time, and with 100,000 facts against 1,000.

The model is starter-kmnet with ConceptNet's facts added, and the questions are FVQA's on the COCO photos. The first
run embeds the facts, which takes minutes, and later runs find them in the cache.
"""

import subprocess
import sys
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
from hf_vqa.knowledge.facts import read_facts
from hf_vqa.models.loading import load_model

FEW = 1_000
SECOND_LOAD = """
import sys, time
from hf_vqa.models.loading import load_model
model, _ = load_model("starter-kmnet")
started = time.perf_counter()
model.with_facts(sys.argv[1]).library
print(time.perf_counter() - started)
"""


def run(quick: bool) -> dict[str, float]:
    source, coco = real_data("knowledge") / "conceptnet.tsv", real_data("coco")
    model, processor = load_model("starter-kmnet")
    with TemporaryDirectory() as folder:
        splits = ["--images", str(coco / "images"), "--splits-from", str(coco / "questions.csv")]
        main(["prepare", "fvqa", str(real_data("fvqa")), *splits, "--out", str(Path(folder, "data"))])
        rows = list(islice(located_rows(PreparedDataset.open(Path(folder, "data")), "validation"), 8 if quick else 16))
    photos = photos_for(model, rows)
    photos.folder = None  # or else DAG's findings would come from the store
    facts = list(islice(read_facts(source), 2 * FEW if quick else None))
    few, many = (model.with_facts(part) for part in (facts[:: len(facts) // FEW], facts))

    def answer(informed: object, batches: list) -> None:
        informed.forget()
        for batch in batches:
            list(answer_rows(informed, processor, batch, photos))

    contenders = {"batched": (few, [rows]), "single": (few, [[row] for row in rows]), "many": (many, [rows])}
    for informed, batches in contenders.values():
        answer(informed, batches[:1])
    seconds = in_turns({name: partial(answer, *given) for name, given in contenders.items()}, 1 if quick else 2)
    figures = {
        "ratio": seconds["single"] / seconds["batched"],
        "ratio_hundredfold_facts": seconds["many"] / seconds["batched"],
        "batched_seconds": seconds["batched"] / len(rows),
        "single_seconds": seconds["single"] / len(rows),
    }
    if not quick:
        loaded = subprocess.run([sys.executable, "-c", SECOND_LOAD, source], check=True, capture_output=True)
        figures["second_load_seconds"] = float(loaded.stdout)
    return figures
