"""Each command at one and ten times the size, which is a 10 GB store: its time, and its peak unshared memory."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fresh import command
from inputs import write_vqa_shaped

QUESTIONS, PER_PHOTO = 20_500, 3  # 6,800 photos, or 1 GB


def at_size(questions: int) -> dict[str, tuple[float, float]]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        features = ["--features", write_vqa_shaped(folder, questions, PER_PHOTO).folder]
        data, model, answers = folder / "data", folder / "model", folder / "answers.jsonl"
        recipe = ["--set", "epochs=1", "batch_size=512"]
        return {
            "prepare": command("prepare", "vqa-v2", folder / "raw", "--out", data),
            "train": command("train", "--data", data, "--out", model, *features, *recipe),
            "predict": command("predict", data, "--model", model, "--out", answers, *features),
            "score": command(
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
