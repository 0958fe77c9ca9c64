"""First calls from several threads, and the choice of device. No GPU is used: "meta" stands in for one."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event, Thread
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from transformers import BertModel, PreTrainedModel
from transformers.utils import logging

import hf_vqa
from hf_vqa import hardware
from hf_vqa.concepts import word_vectors
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.pretrained import quietly
from hf_vqa.vision import backbones, blip, recent, sessions, text_anchors
from hf_vqa.vision.eager import OneThreadNetwork
from tests import tiny

LOADERS = (
    backbones.load_backbone,
    blip.fusion_encoder,
    text_anchors.text_anchors,
    text_anchors._load_tower,
)


@pytest.fixture
def forget():
    """A function that leaves no network loaded and no photo remembered."""

    def clear():
        recent._recent.clear()
        for loader in LOADERS:
            loader.cache_clear()

    clear()
    yield clear
    clear()


@pytest.mark.parametrize(
    ("name", "networks"),
    [
        ("dag", ["SiglipTextModel", "SiglipVisionModel"]),
        ("kmnet", ["SiglipTextModel", "SiglipVisionModel"]),
        ("blip", ["BlipForQuestionAnswering"]),
    ],
)
def test_first_calls_together_load_once_and_answer_rightly(
    name, networks, tiny_model, data_for, tiny_blip, forget, tmp_path, monkeypatch
):
    data = PreparedDataset.open(data_for(name))
    folder = (
        tiny_model(name) if name != "blip" else tiny.train(data.folder, tmp_path, backbone=tiny_blip, resolution=32)
    )
    rows = list({row["image"]: row for row in data.rows("train")}.values())[:3]
    asked = [(data.photo_root / row["image"], row["question"] + " axolotl" * (name == "dag")) for row in rows]
    alone = hf_vqa.pipeline(folder)
    expected, vqa = [alone(*arguments) for arguments in asked], hf_vqa.pipeline(folder)
    forget()
    loaded, load, barrier = [], PreTrainedModel.from_pretrained.__func__, Barrier(3)

    def slow_load(kind, *arguments, **options):
        loaded.append(kind.__name__)
        time.sleep(0.05)  # so that the other threads arrive meanwhile
        return load(kind, *arguments, **options)

    def first_call(arguments):
        barrier.wait()
        return vqa(*arguments)

    monkeypatch.setattr(PreTrainedModel, "from_pretrained", classmethod(slow_load))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(first_call, asked)) == tiny.nearly(expected, 1e-4)
    assert sorted(loaded) == networks


def test_a_load_never_changes_the_dtype_in_which_other_threads_answer(tiny_model, few_drawn, forget, monkeypatch):
    vqa, defaults = hf_vqa.pipeline(tiny_model("dag")), []
    forget()
    for module in (backbones, text_anchors):
        monkeypatch.setattr(module, "fast_dtype", lambda device: torch.bfloat16)
    monkeypatch.setattr(torch, "set_default_dtype", defaults.append)
    vqa(min(few_drawn.rglob("*.png")), "Is it an axolotl?")
    assert set(defaults) == {torch.float32}


def test_two_quiet_threads_leave_the_library_as_it_was():
    verbosity, has_entered = logging.get_verbosity(), Event()

    def second():
        with quietly():
            has_entered.set()
            time.sleep(0.05)

    with quietly():
        (thread := Thread(target=second)).start()
        has_entered.wait(0.05)
    thread.join()
    assert logging.get_verbosity() == verbosity != logging.ERROR


@pytest.mark.parametrize("kind", ["cpu", "cuda", "mps", "xpu"])
def test_only_a_copy_to_cuda_does_not_block(kind):
    hardware.moved(tensor := Mock(), torch.device(kind))
    tensor.to.assert_called_once_with(torch.device(kind), non_blocking=kind == "cuda")


def test_no_other_copy_is_told_not_to_block():
    files = [file.name for file in (tiny.ROOT / "hf_vqa").rglob("*.py") if "non_blocking" in file.read_text("utf-8")]
    assert files == ["hardware.py"]


@pytest.fixture
def tiny_minilm(tmp_path, monkeypatch):
    monkeypatch.setattr(word_vectors, "TEXT_ENCODER", str(tiny.write_network(tmp_path / "minilm", "bert")))


@pytest.mark.parametrize("kind", ["anchors", "minilm", "blip", "kmnet"])
def test_device_cpu_keeps_every_part_off_the_machines_accelerator(
    kind, data_for, tiny_siglip, tiny_blip, tiny_minilm, forget, tmp_path, monkeypatch
):
    """A part that went to "meta" would fail, as its results hold no values."""
    accelerator = SimpleNamespace(current_accelerator=lambda **_: torch.device("meta"))
    monkeypatch.setattr(hardware, "torch", SimpleNamespace(**vars(torch) | {"accelerator": accelerator}))
    monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path / "features"))
    assert hardware.default_device().type == "meta"
    options = {"blip": {"backbone": tiny_blip, "resolution": 32}, "kmnet": {"model": "kmnet"}}
    options = {"backbone": tiny_siglip} | options.get(kind, {"word_vectors": kind})
    model, data = tiny.train(data_for(kind), tmp_path / "model", "--device", "cpu", **options), data_for(kind)
    dataset = PreparedDataset.open(data)
    photo = dataset.photo_root / next(dataset.rows("test"))["image"]
    forget()
    assert tiny.run("ask", photo, "Is it an axolotl?", "--model", model, "--device", "cpu") == 0
    assert tiny.run("evaluate", "--model", model, "--data", data, "--split", "test", "--device", "cpu") == 0
    assert hf_vqa.pipeline(model, device="cpu")(photo, "Is it a quokka?")


@pytest.mark.parametrize("command", [["demo"], ["cluster", "answers.json", "--out", "groups.json"]])
def test_the_demo_and_clustering_take_a_device(command, monkeypatch):
    devices = []
    monkeypatch.setattr(f"hf_vqa.cli.{command[0]}.run", lambda _: devices.append(hardware.default_device().type))
    assert tiny.run(*command, "--device", "meta") == 0 and devices == ["meta"]


def test_minilm_and_the_text_tower_go_to_the_chosen_device(tiny_minilm, tiny_model, forget, monkeypatch):
    spec = hf_vqa.pipeline(tiny_model("dag")).model.config.feature_spec
    monkeypatch.setenv(hardware.DEVICE_VARIABLE, "meta")

    def stop_with_devices(network, ids):
        raise LookupError(network.device.type, ids.device.type)

    for network, embed in (
        (BertModel, word_vectors.embed_phrases),
        (text_anchors.SiglipTextModel, text_anchors.TextAnchors(spec)),
    ):
        monkeypatch.setattr(network, "forward", stop_with_devices)
        with pytest.raises(LookupError, match="'meta', 'meta'"):
            embed(["wombat"])


@pytest.mark.parametrize(
    ("quota", "cores"), [("max 100000", 6), ("150000 100000", 2), ("900000 100000", 6), (None, 6)]
)
def test_a_containers_quota_limits_the_cores(quota, cores, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(sessions.os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setattr(sessions, "CPU_QUOTA", tmp_path / "cpu.max")
    if quota:
        sessions.CPU_QUOTA.write_text(f"{quota}\n")
    assert sessions.cores() == cores


def test_torch_keeps_to_one_thread_between_onnx_networks_and_only_there():
    def threads_inside_and_after():
        [inside] = OneThreadNetwork(lambda: torch.tensor(torch.get_num_threads()), torch.device("cpu"))()
        return inside, torch.get_num_threads()

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(1) as new_thread:
            assert threads_inside_and_after() == new_thread.submit(threads_inside_and_after).result() == (1, 3)
    finally:
        torch.set_num_threads(before)
