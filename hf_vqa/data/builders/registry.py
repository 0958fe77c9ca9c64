"""The benchmarks by name, and the step from one's files to a prepared dataset."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from hf_vqa.data.builders.benchmark import Benchmark
from hf_vqa.data.builders.fvqa import Fvqa
from hf_vqa.data.builders.gqa import GqaBenchmark
from hf_vqa.data.builders.hvqr import Hvqr
from hf_vqa.data.builders.visual_genome import VisualGenome
from hf_vqa.data.builders.vqa import VqaCp, VqaV2
from hf_vqa.data.destination import check_destination
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.writing import Row, write_dataset
from hf_vqa.errors import InputError

KINDS: dict[str, type[Benchmark]] = {one.kind: one for one in (GqaBenchmark, VqaV2, VqaCp, VisualGenome, Hvqr, Fvqa)}


def prepare_source(
    kind: str,
    source: str | Path | None,
    out: str | Path,
    *,
    images: str | Path | None = None,
    config: str | None = None,
    splits_from: str | Path | None = None,
    overwrite: bool = False,
) -> PreparedDataset:
    """`source` is a folder, a zip or a file; with None, the files are downloaded. Zipped photos are copied."""
    config = KINDS[kind].checked_config(config)
    if splits_from is not None and KINDS[kind] is not Fvqa:
        raise InputError(f"--splits-from is for fvqa, and {kind} has its own splits")
    inputs = [source, images, splits_from]
    check_destination(out, overwrite=overwrite, keep=inputs)
    if source is None:
        from hf_vqa.data.builders.download import download  # importing `datasets` takes over a second

        source = download(KINDS[kind])
    benchmark = KINDS[kind](source, images=images, config=config)
    if isinstance(benchmark, Fvqa):
        benchmark.splits_from = splits_from
    splits, photos = benchmark.splits(), benchmark.photos
    *_, last = splits

    def checked(split: str, unpacked: Path) -> Iterator[Row]:
        yield from photos.unpacking(splits[split], unpacked)
        if split == last:
            photos.report_missing()

    label_space = None
    if benchmark.clustered:  # the writer counts train and validation answers as they pass, which saves a pass
        label_space = benchmark.label_space if {"train", "validation"} & set(splits) else benchmark.read_label_space()
    parent = Path(out).resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".photos-", dir=parent) if photos.zipped else nullcontext(photos.root) as root:
        return write_dataset(
            out,
            {split: checked(split, Path(root)) for split in splits},
            kind=kind,
            credit=benchmark.credit,
            description=benchmark.description,
            photo_root=root,
            label_space=label_space,
            facts=benchmark.facts(),
            scene_graphs=benchmark.scene_graphs(),
            overwrite=overwrite,
            sources=inputs,
            copy_photos=bool(photos.zipped),
        )
