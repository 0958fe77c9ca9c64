"""Models that answer in a fresh process without torch or transformers, whose imports alone take seconds."""

from pathlib import Path

import xxhash

from hf_vqa.files.cache import UnwritableCacheError
from hf_vqa.files.hashing import file_digest
from hf_vqa.runtime.exported import ExportedDag, is_export
from hf_vqa.starters import STARTERS, starter_features, starter_folder
from hf_vqa.vision.compiled import TORCH, asked_runtime, blip_folder, compiled_folder, made_once
from hf_vqa.vision.spec import FeatureSpec

STARTER = "starter-dag"


def quick_model(name: str) -> ExportedDag | None:
    """An export, or the starter from its export in the cache. Any other model needs torch."""
    if asked_runtime() == TORCH:
        return None
    if name != STARTER:
        folder = Path(name).expanduser()
        return ExportedDag(folder) if name not in STARTERS and is_export(folder) else None
    files = [starter_folder(name) / it for it in ("config.json", "model.safetensors")]
    try:
        folder = compiled_folder(f"{name}-{xxhash.xxh3_64_hexdigest(''.join(map(file_digest, files)).encode())}")
    except UnwritableCacheError:
        return None
    if not (blip := blip_folder(spec := FeatureSpec(**starter_features()))).exists():
        from hf_vqa.vision.blip import compiled_blip

        compiled_blip(spec)
    return ExportedDag(made_once(folder, _export_starter), blip)


def _export_starter(folder: Path) -> None:
    from hf_vqa.inference.export import write_graphs
    from hf_vqa.models.loading import load_model

    write_graphs(*load_model(STARTER), folder)
