"""Streams scene graphs from GQA's files and from every version of Visual Genome's."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.sources import Source, ZipMember, find_files, json_is_list, json_items, json_pairs, plain_name

logger = logging.getLogger(__name__)

Box = tuple[float, float, float, float]  # x1, y1, x2, y2, as fractions of the photo's width and height
_Record = dict[str, Any]
_VISUAL_GENOME_PARTS = ("objects", "relationships", "attributes")
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError)  # what a record of the wrong shape raises


class SceneObject(NamedTuple):
    """A node of a scene graph, such as `SceneObject("cup", (0.1, 0.2, 0.3, 0.5), ("red",))`."""

    name: str
    box: Box | None  # None where the file gives no box, or no size for the photo
    attributes: tuple[str, ...] = ()
    object_id: str = ""


class Relation(NamedTuple):
    """An edge of a scene graph. `Relation(0, "on", 1)` says that its first object is on its second."""

    subject: int  # an index into the graph's objects
    name: str
    object: int


class SceneGraph(NamedTuple):
    """A photo's objects and their relations, as in Visual Genome (Krishna et al. 2017) and GQA.

    >>> things = SceneObject("cup", None), SceneObject("desk", None)
    >>> graph = SceneGraph("1", 640, 480, things, (Relation(0, "on", 1),))
    >>> [(things[a].name, name, things[b].name) for a, name, b in graph.relations]
    [('cup', 'on', 'desk')]
    """

    image_id: str
    width: int  # 0 where unknown
    height: int
    objects: tuple[SceneObject, ...]
    relations: tuple[Relation, ...]


def find_scene_graph_files(path: Source) -> list[Source]:
    """The files to read, given one of them, a folder or a zip. One of Visual Genome's files stands for the others."""
    if isinstance(path, ZipMember) or not (Path(path).is_dir() or plain_name(path).endswith(".zip")):
        return [path]
    for pattern in ("*scenegraphs*.json", "*scene_graphs*.json", *(f"{part}.json" for part in _VISUAL_GENOME_PARTS)):
        if found := find_files(path, pattern):
            return list(found)
    raise InputError(f"{path}: holds no *_sceneGraphs.json, scene_graphs.json, objects.json or relationships.json")


def read_scene_graphs(path: Source, dropped: Counter[str] | None = None) -> Iterator[SceneGraph]:
    """Streams the graphs in a file, folder or zip. What the format's known flaws cost is counted in `dropped`."""
    for source in find_scene_graph_files(path):
        lost: Counter[str] = Counter()
        problems = Problems(source)
        is_visual_genome = json_is_list(source)
        for image_id, record in _visual_genome_records(source) if is_visual_genome else json_pairs(source):
            try:
                graph = (_visual_genome_graph if is_visual_genome else _gqa_graph)(image_id, record, lost)
            except _MALFORMED as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else "a field has the wrong type or size"
                problems.add(f"image {image_id}: is not a scene graph in GQA's or Visual Genome's format ({cause})")
            else:
                yield graph
        problems.raise_if_any()
        if lost:
            logger.info("%s: left out %s", source, ", ".join(f"{count:,} {what}" for what, count in lost.items()))
        if dropped is not None:
            dropped.update(lost)


def _clean(text: str) -> str:
    return " ".join(text.lower().split())


def _box(record: _Record, width: int, height: int) -> Box | None:
    if width <= 0 or height <= 0 or "x" not in record:
        return None
    x, y = float(record["x"]), float(record["y"])
    corners = x / width, y / height, (x + float(record["w"])) / width, (y + float(record["h"])) / height
    x1, y1, x2, y2 = (min(1.0, max(0.0, corner)) for corner in corners)
    return x1, y1, x2, y2


def _names(record: _Record) -> list[str]:
    names = record.get("names") or record.get("object_names") or [record.get("name") or ""]
    return [_clean(name) for name in ([names] if isinstance(names, str) else names)]


def _name(record: _Record) -> str:
    """The synset's word where there is one, so that `bike` and `bicycle` are one name (section III-A)."""
    if synsets := record.get("synsets"):
        return _clean(synsets[0].rsplit(".", 2)[0].replace("_", " "))
    return _names(record)[0]


