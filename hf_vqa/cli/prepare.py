"""`hf-vqa prepare KIND`: turns a table or a benchmark's files into a dataset."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from hf_vqa.cli.options import add_columns_option
from hf_vqa.errors import InputError

if TYPE_CHECKING:
    from hf_vqa.data.prepared import PreparedDataset

BENCHMARKS = {
    "gqa": "GQA's questions and scene graphs",
    "vqa-v2": "VQA v2's questions and annotations",
    "vqa-cp": "VQA-CP v2's questions and annotations",
    "visual-genome": "Visual Genome's scene graphs, as the concept recognition task",
    "hvqr": "HVQR's released questions, facts and scene graphs",
    "fvqa": "FVQA's questions and facts",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--out", type=Path, required=True, metavar="DIR", help="the dataset folder to write")
    common.add_argument("--overwrite", action="store_true", help="replace a dataset in DIR even if it was edited")
    common.add_argument("--push-to-hub", metavar="REPO", help="also upload it to this private dataset repository")
    common.add_argument("--public", action="store_true", help="make a new repository public")
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")

    def add_kind(name: str, summary: str) -> argparse.ArgumentParser:
        return kinds.add_parser(name, parents=[common], help=summary, description=f"Prepares {summary}.")

    table = add_kind("table", "your own questions, from CSV, TSV, JSON, JSON Lines, Parquet or Excel")
    table.add_argument(
        "tables",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="with image, question and answer columns; or a dataset's folder or Hub id",
    )
    add_columns_option(table)
    table.add_argument(
        "--images", type=Path, metavar="DIR", help="where image paths start (default: beside the table)"
    )
    for option, summary in [("--scene-graphs", "scene graphs of the photos"), ("--facts", "facts to keep with it")]:
        table.add_argument(option, type=Path, nargs="+", action="extend", default=[], metavar="FILE", help=summary)
    table.add_argument(
        "--label-space", type=Path, metavar="FILE", help="concept groups, to which new answers are added"
    )
    table.add_argument("--credit", default="", metavar="TEXT", help="whose data this is, for dataset and model cards")
    table.add_argument(
        "--skip-bad-rows", action="store_true", help="leave out and count bad rows, instead of stopping"
    )

    for name, summary in BENCHMARKS.items():
        benchmark = add_kind(name, summary)
        benchmark.add_argument(
            "source", type=Path, nargs="?", metavar="SOURCE", help="a folder, zip or file (default: download it)"
        )
        benchmark.add_argument("--images", type=Path, metavar="DIR", help="the folder of photos")
        benchmark.add_argument("--config", metavar="NAME", help="which variant, such as GQA's balanced or all")
        if name == "fvqa":
            benchmark.add_argument("--splits-from", metavar="DATASET_OR_TABLE", help="photos keep their splits in it")

    drawn = add_kind("drawn", "a small world of drawn shapes, with nothing to download")
    drawn.add_argument("--photos", type=int, default=600, metavar="N", help="how many to draw (default: %(default)s)")
    resplit = add_kind("changing-priors", "a re-split of a dataset whose test answers differ from its training ones")
    resplit.add_argument("dataset", metavar="DATASET", help="a prepared dataset's folder or Hub id")


def run(options: argparse.Namespace) -> None:
    if options.public and not options.push_to_hub:
        raise InputError("--public needs --push-to-hub REPO")
    if options.push_to_hub:
        from hf_vqa.hub import check_destination

        check_destination(options.push_to_hub, "dataset", private=not options.public)
    dataset = _prepare(options)
    counts = ", ".join(f"{dataset.num_rows(split):,} {split}" for split in dataset.splits)
    print(f"Wrote {options.out}: {counts} questions.")
    if options.push_to_hub:
        print(f"Uploaded to {dataset.push_to_hub(options.push_to_hub, private=not options.public)}")


def _prepare(options: argparse.Namespace) -> "PreparedDataset":
    if options.kind == "table":
        from hf_vqa.data.table_dataset import prepare_tables

        names = ("images", "columns", "scene_graphs", "facts", "label_space", "skip_bad_rows", "overwrite", "credit")
        return prepare_tables(options.tables, options.out, **{name: getattr(options, name) for name in names})
    if options.kind == "drawn":
        from hf_vqa.data.drawn import prepare_drawn

        return prepare_drawn(options.out, options.photos, overwrite=options.overwrite)
    if options.kind == "changing-priors":
        from hf_vqa.data.prepared import PreparedDataset
        from hf_vqa.data.resplit import change_priors

        dataset, shift = change_priors(PreparedDataset.open(options.dataset), options.out, overwrite=options.overwrite)
        print(shift)
        return dataset
    from hf_vqa.data.builders.registry import prepare_source

    given = {"images": options.images, "config": options.config, "overwrite": options.overwrite}
    return prepare_source(
        options.kind, options.source, options.out, splits_from=vars(options).get("splits_from"), **given
    )
