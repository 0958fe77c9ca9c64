"""`hf-vqa generate`: an HVQR-style benchmark from scene graphs and facts."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_paths(flag: str, metavar: str, text: str, required: bool = True) -> None:
        parser.add_argument(
            flag, type=Path, nargs="+", action="extend", default=[], metavar=metavar, required=required, help=text
        )

    add_paths(
        "--scene-graphs", "FILE", "in GQA's or Visual Genome's format; a file named for a split keeps that split"
    )
    add_paths("--facts", "FILE", "tables of subject, relation and object, or FVQA's or ConceptNet's own file")
    add_paths("--images", "DIR", "folders of photos named by image id", required=False)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write the dataset")
    parser.add_argument("--seed", type=int, default=0, help="decides the splits, questions and wording (default: 0)")
    parser.add_argument(
        "--per-image",
        type=int,
        metavar="N",
        help="most questions on one image (default: 5 to 30, fewer for more images)",
    )
    parser.add_argument("--credit", default="", metavar="TEXT", help="who made the inputs, for the dataset card")
    parser.add_argument("--overwrite", action="store_true", help="replace a dataset at --out even if it was edited")


def run(options: argparse.Namespace) -> None:
    from hf_vqa.data.generator.benchmark import generate_benchmark

    dataset = generate_benchmark(
        options.scene_graphs,
        options.facts,
        options.out,
        photo_folders=options.images,
        seed=options.seed,
        per_image=options.per_image,
        credit=options.credit,
        overwrite=options.overwrite,
    )
    print(f"{dataset.folder}: " + ", ".join(f"{dataset.num_rows(split):,} {split}" for split in dataset.splits))
