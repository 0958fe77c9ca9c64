"""Peak memory and time of `hf-vqa prepare gqa` on made-up files as large as GQA's balanced train split."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hf_vqa.concepts.building import curated_label_space

QUESTIONS, QUESTIONS_A_PHOTO, OBJECTS_A_PHOTO, RELATIONS_AN_OBJECT, ANSWERS = 943_000, 13, 16, 3, 1_842


def _questions(count: int, answers: list[str]) -> Iterator[tuple[str, Any]]:
    for number in range(count):
        photo, answer = number // QUESTIONS_A_PHOTO, answers[number % len(answers)]
        thing = f"{photo}-{number % OBJECTS_A_PHOTO}"
        steps = [{"operation": "relate", "argument": f"person,in,s ({thing})", "dependencies": [0]}] * 3
        record = {
            "question": f"What is the person to the left of thing {number} wearing?",
            "imageId": str(photo),
            "isBalanced": True,
            "answer": answer,
            "fullAnswer": f"The person is wearing a {answer}.",
            "types": {"structural": "query", "semantic": "rel", "detailed": "relO"},
            "groups": {"global": "clothing", "local": "14-man_wearing,o"},
            "entailed": [f"{number + step:08d}" for step in range(4)],
            "equivalent": [f"{number:08d}"],
            "annotations": {"question": {"3": thing}, "answer": {"0": thing}, "fullAnswer": {"5:7": thing}},
            "semantic": steps,
            "semanticStr": "->".join(f"{step['operation']}: {step['argument']} [0]" for step in steps),
        }
        yield f"{number:08d}", record


def _graphs(count: int, names: list[str]) -> Iterator[tuple[str, Any]]:
    for photo in range(count):
        edges = [{"name": "to the left of", "object": f"{photo}-{end}"} for end in range(RELATIONS_AN_OBJECT)]
        shared = {"y": 20, "w": 90, "h": 60, "attributes": ["white"], "relations": edges}
        objects = {f"{photo}-{at}": {"name": names[at], "x": 9 * at, **shared} for at in range(OBJECTS_A_PHOTO)}
        yield str(photo), {"width": 500, "height": 375, "objects": objects}


def _write_object(path: Path, pairs: Iterable[tuple[str, Any]]) -> None:
    with path.open("w") as file:
        file.writelines(f'{"," if at else "{"}"{key}":{json.dumps(value)}' for at, (key, value) in enumerate(pairs))
        file.write("}")


def run(quick: bool) -> dict[str, float]:
    count = 10_000 if quick else QUESTIONS
    answers = curated_label_space().concepts[:ANSWERS]
    with TemporaryDirectory() as folder:
        _write_object(Path(folder, "train_balanced_questions.json"), _questions(count, answers))
        _write_object(Path(folder, "train_sceneGraphs.json"), _graphs(count // QUESTIONS_A_PHOTO + 1, answers))
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        command = [sys.executable, "-m", "hf_vqa", "prepare", "gqa", folder, "--out", f"{folder}/prepared"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "questions": count,
        "input_gb": size / 1e9,
        "peak_gb": peak / 1e9,
        "peak_over_input": peak / size,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
    }


if __name__ == "__main__":
    print(json.dumps(run(quick="--quick" in sys.argv), indent=2))
