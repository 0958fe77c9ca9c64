"""`hf-vqa ask`: one question about one photo."""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_vqa.choosing import is_worth_asking_kmnet
from hf_vqa.cli.options import (
    add_answer_options,
    add_model_options,
    add_overwrite_option,
    file_ending_in,
    open_model,
    refuse_to_replace,
)
from hf_vqa.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument("question", metavar="QUESTION")
    add_model_options(parser, required=False)
    add_answer_options(parser, top_k=3)
    parser.add_argument("--json", action="store_true", help="print the pipeline's list")
    parser.add_argument(
        "--plot", type=file_ending_in(".png", ".jpg", ".svg", ".pdf"), metavar="FILE.png", help="draw the evidence too"
    )
    add_overwrite_option(parser)


def run(options: argparse.Namespace) -> None:
    if not options.image.is_file():
        raise InputError(f"{options.image}: no such photo")
    if options.plot:
        refuse_to_replace(options.plot, options.image)

    from hf_vqa.inference.quick_start import quick_model
    from hf_vqa.runtime.calls import checked_question

    question = checked_question(options.question)
    is_plain = not (options.facts or options.concepts) and os.environ["HF_VQA_DEVICE"] in ("", "cpu")
    quick = quick_model(options.model or "starter-dag") if is_plain else None
    settings = {name: getattr(options, name) for name in ("top_k", "threshold", "choices", "force_answer")}
    answers: Any = quick and quick(options.image, question, **settings)
    if not answers or (not options.model and is_worth_asking_kmnet(question, answers, has_own_facts=False)):
        answers = _pipeline(options)(options.image, question, **settings)
    print(json.dumps(answers, indent=2) if options.json else "\n".join(_lines(answers)))
    if options.plot:
        from hf_vqa.report.plot import plot_answer

        plot_answer(options.plot, options.image, question, answers, overwrite=options.overwrite)


def _pipeline(options: argparse.Namespace) -> Any:
    from hf_vqa.models.processing import TASK
    from hf_vqa.pipelines import VqaPipeline

    model, processor = open_model(options.model, options)
    return VqaPipeline(model, processor=processor, task=TASK, device=model.device)


def _lines(answers: list[dict[str, Any]]) -> Iterator[str]:
    best, *others = answers
    if best["answer"] is not None:
        yield f"{best['answer']}  ({best['score']:.0%})"
    elif "note" not in best:
        yield f"No answer: the best guess, {best['best_guess']} ({best['score']:.0%}), is below the threshold."
    else:
        yield f"No answer: {best['note']}"
    evidence = [("step", step["sentence"]) for step in best.get("steps", ())]
    evidence += [(name, best[name]) for name in ("group", "layout") if best.get(name)]
    evidence += [("box", box) for box in best.get("boxes") or filter(None, [best.get("box")])]
    if "note" in best and (best["answer"] is not None or "best_guess" in best):
        evidence.append(("note", best["note"]) if best["answer"] is not None else ("guess", best["best_guess"]))
    evidence += [("facts", best["facts_note"])] if best.get("facts_note") else []
    if others:
        evidence.append(("or", ", ".join(f"{other['answer']} ({other['score']:.0%})" for other in others)))
    yield from (f"  {name:<7}{value}" for name, value in evidence)
