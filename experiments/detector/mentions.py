"""Things that COCO does not name, found in people's questions: what a question takes for granted is in its photo."""

import csv
import re
from collections import Counter, defaultdict
from pathlib import Path

from hf_vqa.text.inflection import singular

# Other words for the held-out classes, which must stay out of training with them.
HELD_OUT_WORDS = set(
    "glove mitt book bus cake cupcake table desk frisbee disc handbag purse bag hotdog keyboard mouse pizza "  # noqa: SIM905
    "refrigerator fridge freezer sandwich burger hamburger ski ball baseball football basketball sign surfboard board "
    "teddy stuffed racket racquet train locomotive trolley tram hot skiis tabletop pocketbook".split()
)
_OWNER = r"(?:the|this|that|these|those|his|her|their|\w+'s)"
# Frames in which a noun can only be something that is seen.
_VISIBLE = re.compile(
    rf"^(?:what colou?rs? (?:is|are)|where (?:is|are)|what is on) (?:{_OWNER} )+(\w+(?: \w+)?)\?"
    rf"|^how many (\w+(?: \w+)??) (?:are|is|can|do) |^what (?:is|are) {_OWNER} (\w+) (?:made of|\w+ing)\?"
)
_SOUGHT = re.compile(
    r"^(?:how many|(?:is|are) there(?: an?| any)?) (\w+(?: \w+)??)"
    r"(?: are there| (?:are )?in \w+ (?:photo|picture|image|scene))?\?"
)
_NOT_THINGS = re.compile(
    r"\b(?:photo|picture|image|scene|color|kind|type|different|object|item|thing|background|front|back|left|top|near|"
    r"time|way|place|area|view|location|three|taken|shown|of|at|on|is|are|we|\w\w+ed|(?!build|ceil)\w{2,}ing)s?\b"
)


def is_held_out(phrase: str) -> bool:
    return any(singular(word) in HELD_OUT_WORDS for word in phrase.split())


def read_questions(data: Path, split: str) -> list[dict[str, str]]:
    with (data / "coco/questions.csv").open(encoding="utf-8") as table:
        return [row for row in csv.DictReader(table) if row["split"] == split]


def visible_nouns(rows: list[dict[str, str]]) -> Counter[str]:
    """Each noun with its uses. Two words that are seen together only once count for their last."""
    found = (_VISIBLE.match(row["question"].lower()) for row in rows)
    phrases = Counter(
        match[match.lastindex] for match in found if match and not _NOT_THINGS.search(match[match.lastindex])
    )
    nouns: Counter[str] = Counter()
    for phrase, uses in phrases.items():
        nouns[phrase if uses > 1 else phrase.split()[-1]] += uses
    return nouns


def mentions(rows: list[dict[str, str]], nouns: Counter[str]) -> dict[str, dict[str, bool]]:
    """From a photo's id to the nouns that its questions and answers show to be there, or not to be."""
    any_noun = "|".join(sorted(nouns, key=lambda noun: (-len(noun), noun)))
    granted = re.compile(rf"\b{_OWNER} ({any_noun})\b(?! of\b| (?:{any_noun})\b)")
    known: dict[str, dict[str, bool]] = defaultdict(dict)
    for row in rows:
        question, answer, of_photo = row["question"].lower(), row["answer"], known[Path(row["image"]).stem]
        of_photo.update(dict.fromkeys(granted.findall(question), True))
        if (sought := _SOUGHT.match(question)) and not _NOT_THINGS.search(sought[1]):
            of_photo[sought[1]] = answer not in ("no", "0")
        elif answer in nouns and re.match(r"what (?:is|are) (?!.*(?:made|colou?r))", question):
            of_photo[answer] = True
    return known
