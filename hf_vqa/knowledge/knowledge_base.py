"""Facts, indexed so that a query's cost does not depend on how many there are."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.layouts import Kind

_Edges = dict[str, dict[str, Fact]]  # relation key -> key of the other end -> fact


def fact_key(fact: Sequence[str]) -> tuple[str, str, str]:
    """Equal for facts that differ only in wording."""
    subject, relation, object_ = fact
    return entity_key(subject), relation_key(relation), entity_key(object_)


class _Index:
    """Each entity's edges. Forks share them, and copy an entity's when they first change it."""

    def __init__(self, shared: dict[str, _Edges]) -> None:
        self.shared = shared
        self.own: dict[str, _Edges] = {}

    def read(self, entity: str) -> _Edges:
        edges = self.own.get(entity)
        return self.shared.get(entity, {}) if edges is None else edges

    def writable(self, entity: str) -> _Edges:
        edges = self.own.get(entity)
        if edges is None:
            shared = self.shared.get(entity)
            edges = self.own[entity] = {relation: dict(ends) for relation, ends in shared.items()} if shared else {}
        return edges

    def discard(self, entity: str, relation: str, other: str) -> None:
        edges = self.writable(entity)
        del edges[relation][other]
        if not edges[relation]:
            del edges[relation]

    def facts(self, entity: str) -> Iterator[Fact]:
        for ends in self.read(entity).values():
            yield from ends.values()

    def fork(self) -> "_Index":
        if self.own:
            self.shared, self.own = self.shared | self.own, {}
        return _Index(self.shared)


class KnowledgeBase:
    """A set of facts. Look-ups ignore case, articles, plurals and everyday synonyms; facts keep their wording.

    >>> facts = KnowledgeBase([("a bicycle", "UsedFor", "commuting")])
    >>> [fact.object for fact in facts.query("ar", "bikes", "used for").values()]
    ['commuting']
    """

    def __init__(self, facts: Iterable[Sequence[str]] = ()) -> None:
        self._by_subject, self._by_object = _Index({}), _Index({})
        self._relation_counts: Counter[str] = Counter()
        self._relation_names: dict[str, str] = {}
        self.add(facts)

    def add(self, facts: Iterable[Sequence[str]]) -> int:
        """Returns how many of the facts were new."""
        added = 0
        for given in facts:
            fact = given if isinstance(given, Fact) else Fact(*given)
            subject, relation, object_ = fact_key(fact)
            objects = self._by_subject.writable(subject).setdefault(relation, {})
            if object_ not in objects:
                objects[object_] = self._by_object.writable(object_).setdefault(relation, {})[subject] = fact
                self._relation_counts[relation] += 1
                self._relation_names.setdefault(relation, fact.relation)
                added += 1
        return added

    def remove(self, facts: Iterable[Sequence[str]]) -> int:
        """Returns how many of the facts were there to remove."""
        removed = 0
        for fact in list(facts):  # they may be a view of this very base
            if fact in self:
                subject, relation, object_ = fact_key(fact)
                self._by_subject.discard(subject, relation, object_)
                self._by_object.discard(object_, relation, subject)
                self._relation_counts[relation] -= 1
                if not self._relation_counts[relation]:
                    del self._relation_names[relation]
                removed += 1
        return removed

    def overlay(self) -> "KnowledgeBase":
        """A copy that shares memory with this base. Later edits to either are not seen by the other."""
        overlay = copy(self)
        overlay._by_subject, overlay._by_object = self._by_subject.fork(), self._by_object.fork()
        overlay._relation_counts, overlay._relation_names = self._relation_counts.copy(), self._relation_names.copy()
        return overlay

    def query(self, kind: Kind, left: str, right: str) -> Mapping[str, Fact]:
        """Runs Q_ab_K, Q_ar_K or Q_rb_K. Maps each answer's `entity_key` or `relation_key` to the fact behind it."""
        if kind == "ar":
            return self._by_subject.read(entity_key(left)).get(relation_key(right), {})
        if kind == "rb":
            return self._by_object.read(entity_key(right)).get(relation_key(left), {})
        object_, edges = entity_key(right), self._by_subject.read(entity_key(left))
        return {relation: ends[object_] for relation, ends in edges.items() if object_ in ends}

    def edges(self, kind: Kind, key: str) -> Mapping[str, Mapping[str, Fact]]:
        """The results of Q_ar_K or Q_rb_K for the entity with this key, under each of its relations' keys."""
        return (self._by_subject if kind == "ar" else self._by_object).read(key)

    def with_subject(self, entity: str) -> Iterator[Fact]:
        return self._by_subject.facts(entity_key(entity))

    def with_object(self, entity: str) -> Iterator[Fact]:
        return self._by_object.facts(entity_key(entity))

    def link(self, text: str) -> str | None:
        """The wording that the facts use for this entity, or None if no fact names it."""
        if fact := next(self.with_subject(text), None):
            return fact.subject
        return fact.object if (fact := next(self.with_object(text), None)) else None

    def link_relation(self, text: str) -> str | None:
        """The wording that the facts use for this relation, or None if no fact has it."""
        return self._relation_names.get(relation_key(text))

    @property
    def relations(self) -> list[str]:
        return list(self._relation_names.values())

    def __contains__(self, fact: Sequence[str]) -> bool:
        return entity_key(fact[2]) in self.query("ar", fact[0], fact[1])

    def __iter__(self) -> Iterator[Fact]:
        for subject in self._by_subject.shared | self._by_subject.own:
            yield from self._by_subject.facts(subject)

    def __len__(self) -> int:
        return self._relation_counts.total()
