"""Re-splits a dataset so that answer priors change between train and test, as VQA-CP (Agrawal et al. 2018) does."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hf_vqa.data.destination import check_destination
from hf_vqa.data.holdout import validation_photos
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.writing import Row, write_dataset
from hf_vqa.errors import InputError
from hf_vqa.text.normalisation import canonical_answer

Group = tuple[str, str]  # question type and answer

TEST_SHARE = 1 / 3
OPENING_WORDS = 4
COMMON_OPENING_SHARE, COMMON_OPENING_COUNT = 0.005, 20


@dataclass(frozen=True)
class PriorShift:
    """Distances are total variations between answer distributions (0 to 1), averaged over held-out questions."""

    before: float | None  # the source's train against its validation, if it has one
    after: float  # the new train and validation against the new test
    shared_photos: int
    test_photos: int

    def __str__(self) -> str:
        before = "" if self.before is None else f" ({self.before:.2f} before, between train and validation)"
        return (
            f"Mean total variation between train and test answers, per question type: {self.after:.2f}{before}.\n"
            f"{self.shared_photos:,} of the {self.test_photos:,} test photos are also in train, with other questions."
        )


def change_priors(
    source: PreparedDataset, out: str | Path, *, overwrite: bool = False
) -> tuple[PreparedDataset, PriorShift]:
    """Divides the train and validation questions anew. The source's test split is never used, and stays unseen."""
    check_destination(out, overwrite=overwrite, keep=[source.folder, source.photo_root])
    pool = [split for split in ("train", "validation") if split in source.splits]
    openings = _common_openings(row["question"] for split in pool for row in source.rows(split, ["question"]))

    def grouped_rows(split: str, whole: bool = False) -> Iterator[tuple[Group, Row]]:
        for row in source.rows(split, None if whole else ["question", "question_type", "answer", "image_id"]):
            if row["answer"] is None:
                raise InputError(f"{source.name}: {split} has questions with no answer, so their priors are unknown")
            kind = row["question_type"] or next((o for o in _openings(row["question"]) if o in openings), "other")
            yield (kind, canonical_answer(row["answer"])), row

    counts = {split: Counter(group for group, _ in grouped_rows(split)) for split in pool}
    sizes = sum(counts.values(), Counter[Group]())
    if not (test_groups := choose_test_groups(sizes)):
        raise InputError(f"{source.name}: cannot change priors, which needs training answers shared by question types")
    photos: dict[bool, set[str]] = {False: set(), True: set()}  # by whether the question goes to test
    for split in pool:
        for group, row in grouped_rows(split):
            photos[group in test_groups].add(row["image_id"])
    held_out = validation_photos(photos[False])
    scattered = source.manifest.photos if source.manifest.photos and source.manifest.photos.folders else None

    def rows_of(name: str) -> Iterator[Row]:
        for split in pool:
            for group, row in grouped_rows(split, whole=True):
                if name == (
                    "test" if group in test_groups else "validation" if row["image_id"] in held_out else "train"
                ):
                    yield row | {"question_type": group[0]} | ({"image": row["image_id"]} if scattered else {})

    test_sizes = Counter({group: sizes[group] for group in test_groups})
    shift = PriorShift(
        before=mean_total_variation(*counts.values()) if len(counts) == 2 else None,
        after=mean_total_variation(sizes - test_sizes, test_sizes),
        shared_photos=len(photos[True] & (photos[False] - held_out)),
        test_photos=len(photos[True]),
    )
    dataset = write_dataset(
        out,
        {name: rows_of(name) for name in ("train", "validation", "test")},
        kind="changing-priors",
        credit=source.credit,
        description=f"The train and validation questions of {source.name}, re-split as VQA-CP is.\n\n{shift}",
        photo_root=None if scattered else source.photo_root,
        photo_location=scattered,
        validation_is_held_out=bool(held_out),
        label_space=source.label_space(),
        facts=source.facts(),
        scene_graphs=source.scene_graphs(),
        overwrite=overwrite,
        copy_photos=source.photo_root is not None and source.photo_root.is_relative_to(source.folder),
    )
    return dataset, shift


def choose_test_groups(sizes: Counter[Group]) -> set[Group]:
    """Greedy: a group goes to test only if others, which then stay in train, show its question type and its answer."""
    holders: dict[tuple[int, str], list[Group]] = defaultdict(list)  # of a type (0) or an answer (1), largest first
    for group in sorted(sizes, key=lambda group: (-sizes[group], group)):
        for concept in enumerate(group):
            holders[concept].append(group)
    order = sorted(sizes)
    random.Random(0).shuffle(order)
    test: set[Group] = set()
    train: set[Group] = set()
    room = TEST_SHARE * sizes.total()
    for group in order:
        if group in train or sizes[group] > room:
            continue
        others = ((it for it in holders[concept] if it != group and it not in test) for concept in enumerate(group))
        cover = [other for candidates in others if (other := next(candidates, None))]
        if len(cover) == len(group):
            test.add(group)
            train.update(cover)
            room -= sizes[group]
    return test


def mean_total_variation(train: Counter[Group], test: Counter[Group]) -> float:
    """Each question type's distance is one minus the overlap of its two distributions, weighted by its test count."""
    train_totals, test_totals = Counter[str](), Counter[str]()
    for counts, totals in [(train, train_totals), (test, test_totals)]:
        for (kind, _), count in counts.items():
            totals[kind] += count
    overlap = sum(
        min(count, train[group] * test_totals[group[0]] / train_totals[group[0]])
        for group, count in test.items()
        if train[group]
    )
    return 1 - overlap / test.total()


def _openings(question: str) -> list[str]:
    """Longest first."""
    words = re.findall(r"\w+", question.lower())[:OPENING_WORDS]
    return [" ".join(words[:length]) for length in range(len(words), 0, -1)]


def _common_openings(questions: Iterable[str]) -> set[str]:
    """Stands in for VQA's question types, which are common openings too ("what color is the", "how many")."""
    counts: Counter[str] = Counter()
    total = 0
    for question in questions:
        counts.update(_openings(question))
        total += 1
    least = max(COMMON_OPENING_COUNT, COMMON_OPENING_SHARE * total)
    return {opening for opening, count in counts.items() if count >= least or " " not in opening}
