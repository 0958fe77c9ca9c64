"""VQA v2, and VQA-CP v2, which divides the same records differently."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import msgspec

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.builders.benchmark import Benchmark, listed_records, unique_records
from hf_vqa.data.holdout import validation_photos
from hf_vqa.data.writing import Row
from hf_vqa.errors import InputError
from hf_vqa.files.sources import Source

logger = logging.getLogger(__name__)

# The usual vocabulary keeps the answers seen 9 times or more. A subset gets a lower floor, in proportion.
_FLOOR, _QUESTIONS_PER_STEP = 9, 50_000
_V2_SETS = {"train": "train2014", "validation": "val2014", "testdev": "test-dev2015", "test": "test2015"}


class _Question(msgspec.Struct):
    question_id: int | str
    image_id: int | str
    question: str
    coco_split: str | None = None


class _Vote(msgspec.Struct):
    answer: str


class _Annotation(msgspec.Struct):
    question_id: int | str
    answers: list[_Vote]
    multiple_choice_answer: str | None = None
    question_type: str | None = None
    answer_type: str | None = None


def _answer_columns(file: Source) -> Iterator[tuple[str, Row]]:
    for record in listed_records(file, _Annotation, "annotations"):
        columns = {
            "answer": record.multiple_choice_answer,
            "answers": [sys.intern(vote.answer) for vote in record.answers],  # millions of copies of a few texts
            "question_type": record.question_type,
            "answer_type": record.answer_type,
        }
        yield str(record.question_id), columns


class _Vqa(Benchmark):
    def label_space(self, answers: Counter[str]) -> LabelSpace:
        floor = min(_FLOOR, 1 + answers.total() // _QUESTIONS_PER_STEP, max(answers.values()))
        return super().label_space(Counter({answer: count for answer, count in answers.items() if count >= floor}))

    def _rows(self, questions: str, annotations: str, photo_folder: str) -> Iterator[Row]:
        """Joins two files, given by name, on the question id."""
        found = self.files(annotations)
        answered = unique_records(found[0], _answer_columns(found[0])) if found else {}
        asked = matched = 0
        for record in listed_records(self.require(questions)[0], _Question, "questions"):
            question_id, image_id = str(record.question_id), str(record.image_id)
            asked, matched = asked + 1, matched + (question_id in answered)
            yield {
                "question_id": question_id,
                "image_id": image_id,
                "image": self.photos.find(f"COCO_{record.coco_split or photo_folder}_{image_id.zfill(12)}"),
                "question": record.question,
                **answered.get(question_id, {}),
            }
        if answered and not matched:
            raise InputError(f"{found[0]}: answers none of the questions in {questions}")
        if answered and not matched == asked == len(answered):
            logger.warning(
                f"{questions}: {asked - matched:,} questions have no annotation and keep a null answer; "
                f"{len(answered) - matched:,} annotations have no question."
            )


class VqaV2(_Vqa):
    kind = "vqa-v2"
    description = "VQA v2: questions about COCO photos, with ten answers each and the commonest one's concept group."
    credit = "VQA v2: Goyal et al. 2017, on COCO (Lin et al. 2014)."
    downloads = tuple(
        f"https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/v2_{part}_mscoco.zip"
        for part in ("Questions_Train", "Questions_Val", "Questions_Test", "Annotations_Train", "Annotations_Val")
    )
    main_files = tuple(f"v2_OpenEnded_mscoco_{name}_questions.json" for name in _V2_SETS.values())
    other_files = ("v2_mscoco_*_annotations.json",)

    def splits(self) -> dict[str, Iterator[Row]]:
        return {
            split: self._rows(questions, f"v2_mscoco_{name}_annotations.json", name.replace("-dev", ""))
            for (split, name), questions in zip(_V2_SETS.items(), self.main_files, strict=True)
            if self.files(questions)
        }


class VqaCp(_Vqa):
    kind = "vqa-cp"
    description = (
        "VQA-CP v2: VQA v2 divided so that train and test have different answer priors. "
        "Validation is a tenth of the official train split's photos."
    )
    credit = f"VQA-CP: Agrawal et al. 2018. {VqaV2.credit}"
    downloads = tuple(
        f"https://computing.ece.vt.edu/~aish/vqacp/vqacp_v2_{split}_{part}.json"
        for split in ("train", "test")
        for part in ("questions", "annotations")
    )
    download_note = (
        "These addresses have been reported dead since August 2024. Without the files, you can re-split VQA v2 by "
        "the same method: hf-vqa prepare changing-priors VQA_V2_DATASET --out DIR. Its scores are not VQA-CP's."
    )
    main_files = ("vqacp_v2_train_questions.json", "vqacp_v2_test_questions.json")
    other_files = ("vqacp_v2_*_annotations.json",)

    def splits(self) -> dict[str, Iterator[Row]]:
        official = {"train": "train", "validation": "train", "test": "test"}
        present = {split: name for split, name in official.items() if self.files(f"vqacp_v2_{name}_questions.json")}
        return {split: self._share(split, name) for split, name in present.items()}

    def _share(self, split: str, name: str) -> Iterator[Row]:
        rows = self._rows(f"vqacp_v2_{name}_questions.json", f"vqacp_v2_{name}_annotations.json", "train2014")
        if split == "test":
            yield from rows
        else:
            yield from (row for row in rows if (row["image_id"] in self._held_out) == (split == "validation"))

    @cached_property
    def _held_out(self) -> set[str]:
        questions = listed_records(self.require("vqacp_v2_train_questions.json")[0], _Question, "questions")
        return validation_photos({str(record.image_id) for record in questions})
