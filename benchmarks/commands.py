"""Seconds for each of the other things that users call, from a fresh process, on a small and a large drawn world."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from skimage import data

from hf_vqa.concepts import building

METRIC = """
from hf_vqa.scoring.modules import load_metric
load_metric("vqa_accuracy").compute(predictions=["yes"] * {0}, references=[["yes"] * 6 + ["no"] * 4] * {0})
"""
FROM_PRETRAINED = "import hf_vqa.models, transformers; transformers.AutoModel.from_pretrained('model')"


def timed(folder: str, *arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def run(quick: bool) -> dict[str, float]:
    results = {}
    for size, photos in [("small", 60), *[("large", 3_000)] * (not quick)]:
        commands = {
            "prepare": f"prepare drawn --photos {photos} --out world",
            "resplit": "prepare changing-priors world --out priors",
            "extract": "extract world --backbone pixels --out store",
            "train": "train --data world --features store --out model --set epochs=1",
            "evaluate": "evaluate --model model --data world --features store",
            "report": "evaluate --model model --data world --features store --report report.html",
            "predict": "predict world --model model --features store --out answers.jsonl",
        }
        scripts = {
            "load_dataset": "import datasets; datasets.load_dataset('world', cache_dir='cache')",
            "metric": METRIC.format(70 * photos),
            "from_pretrained": FROM_PRETRAINED,
        }
        with TemporaryDirectory() as folder:
            results |= {
                f"{name}_{size}": timed(folder, "-m", "hf_vqa", *line.split()) for name, line in commands.items()
            }
            results |= {f"{name}_{size}": timed(folder, "-c", script) for name, script in scripts.items()}
    with TemporaryDirectory() as folder:
        Image.fromarray(data.coffee()).save(Path(folder, "coffee.jpg"))
        Path(folder, "answers.json").write_text(json.dumps(building.curated_label_space().concepts))
        results["help"] = timed(folder, "-m", "hf_vqa", "--help")
        results["cluster"] = timed(folder, "-m", "hf_vqa", "cluster", "answers.json", "--out", "groups.json")
        results["ask_dag"] = timed(folder, "-m", "hf_vqa", "ask", "coffee.jpg", "What color is the cup?")
        results["ask_kmnet"] = timed(folder, "-m", "hf_vqa", "ask", "coffee.jpg", "What here is used for stirring?")
    return results
