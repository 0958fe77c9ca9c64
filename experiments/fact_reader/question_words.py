"""Learns which words tell that a question calls for a fact. `hf_vqa.choosing` loads KM-net only for such questions."""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from examples import Writer
from hf_vqa.choosing import QUESTION_WORDS, word_runs
from hf_vqa.data.prepared import PreparedDataset

EVERYDAY = ("used for", "made of", "is a", "has", "can", "AtLocation", "part of", "likes", "eats")


def questions(data: Path, fvqa: Path, split: str) -> tuple[list[str], list[str]]:
    """Those that call for a fact, and those about the photo alone."""
    with (data / "coco" / "questions.csv").open(encoding="utf-8") as file:
        visual = [row["question"] for row in csv.DictReader(file) if row["split"] == split]
    return [row["question"] for row in PreparedDataset.open(fvqa).rows(split)], visual


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds coco/questions.csv")
    parser.add_argument("fvqa", type=Path, help="FVQA, prepared")
    options = parser.parse_args()
    (factual, visual), writer = questions(options.data, options.fvqa, "train"), Writer(0, None)
    writer.meanings = [writer.by_topic[topic] for topic in EVERYDAY]
    writer.weights = [4, *[1] * (len(EVERYDAY) - 1)]
    factual += [write().question for write in [writer.value_question, writer.thing_question] * 1000]
    words = CountVectorizer(analyzer=word_runs, binary=True, min_df=8)
    fitted = LogisticRegression(l1_ratio=1, C=0.4, solver="liblinear", random_state=0).fit(
        words.fit_transform(factual + visual), np.arange(len(factual + visual)) < len(factual)
    )
    weights = {
        run: round(weight, 2) for run, weight in zip(words.get_feature_names_out(), fitted.coef_[0], strict=True)
    }
    kept = {"": round(fitted.intercept_[0], 2)} | {run: weight for run, weight in weights.items() if weight}
    QUESTION_WORDS.write_text(json.dumps(kept, indent=0) + "\n", encoding="utf-8")
    for name, asked in zip(("FVQA", "VQA"), questions(options.data, options.fvqa, "validation"), strict=True):
        chances = fitted.predict_proba(words.transform(asked))[:, 1]
        print(f"{name} validation: {np.mean(chances > 0.5):.1%} are over 50%, {np.mean(chances > 0.2):.1%} over 20%")


if __name__ == "__main__":
    main()
