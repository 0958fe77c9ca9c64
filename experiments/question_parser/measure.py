"""Measures the question parser: `python measure.py DATA_FOLDER parser.safetensors`. It prints each mistake too."""

import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path

from labels import HELD_OUT, Labelled, content_lines
from reader import Reader
from safetensors.torch import load_file

from hf_vqa.models.dag.parsing import QuestionParser
from hf_vqa.runtime.parses import Parse
from hf_vqa.runtime.question_kinds import Kind, Role

PHOTO_QUESTIONS = {"coco": "validation", "gqa-testdev": "validation", "daquar": "train", "slake": "train"}


def checks(truth: Labelled, parse: Parse) -> dict[str, bool]:
    """Phrases are right when all their spans are. A part that neither has is not counted."""

    def spans(*roles: Role) -> set[tuple[int, int]]:
        return {(start, end) for start, end, role in truth.roles if role in roles}

    result = {"kind": parse.kind is truth.kind}
    for name, expected, phrases in (
        ("premises", spans(Role.SUBJECT, Role.REFERENCE, Role.PREMISE), parse.premises),
        ("subject", spans(Role.SUBJECT), [parse.subject]),
        ("reference", spans(Role.REFERENCE), [parse.reference]),
        ("targets", spans(Role.TARGET), parse.targets),
        ("alternatives", set(truth.alternatives), parse.alternatives),
    ):
        found = {(phrase.start, phrase.end) for phrase in phrases if phrase}
        if expected or found:
            result[name] = found == expected
    for name in ("scope", "side", "needs_all"):
        if getattr(truth, name) >= 0:
            result[name] = getattr(parse, name) == getattr(truth, name)
    return result | {"everything": all(result.values())}


def summary(parse: Parse) -> str:
    phrases = {name: [p.text for p in getattr(parse, name)] for name in ("premises", "targets", "alternatives")}
    names = [each.name for each in (parse.kind, parse.scope, parse.side) if each is not None]
    return " ".join([*names, f"{parse.probability:.2f}", *(f"{k}={v}" for k, v in phrases.items() if v)])


def measure_held_out(reader: Reader, parser: QuestionParser, path: Path) -> None:
    truths, scores = [Labelled.read(line) for line in content_lines(path)], defaultdict(list)
    for truth, parse in zip(truths, reader.parse(parser, [truth.question for truth in truths]), strict=True):
        result = checks(truth, parse)
        for name, is_right in result.items():
            scores[name].append(is_right)
        if not result["everything"]:
            print(f"  {truth.question} -> {summary(parse)}")
    print(f"{path.stem}:", ", ".join(f"{name} {sum(right)}/{len(right)}" for name, right in scores.items()))
    print("commonest kind:", max(Counter(truth.kind for truth in truths).values()))


def measure_real(reader: Reader, parser: QuestionParser, table: Path, split: str) -> None:
    """These have no parses, but all are about a photo, and the answer shows whether the alternatives were found."""
    with table.open(encoding="utf-8") as file:
        answers = {row["question"]: row["answer"].lower() for row in csv.DictReader(file) if row["split"] == split}
    parses = dict(zip(answers, reader.parse(parser, list(answers)), strict=True))
    unrelated = [question for question, parse in parses.items() if parse.kind is Kind.UNRELATED]
    offered = [
        answers[question] in [phrase.text.lower() for phrase in parse.alternatives]
        for question, parse in parses.items()
        if " or " in question and answers[question] not in ("yes", "no")
    ]
    print(f"{table.parent.name}: {len(unrelated)}/{len(parses)} called unrelated {unrelated[:12]}")
    print(f"  the answer is one of the alternatives in {sum(offered)}/{len(offered)} open questions with 'or'")


if __name__ == "__main__":
    reader, parser = Reader(), QuestionParser().eval()
    parser.load_state_dict(load_file(sys.argv[2]))
    for path in HELD_OUT:
        measure_held_out(reader, parser, path)
    for name, split in PHOTO_QUESTIONS.items():
        measure_real(reader, parser, Path(sys.argv[1], name, "questions.csv"), split)
