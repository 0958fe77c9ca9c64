"""`prepare table`: checks tables of questions, merges them, splits them by photo and writes the dataset."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

import msgspec
from tqdm import tqdm

from hf_vqa.concepts.building import build_label_space
from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.destination import check_destination
from hf_vqa.data.holdout import validation_files
from hf_vqa.data.photo_names import gather_photos, name_photos
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.splits import split_called
from hf_vqa.data.table import QuestionTable
from hf_vqa.data.table_sources import question_tables
from hf_vqa.data.writing import Row, write_dataset
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.columns import Columns
from hf_vqa.knowledge.facts import read_facts
from hf_vqa.knowledge.scene_graphs import SceneGraph, read_scene_graphs

logger = logging.getLogger(__name__)
Purpose = Literal["train", "evaluate", "predict"]


def prepare_tables(
    tables: Sequence[Any],
    out: Path,
    *,
    images: Path | None = None,
    columns: Columns | None = None,
    purpose: Purpose = "train",
    scene_graphs: Sequence[Path] = (),
    facts: Sequence[Path] = (),
    label_space: Path | None = None,
    skip_bad_rows: bool = False,
    overwrite: bool = False,
    credit: str = "",
    copy_photos: bool = False,
) -> PreparedDataset:
    """`tables` and `purpose` are as in `open_dataset`."""
    extras = [*scene_graphs, *facts, label_space, images]
    if missing := [str(path) for path in extras if path and not path.exists()]:
        raise InputError(f"{', '.join(missing)}: no such file or folder")
    sources = [*(table for table in tables if isinstance(table, str | Path)), *extras]
    check_destination(out, overwrite=overwrite, keep=sources)
    base = LabelSpace.load(label_space) if label_space else None

    # Rows wait on disk: their splits and the photos' common folder are known only once all have been read.
    with tempfile.TemporaryFile() as spool, tempfile.TemporaryDirectory() as scratch:
        parts = question_tables(tables, images, columns, Path(scratch))
        given_splits = _spool_rows(parts, spool, skip_bad_rows, labelled=purpose != "predict")
        if holds_photos := any(part.photos.unpacked for part in parts):
            ids, root, location = gather_photos(given_splits, Path(scratch))
        else:
            ids, root, location = name_photos(given_splits, [part.photos.folder for part in parts])
        home = _splits_of_photos(given_splits, ids, "train" if purpose == "train" else "test")
        names = {*home.values(), *(name for splits in given_splits.values() for name in splits if name)}
        held_out = set()
        if "validation" not in names and purpose == "train":
            held_out = validation_files({photo: ids[photo] for photo in home if home[photo] == "train"})
            outcome = f"it is made from {len(held_out):,} of the photos" if held_out else "none can be spared for one"
            logger.info(f"No photos are marked for a validation split, {'so' if held_out else 'and'} {outcome}.")

        def rows_of(name: str) -> Iterator[Row]:
            spool.seek(0)
            for row in map(msgspec.json.decode, spool):
                image_id = ids[row["image"]]
                split = row["split"] or home[row["image"]]  # a row with no split stays with its photo
                if name == ("validation" if split == "train" and row["image"] in held_out else split):
                    yield row | {"image": image_id, "image_id": image_id}

        return write_dataset(
            out,
            {name: rows_of(name) for name in sorted(names | {"validation"}, key=_split_order)},
            kind="table",
            credit=credit,
            photo_root=root,
            label_space=partial(build_label_space, base=base) if base else None,
            facts=(fact for path in facts for fact in read_facts(path)),
            scene_graphs=(graph for path in scene_graphs for graph in _joined_graphs(path, ids.values())),
            overwrite=overwrite,
            sources=sources,
            copy_photos=copy_photos or holds_photos,
            photo_location=location,
            validation_is_held_out=bool(held_out),
        )


def _splits_of_photos(given: dict[str, set[str]], ids: dict[str, str], default: str) -> dict[str, str]:
    """Where each photo's rows go if they name no split. If no row names one, folders such as `test/` may."""
    if any(splits != {""} for splits in given.values()):
        return {photo: min(splits - {""}, key=_split_order, default="train") for photo, splits in given.items()}
    folders = {photo: image_id.rpartition("/")[0] for photo, image_id in ids.items()}
    named = {folder: next(filter(None, map(split_called, folder.split("/"))), None) for folder in {*folders.values()}}
    if not {"train"} < (found := set(filter(None, named.values()))):
        return dict.fromkeys(given, default)
    logger.info(f"The photos' folders give the splits {', '.join(sorted(found))}. A split column would overrule them.")
    return {photo: named[folder] or "train" for photo, folder in folders.items()}


def _split_order(name: str) -> tuple[bool, bool, str]:
    return name != "train", name != "validation", name


def _spool_rows(
    tables: Sequence[QuestionTable], spool: IO[bytes], skip_bad_rows: bool, labelled: bool
) -> dict[str, set[str]]:
    """Writes the good rows as JSON lines, and returns the splits given for each photo."""
    given_splits: dict[str, set[str]] = defaultdict(set)
    reports, bad_rows = [], 0
    for table in tables:
        problems = Problems(table.source)
        rows = table.rows(problems, labelled=labelled)
        for row in tqdm(rows, desc=f"Checking {table.source}", unit=" rows", delay=2, leave=False, disable=None):
            given_splits[row["image"]].add(row["split"])
            spool.write(msgspec.json.encode(row) + b"\n")
        bad_rows += problems.count
        try:
            problems.raise_if_any()
        except InputError as report:
            reports.append(str(report))
    if not given_splits:
        names = ", ".join(str(table.source) for table in tables)
        raise InputError("\n".join(reports) or f"{names}: has a header and no questions to use")
    if reports and not skip_bad_rows:
        raise InputError(
            "\n".join([*reports, "Correct the table, or use `prepare table --skip-bad-rows` to leave such rows out."])
        )
    if reports:
        logger.warning("\n".join([*reports, f"Skipped {bad_rows:,} bad row{'s' * (bad_rows > 1)}."]))
    return given_splits


def _joined_graphs(path: Path, image_ids: Iterable[str]) -> Iterator[SceneGraph]:
    """Gives each graph its photo's id. A graph's key is the photo's path or name, with or without the extension."""
    photos_of_key = defaultdict(list)
    for image_id in image_ids:
        photo = Path(image_id)
        for key in {image_id, image_id.removesuffix(photo.suffix), photo.name, photo.stem}:
            photos_of_key[key].append(image_id)
    problems, joined, unmatched = Problems(path), 0, 0
    for graph in read_scene_graphs(path):
        photos = photos_of_key.get(graph.image_id.replace("\\", "/"), [])
        if len(photos) > 1:
            problems.add(f"the graph {graph.image_id!r} fits both {photos[0]} and {photos[1]}; key it by the path")
        elif photos:
            joined += 1
            yield graph._replace(image_id=photos[0])
        else:
            unmatched += 1
    problems.raise_if_any()
    if not joined:
        raise InputError(
            f"{path}: none of its {unmatched:,} scene graphs is keyed by the name of a photo in the table"
        )
    if unmatched:
        logger.info(f"{path}: left out {unmatched:,} scene graphs of photos that have no questions.")
