"""Streams published region features: bottom-up TSV, LXMERT's TSV, and GQA's HDF5 files."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import h5py
import msgspec
import numpy as np

from hf_vqa.errors import InputError
from hf_vqa.files.sources import Source, ZipMember, find_files, open_binary, plain_name, read_json

_TSV_NAMES = ("*.tsv", "*.tsv.[0-9]")
_INDEX_NAME = "gqa_*_info.json"
_LONGEST_LINE = 2**26  # 100 regions of 2,048 values take about 2**20
_COCO_NAME = re.compile(r"COCO_\w+_0*(\d+)")


class PublishedRegions(NamedTuple):
    image_id: str  # as in the prepared rows
    features: np.ndarray  # (regions, size)
    boxes: np.ndarray  # (regions, 4): x1, y1, x2, y2, as fractions of the photo's width and height


class _Place(msgspec.Struct, rename="camel"):
    """Where a photo's features are. A merged file has `index` in place of `file` and `idx`."""

    file: int | None = None
    idx: int = 0
    index: int | None = None
    objects_num: int | None = None
    width: int = 0
    height: int = 0


OnBadRow = Callable[[str], None]  # given what is wrong with one photo's features, it raises or lets the rest go on


def refuse_bad_row(fault: str) -> None:
    raise InputError(f"{fault}. To import the other photos, add --skip-bad-rows.")


def read_published_features(
    paths: Iterable[str | Path], on_bad_row: OnBadRow = refuse_bad_row
) -> Iterator[PublishedRegions]:
    """Yields one photo at a time from files, folders or zips of TSV. An HDF5 file stands for its whole set."""
    for source in dict.fromkeys(source for path in paths for source in _feature_files(Path(path))):
        yield from (_read_hdf5 if _is_index(source) else _read_tsv)(source, on_bad_row)


def _is_index(source: Source) -> bool:
    return fnmatchcase(plain_name(source), _INDEX_NAME)


def _feature_files(path: Path) -> list[Source]:
    """TSV files, and the index files of HDF5 sets."""
    if path.is_file() and path.suffix == ".h5":
        stem, shard = re.subn(r"_\d+$", "", path.stem)
        index = path.with_name(f"{stem}_info.json" if shard else f"{stem}_merged_info.json")
        if not index.is_file():
            raise InputError(f"{path}: needs {index.name} beside it, which says where each photo's features are")
        return [index]
    if path.is_file() and path.suffix.lower() != ".zip":
        return [path]
    found: list[Source] = [*find_files(path, *_TSV_NAMES, _INDEX_NAME)]
    if not found:
        raise InputError(f"{path}: holds no feature files (*.tsv, or GQA's *.h5 with {_INDEX_NAME})")
    if len(indexes := [plain_name(source) for source in found if _is_index(source)]) > 1:
        raise InputError(f"{path}: holds several sets of GQA features. Give one of {', '.join(indexes)}.")
    return found


def _regions(
    image_id: str, features: np.ndarray, corners: np.ndarray, width: float, height: float
) -> PublishedRegions:
    if not (width > 0 and height > 0):
        raise ValueError(f"the photo's size is {width:g} x {height:g}")
    if not (features.size and np.isfinite(features).all() and np.isfinite(corners).all()):
        raise ValueError("its values are missing or not finite")
    if np.abs(features).max() > np.finfo(np.float16).max:
        raise ValueError("its features are too large for half precision")
    boxes = corners / np.array([width, height, width, height])
    return PublishedRegions(image_id, features, boxes.clip(0, 1).astype(np.float32))


def _read_tsv(source: Source, on_bad_row: OnBadRow) -> Iterator[PublishedRegions]:
    size = None
    with open_binary(source) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
            try:
                if not line.isspace():
                    regions = _parse_line(line)
                    size = size or regions.features.shape[1]
                    if regions.features.shape[1] != size:
                        raise ValueError(f"a region has {regions.features.shape[1]} values, and earlier ones {size}")
                    yield regions
            except ValueError as error:
                advice = "" if line.endswith(b"\n") else ". The file may be truncated"
                on_bad_row(f"{source}: line {number} is not a photo's features: {error}{advice}")


def _parse_line(line: bytes) -> PublishedRegions:
    match line.rstrip().split(b"\t"):
        # LXMERT has four more columns, and puts the height first.
        case [name, width, height, count, boxes, features] | [name, height, width, _, _, _, _, count, boxes, features]:
            corners, values = (np.frombuffer(base64.b64decode(cell), "<f4") for cell in (boxes, features))
        case cells:
            raise ValueError(f"it has {len(cells)} columns, where bottom-up files have 6 and LXMERT's have 10")
    regions = int(count)
    if regions < 1 or corners.size != 4 * regions or values.size % regions:
        raise ValueError(f"{corners.size} box values and {values.size} feature values do not fit {regions} regions")
    image_id = _COCO_NAME.sub(r"\1", name.decode("utf-8-sig"))
    return _regions(image_id, values.reshape(regions, -1), corners.reshape(regions, 4), float(width), float(height))


def _read_hdf5(index: Source, on_bad_row: OnBadRow) -> Iterator[PublishedRegions]:
    if isinstance(index, ZipMember):
        raise InputError(f"{index.archive}: unpack it first, because HDF5 files cannot be read from inside a zip")
    stem = plain_name(index).removesuffix("_info.json").removesuffix("_merged")
    places = read_json(index, dict[str, _Place])

    def position(image_id: str) -> tuple[str, int]:
        place = places[image_id]
        return (f"{stem}_{place.file}.h5", place.idx) if place.index is None else (f"{stem}.h5", place.index)

    in_disk_order = sorted(places, key=position)
    shards = {name: [*ids] for name, ids in groupby(in_disk_order, lambda image_id: position(image_id)[0])}
    if missing := [name for name in shards if not Path(index).with_name(name).is_file()]:
        raise InputError(f"{index}: lists files that are not beside it: {', '.join(missing)}")
    for name, image_ids in shards.items():
        path = Path(index).with_name(name)
        try:
            with h5py.File(path) as file:
                features, boxes = file["features"], file.get("bboxes")
                for image_id in image_ids:
                    try:
                        yield _stored_regions(image_id, features, boxes, position(image_id)[1], places[image_id])
                    except (IndexError, ValueError) as error:
                        on_bad_row(f"{path}: image {image_id} is damaged, or does not match the index ({error})")
        except (OSError, KeyError) as error:
            raise InputError(f"{path}: is damaged, or does not match {plain_name(index)} ({error})") from error


def _stored_regions(
    image_id: str, features: h5py.Dataset, boxes: h5py.Dataset | None, row: int, place: _Place
) -> PublishedRegions:
    if features.ndim == 4:  # spatial: (photos, size, rows, columns). Each cell is a region.
        size, rows, columns = features.shape[1:]
        y, x = np.divmod(np.arange(rows * columns), columns)
        return _regions(image_id, features[row].reshape(size, -1).T, np.stack([x, y, x + 1, y + 1], 1), columns, rows)
    if boxes is None or place.objects_num is None:
        raise ValueError("object features need bboxes and objectsNum")
    real = np.s_[row, : place.objects_num]  # the other slots are padding
    return _regions(image_id, features[real], boxes[real], place.width, place.height)
