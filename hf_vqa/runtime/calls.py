"""Checking what a call gives, and scaling what it returns."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from hf_vqa.errors import InputError
from hf_vqa.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS


def checked_question(question: Any, what: str = "question") -> str:
    if not isinstance(question, str):
        raise InputError(f"a {what} must be text, not {type(question).__name__}")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise InputError(f"the {what} has {len(question):,} characters, and the limit is {MAX_QUESTION_CHARACTERS:,}")
    if not question.strip():
        raise InputError(f"the {what} is empty")
    return question.encode(errors="replace").decode()  # tokenizers refuse lone surrogates


def checked_choices(choices: Any) -> list[str] | None:
    """Numbers count as their text. No choices, or an empty list, leave the answer open."""
    if choices is None:
        return None
    if isinstance(choices, str | Mapping) or not isinstance(choices, Iterable):
        raise InputError('choices must be a list, such as ["indoors", "outdoors"]')
    texts = [str(choice) if isinstance(choice, Real) else choice for choice in choices]
    if len(texts) > MAX_CHOICES:
        raise InputError(f"there are {len(texts):,} choices, and the limit is {MAX_CHOICES:,}")
    return [checked_question(text, "choice") for text in texts] or None


def checked_count(name: str, value: Any) -> int:
    if not isinstance(value, int) or value < 1:
        raise InputError(f"{name} must be a whole number, at least 1")
    return value


def check_ranking(top_k: Any, threshold: Any) -> None:
    checked_count("top_k", top_k)
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise InputError("threshold must be between 0 and 1")


def in_pixels(value: Any, size: tuple[int, int]) -> Any:
    """Scales every "box" and "boxes", however deep in the evidence."""

    def scaled(box: list[float] | None) -> list[int] | None:
        return [round(edge * side) for edge, side in zip(box, size * 2, strict=True)] if box else None

    if isinstance(value, list):
        return [in_pixels(item, size) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: scaled(item) if name == "box" else [*map(scaled, item)] if name == "boxes" else in_pixels(item, size)
        for name, item in value.items()
    }
