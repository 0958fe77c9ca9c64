"""Trains the question parser: `python train.py DATA_FOLDER tagged.jsonl parser.safetensors`. See README.md."""

import argparse
import json
import random
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from grammar import Grammar
from labels import HELD_OUT, IGNORED, Labelled, content_lines
from lexicon import Lexicon
from phrases import Tagged
from reader import Reader
from rules import label
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from hf_vqa.models.dag.parsing import QuestionParser

BATCH, SORTED_BATCHES = 64, 50
REAL_SHARE, SWAPPED_SHARE = 0.45, 0.3
WORD_DROPOUT, WORD_LOSS_WEIGHT = 0.1, 3.0


def examples(real: list[str], grammar: Grammar) -> Iterator[Labelled]:
    while True:
        if random.random() > REAL_SHARE:
            line = grammar.question()
        else:
            line = random.choice(real)
            line = grammar.with_other_nouns(line) if random.random() < SWAPPED_SHARE else line
        yield Labelled.read(grammar.as_typed(line))


def batches(stream: Iterator[Labelled], reader: Reader) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """Token ids, and labels in the order of the parser's outputs. A batch's questions are of like length."""
    while True:
        drawn = list(islice(stream, BATCH * SORTED_BATCHES))
        encodings = reader.tokenizer.backend_tokenizer.encode_batch([example.question for example in drawn])
        rows = sorted(zip(drawn, encodings, strict=True), key=lambda row: len(row[1]))
        for at in random.sample(range(0, len(rows), BATCH), SORTED_BATCHES):
            batch = rows[at : at + BATCH]
            of_question = torch.tensor([(each.kind, each.scope, each.side, each.needs_all) for each, _ in batch])
            of_words = zip(*(each.word_labels(tokens.offsets) for each, tokens in batch), strict=True)
            ids = padded([tokens.ids for _, tokens in batch], 0)
            yield ids, [*of_question.T, *(padded(labels, IGNORED) for labels in of_words)]


def padded(rows: list[list[int]], padding: int) -> Tensor:
    length = max(map(len, rows))
    return torch.tensor([row + [padding] * (length - len(row)) for row in rows])


def loss_of(logits: Tensor, labels: Tensor) -> Tensor:
    """Ignored labels count in the mean, so that a head with one label in a batch does not rule the step."""
    losses = functional.cross_entropy(
        logits.flatten(0, -2).float(), labels.flatten(), reduction="none", label_smoothing=0.01
    )
    return losses.mean() * (WORD_LOSS_WEIGHT if labels.ndim == 2 else 1.0)


def train(stream: Iterator[Labelled], reader: Reader, steps: int) -> QuestionParser:
    parser, embeddings = QuestionParser(reader.embeddings.shape[1]), reader.embeddings.bfloat16()
    optimizer = torch.optim.AdamW(parser.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 2e-3, total_steps=steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    parser.projection.register_forward_hook(
        lambda _, __, words: functional.dropout(words, WORD_DROPOUT, parser.training)
    )
    total = 0.0
    for step, (ids, labels) in enumerate(islice(batches(stream, reader), steps), start=1):
        with torch.autocast("cpu", torch.bfloat16):
            outputs = parser(functional.embedding(ids, embeddings), ids != 0)
        loss = sum(map(loss_of, outputs, labels))
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parser.parameters(), 1.0, foreach=True)
        optimizer.step()
        schedule.step()
        total += loss.item()
        if step % 250 == 0:
            print(f"step {step}: loss {total / 250:.3f}, {time.process_time():.0f} CPU seconds", flush=True)
            total = 0.0
    return parser.eval()


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "tagged", "weights"):
        options.add_argument(name, type=Path)
    options.add_argument("--steps", type=int, default=12000)
    options.add_argument("--seed", type=int, default=0)
    arguments = options.parse_args()
    random.seed(arguments.seed)
    torch.manual_seed(arguments.seed)
    reader, lexicon = Reader(), Lexicon(arguments.data)
    with arguments.tagged.open(encoding="utf-8") as lines:
        real = [line for tokens in map(json.loads, lines) if (line := label(Tagged(tokens, lexicon)))]
    held_out = {Labelled.read(line).question.lower().strip("?.") for path in HELD_OUT for line in content_lines(path)}
    grammar = Grammar(lexicon.pools(reader.tokenizer.get_vocab()), arguments.seed + 1)
    stream = (each for each in examples(real, grammar) if each.question.lower().strip("?.") not in held_out)
    print(f"{len(real):,} real questions")
    save_file(train(stream, reader, arguments.steps).state_dict(), arguments.weights)
