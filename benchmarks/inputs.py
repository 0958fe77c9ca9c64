"""The benchmarks' inputs. Real records come from the folder in HF_VQA_DATA, or else from ../shared/data."""

import json
import os
import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch

from hf_vqa.files.sources import read_json
from hf_vqa.vision.spec import IMPORTED, FeatureSpec
from hf_vqa.vision.store import FeatureStore
from hf_vqa.vision.windows import WINDOW_BOXES

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("HF_VQA_DATA", ROOT.parent / "shared" / "data"))
QUESTIONS_PER_PHOTO = 5.4
ANSWER_TYPE_SHARES = {"yes/no": 0.38, "number": 0.13, "other": 0.49}  # as in the whole of VQA v2


def real_data(name: str) -> Path:
    if not (DATA / name).exists():
        raise SystemExit(f"This benchmark needs {DATA / name}. Set HF_VQA_DATA to the folder of real data.")
    return DATA / name


def _seats(rng: random.Random, per_photo: float) -> Iterator[int]:
    """Photo numbers, with VQA v2's long tail of questions per photo."""
    for photo in range(1, 10**9):
        yield from [photo] * (2 + round(rng.expovariate(1 / (per_photo - 2))))


def write_vqa_shaped(folder: Path, questions: int, per_photo: float = QUESTIONS_PER_PHOTO) -> FeatureStore:
    """Real VQA v2 questions and answers in the official files, dealt out to made-up photos of 36 x 2048 features."""
    texts = read_json(real_data("vqa-v2") / "v2_OpenEnded_mscoco_train2014_questions.json.gz")["questions"]
    text_of = {record["question_id"]: record["question"] for record in texts}
    real = read_json(real_data("vqa-v2") / "v2_mscoco_train2014_annotations.json.gz")["annotations"]
    rng = random.Random(0)
    drawn = rng.choices(real, [ANSWER_TYPE_SHARES[record["answer_type"]] for record in real], k=questions)
    photos = list(islice(_seats(rng, per_photo), questions))
    asked, answered = [], []
    for number, (record, photo) in enumerate(zip(drawn, photos, strict=True)):
        ids = {"question_id": number, "image_id": photo}
        asked.append(ids | {"question": text_of[record["question_id"]]})
        answered.append(record | ids)
    (folder / "raw").mkdir(parents=True)
    (folder / "raw/v2_OpenEnded_mscoco_train2014_questions.json").write_text(json.dumps({"questions": asked}))
    (folder / "raw/v2_mscoco_train2014_annotations.json").write_text(json.dumps({"annotations": answered}))
    store = FeatureStore.create(folder / "store", FeatureSpec("made up", method=IMPORTED))
    pool = torch.randn(4096 + 36, 2048, generator=torch.Generator().manual_seed(0)).relu().half()
    store.add((str(photo), pool[photo % 4096 :][:36], WINDOW_BOXES) for photo in range(1, photos[-1] + 1))
    return store
