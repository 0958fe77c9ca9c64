"""The limits that keep a model from answering by memory or by habit (section III-B of the paper)."""

from collections import Counter
from random import Random
from typing import Literal

from hf_vqa.data.generator.suitability import is_suitable
from hf_vqa.data.generator.templates import wording_of
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.knowledge_base import KnowledgeBase

MAX_KNOWLEDGE_ANSWER_USES = 100  # per question type
# A fact is used once in types 2, 3 and 5 together, as in the paper. The other two limits are ours.
FACT_POOL_OF_QTYPE = (0, 0, 1, 1, 2, 1, 2)
MAX_FACT_USES_IN_POOL = (1, 1, 3)
# Without knowledge, an answer may take this share of its type, and of the askings of one layout, plus a few.
ANSWER_SHARE, FREE_ANSWER_USES = 0.1, 20
LAYOUT_ANSWER_SHARE, FREE_LAYOUT_ANSWER_USES = 0.5, 3

# Where an entity stands in a fact. As "sole subject" it has no other fact with that relation.
Side = Literal["subject", "sole subject", "object"]


class FactDecks:
    """Draws an entity's usable facts at random. A draw costs the same however many facts the entity has.

    >>> decks = FactDecks(KnowledgeBase([("cup", "UsedFor", "drinking")]), Random(0))
    >>> fact = decks.draw("cup", "subject", qtype=2)
    >>> decks.use(fact, qtype=2)
    >>> fact.object, decks.draw("cup", "subject", qtype=2)
    ('drinking', None)
    """

    def __init__(self, knowledge: KnowledgeBase, random: Random) -> None:
        self.knowledge, self.random = knowledge, random
        self.suitable: dict[tuple[str, Side], list[Fact]] = {}
        self.decks: dict[tuple[str, Side, int], list[Fact]] = {}
        self.uses: Counter[tuple[int, Fact]] = Counter()
        self.unsuitable: set[Fact] = set()

    def draw(self, entity: str, side: Side, qtype: int) -> Fact | None:
        pool = FACT_POOL_OF_QTYPE[qtype]
        if (deck := self.decks.get((entity, side, pool))) is None:
            deck = self.decks[entity, side, pool] = list(self._suitable(entity, side))
        while deck:
            place = int(self.random.random() * len(deck))
            if self.uses[pool, deck[place]] < MAX_FACT_USES_IN_POOL[pool]:
                return deck[place]
            deck[place] = deck[-1]
            deck.pop()
        return None

    def use(self, fact: Fact, qtype: int) -> None:
        self.uses[FACT_POOL_OF_QTYPE[qtype], fact] += 1

    def _suitable(self, entity: str, side: Side) -> list[Fact]:
        if (entity, side) not in self.suitable:
            if side == "sole subject":
                facts = self._suitable(entity, "subject")
                kept = [fact for fact in facts if len(self.knowledge.query("ar", entity, fact.relation)) == 1]
            else:
                facts = list(
                    self.knowledge.with_subject(entity) if side == "subject" else self.knowledge.with_object(entity)
                )
                kept = list(filter(is_suitable, facts))
                self.unsuitable.update(set(facts).difference(kept))
                if side == "object":
                    kept = [fact for fact in kept if wording_of("K", fact.relation)[0].object_is_thing]
            self.suitable[entity, side] = kept
        return self.suitable[entity, side]


class AnswerQuotas:
    """Counts answers by key, so that two wordings of one answer share a quota.

    >>> quotas, asked = AnswerQuotas(), (2, True, ["drinking"], ("cup", "usedfor"))
    >>> for _ in range(MAX_KNOWLEDGE_ANSWER_USES):
    ...     quotas.use(*asked)
    >>> quotas.allow(*asked)
    False
    """

    def __init__(self) -> None:
        self.counts: Counter[tuple] = Counter()

    def allow(self, qtype: int, uses_knowledge: bool, step_answers: list[str], layout: tuple[str, ...]) -> bool:
        answer = step_answers[-1]
        if uses_knowledge:
            # The middle entity is capped too, or most facts would lead to "person".
            steps = enumerate(reversed(step_answers))
            return all(self.counts[qtype, step, entry] < MAX_KNOWLEDGE_ANSWER_USES for step, entry in steps)
        return (
            self.counts[qtype, answer] < FREE_ANSWER_USES + ANSWER_SHARE * self.counts[qtype,]
            and self.counts[layout, answer] < FREE_LAYOUT_ANSWER_USES + LAYOUT_ANSWER_SHARE * self.counts[layout,]
        )

    def use(self, qtype: int, uses_knowledge: bool, step_answers: list[str], layout: tuple[str, ...]) -> None:
        if uses_knowledge:
            self.counts.update((qtype, step, entry) for step, entry in enumerate(reversed(step_answers)))
        else:
            self.counts.update([(qtype,), (qtype, step_answers[-1]), (layout,), (layout, step_answers[-1])])
