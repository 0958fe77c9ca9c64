"""The one training loop.

A step is always the same slice of the epoch's order, whatever the number of processes or accumulation steps, and its
random numbers come from the seed and the step alone. So resuming is exact, and more processes only share the work.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from tqdm import tqdm

from hf_vqa.errors import InputError
from hf_vqa.inference.batches import Order
from hf_vqa.models.base import VqaModel
from hf_vqa.training.checkpoints import Progress, copy_of_weights, load_checkpoint, save_checkpoint
from hf_vqa.training.data import TrainingSet
from hf_vqa.training.recipe import Recipe, Stage

logger = logging.getLogger(__name__)
WARM_UP = 0.1  # of a stage, under the linear schedule


class Loop:
    """Steps through a model's epochs with Accelerate.

    Example:
        progress = Loop(accelerator, model, rows, recipe).run(validate, checkpoint, fingerprint)
    """

    def __init__(self, accelerator: Accelerator, model: VqaModel, data: TrainingSet, recipe: Recipe) -> None:
        """`recipe` has been sized for the data."""
        self.accelerator, self.model, self.data, self.recipe = accelerator, model, data, recipe
        self.parts = model.to(accelerator.device).parts()
        if unknown := [stage.part for stage in recipe.stages if stage.part not in self.parts]:
            raise InputError(f"bad recipe: a stage's part is one of {', '.join(self.parts)}, not {unknown[0]!r}")
        self.wrapped, self.optimizer = accelerator.prepare(model, _optimizer(model, self.parts["all"], recipe))
        self.batch_size = recipe.batch_size or 1
        self.steps_per_epoch = math.ceil(len(data.photo_numbers) / self.batch_size)
        self.epochs = [(stage, epoch) for stage in recipe.stages for epoch in range(stage.epochs)]

    def run(
        self, validate: Callable[[], float | None], checkpoint: Path, fingerprint: str, keeps_best: bool = True
    ) -> Progress:
        """Trains, from the checkpoint if there is one. It leaves the weights that validated best, or else the last."""
        stateful = self.model, self.optimizer, self.accelerator.scaler
        progress = load_checkpoint(checkpoint, *stateful) if checkpoint.exists() else Progress()
        if progress.step:
            logger.info("Resuming at step %d", progress.step)
        self.accelerator.wait_for_everyone()
        total, saved_at, order = len(self.epochs) * self.steps_per_epoch, time.monotonic(), None
        loss_sum = torch.tensor(progress.loss_sum, device=self.accelerator.device)
        steps = range(progress.step, total)
        quiet = None if self.accelerator.is_main_process else True
        for step in tqdm(steps, "Training", total, initial=progress.step, unit="step", leave=False, disable=quiet):
            epoch, position = divmod(step, self.steps_per_epoch)
            if order is None or position == 0:
                order = self.order(epoch)
                self.model.train()
            loss_sum += self.accelerator.reduce(self.step(order, step), "mean")
            progress.step += 1
            if position + 1 == self.steps_per_epoch:
                loss = loss_sum.item() / self.steps_per_epoch
                loss_sum.zero_()
                self.model.eval()
                self._record(progress, loss, validate, keeps_best)
            if self.accelerator.is_main_process and time.monotonic() - saved_at >= self.recipe.checkpoint_seconds:
                progress.loss_sum = loss_sum.item()
                save_checkpoint(checkpoint, fingerprint, progress, *stateful)
                saved_at = time.monotonic()
        self.model.load_state_dict(progress.best_weights)
        self.model.eval()
        return progress

    def order(self, epoch: int) -> Order:
        rng = np.random.default_rng([self.recipe.seed, epoch])
        return Order.by_photo(self.data.photo_numbers, self.recipe.questions_per_photo or 1, rng)

    def step(self, order: Order, step: int) -> Tensor:
        """One update. Returns this process's loss, whose mean over the processes is the batch's."""
        accelerator, recipe = self.accelerator, self.recipe
        epoch, position = divmod(step, self.steps_per_epoch)
        stage, stage_epoch = self.epochs[epoch]
        self._set_learning_rate(stage, stage_epoch * self.steps_per_epoch + position)
        _seed((recipe.seed * 1_000_003 + step) * 1_009 + accelerator.process_index, accelerator.device)

        start = position * self.batch_size
        size = min(self.batch_size, len(order.rows) - start)
        pieces = accelerator.num_processes * recipe.gradient_accumulation
        mine = range(accelerator.process_index, pieces, accelerator.num_processes)
        losses = []
        for piece in mine:
            low, high = start + size * piece // pieces, start + size * (piece + 1) // pieces
            with nullcontext() if piece == mine[-1] else accelerator.no_sync(self.wrapped):
                # A process left with no rows still runs one, at weight zero, since the others wait for its gradients.
                weight = (high - low) / size * accelerator.num_processes
                loss = weight * self._loss(order, low, max(high, low + 1), stage.part)
                accelerator.backward(loss)
            losses.append(loss.detach())
        if stage.part != "all":
            for parameter in set(self.parts["all"]) - set(self.parts[stage.part]):
                parameter.grad = None
        if recipe.max_grad_norm:
            accelerator.clip_grad_norm_(self.parts["all"], recipe.max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.stack(losses).sum()

    def _loss(self, order: Order, start: int, end: int, part: str) -> Tensor:
        inputs = self.data.batch(self.model, order, start, end)[1]
        return self.wrapped(**inputs, **{} if part == "all" else {"part": part}).loss

    def _set_learning_rate(self, stage: Stage, step: int) -> None:
        steps = stage.epochs * self.steps_per_epoch
        shape = min((step + 1) / (WARM_UP * steps), 1 - step / steps) if self.recipe.schedule == "linear" else 1
        for group in self.optimizer.param_groups:
            group["lr"] = stage.learning_rate * shape * group["factor"]

    def _record(self, progress: Progress, loss: float, validate: Callable[[], float | None], keeps_best: bool) -> None:
        epoch = len(progress.history) + 1
        if not math.isfinite(loss):
            raise InputError(f"training diverged in epoch {epoch}. Lower the learning_rate.")
        accuracy = validate()
        rivals = progress.history if keeps_best else []
        if accuracy is None or all(accuracy >= earlier["validation_accuracy"] for earlier in rivals):
            progress.best_weights = copy_of_weights(self.model)
        record = {"epoch": epoch, "loss": loss, "validation_accuracy": accuracy}
        progress.history.append(record)
        self.accelerator.log({name: value for name, value in record.items() if value is not None}, progress.step)
        if self.accelerator.is_main_process:
            validated = "" if accuracy is None else f", validation accuracy {accuracy:.2f}%"
            with tqdm.external_write_mode():
                logger.info("Epoch %d of %d: loss %.3f%s", epoch, len(self.epochs), loss, validated)


def _seed(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` also visits every kind of device that is not in use, which takes as long as a small step."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def _optimizer(model: VqaModel, learnt: list[torch.nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
    by_factor, wanted = defaultdict(list), set(learnt)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad_(parameter in wanted).requires_grad:
            by_factor[model.learning_rate_factor(name)].append(parameter)
    groups: list[dict[str, Any]] = [{"params": members, "factor": factor} for factor, members in by_factor.items()]
    if recipe.optimizer == "adamw":
        return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=recipe.weight_decay, fused=True)
    kind = {"adamax": torch.optim.Adamax, "rmsprop": torch.optim.RMSprop}[recipe.optimizer]
    return kind(groups, weight_decay=recipe.weight_decay)
