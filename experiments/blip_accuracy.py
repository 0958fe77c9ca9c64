"""BLIP's accuracy on a split, by our own scorer: `python experiments/blip_accuracy.py DATASET SPLIT`."""

import sys

import torch
from transformers import AutoProcessor, BlipForQuestionAnswering

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.scoring.summary import Summary
from hf_vqa.vision.photos import load_photo

BLIP = "Salesforce/blip-vqa-base"

if __name__ == "__main__":
    dataset, device, summary = PreparedDataset.open(sys.argv[1]), default_device(), Summary()
    processor = AutoProcessor.from_pretrained(BLIP)
    model = BlipForQuestionAnswering.from_pretrained(BLIP, dtype=fast_dtype(device)).to(device)
    by_length: dict[int, list[dict]] = {}  # BLIP's decoder attends to padding, so a batch must have none
    for row in dataset.rows(sys.argv[2]):
        by_length.setdefault(len(processor.tokenizer(row["question"]).input_ids), []).append(row)
    for rows in (group[at : at + 64] for group in by_length.values() for at in range(0, len(group), 64)):
        photos = [load_photo(dataset.photo_root / row["image"])[0] for row in rows]
        inputs = processor(photos, [row["question"] for row in rows], return_tensors="pt").to(device, model.dtype)
        with torch.inference_mode():
            answers = processor.batch_decode(model.generate(**inputs, max_new_tokens=10), skip_special_tokens=True)
        for row, answer in zip(rows, answers, strict=True):
            summary.add(row, {"answer": answer})
    print({name: summary.result()[name] for name in ("accuracy", "lenient_accuracy", "count")})
