"""Writes the samples in stored_formats/ that are missing: `python -m tests.stored_samples`.

A sample is never rewritten. Its name holds its format's version, so a new version adds a new sample.
"""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import hf_vqa
from hf_vqa.data.drawn import draw_world
from hf_vqa.models import base
from hf_vqa.runtime import exported
from hf_vqa.training import checkpoints
from hf_vqa.vision import store
from hf_vqa.vision.spec import FUSION_BACKBONE
from tests import tiny

FOLDER = tiny.ROOT / "tests" / "stored_formats"
DATA = FOLDER / "training_data"
PHOTO = DATA / "photos" / "images" / "drawn_00000.png"
QUESTIONS = ["What color is the circle?", "Is there a cross?", "How many giraffes are there?"]
KMNET_QUESTIONS = [
    "What is the circle used for?",
    "What is above the cross?",
    "What is the thing above the cross used for?",
    "What is the cross afraid of?",
    "What does the circle carry?",
    "Which thing here is carrying a knife?",
    "What is the circle sold with?",
]
# Plurals, verb forms and synonyms decide a fact's key. The last two are easily spoilt in a CSV file.
ADDED_FACTS = [
    ("crosses", "afraid of", "mice"),
    ("a circle", "carries", "knives"),
    ("circle", "sold with", "bikes"),
    ("triangle", "called", 'the "café" sign, in red'),
    ("square", "equals", "=2 triangles"),
]
MODELS = ["dag", "bottom-up", "mac", "question-only"]
STORE, CHECKPOINT = FOLDER / f"store_v{store.FORMAT_VERSION}", FOLDER / f"checkpoint_v{checkpoints.FORMAT_VERSION}"
EXPORT = FOLDER / f"export_v{exported.FORMAT_VERSION}"
NARROW = {"hidden_size": 8, "word_size": 4, "epochs": 3, "batch_size": 8, "learning_rate": 0.02}
NARROW_DAG = NARROW | {"candidates": 2, "candidate_size": 4}
# A run resumes only under its own recipe, so this one leaves no tunable number to a default.
RESUMED = NARROW_DAG | {"dropout": 0, "feature_dropout": 0, "grounding_loss_weight": 0, "answer_prior": 0}
RESUMED |= {"min_steps": 1, "questions_per_photo": 4, "weight_decay": 0, "max_grad_norm": 1, "derived_questions": 0}


def model_sample(name):
    return FOLDER / f"{name}_v{base.FORMAT_VERSION}"


def answers_of(model):
    return hf_vqa.pipeline(model, device="cpu")(PHOTO, QUESTIONS, top_k=2)


def kmnet_contents(folder):
    """What a KM-net answers, and the words and facts that it holds."""
    vqa = hf_vqa.pipeline(folder, device="cpu")
    return {
        "answers": vqa(PHOTO, KMNET_QUESTIONS, top_k=2),
        "vocabulary": dict(sorted(vqa.processor.tokenizer.get_vocab().items())),
        "facts": [list(fact) for fact in vqa.model.facts],
    }


def write_kmnet(folder, scratch):
    drawn = draw_world(scratch / "drawn", 150)
    inputs = "--scene-graphs", drawn / "sceneGraphs.json", "--facts", drawn / "facts.csv", "--images", drawn / "images"
    assert tiny.run("generate", *inputs, "--per-image", 8, "--out", scratch / "data") == 0
    sizes = {"hidden_size": 16, "word_size": 8, "encoder_layers": 1, "dropout": 0, "learning_rate": 0.02}
    trained = tiny.train(scratch / "data", scratch / "kmnet", model="kmnet", epochs=15, **sizes)
    hf_vqa.pipeline(trained, device="cpu").with_facts(ADDED_FACTS).save_pretrained(folder)
    (folder / "expected.json").write_text(json.dumps(kmnet_contents(folder), indent=1) + "\n")


def exported_answers(folder):
    vqa = exported.ExportedDag(folder)
    return [vqa(PHOTO, question, top_k=2) for question in QUESTIONS]


def write_export(scratch):
    """Only the ONNX files, of a tiny random BLIP that was taught."""
    model = tiny.train(
        DATA, scratch / "taught", backbone=tiny.write_network(scratch / "blip", "blip"), resolution=32, **NARROW_DAG
    )
    assert tiny.run("export", model, "--out", scratch / "export") == 0
    shutil.copytree(scratch / "export" / "onnx", EXPORT / "onnx")
    (EXPORT / "expected.json").write_text(json.dumps(exported_answers(EXPORT), indent=1) + "\n")


def write_missing(scratch):
    if not DATA.exists():
        assert tiny.run("prepare", "drawn", "--photos", 4, "--out", DATA) == 0
    if not STORE.exists():
        assert tiny.run("extract", PHOTO, "--backbone", "pixels", "--out", STORE) == 0
    for name in MODELS:
        if not (model := model_sample(name)).exists():
            tiny.train(DATA, model, model=name, **NARROW_DAG if name == "dag" else NARROW)
            (model / "expected.json").write_text(json.dumps(answers_of(model), indent=1) + "\n")
    if not model_sample("kmnet").exists():
        write_kmnet(model_sample("kmnet"), scratch)
    if not (model := model_sample("taught")).exists():
        tiny.train(DATA, model, backbone=FUSION_BACKBONE, **NARROW_DAG | {"epochs": 10})
        (model / "expected.json").write_text(json.dumps(answers_of(model), indent=1) + "\n")
    if not EXPORT.exists():
        write_export(scratch)
    if not CHECKPOINT.exists():
        tiny.train_until_interrupted(pytest.MonkeyPatch(), 3, DATA, scratch / "model", **RESUMED)
        shutil.copytree(scratch / "model.unfinished", CHECKPOINT)
        history = tiny.record_of(tiny.train(DATA, scratch / "model", **RESUMED))["history"]
        (CHECKPOINT / "expected.json").write_text(json.dumps(history, indent=1) + "\n")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.environ["HF_VQA_CACHE"] = folder
        write_missing(Path(folder))
