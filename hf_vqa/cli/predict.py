"""`hf-vqa predict`: asks questions of a folder of photos, or answers every row of a table or a dataset."""

import argparse
from pathlib import Path

from hf_vqa.cli.options import (
    add_answer_options,
    add_columns_option,
    add_model_options,
    add_overwrite_option,
    add_photo_options,
    open_model,
    refuse_to_replace,
)
from hf_vqa.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="INPUT", help="a folder of photos, a table with image and question columns, or a dataset"
    )
    parser.add_argument(
        "--question", action="append", default=[], metavar="Q", help="ask this of every photo; may be repeated"
    )
    parser.add_argument(
        "--questions",
        type=Path,
        metavar="FILE",
        help="a file of such questions, with any choices; with --submission, the official questions to cover",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the sheet: .csv, .tsv, .xlsx or .jsonl"
    )
    add_model_options(parser, required=False)
    parser.add_argument("--split", metavar="S", help="default: all of a table, and a dataset's test split")
    add_columns_option(parser)
    add_photo_options(parser)
    add_answer_options(parser, top_k=1)
    parser.add_argument("--skip-bad-photos", action="store_true", help="leave out and count unreadable photos")
    parser.add_argument("--submission", choices=["vqa", "gqa"], help="write an EvalAI submission instead")
    add_overwrite_option(parser)


def run(options: argparse.Namespace) -> None:
    from hf_vqa.data.question_lists import read_question_list

    if options.submission and (options.question or options.skip_bad_photos):
        raise InputError(
            "a submission answers all of a benchmark's questions, so --question and skipping do not apply"
        )
    asked = options.question
    if options.questions and not options.submission:
        if not Path(options.input).is_dir():
            raise InputError("--questions needs a folder of photos, or --submission")
        asked = [*asked, *read_question_list(options.questions)]
    inputs = None if asked else options.input, options.model, options.concepts, options.questions, *options.facts
    refuse_to_replace(options.out, *inputs)  # a sheet may lie among its photos

    from hf_vqa.inference.prediction import predict, predictions_file
    from hf_vqa.inference.sources import question_source

    predictions_file(options.out, options.overwrite, options.submission)
    reading = {name: getattr(options, name) for name in ("split", "images", "columns", "skip_bad_photos")}
    source = question_source(options.input, questions=asked or None, **reading)
    model, processor = open_model(options.model, options)
    names = "features", "top_k", "threshold", "submission", "questions", "choices", "force_answer", "overwrite"
    if count := predict(model, processor, source, options.out, **{name: getattr(options, name) for name in names}):
        print(f"Wrote {options.out}: {count:,} answer{'s' * (count != 1)}.")
