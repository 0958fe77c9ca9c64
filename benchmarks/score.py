"""The whole `hf-vqa score vqa` command, start-up included, against `json.load` of its two inputs."""

import json
import random
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

VQA_V2_VAL_QUESTIONS = 214_354
ROUNDS = 3
# It runs in a process of its own, as the command does, but its start-up and clean-up are not counted.
JSON_LOAD = """
import json, os, sys, time
start = time.perf_counter()
loaded = [json.load(open(path, encoding="utf-8")) for path in sys.argv[1:]]
print(time.perf_counter() - start, flush=True)
os._exit(0)
"""


def write_inputs(folder: Path, questions: int) -> tuple[Path, Path]:
    """Made-up files in the official form: a third of the questions are unanimous, and answers have a long tail."""
    rng = random.Random(0)
    forms = ("w{}", "word {}", "the w{}", "w-{}")
    tail = ["yes", "no", *map(str, range(20)), *(forms[rank % 4].format(rank) for rank in range(300_000))]
    weights = list(accumulate(1 / rank**1.1 for rank in range(1, len(tail) + 1)))
    annotations, predictions = folder / "annotations.json", folder / "predictions.json"
    results = []
    with annotations.open("w") as output:
        output.write('{"data_subtype": "val2014", "annotations": [')
        image = 0
        for number in range(questions):
            image += rng.random() < 1 / 5.3
            usual, *others = rng.choices(tail, cum_weights=weights, k=10)
            agreeing = 10 if rng.random() < 0.35 else rng.randint(3, 9)
            answers = [usual] * agreeing + others[: 10 - agreeing]
            record = {
                "question_type": f"what is the {rng.randrange(65)}",
                "multiple_choice_answer": usual,
                "answers": [
                    {"answer": answer, "answer_confidence": "yes", "answer_id": position}
                    for position, answer in enumerate(answers, 1)
                ],
                "image_id": image,
                "answer_type": rng.choice(["yes/no", "number", "other"]),
                "question_id": 100_000_000 + number,
            }
            output.write(", " * (number > 0) + json.dumps(record))
            results.append({"question_id": record["question_id"], "answer": rng.choice([usual, usual, others[0]])})
        output.write("]}")
    rng.shuffle(results)
    predictions.write_text(json.dumps(results))
    return annotations, predictions


def run(quick: bool) -> dict[str, float]:
    questions = 20_000 if quick else VQA_V2_VAL_QUESTIONS
    scoring, loading = [], []
    with tempfile.TemporaryDirectory() as folder:
        annotations, predictions = map(str, write_inputs(Path(folder), questions))
        arguments = ["score", "vqa", "--annotations", annotations, "--predictions", predictions, "--json"]
        for _ in range(1 if quick else ROUNDS):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", "hf_vqa", *arguments], check=True, stdout=subprocess.DEVNULL)
            scoring.append(time.perf_counter() - start)
            loading.append(float(subprocess.check_output([sys.executable, "-c", JSON_LOAD, annotations, predictions])))
    return {
        "questions": questions,
        "score_seconds": min(scoring),
        "json_load_seconds": min(loading),
        "score_over_json_load": min(scoring) / min(loading),
    }


if __name__ == "__main__":
    print(json.dumps(run(quick="--quick" in sys.argv), indent=2))
