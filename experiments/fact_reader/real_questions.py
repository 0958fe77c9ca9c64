"""Questions that people wrote: FVQA's, with their facts, and VQA's, which ask about the photo alone."""

import csv
import random
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from examples import SCENE_RELATIONS, Example, Pair
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.layouts import parse_layout
from hf_vqa.knowledge.sentences import TextModel, embed, sentence_of
from hf_vqa.models.kmnet.grammar import Node
from hf_vqa.models.kmnet.reader import FactUse, SeenEnd
from hf_vqa.text.stems import stems

POINTS = re.compile(r"\b(?:images?|pictures?|photos?|here|this|these|shown)\b", re.IGNORECASE)
HAS_LAYOUT = re.compile(rf"^wh.*\b(?:{'|'.join(SCENE_RELATIONS)})\b|\b(?:used?|made|for|brand|kind|type|name)\b")
NEAREST = 12


def nearest(encoder: TextModel, questions: list[str], facts: list[Fact]) -> list[list[Fact]]:
    vectors = embed(encoder, [*map(sentence_of, facts)]).astype(np.float32)
    scores = embed(encoder, questions).astype(np.float32) @ vectors.T
    return [[facts[at] for at in row] for row in np.argsort(-scores)[:, :NEAREST]]


def fvqa_examples(folder: Path, split: str, encoder: TextModel) -> Iterator[Example]:
    """Each has its fact, then the nearest of those that give another answer for another reason."""
    dataset = PreparedDataset.open(folder)
    rows = [row for row in dataset.rows(split) if row["layout"]]
    facts = sorted({Fact(*row["facts"][0]) for row in dataset.rows("train") if row["layout"]})
    for row, near in zip(rows, nearest(encoder, [row["question"] for row in rows], facts), strict=True):
        fact, kind, question = Fact(*row["facts"][0]), parse_layout(row["layout"]).kind, row["question"]
        given, asked = (2, 0) if kind == "rb" else (0, 2)
        is_unnamed = kind != "rb" and not stems(fact[given]) & stems(question) - stems("a an the of in")
        is_unnamed &= not re.search(r"(?i)^(?:which|what) (?:object|thing|animal)", question)
        use = {"ar": FactUse.OBJECT, "rb": FactUse.SUBJECT, "ab": FactUse.RELATION}[kind]
        seen = SeenEnd(1 + (given if is_unnamed else asked) // 2) if is_unnamed or POINTS.search(question) else None
        rivals = [
            other
            for other in near
            if entity_key(fact[asked]) not in map(entity_key, other[::2])
            and not (entity_key(other[given]) == entity_key(fact[given]) and not is_unnamed)
            and not stems(other[given]) <= stems(question)
            and not (is_unnamed and relation_key(other.relation) == relation_key(fact.relation))
        ]
        pairs = [Pair(fact, use, is_unnamed, seen), *map(Pair, rivals)]
        yield Example(question, (Node(kind, "K"),), pairs, is_unnamed)


def visual_examples(table: Path, facts: list[Fact], encoder: TextModel, count: int) -> Iterator[Example]:
    with table.open(encoding="utf-8") as file:
        asked = sorted({row["question"] for row in csv.DictReader(file) if row["split"] == "train"})
    questions = random.Random(0).sample([text for text in asked if not HAS_LAYOUT.search(text.lower())], count)
    for question, near in zip(questions, nearest(encoder, questions, facts), strict=True):
        yield Example(question, None, [*map(Pair, near[:4])])
