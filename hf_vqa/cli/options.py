"""Options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hf_vqa.errors import InputError


def add_photo_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=Path, metavar="DIR", help="where the photos are, if not where they were")
    parser.add_argument("--features", type=Path, metavar="DIR", help="a feature store (default: the shared cache)")


def add_columns_option(parser: argparse.ArgumentParser) -> None:
    summary = "a table's headings, as image=img_name; or its columns in order, if it has no header"
    parser.add_argument("--columns", nargs="+", action="extend", metavar="NAME", help=summary)


def add_model_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--model", required=required, metavar="M", help="a folder, a Hub id, starter-dag or starter-kmnet"
    )
    add_facts_option(parser)
    parser.add_argument("--concepts", type=Path, metavar="FILE", help="more answers for DAG, as {group: [concepts]}")
    add_device_option(parser)


def add_facts_option(parser: argparse.ArgumentParser) -> None:
    summary = "a table of subject, relation and object, for KM-net; may be repeated"
    parser.add_argument("--facts", type=Path, action="append", default=[], metavar="FILE", help=summary)


def add_answer_options(parser: argparse.ArgumentParser, top_k: int) -> None:
    parser.add_argument(
        "--top-k", type=at_least_one, default=top_k, metavar="K", help="answers to give (default: %(default)s)"
    )
    parser.add_argument(
        "--threshold", type=fraction, default=0.0, metavar="SCORE", help="abstain below this score, from 0 to 1"
    )
    parser.add_argument("--choices", nargs="+", metavar="ANSWER", help="answer with one of these, in any words")
    parser.add_argument(
        "--force-answer", action="store_true", help="answer even if the photo lacks what the question names"
    )


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="NAME", help="cpu, cuda, cuda:1 or mps (default: a GPU, if there is one)")


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace FILE even if hf-vqa did not write it, or it was edited"
    )


def at_least_one(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be between 0 and 1")
    return float(text)


def file_ending_in(*endings: str) -> Callable[[str], Path]:
    def file(text: str) -> Path:
        if Path(text).suffix.lower() not in endings or Path(text).is_dir():
            raise argparse.ArgumentTypeError(f"must be a file whose name ends in {' or '.join(endings)}")
        return Path(text)

    return file


def open_model(name: str | None, options: argparse.Namespace) -> tuple[Any, Any]:
    """The model on this process's device, with the user's facts and concepts, and its processor.

    With no name, it is both starters, of which the surer answers.
    """
    from hf_vqa.concepts.label_space import LabelSpace
    from hf_vqa.hardware import processes
    from hf_vqa.inference.automatic import load_automatic
    from hf_vqa.models.loading import load_model

    model, processor = load_model(name) if name else load_automatic()
    for facts in options.facts:
        model = model.with_facts(facts)
    if options.concepts:
        model = model.with_concepts(LabelSpace.load(options.concepts).groups)
    return model.to(processes().device), processor


def refuse_to_replace(out: Path, *inputs: str | Path | None) -> None:
    if out.is_dir():
        raise InputError(f"{out}: is a folder, and a file name is needed")
    for source in inputs:
        if source and out.exists() and Path(source).exists() and out.resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"{out}: is one of this command's inputs. Name another file.")
