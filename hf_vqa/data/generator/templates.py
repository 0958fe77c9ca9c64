"""Turns a layout into an English question, keeping some templates for validation and others for test."""

import re
from functools import lru_cache
from random import Random
from typing import NamedTuple

from hf_vqa.data.generator import english, wordings
from hf_vqa.data.generator.fact_wordings import FACT_WORDINGS
from hf_vqa.data.generator.wordings import Role, Wording
from hf_vqa.knowledge.entries import entity_key, relation_key, relation_words
from hf_vqa.knowledge.executor import Scene
from hf_vqa.knowledge.layouts import Query, Source
from hf_vqa.text.inflection import conjugated, singular
from hf_vqa.text.verbs import VERB_OF_FORM

SPLIT_BY_POSITION = ("train", "train", "train", "validation", "test")
UNSEEN_SHARE = 0.5  # of the questions in validation and test
# How often a description gets a sentence of its own, by the kinds of the outer query and of the description.
# Inside "what is ... on?" it reads worst: "What is the thing that the bottle is on in front of?"
LEAD_IN_SHARE = {("ar", "ar"): 1.0, ("ar", "rb"): 0.6, ("ab", "ar"): 0.6, ("ab", "rb"): 0.3, ("rb", "rb"): 0.3}
_NOUNS = ("thing", "thing", "object", "object", "item", "item", "one")  # "one" must not give a person away
_ADVERB = r"(?:\w+ly |often |sometimes )?"


class Template(NamedTuple):
    """One wording of a query, such as `Template("what is {a} used for?", "what are {a} used for?")`."""

    text: str
    plural_text: str  # for a plural {a}


Templates = dict[str, list[Template]]  # by the split that owns them; every split may use train's


def lines_by_split(block: str) -> list[tuple[str, str]]:
    lines = [line.strip() for line in re.split(r"[;\n]", block) if line.strip()]
    return [(SPLIT_BY_POSITION[position % len(SPLIT_BY_POSITION)], line) for position, line in enumerate(lines)]


def _filled(frame: str, predicate: str, *, plural: bool) -> str:
    aux, _, rest = predicate.partition(" ")
    if aux != "does":
        aux = "are" if plural and aux == "is" else aux
        says = f"{aux} {rest}".strip()
    elif plural:
        aux, says = "do", rest
    else:
        says = re.sub(rf"^({_ADVERB})(\w+)", lambda found: found[1] + conjugated(found[2]).third_person, rest)
    # "The thing that is on the desk" can lose "that is"; "the thing that is a tool" cannot.
    reducible = aux == "is" and not re.match(rf"{_ADVERB}(?:an? |one |something |part |$)", rest + " ")
    slots = {"says": says, "aux": aux, "rest": rest, "reduced": rest if reducible else f"that {says}"}
    slots |= {"is": "are", "does": "do"} if plural else {"is": "is", "does": "does"}
    return re.sub(r"\{(\w+)\}", lambda found: slots.get(found[1], found[0]), frame)


def _templates(frames: str, predicates: str = "is") -> Templates:
    templates: Templates = {split: [] for split in SPLIT_BY_POSITION}
    for frame_split, frame in lines_by_split(frames):
        for predicate_split, predicate in lines_by_split(predicates):
            if len(owners := {frame_split, predicate_split} - {"train"}) < 2:
                texts = (_filled(frame, predicate, plural=plural) for plural in (False, True))
                templates[owners.pop() if owners else "train"].append(Template(*texts))
    return templates


@lru_cache(maxsize=2**14)
def wording_of(source: Source, relation: str) -> tuple[Wording, str, str]:
    """A relation's wording, with its words after "is" and as a plain verb phrase."""
    key, words = relation_key(relation), relation_words(relation)
    if source == "K" and key in FACT_WORDINGS:
        return FACT_WORDINGS[key], "", ""
    if source == "I" and key in wordings.SCENE_STATES:
        return wordings.SCENE_STATE, wordings.SCENE_STATES[key], ""
    words = re.sub(r"[{};]", "", words)  # they mean something in a template
    first, space, others = words.partition(" ")
    verb = VERB_OF_FORM.get(first) or (conjugated(singular(first)) if singular(first) != first else None)
    if verb and first not in english.PREPOSITIONS:
        is_action = first in VERB_OF_FORM and verb.plain not in ("have", "contain", "say")
        wording = wordings.FACT_VERB if source == "K" else wordings.SCENE_ACTION if is_action else wordings.SCENE_VERB
        return wording, verb.progressive + space + others, verb.plain + space + others
    if first.endswith("ing") or words.rpartition(" ")[2] in english.PREPOSITIONS:
        return wordings.FACT_STATE if source == "K" else wordings.SCENE_STATE, words, ""
    return wordings.FACT_OTHER if source == "K" else wordings.SCENE_OTHER, words, ""


