"""Bottom-Up at its published size as a plain PyTorch script, on whatever features and answers a dataset has.

It runs as published, where each question brings its own copy of the regions, or `grouped` as hf_vqa batches, where a
photo's questions share a batch and its regions are projected once. It uses the machine's fastest precision.
"""

import json
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm
from torch.nn.utils.parametrize import is_parametrized, remove_parametrizations

from hf_vqa.hardware import default_device, fast_dtype, moved
from hf_vqa.inference.batches import Order
from hf_vqa.inference.features import StoredPhotos
from hf_vqa.models.layers.photos import PhotoGrid, PhotoLayout
from hf_vqa.models.layers.transfer import on_device
from hf_vqa.scoring.vqa import vote_score
from hf_vqa.vision.text_anchors import text_anchors

PUBLISHED_BATCH, QUESTION_WORDS, WORD_SIZE, WIDTH = 512, 14, 300, 1024
EPOCHS, PATIENCE = 30, 3


def _layer(inputs: int, outputs: int) -> nn.Module:
    return weight_norm(nn.Linear(inputs, outputs), dim=None)


class BottomUp(nn.Module):
    """The network of Anderson et al. 2018, with the sizes of hengyuan-hu/bottom-up-attention-vqa.

    Example:
        logits = BottomUp(words=900, feature_size=768, answers=900)(regions, ids)
    """

    def __init__(self, words: int, feature_size: int, answers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, WORD_SIZE, padding_idx=0)
        self.gru = nn.GRU(WORD_SIZE, WIDTH, batch_first=True)
        self.attend_regions, self.fuse_regions = _layer(feature_size, WIDTH), _layer(feature_size, WIDTH)
        self.attend_question, self.fuse_question = _layer(WIDTH, WIDTH), _layer(WIDTH, WIDTH)
        self.score = nn.Sequential(nn.Dropout(0.2), _layer(WIDTH, 1))
        self.classifier = nn.Sequential(
            _layer(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Dropout(0.5), _layer(2 * WIDTH, answers)
        )

    def forward(self, regions: Tensor, ids: Tensor, layout: PhotoLayout | None = None) -> Tensor:
        """`regions` has a row for each question, or with a `layout` for each photo."""
        question, keys = self.gru(self.embedding(ids))[0][:, -1], self.attend_regions(regions).relu_()
        keys = keys if layout is None else layout.per_question(keys)
        attention = self.score(keys * self.attend_question(question).relu()[:, None])[..., 0].softmax(1)
        attended = (attention[:, None] @ regions)[:, 0] if layout is None else layout.matmul(attention, regions)
        return self.classifier(self.fuse_regions(attended).relu() * self.fuse_question(question).relu())


def _words(question: str) -> list[str]:
    return re.findall(r"\w+", question.lower())[:QUESTION_WORDS]


class BottomUpScript:
    """Trains with every input ready on the device, and answers from files to a file.

    Example:
        script = BottomUpScript(train_rows, [*train_rows, *test_rows], photos, folder)
        script.predict(script.for_answering(), Path("test.parquet"), Path("answers.jsonl"), grouped=True)
    """

    def __init__(self, train: Sequence[dict], every_row: Sequence[dict], photos: StoredPhotos, folder: Path) -> None:
        self.device, self.dtype = default_device(), fast_dtype(default_device())
        self.spec, self.feature_file = photos.spec, folder / "features.safetensors"
        self.photo_of = {row["image"]: photos.number(row) for row in every_row}
        self.photo_numbers = np.array([photos.number(row) for row in train])
        features = torch.stack([photos.features(key)[0] for key in photos.keys]).float()
        mean = features[np.unique(self.photo_numbers)].mean((0, 1))  # it gains from centring, as our models do
        self.features = (16 * functional.normalize(features - mean, dim=-1)).to(self.device, self.dtype)
        save_file({"features": self.features}, self.feature_file)

        words = dict.fromkeys(word for row in train for word in _words(row["question"]))
        self.vocabulary = {word: at for at, word in enumerate(words, 1)}
        self.ids = self._token_ids([row["question"] for row in train])
        self.answers = list(dict.fromkeys(row["answer"] for row in train))
        column, targets = {it: at for at, it in enumerate(self.answers)}, torch.zeros(len(train), len(self.answers))
        for at, row in enumerate(train):
            for answer in set(row["answers"]) & column.keys():
                targets[at, column[answer]] = vote_score(row["answers"].count(answer), len(row["answers"]))
        self.targets = targets.to(self.device)
        torch.manual_seed(0)
        self.model = BottomUp(1 + len(words), features.shape[-1], len(self.answers)).to(self.device)
        self.optimizer = torch.optim.Adamax(self.model.parameters(), foreach=True)

    def _token_ids(self, questions: Sequence[str]) -> Tensor:
        """Padded at the front."""
        ids = [[self.vocabulary.get(word, 0) for word in _words(question)] for question in questions]
        return torch.tensor([[0] * (QUESTION_WORDS - len(of_row)) + of_row for of_row in ids], device=self.device)

    def _batches(
        self, order: Order, photo_numbers: np.ndarray, size: int, grouped: bool
    ) -> Iterator[tuple[Tensor, Tensor, PhotoLayout | None]]:
        """Each one's rows, photos and layout."""
        for start in range(0, len(photo_numbers), size):
            rows, firsts, index = order.batch(start, start + size)
            layout = on_device(PhotoLayout(index, PhotoGrid.of(index, len(firsts))), self.device) if grouped else None
            photos = photo_numbers[firsts if grouped else rows]
            yield moved(torch.from_numpy(rows), self.device), moved(torch.from_numpy(photos), self.device), layout

    def steps(self, size: int, questions_per_photo: int | None) -> Iterator[bool]:
        """Trains for ever, telling after each step whether an epoch has ended. With None, batches are as published."""
        for epoch in count():
            order = Order.by_photo(self.photo_numbers, questions_per_photo or 1, np.random.default_rng([0, epoch]))
            left = len(self.photo_numbers)
            for rows, photos, layout in self._batches(order, self.photo_numbers, size, bool(questions_per_photo)):
                with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
                    logits = self.model(self.features[photos], self.ids[rows], layout).float()
                loss = functional.binary_cross_entropy_with_logits(logits, self.targets[rows], reduction="sum")
                (loss / len(rows)).backward()
                nn.utils.clip_grad_norm_(self.model.parameters(), 0.25)
                self.optimizer.step()
                self.optimizer.zero_grad()
                left -= len(rows)
                yield not left

    def fit(self, validation: Sequence[dict], size: int, questions_per_photo: int) -> None:
        """Starts from pretrained word vectors and the answers' priors, and keeps the epoch that validates best."""
        with torch.no_grad():
            vectors = text_anchors(self.spec)(list(self.vocabulary))
            leading = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
            start = (leading.U * leading.S)[:, :WORD_SIZE]
            self.model.embedding.weight[1:, : start.shape[1]] = 0.4 * start / start.std()  # GloVe's spread
            self.model.classifier[-1].bias.copy_(self.targets.mean(0).logit(1e-6))
        questions, images = ([row[name] for row in validation] for name in ("question", "image"))
        best, ends = (-1.0, 0, {}), filter(None, self.steps(size, questions_per_photo))
        for epoch, _ in zip(range(1, EPOCHS + 1), ends, strict=False):
            answers = self.answer(self.for_answering(), questions, images, self.features, grouped=True)[0]
            accuracy = 100 * np.mean([it == row["answer"] for it, row in zip(answers, validation, strict=True)])
            print(f"Bottom-Up, epoch {epoch}: validation accuracy {accuracy:.1f}%", flush=True)
            if accuracy > best[0]:
                best = accuracy, epoch, deepcopy(self.model.state_dict())
            if epoch - best[1] >= PATIENCE:
                break
        self.model.load_state_dict(best[2])

    def for_answering(self) -> BottomUp:
        """A copy with its weights normalised and cast once."""
        model = BottomUp(1 + len(self.vocabulary), self.features.shape[-1], len(self.answers))
        model.load_state_dict(self.model.state_dict())
        for layer in filter(is_parametrized, list(model.modules())):
            remove_parametrizations(layer, "weight")
        return model.to(self.device, self.dtype).eval()

    @torch.inference_mode()
    def answer(
        self, model: BottomUp, questions: Sequence[str], images: Sequence[str], features: Tensor, grouped: bool
    ) -> tuple[list[str], list[float]]:
        ids, numbers = self._token_ids(questions), np.array([self.photo_of[image] for image in images])
        best, scores = ids.new_zeros(len(ids)), features.new_zeros(len(ids))
        size = 256 if self.device.type == "cpu" else 2048  # a small batch stays in the processor's cache
        for rows, photos, layout in self._batches(Order.by_photo(numbers, 32), numbers, size, grouped):
            scores[rows], best[rows] = model(features[photos], ids[rows], layout).max(-1)
        return [self.answers[at] for at in best.tolist()], scores.float().sigmoid().tolist()

    def predict(self, model: BottomUp, questions: Path, out: Path, grouped: bool) -> None:
        """From a Parquet file of questions and the file of features, to JSON Lines."""
        table = pq.read_table(questions, columns=["question_id", "question", "image"]).to_pydict()
        features = load_file(self.feature_file)["features"].to(self.device)
        answered = self.answer(model, table["question"], table["image"], features, grouped)
        with out.open("w") as file:
            for question_id, answer, score in zip(table["question_id"], *answered, strict=True):
                file.write(json.dumps({"question_id": question_id, "answer": answer, "score": score}) + "\n")
