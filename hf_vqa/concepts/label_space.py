"""Named groups of rival answers, and the file in which people read and edit them."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.outputs import OutputFile
from hf_vqa.files.sources import open_text
from hf_vqa.text.normalisation import canonical_answer

YES_NO_GROUP = "yes/no"


@dataclass
class LabelSpace:
    """DAG's eq. 3: each group is one perspective, such as colour, and its concepts are the rival answers.

    A concept may be in several groups ("orange"); its commonest sense comes first. To change a space, make a new one.
    """

    groups: dict[str, list[str]]
    concepts: list[str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        _check(self.groups, "label space")
        self.groups = {name: list(dict.fromkeys(concepts)) for name, concepts in self.groups.items()}
        self._groups_of: dict[str, list[str]] = {}
        for name, concepts in self.groups.items():
            for concept in concepts:
                self._groups_of.setdefault(concept, []).append(name)
        self.concepts = list(self._groups_of)

    def __contains__(self, concept: object) -> bool:
        return concept in self._groups_of

    def groups_of(self, concept: str) -> list[str]:
        """The groups that hold `concept`, in order; none for an unknown one."""
        return list(self._groups_of.get(concept, ()))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Reads `{group: [concepts]}`. Concepts take their canonical form, so "Red" is "red"."""
        groups = read_typed_json(path)
        if not isinstance(groups, dict):
            raise InputError(f'{path}: must be an object of groups, such as {{"color": ["red", "blue"]}}')
        for concepts in groups.values():
            if isinstance(concepts, list):
                concepts[:] = [canonical_answer(item) if isinstance(item, str) else item for item in concepts]
        _check(groups, path)
        return cls(groups)

    def to_json(self) -> str:
        """One group a line."""
        lines = (f"  {_quote(name)}: {_quote(concepts)}" for name, concepts in self.groups.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Replaces a file that someone else wrote or edited only with `overwrite`."""
        advice = "Move it or save elsewhere. To replace it, `cluster` takes --overwrite, and `save` overwrite=True."
        with OutputFile(Path(path), "groups", overwrite, advice=advice).writing() as partial:
            partial.write_text(self.to_json(), encoding="utf-8")


def read_typed_json(path: str | Path) -> Any:
    """JSON as a person typed it: numbers stay text (`1.0` is not `1`), and a repeated key is refused, not lost."""

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        problems = Problems(path)
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                problems.add(f"{_quote(key)} is given {count} times; merge them or rename one")
        problems.raise_if_any()
        return dict(pairs)

    try:
        with open_text(Path(path)) as text:
            return json.load(text, object_pairs_hook=refuse_repeats, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos :].partition("\n")[0].strip()
        raise InputError(
            f"{path}: line {error.lineno}, column {error.colno}: not valid JSON at "
            f"{repr(rest[:30]) if rest else 'the end of the text'} ({error.msg}). "
            "JSON takes straight double quotes, commas between items but not after the last, and no comments"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path}: is nested too deeply") from error


def _quote(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=repr)


def _check(groups: dict[str, Any], source: object) -> None:
    problems = Problems(source)
    if not groups:
        problems.add("has no groups")
    for name, concepts in groups.items():
        for fault in _faults(name, concepts):
            problems.add(f"group {_quote(name)} {fault}")
    problems.raise_if_any()


def _faults(name: str, concepts: Any) -> Iterator[str]:
    if not name.strip():
        yield "needs a name"
    if not isinstance(concepts, list | tuple):
        yield 'must be a list of concepts, such as ["red", "blue"]'
    elif not concepts:
        yield "is empty; add a concept or delete the group"
    elif wrong := [(at, item) for at, item in enumerate(concepts, 1) if not (isinstance(item, str) and item.strip())]:
        for at, item in wrong:
            yield f"has {_quote(item):.40} as item {at}; a concept is non-empty text in double quotes"
    elif name == YES_NO_GROUP and set(concepts) != {"yes", "no"}:
        yield 'has its own recognizer, and must hold exactly "yes" and "no"'
