"""Finding facts by their entities, their words and their meaning."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from safetensors.numpy import load, save
from tqdm import tqdm

from hf_vqa.files.cache import UnwritableCacheError, cache_folder
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.knowledge_base import fact_key
from hf_vqa.knowledge.sentences import CPU, TextModel, embed, sentence_of
from hf_vqa.text.stems import stems

CACHE = "facts-1.sqlite"  # the number is the format's version; a file of another version is never read
BLOCK = 256  # facts, on average, that are indexed and cached together. Fewer are quick to index, and are not stored
COMMONEST = 5_000  # a word that is in more facts than this says too little to be worth counting

Block = dict[str, np.ndarray]


def number_of(key: str) -> int:
    return xxhash.xxh3_64_intdigest(key.encode(errors="replace")) >> 1


class Relevance(NamedTuple):
    """How well each fact matches a text."""

    words: np.ndarray  # (facts,): the inverse document frequencies of the shared words, over the fact's length
    meaning: np.ndarray | None  # (facts,) cosines, where there is an encoder


class _Postings:
    """The facts that hold each number."""

    def __init__(self, numbers: np.ndarray, facts: np.ndarray) -> None:
        order = np.argsort(numbers, kind="stable")
        self.numbers, self.facts = numbers[order], facts[order]

    def __getitem__(self, key: str) -> np.ndarray:
        number = number_of(key)
        return self.facts[self.numbers.searchsorted(number) : self.numbers.searchsorted(number, "right")]


class FactIndex:
    """Arrays over a list of facts, which are referred to by their places in it.

    Blocks of facts are cached by their content, so an edit indexes only its own block again.

    >>> index = FactIndex([Fact("Room 101", "booked by", "the choir"), Fact("bikes", "kept in", "Room 103")])
    >>> index.with_end(2, "room 103").tolist(), int(index.relevance("Is room 103 free?").words.argmax())
    ([1], 1)
    """

    def __init__(
        self,
        facts: Sequence[Fact],
        encoder: TextModel | None = None,
        device: torch.device = CPU,
        is_private: bool = False,
    ) -> None:
        """A private table leaves nothing in the cache."""
        self.facts = facts
        blocks = list(_indexed(_blocks(facts), encoder, device, is_private)) or [_index([], None, device)]
        self.keys, lengths, words = (
            np.concatenate([block[name] for block in blocks]) for name in ("keys", "lengths", "words")
        )  # (facts, 3) numbers of each part's key; (facts,) counts of the words; and all those words' numbers
        places = np.arange(len(facts))
        self._parts = [_Postings(numbers, places) for numbers in self.keys.T]
        self._words = _Postings(words, places.repeat(lengths))
        self._norms = np.maximum(lengths, 1).astype(np.float32) ** -0.5
        self._vectors = None
        if encoder and facts:
            self._vectors = np.concatenate([block["vectors"] for block in blocks], dtype=np.float32)

    def with_end(self, part: int, key: str) -> np.ndarray:
        """The facts whose subject (0), relation (1) or object (2) has this key, in order."""
        return self._parts[part][key]

    def among(self, part: int, keys: Iterable[str]) -> np.ndarray:
        """(facts,): whether that part's key is one of these."""
        return np.isin(self.keys[:, part], [*map(number_of, keys)])

    def relevance(self, text: str, vector: np.ndarray | None = None) -> Relevance:
        """`vector` is the text's, from the same encoder."""
        words = np.zeros(len(self.facts), np.float32)
        for word in sorted(stems(text)):
            if 0 < len(holders := self._words[word]) <= COMMONEST:
                words[holders] += np.log1p(len(words) / len(holders)) * self._norms[holders]
        if vector is None or self._vectors is None:
            return Relevance(words, None)
        return Relevance(words, self._vectors @ vector.astype(np.float32))


def best(scores: np.ndarray, count: int, among: np.ndarray | None = None) -> list[int]:
    """The places of the highest scores, which by default must be positive. Of equals, the earlier comes first."""
    places = np.flatnonzero(scores > 0) if among is None else among
    values = scores[places]
    if len(places) > count:
        is_high = values >= np.partition(values, -count)[-count]
        places, values = places[is_high], values[is_high]
    return places[np.argsort(-values, kind="stable")[:count]].tolist()


def _blocks(facts: Sequence[Fact]) -> list[tuple[bytes, Sequence[Fact]]]:
    """Each with its digest. A fact's own text decides whether it ends a block, so an edit moves no other boundary."""
    digests = np.array([number_of("\0".join(fact)) for fact in facts], np.int64)
    ends = sorted({0, *(np.flatnonzero(digests % BLOCK == 0) + 1).tolist(), len(facts)})
    return [(digests[start:end].tobytes(), facts[start:end]) for start, end in pairwise(ends)]


def _index(facts: Sequence[Fact], encoder: TextModel | None, device: torch.device) -> Block:
    sentences = [*map(sentence_of, facts)]
    words = [sorted(stems(sentence)) for sentence in sentences]
    return {
        "keys": np.array([[*map(number_of, fact_key(fact))] for fact in facts], np.int64).reshape(-1, 3),
        "lengths": np.array([*map(len, words)], np.int64),
        "words": np.array([number_of(word) for of_fact in words for word in of_fact], np.int64),
    } | ({"vectors": embed(encoder, sentences, device)} if encoder else {})


def _indexed(
    blocks: list[tuple[bytes, Sequence[Fact]]], encoder: TextModel | None, device: torch.device, is_private: bool
) -> Iterator[Block]:
    """The cache only saves time, so one that cannot be read or written is done without."""
    total = sum(len(facts) for _, facts in blocks)
    with tqdm(desc="Indexing facts", total=total, unit="fact", delay=3) as progress:
        for digests, facts in blocks:
            key = xxhash.xxh3_128_digest(repr(encoder).encode() + digests)
            stored = total > BLOCK and _cached("SELECT arrays FROM blocks WHERE key = ?", key)
            block = load(stored[0]) if stored else _index(facts, encoder, device)
            if total > BLOCK and not (stored or is_private):
                _cached("INSERT OR REPLACE INTO blocks VALUES (?, ?)", key, save(block))
            progress.update(len(facts))
            yield block


def _cached(statement: str, *values: bytes) -> tuple | None:
    with (
        suppress(sqlite3.Error, UnwritableCacheError),
        closing(sqlite3.connect(cache_folder() / CACHE, timeout=120)) as database,
        database,
    ):
        database.execute("CREATE TABLE IF NOT EXISTS blocks (key BLOB PRIMARY KEY, arrays BLOB)")
        return database.execute(statement, values).fetchone()
    return None
