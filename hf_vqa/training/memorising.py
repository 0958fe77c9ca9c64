"""Filling a correction's memory. It takes two passes over the rows, and no epochs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_vqa.inference.batches import Order
from hf_vqa.models.classifier.modeling import Batch, label_targets
from hf_vqa.models.dag.losses import Targets, scatter_targets
from hf_vqa.models.dag.memory import REMEMBERED_ANSWERS, Memory, views_of
from hf_vqa.training.data import TrainingSet
from hf_vqa.vision.regions import Regions

MOST_ROWS = 8192  # solving takes the square of this in memory, and its cube in time
SAMPLED_ROWS = 2048  # for the keys' axes and the expected answers
VIEW_WEIGHTS = (1 / 3, 1 / 3, 2 / 3, 2 / 3)  # the mean square of each view's part of a key
RIDGE = 0.1
UNTAUGHT_USES = 0.3  # what an answer that was never taught counts as
LEAST_SPREAD = 0.01  # a view that varies less, as the words of a table of one question do, is not stretched to match


class _Rows(NamedTuple):
    prior: Tensor  # (rows, slots) log-probabilities before this round of teaching
    targets: Tensor  # (rows, slots)
    views: list[Tensor]


@torch.no_grad()
def fitted_memory(model: Any, rows: TrainingSet, seed: int) -> Memory:
    """For a model whose newest correction is still at zero. A large table is sampled, and its memory counts less."""
    torch.manual_seed(seed)
    chosen = np.random.default_rng(seed).permutation(len(rows.photo_numbers))[:MOST_ROWS]
    memory = Memory(model.config, len(chosen))
    memory.share.fill_(model.config.memory_share * len(chosen) / len(rows.photo_numbers))
    _fit_to_sample(memory, list(_read(model, rows, chosen[:SAMPLED_ROWS])), model.networks[-1].slot_uses.cpu())
    keys, errors = [], []
    for prior, targets, views in _read(model, rows, chosen):
        keys.append(memory.keys_of(views))
        wrong = targets - memory.expected(prior)
        errors.append(wrong.new_zeros(len(wrong), 1 + REMEMBERED_ANSWERS).index_add_(1, memory.slot_columns, wrong))
    memory.keys.copy_(torch.cat(keys))
    memory.key_squares.copy_(memory.keys.square().sum(1))
    likeness = memory.likeness(memory.keys)
    likeness.diagonal().add_(RIDGE)
    memory.values.copy_(torch.cholesky_solve(torch.cat(errors)[:, 1:], torch.linalg.cholesky(likeness)))
    return memory.to(model.device).eval()


def _read(model: Any, rows: TrainingSet, chosen: np.ndarray) -> Iterator[_Rows]:
    places, runs = Order.by_photo(rows.photo_numbers[chosen], 32)
    for start in range(0, len(chosen), 256):
        inputs = rows.batch(model, Order(chosen[places], runs), start, start + 256)[1]
        true = Targets.of(*label_targets(inputs.pop("labels"), inputs["answer_weights"]), model.table)
        prior = model(**inputs).logits.float()
        votes = functional.normalize(true.is_real.float(), p=1, dim=2) * true.weights[..., None]
        targets = functional.normalize(scatter_targets(prior, true.questions, true.slots, votes), p=1)
        regions = Regions(*(inputs[name] for name in Regions._fields))
        batch = Batch.of(regions, inputs["photo_index"], inputs["input_ids"], None, None, None, None)
        states = inputs["fusion_states"].unflatten(1, (-1, model.config.feature_size))
        yield _Rows(prior.cpu(), targets.cpu(), [it.cpu() for it in views_of(batch._replace(fusion_states=states))])


def _fit_to_sample(memory: Memory, sample: list[_Rows], uses: Tensor) -> None:
    prior, targets = torch.cat([it.prior for it in sample]), torch.cat([it.targets for it in sample])
    _fit_expected(memory, prior, targets, uses)
    common = (targets + memory.expected(prior)).sum(0).argsort(descending=True, stable=True)[:REMEMBERED_ANSWERS]
    memory.slot_columns[common] = torch.arange(1, len(common) + 1)
    for at, (projection, weight) in enumerate(zip(memory.projections, VIEW_WEIGHTS, strict=True)):
        _fit_axes(projection, torch.cat([it.views[at] for it in sample]), weight)


def _fit_expected(memory: Memory, prior: Tensor, targets: Tensor, uses: Tensor) -> None:
    """Two numbers: how far to believe the prior, and how far the answers' uses in the *other* rows."""
    counts = ((uses - (targets > 0).float()).clamp(min=0) / UNTAUGHT_USES).log1p()
    numbers = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.LBFGS([numbers], max_iter=10, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = functional.cross_entropy(numbers[0].exp() * prior + numbers[1] * counts, targets)
        loss = loss + numbers.square().sum() / len(prior)  # a few rows leave the prior much as it was
        loss.backward()
        return loss

    optimizer.step(step)
    memory.sharpness.copy_(numbers[0].exp())
    memory.slot_preferences.copy_(numbers[1] * (uses / UNTAUGHT_USES).log1p())


def _fit_axes(projection: Any, view: Tensor, weight: float) -> None:
    """The principal axes of the standardised view. Those along which no row varies are left at zero."""
    mean, variance = view.mean(0), view.var(0, correction=0)
    gain = (variance + 0.1 * variance.mean() + 1e-8).rsqrt()
    centred = (view - mean) * gain
    _, lengths, axes = torch.svd_lowrank(centred, min(projection.out_features, *view.shape), niter=1)
    spreads, total = lengths.square() / len(view), variance.sum()
    scale = (weight * (total / LEAST_SPREAD).clamp(max=1) / spreads.sum().clamp(min=1e-6)).sqrt()
    projection.weight.zero_()[: len(lengths)] = (scale * gain[:, None] * axes * (spreads > 1e-3)).T
    projection.bias.copy_(-projection.weight @ mean)
