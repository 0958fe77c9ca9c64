"""FVQA: questions written by people, each answered by one fact."""

import logging
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PureWindowsPath

import msgspec

from hf_vqa.data.builders.benchmark import Benchmark, drawn_split, keyed_records, unique_records
from hf_vqa.data.holdout import validation_photos
from hf_vqa.data.manifest import split_name
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.writing import Row
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.sources import Source, open_text
from hf_vqa.files.tables import read_table
from hf_vqa.knowledge.facts import Fact, fvqa_fact, read_facts
from hf_vqa.knowledge.layouts import query_for
from hf_vqa.text.normalisation import lenient_answer

logger = logging.getLogger(__name__)

FACTS_FILE = "all_fact_triples_release.json"
_SUBJECT, _RELATION, _OBJECT = range(3)
_STEM_LETTERS = 4


class Triplet(msgspec.Struct):
    e1_label: str
    r: str
    e2_label: str

    def readable(self) -> Fact:
        return fvqa_fact(self.e1_label, self.r, self.e2_label)


class _Question(msgspec.Struct):
    question: str
    img_file: str
    answer: str | None = None
    fact: list[str] = []
    ans_source: str | None = None
    kb_source: str | None = None


def _share_in(part: str, text: str) -> float:
    """The share of `part`'s words that are in `text`, whatever their endings."""
    stems, words = [word[:_STEM_LETTERS] for word in lenient_answer(part).split()], lenient_answer(text).split()
    return sum(any(word.startswith(stem) for word in words) for stem in stems) / max(len(stems), 1)


def asked_part(fact: Fact, question: str, answer: str, answer_is_visible: bool) -> int:
    """Which part of the fact is the answer. People reworded a fifth of them: "horses", or "dishes" for "tableware"."""
    # "Is it slower or faster than a horse?" asks for the relation of (camel, more slow than, horse).
    comparison = fact.relation.removeprefix("more ").removeprefix("less ").removesuffix(" than")
    if comparison != fact.relation and not answer_is_visible and _share_in(comparison, answer) == 1:
        return _RELATION

    def evidence(end: int) -> tuple[bool, float]:
        is_answer = lenient_answer(fact[end]) == lenient_answer(answer)
        return is_answer, _share_in(fact[end], answer) - _share_in(fact[end], question)

    # A tie goes to the first, since a fact's subject is usually the thing in the photo.
    return max((_SUBJECT, _OBJECT) if answer_is_visible else (_OBJECT, _SUBJECT), key=evidence)


def _stem(path: str) -> str:
    return PureWindowsPath(path.strip()).stem  # this kind of path splits at both slashes


def _listed_photos(file: Source) -> list[str]:
    with open_text(file) as lines:
        return [_stem(line) for line in lines if line.strip()]


def _splits_in(source: str | Path) -> dict[str, str]:
    """Each photo's split in a table or a prepared dataset. A photo that is in several takes the latest."""
    if Path(source).is_file():
        pairs = {(row["image"], split_name(row["split"])) for _, row in read_table(source, ("image", "split"))}
    else:
        dataset = PreparedDataset.open(source)
        pairs = {(row["image"], split) for split in dataset.splits for row in dataset.rows(split, ["image"])}
    order = {"train": 0, "validation": 1}
    ordered = sorted((order.get(split, 2), split, image) for image, split in pairs if image and split)
    return {_stem(image): split for _, split, image in ordered}


class Fvqa(Benchmark):
    kind = "fvqa"
    description = "FVQA: questions written by people, each with its supporting fact and a one-step layout."
    credit = "FVQA: Wang et al. 2017, with facts from ConceptNet (CC BY-SA), DBpedia and WebChild."
    clustered = False
    configs = tuple(f"fold-{fold}" for fold in range(5))
    downloads = ("https://www.dropbox.com/s/iyz6l7jhbt6jb7q/new_dataset_release.zip?dl=1",)
    main_files = ("all_qs_dict_release.json",)
    other_files = (FACTS_FILE, "test_list_*.txt")

    splits_from: str | Path | None = None  # a table or dataset, whose photos keep their splits here

    def splits(self) -> dict[str, Iterator[Row]]:
        names = dict.fromkeys(["train", "validation", "test", *self._split_of.values()])
        return {split: self._rows(split) for split in names}

    def facts(self) -> Iterator[Fact]:
        yield from dict.fromkeys(read_facts(self.require(FACTS_FILE)[0]))

    @cached_property
    def _questions(self) -> dict[str, _Question]:
        file = self.files(*self.main_files)[0]
        return unique_records(file, keyed_records(file, _Question))

    @cached_property
    def _cited_facts(self) -> dict[str, Fact]:
        file = self.require(FACTS_FILE)[0]
        cited = {record.fact[0]: question_id for question_id, record in self._questions.items() if record.fact}
        facts = {fact_id: one.readable() for fact_id, one in keyed_records(file, Triplet) if fact_id in cited}
        problems = Problems(file)
        for fact_id in sorted(cited.keys() - facts.keys()):
            problems.add(f"lacks the fact {fact_id}, which question {cited[fact_id]} cites")
        problems.raise_if_any()
        return facts

    @cached_property
    def _split_of(self) -> dict[str, str]:
        photos = {_stem(record.img_file) for record in self._questions.values()}
        lists, fold = self.files("test_list_*.txt"), self.configs.index(self.config)
        if fold >= max(len(lists), 1):
            raise InputError(f"{self.source}: {self.config} needs Name_Lists/test_list_{fold}.txt")
        if self.splits_from is not None:
            given = _splits_in(self.splits_from)
            if not photos & given.keys():
                raise InputError(f"{self.splits_from}: names none of FVQA's photos, such as {min(photos)}")
            split_of = {photo: given.get(photo, "train") for photo in photos}
        elif lists:
            if not (tested := photos & {*_listed_photos(lists[fold])}):
                raise InputError(f"{lists[fold]}: lists none of the questions' photos, such as {min(photos)}")
            held_out = dict.fromkeys(validation_photos(photos - tested), "validation")
            return {photo: "test" if photo in tested else "train" for photo in photos} | held_out
        else:
            logger.warning("There are no Name_Lists, so the splits are drawn by photo and are not the official folds.")
            split_of = {photo: drawn_split(photo) for photo in photos}
        # A question with no photo cannot be scored, but it can teach a parser.
        present = {photo for photo in photos if self.photos.find(photo)} or photos
        return {photo: split if photo in present else "train" for photo, split in split_of.items()}

    def _rows(self, split: str) -> Iterator[Row]:
        for question_id, record in self._questions.items():
            if self._split_of[photo := _stem(record.img_file)] == split:
                yield {
                    "question_id": question_id,
                    "image_id": photo,
                    "image": self.photos.find(photo),
                    "question": record.question.strip(),
                    "answer": record.answer and record.answer.strip(),
                    "question_type": record.kb_source,
                    "uses_knowledge": True,
                    **self._explanation(record),
                }

    def _explanation(self, record: _Question) -> Row:
        if not (record.fact and record.answer):
            return {}
        fact = self._cited_facts[record.fact[0]]
        asked = asked_part(fact, record.question, record.answer, record.ans_source != "kb")
        return {
            "qtype": (2, 0, 1)[asked],  # HVQR's types of one step
            "layout": str(query_for(fact, asked, "K")),
            "step_answers": [fact[asked]],
            "facts": [list(fact)],
        }
