"""Every command from a fresh process, on a small and a large part of the real data. The model is the light DAG.

SigLIP's features come from the cache, and `extract` uses the pixel backbone, so these are the times around a backbone.
"""

import csv
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import fresh
from inputs import real_data
from recording import Comparison, Timed

SMALL = 100  # rows, answers or scene graphs


def write_inputs(folder: Path, most: int | None) -> dict[str, int]:
    """Returns how many there are of each unit."""
    with (real_data("daquar") / "questions.csv").open(newline="") as text:
        every = list(csv.DictReader(text))
    rows = [
        row
        for split in ("train", "test")
        for row in islice((it for it in every if it["split"] == split), most and most // 2)
    ]
    with (folder / "table.csv").open("w", newline="") as text:
        writer = csv.DictWriter(text, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    answers = json.loads((real_data("answers") / "vqa_v2.json").read_text())[:most]
    graphs = dict(islice(json.loads((real_data("vrd") / "train_sceneGraphs.json").read_text()).items(), most))
    (folder / "answers.json").write_text(json.dumps(answers))
    (folder / "graphs.json").write_text(json.dumps(graphs))
    tested = sum(row["split"] == "test" for row in rows)
    counts = {"rows": len(rows), "test rows": tested, "train rows": len(rows) - tested, "answers": len(answers)}
    return counts | {"photos": len({row["image"] for row in rows}), "graphs": len(graphs)}


def at_size(most: int | None) -> Iterator[Comparison]:
    photos, facts = ["--images", real_data("daquar")], ["--facts", real_data("knowledge") / "conceptnet.tsv"]
    commands = [  # each with its unit, its line and any paths
        ("prepare table", "rows", "table.csv --out data", photos),
        ("extract", "photos", "data --backbone pixels --out store", []),
        ("train", "train rows", "--data data --recipe light --set epochs=1 --out model", []),
        ("evaluate", "test rows", "--model model --data data --split test --report report.html", []),
        ("predict", "rows", "table.csv --model model --out sheet.csv", photos),
        ("score table", "rows", "--answers table.csv --predictions sheet.csv", []),
        ("cluster", "answers", "answers.json --out groups.json", []),
        ("generate", "graphs", "--scene-graphs graphs.json --out generated", facts),
    ]
    with TemporaryDirectory() as folder:
        counts = write_inputs(Path(folder), most)
        for name, unit, line, paths in commands:
            seconds, peak = fresh.command(*name.split(), *line.split(), *paths, folder=Path(folder))
            work = f"{name}, {'small' if most else 'large'}"
            yield Comparison(work, Timed("hf-vqa", seconds), None, counts[unit], unit, notes={"peak_gigabytes": peak})


def run(quick: bool) -> list[Comparison]:
    rows = [Comparison("--help", Timed("hf-vqa", fresh.command("--help")[0]), unit="calls"), *at_size(SMALL)]
    return rows if quick else [*rows, *at_size(None)]
