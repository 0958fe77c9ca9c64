"""The meanings that a table's relations may have, from the model-written files beside this one."""

import random
import re
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from lemminflect import getAllLemmas, getInflection

from hf_vqa.text.relations import relation_words

HELD_OUT = 8  # one meaning and one thing in this many is kept for development
PREPOSITION = re.compile(r" (?:in|on|at|by|to|for|of|from|with|into|every|until|when|using|as|if)$")
VALUE_OF_DETAIL = {"by": "@party", "with": "@substance", "every": "@interval", "often": "@often", "on": "@date"}
VALUE_OF_DETAIL |= {"in": "@place", "for": "@duration", "temperature": "@temperature", "time": "@time"}
VALUE_OF_DETAIL |= {"when": "@condition"}


def lines(name: str) -> list[str]:
    return [line for line in Path(__file__).with_name(name).read_text().splitlines() if not line.startswith("# ")]


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(";") if item.strip()]


def lists(name: str) -> dict[str, list[str]]:
    return {key: listed(items) for key, items in (line.split(":", 1) for line in lines(name))}


WORDINGS, VALUES, THINGS = lists("wordings.txt"), lists("values.txt"), lists("things.txt")
VALUES["party"] = VALUES["person"] + VALUES["firm"] + VALUES["group"]
VALUES["thing"] = [name.split("/")[0] for kind in ("tool", "machine", "food") for name in THINGS[kind]]


def is_held_out(name: str) -> bool:
    return crc32(name.encode()) % HELD_OUT == 0


def inflected(phrase: str, tag: str) -> str:
    first, *others = phrase.split()
    return " ".join([getInflection(first, tag)[0], *others])


def plain(phrase: str) -> str:
    first, *others = phrase.split()
    return " ".join([getAllLemmas(first, "VERB").get("VERB", [first])[0], *others])


@dataclass
class Meaning:
    """Relations that say one thing, with ways to ask about them."""

    topic: str  # meanings that give details of one act share it
    names: list[str]
    swapped: list[str]
    values: list[str]
    questions: list[str]
    predicates: list[str]

    def value(self, rng: random.Random) -> str:
        value = rng.choice(self.values)
        if value.startswith("@"):
            return rng.choice(VALUES[value[1:]])
        number = rng.choice([rng.randint(1, 30), rng.randint(2, 99) * 10, round(rng.uniform(0.5, 20), 1)])
        return value.replace("#", f"{number} ").strip() if value.startswith("#") else value


def literal_predicate(name: str) -> str:
    """Says a relation in its own words: "is stored in Y", "does need Y" or "does have a price of Y"."""
    words = relation_words(name) if name[1:] != name[1:].lower() and not name.isupper() else name
    first = words.split()[0]
    if first in ("is", "can", "must", "may", "should", "was", "does"):
        return f"{words} Y"
    if first.endswith("s") and plain(first) != first:
        return f"does {plain(words)} Y"
    return f"is {words} Y" if PREPOSITION.search(words) or first.endswith("ed") else f"does have a {words} of Y"


def filled(frames: list[str], words: list[dict[str, str]]) -> list[str]:
    slot = re.compile(r"\b(?:VING|VED|VS|V|N)\b")
    fitting = ((frame, forms) for frame in frames for forms in words if {*slot.findall(frame)} <= forms.keys())
    return [slot.sub(lambda found, forms=forms: forms[found[0]], frame) for frame, forms in fitting]


def verb_forms(entry: str) -> dict[str, str]:
    irregular = re.fullmatch(r"(.*?)(\S+)/(\S+)(.*)", entry)
    verb = f"{irregular[2]}{irregular[4]}" if irregular else entry
    participle = f"{irregular[3]}{irregular[4]}" if irregular else inflected(verb, "VBN")
    return {"V": verb, "VED": participle, "VS": inflected(verb, "VBZ"), "VING": inflected(verb, "VBG")}


def meanings() -> list[Meaning]:
    found = []
    for line in lines("relations.txt"):
        parts = [listed(part) for part in line.split("|")]
        found.append(Meaning(parts[0][0], *parts))
    for line in lines("attributes.txt"):
        nouns, values = map(listed, line.split("|"))
        forms = [{"N": noun} for noun in nouns]
        names, *asked = (filled(WORDINGS[f"attribute {part}"], forms) for part in ("names", "questions", "predicates"))
        found.append(Meaning(nouns[0], names, [], values, *asked))
    for line in lines("verbs.txt"):
        entries, details = listed(line.split("|")[0]), line.split("|")[1].split()
        nouns = [entry[1:] for entry in entries if entry.startswith("=")]
        forms = [verb_forms(entry) for entry in entries if not entry.startswith("=")]
        forms = [one | ({"N": nouns[at % len(nouns)]} if nouns else {}) for at, one in enumerate(forms)]
        for detail in details + ["often"] * ("every" in details):
            names, swapped, predicates = (
                filled(WORDINGS.get(f"{detail} {part}", []), forms) for part in ("names", "swapped", "predicates")
            )
            questions = filled(WORDINGS[f"{'every' if detail == 'often' else detail} questions"], forms)
            found.append(Meaning(forms[0]["V"], names, swapped, [VALUE_OF_DETAIL[detail]], questions, predicates))
    return found
