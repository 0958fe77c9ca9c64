"""From routes to answers, each with its evidence."""

import math
from collections.abc import Sequence
from operator import attrgetter

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.layouts import ASKED_PART, Query
from hf_vqa.models.base import Answer
from hf_vqa.models.kmnet.detections import Detections
from hf_vqa.models.kmnet.routes import Route, Step

NO_ROUTE = -8.0  # the score of "none of these", which keeps a lone weak answer from looking certain

ANSWERS_FOR_CHOICES = 20  # how many are looked through for one that is a choice


def ranked_answers(routes: list[Route], top_k: int, detections: Detections) -> list[Answer]:
    """An answer's score sums over its routes, and its evidence is the best of them."""
    routes = sorted(routes, key=attrgetter("score"), reverse=True)
    question = routes[0].question
    top = max(routes[0].score, NO_ROUTE)
    best: dict[str, Route] = {}
    mass: dict[str, float] = {}
    for route in routes:
        key = route.steps[-1].answer
        best.setdefault(key, route)
        mass[key] = mass.get(key, 0) + math.exp(route.score - top)
    total = sum(mass.values()) + math.exp(NO_ROUTE - top)
    answers = []
    for key in sorted(mass, key=mass.__getitem__, reverse=True)[:top_k]:
        steps, query = [], None
        for step in best[key].steps:
            parts = dict(zip("arb", step.fact, strict=True))
            query = step.node.query(parts, query)
            box = detections.box(question, step.shown) if step.shown else None
            steps.append(
                {
                    "query": str(step.node.query(parts, None)),
                    "answer": _wording(step, detections),
                    "box": box,
                    "fact": [*step.fact],
                }
            )
        answers.append(
            {
                "answer": steps[-1]["answer"],
                "score": mass[key] / total,
                "box": steps[-1]["box"],
                "layout": str(query),
                "facts": [[*step.fact] for step in best[key].steps],
                "steps": steps,
            }
        )
    return answers


def no_answer(layout: Query | None) -> Answer:
    note = "No known fact supports an answer about this photo."
    if layout is None:
        note = "KM-net runs only layouts in which each query supplies one entity of the next."
    return {
        "answer": None,
        "score": 0.0,
        "box": None,
        "layout": layout and str(layout),
        "facts": [],
        "steps": [],
        "note": note,
    }


def _wording(step: Step, detections: Detections) -> str:
    lexicon = detections.lexicon
    if detections.config.answers_in_scene_words and step.answer == step.shown and lexicon.is_scene_thing(step.answer):
        return lexicon.things.names[lexicon.things.ids[step.answer]]
    return step.fact[ASKED_PART[step.node.kind]]


def among(answers: list[Answer], choices: Sequence[str] | None) -> list[Answer]:
    """Those of the answers that are choices, spelt as given. KM-net gives no answer that its facts do not support."""
    if not choices or answers[0]["answer"] is None:
        return answers
    spelling = {entity_key(choice): choice for choice in choices}
    kept = [it | {"answer": spelling[key]} for it in answers if (key := entity_key(it["answer"])) in spelling]
    return kept or [no_answer(None) | {"layout": answers[0]["layout"], "note": "no fact leads to any of the choices"}]
