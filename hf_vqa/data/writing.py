"""Writes any source's rows as a dataset: streamed, checked, and visible only once it is whole."""

import logging
import re
import shutil
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, combinations, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from tqdm import tqdm

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data import manifest as layout
from hf_vqa.data.card import dataset_card
from hf_vqa.data.destination import check_destination, refuse_to_delete
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.schema import ROW_SCHEMA
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.outputs import keep_copies
from hf_vqa.files.writing import atomic_folder
from hf_vqa.knowledge.scene_graphs import SceneGraph
from hf_vqa.text.normalisation import canonical_answer

logger = logging.getLogger(__name__)
Row = dict[str, Any]

ROWS_PER_GROUP = 8192
FACT_SCHEMA = pa.schema([(name, pa.string()) for name in ("subject", "relation", "object")])
_OBJECT = pa.struct(
    {"name": pa.string(), "box": pa.list_(pa.float64()), "attributes": pa.list_(pa.string()), "object_id": pa.string()}
)
_RELATION = pa.struct([("subject", pa.int32()), ("name", pa.string()), ("object", pa.int32())])
SCENE_GRAPH_SCHEMA = pa.schema(
    [
        ("image_id", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("objects", pa.list_(_OBJECT)),
        ("relations", pa.list_(_RELATION)),
    ]
)
_NUMBER = re.compile(r"\d+([.,]\d+)*|zero|one|two|three|four|five|six|seven|eight|nine|ten")


def write_dataset(
    out: str | Path,
    splits: Mapping[str, Iterable[Row]],
    *,
    kind: str,
    credit: str = "",
    description: str = "",
    photo_root: str | Path | None = None,
    label_space: LabelSpace | Callable[[Counter[str]], LabelSpace] | None = None,
    facts: Iterable[Sequence[str]] | None = None,
    scene_graphs: Iterable[SceneGraph] | None = None,
    overwrite: bool = False,
    sources: Iterable[str | Path | None] = (),
    copy_photos: bool = False,
    photo_location: layout.PhotoLocation | None = None,
    validation_is_held_out: bool = False,
) -> PreparedDataset:
    """Reads `splits` in order, then `facts`, then `scene_graphs`. Empty splits are left out.

    A callable `label_space` gets the counts of the canonical train and validation answers. `sources` are never
    deleted, even with `overwrite`. With `copy_photos` the dataset holds its photos instead of pointing to them.
    `photo_location` stands in for `photo_root` where the photos have no one folder.
    """
    check_destination(out, overwrite=overwrite, keep=[*sources, photo_root])
    out = Path(out).resolve()
    with atomic_folder(out) as folder:
        seen = _write_splits(folder, splits)
        _report_shared_photos(seen)
        if callable(label_space):
            answers = sum((split.answers for split in seen.values()), Counter[str]())
            label_space = label_space(answers) if answers else None
        if label_space is not None:
            label_space.save(folder / layout.LABEL_SPACE_FILE)
            for name in seen:
                _fill_groups(folder / layout.split_file(name), label_space)
        fact_records = (dict(zip(FACT_SCHEMA.names, fact, strict=True)) for fact in facts or ())
        _write_records(folder / layout.FACTS_FILE, fact_records, FACT_SCHEMA)
        graph_records = (graph._asdict() for graph in scene_graphs or ())
        _write_records(folder / layout.SCENE_GRAPHS_FILE, graph_records, SCENE_GRAPH_SCHEMA, size=1024)

        photos = {photo for split in seen.values() for photo in split.photos.values() if photo}
        location = photo_location
        if photo_root is not None and photos:
            location = _place_photos(Path(photo_root).resolve(), photos, out, folder if copy_photos else None)
        written = sorted(path for path in folder.rglob("*") if path.is_file())
        files = {path.relative_to(folder).as_posix(): file_digest(path) for path in written}
        counts = {name: len(split.id_hashes) for name, split in seen.items()}
        manifest = layout.Manifest(layout.FORMAT_VERSION, kind, credit, description, counts, files, location)
        manifest.validation_is_held_out = validation_is_held_out
        (folder / layout.CARD_FILE).write_text(dataset_card(out.name, manifest), encoding="utf-8")
        files[layout.CARD_FILE] = file_digest(folder / layout.CARD_FILE)
        (folder / layout.MANIFEST_FILE).write_bytes(manifest.encode())
        keep_copies(out, check_destination(out, overwrite=overwrite))  # the folder may have changed meanwhile
    return PreparedDataset.open(out)


def complete_row(row: Row) -> Row:
    """Fills `answer`, `answers` and `answer_type` from each other."""
    answer, answers = row.get("answer"), row.get("answers")
    if answer is None and answers:
        votes = Counter(map(canonical_answer, answers))
        answer = max(answers, key=lambda reference: votes[canonical_answer(reference)])
    if answer is None:
        return row | {"answers": []}
    answer_type = row.get("answer_type") or _answer_type(answer)
    return row | {"answer": answer, "answers": answers or [answer], "answer_type": answer_type}


@lru_cache(maxsize=2**14)
def _answer_type(answer: str) -> str:
    answer = canonical_answer(answer)
    return "yes/no" if answer in ("yes", "no") else "number" if _NUMBER.fullmatch(answer) else "other"


@dataclass
class _SeenInSplit:
    """What the checks need to remember: eight bytes a row, and an entry for each photo and distinct answer."""

    id_hashes: array = field(default_factory=lambda: array("Q"))
    photos: dict[str, str | None] = field(default_factory=dict)  # image_id to image
    answers: Counter[str] = field(default_factory=Counter)

    def watch(self, rows: Iterable[Row], count_answers: bool) -> Iterator[Row]:
        for row in map(complete_row, rows):
            self.id_hashes.append(xxhash.xxh3_64_intdigest(row["question_id"].encode()))
            self.photos[row["image_id"]] = row.get("image")
            if count_answers and row.get("answer"):
                self.answers[canonical_answer(row["answer"])] += 1
            yield row


def _write_splits(folder: Path, splits: Mapping[str, Iterable[Row]]) -> dict[str, _SeenInSplit]:
    seen: dict[str, _SeenInSplit] = {}
    for given_name, rows in splits.items():
        name, split = layout.split_name(given_name), _SeenInSplit()
        if name in seen or name == "all" or not re.fullmatch(r"\w+", name):
            raise InputError(f"{given_name!r} cannot name a split: it must be one unique word, other than 'all'")
        path = folder / layout.split_file(name)
        with tqdm(rows, desc=f"Writing {name}", unit=" rows", delay=2, leave=False, disable=None) as progress:
            _write_records(path, split.watch(progress, name in ("train", "validation")), ROW_SCHEMA)
        if split.id_hashes:
            _refuse_repeated_ids(path, split.id_hashes)
            seen[name] = split
    if not seen:
        raise InputError("The source holds no questions, so no dataset was written.")
    return seen


def _write_records(path: Path, records: Iterator[Row], schema: pa.Schema, size: int = ROWS_PER_GROUP) -> None:
    """Writes nothing if there are no records, since one empty file stops `load_dataset` altogether."""
    chunks = iter(lambda: list(islice(records, size)), [])
    batches = (pa.RecordBatch.from_pylist(chunk, schema) for chunk in chunks)
    if (first := next(batches, None)) is not None:
        _write_batches(path, chain([first], batches), schema)


def _write_batches(path: Path, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> None:
    path.parent.mkdir(exist_ok=True)
    with pq.ParquetWriter(path, schema, compression="zstd", write_page_checksum=True) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _refuse_repeated_ids(path: Path, id_hashes: array) -> None:
    hashes = np.frombuffer(id_hashes, np.uint64)
    hashes.sort()
    if suspects := set(hashes[1:][hashes[1:] == hashes[:-1]].tolist()):
        problems = Problems(f"split {path.stem}")
        with pq.ParquetFile(path) as parquet:
            ids = (id_ for batch in parquet.iter_batches(columns=["question_id"]) for id_ in batch[0].to_pylist())
            counts = Counter(id_ for id_ in ids if xxhash.xxh3_64_intdigest(id_.encode()) in suspects)
        for question_id, count in counts.items():
            if count > 1:
                problems.add(f"question id {question_id!r} is repeated ({count} times)")
        problems.raise_if_any("Each question needs an id of its own.")


def _fill_groups(path: Path, label_space: LabelSpace) -> None:
    """A second pass, since the label space is known only once every answer has been seen."""

    @lru_cache(maxsize=2**14)
    def group_of(answer: str | None) -> str | None:
        return next(iter(label_space.groups_of(canonical_answer(answer or ""))), None)

    def filled(batch: pa.RecordBatch) -> pa.RecordBatch:
        pairs = zip(batch["group"].to_pylist(), batch["answer"].to_pylist(), strict=True)
        groups = pa.array([group or group_of(answer) for group, answer in pairs], pa.string())
        return batch.set_column(batch.schema.get_field_index("group"), "group", groups)

    ungrouped = path.rename(path.with_suffix(".ungrouped"))
    with pq.ParquetFile(ungrouped, pre_buffer=False) as parquet:
        _write_batches(path, map(filled, parquet.iter_batches(ROWS_PER_GROUP, use_threads=False)), ROW_SCHEMA)
    ungrouped.unlink()


def _report_shared_photos(seen: Mapping[str, _SeenInSplit]) -> None:
    for first, second in combinations(seen, 2):
        if shared := len(seen[first].photos.keys() & seen[second].photos.keys()):
            total = len(seen[second].photos)
            logger.warning(f"{shared:,} of the {total:,} photos in {second} are also in {first}.")


def _place_photos(root: Path, photos: set[str], out: Path, copy_into: Path | None) -> layout.PhotoLocation:
    if out.exists():  # photos may lie in it even though their root does not
        folders = {root / name for name in {photo.rpartition("/")[0] for photo in photos}}
        refuse_to_delete(out, chain(folders, (root / photo for photo in photos if (root / photo).is_symlink())))
    if copy_into is None:
        return layout.PhotoLocation.between(out, root, photos)
    for photo in photos:
        copy = copy_into / layout.PHOTOS_FOLDER / photo
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / photo, copy)
    return layout.PhotoLocation(layout.PHOTOS_FOLDER, None, min(photos))
