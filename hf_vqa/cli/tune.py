"""`hf-vqa tune`: fine-tunes BLIP's upper layers, and writes a backbone folder for `train --backbone`."""

import argparse
import shlex
from importlib.util import find_spec
from pathlib import Path

from hf_vqa.cli.options import add_columns_option, add_device_option
from hf_vqa.errors import InputError

_NUMBERS = {
    "layers": (int, "the upper layers of each encoder that learn (default: 4)"),
    "rank": (int, "the rank of each layer's change (default: 16)"),
    "epochs": (int, "passes over the training questions (default: 3)"),
    "batch_size": (int, "questions in a step (default: 16)"),
    "learning_rate": (float, "the rate at its peak (default: 0.0001)"),
    "resolution": (int, "the side at which BLIP reads a photo (default: starter-dag's)"),
    "seed": (int, "of the order and the first weights (default: 0)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", required=True, nargs="+", action="extend", metavar="DATA", help="tables, datasets or their Hub ids"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the backbone folder to write")
    parser.add_argument("--backbone", metavar="NAME", help="the BLIP to start from (default: starter-dag's)")
    for name, (kind, summary) in _NUMBERS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=summary)
    parser.add_argument("--images", type=Path, metavar="DIR", help="where the photos are, if not where they were")
    add_columns_option(parser)
    add_device_option(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace a backbone that was tuned into DIR before")


def run(options: argparse.Namespace) -> None:
    if not find_spec("peft"):
        raise InputError("tune needs peft. Install hf_vqa with its `tune` extra, or run: pip install peft")

    from hf_vqa.hardware import processes
    from hf_vqa.training.tuning import tune

    given = {name: value for name in ("backbone", *_NUMBERS) if (value := getattr(options, name)) is not None}
    places = {name: getattr(options, name) for name in ("images", "columns", "overwrite")}
    record = tune(options.data, options.out, given, **places)
    if not processes().is_main_process:
        return
    print(f"Wrote {options.out}.")
    if validation := record["validation"]:
        before, after = validation["loss_before"], validation["loss_after"]
        print(f"Validation loss on {validation['count']:,} questions: {before:.3f} before, and {after:.3f} after.")
        if after >= before:
            print("Tuning did not help, so keep the backbone that you had.")
            return
    else:
        print("There were no validation questions, so it is not known whether tuning helped.")
    resolution = ["--set", f"resolution={options.resolution}"] if options.resolution else []
    arguments = ["--from", "starter-dag", "--backbone", str(options.out), *resolution]
    print(f"To use it, give train these arguments: {shlex.join(arguments)}")
