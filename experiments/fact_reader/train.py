"""Trains the starter's reader, and the query estimator that works on its states."""

import argparse
import pickle
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from contrasts import ContrastWriter
from real_questions import fvqa_examples, visual_examples
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from examples import SCENE_RELATIONS, Example, Writer
from hf_vqa.knowledge.facts import Fact, read_facts
from hf_vqa.knowledge.sentences import MOST_TOKENS, TextModel
from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.estimator import IGNORED, QueryEstimator, span_number
from hf_vqa.models.kmnet.grammar import SHAPE_IDS, SHAPES, uses_knowledge
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.reader import FactReader, pieces_of
from hf_vqa.starters import starter_folder

ENCODER = TextModel("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
CROSS_ENCODER = TextModel("cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a")
SIZES = {"width": 384, "layers": 6, "rank": 40}
PAIRS, QUESTIONS, POOL = 32, 8, 24  # in a step; and the steps whose texts are sorted by length together
VISUAL = torch.tensor([not uses_knowledge(shape) for shape in SHAPES])


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.config = KmNetConfig(
            reader=CROSS_ENCODER._asdict() | SIZES, hidden_size=384, scene_relations=SCENE_RELATIONS
        )
        self.reader = FactReader(**self.config.reader)
        self.estimator = QueryEstimator(self.config, Lexicon(self.config))

    def pair_losses(self, pairs: list[tuple]) -> tuple[Tensor, Tensor]:
        """Each pair's loss, and whether its use was told."""
        readings = self.reader(self.reader.pair_tokens([(question, pair.fact) for question, pair in pairs]))
        labels = torch.tensor([[IGNORED if it is None else int(it) for it in pair[1:]] for _, pair in pairs]).T
        losses = [functional.nll_loss(*it, reduction="none") for it in zip(readings, labels, strict=True)]
        return losses[0] + 0.5 * (losses[1] + losses[2]), readings.uses.argmax(1) == labels[0]

    def question_loss(self, examples: list[Example]) -> Tensor:
        tokens = self.reader.question_tokens([example.question for example in examples])
        estimate = self.estimator(tokens[..., 0], self.reader.states(tokens))
        losses = []
        for at, example in enumerate(examples):
            spans, relations = estimate.spans[at], estimate.relations["I"][at]
            if example.shape is None:  # its relation is none of the scenes'
                losses += [estimate.shapes[at, VISUAL].logsumexp(0), relations[0, 0]]
                continue
            losses.append(estimate.shapes[at, SHAPE_IDS[example.shape]])
            if example.scene_relation:
                losses.append(
                    relations[int(example.shape[0].source == "K"), 1 + SCENE_RELATIONS.index(example.scene_relation)]
                )
            losses += [
                spans[slot, self._span(example.question, name)] for slot, name in enumerate(example.scene_names)
            ]
            if not example.scene_names:
                losses.append(spans[0, 0] if example.is_unnamed else spans[0, 1:].logsumexp(0))
        return -torch.stack(losses).sum() / len(examples)

    def _span(self, question: str, name: str) -> int:
        start = question.rindex(f" {name}") + 1
        offsets = pieces_of(self.reader.source, question, MOST_TOKENS).offsets
        inside = [at for at, (first, _) in enumerate(offsets, 1) if start <= first < start + len(name)]
        return span_number(inside[0], inside[-1])


def mixed(writer: Writer, fvqa: list[Example], visual: list[Example], rng: random.Random) -> Iterator[Example]:
    while True:
        if (draw := rng.random()) < 0.17:
            first, *others = (example := rng.choice(fvqa)).pairs
            yield replace(
                example,
                pairs=[first, *rng.sample(others[: rng.choice([3, 12])], min(rng.choice([1, 2]), len(others)))],
            )
        elif draw < 0.26:
            pair, meaning = rng.choice((example := rng.choice(visual)).pairs), writer.meaning()
            made_up = writer.pair(pair.fact.subject, meaning, meaning.value(rng))
            yield replace(example, pairs=[rng.choice([pair, made_up])])
        else:
            yield writer.example()


def token_count(question: str, fact: Fact) -> int:
    return sum(len(pieces_of(CROSS_ENCODER, text, MOST_TOKENS).ids) for text in (question, *fact))


def steps(examples: Iterator[Example], writer: Writer, rng: random.Random) -> Iterator[tuple[list, list]]:
    while True:
        pairs, asked = [], []
        while len(pairs) < PAIRS * POOL:
            asked.append(example := next(examples))
            pairs += [(example.question, pair) for pair in example.pairs]
        pairs = sorted(pairs[: PAIRS * POOL], key=lambda it: token_count(it[0], it[1].fact))
        asked = [writer.decorated(writer.scene_question()) for _ in range(2 * POOL)] + asked
        asked = sorted(asked[: QUESTIONS * POOL], key=lambda it: len(it.question))
        for at, other in zip(rng.sample(range(POOL), POOL), rng.sample(range(POOL), POOL), strict=True):
            yield pairs[at * PAIRS : (at + 1) * PAIRS], asked[other * QUESTIONS : (other + 1) * QUESTIONS]


@torch.no_grad()
def report(networks: Networks, sets: dict[str, list[Example]], show: int = 0) -> None:
    networks.eval()
    for name, examples in sets.items():
        pairs = sorted(((it.question, pair) for it in examples for pair in it.pairs[:4]), key=lambda it: len(it[0]))
        losses, right = map(
            torch.cat,
            zip(*(networks.pair_losses(pairs[at : at + 64]) for at in range(0, len(pairs), 64)), strict=True),
        )
        by_use = defaultdict(list)
        for (_, pair), is_right in zip(pairs, right.tolist(), strict=True):
            by_use[pair.use.name.lower()].append(is_right)
        shares = ", ".join(f"{use} {sum(marks) / len(marks):.0%}" for use, marks in sorted(by_use.items()))
        print(
            f"  {name}: loss {losses.mean():.3f}, questions {networks.question_loss(examples[:200]):.2f}; {shares}",
            flush=True,
        )
        for at in losses.topk(show).indices.tolist():
            print("   ", pairs[at][0], tuple(pairs[at][1].fact), *pairs[at][1][1:])
    networks.train()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds coco/questions.csv")
    parser.add_argument("fvqa", type=Path, help="FVQA, prepared")
    parser.add_argument("out", type=Path, help="the weights to write")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--rate", type=float, default=1.5e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--all", action="store_true", help="also learn the relations and things held out")
    parser.add_argument("--show", type=int, default=0, help="how many of the worst development pairs to print")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    if not (kept := options.out.with_name("real_questions.pickle")).exists():
        facts = list(read_facts(starter_folder("starter-kmnet") / "facts.csv"))
        real = [list(fvqa_examples(options.fvqa, split, ENCODER)) for split in ("train", "validation")]
        real.append(list(visual_examples(options.data / "coco" / "questions.csv", facts, ENCODER, 3000)))
        kept.write_bytes(pickle.dumps(real))
    fvqa, fvqa_validation, visual = pickle.loads(kept.read_bytes())
    held_out, rng = ContrastWriter(1, True), random.Random(options.seed)
    sets = {"held out": [held_out.example() for _ in range(250)], "FVQA validation": fvqa_validation}
    networks = Networks()
    if options.start:
        networks.load_state_dict(load_file(options.start))
    optimizer = torch.optim.AdamW(networks.parameters(), options.rate, (0.9, 0.98), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: min((at + 1) / 60, 1 - at / options.steps))
    writer, started = ContrastWriter(options.seed + 2, None if options.all else False), time.monotonic()
    stream = steps(mixed(writer, fvqa, visual, rng), writer, rng)
    for step, (pairs, asked) in zip(range(1, options.steps + 1), stream, strict=False):
        loss = networks.pair_losses(pairs)[0].mean() + 0.2 * networks.question_loss(asked)
        loss.backward()
        nn.utils.clip_grad_norm_(networks.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % 800 == 0 or step == options.steps:
            print(f"step {step}, {time.monotonic() - started:.0f} s")
            report(networks, sets, options.show * (step == options.steps))
            save_file(networks.state_dict(), options.out)


if __name__ == "__main__":
    main()
