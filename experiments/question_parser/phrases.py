"""Finds the noun phrases and the alternatives of a question that has part-of-speech tags."""

import re
from dataclasses import dataclass

from lexicon import Lexicon, is_a

from hf_vqa.text.inflection import singular

BE = ("is", "are", "was", "were", "'s")
DO = ("do", "does", "did", "can", "could", "will", "would", "should", "might")
DEFINITE = ("the", "this", "that", "these", "those", "each", "both", "his", "her", "their", "its", "my", "your")
ARTICLES = ("a", "an", "the")


@dataclass
class NounPhrase:
    """Words `start` to `noun` are adjectives, and `noun` to `end` the compound noun."""

    start: int
    noun: int
    end: int
    head: str
    is_thing: bool
    is_definite: bool
    role: str = ""


class Tagged:
    def __init__(self, tokens: list[list[str]], lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.spelt = [text for text, _ in tokens]
        self.words = [text.strip().lower() for text in self.spelt]
        self.tags = [tag for _, tag in tokens]
        self.length = len(self.words) - (self.words[-1] in "?.")
        self.text = " ".join(self.words[: self.length])
        self._mend_tags()
        self._find_missing_predicate()
        self.phrases = self._noun_phrases()

    def word(self, at: int) -> str:
        return self.words[at] if 0 <= at < self.length else ""

    def tag(self, at: int) -> str:
        return self.tags[at] if 0 <= at < self.length else ""

    def is_noun(self, at: int) -> bool:
        return self.tag(at).startswith("NN")

    def _mend_tags(self) -> None:
        for at, word in enumerate(self.words):
            follows_article = self.word(at - 1) in (*ARTICLES, "his", "her", "many")
            modifies = self.tag(at + 1)[:2] in ("NN", "JJ") or self.word(at + 1) in ("and", "-")
            if is_a(word, "quantifier"):
                self.tags[at] = "DT"
            elif word in ("left", "right") and not self.is_noun(at + 1):
                self.tags[at] = "RB"
            elif word in ("orange", "light", "remote") and not modifies and (follows_article or self.is_noun(at)):
                self.tags[at] = "NN"
            elif is_a(word, "colour") and word == singular(word) and (word != "light" or self.tag(at) == "JJ"):
                self.tags[at] = "JJ"
            elif follows_article and self.tag(at)[:2] in ("VB", "JJ") and not modifies and self.lexicon.is_thing(word):
                self.tags[at] = "NN"
            elif is_a(word, "pronoun"):
                self.tags[at] = "PRP"

    def _find_missing_predicate(self) -> None:
        """The tagger reads the last word of "Is the water calm?" and "What does the truck haul?" as a noun."""
        verb = next((at for at, word in enumerate(self.words) if word in BE + DO), None)
        if verb is None or self.word(verb + 1) not in DEFINITE or self.word(verb + 2) in ARTICLES:
            return
        if self.word(verb) in DO and any(tag.startswith("VB") for tag in self.tags[verb + 1 :]):
            return
        for at in range(verb + 3, self.length):
            word = self.word(at)
            if not (self.is_noun(at) and self.is_noun(at - 1)) or f"{self.word(at - 1)}_{word}" in self.lexicon.nouns:
                continue
            is_last = self.word(at + 1) in ("", "or", ",")
            if self.word(verb) in DO:
                is_predicate = word in self.lexicon.verbs and not self.is_noun(at + 1)
            elif word.endswith("ing") and word not in ("building", "ceiling", "clothing", "railing", "ring", "wing"):
                is_predicate = verb < 2 or not is_a(self.word(1), "looks")
            else:
                is_bare = not {"IN", "VBG", "VBN"} & set(self.tags[:at]) and self.word(1) != "this"
                is_predicate = verb == 0 and is_last and (word in self.lexicon.adjectives or is_bare)
            if is_predicate:
                self.tags[at] = "VBG" if word.endswith("ing") else "VB" if self.word(verb) in DO else "JJ"
                return

    def _modifies(self, at: int) -> bool:
        tag = self.tag(at)
        if tag in ("VBG", "VBN", "VBD"):
            return self.word(at - 1) in (*ARTICLES, "many", "any") or self.tag(at - 1) in ("JJ", "HYPH")
        if tag == "CC":
            return self.word(at) == "and" and is_a(self.word(at - 1), "colour") and self.tag(at + 1) == "JJ"
        return tag.startswith("JJ") or "HYPH" in (tag, self.tag(at + 1))

    def _noun_phrases(self) -> list[NounPhrase]:
        phrases: list[NounPhrase] = []
        for end in range(1, self.length + 1):
            is_asked = end == 2 and self.word(0) in ("what", "which") and is_a(self.word(1), "looks")
            if not self.is_noun(end - 1) or ((self.is_noun(end) or self.tag(end) == "HYPH") and not is_asked):
                continue
            floor, noun = phrases[-1].end if phrases else 0, end - 1
            while noun > floor and (self.is_noun(noun - 1) or "HYPH" in (self.tag(noun - 1), self.tag(noun))):
                noun -= 1
            start = noun
            while start > floor and self._modifies(start - 1):
                start -= 1
            pair = f"{self.word(noun - 1)}_{singular(self.word(noun))}"
            if start < noun and pair in self.lexicon.nouns and not self._is_description(noun - 1):
                noun -= 1
            elif end - noun > 1 and is_a(self.word(noun), "material") and self.word(noun) != "paper":
                noun += 1
            before = start - 1 - (self.tag(start - 1) == "CD" or self.word(start - 1) in ("other", "same"))
            is_definite = self.word(before) in DEFINITE or self.tag(before) == "POS"
            head = self.word(end - 1)
            phrase = NounPhrase(start, noun, end, head, self.lexicon.is_thing(head), is_definite)
            last = phrases[-1] if phrases else None
            if last and last.end == noun - 1 and self.word(last.end) == "of" and is_a(last.head, "partitive"):
                last.end, last.head, last.is_thing = end, head, phrase.is_thing
            else:
                phrases.append(phrase)
        return phrases

    def _is_description(self, at: int) -> bool:
        return is_a(self.word(at), "colour") or self.word(at) in ("young", "old", "little", "big", "small", "male")

    def alternatives(self) -> list[tuple[int, int]]:
        """Empty where the wording leaves their extent in doubt."""
        at = self.words.index("or")
        start, end = at + 1, self.length
        if ending := re.search(r" (in|on) (this|the) (picture|photo|image|scene)$| (here|pictured|shown)$", self.text):
            end -= len(ending[0].split())
        while self.word(start) in ("is", "it", "are", "they", "maybe", "just"):
            start += 1
        stop = at - (self.word(at - 1) == ",")
        has_article = self.word(start) in ARTICLES
        if has_article or (self.tag(start) in ("IN", "TO") and end - start > 1):
            openers = [
                i
                for i in range(stop - 1)
                if (self.word(i) in ARTICLES if has_article else self.tag(i) in ("IN", "TO"))
            ]
            if not openers or stop - openers[-1] > 4 or end - start > 4:
                return []
            spans = [(openers[-1] + has_article, stop), (start + has_article, end)]
        elif end - start == 1 or (self.tag(stop - 1)[:2] == self.tag(start)[:2] == "JJ" and self.is_noun(end - 1)):
            compounds = [p.start for p in self.phrases if p.end == stop and self.word(p.start - 1) in ("a", "an")]
            spans = [(compounds[0] if compounds and self.is_noun(start) else stop - 1, stop), (start, start + 1)]
        else:
            return []
        while self.word(0) in BE and self.word(comma := spans[0][0] - 1) == ",":
            spans.insert(0, (comma - 1, comma))
        return spans if all(first < last for first, last in spans) else []

    def marked(self, alternatives: list[tuple[int, int]]) -> str:
        before, after = [""] * len(self.words), [""] * len(self.words)
        for phrase in self.phrases:
            spans = (("M", phrase.start, phrase.noun), (phrase.role, phrase.noun, phrase.end))
            for letter, start, end in spans:
                if phrase.role and start < end:
                    before[start], after[end - 1] = f"[{letter} ", "]"
        for start, end in alternatives:
            before[start], after[end - 1] = "<" + before[start], after[end - 1] + ">"
        return "".join(
            f"{opening}{text.strip()}{closing}{' ' * text.endswith(' ')}"
            for opening, text, closing in zip(before, self.spelt, after, strict=True)
        )
