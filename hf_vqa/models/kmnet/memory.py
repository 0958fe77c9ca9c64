"""A model's facts, in two layers: those it came with, and those that a user added, which come first."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

import torch

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.outputs import OutputFile
from hf_vqa.knowledge.facts import Fact, read_facts, write_facts
from hf_vqa.knowledge.index import FactIndex
from hf_vqa.knowledge.knowledge_base import fact_key
from hf_vqa.knowledge.sentences import TextModel

Facts = str | Path | Iterable[Sequence[str]]
FILES = ("facts.csv", "added_facts.csv")


class Layer:
    """Facts as they were written, less exact repeats. They are indexed when they are first searched.

    Example:
        index = Layer([("cup", "used for", "tea")], is_added=True).index(None, device)
    """

    def __init__(self, facts: Iterable[Sequence[str]], is_added: bool) -> None:
        self.facts, self.is_added = list(dict.fromkeys(map(Fact._make, facts))), is_added
        self.is_private = False  # set before the first search, to keep its index off the disk
        self._indexes: dict[TextModel | None, FactIndex] = {}

    def index(self, encoder: TextModel | None, device: torch.device) -> FactIndex:
        if encoder not in self._indexes:
            self._indexes[encoder] = FactIndex(self.facts, encoder, device, self.is_private)
        return self._indexes[encoder]

    def without(self, keys: Set[tuple[str, str, str]]) -> "Layer":
        kept = [fact for fact in self.facts if fact_key(fact) not in keys]
        return self if len(kept) == len(self.facts) else Layer(kept, self.is_added)


class FactMemory:
    """Its facts never change, so models can share one.

    Example:
        memory = FactMemory().with_facts([("cup", "used for", "tea")])
    """

    def __init__(self, shipped: Layer | None = None, added: Layer | None = None, read: Set[str] = frozenset()) -> None:
        self.read = read  # digests of the files that it was loaded from, whose edits it therefore holds
        self.shipped, self.added = shipped or Layer((), False), added or Layer((), True)
        self.layers = [layer for layer in (self.added, self.shipped) if layer.facts]

    def with_facts(self, facts: Facts) -> "FactMemory":
        return FactMemory(self.shipped, Layer([*_checked(facts), *self.added.facts], True), self.read)

    def without_facts(self, facts: Facts) -> "FactMemory":
        unwanted = {*map(fact_key, _checked(facts))}
        return FactMemory(self.shipped.without(unwanted), self.added.without(unwanted), self.read)

    def __iter__(self) -> Iterator[Fact]:
        return iter(dict.fromkeys([*self.added.facts, *self.shipped.facts]))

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
            if layer.facts:
                with output.writing() as partial:
                    write_facts(partial, layer.facts)
            else:
                output.path.unlink(missing_ok=True)

    @classmethod
    def load(cls, shipped: str | None, added: str | None) -> "FactMemory":
        return cls(
            Layer(read_facts(shipped) if shipped else (), False),
            Layer(read_facts(added) if added else (), True),
            {file_digest(path) for path in (shipped, added) if path},
        )


def _holds_exactly(path: Path, layer: Layer) -> bool:
    try:
        return list(read_facts(path)) == layer.facts
    except InputError:
        return False


def _has_no_other_columns(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline().removeprefix(BOM_UTF8).strip() == ",".join(Fact._fields).encode()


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
