"""Checks that predictions answer the expected questions, each once, and names the cause where they do not."""

from collections.abc import Iterable, Set
from itertools import islice

from hf_vqa.errors import InputError

_SHOWN_IDS = 5


def describe_ids(ids: Iterable[object], count: int) -> str:
    """As in `7 (1, 2, 3, 4, 5, ...)`."""
    shown = ", ".join(str(key)[:40] or "an empty id" for key in islice(ids, _SHOWN_IDS))
    return f"{count:,} ({shown}{', ...' if count > _SHOWN_IDS else ''})"


class IdCheck:
    """Takes ids as they stream by, then reports every fault at once. With no `expected`, any id may come once.

    >>> check = IdCheck(["1"])
    >>> check.add("1")
    >>> check.raise_if_faulty("results.json")
    """

    def __init__(self, expected: Iterable[str] | None = None, *, allow_extra: bool = False) -> None:
        self._seen = {} if expected is None else dict.fromkeys(expected, False)
        self._allow_extra = allow_extra or expected is None
        self._extra: dict[str, None] = {}
        self._repeated: dict[str, None] = {}
        self._faults: dict[str, list[object]] = {}

    def add(self, key: str) -> None:
        seen = self._seen.get(key)
        if seen or key in self._extra:
            self._repeated[key] = None
        elif seen is None:
            self._extra[key] = None
        else:
            self._seen[key] = True

    def flag(self, fault: str, key: object) -> None:
        """Notes a further kind of fault, to be reported with the others."""
        self._faults.setdefault(fault, []).append(key)

    def raise_if_faulty(self, source: object) -> None:
        missing = [key for key, seen in self._seen.items() if not seen]
        extra = self._extra if missing or not self._allow_extra else {}
        faults = {"missing ids": missing, "extra ids": extra, "repeated ids": self._repeated, **self._faults}
        if not (lines := [f"  {fault}: {describe_ids(ids, len(ids))}" for fault, ids in faults.items() if ids]):
            return
        if any(key.startswith("0") and key.lstrip("0") in extra for key in missing):
            lines.append("Some ids have lost their leading zeros. Keep ids as text, in a spreadsheet too.")
        elif extra and len(missing) == len(self._seen):
            lines.append("No id matches, so these predictions are for a different split or dataset.")
        elif missing:
            lines.append(f"All {len(self._seen):,} questions need a prediction.")
        elif extra:
            lines.append("Extra ids belong to a different or larger split than the one given.")
        raise InputError("\n".join([f"{source}: its question ids are not as they should be", *lines]))


def check_ids(source: object, ids: list[str], expected: Set[str] | None = None, *, allow_extra: bool = False) -> None:
    """Raises an `InputError` if any id is missing, extra or repeated."""
    distinct = set(ids)
    # Set operations settle the usual case at a small part of the cost of the full report.
    covered = expected is None or (expected <= distinct if allow_extra else expected == distinct)
    if covered and len(distinct) == len(ids):
        return
    check = IdCheck(expected, allow_extra=allow_extra)
    for key in ids:
        check.add(key)
    check.raise_if_faulty(source)
