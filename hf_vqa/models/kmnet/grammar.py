"""The layouts of Table II: one query, or one that feeds another. The estimator picks a shape and fills its slots."""

from typing import NamedTuple

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.layouts import KINDS, SOURCES, Kind, Query, Source


class Node(NamedTuple):
    """A query without its entries."""

    kind: Kind
    source: Source
    fed: str | None = None  # the part, "a" or "b", that the query before supplies

    @property
    def open_ends(self) -> list[str]:
        """The entities that the question must name."""
        return [part for part in self.kind if part not in ("r", self.fed)]

    def query(self, parts: dict[str, str], before: Query | None) -> Query:
        left, right = (before if before and part == self.fed else parts[part] for part in self.kind)
        return Query(self.kind, self.source, left, right)


Shape = tuple[Node, ...]  # innermost first

FIRST_NODES = [Node(kind, source) for kind in KINDS for source in SOURCES]
SECOND_NODES = [node._replace(fed=part) for node in FIRST_NODES for part in node.open_ends]
SHAPES: list[Shape] = [(node,) for node in FIRST_NODES]
SHAPES += [(first, second) for first in FIRST_NODES if first.kind != "ab" for second in SECOND_NODES]
SHAPE_IDS = {shape: at for at, shape in enumerate(SHAPES)}
SLOTS = 2  # no shape names more entities than this, or more relations


def uses_knowledge(shape: Shape) -> bool:
    return any(node.source == "K" for node in shape)


def unchain(layout: Query) -> list[tuple[Node, dict[str, str]]] | None:
    """Each query with its given parts, innermost first. None unless each query feeds one entity of the next."""
    chain = []
    for query in layout.steps():
        arguments = dict(zip(query.kind, (query.left, query.right), strict=True))
        parts = {part: entry for part, entry in arguments.items() if isinstance(entry, str)}
        if not parts or ("r" in arguments and "r" not in parts):
            return None
        chain.append((Node(query.kind, query.source, min(arguments.keys() - parts.keys(), default=None)), parts))
    return chain


def entry_keys(layout: Query) -> list[tuple[Node, list[str]]]:
    """Equal for layouts that differ only in wording."""
    return [
        (node, [(relation_key if part == "r" else entity_key)(entry) for part, entry in parts.items()])
        for node, parts in unchain(layout) or ()
    ]
