"""Query layouts (section III-D of the paper): typed trees of elementary queries, with a parser and a printer."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn

from hf_vqa.errors import InputError
from hf_vqa.limits import MAX_LAYOUT_DEPTH

Kind = Literal["ab", "ar", "rb"]  # the two parts of a triplet (a, r, b) that a query is given
Source = Literal["I", "K"]  # the image, or the knowledge base
KINDS: tuple[Kind, ...] = ("ab", "ar", "rb")
SOURCES: tuple[Source, ...] = ("I", "K")
SYMBOLS = {f"Q_{kind}_{source}": (kind, source) for kind in KINDS for source in SOURCES}
ASKED_PART: dict[Kind, int] = {"rb": 0, "ab": 1, "ar": 2}  # where in the triplet the answer is

_quoted = json.JSONEncoder(ensure_ascii=False).encode
_BARE = re.compile(r'[^\s()"]+')
_TOKEN = re.compile(rf'[()]|"(?:[^"\\]|\\.)*+"|{_BARE.pattern}|"', re.DOTALL)


@dataclass(frozen=True, slots=True)
class Query:
    """One elementary query. Each argument is an entry's text, or a query that yields the right sort of entry.

    A tree of them is a layout, as in section III-D of the KM-net paper (Cao et al. 2019).

    >>> print(Query("ar", "K", Query("rb", "I", "on", "desk"), "UsedFor"))
    (Q_ar_K (Q_rb_I on desk) UsedFor)
    """

    kind: Kind
    source: Source
    left: "Query | str"
    right: "Query | str"

    def __post_init__(self) -> None:
        if self.symbol not in SYMBOLS:
            raise InputError(f"{self.symbol} is not a query; the queries are {', '.join(SYMBOLS)}")
        for part, argument in zip(self.kind, (self.left, self.right), strict=True):
            if not isinstance(argument, Query):
                continue
            if argument.asks_relation != (part == "r"):
                needed = "a relation" if part == "r" else "an entity"
                raise InputError(f"{self.symbol} needs {needed} where it has {argument.symbol}")
            if argument.depth >= MAX_LAYOUT_DEPTH:
                raise InputError(f"a layout may be at most {MAX_LAYOUT_DEPTH} queries deep")

    @property
    def symbol(self) -> str:
        return f"Q_{self.kind}_{self.source}"

    @property
    def asks_relation(self) -> bool:
        return self.kind == "ab"

    @property
    def subqueries(self) -> list["Query"]:
        return [argument for argument in (self.left, self.right) if isinstance(argument, Query)]

    @property
    def depth(self) -> int:
        return 1 + max((subquery.depth for subquery in self.subqueries), default=0)

    @property
    def uses_knowledge(self) -> bool:
        return any(step.source == "K" for step in self.steps())

    def steps(self) -> Iterator["Query"]:
        """Every query in the tree, innermost first and this one last."""
        for subquery in self.subqueries:
            yield from subquery.steps()
        yield self

    def __str__(self) -> str:
        return f"({self.symbol} {_printed(self.left)} {_printed(self.right)})"


def _printed(argument: Query | str) -> str:
    if isinstance(argument, Query) or _BARE.fullmatch(argument):
        return str(argument)
    return _quoted(argument)


def parse_layout(text: str) -> Query:
    """Reads `(Q_ar_K (Q_rb_I on "dining table") UsedFor)`. An entry of more than one word is a JSON string."""
    tokens = (match.group() for match in _TOKEN.finditer(text))

    def refuse(cause: str) -> NoReturn:
        raise InputError(f"cannot read the layout {text[:200]!r}: {cause}")

    def read_argument(depth: int) -> Query | str:
        token = next(tokens, ")")
        if token == "(":
            return read_query(depth + 1)
        if token == ")":
            refuse("a query needs two arguments")
        try:
            return json.loads(token) if token.startswith('"') else token
        except json.JSONDecodeError:
            refuse("a quoted entry is not a complete JSON string")

    def read_query(depth: int) -> Query:
        if depth > MAX_LAYOUT_DEPTH:
            refuse(f"a layout may be at most {MAX_LAYOUT_DEPTH} queries deep")
        symbol = next(tokens, "")
        if symbol not in SYMBOLS:
            refuse(f"after '(' comes one of {', '.join(SYMBOLS)}")
        left, right = read_argument(depth), read_argument(depth)
        if next(tokens, "") != ")":
            refuse("')' must follow a query's two arguments; put an entry of several words in double quotes")
        return Query(*SYMBOLS[symbol], left, right)

    if next(tokens, "") != "(":
        refuse("it must start with '('")
    layout = read_query(1)
    if next(tokens, None) is not None:
        refuse("text follows the last ')'")
    return layout


def query_for(triplet: Sequence[Query | str], asked: int, source: Source) -> Query:
    """The query whose answer is `triplet[asked]`, and whose arguments are the other two parts."""
    left, right = (part for place, part in enumerate(triplet) if place != asked)
    return Query(("rb", "ab", "ar")[asked], source, left, right)


def _plan(qtype: int, reason: Sequence[Sequence[str]]) -> list[tuple[int, int, int | None]]:
    """Table II. Per step: its triplet, the part asked for, and the part that the step before supplies."""
    if qtype not in range(7) or len(reason) != (1 if qtype < 3 else 2):
        raise InputError(
            f"question types 0 to 2 take one triplet and types 3 to 6 take two; found type {qtype} with {len(reason)}"
        )
    if qtype < 3:
        return [(0, (1, 2, 0)[qtype], None)]
    # The triplets usually meet as (A, R1, B), (B, R2, C). In "what is the thing on the desk used for?" B starts both.
    joints = [(2, 0), (0, 0), (2, 2), (0, 2)]
    joint = next((ends for ends in joints if reason[0][ends[0]] == reason[1][ends[1]]), joints[0])
    inner, outer = (0, 1) if qtype in (3, 5) else (1, 0)
    return [(inner, joint[inner], None), (outer, 1 if qtype in (3, 4) else 2 - joint[outer], joint[outer])]


def derive_layout(qtype: int, reason: Sequence[Sequence[str]], from_knowledge: Sequence[bool]) -> Query:
    """The layout of a question, from its type, its supporting triplets, and which of them are knowledge facts."""
    steps: list[Query] = []
    for index, asked, supplied in _plan(qtype, reason):
        triplet = [steps[-1] if place == supplied else part for place, part in enumerate(reason[index])]
        steps.append(query_for(triplet, asked, "K" if from_knowledge[index] else "I"))
    return steps[-1]


def derive_step_answers(qtype: int, reason: Sequence[Sequence[str]]) -> list[str]:
    """The answer of each query in `derive_layout`'s result, innermost first."""
    return [reason[index][asked] for index, asked, _ in _plan(qtype, reason)]
