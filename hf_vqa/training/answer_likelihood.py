"""BLIP's own objective, for tuning: the likelihood that its decoder gives to each question's answer."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.inference.batches import Order
from hf_vqa.inference.features import located_rows
from hf_vqa.models.processing import Columns
from hf_vqa.text.normalisation import canonical_answer
from hf_vqa.training.collation import EncodedRows
from hf_vqa.vision.blip_networks import ImageEncoder, attend, join_heads, split_heads
from hf_vqa.vision.photos import photo_pixels

IGNORED = -100  # pads token ids, and is the label that transformers leaves out
QUESTIONS_PER_PHOTO = 4  # share one pass of the image encoder
ENCODED_AT_ONCE = 4096


def answered_rows(datasets: Sequence[PreparedDataset], split: str) -> Iterator[dict[str, Any]]:
    """The split's rows that have a photo and an answer, each with its photo's `path`."""
    for dataset in (dataset for dataset in datasets if split in dataset.splits):
        for row in located_rows(dataset, split, ["question_id", "image", "box", "question", "answer"]):
            if row["box"]:
                raise InputError(f"{dataset.name}: question {row['question_id']} is about a box, and BLIP reads none")
            if row["image"] and row["photo_root"] and row["answer"] is not None:
                yield row | {"path": Path(row["photo_root"], row["image"])}


class TokenizedAnswers:
    """Questions and answers as token ids on disk, with the photos that they are about.

    Example:
        rows = TokenizedAnswers(answered_rows(datasets, "train"), tokenizer, 512, Path("train.arrow"))
        losses = likelihood(**rows.batch(rows.order(), 0, 16, side=288))
    """

    def __init__(self, rows: Iterator[dict[str, Any]], tokenizer: Any, longest: int, file: Path) -> None:
        numbers: dict[Path, int] = {}
        photo_numbers = [np.zeros(0, np.int32)]

        def token_ids(texts: list[str]) -> list[list[int]]:
            encodings = tokenizer.backend_tokenizer.encode_batch_fast(texts)
            return [encoding.ids[:longest] for encoding in encodings]

        def chunks() -> Iterator[Columns]:
            while chunk := list(islice(rows, ENCODED_AT_ONCE)):
                photo_numbers.append(np.array([numbers.setdefault(row["path"], len(numbers)) for row in chunk]))
                yield {
                    "questions": token_ids([row["question"] for row in chunk]),
                    "answers": token_ids([canonical_answer(row["answer"]) for row in chunk]),
                }

        self.encoded = EncodedRows(chunks(), {"questions": IGNORED, "answers": IGNORED}, file)
        self.photos, self.photo_numbers = list(numbers), np.concatenate(photo_numbers)

    def __len__(self) -> int:
        return len(self.photo_numbers)

    def order(self, rng: np.random.Generator | None = None) -> Order:
        return Order.by_photo(self.photo_numbers, QUESTIONS_PER_PHOTO, rng)

    def batch(self, order: Order, start: int, end: int, side: int) -> dict[str, Tensor]:
        """A slice of the order, as the arguments of `AnswerLikelihood`."""
        rows, firsts, photo_index = order.batch(start, end)
        with ThreadPoolExecutor() as pool:
            pixels = list(pool.map(lambda at: photo_pixels(self.photos[at], side)[0], self.photo_numbers[firsts]))
        arrays = {"pixels": np.stack(pixels), "photo_index": photo_index, **self.encoded.take(rows)}
        return {name: torch.from_numpy(values) for name, values in arrays.items()}


class AnswerLikelihood(nn.Module):
    """BLIP for VQA (Li et al. 2022) with gradients. It scores a name as the frozen encoder and decoder later will.

    Example:
        losses = AnswerLikelihood(network, spec.preprocessing())(pixels, photo_index, questions, answers)
    """

    def __init__(self, network: Any, preprocessing: dict[str, Any]) -> None:
        super().__init__()
        self.network = network
        self.image_encoder = ImageEncoder(network.vision_model, preprocessing)

    def forward(self, pixels: Tensor, photo_index: Tensor, questions: Tensor, answers: Tensor) -> Tensor:
        """(photos, side, side, 3) bytes and (questions, tokens) ids to (questions,) negative log-likelihoods."""
        patches = self.image_encoder.patches(pixels)
        mask = questions != IGNORED
        fused = self.network.text_encoder(questions.clamp(min=0), mask, encoder_hidden_states=patches[photo_index])
        written = answers.clamp(min=0)
        written[:, 0] = self.network.config.text_config.bos_token_id  # the decoder has its own opening token
        logits = self._decoded(written[:, :-1], fused.last_hidden_state, mask)
        return functional.cross_entropy(logits.float().mT, answers[:, 1:], reduction="none").sum(1)

    def _decoded(self, written: Tensor, fused: Tensor, mask: Tensor) -> Tensor:
        """(questions, tokens, vocabulary). The decoder's own `forward` drops the mask, and attends to the padding."""
        decoder, heads = self.network.text_decoder, self.network.config.text_config.num_attention_heads
        states = decoder.bert.embeddings(written)
        for layer in decoder.bert.encoder.layer:
            own, cross = layer.attention.self, layer.crossattention.self
            queries, keys, values = (split_heads(part(states), heads) for part in (own.query, own.key, own.value))
            read = join_heads(functional.scaled_dot_product_attention(queries, keys, values, is_causal=True))
            states = layer.attention.output(read, states)
            read = attend((cross.query(states), cross.key(fused), cross.value(fused)), heads, mask[:, None, None])
            states = layer.feed_forward_chunk(layer.crossattention.output(read, states))
        return decoder.cls(states)
