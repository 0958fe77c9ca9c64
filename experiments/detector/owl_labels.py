"""Has OWL-ViT (Minderer et al. 2022) box things that COCO does not name, on training photos.

python experiments/detector/owl_labels.py DATA owl.safetensors
"""

import json
import sys
from pathlib import Path

import torch
from mentions import is_held_out, read_questions, visible_nouns
from photos import coco_photos
from safetensors.torch import save_file
from tqdm import tqdm
from transformers import AutoTokenizer, OwlViTForObjectDetection
from transformers.image_transforms import center_to_corners_format
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.vision.photos import photo_pixels

OWL, PHOTOS = "google/owlvit-base-patch32", 900


@torch.no_grad()
def label(data: Path, out: Path) -> None:
    nouns = sorted(noun for noun in visible_nouns(read_questions(data, "train")) if not is_held_out(noun))
    device = default_device()
    owl = OwlViTForObjectDetection.from_pretrained(OWL, dtype=fast_dtype(device)).to(device)
    texts = AutoTokenizer.from_pretrained(OWL)(
        [f"a photo of a {noun}" for noun in nouns], padding=True, return_tensors="pt"
    )
    queries = owl.owlvit.get_text_features(**texts.to(device)).pooler_output[None]
    labels = {}
    for photo in tqdm(coco_photos(data, "train")[:PHOTOS]):
        pixels = torch.tensor(photo_pixels(photo.path, owl.config.vision_config.image_size)[0]) / 255
        pixels = (pixels - torch.tensor(OPENAI_CLIP_MEAN)) / torch.tensor(OPENAI_CLIP_STD)
        grid = owl.image_embedder(pixels.permute(2, 0, 1)[None].to(device, owl.dtype))[0]
        cells = grid.flatten(1, 2)
        boxes = center_to_corners_format(owl.box_predictor(cells, grid)[0].float()).clamp(0, 1)
        best = owl.class_predictor(cells, queries)[0][0].float().sigmoid().T.topk(12)
        labels[photo.graph.image_id] = torch.cat([best.values[..., None], boxes[best.indices]], -1).half().cpu()
    save_file(labels, out, {"nouns": json.dumps(nouns)})  # each is (nouns, 12, 5): a score and a box


if __name__ == "__main__":
    label(*map(Path, sys.argv[1:]))
