"""The knowledge module (section IV-C1): the facts that a query may return, each with the clues that it fits."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.layouts import ASKED_PART
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.plans import UNLIKELY, LayoutParse, Mention, Task
from hf_vqa.models.kmnet.ranker import Clues
from hf_vqa.models.kmnet.reader import READ_WELL, FactReader, FactReading, FactUse, SeenEnd
from hf_vqa.models.kmnet.retrieval import Library, Retrieved
from hf_vqa.models.kmnet.seeing import Guesses
from hf_vqa.models.kmnet.steps import Step
from hf_vqa.models.kmnet.wording import name_stems, question_stems, relation_stems, share

LAST_USES = {
    "ar": [FactUse.OBJECT],
    "rb": [FactUse.SUBJECT, FactUse.ANY],
    "ab": [FactUse.RELATION, FactUse.YES, FactUse.NO],
}
INNER_USES = {"ar": [FactUse.INNER_OBJECT], "rb": [FactUse.INNER_SUBJECT]}
CLOSED_ANSWERS = {FactUse.YES: "yes", FactUse.ANY: "yes", FactUse.NO: "no"}
OF_GUESS = 2  # facts
SEEN_ENDS = {None: SeenEnd.NEITHER, 0: SeenEnd.SUBJECT, 2: SeenEnd.OBJECT}


class _Start(NamedTuple):
    """A fact, and how the question arrives at the end that it starts from."""

    retrieved: Retrieved
    clues: Clues
    is_named: bool = False
    is_deictic: bool = False  # the photo supplies that end. If it is neither, the query before does


class KnowledgeModule:
    """Answers one question's knowledge queries (Cao et al. 2019).

    `meant` is what the photo offers for "this", and `guess` gives the question's answers from the photo alone.

    Example:
        steps = KnowledgeModule(library, reader, lexicon, parse, [], list).run(parse.plans[0].tasks[0], None, True)
    """

    def __init__(
        self,
        library: Library,
        reader: FactReader | None,
        lexicon: Lexicon,
        parse: LayoutParse,
        meant: Guesses,
        guess: Callable[[], Guesses],
    ) -> None:
        self.library, self.lexicon, self.parse, self.meant = library, lexicon, parse, meant
        self.guess, self.guesses, self.is_taught = guess, Guesses(), bool(lexicon.taught_things.ids)
        self.reader = None if parse.is_given else reader
        self.search, self.words = library.search(parse.question), question_stems(parse.question)
        self.says_yes_or_no = not parse.is_given and bool(reader or len(lexicon.plain_answers) > 1)

    def run(self, task: Task, before: Step | None, is_last: bool) -> Iterator[Step]:
        """Each use of each fact, once for each end that the photo might have to show."""
        node = task.node
        given = 2 if node.kind == "rb" or node.fed == "b" else 0
        starts = self._fed(task, given, before) if before else [*self._named(task, given), *self._deictic(task, given)]
        if task.relation:
            starts = [it for it in starts if relation_key(it.retrieved.fact.relation) == relation_key(task.relation)]
        uses = [
            use
            for use in (LAST_USES if is_last else INNER_USES)[node.kind]
            if use not in CLOSED_ANSWERS or (self.says_yes_or_no and not (before and use is FactUse.ANY))
        ]
        readings = self._read(start.retrieved for start in starts)
        confirmed = self._confirmed(readings) if FactUse.NO in uses else {}
        for start in starts:
            fact = start.retrieved.fact
            for use in uses:
                if start.retrieved.is_replaced and use not in (FactUse.SUBJECT, FactUse.INNER_SUBJECT, FactUse.ANY):
                    continue
                yield from self._steps(task, start, given, use, readings[fact], confirmed.get(fact[:2], 0))

    def _steps(
        self, task: Task, start: _Start, given: int, use: FactUse, reading: FactReading | None, confirmed: float
    ) -> Iterator[Step]:
        fact, kind = start.retrieved.fact, task.node.kind
        read = reading.uses[use] + reading.unnamed[not start.is_named] if reading else 0.0
        is_read = reading.uses[use] > READ_WELL if reading else self._is_spelt(start, given, use)
        if not reading and ((use is FactUse.NO and confirmed == 1) or (kind == "ab" and not is_read)):
            return
        if reading and use is FactUse.NO:  # another fact may say yes
            read += math.log1p(-min(confirmed, 1 - 1e-6))
        number = self.lexicon.relations["K"].ids.get(relation_key(fact.relation), 0)
        clues = {
            **start.clues,
            "on the facts": 1,
            "relation": 0 if kind == "ab" else task.relations[number],
            "spelt": share(relation_stems(fact.relation), self.words),
            "echoed": share(name_stems(fact[2 - given]), self.words),
            "meaning": start.retrieved.meaning,
            "unlisted": not number,
            "added": start.retrieved.is_added,
            "beside own": self.library.shelves[0].is_added and not start.retrieved.is_added,
            "deictic": start.is_deictic,
            "asks subject": use is FactUse.SUBJECT,
            "asks relation": use is FactUse.RELATION,
            "confirms": use in (FactUse.YES, FactUse.ANY),
            "denies": use is FactUse.NO,
        }
        if kind == "ab" and not reading:
            other = task.mentions.get("ba"[given // 2], Mention({}))
            clues["entity"] = clues.get("entity", 0) + self._mentioned(other, fact[2 - given])["entity"]
        ends: list[int | None] = [None, 2 - given, *[given] * bool(reading and start.is_named)]
        ends = [given] if start.is_deictic else ends[1:] if use is FactUse.ANY else ends
        answer = CLOSED_ANSWERS.get(use) or fact[ASKED_PART[kind]]
        for end in ends:
            seen = {"reading": read + reading.seen[SEEN_ENDS[end]] if reading else 0}
            seen |= {"seen subject": end == 0, "seen object": end == 2}
            sought = () if end is None else (fact[end],)
            if start.is_named and end == given:  # it need only be there, and vies with nothing for being the clearest
                seen["likeness"] = 0
            elif sought and reading:
                seen["guessed"] = math.log1p(_chance(sought[0], self.guesses) / math.exp(UNLIKELY))
            yield Step(task.node, fact, answer, clues | seen, use, sought, is_read=is_read)

    def _is_spelt(self, start: _Start, given: int, use: FactUse) -> bool:
        """With no reader: whether the question has most of each entity that it would have to name."""
        fact = start.retrieved.fact
        needed = [fact[given]] * start.is_named + [fact[2 - given]] * (use in (FactUse.YES, FactUse.RELATION))
        if use is FactUse.NO and share(relation_stems(fact.relation), self.words) * 2 < 1:
            return False
        return self.parse.is_given or all(share(name_stems(name), self.words) * 2 > 1 for name in needed)

    def _confirmed(self, readings: dict[Fact, FactReading | None]) -> dict[tuple[str, ...], float]:
        """For each subject and relation, how far one of its facts answers "yes"."""
        confirmed: dict[tuple[str, ...], float] = {}
        for fact, reading in readings.items():
            yes = math.exp(reading.uses[FactUse.YES]) if reading else share(name_stems(fact.object), self.words)
            confirmed[fact[:2]] = max(yes, confirmed.get(fact[:2], 0))
        return confirmed

    def _read(self, retrieved: Iterable[Retrieved]) -> dict[Fact, FactReading | None]:
        facts = list(dict.fromkeys(it.fact for it in retrieved))
        readings = self.reader.read(self.parse.question, facts) if self.reader else [None] * len(facts)
        return dict(zip(facts, readings, strict=True))

    @cached_property
    def _relevant(self) -> list[Retrieved]:
        """If the answer is to be seen, they include the nearest facts about what the photo alone suggests."""
        found = [] if self.parse.is_given else self.search.relevant()
        readings = filter(None, self._read(found).values())
        if not self.is_taught and any(
            max(it.uses[1:]) + max(it.seen[1:]) + it.unnamed[False] > UNLIKELY for it in readings
        ):
            self.guesses = self.guess()
            for name in dict.fromkeys(it for _, guess in self.guesses for it in self.library.names_like(guess, 0)[:2]):
                found += nlargest(OF_GUESS, self.search.about(name, 0, [0.0]), key=attrgetter("meaning"))
        return found

    def _named(self, task: Task, given: int) -> Iterator[_Start]:
        mention = Mention({}) if self.reader else task.mentions["ab"[given // 2]]
        found = [it for it in self._relevant if self.reader or name_stems(it.fact[given]) & self.words]
        found += [it for text in mention.spans for it in self._about(task, text, given)]
        for retrieved in dict.fromkeys(found):
            name = retrieved.fact[given]
            lacking = 0 if self.parse.is_given else 1 - share(name_stems(name), self.words)
            yield _Start(retrieved, self._mentioned(mention, name) | {"unnamed": lacking}, is_named=True)

    @staticmethod
    def _mentioned(mention: Mention, name: str) -> dict[str, float]:
        """How well the estimator's spans fit an entity."""
        if not mention.spans:
            return {"entity": 0.0}
        chances = {text: math.exp(score) for text, score in mention.spans.items()}
        exact = sum(chance for text, chance in chances.items() if entity_key(text) == entity_key(name))
        covered = sum(chance * share(name_stems(text), name_stems(name)) for text, chance in chances.items())
        return {"entity": math.log(exact + math.exp(UNLIKELY)), "uncovered": 1 - covered}

    def _about(self, task: Task, name: str, given: int) -> list[Retrieved]:
        other = task.mentions.get("ba"[given // 2]) if task.node.kind == "ab" and not self.reader else None
        found = self.search.about(name, given, task.relations, other.spans if other else ())
        if other and self.parse.is_given:
            return [it for it in found if entity_key(it.fact[2 - given]) in map(entity_key, other.spans)]
        return found

    def _fed(self, task: Task, given: int, before: Step) -> list[_Start]:
        """DAG's name for a thing may not be the table's."""
        is_loose = self.reader and before.node.source == "I"
        names = self.library.names_like(before.answer, given) if is_loose else [before.answer]
        return [
            _Start(retrieved, {"unnamed": 1 - _likeness(name, before.answer)})
            for name in names
            for retrieved in self._about(task, name, given)
            if retrieved.fact != before.fact
        ]

    def _deictic(self, task: Task, given: int) -> Iterator[_Start]:
        """For "What is this used for?": facts about what the photo offers, and all that have the relation."""
        unnamed = task.mentions["ab"[given // 2]].unnamed
        names = [name for _, name in self.meant]
        names = [it for name in names for it in self.library.names_like(name, given)[:2]] if self.reader else names
        found = [it for name in dict.fromkeys(names) for it in self._about(task, name, given)]
        nearest = self._relevant if self.reader and self.meant else []
        is_narrow = bool(self.reader) and self.is_taught  # what is read then hardly varies with the photo
        relations = self._likely_relations([*found * (not is_narrow), *nearest, *self.library.taught_samples])
        found = [it for it in found + nearest if it.fact.relation in relations or not is_narrow]
        for relation in relations if given == 0 and not self.parse.is_given else ():
            found += self.search.with_relation(relation, only_taught=is_narrow or not nearest)
        for retrieved in dict.fromkeys(found):
            chance = _chance(retrieved.fact[given], self.meant)
            clues = {"entity": unnamed, "meant": math.log(chance + math.exp(UNLIKELY)) if self.meant else 0}
            yield _Start(retrieved, clues, is_deictic=True)

    def _likely_relations(self, samples: Sequence[Retrieved]) -> list[str]:
        if not self.reader:
            return self.lexicon.taught_relations.names[1:]
        scores: dict[str, float] = {}
        for fact, reading in self._read(samples).items():
            if reading and (score := max(reading.uses[1:])) > UNLIKELY:
                scores[fact.relation] = max(score, scores.get(fact.relation, score))
        return sorted(scores, key=scores.__getitem__, reverse=True)[:2]


def _chance(name: str, guesses: Guesses) -> float:
    return sum(math.exp(score) * _likeness(guess, name) for score, guess in guesses)


def _likeness(name: str, other: str) -> float:
    """The share of their words that two names have in common."""
    words, others = name_stems(name), name_stems(other)
    return 1.0 if entity_key(name) == entity_key(other) else share(words | others, words & others)
