"""The figures that section III-F and Table III of the paper give for HVQR, as a dataset card's text."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from hf_vqa.data.generator.images import SPLIT_SHARES
from hf_vqa.data.generator.sampling import SampledRoute
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.knowledge_base import KnowledgeBase, fact_key

TOP_ANSWERS = 15  # as in Figures 4 and 5


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])


def _code(text: str) -> str:
    """The user's text must not become markup."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"


class Statistics:
    """Counts a generated benchmark's questions as `add` is given them. `describe` then writes the card's text."""

    def __init__(self) -> None:
        self.questions: Counter[tuple[str, int, bool]] = Counter()  # by split, type and use of knowledge
        self.unseen: Counter[str] = Counter()
        self.lengths: Counter[int] = Counter()
        self.images: dict[str, set[str]] = defaultdict(set)
        self.answers_by_split: dict[str, Counter[str]] = defaultdict(Counter)
        self.answers_by_knowledge: dict[bool, Counter[str]] = defaultdict(Counter)
        self.pair_hashes: set[int] = set()
        self.facts: set[Fact] = set()

    def add(self, split: str, image_id: str, question: str, is_unseen: bool, route: SampledRoute) -> None:
        answer, uses_knowledge = route.step_answers[-1], any(route.from_knowledge)
        self.questions[split, route.qtype, uses_knowledge] += 1
        self.unseen[split] += is_unseen
        self.lengths[len(question.split())] += 1
        self.images[split].add(image_id)
        self.answers_by_split[split][answer] += 1
        self.answers_by_knowledge[uses_knowledge][answer] += 1
        self.pair_hashes.add(hash((question, answer)))
        self.facts.update(fact for fact, is_fact in zip(route.triplets, route.from_knowledge, strict=True) if is_fact)

    def describe(self, knowledge: KnowledgeBase, left_out: Mapping[str, int]) -> str:
        total = self.questions.total()
        mean_length = sum(length * count for length, count in self.lengths.items()) / total
        first_order = sum(count for (_, qtype, _), count in self.questions.items() if qtype < 3)
        entities = {entity for fact in knowledge for entity in fact_key(fact)[::2]}
        figures = [
            ("Images with questions", sum(map(len, self.images.values()))),
            ("Question-answer pairs", total),
            ("Distinct pairs", len(self.pair_hashes)),
            ("First-order questions", first_order),
            ("Second-order questions", total - first_order),
            ("Questions with knowledge", self.answers_by_knowledge[True].total()),
            ("Questions without knowledge", self.answers_by_knowledge[False].total()),
            ("Words in a question", f"{min(self.lengths)} to {max(self.lengths)}, {mean_length:.1f} on average"),
            ("Distinct answers with knowledge", len(self.answers_by_knowledge[True])),
            ("Distinct answers without knowledge", len(self.answers_by_knowledge[False])),
            ("Validation and test answers that train has", self._known_answer_share()),
            ("Facts", len(knowledge)),
            ("Relations in the facts", len(knowledge.relations)),
            ("Entities in the facts", len(entities)),
            ("Facts that questions use", len(self.facts)),
            *((f"Left out: {what}", count) for what, count in left_out.items() if count),
        ]
        commonest = [
            f"Commonest answers {'with' if uses_knowledge else 'without'} knowledge: "
            + ", ".join(f"{_code(answer)} ({count:,})" for answer, count in answers.most_common(TOP_ANSWERS))
            for uses_knowledge, answers in sorted(self.answers_by_knowledge.items())
            if answers
        ]
        return "\n\n".join(["## Statistics", _table(["Figure", "Value"], figures), self._type_table(), *commonest])

    def _known_answer_share(self) -> str:
        held_out = self.answers_by_split["validation"] + self.answers_by_split["test"]
        known = sum(count for answer, count in held_out.items() if answer in self.answers_by_split["train"])
        return f"{known / held_out.total():.1%}" if held_out else "none to count"

    def _type_table(self) -> str:
        def row(label: str, counts: list[int]) -> list[Any]:
            return [label, *counts, sum(counts)]

        rows = [
            row(f"Type {qtype}, {label} knowledge", [self.questions[split, qtype, uses] for split in SPLIT_SHARES])
            for qtype in range(7)
            for uses, label in ((False, "without"), (True, "with"))
        ]
        rows.append(row("All questions", [self.answers_by_split[split].total() for split in SPLIT_SHARES]))
        rows.append(row("With an unseen template", [self.unseen[split] for split in SPLIT_SHARES]))
        rows.append(row("Images", [len(self.images[split]) for split in SPLIT_SHARES]))
        return _table(["", *SPLIT_SHARES, "total"], rows)
