"""Draws labelled questions from templates.txt, and varies questions as people do when they type."""

import random
import re
from pathlib import Path

from labels import content_lines
from lexicon import is_a

from hf_vqa.text.inflection import plural, singular

_THING = re.compile(r"\[([SRPT]) ([^]<>]+)\]")


class Grammar:
    def __init__(self, pools: dict[str, list[str]], seed: int) -> None:
        self.random, self.rules = random.Random(seed), dict(pools)
        for line in content_lines(Path(__file__).with_name("templates.txt")):
            if line.startswith("@"):
                ways = self.rules[line[1:]] = []
            elif repeated := re.fullmatch(r"(\d+)\*(.*)", line):
                ways += [repeated[2].strip()] * int(repeated[1])
            else:
                ways.append(line)

    def draw(self, rule: str) -> str:
        text, choices = self.random.choice(self.rules[rule]), 1
        while choices:  # innermost first
            text, choices = re.subn(r"\{([^{}]*)\}", lambda found: self.random.choice(found[1].split("|")), text)
        return re.sub(r"\$([a-z_]+)(\+s)?", lambda found: (plural if found[2] else str)(self.draw(found[1])), text)

    def question(self) -> str:
        line = re.sub(r"(?<!:)\s+(?=[?.,])|(?<=<)\s+", "", " ".join(self.draw("question").split()))
        return re.sub(r"\ba (?=(<|\[. )*[aeiou])", "an ", line)

    def with_other_nouns(self, line: str) -> str:
        """Categories stay, since "What kind of animal" and "What kind of dog" are of different kinds."""

        def swapped(found: re.Match[str]) -> str:
            head = found[2].split()[-1].lower()
            if is_a(head, "category") or self.random.random() < 0.4:
                return found[0]
            noun = self.draw("noun")
            return f"[{found[1]} {noun if singular(head) == head else plural(noun)}]"

        return _THING.sub(swapped, line)

    def as_typed(self, line: str) -> str:
        heading, _, text = line.partition(": ")
        if self.random.random() < 0.25:
            text = text.rstrip("?.") or text
        if self.random.random() < 0.04:
            text = re.sub(r"\b(the|a|an) ", "", text)
        if self.random.random() < 0.04:
            text = self.random.choice(["please ", "hi, ", "ok ", "hey ", "and ", "so ", "quick question: "]) + text
        elif self.random.random() < 0.02:
            text = (
                self.random.choice(["in this image, ", "in the photo ", "look at the picture. "])
                * (heading != "unrelated")
                + text
            )
        elif self.random.random() < 0.02:
            text += self.random.choice([" please", " thanks", "?", " answer briefly.", " answer in one word."])
        if self.random.random() < 0.04 and (
            letters := [found.start() for found in re.finditer("(?<=[a-z]{2})[a-z]{2}", text)]
        ):
            at = self.random.choice(letters)
            text = text[:at] + self.random.choice(["", text[at] * 2]) + text[at + 1 :]
        return f"{heading}: {text}"