def _graph(
    image_id: str,
    image: _Record,
    objects: Iterable[tuple[str, _Record]],
    edges: Iterable[tuple[str, str, str]],
    dropped: Counter[str],
) -> SceneGraph:
    """Objects with one id are one object, as are those that Visual Genome 1.4 merged. The first names and boxes it."""
    width, height = int(image.get("width") or 0), int(image.get("height") or 0)
    if max(abs(width), abs(height)) >= 2**31:
        raise ValueError("no photo is that large")
    things: list[SceneObject] = []
    places: dict[str, int] = {}
    for object_id, record in objects:
        if object_id not in places:
            if not (name := _name(record)):
                dropped["objects with no name"] += 1
                continue
            for alias in (object_id, *map(str, record.get("merged_object_ids") or ())):
                places.setdefault(alias, len(things))
            things.append(SceneObject(name, _box(record, width, height), (), object_id))
        if attributes := record.get("attributes"):
            thing = things[places[object_id]]
            merged = dict.fromkeys(filter(None, [*thing.attributes, *map(_clean, attributes)]))
            things[places[object_id]] = thing._replace(attributes=tuple(merged))
    relations: dict[Relation, None] = {}
    for subject, predicate, object_ in edges:
        if subject not in places or object_ not in places:
            dropped["relations to objects that are not listed"] += 1
        elif name := _clean(predicate):
            relations[Relation(places[subject], name, places[object_])] = None
        else:
            dropped["relations with no name"] += 1
    return SceneGraph(image_id, width, height, tuple(things), tuple(relations))


def _gqa_graph(image_id: str, record: _Record, dropped: Counter[str]) -> SceneGraph:
    objects = (record["objects"] or {}).items()
    edges = []
    for object_id, thing in objects:
        outgoing = thing.get("relations") or ()
        # GQA's web page shows relations keyed by id, and its files list them.
        for edge in outgoing.values() if isinstance(outgoing, dict) else outgoing:
            edges.append((object_id, edge["name"], str(edge["object"])))
    return _graph(image_id, record, objects, edges, dropped)


def _id(record: _Record, key: str) -> str:
    """Version 1.0 calls every id `id`."""
    return str(record["id"] if key not in record and "id" in record else record[key])


def _object_id(record: _Record, known: dict[tuple, str]) -> str:
    """Version 1.0 gives each mention of an object an id of its own, so there the box and a name identify it."""
    if "object_id" in record or "x" not in record:
        return _id(record, "object_id")
    keys = [(name, *(record[side] for side in "xywh")) for name in _names(record)]
    own = f"attribute {record['id']}" if "object_names" in record else str(record["id"])  # their numbers overlap
    object_id = next((known[key] for key in keys if key in known), own)
    known.update(dict.fromkeys(keys, object_id))
    return object_id


def _visual_genome_graph(image_id: str, record: _Record, dropped: Counter[str]) -> SceneGraph:
    if not record.keys() & _VISUAL_GENOME_PARTS:
        raise KeyError("objects")
    # The official driver nests each object that has attributes under "attribute".
    objects = [*record.get("objects", ()), *(item.get("attribute", item) for item in record.get("attributes", ()))]
    known: dict[tuple, str] = {}
    mentions = [(_object_id(thing, known), thing) for thing in objects]
    edges = []
    for edge in record.get("relationships", ()):
        things = [edge["subject"], edge["object"]] if "subject" in edge else []
        ends = [(_object_id(thing, known), thing) for thing in things]
        mentions += ends
        subject, object_ = [object_id for object_id, _ in ends] or (edge["subject_id"], edge["object_id"])
        edges.append((str(subject), edge["predicate"], str(object_)))
    return _graph(image_id, record, mentions, edges, dropped)


def _entries(source: Source) -> Iterator[tuple[str, _Record]]:
    for number, entry in enumerate(json_items(source), 1):
        if not isinstance(entry, dict) or not entry.keys() & {"image_id", "id"}:
            raise InputError(f"{source}: entry {number} has no image_id, so this is not a Visual Genome file")
        yield _id(entry, "image_id"), entry


def _sibling(source: Source, stem: str) -> Source | None:
    """Visual Genome's file `stem`.json, in the same zip or folder as `source`, packed or not."""
    home = source.archive if isinstance(source, ZipMember) else Path(source)
    for place in (home, *sorted(home.parent.glob(f"{stem}*"))):
        if not place.is_dir() and (found := find_files(place, f"{stem}.json")):
            return found[0]
    return None


def _visual_genome_records(source: Source) -> Iterator[tuple[str, _Record]]:
    """Joins each image's entries across the files. They list images in one order, so few entries ever wait."""
    name = plain_name(source).removesuffix(".json")
    stems = ["image_data"]
    if name in _VISUAL_GENOME_PARTS or name == "scene_graphs":
        stems += ["attributes"] if name == "scene_graphs" else [part for part in _VISUAL_GENOME_PARTS if part != name]
    others: list[tuple[Iterator[tuple[str, _Record]], dict[str, _Record]]] = [
        (_entries(sibling), {}) for stem in stems if (sibling := _sibling(source, stem))
    ]
    for image_id, record in _entries(source):
        for entries, waiting in others:
            while image_id not in waiting and (entry := next(entries, None)):
                waiting[entry[0]] = entry[1]
            record = waiting.pop(image_id, {}) | record
        yield image_id, record
