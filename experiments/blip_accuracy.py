"""Stock BLIP's answers to a table: `python experiments/blip_accuracy.py TABLE OUT.jsonl [SPLIT]`.

It is transformers' own model at its own 384 pixels, with greedy decoding. Score it with `hf-vqa score table`.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import torch
from tqdm import tqdm
from transformers import AutoProcessor, BlipForQuestionAnswering

from hf_vqa.data.table import read_questions
from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.vision.photos import load_photo
from hf_vqa.vision.spec import FUSION_BACKBONE


@torch.inference_mode()
def answers_about(photo: Path, questions: list[str]) -> list[str]:
    """As `model.generate`, but with the photo encoded once, and with the decoder kept off the padding."""
    inputs = processor(load_photo(photo)[0], questions, padding=True, return_tensors="pt").to(device, model.dtype)
    patches, mask = model.vision_model(inputs.pixel_values)[0], inputs.attention_mask
    states = model.text_encoder(inputs.input_ids, mask, encoder_hidden_states=patches)[0]
    ids = model.text_decoder.generate(
        torch.full((len(questions), 1), model.decoder_start_token_id, device=device),
        eos_token_id=model.config.text_config.sep_token_id,
        pad_token_id=model.config.text_config.pad_token_id,
        encoder_hidden_states=states,
        encoder_attention_mask=mask,
        max_new_tokens=10,
    )
    return processor.batch_decode(ids, skip_special_tokens=True)


if __name__ == "__main__":
    table, device, by_photo = Path(sys.argv[1]), default_device(), defaultdict(list)
    processor = AutoProcessor.from_pretrained(FUSION_BACKBONE)
    model = BlipForQuestionAnswering.from_pretrained(FUSION_BACKBONE, dtype=fast_dtype(device)).to(device)
    for row in read_questions(table, None, sys.argv[3] if len(sys.argv) > 3 else None):
        by_photo[row["image"]].append(row)
    with Path(sys.argv[2]).open("w") as out:
        for image, rows in tqdm(by_photo.items(), unit="photo"):
            for row, answer in zip(
                rows, answers_about(table.parent / image, [it["question"] for it in rows]), strict=True
            ):
                print(json.dumps({"question_id": row["question_id"], "answer": answer}), file=out)
