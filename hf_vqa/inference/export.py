"""Writing a model as ONNX files, with the code that answers from them."""

import json
import re
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hf_vqa.errors import InputError
from hf_vqa.models.dag.exportable import Gates, Prior, Scorer
from hf_vqa.models.dag.running import compiled_detector, compiled_parser, description, detectors_of
from hf_vqa.pretrained import quietly
from hf_vqa.runtime.exported import BLIP, DESCRIPTION, FORMAT_VERSION, GRAPHS, WEIGHTS, WORDS
from hf_vqa.vision.blip import compiled_blip
from hf_vqa.vision.fusion import FusionEncoder
from hf_vqa.vision.onnx_writing import write_onnx

PACKAGE = "hf_vqa_onnx"  # the copy of the code that an export carries
_OWN_IMPORT = re.compile(r"^from hf_vqa\.([\w.]+) import", re.MULTILINE)


def check_exportable(model: Any) -> None:
    if not getattr(model.config, "is_pretrained", False):
        raise InputError(
            "only starter-dag, and models that were taught from it or trained on BLIP, can be exported. "
            "torch.export takes the other classifiers."
        )


def write_export(model: Any, processor: Any, folder: Path) -> None:
    """Fills an empty folder. The model's usual files are there too, so it can still be taught."""
    with quietly():
        model.save_pretrained(folder)
        processor.save_pretrained(folder)
    write_graphs(model, processor, folder)
    shutil.copytree(compiled_blip(model.config.feature_spec), folder / GRAPHS / BLIP)
    for name, source in _sources("runtime.exported", set()):
        file = folder.joinpath(PACKAGE, *name.split(".")).with_suffix(".py")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_OWN_IMPORT.sub(rf"from {PACKAGE}.\1 import", source), encoding="utf-8")
    opening = f'from {PACKAGE}.runtime.exported import ExportedDag\n\n__all__ = ["ExportedDag"]\n'
    (folder / PACKAGE / "__init__.py").write_text(opening, encoding="utf-8")


def write_graphs(model: Any, processor: Any, folder: Path) -> None:
    """All that `ExportedDag` reads but BLIP, from a float32 model on the CPU."""
    (graphs := folder / GRAPHS).mkdir()
    patches = FusionEncoder.from_onnx(compiled_blip(model.config.feature_spec)).settings.patches
    write_onnx(Scorer(model), Scorer(model).example(patches), graphs / "scorer.onnx")
    if model.config.added_concepts:
        write_onnx(Prior(model), Prior.example(), graphs / "prior.onnx")
    if len(model.networks):
        write_onnx(Gates(model), Gates(model).example(), graphs / "gates.onnx")
    detectors = [(at, "detector.onnx" if at < 0 else f"detector_{at}.onnx") for at in detectors_of(model)]
    for (_, name), detector in zip(detectors, detectors_of(model).values(), strict=True):
        shutil.copyfile(compiled_detector(model, detector, patches).file, graphs / name)
    if model.evidence is not None:
        shutil.copyfile(compiled_parser(model).file, graphs / "parser.onnx")
        np.savez(graphs / WEIGHTS, **model.evidence.weights()._asdict())
    processor.tokenizer.backend_tokenizer.save(str(graphs / WORDS))
    described = {"format_version": FORMAT_VERSION, "detectors": detectors, **description(model)}
    (graphs / DESCRIPTION).write_text(json.dumps(described), encoding="utf-8")


def _sources(name: str, seen: set[str]) -> Iterator[tuple[str, str]]:
    """A module's source, and those of the package's modules that it imports as it loads."""
    spec = find_spec(f"hf_vqa.{name}")
    assert spec and spec.origin
    seen.add(name)
    yield name, (source := Path(spec.origin).read_text(encoding="utf-8"))
    for imported in _OWN_IMPORT.findall(source):
        if imported not in seen:
            yield from _sources(imported, seen)
