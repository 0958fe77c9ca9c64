"""Finding the few facts that may bear on a question, however many there are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.index import FactIndex, best, number_of
from hf_vqa.knowledge.sentences import TextModel, embed
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import FactMemory
from hf_vqa.models.kmnet.wording import name_stems

BY_MEANING, BY_WORDS = 12, 8  # facts from each layer, for a question
OF_ENTITY, OF_KNOWN_THINGS, OF_RELATION = 6, 16, 32
MOST_RECALLED = 256


class Retrieved(NamedTuple):
    fact: Fact
    is_added: bool
    is_replaced: bool  # whether the user has given another object for its subject and relation
    meaning: float  # its cosine with the question


@dataclass
class _Shelf:
    """A layer's index, with what a model makes of each fact."""

    index: FactIndex
    is_added: bool
    classes: np.ndarray  # (facts,) each relation's number in the lexicon
    is_known: dict[int, np.ndarray]  # for each end, (facts,): whether the model has learnt to see it
    is_taught: np.ndarray  # (facts,): whether its subject and its relation are both among the taught ones
    is_replaced: np.ndarray  # (facts,)

    def take(self, places: Iterable[int], meaning: np.ndarray | None = None) -> list[Retrieved]:
        return [
            Retrieved(
                self.index.facts[at],
                self.is_added,
                self.is_replaced.item(at),
                0 if meaning is None else meaning.item(at),
            )
            for at in places
        ]


class Library:
    """A model's facts, ready to be searched.

    Example:
        facts = Library(memory, lexicon, encoder, device).search("Where do we keep the kettle?").relevant()
    """

    def __init__(self, memory: FactMemory, lexicon: Lexicon, encoder: TextModel | None, device: torch.device) -> None:
        self.encoder, self.device, self.shelves = encoder, device, list[_Shelf]()
        self.taught_samples: list[Retrieved] = []  # two facts for each taught relation
        recalled: list[Fact] = []
        stated, things = np.zeros(0, np.int64), [*lexicon.things.ids, *lexicon.taught_things.ids]
        for layer in memory.layers:
            index = layer.index(encoder, device)
            classes = np.zeros(len(layer.facts), np.int64)
            for key, number in lexicon.relations["K"].ids.items():
                classes[index.with_end(1, key)] = number
            is_taught = index.among(0, lexicon.taught_things.ids) & index.among(1, lexicon.taught_relations.ids)
            pairs = index.keys[:, 0] ^ (index.keys[:, 1] >> 1)
            is_known = {end: index.among(end, things) for end in (0, 2)}
            shelf = _Shelf(index, layer.is_added, classes, is_known, is_taught, np.isin(pairs, stated))
            self.shelves.append(shelf)
            stated = pairs
            for places in (index.with_end(1, key) for key in lexicon.taught_relations.ids):
                self.taught_samples += shelf.take(places[is_taught[places]][:2])
            # An object that is itself a taught thing may be seen, so that fact explains nothing.
            is_recalled = is_taught & ~shelf.is_replaced & ~index.among(2, lexicon.taught_things.ids)
            recalled += [index.facts[at] for at in np.flatnonzero(is_recalled).tolist()]
        recalled.sort(key=lambda fact: lexicon.taught_things.ids[entity_key(fact.subject)])  # the commonest first
        self.recalled = recalled[:MOST_RECALLED]  # facts that a question may mean, whatever the reader makes of it

    def search(self, question: str) -> "FactSearch":
        vector = embed(self.encoder, [question], self.device)[0] if self.encoder and self.shelves else None
        return FactSearch(self.shelves, question, vector)

    def with_entity(self, name: str, end: int, most: int) -> list[Retrieved]:
        """Each layer's first facts with this subject (0) or object (2)."""
        key = entity_key(name)
        return [it for shelf in self.shelves for it in shelf.take(shelf.index.with_end(end, key)[:most])]

    def has(self, name: str, end: int, relation: str = "") -> bool:
        """Whether a fact has this subject (0) or object (2), and this relation if one is given."""
        key, wanted = entity_key(name), number_of(relation_key(relation))
        of_shelves = (shelf.index.keys[shelf.index.with_end(end, key), 1] for shelf in self.shelves)
        return any(wanted in relations if relation else len(relations) for relations in of_shelves)

    def names_like(self, name: str, end: int) -> list[str]:
        """The entities at that end whose words hold the name's or are among them: "tennis racket" for "racket"."""
        words, found = name_stems(name), {entity_key(name): name}
        for index in (shelf.index for shelf in self.shelves):
            for other in (index.facts[at][end] for at in best(index.relevance(name).words, OF_RELATION)):
                if (others := name_stems(other)) and (words <= others or others <= words):
                    found.setdefault(entity_key(other), other)
        return list(found.values())[:OF_ENTITY]


class FactSearch:
    """The facts, as they bear on one question.

    Example:
        library.search("Who owns the kettle?").about("kettle", 0, [0.0])
    """

    def __init__(self, shelves: Sequence[_Shelf], question: str, vector: np.ndarray | None) -> None:
        self._shelves = [(shelf, shelf.index.relevance(question, vector)) for shelf in shelves]

    def relevant(self) -> list[Retrieved]:
        """The nearest in meaning, and those that share the rarest words, as names and numbers are."""
        found = []
        for shelf, (words, meaning) in self._shelves:
            near = [] if meaning is None else best(meaning, BY_MEANING)
            found += shelf.take(dict.fromkeys([*near, *best(words, BY_WORDS)]), meaning)
        return found

    def about(
        self, name: str, end: int, relations: Sequence[float], other_ends: Iterable[str] = ()
    ) -> list[Retrieved]:
        """Some of the facts with this subject (0) or object (2). `relations` scores the lexicon's.

        They are those that lead to one of the `other_ends` or to a thing that the model knows, those of the likeliest
        relation, and the most relevant.
        """
        found, wanted = [], [number_of(entity_key(other)) for other in other_ends]
        for shelf, (words, meaning) in self._shelves:
            places = shelf.index.with_end(end, entity_key(name))
            if len(places) > OF_ENTITY:
                likelihoods = np.asarray(relations)[shelf.classes[places]]
                ranked = places[np.argsort(-likelihoods, kind="stable")]
                chosen = [at for number in wanted for at in places[shelf.index.keys[places, 2 - end] == number]]
                chosen += [*ranked[shelf.is_known[2 - end][ranked]][:OF_KNOWN_THINGS]]
                chosen += [*ranked[: OF_ENTITY * (len(relations) > 1)]]
                chosen += best(words if meaning is None else meaning, OF_ENTITY * (1 + (meaning is not None)), places)
                places = np.unique(chosen)
            found += shelf.take(places.tolist(), meaning)
        return found

    def with_relation(self, relation: str, only_taught: bool) -> list[Retrieved]:
        """Facts whose subject the photo may supply: the taught ones, then the most relevant of the user's."""
        found = []
        for shelf, (words, meaning) in self._shelves:
            places = shelf.index.with_end(1, relation_key(relation))
            chosen = places[shelf.is_taught[places]].tolist()
            if shelf.is_added and not (only_taught or chosen):
                chosen = best(words if meaning is None else meaning, OF_RELATION, places)
            found += shelf.take(chosen, meaning)
        return found
