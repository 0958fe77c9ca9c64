"""What a cell of a question table means: a list of answers, a conversation, or a reviewer's mark."""

import ast
import re
from typing import Any
from unicodedata import normalize

ANSWER_SEPARATORS = ";|\n"  # and no comma, since `red, white` is one answer

_ITEM = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|-?\d+(?:\.\d+)?"""
_TYPED_LIST = re.compile(rf"\[\s*(?:(?>{_ITEM})[\s,]*+)*+\]")  # as JSON, Python or NumPy print one
_SPEAKERS = {"human": "user", "user": "user", "gpt": "assistant", "assistant": "assistant"}
_MARKS = {
    **dict.fromkeys(["x", "y", "yes", "true", "1", "1.0", "ok", "done", "checked", *"✓✔☑☒✅"], True),
    **dict.fromkeys(["n", "no", "false", "0", "0.0", "unchecked", "-", "☐"], False),
}


def mark_in(cell: Any) -> bool | None:
    """Whether a `checked` cell says yes or no. None if it says neither."""
    return _MARKS.get(normalize("NFKC", cell).casefold().removesuffix("\ufe0f")) if isinstance(cell, str) else None


def tidy_question(text: str) -> str:
    """On one line with plain spaces, and without `<image>`, which is LLaVA's place for the photo."""
    return " ".join(text.replace("\0", "").replace("<image>", " ").split())


def listed(cell: Any, separators: str = "") -> list[Any]:
    """The cell's items. Plain text is one item, unless it has one of `separators`: then the first found cuts it."""
    if isinstance(cell, str) and _TYPED_LIST.fullmatch(cell):
        cell = [_unquoted(item) for item in re.findall(_ITEM, cell)]
    elif isinstance(cell, str) and separators:
        if cell.startswith("[") and cell.endswith("]") and any(mark in cell for mark in separators + ","):
            cell, separators = cell[1:-1], separators + ","
        if separator := next((mark for mark in separators if mark in cell), None):
            cell = [item.strip().strip('"“”') for item in cell.split(separator)]
    items = cell if isinstance(cell, list) else [cell]
    references = (item.get("answer", item) if isinstance(item, dict) else item for item in items)  # VQA's own form
    return [reference for reference in references if reference != ""]


def _unquoted(item: str) -> str:
    if item[0] not in "\"'":
        return item
    try:
        text = ast.literal_eval(item.replace("\\/", "/"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16").strip()  # JSON escapes an emoji in two halves
    except (SyntaxError, ValueError):
        return item[1:-1].strip()


def exchanges(cell: Any) -> list[dict[str, Any]]:
    """The questions and answers of a conversation, in LLaVA's form or a chat template's. Empty for another cell."""
    pairs: list[dict[str, Any]] = []
    for turn in cell if isinstance(cell, list) else ():
        if not isinstance(turn, dict):
            return []
        speaker, said = _SPEAKERS.get(str(turn.get("from", turn.get("role")))), turn.get("value", turn.get("content"))
        if isinstance(said, list):
            said = " ".join(str(part.get("text", "")) for part in said if isinstance(part, dict)).strip()
        if speaker == "user":
            pairs.append({"question": said, "answer": ""})
        elif speaker == "assistant" and pairs:
            pairs[-1]["answer"] = said
    return pairs
