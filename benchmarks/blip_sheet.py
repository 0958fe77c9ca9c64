"""Stock BLIP on a folder of photos, as a careful user would write it."""

import csv
from collections.abc import Sequence
from pathlib import Path

import torch
from peers import Blip
from PIL import Image
from torch import Tensor

PHOTOS_AT_ONCE = 50  # whose answers to one question are decoded together


@torch.inference_mode()
def write_sheet(blip: Blip, photos: Sequence[Path], questions: Sequence[str], out: Path) -> None:
    """A photo and its cross-attention keys are computed once, and the decoder's batches need no padding."""
    model, text = blip.model, blip.model.config.text_config
    tokens = blip.processor.tokenizer(list(questions), padding=True, return_tensors="pt").to(blip.device)

    def read(photo: Path) -> Tensor:
        pixels = blip.processor(Image.open(photo).convert("RGB"), return_tensors="pt").pixel_values
        patches = model.vision_model(pixels.to(blip.device, model.dtype))[0]
        return model.text_encoder(tokens.input_ids, tokens.attention_mask, encoder_hidden_states=patches)[0]

    with out.open("w", newline="") as file:
        for batch in (photos[at : at + PHOTOS_AT_ONCE] for at in range(0, len(photos), PHOTOS_AT_ONCE)):
            states = torch.stack([*map(read, batch)], 1)  # (questions, photos, tokens, hidden)
            for question, of_question, length in zip(questions, states, tokens.attention_mask.sum(1), strict=True):
                ids = model.text_decoder.generate(
                    torch.full((len(batch), 1), model.decoder_start_token_id, device=blip.device),
                    eos_token_id=text.sep_token_id,
                    pad_token_id=text.pad_token_id,
                    encoder_hidden_states=of_question[:, :length],
                    max_new_tokens=10,
                )
                answers = blip.processor.batch_decode(ids, skip_special_tokens=True)
                csv.writer(file).writerows(zip(batch, [question] * len(batch), answers, strict=True))
