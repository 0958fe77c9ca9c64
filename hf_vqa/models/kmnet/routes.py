"""Runs plans a depth at a time. A route is one way through a plan, so every answer keeps the facts that gave it."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.layouts import ASKED_PART, KINDS
from hf_vqa.models.kmnet.detections import Detections
from hf_vqa.models.kmnet.grammar import Node
from hf_vqa.models.kmnet.knowledge import ADDED_BONUS, KnowledgeModule, Match
from hf_vqa.models.kmnet.memory import Memory
from hf_vqa.models.kmnet.plans import MARGIN, LayoutParse, Mention, Task
from hf_vqa.models.kmnet.visual import VisualModule, VisualQueries

BEAM = {"I": 3, "K": 8}  # middle entities kept, by the source of the next query; a look-up is the cheaper


class Step(NamedTuple):
    node: Node
    fact: Fact
    answer: str  # its key
    shown: str | None  # the key of the thing to draw a box round


class Route(NamedTuple):
    score: float
    question: int
    tasks: list[Task]
    steps: tuple[Step, ...] = ()

    @property
    def task(self) -> Task:
        return self.tasks[len(self.steps)]

    @property
    def is_at_last_task(self) -> bool:
        return len(self.steps) + 1 == len(self.tasks)

    def then(self, score: float, step: Step) -> "Route":
        return Route(self.score + score, self.question, self.tasks, (*self.steps, step))


@dataclass
class Router:
    visual: VisualModule
    detections: Detections
    memory: Memory
    top_k: int

    def run(self, parses: Sequence[LayoutParse]) -> list[list[Route]]:
        """Each question's finished routes."""
        finished: list[list[Route]] = [[] for _ in parses]
        routes = [Route(plan.score, at, plan.tasks) for at, parse in enumerate(parses) for plan in parse.plans]
        while routes:
            forks = self._look([route for route in routes if route.task.node.source == "I"])
            reached: dict[int, float] = {}  # each question's best score so far at this depth
            for route in routes:
                if route.task.node.source == "K" and route.score > reached.get(route.question, -np.inf) - MARGIN / 4:
                    forks.append(fork := self._recall(route, parses[route.question]))
                    if fork and route.is_at_last_task:
                        reached[route.question] = max(
                            fork[0].score - ADDED_BONUS * bool(self.memory.added.named_by),
                            reached.get(route.question, -np.inf),
                        )
            routes = []
            for fork in filter(None, forks):
                if len(fork[0].steps) == len(fork[0].tasks):
                    finished[fork[0].question] += fork
                else:
                    source = fork[0].task.node.source
                    best = nlargest(BEAM[source], fork, key=attrgetter("score"))
                    routes += [route for route in best if source == "K" or route.score > best[0].score - MARGIN / 2]
        return finished

    def _recall(self, route: Route, parse: LayoutParse) -> list[Route]:
        """The best fact for each answer, best first."""
        module = KnowledgeModule(self.memory, self.detections.lexicon, parse, self.detections, route.question)
        matches = module.run(route.task, route.steps[-1].answer if route.steps else None, route.is_at_last_task)
        best: dict[str, Match] = {}
        for match in sorted(matches, key=attrgetter("score"), reverse=True):
            best.setdefault(match.answer, match)
        return [route.then(match.score, Step(route.task.node, *match[1:])) for match in best.values()]

    def _look(self, routes: list[Route]) -> list[list[Route]]:
        """Runs the visual module once for all these routes."""
        lexicon = self.detections.lexicon
        things, relations = lexicon.things, lexicon.relations["I"]
        if not routes or lexicon.scene_size == 1:
            return []
        given = [self._entries(route) for route in routes]
        keys = [entity_key(parts[end]) if end in parts else "" for _, parts in given for end in "ab"]
        rows = [
            (route.question, KINDS.index(route.task.node.kind), route.is_at_last_task, self._relation(route))
            for route in routes
        ]
        queries = VisualQueries(*np.array(rows).T)
        embeddings, maps = self.detections.entries(queries.question.repeat(2), keys)
        outputs = self.visual(
            self.detections.view,
            self.detections.summary,
            self.detections.photo_index,
            queries,
            *(x.unflatten(0, (-1, 2)) for x in (embeddings, maps)),
        )
        width = max(self.top_k, *BEAM.values())
        best = [[part.tolist() for part in scores.topk(min(width, scores.shape[1] - 1))] for scores in outputs]
        forks = []
        for at, (route, (linked, parts)) in enumerate(zip(routes, given, strict=True)):
            node = route.task.node
            entries, (scores, numbers) = (relations, best[1]) if node.kind == "ab" else (things, best[0])
            count = self.top_k + 1 if route.is_at_last_task else BEAM[route.tasks[len(route.steps) + 1].node.source]
            triplet = [
                parts.get("a", ""),
                relations.names[rows[at][3]] or next(iter(route.task.relations), ""),
                parts.get("b", ""),
            ]
            fork = []
            for score, number in zip(scores[at][:count], numbers[at], strict=False):
                triplet[ASKED_PART[node.kind]], key = entries.names[number], entries.keys[number]
                if key in keys[2 * at : 2 * at + 2] and node.kind != "ab" and len(numbers[at]) > 1:
                    continue  # nothing is next to itself
                shown = keys[2 * at] if node.kind == "ab" else key
                fork.append(route.then(linked + score, Step(node, Fact(*triplet), key, shown)))
            forks.append(fork)
        return forks

    def _relation(self, route: Route) -> int:
        return self.detections.lexicon.relations["I"].ids.get(next(iter(route.task.relations), ""), 0)

    def _entries(self, route: Route) -> tuple[float, dict[str, str]]:
        """The names of a visual query's entities, and the score of having picked them."""
        linked = {end: self._link(mention, route.question) for end, mention in route.task.mentions.items()}
        parts = {end: name for end, (_, name) in linked.items()}
        if fed := route.task.node.fed:
            before = route.steps[-1]
            parts[fed] = self._name(before.fact[ASKED_PART[before.node.kind]])
        relation = next(iter(route.task.relations.values())) if "r" in route.task.node.kind else 0
        return relation + sum(score for score, _ in linked.values()), parts

    def _link(self, mention: Mention, question: int) -> tuple[float, str]:
        lexicon = self.detections.lexicon
        options = [
            (score - MARGIN * (not lexicon.is_scene_thing(entity_key(text))), text)
            for text, score in mention.spans.items()
        ]
        if not options:
            options = [(mention.unnamed - MARGIN, self.detections.meant(question)[0][1])]
        score, text = max(options)
        return score, self._name(text)

    def _name(self, text: str) -> str:
        things = self.detections.lexicon.things
        return things.names[things.ids.get(entity_key(text), 0)] or text
