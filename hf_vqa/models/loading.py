"""Opening a saved model by a starter's name, a folder or a Hub id, running no code from it."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoProcessor
from transformers.utils import cached_file

from hf_vqa.errors import InputError
from hf_vqa.models import MODELS
from hf_vqa.models.base import VqaModel
from hf_vqa.models.own import OWN
from hf_vqa.pretrained import loading
from hf_vqa.starters import STARTERS, starter_folder


def load_model(name: str | Path, **hub_options: Any) -> tuple[VqaModel, Any]:
    """The model, in evaluation mode on the CPU, and its processor. `hub_options` are `revision` and `token`."""
    source = str(starter_folder(str(name)) if name in STARTERS else Path(name).expanduser())
    if not Path(source).is_dir():
        if Path(source).exists() or Path(source).parent.is_dir() or str(name).count("/") != 1:
            raise InputError(f"{name}: no such model. Give a model's folder, a Hub id, {' or '.join(STARTERS)}.")
        source = str(name)
    elif not Path(source, "config.json").is_file():
        raise InputError(f"{name}: is not a model folder, since it has no config.json")
    with loading(str(name) if Path(source).is_dir() else f"{name} (a Hub id, since there is no such folder)"):
        description = json.loads(Path(cached_file(source, "config.json", **hub_options)).read_text(encoding="utf-8"))
        kind = description.get("model_type") if isinstance(description, dict) else None
        if kind not in (*MODELS, OWN):
            raise InputError(f"{name}: is not an hf_vqa model; its type is {kind!r}")
        options = {"trust_remote_code": False, **hub_options}
        config = AutoConfig.from_pretrained(source, **options)
        try:
            model, report = AutoModel.from_pretrained(
                source,
                config=config,
                dtype=torch.float32,
                use_safetensors=True,
                output_loading_info=True,
                **options,
            )
        except (SafetensorError, RuntimeError) as error:
            raise InputError(f"{name}: its weights are damaged or do not fit its config.json ({error})") from None
        if report["missing_keys"]:
            raise InputError(f"{name}: its weights are incomplete; {min(report['missing_keys'])} is missing")
        return model, AutoProcessor.from_pretrained(source, **options)
