"""`hf-vqa cluster`: a list of answers to a label space."""

import argparse
import logging
from functools import partial
from pathlib import Path

from hf_vqa.cli.options import add_device_option, add_overwrite_option
from hf_vqa.concepts.building import build_label_space, distinct_concepts
from hf_vqa.concepts.label_space import LabelSpace, read_typed_json
from hf_vqa.errors import InputError, Problems
from hf_vqa.files.writing import atomic_file

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("answers", type=Path, metavar="ANSWERS", help="a JSON list of answers, or an object of counts")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="gets {group name: [concepts]}")
    add_overwrite_option(parser)
    parser.add_argument("--base", type=Path, metavar="FILE", help="a label space to keep as it is and add to")
    parser.add_argument("--random", action="store_true", help="the control: same group sizes, shuffled concepts")
    parser.add_argument("--seed", type=int, default=0, help="for k-means and --random (default: 0)")
    add_device_option(parser)
    paper = parser.add_argument_group("the paper's method, in place of the curated groups")
    paper.add_argument("--groups", type=int, metavar="N", help="make N groups by k-means, then check them in WordNet")
    paper.add_argument("--glove", type=Path, metavar="FILE", help="GloVe vectors, in place of all-MiniLM-L6-v2")
    paper.add_argument("--wordnet", type=Path, metavar="DIR", help="WordNet's folder (default: /usr/share/wordnet)")
    paper.add_argument("--no-wordnet", action="store_true", help="keep the k-means groups unchecked")
    paper.add_argument("--multi-group", action="store_true", help="let a word be in one group for each of its senses")


def run(options: argparse.Namespace) -> None:
    from hf_vqa.concepts.clustering import cluster_concepts, shuffled
    from hf_vqa.concepts.word_vectors import embed_phrases, glove_phrases
    from hf_vqa.concepts.wordnet import STANDARD_FOLDER, WordNet

    _check_options(options)
    concepts = _read_answers(options.answers)
    if options.groups is None:
        space = build_label_space(concepts, LabelSpace.load(options.base) if options.base else None)
    else:
        space = cluster_concepts(
            concepts,
            options.groups,
            embed=partial(glove_phrases, options.glove) if options.glove else embed_phrases,
            wordnet=None if options.no_wordnet else WordNet(options.wordnet or STANDARD_FOLDER),
            multi_group=options.multi_group,
            seed=options.seed,
        )
    if options.random:
        space = shuffled(space, options.seed)
    if options.base and options.out.exists() and options.out.samefile(options.base):
        with atomic_file(options.out) as grown:  # it holds the user's edits, so it stays the user's file
            grown.write_text(space.to_json(), encoding="utf-8")
    else:
        space.save(options.out, overwrite=options.overwrite)
    print(f"{len(space.concepts):,} concepts in {len(space.groups):,} groups: {options.out}")


def _check_options(options: argparse.Namespace) -> None:
    given = {name for name, value in vars(options).items() if value is not None and value is not False}
    for name in ("glove", "wordnet", "no_wordnet", "multi_group"):
        if name in given and "groups" not in given:
            raise InputError(f"{_flag(name)} needs --groups N")
    for one, other in [
        ("base", "groups"),
        ("base", "random"),
        ("no_wordnet", "wordnet"),
        ("no_wordnet", "multi_group"),
    ]:
        if {one, other} <= given:
            raise InputError(f"{_flag(one)} and {_flag(other)} cannot be used together")
    if not 0 <= options.seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}")
    if options.out.resolve() == options.answers.resolve():
        raise InputError(f"{options.out}: --out would overwrite the answers; give another name")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read_answers(path: Path) -> list[str]:
    answers = read_typed_json(path)
    is_counts = isinstance(answers, dict) and all(_is_count(count) for count in answers.values())
    if not (isinstance(answers, list) or is_counts):
        raise InputError(f'{path}: must be a list of answers, ["red", "dog"], or their counts, {{"red": 3, "dog": 1}}')
    problems = Problems(path)
    for position, answer in enumerate(answers, 1):
        if not isinstance(answer, str):
            problems.add(f"item {position} is {answer!r:.40}; an answer is text in double quotes")
    problems.raise_if_any()
    if blanks := sum(not answer.strip() for answer in answers):
        logger.info("%s: blank answers, which no group can hold: %d", path, blanks)
    if not (concepts := distinct_concepts(answers)):
        raise InputError(f"{path}: holds no answers")
    return concepts


def _is_count(value: object) -> bool:
    """The reader gives numbers as text."""
    return isinstance(value, str) and value.replace(".", "", 1).isdigit()
