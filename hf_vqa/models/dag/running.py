"""Handing a torch model with the pretrained grounding to `hf_vqa.runtime`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
import xxhash
from torch import nn

from hf_vqa.files.cache import UnwritableCacheError
from hf_vqa.models.dag.exportable import Example, Gates, Prior, Scorer, detector_example, parser_example
from hf_vqa.models.processing import Columns, Row
from hf_vqa.pretrained import quietly
from hf_vqa.recent import Recent
from hf_vqa.runtime.dag import Dag
from hf_vqa.runtime.examining import PhotoPhrase, examine
from hf_vqa.runtime.observing import Observation, by_photos, observe
from hf_vqa.runtime.probing import Detection, PhraseDetector
from hf_vqa.vision.blip import fusion_encoder
from hf_vqa.vision.compiled import compiled_folder, made_once
from hf_vqa.vision.eager import EagerNetwork, OneThreadNetwork
from hf_vqa.vision.fusion import FusionEncoder, Patches
from hf_vqa.vision.onnx_writing import write_onnx
from hf_vqa.vision.sessions import ONNX, Network, OnnxNetwork

_networks: Recent[str, OnnxNetwork] = Recent(16)
_digests: WeakKeyDictionary[nn.Module, tuple[list, list, str]] = WeakKeyDictionary()


def runtime_of(model: Any, processor: Any = None) -> Dag:
    """It follows the model's weights as they are now, and costs little, so it is made anew for each batch."""
    evidence, device = model.evidence, model.device
    encoder = fusion_encoder(model.config.feature_spec, device)
    parser, detectors = _evidence_networks(model, encoder) if evidence else (None, {})
    eager = OneThreadNetwork if encoder.settings.runtime == ONNX else EagerNetwork
    return Dag(
        encoder=encoder,
        tokenizer=processor and processor.tokenizer.backend_tokenizer,
        prior=eager(Prior(model), device),
        gates=eager(Gates(model), device),
        scorer=eager(Scorer(model), device),
        weights=evidence and evidence.weights(),
        parser=parser,
        detectors=detectors,
        **description(model),
    )


def _evidence_networks(model: Any, encoder: FusionEncoder) -> tuple[Network, dict[int, PhraseDetector]]:
    """They take BLIP's runtime, or two pools of threads would fight over the cores."""
    if encoder.settings.runtime == ONNX:
        with suppress(UnwritableCacheError):
            return compiled_parser(model), {
                at: PhraseDetector(compiled_detector(model, detector, encoder.settings.patches), digest(detector))
                for at, detector in detectors_of(model).items()
            }
    detectors = {at: _eager_detector(detector) for at, detector in detectors_of(model).items()}
    return EagerNetwork(model.evidence.parser, model.device), detectors


def description(model: Any) -> dict[str, Any]:
    """The fields of `Dag` that are plain data."""
    return {
        "slots": model.slots,
        "slots_of": model.slots_of,
        "group_ids": model.table.group_ids,
        "added_concepts": model.config.added_concepts or (),
        "sharpness": model.prior.sharpness.item(),
        "calibrations": [correction.calibration.tolist() for correction in model.networks],
    }


def detectors_of(model: Any) -> dict[int, nn.Module]:
    first = {-1: model.evidence.detector} if model.evidence else {}
    return first | {int(at): detector for at, detector in model.taught_detectors.items()}


def _eager_detector(detector: nn.Module) -> PhraseDetector:
    return PhraseDetector(EagerNetwork(detector, next(detector.parameters()).device), digest(detector))


def detect(
    detector: nn.Module, encoder: FusionEncoder, photos: Sequence[Patches], phrases: Sequence[str]
) -> list[Detection]:
    """Looks for each phrase in the photo at the same place, with a detector that need not belong to a model.

    Example:
        dog, cats = detect(detector.eval(), encoder, [photo, photo], ["dog", "cats"])
    """
    ready = _eager_detector(detector)
    return examine(encoder, phrases=[PhotoPhrase(*pair, ready) for pair in zip(photos, phrases, strict=True)])[1]


def compiled_parser(model: Any) -> OnnxNetwork:
    parser = model.evidence.parser
    return _compiled(parser, f"parser-{digest(parser)}", partial(parser_example, model.config))


def compiled_detector(model: Any, detector: nn.Module, patches: int) -> OnnxNetwork:
    name = f"detector-{patches}-{digest(detector)}"
    return _compiled(detector, name, partial(detector_example, model.config, patches))


def _compiled(module: nn.Module, name: str, example: Callable[[], Example]) -> OnnxNetwork:
    """Models that were taught from one starter share its files, which are named for their weights."""

    def write(folder: Path) -> None:
        write_onnx(deepcopy(module).float().eval(), example(), folder / "network.onnx")

    def make() -> Path:
        with quietly(), torch.inference_mode(False):  # the lock: exports cannot run side by side
            return made_once(compiled_folder(name), write) / "network.onnx"

    if (network := _networks.get(name)) is None or not network.file.exists():
        network = _networks[name] = OnnxNetwork(make())
    return network


def digest(module: nn.Module) -> str:
    """Of the weights. It is worked out again only once a tensor has been changed or moved."""
    tensors, stamps, known = _digests.get(module) or (list(module.parameters()), None, "")
    if stamps != (now := [(tensor.data_ptr(), tensor.is_inference() or tensor._version) for tensor in tensors]):
        known = xxhash.xxh3_128_hexdigest(b"".join(it.detach().float().cpu().numpy().tobytes() for it in tensors))
        _digests[module] = tensors, now, known
    return known


def observations(model: Any, rows: Sequence[Row]) -> list[Observation]:
    dag = runtime_of(model)
    return by_photos(dag, rows, partial(observe, dag))


def frozen_columns(model: Any, rows: Sequence[Row]) -> Columns:
    """The inputs of `forward` that the frozen networks give."""
    of_rows = [observation.columns() for observation in observations(model, rows)]
    return {name: [columns[name] for columns in of_rows] for name in of_rows[0]}
