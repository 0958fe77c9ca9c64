"""Questions on real photos, each with a small table and the right answer, which may be none."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from contrasts import ContrastWriter
from real_questions import POINTS
from relations import THINGS, lines

from examples import EVERYDAY, EVERYDAY_MEANINGS, SCENE_RELATIONS, Example, Pair, Thing, put, statement
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.scene_graphs import SceneGraph
from hf_vqa.models.kmnet.reader import FactUse, SeenEnd

KINDS = {entity_key(name): kind for kind, names in THINGS.items() for entry in names for name in entry.split("/")}
KINDS = {name: kind for name, kind in KINDS.items() if kind != "numbered"}
INNER = (FactUse.INNER_OBJECT, FactUse.INNER_SUBJECT)
VISIBLE = 0.015  # of the photo's area


class Case(NamedTuple):
    kind: str
    photo: Path
    question: str
    answer: str | None
    facts: Sequence[Fact] = ()  # to add to the model's
    also: Sequence[str] = ()  # answers that are just as right


def areas(graph: SceneGraph) -> dict[str, float]:
    """Each name's largest box, largest first."""
    boxes = [((it.box[2] - it.box[0]) * (it.box[3] - it.box[1]), it.name) for it in graph.objects if it.box]
    return dict(reversed({name: area for area, name in sorted(boxes)}.items())) if boxes else {}


class CaseWriter(ContrastWriter):
    """Writes about the things of one photo at a time."""

    subject: Thing | None = None
    has_everyday_facts = False

    def thing(self) -> Thing:
        return self.subject or super().thing()

    def cases(self, graph: SceneGraph, photo: Path, names: Sequence[str], count: int) -> Iterator[Case]:
        sizes = areas(graph)
        shown = sorted((it for it in sizes if sizes[it] > VISIBLE and it != "person"), key=sizes.get, reverse=True)
        absent = [name for name in names if name not in sizes]
        for _ in range(count if shown else 0):
            is_there = self.chance(0.7)
            name = (
                self.rng.choice(absent) if not is_there else shown[0] if self.chance(0.6) else self.rng.choice(shown)
            )
            self.subject = None if self.chance(0.2) else Thing([name], KINDS.get(entity_key(name), "item"))
            example = self.example()
            needs_photo = example.is_unnamed or any(pair.seen for pair in example.pairs)
            if example.scene_names or example.scene_relation or (needs_photo and not self.subject):
                continue
            if example.is_unnamed and is_there and name != shown[0]:
                continue
            others = self.rng.sample(absent, min(len(absent), self.rng.choice([0, 2, 5, 10])))
            yield self._case(example, photo, is_there or not needs_photo, others, shown[1:] * is_there)
        yield from self._scene_cases(graph, photo, absent)
        if shown and self.has_everyday_facts:
            yield from self._everyday_case(photo, shown, absent)
            yield self._unsupported_case(photo, self.rng.choice(absent))

    def _unsupported_case(self, photo: Path, name: str) -> Case:
        """A question about the place of an absent thing, which the table has other facts about."""
        frame = self.rng.choice(["scene what", "scene which"])
        question = self.frame(frame, X=name, R=self.frame("scene places"), K="thing")
        meanings = [it for it in (self.meaning() for _ in range(6)) if it.values[0] != "@place"]
        return Case(
            "visual", photo, f"{question}?", None, [self.pair(name, it, it.value(self.rng)).fact for it in meanings]
        )

    def _everyday_case(self, photo: Path, shown: list[str], absent: list[str]) -> Iterator[Case]:
        """A question that the starter's own facts answer."""
        name = shown[0] if self.chance(0.75) else self.rng.choice(absent)
        if not (facts := [it for it in EVERYDAY if entity_key(it.subject) == entity_key(name)]):
            return
        fact, kind = self.rng.choice(facts), KINDS.get(entity_key(name), "thing")
        meaning = self.by_topic[EVERYDAY_MEANINGS[fact.relation][0]]
        if fact.relation != "HasProperty" and name in shown and self.chance(0.6):
            question = put(
                self.rng.choice(meaning.questions), X=self.frame(self.rng.choice(["named", "unnamed"]), X=name, K=kind)
            )
            yield Case(
                "everyday",
                photo,
                f"{question}?",
                fact.object,
                also=[it.object for it in facts if it.relation == fact.relation],
            )
        elif name in shown or sum(it[1:] == fact[1:] for it in EVERYDAY) == 1:
            question = self.frame("which here", K=kind, P=put(statement(meaning.predicates[0]), Y=fact.object))
            yield Case("everyday, seen", photo, f"{question}?", fact.subject if name in shown else None, also=shown)

    def _case(self, example: Example, photo: Path, is_there: bool, absent: list[str], lesser: list[str]) -> Case:
        pairs = example.pairs
        if pairs[0].use is FactUse.YES and self.chance(0.5):
            pairs = pairs[1:]
        last = next((pair for pair in pairs if pair.use and pair.use not in INNER), None)
        facts = [pair.fact for pair in pairs]
        if (first := pairs[0]).seen and self.subject:  # the same is said of things that are not the one meant
            for name in {*absent, *lesser * example.is_unnamed} - {*self.subject.names}:
                fact = first.fact._replace(**{first.seen.name.lower(): name})
                other = "object" if first.seen is SeenEnd.SUBJECT else "subject"
                facts.append(fact._replace(**{other: self.meaning().value(self.rng)}) if example.is_unnamed else fact)
        if example.is_unnamed:  # a miss about another thing would be a fair answer if the photo showed that one
            facts = [
                fact
                for fact in facts
                if fact not in [it.fact for it in pairs if not it.use] or self.subject.names[0] in fact
            ]
        answer = answer_of(last) if is_there else "no" if last and last.use is FactUse.ANY else None
        kind = f"{'two facts' if first.use in INNER else (last or first).use.name.lower()}"
        kind += ", unnamed" if example.is_unnamed else ", seen" * bool(first.seen)
        return Case(kind, photo, example.question, answer, self.rng.sample(facts, len(facts)))

    def _scene_cases(self, graph: SceneGraph, photo: Path, absent: list[str]) -> Iterator[Case]:
        wordings = {relation_key(relation): relation for relation in SCENE_RELATIONS if relation != "looking at"}
        for subject, relation, object_ in graph.relations[:1]:
            if not (said := wordings.get(relation_key(relation))):
                continue
            actor, name = graph.objects[subject].name, graph.objects[object_].name
            if self.chance(0.2):
                actor, name = self.rng.choice(absent), None
            if self.chance(0.3):
                yield Case("visual", photo, self.frame("scene what", X=actor, R=said, K="thing") + "?", name)
                continue
            described = self.frame("scene objects", X=actor, R=said, K="thing")
            question, _, pairs = self._about(described, name or graph.objects[object_].name, meaning := self.meaning())
            others = [
                self.pair(it, meaning, meaning.value(self.rng)) for it in self.rng.sample(absent, min(3, len(absent)))
            ]
            facts = [pair.fact for pair in pairs + others]
            yield Case("visual, then a fact", photo, f"{question}?", name and answer_of(pairs[0]), facts)