@lru_cache(maxsize=2**12)
def templates_for(source: Source, relation: str, role: Role, object_is_action: bool = False) -> Templates:
    wording, words, verb = wording_of(source, relation)
    templates = _templates(wording.whole.get(role, ""))
    if wording.framed_object or role.startswith("subject"):
        predicates = (object_is_action and wording.action_predicates) or wording.predicates
        frames = wordings.FRAMES[role]
        if source == "I" and role == "seen object":
            frames += wordings.FRAMES["object"]  # whatever a scene graph answers is in the scene
        for split, framed in _templates(frames, predicates.replace("{r}", words).replace("{verb}", verb)).items():
            templates[split] += framed
    return templates


RELATION_TEMPLATES = {
    "I": _templates(wordings.SCENE_RELATION_QUESTIONS),
    "K": _templates(wordings.FACT_RELATION_QUESTIONS),
}
LEAD_IN_TEMPLATES = _templates(wordings.LEAD_INS)


class QuestionWriter:
    """Words the questions about one image.

    >>> from hf_vqa.knowledge.scene_graphs import Relation, SceneGraph, SceneObject
    >>> things = SceneObject("cup", None), SceneObject("desk", None)
    >>> scene = Scene(SceneGraph("1", 0, 0, things, (Relation(0, "on", 1),)))
    >>> question, _ = QuestionWriter(scene, "train", Random(0)).write(Query("rb", "I", "on", "desk"), ["cup"])
    >>> "on the desk" in question
    True
    """

    def __init__(self, scene: Scene, split: str, random: Random) -> None:
        self.scene, self.split, self.random = scene, split, random

    def write(self, layout: Query, step_answers: list[str]) -> tuple[str, bool]:
        """The question, and whether it uses a template that training never does."""
        steps = list(zip(layout.steps(), step_answers, strict=True))
        families = [self._family(query, answer, is_last=query is layout) for query, answer in steps]
        if len(steps) == 2 and self.random.random() < LEAD_IN_SHARE[layout.kind, steps[0][0].kind]:
            families.append(LEAD_IN_TEMPLATES)
        owners = ["train"] * len(families)
        can_be_unseen = [place for place, family in enumerate(families) if family[self.split]]
        if self.split != "train" and can_be_unseen and self.random.random() < UNSEEN_SHARE:
            owners[self.random.choice(can_be_unseen)] = self.split
        templates = [self.random.choice(family[owner]) for family, owner in zip(families, owners, strict=True)]

        description = self._text(templates[0], *steps[0]) if len(steps) == 2 else ""
        lead_in = ""
        if len(templates) == 3:
            lead_in = templates.pop().text.format(it=description) + " "
            description = "that one" if layout.kind == "ab" or english.is_person(step_answers[0]) else "it"
        question = self._text(templates[-1], *steps[-1], description)
        return lead_in + question[0].upper() + question[1:], set(owners) != {"train"}

    def _family(self, query: Query, answer: str, *, is_last: bool) -> Templates:
        if query.kind == "ab":
            return RELATION_TEMPLATES[query.source]
        if query.kind == "rb":
            presumed = wording_of(query.source, query.left)[0].presumes_action
            is_action = isinstance(query.right, str) and english.is_action(query.right, presumed)
            return templates_for(query.source, query.left, "subject" if is_last else "subject phrase", is_action)
        seen = entity_key(answer) in self.scene.names
        return templates_for(
            query.source, query.right, "object phrase" if not is_last else "seen object" if seen else "object"
        )

    def _text(self, template: Template, query: Query, answer: str, description: str = "") -> str:
        given = dict(zip(query.kind, (query.left, query.right), strict=True))
        subject, object_ = given.get("a"), given.get("b")
        asks_person = query.kind != "ab" and english.is_person(answer)
        slots = {"a": description, "b": description, "in": "in"}
        slots["what"] = "who" if asks_person and self.random.random() < 0.5 else "what"
        slots["thing"] = "one" if asks_person else self.random.choice(_NOUNS)
        if isinstance(subject, str):
            slots["a"] = (english.definite if entity_key(subject) in self.scene.names else english.indefinite)(subject)
        if isinstance(object_, str):
            slots["b"] = self._object_phrase(query, object_, str(given.get("r", answer)))
            slots["in"] = english.preposition_for(object_)
        is_plural = isinstance(subject, str) and english.is_plural(subject)
        return (template.plural_text if is_plural else template.text).format_map(slots)

    @staticmethod
    def _object_phrase(query: Query, name: str, relation: str) -> str:
        if query.source == "I":
            return english.definite(name)
        if query.kind == "ab":
            return f'"{name}"'  # it may be a noun, a verb or an adjective, and any other form would hint at which
        return english.indefinite(name) if wording_of("K", relation)[0].counted_object else name
