"""Which words name visible things, and pools of words to fill templates with, from WordNet and Visual Genome."""

import gzip
import json
import re
from collections import Counter
from collections.abc import Container
from functools import cache
from pathlib import Path

from labels import content_lines

from hf_vqa.concepts.wordnet import STANDARD_FOLDER, Synset, WordNet
from hf_vqa.text.inflection import conjugated, singular

WORDS = {
    name: [word.replace("_", " ") for word in words.split()]
    for name, _, words in (line.partition(": ") for line in content_lines(Path(__file__).with_name("words.txt")))
}
# WordNet's lexicographer files.
ANIMAL, ARTIFACT, BODY, FOOD, LOCATION, OBJECT, PERSON, PLANT, SUBSTANCE = 5, 6, 8, 13, 15, 17, 18, 20, 27
VISIBLE_FILES = {ANIMAL, ARTIFACT, BODY, FOOD, OBJECT, PERSON, PLANT, SUBSTANCE}
QUANTITY, STATE = 23, 26
IDEA_FILES = {9, 14, 21, 22, 24}  # cognition, group, possession, process, relation
NOT_THINGS = ("picture", "place", "occasion", "looks", "unseen", "generic")


@cache
def is_a(word: str, *classes: str) -> bool:
    return any(word in WORDS[name] or singular(word) in WORDS[name] for name in classes)


class Lexicon:
    def __init__(self, data: Path) -> None:
        self.wordnet = WordNet(STANDARD_FOLDER)
        self.nouns, self.adjectives = self.wordnet.index["n"], self.wordnet.index["a"]
        self.verbs = {line.split()[0] for line in content_lines(STANDARD_FOLDER / "index.verb")}
        with gzip.open(data / "visual-genome/triples.json.gz") as file:
            self.seen = Counter(
                name for triples in json.load(file).values() for triple in triples for name in triple[::2]
            )

    def first_sense(self, noun: str) -> Synset | None:
        for form in (singular(noun), noun):
            if fields := self.nouns.get(form.replace(" ", "_"), "").split():
                return Synset("n", fields[-int(fields[1])])
        return None

    def file_of(self, noun: str) -> int | None:
        sense = self.first_sense(noun)
        return int(self.wordnet.data["n"][sense.offset][:2]) if sense else None

    def is_thing(self, noun: str) -> bool:
        if is_a(noun, "visible", "category"):
            return True
        if is_a(noun, *NOT_THINGS):
            return False
        return self.file_of(noun) in VISIBLE_FILES or self.seen[noun] + self.seen[singular(noun)] >= 6

    def pools(self, vocabulary: Container[str]) -> dict[str, list[str]]:
        """Words of the tokenizer's `vocabulary` are the commoner ones, and so get pools of their own."""
        pools: dict[str, list[str]] = {}
        for lemma in filter(re.compile(r"[a-z]{3,}(_[a-z]{3,})?").fullmatch, self.nouns):
            noun = lemma.replace("_", " ")
            if name := self._pool_of(noun, all(word in vocabulary for word in noun.split())):
                pools.setdefault(name, []).append(noun)
        seen = [name for name, count in self.seen.items() if count > 1 and re.fullmatch("[a-z]+( [a-z]+)?", name)]
        pools["seen_noun"] = [
            name
            for name in seen
            if self.is_thing(name.split()[-1]) and (" " not in name or name.split()[0] not in self.adjectives)
            if self.file_of(name.split()[-1]) != QUANTITY
        ]
        adjectives = [
            word
            for word in self.adjectives
            if word.isalpha() and len(word) > 2 and not is_a(word, "filler", "quantifier")
        ]
        pools["known_adjective"] = [word for word in adjectives if word in vocabulary and word not in self.nouns]
        pools["rare_adjective"] = [word for word in adjectives if word not in self.nouns]
        verbs = [conjugated(verb) for verb in sorted(self.verbs) if verb in vocabulary and len(verb) > 3]
        pools["any_verbing"] = [verb.progressive for verb in verbs if verb.progressive in vocabulary]
        glosses = (line for part in self.wordnet.data.values() for line in part.values())
        pools["remark"] = [
            text for line in glosses for text in re.findall(r'"((?:I|We|we|You|you|My|my) [\w ,\']+)"', line)
        ]
        pools["any_word"] = sorted(
            {*pools["known_noun"], *pools["idea"], *pools["known_adjective"], *pools["any_verbing"]}
        )
        return pools | WORDS

    def _pool_of(self, noun: str, is_known: bool) -> str | None:
        sense, file = self.first_sense(noun), self.file_of(noun)
        if sense is None or is_a(noun.split()[-1], *NOT_THINGS, "unit", "category", "pronoun", "filler", "colour"):
            return None
        entry = self.wordnet.data["n"][sense.offset]
        if " @i " in entry:
            return {LOCATION: "region", PERSON: "celebrity"}.get(file or 0, "name") if is_known else None
        if entry.split()[3][0].isupper() and file != ARTIFACT:
            return None
        if file == BODY:
            return "anatomy"
        if file in (ANIMAL, ARTIFACT, FOOD, PLANT) or (file in (PERSON, OBJECT) and is_known):
            if " " in noun:
                return "compound_noun" if is_known else None
            return None if noun in self.adjectives else "known_noun" if is_known else "rare_noun"
        if file == STATE and {"ill health", "symptom", "injury"} & set(
            map(self.wordnet.name, self.wordnet.lineage(sense))
        ):
            return "finding"
        return "idea" if is_known and file in IDEA_FILES and not self.is_thing(noun) else None
