"""From scored routes to answers, each with its evidence."""

from collections.abc import Sequence

import numpy as np

from hf_vqa.knowledge.entries import entity_key, relation_words
from hf_vqa.models.base import Answer
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.routes import Candidates
from hf_vqa.models.kmnet.steps import Route, Step
from hf_vqa.text.normalisation import lenient_answer

NO_FACT = "No known fact supports an answer about this photo."


def ranked_answers(
    candidates: Candidates,
    log_odds: np.ndarray,
    lexicon: Lexicon,
    top_k: int,
    choices: Sequence[str] | None = None,
    in_scene_words: bool = False,
) -> list[Answer]:
    """`log_odds` are the routes' and then the plain answers', against "no answer".

    An answer's score sums over its routes, and its evidence is the best of them. If "no answer" is likelier than the
    best answer, or that needs a thing which was not seen, it gets a `note`, and so is only a guess.
    """
    routes = candidates.routes
    names = [route.steps[-1].answer for route in routes] + lexicon.plain_answers.names[1:]
    chances = np.exp(log_odds - (total := np.logaddexp.reduce([0.0, *log_odds])))
    spelling = {entity_key(choice): choice for choice in choices or ()}
    best: dict[str, int] = {}
    mass: dict[str, float] = {}
    for at in np.argsort(-log_odds, kind="stable").tolist():
        if (key := entity_key(names[at])) in spelling or not choices:
            best.setdefault(key, at)
            mass[key] = mass.get(key, 0) + float(chances[at])
    answers: list[Answer] = []
    for key in sorted(mass, key=mass.__getitem__, reverse=True)[:top_k]:
        route = routes[best[key]] if best[key] < len(routes) else None
        answer = _bare(names[best[key]], min(mass[key], 1.0)) | (
            _evidence(route, lexicon, in_scene_words) if route else {}
        )
        answer["answer"] = spelling.get(key, answer["answer"])
        missing = next(filter(None, (step.missing for step in route.steps)), None) if route else None
        if not answers and (missing or mass[key] < np.exp(-total)):
            is_meant = route and all(step.is_meant for step in route.steps)
            answer["note"] = _note((missing if is_meant else None) or candidates.missing, choices)
        if not (answers and missing):
            answers.append(answer)
    answers = answers or [_bare(None, 0.0) | {"note": _note(candidates.missing, choices)}]
    return [answer | {"needs_facts": candidates.needs_facts} for answer in answers]


def _bare(name: str | None, score: float) -> Answer:
    return {"answer": name, "score": score, "box": None, "layout": None, "facts": [], "steps": []}


def _note(missing: str | None, choices: Sequence[str] | None) -> str:
    if missing:
        return f'"{missing}" was not seen in the photo'
    return "No known fact leads to any of the choices." if choices else NO_FACT


def _evidence(route: Route, lexicon: Lexicon, in_scene_words: bool) -> Answer:
    steps, query = [], None
    for step in route.steps:
        parts, name = dict(zip("arb", step.fact, strict=True)), step.answer
        query = step.node.query(parts, query)
        if step.sought[:1] == (name,):
            name = _as_taught(name, lexicon, in_scene_words)
        steps.append(
            {
                "query": str(step.node.query(parts, None)),
                "answer": name,
                "box": step.box,
                "fact": [*step.fact],
                "sentence": sentence(step),
            }
        )
    box = next(filter(None, (step.box for step in reversed(route.steps))), None)
    facts = [[*step.fact] for step in route.steps]
    return {"answer": steps[-1]["answer"], "box": box, "layout": str(query), "facts": facts, "steps": steps}


def _as_taught(name: str, lexicon: Lexicon, in_scene_words: bool) -> str:
    """A thing in the photo is called what the training answers or scenes call it."""
    if number := lexicon.plain_answers.ids.get(lenient_answer(name)):
        return lexicon.plain_answers.names[number]
    key = entity_key(name)
    return lexicon.things.names[lexicon.things.ids[key]] if in_scene_words and lexicon.is_scene_thing(key) else name


def sentence(step: Step) -> str:
    """Says where a triplet comes from, and claims to have seen only what has a box."""
    subject, relation, object_ = step.fact
    triplet = f'"{subject} {relation if " " in relation else relation_words(relation)} {object_}"'
    if step.node.source == "I":
        return f"The photo shows {triplet}."
    if step.is_denial:
        return f'The facts say {triplet}, and "{step.sought[0]}" was not seen in the photo.'
    return (
        f'The facts say {triplet}, and the photo shows "{step.sought[0]}".'
        if step.box
        else f"The facts say {triplet}."
    )
