"""Trains the starter's detector, after owl_labels.py.

python experiments/detector/train.py DATA owl.safetensors detector.safetensors
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from labels import Labeller
from photos import coco_photos, encoded
from safetensors.torch import save_file

from hf_vqa.files.cache import cache_folder
from hf_vqa.models.dag.detection import Detector
from hf_vqa.training.detector import fit_detector
from hf_vqa.training.detector_examples import LabelledPhoto, ProbedExamples

SEED = 0


def probed(data: Path, split: str, owl: Path, folder: Path) -> ProbedExamples:
    photos, label = coco_photos(data, split), Labeller(data, owl, SEED)
    encoder, patches = encoded(photos)
    labelled = [LabelledPhoto(of_photo, label(photo.graph)) for photo, of_photo in zip(photos, patches, strict=True)]
    return ProbedExamples(encoder, labelled, folder / split)


def train(data: Path, owl: Path, out: Path) -> None:
    with TemporaryDirectory(prefix=".probes-", dir=cache_folder()) as folder:
        taught, held_back = (probed(data, split, owl, Path(folder)) for split in ("train", "validation"))
        torch.manual_seed(SEED)
        detector = fit_detector(Detector(feature_size=768, attention_maps=144), taught, held_back, seed=SEED)
    save_file(detector.state_dict(), out)


if __name__ == "__main__":
    train(*map(Path, sys.argv[1:]))
