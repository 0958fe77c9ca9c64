"""Runs plans a depth at a time, so that the photos of a batch are looked at together."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.layouts import ASKED_PART
from hf_vqa.models.kmnet.grammar import Node
from hf_vqa.models.kmnet.knowledge import KnowledgeModule
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.plans import UNLIKELY, LayoutParse, Mention, Plan
from hf_vqa.models.kmnet.ranker import CLUES, clue_vector
from hf_vqa.models.kmnet.reader import FactReader, FactUse
from hf_vqa.models.kmnet.retrieval import Library
from hf_vqa.models.kmnet.seeing import Guesses, Sight, Sighting, VisualQuery
from hf_vqa.models.kmnet.steps import Route, Step
from hf_vqa.models.kmnet.wording import name_stems, relation_stems

BESIDE_TAUGHT = 4  # further things that DAG looks for, where a table has shown which ones matter
BEAM = 6  # routes of one question that go on to a second query
NEEDS_FACTS = 0.5  # the estimator's probability from which a question is taken to call for a fact


class Candidates(NamedTuple):
    """A question's finished routes."""

    routes: list[Route]
    clues: np.ndarray  # (routes, clues)
    needs_facts: float
    missing: str | None  # a thing that a query on the photo needed, and that was not seen


class Router:
    """Finds the routes through each question's plans (section IV-C of Cao et al. 2019).

    Example:
        (candidates,) = Router(library, reader, sight, lexicon).run([parse])
    """

    def __init__(
        self,
        library: Library,
        reader: FactReader | None,
        sight: Sight | None,
        lexicon: Lexicon,
    ) -> None:
        self.library, self.reader, self.sight, self.lexicon = library, reader, sight, lexicon
        self._sightings: dict[tuple[int, str], Sighting] = {}
        self._missing: dict[int, str] = {}
        self._parses: Sequence[LayoutParse] = ()
        self._recalled_steps = [
            Step(Node("ar", "K"), fact, fact.object, {}, FactUse.OBJECT, (fact.subject,), is_recalled=True)
            for fact in (library.recalled if reader else ())
        ]

    def run(self, parses: Sequence[LayoutParse]) -> list[Candidates]:
        self._parses = parses
        pointing = [at for at, parse in enumerate(parses) if _may_point(parse)]
        meant = dict(zip(pointing, self.sight.meant(pointing), strict=True)) if self.sight and pointing else {}
        forks, finished = defaultdict[int, list[Route]](list), [list[Route]() for _ in parses]
        routes = [Route(at, plan, (), plan.score) for at, parse in enumerate(parses) for plan in parse.plans]
        modules = [
            KnowledgeModule(
                self.library, self.reader, self.lexicon, parse, meant.get(at, []), partial(self._guess, at)
            )
            for at, parse in enumerate(parses)
        ]
        while routes:
            for route in routes:
                if route.task.node.source == "K":
                    before = route.steps[-1] if route.steps else None
                    steps = modules[route.question].run(route.task, before, route.tasks_left == 1)
                    forks[route.question] += map(route.then, steps)
            for route in self._on_the_photo([route for route in routes if route.task.node.source == "I"]):
                forks[route.question].append(route)
            routes = []
            for question, fork in self._looked_at({at: self._hopeful(forks.pop(at)) for at in list(forks)}).items():
                finished[question] += [route for route in fork if not route.tasks_left]
                going_on = (route for route in fork if route.tasks_left)
                routes += sorted(going_on, key=attrgetter("likelihood"), reverse=True)[:BEAM]
        return [
            self._candidates(at, parse, routes + self._recalled(at, parse, routes))
            for at, (parse, routes) in enumerate(zip(parses, finished, strict=True))
        ]

    def _recalled(self, question: int, parse: LayoutParse, routes: list[Route]) -> list[Route]:
        """The taught facts that the reader passed over. Without them, their objects would be learnt by heart."""
        if parse.is_given or parse.needs_facts < NEEDS_FACTS:
            return []
        steps = (route.steps[0] for route in routes if len(route.steps) == 1)
        read = {it.fact for it in steps if it.is_read and it.use is FactUse.OBJECT and it.clues["deictic"]}
        return [Route(question, Plan(0.0, []), (step,)) for step in self._recalled_steps if step.fact not in read]

    def _candidates(self, question: int, parse: LayoutParse, routes: list[Route]) -> Candidates:
        strange = [*map(name_stems, parse.strange)]
        clues = np.zeros((len(routes), len(CLUES)), np.float32)
        for at, route in enumerate(routes):
            own = {"shape": route.plan.score}
            if strange:
                facts = [step.fact for step in route.steps]
                used = frozenset().union(*(name_stems(a) | relation_stems(r) | name_stems(b) for a, r, b in facts))
                own["strange"] = sum(not word <= used for word in strange)
            clues[at] = clue_vector([own, *(step.clues for step in route.steps)])
            if not self.reader:
                clues[at, _idle_clues(route)] = 0
        return Candidates(routes, clues, parse.needs_facts, self._missing.get(question))

    def _guess(self, question: int) -> Guesses:
        return self.sight.guess(question) if self.sight else []

    def _is_taught(self, name: str) -> bool:
        return entity_key(name) in self.lexicon.taught_things.ids

    def _can_look_for(self, name: str, step: Step) -> bool:
        return bool(self.sight and self.sight.can_look_for(name, step.node.source == "I" or bool(step.clues["added"])))

    def _hopeful(self, routes: list[Route]) -> list[Route]:
        """Looking takes time, so it is spent on the routes that the question's words bear out best."""
        kept, names, most = [], set[str](), self.sight.looks_at_once if self.sight else 0
        if self.reader and self.lexicon.taught_things.ids:
            most = BESIDE_TAUGHT
        for route in sorted(routes, key=attrgetter("likelihood"), reverse=True):
            step = route.steps[-1]
            if step.node.source == "K" and step.sought and self._is_taught(step.sought[0]) and step.is_read:
                kept.append(route)
                continue
            is_hopeless = self.reader and sum(it.clues.get("reading", 0) for it in route.steps) < UNLIKELY
            if (is_hopeless and (kept or route.tasks_left)) or not all(
                self._can_look_for(name, step) for name in step.sought
            ):
                continue
            if len(more := names.union(step.sought)) <= most:
                kept.append(route)
                names = more
        return kept

    def _looked_at(self, forks: dict[int, list[Route]]) -> dict[int, list[Route]]:
        """Adds the photo's say to each route's last step."""
        wanted = {
            (question, name): None
            for question, routes in forks.items()
            for step in (route.steps[-1] for route in routes)
            for name in step.sought
            if (question, name) not in self._sightings and self._can_look_for(name, step)
        }
        if self.sight and wanted:
            self._sightings |= zip(wanted, self.sight.look_for(list(wanted)), strict=True)
        return {
            question: [*filter(None, map(self._seen, routes)), *self._denial(routes)]
            for question, routes in forks.items()
        }

    def _seen(self, route: Route) -> Route | None:
        """None if it would cite a triplet as seen whose things failed the presence check."""
        step = route.steps[-1]
        found = {name: it for name in step.sought if (it := self._sightings.get((route.question, name)))}
        if not found:
            return route
        missing = next((name for name, it in found.items() if it.box is None), None)
        if missing and step.node.source == "I":
            if missing != step.answer and route.plan is self._parses[route.question].plans[0]:
                self._missing.setdefault(route.question, missing)
            return None
        first, presence = next(iter(found.values())), sum(_log_chance(it.log_odds) for it in found.values())
        if missing and self._is_taught(missing):  # what was taught decides, though there is no box to show
            missing = None
        clues = {**first.clues, **step.clues, "presence": presence}
        return route.with_last(step._replace(clues=clues, box=first.box, missing=missing))

    def _denial(self, routes: list[Route]) -> list[Route]:
        """ "Is anything here used for cutting?" gets "no" if none of the things that are is seen."""
        asked = [route for route in routes if route.steps[-1].use is FactUse.ANY and route.steps[-1].is_read]
        if not asked:
            return []
        step = asked[0].steps[-1]
        rivals = [route.steps[-1] for route in asked if route.likelihood > asked[0].likelihood + UNLIKELY / 2]
        found = [self._sightings.get((asked[0].question, it.sought[0])) for it in rivals]
        presence = max((it.log_odds for it in found if it), default=None)
        clues = {
            **step.clues,
            "confirms": 0,
            "denies": 1,
            "presence": 0 if presence is None else _log_chance(-presence),
        }
        return [asked[0].with_last(step._replace(answer="no", clues=clues))]

    def _on_the_photo(self, routes: list[Route]) -> list[Route]:
        """Runs the visual module once for all these routes."""
        asked = [(route, *found) for route in routes if (found := self._visual_query(route))]
        results = self.sight.run([query for _, query, _ in asked]) if self.sight else [[] for _ in asked]
        forks = []
        for (route, query, clues), guesses in zip(asked, results, strict=True):
            given = tuple(filter(None, query.triplet[::2]))
            for score, name in guesses:
                if query.kind != "ab" and entity_key(name) == entity_key(given[0]) and len(guesses) > 1:
                    continue  # nothing is next to itself
                fact = Fact(*query.triplet)._replace(**{Fact._fields[ASKED_PART[query.kind]]: name})
                sought = given if query.kind == "ab" else (name, *given)
                forks.append(route.then(Step(route.task.node, fact, name, clues | {"visual": score}, sought=sought)))
        return forks

    def _visual_query(self, route: Route) -> tuple[VisualQuery, dict[str, float]] | None:
        """None if the question does not name each of its entities, or names a relation that no scene has."""
        task, listed = route.task, self.lexicon.relations["I"]
        if not all(mention.spans for mention in task.mentions.values()):
            return None
        linked = {end: self._link(mention) for end, mention in task.mentions.items()}
        parse = self._parses[route.question]
        if not (parse.is_given or _are_apart([text for _, text in linked.values()], parse.question)):
            return None
        parts = {end: self._scene_name(text) for end, (_, text) in linked.items()}
        clues = {"on the photo": 1, "entity": sum(score for score, _ in linked.values())}
        clues["asks relation"] = task.node.kind == "ab"
        if task.node.fed:
            parts[task.node.fed] = self._scene_name(route.steps[-1].answer)
        if "r" in task.node.kind:
            number = int(np.argmax(task.relations))
            if not (relation := task.relation or listed.names[number]):
                return None
            parts["r"], clues["relation"] = relation, task.relations[number]
        triplet = parts.get("a", ""), parts.get("r", ""), parts.get("b", "")
        passed = route.steps[-1].fact[::2] if route.steps else ()
        return VisualQuery(route.question, task.node.kind, triplet, route.tasks_left == 1, passed), clues

    def _link(self, mention: Mention) -> tuple[float, str]:
        """A span that names a thing of the scenes comes before any other."""
        text = max(mention.spans, key=lambda it: (self.lexicon.is_scene_thing(entity_key(it)), mention.spans[it]))
        return mention.spans[text], text

    def _scene_name(self, text: str) -> str:
        return self.lexicon.things.names[self.lexicon.things.ids.get(entity_key(text), 0)] or text


