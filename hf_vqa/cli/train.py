"""`hf-vqa train`, and `accelerate launch train.py`."""

import argparse
from pathlib import Path

from hf_vqa.cli.options import add_columns_option, add_device_option, add_facts_option, add_photo_options
from hf_vqa.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", help="dag (the default), kmnet, bottom-up, mac, san, mfh, film, question-only, or your module:Class"
    )
    parser.add_argument(
        "--data", required=True, nargs="+", action="extend", metavar="DATA", help="tables, datasets or their Hub ids"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the model folder to write")
    parser.add_argument("--recipe", metavar="FILE", help="a YAML file of options, or a recipe's name: light")
    parser.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="options, over the recipe's"
    )
    parser.add_argument("--backbone", metavar="NAME", help="a Hub vision model, a folder, or pixels")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument(
        "--from",
        dest="start",
        metavar="M",
        help="a saved model to go on from (default: starter-dag, unless the options call for a new model)",
    )
    add_facts_option(parser)
    add_photo_options(parser)
    add_columns_option(parser)
    add_device_option(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace a model that was trained into DIR before")
    parser.add_argument("--push-to-hub", metavar="REPO", help="also upload it to this private model repository")
    parser.add_argument("--public", action="store_true", help="make a new repository public")


def run(options: argparse.Namespace) -> None:
    from hf_vqa.training.recipe import read_options

    if options.public and not options.push_to_hub:
        raise InputError("--public needs --push-to-hub REPO")
    given = {name: value for name in ("model", "backbone", "seed") if (value := getattr(options, name)) is not None}
    recipe = read_options(options.recipe, options.set) | given
    if options.push_to_hub:
        from hf_vqa.hub import check_backbone, check_destination

        if (backbone := recipe.get("backbone")) and Path(str(backbone)).is_dir():
            check_backbone(str(Path(backbone).resolve()))
        check_destination(options.push_to_hub, "model", private=not options.public)

    from hf_vqa.hardware import processes
    from hf_vqa.training.card import validation_lines
    from hf_vqa.training.run import train

    places = {
        name: getattr(options, name) for name in ("start", "features", "images", "columns", "facts", "overwrite")
    }
    record = train(options.data, options.out, recipe, **places)
    if processes().is_main_process:
        print("\n".join([f"Wrote {options.out}.", *validation_lines(record)]))
        if options.push_to_hub:
            from hf_vqa.hub import push_model

            print(f"Uploaded to {push_model(options.out, options.push_to_hub, private=not options.public)}")
