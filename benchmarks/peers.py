"""What the starter is timed against: BLIP through transformers."""

from pathlib import Path

import torch
from PIL import Image
from transformers import AutoProcessor, BlipForQuestionAnswering

from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.pretrained import quietly

BLIP = "Salesforce/blip-vqa-base"


class Blip:
    def __init__(self) -> None:
        self.device, self.encoded = default_device(), (None, None)
        with quietly():
            self.processor = AutoProcessor.from_pretrained(BLIP)
            self.model = BlipForQuestionAnswering.from_pretrained(BLIP, dtype=fast_dtype(self.device)).to(self.device)

    @torch.inference_mode()
    def answer(self, photo: Path, question: str) -> str:
        inputs = self.processor(Image.open(photo).convert("RGB"), question, return_tensors="pt")
        tokens = self.model.generate(**inputs.to(self.device, self.model.dtype), max_new_tokens=10)
        return self.processor.decode(tokens[0], skip_special_tokens=True)

    @torch.inference_mode()
    def follow_up(self, photo: Path, question: str) -> str:
        """As `answer`, with the last photo's encoding kept."""
        model, tokens = self.model, self.model.config.text_config
        if self.encoded[0] != photo:
            pixels = self.processor(Image.open(photo).convert("RGB"), return_tensors="pt").pixel_values
            self.encoded = photo, model.vision_model(pixels.to(self.device, model.dtype))[0]
        ids = self.processor.tokenizer(question, return_tensors="pt").input_ids.to(self.device)
        answer = model.text_decoder.generate(
            torch.full((1, 1), model.decoder_start_token_id, device=self.device),
            eos_token_id=tokens.sep_token_id,
            pad_token_id=tokens.pad_token_id,
            encoder_hidden_states=model.text_encoder(ids, encoder_hidden_states=self.encoded[1])[0],
            max_new_tokens=10,
        )
        return self.processor.decode(answer[0], skip_special_tokens=True)
