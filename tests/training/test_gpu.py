"""Training and answering on CUDA. Run with `pytest -m gpu`."""

import math
import sys

import numpy as np
import pytest
import torch

from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.hardware import COMPILE_VARIABLE, moved
from hf_vqa.inference import arithmetic
from hf_vqa.inference.answering import answer_rows
from hf_vqa.inference.evaluation import photos_for
from hf_vqa.inference.features import located_rows
from hf_vqa.inference.photos import NO_PHOTO
from hf_vqa.models.loading import load_model
from hf_vqa.training import loop
from hf_vqa.vision import encoding
from hf_vqa.vision.backbones import load_backbone
from hf_vqa.vision.extraction import PhotoCrop, extract, open_store
from hf_vqa.vision.spec import FeatureSpec
from hf_vqa.vision.windows import WINDOW_BOXES
from tests import tiny

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
every_model = pytest.mark.parametrize("name", tiny.MODEL_NAMES)
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@every_model
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_learns(name, precision, data_for, tiny_siglip, tmp_path):
    if precision == "bf16" and not torch.cuda.is_bf16_supported():
        pytest.skip("this GPU has no bf16")
    model = tiny.train(
        data_for(name), tmp_path / "m", model=name, backbone=tiny_siglip, precision=precision, epochs=12
    )
    record = tiny.record_of(model)
    losses = [epoch["loss"] for epoch in record["history"]]
    assert precision in record["hardware"] and torch.cuda.get_device_name() in record["hardware"]
    assert all(map(math.isfinite, losses)) and losses[-1] < losses[0]
    assert all(tensor.isfinite().all() for tensor in tiny.weights_of(model).values())


def test_fp16_skips_an_overflowing_step_and_lowers_its_scale(few_drawn, tmp_path, monkeypatch):
    real_step, scales = loop.Loop.step, []

    def overflow_once(self, order, step):
        hook = self.model.networks[0].group_output.weight.register_hook(
            lambda grad: grad * (math.inf if step == 1 else 1)
        )
        loss = real_step(self, order, step)
        hook.remove()
        scales.append(self.accelerator.scaler.get_scale())
        return loss

    monkeypatch.setattr(loop.Loop, "step", overflow_once)
    model = tiny.train(few_drawn, tmp_path / "m", precision="fp16", epochs=3)
    assert scales[1] == scales[0] / 2
    assert all(tensor.isfinite().all() for tensor in tiny.weights_of(model).values())


@pytest.fixture
def deterministic_kernels(monkeypatch):
    """CUDA's atomic sums otherwise differ from run to run, resumed or not."""
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


@every_model
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_resume_is_exact(name, precision, data_for, tiny_siglip, deterministic_kernels, tmp_path, monkeypatch):
    options = {"model": name, "backbone": tiny_siglip, "precision": precision, "epochs": 4}
    unbroken = tiny.train(data_for(name), tmp_path / "unbroken", **options)
    tiny.train_until_interrupted(monkeypatch, 7, data_for(name), tmp_path / "resumed", **options)
    resumed = tiny.train(data_for(name), tmp_path / "resumed", **options)
    assert tiny.record_of(resumed)["history"] == tiny.record_of(unbroken)["history"]
    torch.testing.assert_close(tiny.weights_of(resumed), tiny.weights_of(unbroken), rtol=0, atol=0)


def test_features_stay_on_the_device(tiny_model, few_drawn):
    model, _ = load_model(tiny_model("dag"))
    photos = photos_for(model, located_rows(PreparedDataset.open(few_drawn), "train"))
    numbers = np.array([3, NO_PHOTO, 0, 3])
    from_disk = photos.regions(numbers, CUDA)
    photos.keep_on(CUDA)
    photos.store = None  # any further read of it would give blank photos
    torch.testing.assert_close(photos.regions(numbers, CUDA), from_disk, rtol=0, atol=0)


@every_model
def test_cpu_and_gpu_give_the_same_scores(name, tiny_model, data_for):
    model, processor = load_model(tiny_model(name))
    rows = list(located_rows(PreparedDataset.open(data_for(name)), "validation"))
    photos = photos_for(model, rows)
    on_cpu, on_gpu = (
        [answers[0]["score"] for _, answers in answer_rows(model.to(device), processor, rows, photos)]
        for device in (CPU, CUDA)
    )
    assert on_gpu == pytest.approx(on_cpu, abs=2e-3)


