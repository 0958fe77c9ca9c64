"""The control for an accuracy: `python experiments/wrong_photos.py MODEL DATA SPLIT`.

It asks up to 1,000 of the split's questions, each about another question's photo.
"""

import random
import sys

from hf_vqa.data.opening import open_dataset
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.inference.features import located_rows
from hf_vqa.models.loading import load_model
from hf_vqa.scoring.summary import row_score

if __name__ == "__main__":
    (model, processor), rng = load_model(sys.argv[1]), random.Random(0)
    rows = list(located_rows(open_dataset(sys.argv[2], purpose="evaluate"), sys.argv[3]))
    photos = sorted({row["image"] for row in rows})
    rng.shuffle(photos)
    next_photo = dict(zip(photos, [*photos[1:], photos[0]], strict=True))
    asked = [row | {"image": next_photo[row["image"]]} for row in rng.sample(rows, min(len(rows), 1000))]
    answered = answer_rows(model, processor, asked, photos_for(model, asked), force_answer=True)
    print(f"{100 * sum(row_score(row, answers[0]['answer']) for row, answers in answered) / len(asked):.1f}%")
