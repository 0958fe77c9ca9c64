"""`hf-vqa evaluate`: scores a model on a prepared dataset."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_vqa.cli.options import add_model_options, add_overwrite_option, add_photo_options, file_ending_in, open_model
from hf_vqa.cli.score import score_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--data", required=True, metavar="DIR", help="a prepared dataset or its Hub id")
    parser.add_argument("--split", default="validation", metavar="S", help="(default: %(default)s)")
    add_photo_options(parser)
    parser.add_argument("--diagnose", action="store_true", help="also score each part of the model alone")
    parser.add_argument("--given-layout", action="store_true", help="give KM-net each question's true layout")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON, in percent")
    parser.add_argument(
        "--report", type=file_ending_in(".html", ".htm"), metavar="FILE.html", help="write charts and examples too"
    )
    add_overwrite_option(parser)


def run(options: argparse.Namespace) -> None:
    from hf_vqa.data.prepared import PreparedDataset

    dataset = PreparedDataset.open(options.data, options.images)
    dataset.num_rows(options.split)  # a wrong split is reported before the model loads
    if options.report:
        from hf_vqa.report.page import report_file, write_report

        report = report_file(options.report, options.overwrite)
        report.check()

    from hf_vqa.hardware import processes
    from hf_vqa.inference.evaluation import evaluate
    from hf_vqa.report.findings import Findings

    model, processor = open_model(options.model, options)
    choices = {name: getattr(options, name) for name in ("features", "given_layout", "diagnose")}
    findings = Findings(getattr(model, "label_space", None))
    result = evaluate(model, processor, dataset, options.split, observe=options.report and findings.add, **choices)
    if processes().is_main_process:
        print(json.dumps(result, indent=2) if options.json else "\n".join(_lines(result)))
        if options.report:
            write_report(report, Path(options.model).resolve().name, model, result, findings)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield score_line("accuracy", result["accuracy"], result["count"], result["interval"])
    for name in ("normalised_accuracy", "lenient_accuracy", "group_accuracy", "calibration_error"):
        if name in result:
            yield score_line(name.replace("_", " "), result[name])
    if "triplets" in result:
        yield from (score_line(f"triplet {name}", result["triplets"][name]) for name in ("precision", "recall", "f1"))
    for name, parts in result.items():
        if name.startswith("by_") or name == "diagnosis":
            yield f"\n{name.replace('_', ' ')}"
            for label, part in parts.items():
                yield score_line(f"  {label}", part["accuracy"], part["count"], part.get("interval"))
