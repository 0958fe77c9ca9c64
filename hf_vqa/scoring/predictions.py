"""Reads predictions from an official results file, the JSON Lines of `hf-vqa predict`, or any table."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType, field

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.sources import Source, open_binary
from hf_vqa.files.tables import read_table
from hf_vqa.scoring.ids import check_ids

ANSWER_COLUMNS = ("prediction", "answer", "text", "prompt")  # those that `predicted_answer` looks at


class _Item(Struct, gc=False):
    question_id: int | str | None = None
    gqa_question_id: int | str | None = field(default=None, name="questionId")
    answer: int | str | UnsetType | None = UNSET
    prediction: int | str | UnsetType | None = UNSET
    text: Raw = Raw()


def predicted_answer(cells: Mapping[str, Any]) -> Any:
    """The cell that holds a model's answer, or None. A table that also holds the true one calls that `answer`.

    LLaVA writes its answer under `text`, beside the `prompt`.
    """
    order = ("prediction", "text", "answer") if "prompt" in cells else ("prediction", "answer", "text")
    return next((cells[column] for column in order if column in cells), None)


def read_predictions(source: Source, expected: Set[str], *, allow_extra: bool = False) -> dict[str, str]:
    """Question id to answer, checked to cover `expected` with no repeats. A null answer is the empty one."""
    pairs = _json_pairs(source) or list(_table_pairs(source, expected))
    if not pairs:
        raise InputError(f"{source}: holds no predictions")
    check_ids(source, [key for key, _ in pairs], expected, allow_extra=allow_extra)
    return dict(pairs)


def _json_pairs(source: Source) -> list[tuple[str, str]] | None:
    """The quick way for well-formed JSON, which also keeps outer spaces. None leaves the file to `read_table`."""
    with open_binary(source) as stream:
        content = stream.read().removeprefix(b"\xef\xbb\xbf")
        try:
            if content.lstrip().startswith(b"["):
                items = msgspec.json.decode(content, type=list[_Item])
            else:
                items = msgspec.json.Decoder(_Item).decode_lines(content)
        except (msgspec.DecodeError, RecursionError):
            return None
    pairs = []
    for item in items:
        key = item.gqa_question_id if item.question_id is None else item.question_id
        answer = item.answer if item.prediction is UNSET else item.prediction
        if key is None or answer is UNSET or item.text:
            return None
        pairs.append((str(key), "" if answer is None else str(answer)))
    return pairs


def _table_pairs(source: Source, expected: Set[str]) -> Iterator[tuple[str, str]]:
    problems = Problems(source)
    for number, row in read_table(source, ["question_id"], ANSWER_COLUMNS, problems=problems):
        key, answer = row["question_id"], predicted_answer(row)
        if not key or not isinstance(key, str):
            problems.add(f"row {number}: has no question id")
        elif answer is None:
            raise InputError(f"{source}: row {number} has no column named 'answer' or 'prediction', or LLaVA's 'text'")
        elif not isinstance(answer, str):
            problems.add(f"row {number}: has several values where one answer is needed")
        else:
            yield key if key in expected else key.removesuffix(".0"), answer  # pandas writes 12 as 12.0
    problems.raise_if_any()
