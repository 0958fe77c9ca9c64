"""Reading a question, and looking in its photo for the things that it names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import xxhash
from torch.nn.utils.rnn import pad_sequence

from hf_vqa.models.dag.detection import Detector
from hf_vqa.models.dag.evidence import Evidence
from hf_vqa.models.dag.parses import Parse, decode_parses
from hf_vqa.models.dag.parsing import Kind
from hf_vqa.models.dag.probing import PROBES_AT_ONCE, Detection, detect
from hf_vqa.vision.fusion import FusionEncoder, Patches
from hf_vqa.vision.result_cache import Arrays, cached

MOST_PHRASES = 6  # of a question's premises, and likewise of its targets


class QuestionFindings(NamedTuple):
    """What a question names, and what its photo shows of that."""

    parse: Parse
    detections: dict[str, Detection]  # by the phrase's text
    absence: float  # the probability that the least visible premise is not there
    least_visible: str | None


def parse_questions(evidence: Evidence, encoder: FusionEncoder, questions: Sequence[str]) -> list[Parse]:
    distinct = list(dict.fromkeys(questions))
    encodings = encoder.tokenizer.backend_tokenizer.encode_batch(distinct)
    ids = pad_sequence([torch.tensor(encoding.ids) for encoding in encodings], batch_first=True).to(encoder.device)
    outputs = evidence.parser(encoder.word_embeddings[ids], ids != 0)
    offsets = [encoding.offsets + [(0, 0)] * (ids.shape[1] - len(encoding)) for encoding in encodings]
    parse_of = dict(zip(distinct, decode_parses(distinct, offsets, outputs), strict=True))
    return [parse_of[question] for question in questions]


def look_for(
    encoder: FusionEncoder, detectors: Sequence[Detector], photos: Sequence[Patches], phrases: Sequence[str]
) -> list[Detection]:
    """Each phrase with the detector and photo at the same place. For a stored photo, a detector looks only once."""

    def compute(places: list[int]) -> list[Arrays]:
        found: dict[int, Detection] = {}
        for detector in digests:
            own = [at for at in places if detectors[at] is detector]
            found |= zip(
                own, detect(detector, encoder, [photos[at] for at in own], [phrases[at] for at in own]), strict=True
            )
        return [
            {name: torch.as_tensor(values).numpy() for name, values in found[at]._asdict().items()} for at in places
        ]

    digests = {it: _digest(it) if photos[0].store else str(id(it)) for it in dict.fromkeys(detectors)}
    jobs = [
        (photo, ("detection", digests[detector], phrase.lower()))
        for detector, photo, phrase in zip(detectors, photos, phrases, strict=True)
    ]
    return [
        Detection(float(arrays["presence"]), *(torch.tensor(arrays[name]) for name in Detection._fields[1:]))
        for arrays in cached(jobs, compute, PROBES_AT_ONCE)
    ]


def _digest(module: torch.nn.Module) -> str:
    digest = xxhash.xxh3_128()
    for tensor in module.state_dict().values():
        digest.update(tensor.float().cpu().contiguous().numpy())
    return digest.hexdigest()


def detectors_for(model: Any, encoder: FusionEncoder, questions: Sequence[str]) -> list[Detector]:
    """A detector that learnt a user's field serves that field's questions, and the starter's serves the rest."""
    chosen = [model.evidence.detector] * len(questions)
    for at, detector in model.taught_detectors.items():
        logits = model.networks[int(at)].gate(encoder.mean_embeddings(questions).half()).tolist()
        chosen = [detector if logit > 0 else earlier for logit, earlier in zip(logits, chosen, strict=True)]
    return chosen


def find(
    model: Any, encoder: FusionEncoder, photos: Sequence[Patches], questions: Sequence[str]
) -> list[QuestionFindings]:
    """A model with no `evidence` takes every question to be about the whole scene."""
    if (evidence := model.evidence) is None:
        return [QuestionFindings(Parse(Kind.SCENE, 1.0), {}, 0.0, None) for _ in questions]
    detectors = detectors_for(model, encoder, questions)
    parses = parse_questions(evidence, encoder, questions)
    wanted = [
        (at, phrase.text)
        for at, parse in enumerate(parses)
        for phrase in (*parse.premises[:MOST_PHRASES], *_sought(parse))
    ]
    detections: list[dict[str, Detection]] = [{} for _ in parses]
    found = look_for(
        encoder, [detectors[at] for at, _ in wanted], [photos[at] for at, _ in wanted], [text for _, text in wanted]
    )
    for (at, text), detection in zip(wanted, found, strict=True):
        detections[at][text] = detection
    return [_findings(evidence, *of_question) for of_question in zip(parses, detections, strict=True)]


def _sought(parse: Parse) -> Sequence:
    return parse.targets[:MOST_PHRASES] if parse.kind in (Kind.COUNT, Kind.EXISTS) else ()


def premise_clues(parse: Parse, detections: dict[str, Detection]) -> torch.Tensor:
    """(3, premises): the arguments of `Evidence.absence`."""
    premises = parse.premises[:MOST_PHRASES]
    return torch.tensor([[detections[it.text].presence, it.probability, it is parse.subject] for it in premises]).T


def _findings(evidence: Evidence, parse: Parse, detections: dict[str, Detection]) -> QuestionFindings:
    if not parse.premises:
        return QuestionFindings(parse, detections, 0.0, None)
    log_odds, at = evidence.absence(*premise_clues(parse, detections)).max(0)
    return QuestionFindings(parse, detections, float(log_odds.sigmoid()), parse.premises[int(at)].text)
