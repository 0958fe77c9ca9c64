"""A model's facts, in two layers: those it came with, and those that a user added, which come first."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from copy import copy
from pathlib import Path

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.outputs import OutputFile
from hf_vqa.knowledge.entries import entity_key, relation_key, relation_words
from hf_vqa.knowledge.facts import Fact, read_facts, write_facts
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from hf_vqa.models.kmnet.words import split, stems

Facts = str | Path | Iterable[Sequence[str]]
FILES = ("facts.csv", "added_facts.csv")
LONG_RESULT = 16
ENTITIES_PER_STEM = 48  # the shortest ones, so that a common word costs no more in a larger base


class Layer:
    """Facts, with their entries indexed by stem."""

    def __init__(self, facts: Iterable[Sequence[str]], is_added: bool) -> None:
        self.is_added = is_added
        self.base = KnowledgeBase(facts)
        self.named_by: dict[frozenset[str], list[str]] = {}  # an entity's stems -> its key
        self.containing: dict[str, list[frozenset[str]]] = {}
        for key in sorted({entity_key(end) for fact in self.base for end in fact[::2]}, key=lambda k: (len(k), k)):
            self.named_by.setdefault(stems(key), []).append(key)
        for entity in self.named_by:
            for word in entity:
                if len(entities := self.containing.setdefault(word, [])) < ENTITIES_PER_STEM:
                    entities.append(entity)
        self._relations: dict[str, list[tuple[frozenset[str], str]]] = {}  # filed under their last telling word
        for name in self.base.relations:
            spelling = relation_spelling(name)
            self._relations.setdefault(max(spelling, key=lambda word: (len(word), word), default=""), []).append(
                (spelling, relation_key(name))
            )

    def relations_spelt(self, words: frozenset[str]) -> dict[str, frozenset[str]]:
        """The relations whose words are all among these, with those words."""
        filed = sorted(words & self._relations.keys())
        return {key: spelling for word in filed for spelling, key in self._relations[word] if spelling <= words}

    def without(self, facts: list[Fact]) -> "Layer":
        layer = copy(self)  # the indexes may name entries that have no facts left, which does no harm
        layer.base = self.base.overlay()
        layer.base.remove(facts)
        return layer


class Memory:
    """Its facts never change, so models can share one."""

    def __init__(self, shipped: Layer | None = None, added: Layer | None = None, read: Set[str] = frozenset()) -> None:
        self.read = read  # digests of the files that it was loaded from, whose edits it therefore holds
        self.shipped, self.added = shipped or Layer((), False), added or Layer((), True)
        self.layers = [layer for layer in (self.added, self.shipped) if len(layer.base)]
        self._among: dict[tuple[int, int], tuple[Set[str], object]] = {}

    def among(self, ends: Mapping[str, Fact], things: Mapping[str, int]) -> Set[str]:
        """The keys that both have. Those of a long result are remembered, so that many facts cost no more."""
        if len(ends) < LONG_RESULT:
            return ends.keys() & things.keys()
        if (pair := (id(ends), id(things))) not in self._among:
            self._among[pair] = ends.keys() & things.keys(), (ends, things)  # held, so that their ids stay theirs
        return self._among[pair][0]

    def with_facts(self, facts: Facts) -> "Memory":
        return Memory(self.shipped, Layer([*_checked(facts), *self.added.base], True), self.read)

    def without_facts(self, facts: Facts) -> "Memory":
        unwanted = _checked(facts)
        return Memory(self.shipped.without(unwanted), self.added.without(unwanted), self.read)

    def __iter__(self) -> Iterator[Fact]:
        yield from self.added.base
        yield from (fact for fact in self.shipped.base if fact not in self.added.base)

    def save(self, folder: Path) -> None:
        """Refuses, before it writes anything, to replace or delete a table whose content would be lost."""
        changes = []
        for name, layer in zip(FILES, (self.shipped, self.added), strict=True):
            path = folder / name
            was_read = path.is_file() and file_digest(path) in self.read
            if _holds_exactly(path, layer):
                continue
            advice = "Move it, or save the model in another folder."
            output = OutputFile(path, "facts", was_read and _has_no_other_columns(path), advice=advice)
            output.check()
            changes.append((output, layer))
        for output, layer in changes:
            if len(layer.base):
                with output.writing() as partial:
                    write_facts(partial, layer.base)
            else:
                output.path.unlink(missing_ok=True)

    @classmethod
    def load(cls, shipped: str | None, added: str | None) -> "Memory":
        return cls(
            Layer(read_facts(shipped) if shipped else (), False),
            Layer(read_facts(added) if added else (), True),
            {file_digest(path) for path in (shipped, added) if path},
        )


def _holds_exactly(path: Path, layer: Layer) -> bool:
    try:
        return list(read_facts(path)) == list(layer.base)
    except InputError:
        return False


def _has_no_other_columns(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline().removeprefix(BOM_UTF8).strip() == ",".join(Fact._fields).encode()


def relation_spelling(name: str) -> frozenset[str]:
    """A relation's stems, or its very words if it is as plain as "in"."""
    words = relation_words(name)
    return stems(words) or frozenset(split(words))


def _checked(facts: Facts) -> list[Fact]:
    if isinstance(facts, str | Path):
        return list(read_facts(facts))
    if not isinstance(facts, Iterable):
        raise InputError(f"facts must be a file or a list of triplets, not {type(facts).__name__}")
    checked, problems = [], Problems("the facts")
    for number, fact in enumerate(facts, 1):
        match fact:
            case [str(subject), str(relation), str(object_)] if all(part.strip() for part in fact):
                checked.append(Fact(subject.strip(), relation.strip(), object_.strip()))
            case _:
                problems.add(f"fact {number}: must be three texts (subject, relation, object), not {fact!r:.80}")
    problems.raise_if_any()
    return checked
