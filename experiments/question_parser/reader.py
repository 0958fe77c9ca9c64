"""BLIP's tokenizer and word embeddings, which the parser reads questions through."""

import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from transformers import AutoTokenizer

from hf_vqa.models.dag.parsing import QuestionParser
from hf_vqa.runtime.parses import Parse, decode_parses

BLIP = "Salesforce/blip-vqa-base"


class Reader:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(BLIP)
        with safe_open(hf_hub_download(BLIP, "model.safetensors"), "pt") as weights:
            self.embeddings = weights.get_tensor("text_encoder.embeddings.word_embeddings.weight")

    @torch.inference_mode()
    def parse(self, parser: QuestionParser, questions: list[str]) -> list[Parse]:
        parses = []
        for batch in (questions[at : at + 64] for at in range(0, len(questions), 64)):
            tokens = self.tokenizer(batch, padding=True, return_offsets_mapping=True, return_tensors="pt")
            outputs = parser(self.embeddings[tokens.input_ids], tokens.attention_mask)
            parses += decode_parses(batch, tokens.offset_mapping.tolist(), [it.numpy() for it in outputs])
        return parses
