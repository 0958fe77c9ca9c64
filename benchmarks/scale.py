"""Each command at one and ten times the size, which is a 10 GB store: its time, and its peak unshared memory."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from inputs import write_vqa_shaped

QUESTIONS, PER_PHOTO = 20_500, 3  # 6,800 photos, or 1 GB


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak gigabytes that are not pages of a mapped file, which the system takes back as it needs."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "hf_vqa", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"hf-vqa {arguments[0]} failed")
    return time.perf_counter() - start, peak / 1e9


def at_size(questions: int) -> dict[str, tuple[float, float]]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        features = ["--features", write_vqa_shaped(folder, questions, PER_PHOTO).folder]
        data, model, answers = folder / "data", folder / "model", folder / "answers.jsonl"
        recipe = ["--set", "epochs=1", "batch_size=512"]
        return {
            "prepare": measure("prepare", "vqa-v2", folder / "raw", "--out", data),
            "train": measure("train", "--data", data, "--out", model, *features, *recipe),
            "predict": measure("predict", data, "--model", model, "--out", answers, *features),
            "score": measure(
                "score", "vqa", "--annotations", next(folder.glob("raw/*annotations*")), "--predictions", answers
            ),
        }


def run(quick: bool) -> dict[str, float]:
    small, large = (at_size(times * (300 if quick else QUESTIONS)) for times in (1, 10))
    results = {
        "time_ratio": max(large[name][0] / small[name][0] for name in small),
        "memory_ratio": max(large[name][1] / small[name][1] for name in small),
        "peak_gigabytes": max(memory for _, memory in large.values()),
    }
    for name in small:
        for size, (took, memory) in [("1x", small[name]), ("10x", large[name])]:
            results |= {f"{name}_{size}_seconds": took, f"{name}_{size}_gigabytes": memory}
    return results
