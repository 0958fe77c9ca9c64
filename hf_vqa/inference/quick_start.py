"""Models that answer in a fresh process without torch or transformers, whose imports alone take seconds."""

from pathlib import Path

import xxhash

from hf_vqa.files.cache import UnwritableCacheError
from hf_vqa.files.hashing import file_digest
from hf_vqa.files.sources import read_json
from hf_vqa.runtime.exported import ExportedDag, is_export
from hf_vqa.starters import STARTER, STARTERS, starter_features, starter_folder
from hf_vqa.vision.compiled import TORCH, asked_runtime, blip_folder, compiled_folder, made_once
from hf_vqa.vision.spec import FeatureSpec

RECORD = "export.json"  # the digests of the files that `hf-vqa export` wrote


def quick_model(name: str) -> ExportedDag | None:
    """An export, or the starter from its export in the cache. Any other model needs torch."""
    if name != STARTER or asked_runtime() == TORCH:
        return opened_export(name)
    digests = "".join(model_digests(starter_folder(name)).values())
    folder = compiled_folder(f"{name}-{xxhash.xxh3_64_hexdigest(digests.encode())}")
    try:
        if not (blip := blip_folder(spec := FeatureSpec(**starter_features()))).exists():
            from hf_vqa.vision.blip import compiled_blip

            compiled_blip(spec)
        return ExportedDag(made_once(folder, _export_starter), blip)
    except UnwritableCacheError:
        return None


def opened_export(name: str | Path) -> ExportedDag | None:
    """None if another model has since been saved into the folder, since the ONNX files are then not its own."""
    if name in STARTERS or asked_runtime() == TORCH or not is_export(folder := Path(name).expanduser()):
        return None
    return ExportedDag(folder) if model_digests(folder).items() <= exported_digests(folder).items() else None


def model_digests(folder: Path) -> dict[str, str]:
    return {
        name: file_digest(folder / name) for name in ("config.json", "model.safetensors") if (folder / name).exists()
    }


def exported_digests(folder: Path) -> dict[str, str]:
    return read_json(folder / RECORD, dict) if (folder / RECORD).exists() else {}


def _export_starter(folder: Path) -> None:
    from hf_vqa.inference.export import write_graphs
    from hf_vqa.models.loading import load_model

    write_graphs(*load_model(STARTER), folder)
