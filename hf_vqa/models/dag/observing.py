"""All the frozen work on a question: BLIP's view of it, and the evidence. Training and answering both start here."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch

from hf_vqa.errors import InputError
from hf_vqa.models.dag.contrast import admit_added_concepts, exact_likelihoods, name_leaves, on_average_photo, tree_of
from hf_vqa.models.dag.looking import QuestionFindings, find
from hf_vqa.models.dag.parses import Parse
from hf_vqa.models.dag.parsing import Kind
from hf_vqa.models.dag.voting import YES_NO, Ballot, ballot_of
from hf_vqa.models.processing import Row
from hf_vqa.text.normalisation import NUMERAL_OF, canonical_answer
from hf_vqa.vision.fusion import REMEMBERED_PHOTOS, FusionEncoder, fusion_encoder
from hf_vqa.vision.fusion_outputs import FusionOutputs, PhotoQuestion, fusion_outputs


class Observation(NamedTuple):
    """One question, ready for DAG's networks."""

    outputs: FusionOutputs  # with the likelihoods that the evidence has weighed
    findings: QuestionFindings
    offered: dict[str, float]  # the log-likelihood of each choice, or else of each alternative, in canonical form

    def columns(self) -> dict[str, Any]:
        return self.outputs._asdict() | {"absence": [self.findings.absence]}


@torch.no_grad()
def observe(model: Any, rows: Sequence[Row]) -> list[Observation]:
    """Each row has its photo's `patches`. A few photos go at a time, so that their keys are computed only once."""
    encoder = fusion_encoder(model.config.feature_spec, model.device)
    order = sorted(range(len(rows)), key=lambda at: rows[at]["patches"].key)
    photos = [list(run) for _, run in groupby(order, lambda at: rows[at]["patches"].key)]
    observations: dict[int, Observation] = {}
    for start in range(0, len(photos), REMEMBERED_PHOTOS):
        places = [at for run in photos[start : start + REMEMBERED_PHOTOS] for at in run]
        observations |= zip(places, _observe(model, encoder, [rows[at] for at in places]), strict=True)
    return [observations[at] for at in range(len(rows))]


def _observe(model: Any, encoder: FusionEncoder, rows: Sequence[Row]) -> list[Observation]:
    evidence = model.evidence
    findings = find(model, encoder, [row["patches"] for row in rows], [row["question"] for row in rows])
    offers = [_offered(row, found.parse) for row, found in zip(rows, findings, strict=True)]
    questions = [
        [PhotoQuestion(row["patches"], text, names) for text in wordings(row["question"], found.parse)]
        for row, found, names in zip(rows, findings, offers, strict=True)
    ]
    results = iter(fusion_outputs(encoder, [question for of_row in questions for question in of_row]))
    uneven = [at for at, row in enumerate(rows) if evidence is not None and _is_uneven(encoder, row, offers[at])]
    usual = dict(zip(uneven, on_average_photo(model, encoder, [questions[at][0] for at in uneven]), strict=True))
    observations = []
    for at, (of_row, found, names) in enumerate(zip(questions, findings, offers, strict=True)):
        outputs = [next(results) for _ in of_row]
        tree, states = tree_of(outputs[0]), np.mean([one.fusion_states for one in outputs], 0, dtype=np.float32)
        leaves = [name_leaves(encoder, name)[-1] for name in names]
        if names:  # what is on offer shares its likelihood anew
            exact = torch.stack([exact_likelihoods(encoder, *it) for it in zip(of_row, outputs, strict=True)]).mean(0)
            shares = evidence.contrasted(exact, usual[at]) if at in usual else exact.log_softmax(0)
            tree |= zip(leaves, (shares + exact.logsumexp(0)).tolist(), strict=True)
        elif found.parse.kind is Kind.COUNT:
            _merge_number_words(encoder, tree)
        elif evidence is not None and model.config.added_concepts:
            admit_added_concepts(model, encoder, of_row[0], tree)
        if evidence is not None and (ballot := ballot_of(found)):
            places, likelihoods, votes = ballot_in_tree(encoder, ballot, tree)
            if len(places) > 1:
                tree |= zip(places, evidence.weighed(ballot.vote, likelihoods, votes).tolist(), strict=True)
        arrays = np.fromiter(tree, np.int64), np.fromiter(tree.values(), np.float32)
        offered = {name: tree[leaf] for name, leaf in zip(names, leaves, strict=True)}
        observations.append(Observation(FusionOutputs(np.asarray(states, np.float16), *arrays), found, offered))
    return observations


def _is_uneven(encoder: FusionEncoder, row: Row, names: Sequence[str]) -> bool:
    """Whether the names' likelihoods need evening out. Alternatives of one length are even, being in the question."""
    paths = [name_leaves(encoder, name) for name in names]
    if row.get("choices") and len({path[-1] for path in paths}) < len(paths):
        raise InputError(
            f"this model cannot tell the choices {', '.join(row['choices']):.200} apart. It reads English."
        )
    return (bool(row.get("choices")) and set(names) != set(YES_NO)) or len(set(map(len, paths))) > 1


def _merge_number_words(encoder: FusionEncoder, tree: dict[int, float]) -> None:
    """The words "none" and "two" are the same counts as 0 and 2, so their likelihood goes to those."""
    for word, numeral in NUMERAL_OF.items():
        source, target = (next(filter(tree.__contains__, name_leaves(encoder, it)), None) for it in (word, numeral))
        if source and target and source != target:
            tree[target] = float(np.logaddexp(tree[target], tree.pop(source)))


def _offered(row: Row, parse: Parse) -> tuple[str, ...]:
    names = row.get("choices") or [alternative.text for alternative in parse.alternatives]
    if not names and parse.kind is Kind.EXISTS and len(parse.targets) > 1:  # the decoder would name one of the things
        names = YES_NO
    return tuple(sorted(set(map(canonical_answer, names))))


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
) -> tuple[list[int], torch.Tensor, torch.Tensor]:
    """The leaves that the ballot's answers pass through, with their likelihoods and their votes."""
    votes: dict[int, float] = {}
    for answer, score in zip(ballot.answers, ballot.scores.tolist(), strict=True):
        if leaf := next((leaf for leaf in name_leaves(encoder, answer) if leaf in tree), None):
            votes.setdefault(leaf, score)
    return list(votes), torch.tensor([tree[leaf] for leaf in votes]), torch.tensor(list(votes.values()))
