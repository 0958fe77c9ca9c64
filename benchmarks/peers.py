"""What hf_vqa is timed against: Bottom-Up at its published size in plain PyTorch, and BLIP through transformers."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm
from transformers import AutoProcessor, BlipForQuestionAnswering

from hf_vqa.hardware import default_device, fast_dtype
from hf_vqa.pretrained import quietly
from hf_vqa.scoring.vqa import vote_score

BATCH_SIZE, QUESTION_WORDS, WIDTH = 512, 14, 1024
BLIP = "Salesforce/blip-vqa-base"


def _layer(inputs: int, outputs: int) -> nn.Module:
    return weight_norm(nn.Linear(inputs, outputs), dim=None)


class BottomUp(nn.Module):
    def __init__(self, words: int, feature_size: int, answers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, 300, padding_idx=0)
        self.gru = nn.GRU(300, WIDTH, batch_first=True)
        self.attend_regions, self.fuse_regions = _layer(feature_size, WIDTH), _layer(feature_size, WIDTH)
        self.attend_question, self.fuse_question = _layer(WIDTH, WIDTH), _layer(WIDTH, WIDTH)
        self.score = nn.Sequential(nn.Dropout(0.2), _layer(WIDTH, 1))
        self.classifier = nn.Sequential(
            _layer(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Dropout(0.5), _layer(2 * WIDTH, answers)
        )

    def forward(self, regions: Tensor, ids: Tensor) -> Tensor:
        question = self.gru(self.embedding(ids))[0][:, -1]
        attention = self.score(self.attend_regions(regions).relu() * self.attend_question(question).relu()[:, None])
        attended = (attention.softmax(1).transpose(1, 2) @ regions)[:, 0]
        return self.classifier(self.fuse_regions(attended).relu() * self.fuse_question(question).relu())


class BottomUpRun:
    """The peer has every advantage of a plain script: features, tokens and targets all sit ready on the device."""

    def __init__(
        self, rows: Sequence[dict], photo_of: Sequence[int], features: Tensor, answers: Sequence[str]
    ) -> None:
        device = default_device()
        vocabulary: dict[str, int] = {"": 0}
        words = [re.findall(r"\w+", row["question"].lower())[:QUESTION_WORDS] for row in rows]
        ids = [[vocabulary.setdefault(word, len(vocabulary)) for word in question] for question in words]
        self.ids = torch.tensor([[0] * (QUESTION_WORDS - len(question)) + question for question in ids], device=device)
        self.photo_of, self.features = torch.tensor(photo_of, device=device), features.to(device, torch.float32)
        self.words, column = list(vocabulary), {answer: at for at, answer in enumerate(answers)}
        targets = torch.zeros(len(rows), len(answers))
        for at, row in enumerate(rows):
            for answer in set(row["answers"]) & column.keys():
                targets[at, column[answer]] = vote_score(row["answers"].count(answer), len(row["answers"]))
        self.targets = targets.to(device)
        self.model = BottomUp(len(vocabulary), features.shape[-1], len(answers)).to(device)
        self.optimizer = torch.optim.Adamax(self.model.parameters())
        self._batches: Iterator[Tensor] = cycle(torch.randperm(len(rows), device=device).split(BATCH_SIZE)[:-1])

    def logits(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        with torch.autocast(rows.device.type, dtype, enabled=dtype != torch.float32):
            return self.model(self.features[self.photo_of[rows]], self.ids[rows]).float()

    def step(self, dtype: torch.dtype = torch.float32, rows: Tensor | None = None) -> None:
        rows = next(self._batches) if rows is None else rows
        self.model.train()
        loss = nn.functional.binary_cross_entropy_with_logits(
            self.logits(rows, dtype), self.targets[rows], reduction="sum"
        )
        (loss / len(rows)).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.25)
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def answer(self, start: int, end: int, dtype: torch.dtype = torch.float32) -> Tensor:
        self.model.eval()
        batches = torch.arange(start, end, device=self.ids.device).split(BATCH_SIZE)
        return torch.cat([self.logits(rows, dtype).argmax(-1) for rows in batches]).cpu()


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
