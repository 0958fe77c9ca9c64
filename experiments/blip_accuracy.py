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

BATCH_SIZE = 64


def read(photo: Path, questions: list[str]) -> list[torch.Tensor]:
    """The first half of `model.generate`, with the photo encoded once. Gives each question's (tokens, hidden)."""
    inputs = processor(load_photo(photo)[0], questions, padding=True, return_tensors="pt").to(device, model.dtype)
    patches, mask = model.vision_model(inputs.pixel_values)[0], inputs.attention_mask
    states = model.text_encoder(inputs.input_ids, mask, encoder_hidden_states=patches)[0]
    return [of_question[:length].clone() for of_question, length in zip(states, mask.sum(1).tolist(), strict=True)]


def write_answers(batch: list[tuple[str, torch.Tensor]]) -> None:
    """The second half. The decoder ignores any mask on its input, so a batch's questions have one length."""
    ids = model.text_decoder.generate(
        torch.full((len(batch), 1), model.decoder_start_token_id, device=device),
        eos_token_id=model.config.text_config.sep_token_id,
        pad_token_id=model.config.text_config.pad_token_id,
        encoder_hidden_states=torch.stack([states for _, states in batch]),
        max_new_tokens=10,
    )
    for (question_id, _), answer in zip(batch, processor.batch_decode(ids, skip_special_tokens=True), strict=True):
        print(json.dumps({"question_id": question_id, "answer": answer}), file=out)


if __name__ == "__main__":
    table, device, by_photo = Path(sys.argv[1]), default_device(), defaultdict(list)
    processor = AutoProcessor.from_pretrained(FUSION_BACKBONE)
    model = BlipForQuestionAnswering.from_pretrained(FUSION_BACKBONE, dtype=fast_dtype(device)).to(device)
    for row in read_questions(table, None, sys.argv[3] if len(sys.argv) > 3 else None):
        by_photo[row["image"]].append(row)
    by_length = defaultdict(list)
    with Path(sys.argv[2]).open("w") as out, torch.inference_mode():
        for image, rows in tqdm(by_photo.items(), unit="photo"):
            for row, states in zip(rows, read(table.parent / image, [it["question"] for it in rows]), strict=True):
                by_length[len(states)].append((row["question_id"], states))
                if len(by_length[len(states)]) == BATCH_SIZE:
                    write_answers(by_length.pop(len(states)))
        for batch in by_length.values():
            write_answers(batch)
