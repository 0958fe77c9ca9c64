"""All the frozen work on a question: BLIP's view of it, and the evidence. Training and answering both start here."""

from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hf_vqa.errors import InputError
from hf_vqa.runtime.contrast import admit_added_concepts, exact_likelihoods, name_leaves, on_average_photo, tree_of
from hf_vqa.runtime.dag import Dag, Row
from hf_vqa.runtime.examining import FusionOutputs, PhotoPhrase, PhotoQuestion, examine
from hf_vqa.runtime.logits import log_softmax, logsumexp
from hf_vqa.runtime.looking import QuestionFindings, Reading, findings_of, read_questions
from hf_vqa.runtime.parses import Parse
from hf_vqa.runtime.question_kinds import Kind
from hf_vqa.runtime.voting import YES_NO, Ballot, ballot_of
from hf_vqa.text.normalisation import NUMERAL_OF, canonical_answer
from hf_vqa.vision.fusion import REMEMBERED_PHOTOS, FusionEncoder

Result = TypeVar("Result")


class Observation(NamedTuple):
    """One question, ready for DAG's networks."""

    reading: Reading
    outputs: FusionOutputs  # with the likelihoods that the evidence has weighed
    findings: QuestionFindings
    offered: dict[str, float]  # the log-likelihood of each choice, or else of each alternative, in canonical form

    def columns(self) -> dict[str, Any]:
        return self.outputs._asdict() | {"absence": [self.findings.absence]}


def by_photos(dag: Dag, rows: Sequence[Row], work: Callable[[list[Row]], Sequence[Result]]) -> list[Result]:
    """Each row's result. `work` gets a few photos' rows at a time, so that their keys are computed only once."""
    order = sorted(range(len(rows)), key=lambda at: rows[at]["patches"].key)
    photos = [list(run) for _, run in groupby(order, lambda at: rows[at]["patches"].key)]
    pieces = [[*chain(*photos[at : at + REMEMBERED_PHOTOS])] for at in range(0, len(photos), REMEMBERED_PHOTOS)]
    done = dag.encoder.map(lambda places: work([rows[at] for at in places]), pieces)
    results = dict(zip(order, chain(*done), strict=True))
    return [results[at] for at in range(len(rows))]


def observe(dag: Dag, rows: Sequence[Row]) -> list[Observation]:
    encoder, readings = dag.encoder, read_questions(dag, [row["question"] for row in rows])
    offers, questions, phrases, uneven = [], [], [], {}
    for at, (row, reading) in enumerate(zip(rows, readings, strict=True)):
        offers.append(names := _offered(encoder, row, reading.parse))
        # Naming the expected answers spares the decoder a pass.
        wanted = names or (YES_NO if reading.parse.kind is Kind.EXISTS else ())
        questions.append(
            [PhotoQuestion(row["patches"], it, wanted) for it in wordings(row["question"], reading.parse)]
        )
        if reading.detector:
            phrases += [PhotoPhrase(row["patches"], text, reading.detector) for text in reading.phrases]
            if _is_uneven(encoder, row, names):
                uneven[at] = questions[at][0]
    asked, found = examine(encoder, [question for of_row in questions for question in of_row], phrases)
    results, detections = iter(asked), iter(found)
    usual = dict(zip(uneven, on_average_photo(dag, [*uneven.values()]), strict=True))
    observations = []
    for at, (reading, of_row, names) in enumerate(zip(readings, questions, offers, strict=True)):
        outputs = [next(results) for _ in of_row]
        findings = findings_of(dag, reading.parse, {text: next(detections) for text in reading.phrases})
        tree, states = tree_of(outputs[0]), np.mean([one.fusion_states for one in outputs], 0, dtype=np.float32)
        leaves = [name_leaves(encoder, name)[-1] for name in names]
        if names:  # what is on offer shares its likelihood anew
            exact = np.mean([exact_likelihoods(encoder, *it) for it in zip(of_row, outputs, strict=True)], 0)
            shares = dag.weights.contrasted(exact, usual[at]) if dag.weights and at in usual else log_softmax(exact)
            tree |= zip(leaves, (shares + logsumexp(exact)).tolist(), strict=True)
        elif reading.parse.kind is Kind.COUNT:
            _merge_number_words(encoder, tree)
        elif dag.added_concepts:
            admit_added_concepts(dag, of_row[0], tree)
        if dag.weights and (ballot := ballot_of(findings)):
            places, likelihoods, votes = ballot_in_tree(encoder, ballot, tree)
            if len(places) > 1:
                tree |= zip(places, dag.weights.weighed(ballot.vote, likelihoods, votes).tolist(), strict=True)
        weighed = FusionOutputs(
            np.asarray(states, np.float16), np.fromiter(tree, np.int64), np.fromiter(tree.values(), np.float32)
        )
        offered = {name: tree[leaf] for name, leaf in zip(names, leaves, strict=True)}
        observations.append(Observation(reading, weighed, findings, offered))
    return observations


def _is_uneven(encoder: FusionEncoder, row: Row, names: Sequence[str]) -> bool:
    """Whether the names' likelihoods need evening out. Alternatives of one length are even, being in the question."""
    lengths = {len(name_leaves(encoder, name)) for name in names}
    return (bool(row.get("choices")) and set(names) != set(YES_NO)) or len(lengths) > 1


def _merge_number_words(encoder: FusionEncoder, tree: dict[int, float]) -> None:
    """The words "none" and "two" are the same counts as 0 and 2, so their likelihood goes to those."""
    for word, numeral in NUMERAL_OF.items():
        source, target = (next(filter(tree.__contains__, name_leaves(encoder, it)), None) for it in (word, numeral))
        if source and target and source != target:
            tree[target] = float(np.logaddexp(tree[target], tree.pop(source)))


def _offered(encoder: FusionEncoder, row: Row, parse: Parse) -> tuple[str, ...]:
    names = row.get("choices") or [alternative.text for alternative in parse.alternatives]
    if not names and parse.kind is Kind.EXISTS and len(parse.targets) > 1:  # the decoder would name one of the things
        names = YES_NO
    distinct = tuple(sorted(set(map(canonical_answer, names))))
    if row.get("choices") and len({name_leaves(encoder, name)[-1] for name in distinct}) < len(distinct):
        raise InputError(f"this model cannot tell the choices {', '.join(names):.200} apart. It reads English.")
    return distinct


def wordings(question: str, parse: Parse) -> list[str]:
    """With its alternatives in alphabetical order and in the reverse, so that the order asked in cannot matter."""
    names = sorted((alternative.text for alternative in parse.alternatives), key=canonical_answer)
    texts = []
    for ordered in (names, names[::-1]) if names else ([],):
        text = question
        for place, name in zip(reversed(parse.alternatives), reversed(ordered), strict=True):
            text = text[: place.start] + name + text[place.end :]
        texts.append(text)
    return texts


def ballot_in_tree(
    encoder: FusionEncoder, ballot: Ballot, tree: dict[int, float]
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The leaves that the ballot's answers pass through, with their likelihoods and their votes."""
    votes: dict[int, float] = {}
    for answer, score in zip(ballot.answers, ballot.scores.tolist(), strict=True):
        if leaf := next((leaf for leaf in name_leaves(encoder, answer) if leaf in tree), None):
            votes.setdefault(leaf, score)
    return list(votes), np.array([tree[leaf] for leaf in votes]), np.array(list(votes.values()))
