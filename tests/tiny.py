"""Tiny random networks and quick training runs, which need no download."""

import json
import sys
from pathlib import Path

import pytest

from hf_vqa.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
MODEL_NAMES = ["dag", "kmnet", "bottom-up", "mac", "san", "mfh", "film", "question-only"]
QUICK = {"backbone": "pixels", "epochs": 1, "batch_size": 32, "hidden_size": 16, "word_size": 8, "precision": "fp32"}
LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def run(*arguments):
    """A command's exit status."""
    return main([str(argument) for argument in arguments])


def run_alone(*arguments):
    """As a process's whole work, on one thread and with a shard for every few photos."""
    import torch

    from hf_vqa.vision import store

    torch.set_num_threads(1)
    store.SHARD_BYTES = 10_000
    sys.exit(run(*arguments))


def train_arguments(data, out, *arguments, **options):
    """A few steps of a narrow model. An option given as None takes its default."""
    settings = [f"{name}={value}" for name, value in (QUICK | options).items() if value is not None]
    return [str(argument) for argument in ("--data", data, "--out", out, *arguments, "--set", *settings)]


def train(data, out, *arguments, **options):
    assert run("train", *train_arguments(data, out, *arguments, **options)) == 0
    return out


def record_of(model):
    return json.loads((model / "training.json").read_text())


def weights_of(model):
    from safetensors.torch import load_file

    return load_file(model / "model.safetensors")


def lines_of(predictions):
    return [json.loads(line) for line in predictions.read_text().splitlines()]


def nearly(value, tolerance=1e-6):
    """Equals answers that differ only in rounding, which even the weights' place in memory can change."""
    if isinstance(value, list):
        return [nearly(item, tolerance) for item in value]
    if isinstance(value, dict):
        return {name: nearly(item, tolerance) for name, item in value.items()}
    return pytest.approx(value, abs=tolerance) if isinstance(value, float) else value


def _letter_tokenizer():
    """Spells every word out, so that no two words are alike."""
    from transformers import BertTokenizer

    letters = "abcdefghijklmnopqrstuvwxyz0123456789?"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    return BertTokenizer({token: at for at, token in enumerate(tokens)})


def write_network(folder, kind, seed=0, **changes):
    """Saves a random "siglip", "resnet", "bert", "blip" or other network with its tokenizer and preprocessing."""
    import torch
    from transformers import AutoConfig, AutoModel, BlipForQuestionAnswering

    from hf_vqa.pretrained import quietly

    tokenizer = _letter_tokenizer()
    text = LAYERS | {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    settings = {
        "siglip": {
            "vision_config": LAYERS | {"image_size": 32, "patch_size": 4},
            "text_config": text | {"max_position_embeddings": 32},
        },
        "resnet": {"embedding_size": 4, "hidden_sizes": [4, 4, 8, 16], "depths": [1] * 4, "layer_type": "basic"},
        "dinov2": {**LAYERS, "image_size": 224, "patch_size": 32},
        "bert": text,
        "blip": {
            "vision_config": LAYERS | {"image_size": 64, "patch_size": 16, "initializer_range": 0.3},
            "text_config": text | {"num_hidden_layers": 2, "sep_token_id": 3, "initializer_range": 0.3},
            "initializer_range": 0.3,
        },
    }
    torch.manual_seed(seed)
    with quietly():
        make = BlipForQuestionAnswering if kind == "blip" else AutoModel.from_config
        make(AutoConfig.for_model(kind, **settings.get(kind, {}) | changes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    return folder


def train_until_interrupted(monkeypatch, steps, data, out, **options):
    """Stops as Ctrl-C does, with a checkpoint after `steps` steps."""
    from hf_vqa.training.loop import Loop

    real_step = Loop.step

    def step_or_stop(loop, order, step):
        if step == steps:
            raise KeyboardInterrupt
        return real_step(loop, order, step)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "step", step_or_stop)
        assert run("train", *train_arguments(data, out, checkpoint_seconds=0, **options)) == 130
