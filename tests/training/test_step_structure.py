"""What keeps a GPU busy, checked on the CPU: no value is read back, nothing is compiled twice, batches come ahead."""

import threading
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from hf_vqa.background import mapped_ahead
from hf_vqa.hardware import COMPILE_VARIABLE
from hf_vqa.training import accelerators, loop, precision
from hf_vqa.training.data import TrainingSet
from tests import tiny

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="test_gpu.py checks these on the device")
NO_DROPOUT = {"dropout": 0, "feature_dropout": 0}
ops = torch.ops.aten


class ReadBacks(TorchDispatchMode):
    """Notes the operations that make the host wait for a device. The optimizer's step counts stay on the host."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        has_mask = func is ops.index.Tensor and any(it is not None and it.dtype == torch.bool for it in args[1])
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags)
        if has_mask or (tags and func is not ops.index.Tensor):
            self.found.append(func)
        return func(*args, **kwargs or {})


def test_read_backs_are_noticed():
    with ReadBacks() as mode:
        values = torch.ones(3)
        values.sum().item(), values[values > 0], values.nonzero()
    assert len(mode.found) == 3


@pytest.mark.parametrize("options", [{}, {"objective": "paper", "grounding": "mac"}, {"model": "bottom-up"}], ids=str)
def test_a_step_reads_nothing_back(options, few_drawn, tiny_siglip, tmp_path, monkeypatch):
    real_step, real_pieces, modes = loop.Loop.step, loop.Loop._pieces_of, []

    def watched_step(self, order, step):
        pieces = real_pieces(self, order, step)  # these are made on the host
        monkeypatch.setattr(self, "_pieces_of", lambda *_: pieces)
        with ReadBacks() as mode:
            modes.append(mode)
            return real_step(self, order, step)

    monkeypatch.setattr(loop.Loop, "step", watched_step)
    tiny.train(few_drawn, tmp_path / "m", backbone=tiny_siglip, **options)
    assert len(modes) > 2 and [mode.found for mode in modes] == [[]] * len(modes)


def test_batches_made_ahead_give_the_same_model_even_when_resumed(few_drawn, tmp_path, monkeypatch):
    expected = tiny.weights_of(tiny.train(few_drawn, tmp_path / "plain", epochs=3))
    real_batch, threads = TrainingSet.batch, set()
    monkeypatch.setattr(loop, "prefetched", lambda make, items, device: mapped_ahead(make, items, 2))
    monkeypatch.setattr(TrainingSet, "batch", lambda *given: threads.add(threading.get_ident()) or real_batch(*given))
    tiny.train_until_interrupted(monkeypatch, 4, few_drawn, tmp_path / "ahead", epochs=3)
    resumed = tiny.train(few_drawn, tmp_path / "ahead", epochs=3)
    torch.testing.assert_close(tiny.weights_of(resumed), expected, rtol=0, atol=0)
    assert threads and threading.get_ident() not in threads


@pytest.fixture
def graphs(monkeypatch):
    """For each graph that is compiled, a list with an item for each time that it ran. A graph break is an error."""
    compiled = []

    def counting_backend(graph, example_inputs):
        compiled.append(runs := [])
        return lambda *inputs: runs.append(1) or graph(*inputs)

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counting_backend, fullgraph=True))
    return compiled


@pytest.mark.parametrize("name", ["dag", "bottom-up"])
def test_a_run_compiles_one_graph_and_learns_the_same(name, graphs, few_drawn, tiny_siglip, tmp_path, monkeypatch):
    options, losses = {"model": name, "backbone": tiny_siglip, "epochs": 3, "batch_size": 16, **NO_DROPOUT}, []
    for compiles in ("false", "true"):
        monkeypatch.setenv(COMPILE_VARIABLE, compiles)
        history = tiny.record_of(tiny.train(few_drawn, tmp_path / compiles, **options))["history"]
        losses.append([epoch["loss"] for epoch in history])
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    assert len(graphs) == 1 and len(graphs[0]) == 3 * 8  # all but each epoch's short last batch


def test_a_run_in_fixed_shapes_resumes_exactly(few_drawn, tmp_path, monkeypatch):
    monkeypatch.setenv(COMPILE_VARIABLE, "true")
    monkeypatch.setattr(torch, "compile", lambda network, **_: network)
    unbroken = tiny.train(few_drawn, tmp_path / "unbroken", epochs=3)
    tiny.train_until_interrupted(monkeypatch, 4, few_drawn, tmp_path / "resumed", epochs=3)
    resumed = tiny.train(few_drawn, tmp_path / "resumed", epochs=3)
    torch.testing.assert_close(tiny.weights_of(resumed), tiny.weights_of(unbroken), rtol=0, atol=0)


def test_kmnet_says_that_it_cannot_be_compiled(few_hvqr, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(COMPILE_VARIABLE, "true")
    assert tiny.run("train", *tiny.train_arguments(few_hvqr, tmp_path / "m", model="kmnet")) == 1
    assert "cannot be compiled" in capsys.readouterr().err


@pytest.fixture
def step_seconds(tmp_path, monkeypatch):
    """What the trial of precisions finds, after it has really run, on a machine with bf16 and an empty cache."""
    real_trial, seconds = precision._seconds_a_step, {"fp32": 1.0, "bf16": 2.0}
    monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(accelerators, "fast_precision", lambda device: "bf16")
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # so that any CPU emulates bf16
    monkeypatch.setattr(loop, "WORTH_A_TRIAL", 1)
    monkeypatch.setattr(precision, "_seconds_a_step", lambda *given: real_trial(*given) | seconds)
    return seconds


@pytest.mark.parametrize(("half_seconds", "faster"), [(2.0, "fp32"), (0.5, "bf16")])
def test_auto_trains_just_as_the_faster_precision_does(half_seconds, faster, step_seconds, few_drawn, tmp_path):
    step_seconds["bf16"] = half_seconds
    auto, named = (tiny.train(few_drawn, tmp_path / it, model="film", precision=it) for it in ("auto", faster))
    assert faster in tiny.record_of(auto)["hardware"]
    torch.testing.assert_close(tiny.weights_of(auto), tiny.weights_of(named), rtol=0, atol=0)


def test_the_choice_of_precision_outlasts_a_noisy_trial_and_the_cache(step_seconds, few_drawn, tmp_path, monkeypatch):
    tiny.train_until_interrupted(monkeypatch, 2, few_drawn, tmp_path / "resumed", precision="auto")
    step_seconds["bf16"] = 0.5
    assert "fp32" in tiny.record_of(tiny.train(few_drawn, tmp_path / "again", precision="auto"))["hardware"]
    (remembered,) = (tmp_path / "cache" / "precisions").iterdir()
    remembered.unlink()
    assert "fp32" in tiny.record_of(tiny.train(few_drawn, tmp_path / "resumed", precision="auto"))["hardware"]
