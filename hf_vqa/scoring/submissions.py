"""Writes and checks the files that the EvalAI servers of VQA and GQA take."""

import json
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from hf_vqa.errors import InputError
from hf_vqa.files.sources import Source, json_is_list, json_items
from hf_vqa.files.writing import atomic_file
from hf_vqa.scoring.ids import IdCheck

logger = logging.getLogger(__name__)


class _Format(NamedTuple):
    id_key: str
    answer_key: str
    id_type: type
    id_description: str
    coverage: str


FORMATS = {
    "vqa": _Format("question_id", "answer", int, "integers", "the 447,793 questions of test2015"),
    "gqa": _Format("questionId", "prediction", str, "strings", "the questions of submission_all_questions.json"),
}
_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")


def _format(kind: str) -> _Format:
    if kind not in FORMATS:
        raise InputError(f"there is no submission format named {kind!r}. Choose from {', '.join(FORMATS)}.")
    return FORMATS[kind]


def _check_item(check: IdCheck, form: _Format, question_id: Any, answer: Any) -> None:
    check.add(str(question_id))
    if type(question_id) is not form.id_type:
        check.flag(f"mistyped ids, which must be {form.id_description}", repr(question_id))
    if not isinstance(answer, str):
        check.flag(f"ids whose {form.answer_key!r} is absent or not text", question_id)


def _typed(form: _Format, question_id: str | int) -> str | int:
    return int(question_id) if form.id_type is int and _INTEGER.fullmatch(str(question_id)) else question_id


def check_ids(name: object, kind: str, ids: Iterable[str], expected_ids: Iterable[str | int] | None) -> None:
    """Raises what `write_submission` would, before there are any answers."""
    form = _format(kind)
    check = IdCheck(None if expected_ids is None else map(str, expected_ids))
    for question_id in ids:
        _check_item(check, form, _typed(form, question_id), "")
    check.raise_if_faulty(name)


def write_submission(
    path: str | Path,
    kind: str,
    pairs: Iterable[tuple[str | int, str | None]],
    expected_ids: Iterable[str | int] | None = None,
) -> int:
    """Streams (question id, answer) pairs to a `vqa` or `gqa` submission, and returns their number.

    VQA's ids may come as text, and no answer is written as "". If any id is missing, extra, repeated or mistyped,
    an `InputError` lists them and nothing is written.
    """
    form = _format(kind)
    check = IdCheck(None if expected_ids is None else map(str, expected_ids))
    count = 0
    with atomic_file(path) as partial, partial.open("w", encoding="ascii") as output:
        output.write("[")
        for count, (question_id, answer) in enumerate(pairs, 1):
            item = {form.id_key: _typed(form, question_id), form.answer_key: "" if answer is None else answer}
            _check_item(check, form, *item.values())
            output.write((",\n" if count > 1 else "\n") + json.dumps(item))  # ASCII, so any reader decodes it
        output.write("\n]\n")
        check.raise_if_faulty(path)
        if not count:
            raise InputError(f"{path}: there are no predictions to submit")
    logger.info(
        "Wrote %s answers to %s. In every phase the server wants exactly %s.", f"{count:,}", path, form.coverage
    )
    return count


def check_submission(source: Source, kind: str, expected_ids: Iterable[str | int]) -> int:
    """Streams through a submission and returns its size, or raises an `InputError` that lists every fault."""
    form = _format(kind)
    shape = f"a {kind.upper()} submission is one JSON list of objects with {form.id_key!r} and {form.answer_key!r}"
    if not json_is_list(source):
        raise InputError(f"{source}: is not a list, and {shape}")
    check = IdCheck(map(str, expected_ids))
    count = 0
    for count, item in enumerate(json_items(source), 1):
        if isinstance(item, dict) and form.id_key in item:
            _check_item(check, form, item[form.id_key], item.get(form.answer_key))
        else:
            check.flag(f"items with no id ({shape})", f"item {count}")
    check.raise_if_faulty(source)
    return count
