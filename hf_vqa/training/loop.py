"""The one training loop.

A step is always the same slice of the epoch's order, whatever the number of processes or accumulation steps, and its
random numbers come from the seed and the step alone. So resuming is exact, and more processes only share the work.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from tqdm import tqdm

from hf_vqa.errors import InputError
from hf_vqa.hardware import prefetched, wants_compiling
from hf_vqa.inference.batches import Order
from hf_vqa.models.base import VqaModel
from hf_vqa.training.accelerators import is_precision_open
from hf_vqa.training.checkpoints import Progress, copy_of_weights, load_checkpoint, save_checkpoint
from hf_vqa.training.data import TrainingSet
from hf_vqa.training.fixed_shapes import FixedShapes, compiled
from hf_vqa.training.precision import WORTH_A_TRIAL, computing_in, faster_precision
from hf_vqa.training.recipe import Recipe, Stage

logger = logging.getLogger(__name__)
WARM_UP = 0.1  # of a stage, under the linear schedule


class Piece(NamedTuple):
    """One process's share of a batch, for one pass."""

    network: Callable[..., Any]  # compiled, if the inputs have the fixed shapes
    inputs: dict[str, Any]
    weight: float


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
        accelerator.native_amp = accelerator.precision == "fp16"  # each step applies bf16, which may yet be dropped
        self.wrapped, self.optimizer = accelerator.prepare(model, _optimizer(model, self.parts["all"], recipe))
        self.batch_size = recipe.batch_size or 1
        self.steps_per_epoch = math.ceil(len(data.photo_numbers) / self.batch_size)
        self.epochs = [(stage, epoch) for stage in recipe.stages for epoch in range(stage.epochs)]
        self._piece_count = accelerator.num_processes * recipe.gradient_accumulation
        self._upcoming: tuple[Order, int, Iterator[list[Piece]]] | None = None  # from this step on
        self._shapes: FixedShapes | None = None
        if wants_compiling():
            self._shapes = FixedShapes(model, data, self.order(0), max(1, self.batch_size // self._piece_count))
            # A CUDA graph reuses its gradients' memory, so they cannot be accumulated.
            self._compiled = compiled(
                self.wrapped, replays=accelerator.device.type == "cuda" and self._piece_count == 1
            )

    def settle_precision(self, resumed: Progress) -> None:
        """Where it is left open, a long run takes the faster precision, and a resumed one keeps its own."""
        if self.accelerator.precision != "bf16" or not is_precision_open(self.recipe):
            return
        is_long = len(self.epochs) * self.steps_per_epoch >= WORTH_A_TRIAL
        if resumed.step:
            self.accelerator.precision = "fp32" if resumed.precision == "fp32" else "bf16"
        elif is_long and self._piece_count == 1 and self._shapes is None:
            inputs = self.data.batch(self.model, self.order(0), 0, self.batch_size)[1]
            self.accelerator.precision = faster_precision(self.model, inputs, self.batch_size)

    def run(
        self, validate: Callable[[], float | None], checkpoint: Path, fingerprint: str, keeps_best: bool = True
    ) -> Progress:
        """Trains, from the checkpoint if there is one. It leaves the weights that validated best, or else the last."""
        stateful = self.model, self.optimizer, self.accelerator.scaler
        progress = load_checkpoint(checkpoint, *stateful) if checkpoint.exists() else Progress()
        if progress.step:
            logger.info("Resuming at step %d", progress.step)
        self.settle_precision(progress)
        progress.precision = self.accelerator.precision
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

        pieces, losses = self._pieces_of(order, step), []
        for piece in pieces:
            with nullcontext() if piece is pieces[-1] else accelerator.no_sync(self.wrapped):
                with computing_in(accelerator.precision, accelerator.device):
                    output = piece.network(**piece.inputs, **{} if stage.part == "all" else {"part": stage.part})
                accelerator.backward(loss := piece.weight * output.loss)
            losses.append(loss.detach())
        if stage.part != "all":
            for parameter in set(self.parts["all"]) - set(self.parts[stage.part]):
                parameter.grad = None
        if recipe.max_grad_norm:
            accelerator.clip_grad_norm_(self.parts["all"], recipe.max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.stack(losses).sum()

    def _pieces_of(self, order: Order, step: int) -> list[Piece]:
        """On a GPU, those of the epoch's next steps are made meanwhile."""
        if self._upcoming and self._upcoming[0] is order and self._upcoming[1] == step:
            stream = self._upcoming[2]
        else:
            positions = range(step % self.steps_per_epoch, self.steps_per_epoch)
            stream = prefetched(partial(self._make_pieces, order), positions, self.accelerator.device)
        self._upcoming = (order, step + 1, stream) if (step + 1) % self.steps_per_epoch else None
        return next(stream)

    def _make_pieces(self, order: Order, position: int) -> list[Piece]:
        start, processes, count = position * self.batch_size, self.accelerator.num_processes, self._piece_count
        size, pieces = min(self.batch_size, len(order.rows) - start), []
        for piece in range(self.accelerator.process_index, count, processes):
            low, high = start + size * piece // count, start + size * (piece + 1) // count
            # A process left with no rows still runs one, at weight zero, since the others wait for its gradients.
            weight, high = (high - low) / size * processes, max(high, low + 1)
            if inputs := self._shapes and self._shapes.batch(order, low, high):
                pieces.append(Piece(self._compiled, inputs, weight))
            else:
                pieces.append(Piece(self.wrapped, self.data.batch(self.model, order, low, high)[1], weight))
        return pieces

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
