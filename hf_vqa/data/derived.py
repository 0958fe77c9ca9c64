"""Extra supervision from scene graphs: more questions to train on, and the boxes that questions are about."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import combinations
from typing import NamedTuple

from hf_vqa.concepts.building import curated_label_space
from hf_vqa.data.generator.english import PREPOSITIONS, indefinite, is_person, is_plural
from hf_vqa.data.writing import Row, complete_row
from hf_vqa.knowledge.scene_graphs import Box, SceneGraph, SceneObject
from hf_vqa.text.inflection import plural, singular
from hf_vqa.text.verbs import VERB_OF_FORM

# Shares of the photo's area. A smaller object may be labelled and yet too small to see.
VISIBLE, PROMINENT = 0.004, 0.03
QUESTIONS_PER_KIND = 2
MAX_COUNT = 8
KEPT_COUNTS_OF_ONE = 0.3  # most things appear once, and a model would learn to answer 1 without looking
ATTRIBUTE_GROUPS = ("color", "material", "shape", "size")
NAME_GROUPS = ("animal", "vehicle", "fruit", "vegetable", "dessert", "dish", "furniture", "utensil", "toy", "shape")
PRESENCE = ("Is there {a}?", "Is there {a} in the picture?", "Do you see {a}?", "Can you see {a} in this photo?")
COUNTS = ("How many {} are there?", "How many {} are in the picture?", "How many {} can be seen?", "How many {}?")

_curated = cache(curated_label_space)


class _DerivedQuestion(NamedTuple):
    text: str
    answer: str
    about: Iterable[SceneObject] = ()


def derive_questions(
    graph: SceneGraph, vocabulary: Mapping[str, int] | Iterable[str], rng: random.Random
) -> list[Row]:
    """Rows with `image_id` (and no `image`) and a `target_box` where there is something to look at.

    `vocabulary` counts the training photos that show each name. Absent things are drawn by those counts, so that a
    name does not give its answer away. A name that the graph lacks is taken to be absent from the photo.
    """
    by_name: dict[str, list[SceneObject]] = defaultdict(list)
    for thing in graph.objects:
        by_name[thing.name].append(thing)
    frequencies = vocabulary if isinstance(vocabulary, Mapping) else Counter(sorted(vocabulary))
    kinds = {"is there": _presence(by_name, frequencies, rng)}
    for kind, candidates in {
        "how many": _counts(by_name, rng),
        "what is": _names(graph, rng),
        "what attribute": _attributes(by_name),
        "what relation": _relations(graph, by_name),
    }.items():
        questions = list(candidates)
        kinds[kind] = rng.sample(questions, min(len(questions), QUESTIONS_PER_KIND))
    chosen = [(kind, question) for kind, questions in kinds.items() for question in questions]
    return [
        complete_row(
            {
                "question_id": f"{graph.image_id}#{number}",
                "image_id": graph.image_id,
                "question": question.text,
                "answer": question.answer,
                "question_type": kind,
                "target_box": _box_around(question.about),
            }
        )
        for number, (kind, question) in enumerate(chosen)
    ]


def grounding_box(question: str, answer: str | None, graph: SceneGraph) -> Box | None:
    """The box of the one object that the answer names, or else of the one that the question names."""
    for text in (answer or "", question):
        words = _words(text)
        names = {thing.name for thing in graph.objects if _words(thing.name) in words}
        names = {name for name in names if not any(_words(name) in _words(other) for other in names - {name})}
        if any(map(is_person, words.split())) and not any(map(is_person, names)):  # "the man" is labelled "person"
            names |= {thing.name for thing in graph.objects if thing.name == "person"}
        if named := [thing for thing in graph.objects if thing.name in names]:
            return named[0].box if len(named) == 1 else None
    return None


@lru_cache(maxsize=2**14)
def _words(text: str) -> str:
    """Singular and padded with spaces, so that `in` matches whole words."""
    return f" {' '.join(map(singular, re.findall(r'[a-z0-9]+', text.lower()))) or text} "


def _area(thing: SceneObject) -> float:
    return (thing.box[2] - thing.box[0]) * (thing.box[3] - thing.box[1]) if thing.box else 1.0


def _box_around(things: Iterable[SceneObject]) -> Box | None:
    if not (boxes := [thing.box for thing in things if thing.box]):
        return None
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _presence(
    by_name: Mapping[str, list[SceneObject]], frequencies: Mapping[str, int], rng: random.Random
) -> list[_DerivedQuestion]:
    """As many with the answer yes as with no."""
    present = [name for name, things in by_name.items() if max(map(_area, things)) >= VISIBLE]
    words = {word for name in by_name for word in _words(name).split()}
    has_person = any(map(is_person, by_name))
    drawn = rng.choices(list(frequencies), list(frequencies.values()), k=8 * QUESTIONS_PER_KIND) if frequencies else []
    # Neither "bear" beside a teddy bear nor "man" beside a person is surely absent.
    absent = [
        name for name in drawn if words.isdisjoint(_words(name).split()) and not (has_person and is_person(name))
    ]
    pairs = zip(rng.sample(present, min(len(present), QUESTIONS_PER_KIND)), dict.fromkeys(absent), strict=False)
    questions = []
    for pair in pairs:
        template = rng.choice(PRESENCE)
        for name, answer in zip(pair, ("yes", "no"), strict=True):
            text = template.format(a=f"any {name}" if indefinite(name) == name else indefinite(name))
            text = text.replace("Is there", "Are there") if is_plural(name) else text
            questions.append(
                _DerivedQuestion(text, answer, [max(by_name[name], key=_area)] if answer == "yes" else [])
            )
    return questions


def _counts(by_name: Mapping[str, list[SceneObject]], rng: random.Random) -> Iterator[_DerivedQuestion]:
    for name, things in by_name.items():
        countable = indefinite(name) != name and plural(name) not in by_name.keys() - {name}
        # Two boxes that barely grow when joined are one thing boxed twice.
        joined = (
            (_area(SceneObject(name, _box_around(pair))), min(map(_area, pair))) for pair in combinations(things, 2)
        )
        clear = len(things) <= MAX_COUNT and min(map(_area, things)) >= VISIBLE
        wanted = len(things) > 1 or rng.random() < KEPT_COUNTS_OF_ONE
        if wanted and countable and clear and all(both > 1.3 * smaller for both, smaller in joined):
            yield _DerivedQuestion(rng.choice(COUNTS).format(plural(name)), str(len(things)), things)


def _names(graph: SceneGraph, rng: random.Random) -> Iterator[_DerivedQuestion]:
    visible = [thing for thing in graph.objects if _area(thing) >= VISIBLE]
    rivals = {  # a question, and everything that could be its answer
        "What is on the left?": [thing for thing in visible if thing.box and thing.box[0] < 0.4],
        "What is on the right?": [thing for thing in visible if thing.box and thing.box[2] > 0.6],
    }
    for side, (question, things) in zip((-1, 1), rivals.items(), strict=True):
        if any(thing.box and side * (thing.box[0] + thing.box[2] - 1) < 0.3 for thing in things):
            rivals[question] = []  # something reaches in from the middle
    rivals[rng.choice(["What is in the picture?", "What is shown in this photo?"])] = visible
    for group in NAME_GROUPS:
        question = rng.choice(["What {} is this?", "What kind of {} is shown?", "What {} is in the picture?"])
        rivals[question.format(group)] = [thing for thing in visible if thing.name in _curated().groups.get(group, ())]
    for question, things in rivals.items():
        if len({thing.name for thing in things}) == 1 and max(map(_area, things)) >= PROMINENT:
            yield _DerivedQuestion(question, things[0].name, things)


def _attributes(by_name: Mapping[str, list[SceneObject]]) -> Iterator[_DerivedQuestion]:
    for name, things in by_name.items():
        if len(things) == 1 and _area(things[0]) >= VISIBLE:
            for group in ATTRIBUTE_GROUPS:
                values = [value for value in things[0].attributes if _curated().groups_of(value)[:1] == [group]]
                if len(values) == 1:
                    yield _DerivedQuestion(f"What {group} {_is_the(name)}?", values[0], things)


def _relations(graph: SceneGraph, by_name: Mapping[str, list[SceneObject]]) -> Iterator[_DerivedQuestion]:
    answers: dict[str, list[SceneObject]] = defaultdict(list)
    for relation in graph.relations:
        subject, object_ = graph.objects[relation.subject], graph.objects[relation.object]
        first, _, rest = relation.name.partition(" ")
        if first in PREPOSITIONS:
            answers[f"What is {relation.name} the {object_.name}?"].append(subject)
        elif first in VERB_OF_FORM and VERB_OF_FORM[first].plain != "have" and len(by_name[subject.name]) == 1:
            action = f"{VERB_OF_FORM[first].progressive} {rest}".strip()
            answers[f"What {_is_the(subject.name)} {action}?"].append(object_)
    for question, things in answers.items():
        if len({thing.name for thing in things}) == 1 and _words(things[0].name) not in _words(question):
            yield _DerivedQuestion(question, things[0].name, things)


def _is_the(name: str) -> str:
    return f"{'are' if is_plural(name) else 'is'} the {name}"
