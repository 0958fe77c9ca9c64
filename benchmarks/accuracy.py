"""The accuracy that stands beside the starter's and BLIP's speed, on all of GQA test-dev.

    hf-vqa predict $DATA/gqa-testdev/questions.csv --model starter-dag --force-answer --out starter.jsonl
    python experiments/blip_accuracy.py $DATA/gqa-testdev/questions.csv blip.jsonl
    python benchmarks/accuracy.py starter.jsonl blip.jsonl

The answers take a quarter of an hour on two cores, so they are scored once and the timings read the result.
"""

import json
import subprocess
import sys

from inputs import real_data
from recording import FOLDER

from hf_vqa.inference.quick_start import model_digests
from hf_vqa.starters import starter_folder

FILE = FOLDER / "gqa-testdev-accuracy.json"
STARTER, BLIP = "starter-dag", "BLIP"


def recorded() -> tuple[dict[str, float], str | None]:
    """Each model's accuracy, and what it was scored on. Nothing, once the starter has changed."""
    record = json.loads(FILE.read_text()) if FILE.exists() else {}
    is_current = record.get("starter_files") == model_digests(starter_folder(STARTER))
    return (record["accuracy"], record["scored_on"]) if is_current else ({}, None)


def score(predictions: str) -> dict:
    files = "--answers", real_data("gqa-testdev") / "questions.csv", "--predictions", predictions
    return json.loads(subprocess.check_output([sys.executable, "-m", "hf_vqa", "score", "table", *files, "--json"]))


if __name__ == "__main__":
    scores = dict(zip((STARTER, BLIP), map(score, sys.argv[1:]), strict=True))
    record = {
        "scored_on": f"{scores[STARTER]['count']:,} questions of GQA test-dev",
        "accuracy": {name: round(it["accuracy"], 2) for name, it in scores.items()},
        "starter_files": model_digests(starter_folder(STARTER)),
    }
    FILE.write_text(json.dumps(record, indent=2) + "\n")
