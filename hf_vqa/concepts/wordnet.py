"""What WordNet's nouns and adjectives are kinds of, read from the database files as Debian's wordnet-base has them.

NLTK's reader cannot open that folder, which has no `lexnames` file.
"""

from pathlib import Path
from typing import NamedTuple

from hf_vqa.errors import InputError
from hf_vqa.files.sources import open_text
from hf_vqa.text.inflection import singular

STANDARD_FOLDER = Path("/usr/share/wordnet")
SENSES = 3  # of each part of speech; rarer ones are seldom meant in an answer
_PARTS = {"n": "noun", "a": "adj"}
_HYPERNYMS = ("@", "@i")
_SIMILAR, _ATTRIBUTE = "&", "="


class Synset(NamedTuple):
    """One sense in WordNet, by its part of speech and its place in that part's data file."""

    part: str
    offset: str


class WordNet:
    """The senses of words and what each is a kind of, from WordNet's own files (Miller 1995).

    >>> wordnet = WordNet(Path("/usr/share/wordnet"))  # doctest: +SKIP
    >>> "animal" in map(wordnet.name, wordnet.senses("dogs")[0])  # doctest: +SKIP
    True
    """

    def __init__(self, folder: Path) -> None:
        names = [f"{kind}.{part}" for kind in ("index", "data") for part in _PARTS.values()]
        if missing := [name for name in names if not (folder / name).is_file()]:
            raise InputError(
                f"{folder}: WordNet is not there (no {missing[0]}). Install it (apt-get install wordnet-base), "
                "give its folder with --wordnet DIR, or leave the check out with --no-wordnet"
            )
        self.folder = folder
        self.index = {part: _lines_by_key(folder / f"index.{name}") for part, name in _PARTS.items()}
        self.data = {part: _lines_by_key(folder / f"data.{name}") for part, name in _PARTS.items()}
        self._lineages: dict[Synset, frozenset[Synset]] = {}

    def senses(self, phrase: str) -> list[frozenset[Synset]]:
        """For each common sense of the phrase, or else of its last word: its lineage."""
        *words, last = phrase.split()
        whole = ["_".join([*words, form]) for form in (singular(last), last)]
        try:
            for lemma in (*whole, singular(last), last):
                if synsets := [synset for part in _PARTS for synset in self._synsets(part, lemma)]:
                    return [self.lineage(synset) for synset in synsets]
        except (KeyError, IndexError, ValueError, RecursionError) as error:
            raise InputError(f"{self.folder}: WordNet's files are damaged at the entry for {phrase!r}") from error
        return []

    def name(self, synset: Synset) -> str:
        lemma = self.data[synset.part][synset.offset].split()[3]
        return lemma.partition("(")[0].replace("_", " ").lower()

    def _synsets(self, part: str, lemma: str) -> list[Synset]:
        if lemma not in self.index[part]:
            return []
        _, count, *fields = self.index[part][lemma].split()
        attested, *offsets = fields[-int(count) - 1 :]  # the first `attested` senses were seen in real text
        return [Synset(part, offset) for offset in offsets[: min(SENSES, int(attested) or SENSES)]]

    def lineage(self, synset: Synset) -> frozenset[Synset]:
        """The synset and all above it."""
        if synset not in self._lineages:
            _, kind, word_count, *fields = self.data[synset.part][synset.offset].split()
            pointer_count, *pointers = fields[2 * int(word_count, 16) :]
            # Adjectives have no hypernyms: "tiny" leads to its head "small", and that to the attribute "size".
            upward = {"n": _HYPERNYMS, "s": (_SIMILAR,), "a": (_ATTRIBUTE,)}[kind]
            found = {synset}
            for start in range(0, 4 * int(pointer_count), 4):
                symbol, offset, part, _ = pointers[start : start + 4]
                if symbol in upward:
                    found |= self.lineage(Synset("n" if part == "n" else "a", offset))
            self._lineages[synset] = frozenset(found)
        return self._lineages[synset]


def _lines_by_key(path: Path) -> dict[str, str]:
    """The licence at the top of each file is indented, and so lands under the empty key."""
    with open_text(path) as lines:
        return {key: rest for key, _, rest in (line.partition(" ") for line in lines)}