@pytest.mark.parametrize("kind", ["pixels", "siglip", "resnet", "dinov2"])
def test_cpu_and_gpu_give_the_same_features(kind, tmp_path):
    spec = FeatureSpec.for_backbone(kind if kind == "pixels" else str(tiny.write_network(tmp_path, kind)))
    side = load_backbone(spec, CPU).side
    pixels = torch.randint(256, (2, side, side, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    on_cpu, on_gpu = (
        load_backbone(spec, device)(pixels.to(device), WINDOW_BOXES[None].to(device)).float().cpu()
        for device in (CPU, CUDA)
    )
    assert torch.cosine_similarity(on_cpu, on_gpu, -1).min() > 0.995


@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize(
    "options",
    [{}, {"objective": "paper", "grounding": "mac"}, {"model": "bottom-up"}, {"model": "mac"}],
    ids=["dag", "dag-paper", "bottom-up", "mac"],
)
def test_a_training_step_never_waits_for_the_device(options, precision, few_drawn, tiny_siglip, tmp_path, monkeypatch):
    real_step, checked = loop.Loop.step, []

    def strict_step(self, order, step):
        torch.cuda.set_sync_debug_mode("error" if step else "default")  # the first step sets up the optimiser
        try:
            return real_step(self, order, step)
        finally:
            torch.cuda.set_sync_debug_mode("default")
            checked.append(step)

    monkeypatch.setattr(loop.Loop, "step", strict_step)
    tiny.train(few_drawn, tmp_path / "m", backbone=tiny_siglip, precision=precision, **options)
    assert len(checked) > 2


def test_a_copy_to_the_device_does_not_wait_for_it():
    values = torch.arange(2**20)
    torch.cuda.set_sync_debug_mode("error")
    try:
        copy = moved(values[::2], CUDA)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(copy.cpu(), values[::2])


def test_many_questions_in_half_precision_get_the_cpus_answers(drawn_dag, drawn, monkeypatch):
    model, processor = load_model(drawn_dag)
    rows = list(located_rows(PreparedDataset.open(drawn), "test"))
    photos = photos_for(model, rows)
    on_cpu = [answers[0] for _, answers in answer_rows(model, processor, rows, photos)]
    monkeypatch.setattr(arithmetic, "MANY_QUESTIONS", 1)
    photos.keep_on(CUDA)
    assert arithmetic.gains_from_half(model.to(CUDA), len(rows))
    on_gpu = [answers[0] for _, answers in answer_rows(model, processor, rows, photos)]
    assert [best["answer"] for best in on_gpu] == [best["answer"] for best in on_cpu]
    assert [best["score"] for best in on_gpu] == pytest.approx([best["score"] for best in on_cpu], abs=0.05)


@pytest.mark.parametrize("name", ["dag", "bottom-up"])
def test_cuda_graphs_learn_and_resume_exactly(
    name, few_drawn, tiny_siglip, deterministic_kernels, tmp_path, monkeypatch
):
    monkeypatch.setenv(COMPILE_VARIABLE, "true")
    torch.compiler.reset()
    options = {"model": name, "backbone": tiny_siglip, "precision": "auto", "epochs": 12}
    unbroken = tiny.train(few_drawn, tmp_path / "unbroken", **options)
    losses = [epoch["loss"] for epoch in tiny.record_of(unbroken)["history"]]
    assert losses[-1] < losses[0]
    tiny.train_until_interrupted(monkeypatch, 7, few_drawn, tmp_path / "resumed", **options)
    resumed = tiny.train(few_drawn, tmp_path / "resumed", **options)
    torch.testing.assert_close(tiny.weights_of(resumed), tiny.weights_of(unbroken), rtol=0, atol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux decodes in processes")
def test_decoding_processes_start_beside_cuda(few_drawn, tmp_path, monkeypatch):
    views = [PhotoCrop(path) for path in sorted(few_drawn.rglob("*.png"))]
    by_threads, by_processes = (
        open_store(FeatureSpec("pixels"), tmp_path / name) for name in ("threads", "processes")
    )
    keys = extract(views, by_threads)
    monkeypatch.setattr(encoding, "decoding_processes", lambda photos, device: 2)
    assert extract(views, by_processes) == keys
    torch.testing.assert_close([by_processes[key] for key in keys], [by_threads[key] for key in keys])
