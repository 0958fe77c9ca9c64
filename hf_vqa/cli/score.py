"""`hf-vqa score`: any model's score on a table, the official VQA and GQA scores, and a check of a submission."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_vqa.cli.options import add_columns_option

_PREDICTIONS = "an official results file, the output of `hf-vqa predict`, or a table with question_id and answer"
_FILES = "Files may be gzipped or zipped. Name one file of several in a zip as ARCHIVE.zip/NAME.json."
_SHOWN_CHANGES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tasks = parser.add_subparsers(dest="task", required=True, metavar="TASK")
    table = tasks.add_parser("table", help="any model's accuracy on a table or a dataset, and two models compared")
    table.add_argument("--answers", required=True, metavar="FILE", help="a table of true answers, or a dataset")
    table.add_argument(
        "--predictions",
        required=True,
        nargs="+",
        action="extend",
        type=Path,
        metavar="FILE",
        help="answers by question_id, or by image and question. Further files are compared with the first",
    )
    table.add_argument("--split", metavar="S", help="(default: all of a table, and a dataset's test split)")
    add_columns_option(table)
    table.add_argument("--json", action="store_true", help="print every figure, and every changed answer, as JSON")
    vqa = tasks.add_parser("vqa", help="the official accuracy of VQA v2 and VQA-CP", epilog=_FILES)
    vqa.add_argument("--annotations", required=True, metavar="FILE", help="the official annotations")
    gqa = tasks.add_parser("gqa", help="the official GQA metrics", epilog=_FILES)
    gqa.add_argument(
        "--questions", required=True, nargs="+", metavar="FILE", help="the official questions, or their shards"
    )
    for scorer in (vqa, gqa):
        scorer.add_argument("--predictions", required=True, metavar="FILE", help=_PREDICTIONS)
        scorer.add_argument("--json", action="store_true", help="print every figure as JSON")
    vqa.add_argument("--per-question", action="store_true", help="add each question's score")
    gqa.add_argument("--choices", nargs="+", default=[], metavar="FILE", help="for validity and plausibility")
    gqa.add_argument("--scene-graphs", metavar="FILE", help="for grounding")
    gqa.add_argument("--attentions", metavar="FILE", help="for grounding")
    check = tasks.add_parser("check", help="check the ids of an EvalAI submission", epilog=_FILES)
    check.add_argument("kind", choices=["vqa", "gqa"])
    check.add_argument("--questions", required=True, metavar="FILE", help="the official questions to be covered")
    check.add_argument("--predictions", required=True, metavar="FILE", help="the submission")


def run(options: argparse.Namespace) -> None:
    if options.task == "check":
        print(_check(options))
        return
    from hf_vqa.scoring.official_scores import score_gqa_files, score_vqa_files

    if options.task == "table":
        from hf_vqa.data.table_scores import score_table

        result = score_table(options.answers, options.predictions, options.split, options.columns)
        lines = _table_lines(result)
    elif options.task == "vqa":
        result = score_vqa_files(options.annotations, options.predictions, per_question=options.per_question)
        lines = _vqa_lines(result)
    else:
        extras = {"choices": options.choices, "scene_graphs": options.scene_graphs, "attentions": options.attentions}
        result = score_gqa_files(options.questions, options.predictions, **extras)
        lines = _gqa_lines(result)
    print(json.dumps(result, indent=2) if options.json else "\n".join(lines))


def _check(options: argparse.Namespace) -> str:
    from hf_vqa.scoring.official_files import expected_ids
    from hf_vqa.scoring.submissions import check_submission

    count = check_submission(options.predictions, options.kind, expected_ids(options.questions, options.kind))
    return f"{options.predictions}: answers each of the {count:,} questions once, in the form that the server takes"


def score_line(name: str, value: float, count: int | None = None, interval: list[float] | None = None) -> str:
    size = "" if count is None else f"{count:,} question{'s' * (count != 1)}"
    spread = "" if interval is None else "95% interval {:.2f} to {:.2f}".format(*interval)
    return f"{name:<32}{value:6.2f}  {size:>17}  {spread}".rstrip()


def _note_lines(result: dict[str, Any]) -> Iterator[str]:
    if notes := result.get("notes"):
        yield from ["", *notes]


def _table_lines(result: dict[str, Any]) -> Iterator[str]:
    others = result.get("comparisons", [])
    for scores in (result, *others):
        if others:
            yield f"{scores['predictions']}" if scores is result else f"\n\n{scores['predictions']}"
        yield from summary_lines(scores)
        yield from _note_lines(scores)
    for scores in others:
        yield f"\n\n{scores['predictions']} against {result['predictions']}"
        yield from _comparison_lines(scores)


def _comparison_lines(scores: dict[str, Any]) -> Iterator[str]:
    low, high = interval = scores["difference_interval"]
    yield score_line("paired difference", scores["difference"], scores["count"], interval)
    if low <= 0 <= high:
        yield "The interval includes 0, so these questions do not tell the two apart."
    changed = scores["changed"]
    yield f"\nAnswers that changed: {len(changed):,} ({scores['better']:,} better, {scores['worse']:,} worse)"
    for change in sorted(changed, key=lambda change: not change["difference"])[:_SHOWN_CHANGES]:
        effect = "better" if change["difference"] > 0 else "worse" if change["difference"] else "same"
        asked = " ".join(repr(change[name][:80]) for name in ("question_id", "question") if change[name])
        before, after, true = (change[name][:80] for name in ("before", "after", "answer"))
        yield f"  {effect:<7}{asked}: {before!r} became {after!r}, and the reference is {true!r}"
    if len(changed) > _SHOWN_CHANGES:
        yield f"  and {len(changed) - _SHOWN_CHANGES:,} more, which --json lists"


def _vqa_lines(result: dict[str, Any]) -> Iterator[str]:
    yield score_line("overall (official)", result["overall"], result["count"], result["interval"])
    yield score_line("fully normalised", result["normalised"], result["count"], result["normalisedInterval"])
    yield from _note_lines(result)
    if result["perAnswerType"]:
        yield "\nper answer type"
    for name, value in result["perAnswerType"].items():
        yield score_line(f"  {name}", value, result["countPerAnswerType"][name], result["intervalPerAnswerType"][name])
    if result["perQuestionType"]:
        yield "\nper question type"
    for name, value in result["perQuestionType"].items():
        yield score_line(f"  {name}", value, result["countPerQuestionType"][name])
    if "perQuestion" in result:
        yield "\nper question"
        yield from (score_line(f"  {key}", value) for key, value in result["perQuestion"].items())


def _gqa_lines(result: dict[str, Any]) -> Iterator[str]:
    yield score_line("accuracy", result["accuracy"], result["count"], result["interval"])
    for name, value in result.items():
        if value is None:
            yield f"{name:<32}unavailable: {result['unavailable'][name]}"
        elif name.startswith("accuracyPer"):
            yield f"\n{name}"
            yield from (score_line(f"  {label}", part["accuracy"], part["count"]) for label, part in value.items())
        elif isinstance(value, float) and name != "accuracy":
            yield score_line(f"{name} (lower is better)" if name == "distribution" else name, value)
    yield from _note_lines(result)
    if ignored := result["ignoredPredictions"]:
        yield f"\nPredictions ignored, since their ids are not among the questions: {ignored:,}"


def summary_lines(result: dict[str, Any]) -> Iterator[str]:
    yield score_line("accuracy", result["accuracy"], result["count"], result["interval"])
    for name in (
        "normalised_accuracy",
        "lenient_accuracy",
        "group_accuracy",
        "calibration_error",
        "would_decline",
        "accuracy_when_declining",
    ):
        if name in result:
            yield score_line(name.replace("_", " "), result[name])
    if "triplets" in result:
        yield from (score_line(f"triplet {name}", result["triplets"][name]) for name in ("precision", "recall", "f1"))
    if "learnt_photos" in result:
        learnt, scored = result["learnt_photos"], result["scored_photos"]
        yield f"The model learnt from {learnt:,} of these {scored:,} photos{', which flatters it' * bool(learnt)}."
    for name, parts in result.items():
        if name.startswith("by_") or name == "diagnosis":
            yield f"\n{name.replace('_', ' ')}"
            for label, part in parts.items():
                yield score_line(f"  {label}", part["accuracy"], part["count"], part.get("interval"))
