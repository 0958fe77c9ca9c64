"""What all benchmarks share. A subclass says which files it has, and turns their records into rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec
import xxhash

from hf_vqa.concepts.building import build_label_space
from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.builders.photos import Photos
from hf_vqa.data.writing import Row
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.sources import Source, find_files, json_is_list, json_items, json_pairs, plain_name
from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.scene_graphs import SceneGraph
from hf_vqa.text.normalisation import canonical_answer

Record = TypeVar("Record", bound=msgspec.Struct)
Value = TypeVar("Value")


class Benchmark(ABC):
    kind: ClassVar[str]
    description: ClassVar[str]
    credit: ClassVar[str]
    clustered: ClassVar[bool] = True  # whether rows carry concept groups
    configs: ClassVar[tuple[str, ...]] = ("questions",)  # the first is the default
    downloads: ClassVar[tuple[str, ...]]  # the addresses of everything but the photos
    download_note: ClassVar[str] = ""  # what to say when they fail
    main_files: ClassVar[tuple[str, ...]]  # name patterns, of which one must match
    other_files: ClassVar[tuple[str, ...]] = ()  # name patterns of the files that go with them

    def __init__(self, source: str | Path, *, images: str | Path | None = None, config: str | None = None) -> None:
        self.source, self.images, self.config = Path(source), images, self.checked_config(config)
        self._files = find_files(source, *self.main_files, *self.other_files)
        self.require(*self.main_files)
        if self._files == [self.source]:  # one file was named, so look beside it for its companions
            beside = filter(Path.is_file, sorted(self.source.parent.iterdir()))
            self._files += [path for path in beside if path != self.source and _matches(path, self.other_files)]

    @classmethod
    def checked_config(cls, config: str | None) -> str:
        if config is not None and config not in cls.configs:
            raise InputError(f"{cls.kind} has no config {config!r}. It has: {', '.join(cls.configs)}.")
        return config or cls.configs[0]

    @abstractmethod
    def splits(self) -> dict[str, Iterator[Row]]:
        """Each split's rows, read only as they are asked for."""

    def facts(self) -> Iterable[Fact]:
        return ()

    def scene_graphs(self) -> Iterable[SceneGraph]:
        return ()

    def label_space(self, answers: Counter[str]) -> LabelSpace:
        """The concept groups, given the counts of the train and validation answers."""
        return build_label_space(answers)

    def read_label_space(self) -> LabelSpace | None:
        """The same from a pass over the rows. Test answers count only where there is nothing to train on."""
        splits = self.splits()
        chosen = [splits[name] for name in ("train", "validation") if name in splits] or splits.values()
        answers = Counter(canonical_answer(row["answer"]) for rows in chosen for row in rows if row.get("answer"))
        return self.label_space(answers) if answers else None

    @cached_property
    def photos(self) -> Photos:
        return Photos(Path(self.images or self.source), named_by_user=self.images is not None)

    def files(self, *patterns: str) -> list[Source]:
        return [file for file in self._files if _matches(file, patterns)]

    def require(self, *patterns: str) -> list[Source]:
        if found := self.files(*patterns):
            return found
        wanted = " or ".join(patterns)
        raise InputError(f"{self.source}: has no {wanted}, plain, gzipped or in a zip, which {self.kind} needs")


def _matches(file: Source, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(plain_name(file), pattern.lower()) for pattern in patterns)


def keyed_records(file: Source, shape: type[Record]) -> Iterator[tuple[str, Record]]:
    """Streams a JSON object from id to record."""
    return _checked(file, json_pairs(file), shape, "a JSON object from question id to record")


def listed_records(file: Source, shape: type[Record], key: str) -> Iterator[Record]:
    """Streams a JSON list, which is bare or under `key`."""
    items = json_items(file, "item" if json_is_list(file) else f"{key}.item")
    return (record for _, record in _checked(file, enumerate(items, 1), shape, f"a JSON list of {key}"))


def _checked(
    file: Source, labelled: Iterable[tuple[Any, Any]], shape: type[Record], expected: str
) -> Iterator[tuple[Any, Record]]:
    problems, label = Problems(file), None
    for label, record in labelled:
        try:
            yield label, msgspec.convert(record, shape)
        except msgspec.ValidationError as error:
            problems.add(f"record {label}: {error}")
    if label is None:
        problems.add(f"holds no records; it must be {expected}")
    problems.raise_if_any()


def unique_records(file: Source, records: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """Indexes records by question id, and refuses a repeated id where a plain `dict` would lose a record."""
    indexed: dict[str, Value] = {}
    problems = Problems(file)
    for question_id, record in records:
        if question_id in indexed:
            problems.add(f"question id {question_id!r} is repeated")
        indexed[question_id] = record
    problems.raise_if_any()
    return indexed


def drawn_split(image_id: str) -> str:
    """Where the publisher has no splits: 70, 15 and 15 photos in 100, the same in every run and subset."""
    draw = xxhash.xxh3_64_intdigest(image_id.encode()) % 100
    return "validation" if draw < 15 else "test" if draw < 30 else "train"
