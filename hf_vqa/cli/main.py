"""Picks the subcommand, and turns faults in the input into one message."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from hf_vqa import __version__
from hf_vqa.errors import InputError

COMMANDS = {
    "ask": "answer a question about a photo, with the evidence",
    "prepare": "turn a table or a benchmark's files into a dataset",
    "generate": "build an HVQR-style benchmark from scene graphs and facts",
    "cluster": "group a list of answers into a label space",
    "extract": "turn photos or published feature files into a feature store",
    "train": "train a model",
    "tune": "fine-tune the upper layers of the BLIP backbone",
    "evaluate": "score a model on a dataset",
    "predict": "answer every row of a table or dataset, or ask a folder of photos",
    "score": "score predictions as the official scorers do",
    "export": "write a model as ONNX files, which answer without torch",
    "demo": "run the Gradio app, or publish it as a Space",
}


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command's module is imported, which keeps start-up short."""
    parser = argparse.ArgumentParser(prog="hf-vqa", description="Small, fast, explainable visual question answering.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name == chosen:
            module = import_module(f"hf_vqa.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


@contextmanager
def _on_device(name: str | None) -> Iterator[None]:
    """Every part finds its device through this variable."""
    earlier = os.environ.get("HF_VQA_DEVICE", "")
    os.environ["HF_VQA_DEVICE"] = name or earlier
    try:
        yield
    finally:
        os.environ["HF_VQA_DEVICE"] = earlier


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours. Collecting among the libraries' million objects costs seconds
        gc.set_threshold(100_000, 20, 100)
        atexit.register(gc.freeze)
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    options = build_parser(arguments[0] if arguments else None).parse_args(arguments)
    logger = logging.getLogger("hf_vqa")
    handler = logging.StreamHandler(sys.stderr)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        with _on_device(getattr(options, "device", None)):
            options.run(options)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141
    except (InputError, OSError) as error:
        print(f"hf-vqa: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("hf-vqa: interrupted", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
    return 0
