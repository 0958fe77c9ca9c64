"""Reads the benchmarks' own files for scoring: plain, gzipped or zipped, and only the fields that are needed."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.sources import (
    Source,
    ZipMember,
    find_files,
    json_is_list,
    json_items,
    json_pairs,
    list_files,
    read_json,
)
from hf_vqa.scoring.gqa_records import BriefQuestion, GqaQuestion
from hf_vqa.scoring.ids import check_ids

logger = logging.getLogger(__name__)


class Reference(Struct, gc=False):
    """One person's answer to a question."""

    answer: str


class Annotation(Struct, gc=False):
    """One record of a VQA annotations file (Antol et al. 2015). Files in that format may lack the types."""

    question_id: int | str
    answers: Annotated[tuple[Reference, ...], Meta(min_length=1)]
    image_id: int | str | None = None
    question_type: str | None = None
    answer_type: str | None = None


class _AnnotationsFile(Struct):
    annotations: list[Annotation] = []


def locate(path: str | Path, *patterns: str) -> Source:
    """The file that `path` means: itself, `ARCHIVE.zip/MEMBER`, or the one file of a zip or folder that can be meant.

    Among several files, those that match the first of the glob `patterns` with any match are considered.
    """
    path = Path(path)
    if path.exists() and not path.is_dir() and path.suffix.lower() != ".zip":
        return path
    matches = (find_files(path, pattern) for pattern in patterns)
    if not (found := next((files for files in matches if files), []) or list(list_files(path))):
        raise InputError(f"{path}: is empty")
    if len(found) > 1:
        names = ", ".join(file.name for file in found[:12])
        raise InputError(
            f"{path}: holds {len(found):,} files that could be meant ({names}). Name one, as in {found[0]}"
        )
    if isinstance(found[0], ZipMember) or path.is_dir():
        logger.info("Reading %s", found[0])
    return found[0]


def read_annotations(source: Source) -> dict[str, Annotation]:
    """VQA annotations by question id, from under VQA v2's header or from VQA-CP's bare list."""
    content = read_json(source, _AnnotationsFile | list[Annotation])
    annotations = content if isinstance(content, list) else content.annotations
    if not annotations:
        raise InputError(
            f"{source}: holds no VQA annotations. The annotations file is needed, not the questions file. "
            "The test splits of VQA v2 have none, and only the server can score them."
        )
    by_id = {str(annotation.question_id): annotation for annotation in annotations}
    if len(by_id) < len(annotations):
        check_ids(source, [str(annotation.question_id) for annotation in annotations])
    return by_id


class _Key:
    """A JSON key that equals no other, so that a repeated one is seen rather than overwritten."""

    __slots__ = ("text",)

    def __init__(self, _kind: type, text: str) -> None:
        self.text = text


def _unparsed_records(source: Source) -> dict[str, Raw]:
    content = read_json(source, Raw)
    try:
        records = msgspec.json.decode(content, type=dict[_Key, Raw], dec_hook=_Key)
    except (msgspec.DecodeError, UnicodeDecodeError):
        records = {}
    by_id = {key.text: record for key, record in records.items()}
    if not by_id or "questions" in by_id or "annotations" in by_id:
        raise InputError(f"{source}: holds no GQA questions, which are one JSON object from id to record")
    if len(by_id) < len(records):
        check_ids(source, [key.text for key in records])
    return by_id


def read_gqa_questions(sources: Sequence[Source]) -> dict[str, BriefQuestion]:
    """GQA questions by id, from one file or the shards of one. Only balanced questions are kept whole."""
    brief, whole = msgspec.json.Decoder(BriefQuestion).decode, msgspec.json.Decoder(GqaQuestion).decode
    questions: dict[str, BriefQuestion] = {}
    for source in sources:
        problems = Problems(source)
        records = _unparsed_records(source)
        if repeated := records.keys() & questions.keys():
            raise InputError(f"{source}: repeats {len(repeated):,} ids of an earlier file, such as {min(repeated)}")
        for key, record in records.items():
            try:
                question = brief(record)
                questions[key] = whole(record) if question.is_balanced else question
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                problems.add(f"question {key}: {error}")
                continue
            if question.answer is None:
                problems.add(f"question {key}: has no answer")
        problems.raise_if_any("Only GQA's train, val and testdev question files can be scored locally.")
    return questions


def question_ids(source: Source, kind: str) -> Iterator[str]:
    """Streams the ids of a `vqa` or `gqa` questions file, which need hold no answers."""
    if kind == "gqa":
        for key, record in json_pairs(source):
            if not isinstance(record, dict) or "question" not in record:
                raise InputError(f"{source}: is not a GQA questions file, since {key!r} holds no question")
            yield key
    else:
        ids: Iterator[Any] = json_items(source, f"{'' if json_is_list(source) else 'questions.'}item.question_id")
        yield from map(str, ids)


def expected_ids(path: Path, kind: str) -> Iterator[str | int]:
    """The ids that a submission must cover. The official archives also hold smaller splits, which servers refuse."""
    questions = locate(path, "*_test2015_questions.json", "submission_all_*", "*questions*.json")
    ids = question_ids(questions, kind)
    if (first := next(ids, None)) is None:
        raise InputError(f"{questions}: holds no {kind.upper()} questions")
    return chain([first], ids)
