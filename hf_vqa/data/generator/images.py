"""Gathers the images of a benchmark: their scene graphs, splits and photos."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from hf_vqa.data.generator.spool import Spool
from hf_vqa.data.splits import splits_of_files
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.pictures import PHOTO_ENDINGS
from hf_vqa.files.sources import Source
from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.knowledge.scene_graphs import Relation, SceneGraph, find_scene_graph_files, read_scene_graphs

logger = logging.getLogger(__name__)

SPLIT_SHARES = {"train": 0.6, "validation": 0.2, "test": 0.2}


class Images:
    """Scene graphs from several files, with one wording for each name and relation, so that answers have one too."""

    def __init__(self, paths: Sequence[str | Path], graphs: Spool[SceneGraph], random: Random) -> None:
        self._graphs = graphs
        self.dropped: Counter[str] = Counter()
        self.splits: dict[str, str] = {}  # by image id, in the order of the graphs
        self.with_relations = 0
        names: set[str] = set()
        relations: Counter[str] = Counter()
        first_seen: dict[str, tuple[Source, int]] = {}
        problems = Problems("scene graphs")
        sources = [source for path in paths for source in find_scene_graph_files(path)]
        named = splits_of_files(sources, otherwise="divided at random")
        for source in sources:
            split = named[source] or ""
            for graph in read_scene_graphs(source, self.dropped):
                contents = hash((graph, split))
                if graph.image_id not in first_seen:
                    first_seen[graph.image_id], self.splits[graph.image_id] = (source, contents), split
                    names.update(thing.name for thing in graph.objects)
                    relations.update(relation.name for relation in graph.relations)
                    self.with_relations += bool(graph.relations)
                    graphs.append(graph)
                elif first_seen[graph.image_id][1] == contents:
                    self.dropped["graphs given twice"] += 1
                else:
                    problems.add(f"image {graph.image_id} is in both {first_seen[graph.image_id][0]} and {source}")
        problems.raise_if_any("Each image needs one scene graph and one split.")
        self._assign_splits(random)
        # The shortest name is the most general: "table" is right for a "dining table", but not the reverse.
        self._names = {entity_key(name): name for name in sorted(names, key=lambda it: (len(it), it), reverse=True)}
        self._relations = {relation_key(name): name for name, _ in reversed(relations.most_common())}

    def _assign_splits(self, random: Random) -> None:
        unassigned = sorted(image_id for image_id, split in self.splits.items() if not split)
        random.shuffle(unassigned)
        start, share_so_far = 0, 0.0
        for split, share in SPLIT_SHARES.items():
            share_so_far += share
            end = round(share_so_far * len(unassigned))
            self.splits |= dict.fromkeys(unassigned[start:end], split)
            start = end

    def graph(self, place: int) -> SceneGraph:
        graph = self._graphs[place]
        objects = tuple(
            thing if (name := self._names[entity_key(thing.name)]) == thing.name else thing._replace(name=name)
            for thing in graph.objects
        )
        relations = tuple(Relation(a, self._relations[relation_key(name)], b) for a, name, b in graph.relations)
        return graph._replace(objects=objects, relations=relations)

    def __iter__(self) -> Iterator[SceneGraph]:
        return map(self.graph, range(len(self.splits)))


def find_photos(folders: Sequence[str | Path], image_ids: Sequence[str]) -> tuple[Path | None, dict[str, str]]:
    """The folders' common parent, and under it the path of each photo whose name or stem is an image id."""
    if not folders:
        return None, {}
    resolved = [Path(folder).resolve() for folder in folders]
    root = Path(os.path.commonpath(resolved))
    candidates: dict[str, set[str]] = defaultdict(set)
    for folder in resolved:
        if not folder.is_dir():
            raise InputError(f"{folder}: is not a folder of photos")
        for parent, _, names in os.walk(folder):
            from_root, from_folder = (Path(parent).relative_to(base).parts for base in (root, folder))
            for name in names:
                stem, dot, suffix = name.rpartition(".")
                if (dot + suffix).lower() in PHOTO_ENDINGS:
                    for image_id in {stem, name, "/".join([*from_folder, stem]), "/".join([*from_folder, name])}:
                        candidates[image_id].add("/".join([*from_root, name]))
    found = {image_id: sorted(candidates[image_id]) for image_id in image_ids if image_id in candidates}
    problems = Problems(root)
    for image_id, paths in found.items():
        if len(paths) > 1:
            problems.add(f"image {image_id} could be {' or '.join(paths)}")
    problems.raise_if_any("Name only the folders that hold these graphs' photos.")
    if image_ids and not found:
        raise InputError(f"{root}: holds no photo named for an image id, such as {image_ids[0]}.jpg")
    if len(found) < len(image_ids):
        logger.warning(
            "%d of %d graphs have no photo, so their questions have no image.",
            len(image_ids) - len(found),
            len(image_ids),
        )
    return root, {image_id: paths[0] for image_id, paths in found.items()}
