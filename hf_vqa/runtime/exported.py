"""Answering from an export's ONNX files, with onnxruntime, tokenizers, NumPy and Pillow alone."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from hf_vqa.errors import InputError, check_format_version
from hf_vqa.recent import Recent
from hf_vqa.runtime.answering import answer
from hf_vqa.runtime.calls import check_ranking, checked_choices, checked_question, in_pixels
from hf_vqa.runtime.dag import Dag, Row
from hf_vqa.runtime.probing import PhraseDetector
from hf_vqa.runtime.scores import Answer, withheld
from hf_vqa.runtime.weighing import EvidenceWeights
from hf_vqa.vision.fusion import REMEMBERED_PHOTOS, FusionEncoder, Patches
from hf_vqa.vision.photos import Photo, photo_pixels
from hf_vqa.vision.sessions import OnnxNetwork, reading

FORMAT_VERSION = 1
GRAPHS, BLIP = "onnx", "blip"  # the export's folder, and BLIP's within that
DESCRIPTION, WEIGHTS, WORDS = "dag.json", "evidence.npz", "words.json"


def is_export(folder: str | Path) -> bool:
    return Path(folder, GRAPHS, DESCRIPTION).is_file()


class ExportedDag:
    """What `hf-vqa export` wrote. It answers as the pipeline does.

    Example:
        best, *others = ExportedDag("my-export")("cat.jpg", "What color is the cat?")
    """

    def __init__(self, folder: str | Path, blip: Path | None = None) -> None:
        """`blip` is the folder of BLIP's files, where several exports share one."""
        if not is_export(folder):
            raise InputError(f"{folder}: is not an export, since it has no {GRAPHS}/{DESCRIPTION}")
        with reading(Path(folder)):
            self.dag = _read(Path(folder, GRAPHS), blip)
        self._folders = folder, blip
        self._recent: Recent[str, tuple[Patches, tuple[int, int]]] = Recent(REMEMBERED_PHOTOS)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), self._folders

    def __call__(
        self, image: Photo, question: str, choices: Sequence[str] | None = None, **options: Any
    ) -> list[Answer]:
        """The answers, best first, with boxes in pixels. `options` are `top_k`, `threshold` and `force_answer`."""
        row = {"image": image, "question": checked_question(question), "choices": checked_choices(choices)}
        return in_pixels(*self.answer_rows([row], **options)[0])

    def answer_rows(
        self, rows: Sequence[Row], top_k: int = 5, threshold: float = 0, force_answer: bool = False
    ) -> list[tuple[list[Answer], tuple[int, int]]]:
        """Each row's answers, with boxes as fractions, and its photo's size."""
        check_ranking(top_k, threshold)
        photos = {
            number: self._encoded(photo) for number, photo in {id(it["image"]): it["image"] for it in rows}.items()
        }
        patches, sizes = zip(*(photos[id(row["image"])] for row in rows), strict=True)
        results = answer(self.dag, [{**row, "patches": it} for row, it in zip(rows, patches, strict=True)], top_k)
        return [(withheld(it, threshold, force_answer), size) for it, size in zip(results, sizes, strict=True)]

    def _encoded(self, photo: Photo) -> tuple[Patches, tuple[int, int]]:
        """A file is known by its bytes, so a further question need not decode it."""
        decoded = cache(partial(photo_pixels, photo, self.dag.encoder.settings.side))
        key = _bytes_digest(photo) or f"{blake2b(decoded()[0].data).hexdigest()} {decoded()[1]}"
        if (known := self._recent.get(key)) is None:
            pixels, size = decoded()
            [[features]] = self.dag.encoder.networks.image_encoder(pixels[None])
            known = self._recent[key] = Patches(key, features), size
        return known


def _bytes_digest(photo: Photo) -> str | None:
    """None if it is no readable file. Decoding then tells why."""
    if isinstance(photo, str | Path):
        with suppress(OSError, ValueError):
            if Path(photo).is_file():
                with Path(photo).open("rb") as file:
                    return file_digest(file, blake2b).hexdigest()
    return None


def _read(graphs: Path, blip: Path | None) -> Dag:
    described = json.loads((graphs / DESCRIPTION).read_text(encoding="utf-8"))
    check_format_version(graphs, described.pop("format_version", None), FORMAT_VERSION)
    detectors, has_evidence = described.pop("detectors"), (graphs / WEIGHTS).exists()
    words = Tokenizer.from_file(str(graphs / WORDS))
    words.encode_special_tokens = True
    return Dag(
        encoder=FusionEncoder.from_onnx(blip or graphs / BLIP),
        tokenizer=words,
        prior=OnnxNetwork(graphs / "prior.onnx"),
        gates=OnnxNetwork(graphs / "gates.onnx"),
        scorer=OnnxNetwork(graphs / "scorer.onnx"),
        weights=EvidenceWeights(**np.load(graphs / WEIGHTS)) if has_evidence else None,
        parser=OnnxNetwork(graphs / "parser.onnx") if has_evidence else None,
        detectors={at: PhraseDetector(OnnxNetwork(graphs / name), name) for at, name in detectors},
        **described,
    )
