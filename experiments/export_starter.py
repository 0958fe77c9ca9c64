"""Copies a trained model into the package, in half precision: `python experiments/export_starter.py RUN NAME`.

Its config.json still says float32, which is how it loads. Its card is written separately, and is left alone.
"""

import shutil
import sys
from pathlib import Path

from safetensors.torch import load_file, save

from hf_vqa.starters import starter_folder

if __name__ == "__main__":
    run, starter = Path(sys.argv[1]), starter_folder(sys.argv[2])
    shutil.copytree(run, starter, ignore=shutil.ignore_patterns("README.md", "training.json"), dirs_exist_ok=True)
    weights = load_file(run / "model.safetensors")
    halved = {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in weights.items()}
    (starter / "model.safetensors").write_bytes(save(halved, {"format": "pt"}))