def answer_of(pair: Pair | None) -> str | None:
    if pair is None:
        return None
    ends = {FactUse.SUBJECT: 0, FactUse.RELATION: 1, FactUse.OBJECT: 2}
    return pair.fact[ends[pair.use]] if pair.use in ends else "no" if pair.use is FactUse.NO else "yes"


def table_cases(graphs: list[tuple[SceneGraph, Path]], count: int, has_everyday_facts: bool) -> Iterator[Case]:
    """`count` tries on each photo."""
    writer, names = CaseWriter(7, None), sorted({it.name for graph, _ in graphs for it in graph.objects})
    writer.has_everyday_facts = has_everyday_facts
    for graph, photo in graphs:
        yield from writer.cases(graph, photo, names, count)


def written_cases(graphs: list[tuple[SceneGraph, Path]]) -> Iterator[Case]:
    """The questions of tables.txt. One that needs something of its photo is asked of three."""
    rng, facts = random.Random(0), list[Fact]()
    sizes = {photo: areas(graph) for graph, photo in graphs}
    largest = {
        photo: max(sorted(of_photo.keys() - {"person"}), key=of_photo.get, default="")
        for photo, of_photo in sizes.items()
    }
    for line in lines("tables.txt"):
        if line.startswith("=="):
            facts = []
        elif " | " not in line:
            facts.append(Fact(*line.split(", ")))
        else:
            question, answer, need = [*line.split(" | "), "-"][:3]
            sign, name = need[0], need[1:]
            fitting = [
                it for it in sizes if (name not in sizes[it] if sign == "-" else sizes[it].get(name, 0) > VISIBLE)
            ]
            fitting = [it for it in fitting if sign != "*" or largest[it] == name]
            kind = {"*": "written, unnamed", "+": "written, seen", "-": "written, absent" if name else "written"}[sign]
            for photo in rng.sample(fitting, min(len(fitting), 3 if name else 1)):
                yield Case(kind, photo, question, None if answer == "-" else answer, facts)


def dataset_cases(dataset: PreparedDataset, split: str, most: int, wrong_photos: float) -> Iterator[Case]:
    """A dataset's own questions. Some are also asked of a photo that lacks their things, and then have no answer."""
    rng, rows = random.Random(0), [row for row in dataset.rows(split) if row["image"]]
    names = {graph.image_id: {entity_key(it.name) for it in graph.objects} for graph in dataset.scene_graphs()}
    known = {*dataset.facts()} if names else set()  # some are given again, as if they were the user's
    for row in rng.sample(rows, min(most, len(rows))):
        own = [fact for fact in map(Fact._make, row["facts"]) if fact in known] if rng.random() < 0.2 else []
        photo = dataset.photo_root / row["image"]
        yield Case(dataset.name, photo, row["question"], row["answer"], own, row["step_answers"][-1:])
        other, ends = rng.choice(rows), {entity_key(end) for fact in row["facts"] for end in fact[::2]}
        if names:
            is_wrong = ends & names[row["image_id"]] - names[other["image_id"]] and row["qtype"] in (2, 3, 4, 5, 6)
        else:
            is_wrong = POINTS.search(row["question"]) and row["qtype"] == 2 and "person" not in ends
            is_wrong = is_wrong and other["answer"] != row["answer"]
        if is_wrong and rng.random() < wrong_photos:
            yield Case(f"{dataset.name}, wrong photo", dataset.photo_root / other["image"], row["question"], None, own)