def _idle_clues(route: Route) -> list[int]:
    """Those that tell nothing about this route, in a model with no reader."""
    first, names = route.steps[0].clues, tuple[str, ...]()
    if all(step.node.source == "I" for step in route.steps):  # eq. 1 has already weighed what the photo shows
        names = "presence", "likeness"
    elif len(route.steps) == 1 and first["added"] and (first["unlisted"] or first["spelt"] == 1):
        names = "shape", "relation", "entity"  # the estimator knows nothing of a user's facts, so their words decide
    return [*map(CLUES.index, names)]


def _are_apart(spans: Sequence[str], question: str) -> bool:
    """Whether the question has room for each, so that "cat" and "Where is the cat" are not taken for two things."""
    for span in sorted(spans, key=len, reverse=True):
        if span not in question:
            return False
        question = question.replace(span, "\n", 1)
    return True


def _may_point(parse: LayoutParse) -> bool:
    """Whether the question may ask for a fact about a thing that it does not name."""
    firsts = ((plan.score, plan.tasks[0]) for plan in parse.plans)
    return any(
        task.node.source == "K" and score + next(iter(task.mentions.values())).unnamed > UNLIKELY
        for score, task in firsts
    )


def _log_chance(log_odds: float) -> float:
    return float(-np.logaddexp(0, -log_odds))
