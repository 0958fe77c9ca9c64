"""`hf-vqa evaluate`: scores a model on a prepared dataset."""

import argparse
import json
from pathlib import Path

from hf_vqa.cli.options import (
    add_columns_option,
    add_model_options,
    add_overwrite_option,
    add_photo_options,
    file_ending_in,
    open_model,
)
from hf_vqa.cli.score import summary_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--data", required=True, metavar="DATA", help="a table, a dataset or its Hub id")
    parser.add_argument("--split", metavar="S", help="(default: validation, or the only split)")
    add_columns_option(parser)
    add_photo_options(parser)
    parser.add_argument("--diagnose", action="store_true", help="also score each part of the model alone")
    parser.add_argument("--given-layout", action="store_true", help="give KM-net each question's true layout")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON, in percent")
    parser.add_argument(
        "--report", type=file_ending_in(".html", ".htm"), metavar="FILE.html", help="write charts and examples too"
    )
    add_overwrite_option(parser)


def run(options: argparse.Namespace) -> None:
    from hf_vqa.data.opening import open_dataset

    dataset = open_dataset(options.data, options.images, options.columns, "evaluate")
    split = options.split or (dataset.splits[0] if len(dataset.splits) == 1 else "validation")
    dataset.num_rows(split)  # a wrong split is reported before the model loads
    if options.report:
        from hf_vqa.report.page import report_file, write_report

        report = report_file(options.report, options.overwrite)
        report.check()

    from hf_vqa.hardware import processes
    from hf_vqa.inference.evaluation import evaluate
    from hf_vqa.report.box_accuracy import TrueBoxes
    from hf_vqa.report.findings import Findings

    model, processor = open_model(options.model, options)
    choices = {name: getattr(options, name) for name in ("features", "given_layout", "diagnose")}
    findings = Findings(getattr(model, "label_space", None), options.report and TrueBoxes(dataset, split))
    result = evaluate(model, processor, dataset, split, observe=options.report and findings.add, **choices)
    if processes().is_main_process:
        print(json.dumps(result, indent=2) if options.json else "\n".join(summary_lines(result)))
        if options.report:
            write_report(report, Path(options.model).resolve().name, model, result, findings)
