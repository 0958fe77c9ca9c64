"""`hf-vqa predict`: answers every row of a table or a dataset."""

import argparse
from pathlib import Path

from hf_vqa.cli.options import (
    add_answer_options,
    add_model_options,
    add_overwrite_option,
    add_photo_options,
    open_model,
    refuse_to_replace,
)
from hf_vqa.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="INPUT", help="a table with image and question columns, or a prepared dataset"
    )
    add_model_options(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="JSON Lines: a line for each row, in order"
    )
    parser.add_argument("--split", metavar="S", help="default: all of a table, and a dataset's test split")
    add_photo_options(parser)
    add_answer_options(parser, top_k=1)
    parser.add_argument("--submission", choices=["vqa", "gqa"], help="write an EvalAI submission instead")
    parser.add_argument("--questions", type=Path, metavar="FILE", help="the official questions that it must cover")
    add_overwrite_option(parser)


def run(options: argparse.Namespace) -> None:
    from hf_vqa.inference.prediction import predict, predictions_file, question_source

    refuse_to_replace(options.out, options.input, options.model, options.concepts, options.questions, *options.facts)
    if options.out.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".gz"):
        raise InputError(f"{options.out}: predictions are written as plain JSON Lines, so name a .jsonl file")
    predictions_file(options.out, options.overwrite).check()
    rows = question_source(options.input, options.split, options.images)
    model, processor = open_model(options.model, options)
    choices = {
        name: getattr(options, name)
        for name in ("features", "top_k", "threshold", "submission", "questions", "choices", "force_answer")
    }
    if count := predict(model, processor, rows, options.out, overwrite=options.overwrite, **choices):
        print(f"Wrote {options.out}: {count:,} answer{'s' * (count != 1)}.")
