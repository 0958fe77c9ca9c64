"""Builds a label space for any answers: the curated groups first, then spelling, then meaning."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from hf_vqa.concepts.label_space import YES_NO_GROUP, LabelSpace
from hf_vqa.concepts.rules import SpellingRules
from hf_vqa.errors import InputError
from hf_vqa.text.normalisation import canonical_answer

logger = logging.getLogger(__name__)

# Spelling alone decides what belongs to these, so nothing joins them for being near in meaning.
CLOSED_GROUPS = {YES_NO_GROUP, "true or false", "number", "clock time", "letter"}


def curated_label_space() -> LabelSpace:
    """The model-labelled groups that cover GQA's and VQA v2's answers and everyday things."""
    return LabelSpace.load(Path(__file__).with_name("curated.json"))


def distinct_concepts(answers: Iterable[str]) -> list[str]:
    """Canonical and sorted. A blank is no concept, and "yes" or "no" brings the other, its only rival."""
    concepts = set(map(canonical_answer, answers)) - {""}
    return sorted(concepts | {"yes", "no"} if concepts & {"yes", "no"} else concepts)


def build_label_space(answers: Iterable[str], base: LabelSpace | None = None) -> LabelSpace:
    """Groups `answers`. Their order and repeats do not matter.

    With `base`, its groups and concepts all stay, in order, and new ones follow them.
    """
    kept = base.groups if base else {}
    new = [answer for answer in distinct_concepts(answers) if not (base and answer in base)]
    if not new and not base:
        raise InputError("there are no answers to build a label space from")
    curated = curated_label_space()
    renamed = _names_in_base(curated, base) if base else {}
    known = _merge(base, curated, renamed) if base else curated

    first_sense = {answer: known.groups_of(answer)[0] for answer in new if answer in known}
    first_sense |= _place_unknown([answer for answer in new if answer not in known], known, renamed)

    # A second sense counts only where it has rivals: "orange" alone makes no group of fruit.
    in_use = {*kept, *first_sense.values()}
    groups = {name: list(kept.get(name, ())) for name in known.groups if name in in_use}
    for name, concepts in groups.items():
        concepts.extend(concept for concept in known.groups[name] if concept in first_sense)
    for answer, name in first_sense.items():
        groups.setdefault(name, []).append(answer)
    if YES_NO_GROUP in groups and YES_NO_GROUP not in kept:
        groups[YES_NO_GROUP] = ["yes", "no"]
    return LabelSpace(groups)


def _place_unknown(answers: list[str], known: LabelSpace, renamed: dict[str, str]) -> dict[str, str]:
    if not answers:
        return {}
    rules = SpellingRules(known)
    placed = {answer: renamed.get(group, group) for answer in answers if (group := rules.group_of(answer))}
    if rest := [answer for answer in answers if answer not in placed]:
        from hf_vqa.concepts.nearest import place_by_meaning

        logger.info("Unfamiliar answers to place by meaning: %s", f"{len(rest):,}")
        closed = {renamed.get(name, name) for name in CLOSED_GROUPS}
        placed |= place_by_meaning(rest, {name: group for name, group in known.groups.items() if name not in closed})
    return placed


def _names_in_base(curated: LabelSpace, base: LabelSpace) -> dict[str, str]:
    """Finds curated groups that `base` has under another name, so that "teal" joins a user's "colour"."""
    overlaps = []
    for name, concepts in base.groups.items():
        senses = Counter(curated.groups_of(concept)[0] for concept in concepts if concept in curated)
        overlaps += [(count, sense, name) for sense, count in senses.items() if 2 * count > len(concepts)]
    return {sense: name for _, sense, name in sorted(overlaps) if sense not in base.groups and sense != YES_NO_GROUP}


def _merge(base: LabelSpace, curated: LabelSpace, renamed: dict[str, str]) -> LabelSpace:
    """Everything known, where `base` overrules the curated groups."""
    groups = {name: list(concepts) for name, concepts in base.groups.items()}
    for name, concepts in curated.groups.items():
        unplaced = [concept for concept in concepts if concept not in base]
        if unplaced:
            groups.setdefault(renamed.get(name, name), []).extend(concepts if name == YES_NO_GROUP else unplaced)
    return LabelSpace(groups)
