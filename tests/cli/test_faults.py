"""Kills at random moments, and a disk that fills up."""

import multiprocessing
import os
import random
import time

import pytest

from hf_vqa.vision.store import FeatureStore
from tests import tiny

resource = pytest.importorskip("resource")
every_command = pytest.mark.parametrize("command", ["extract", "train", "predict"])


@pytest.fixture
def arguments(command, drawn, few_drawn, drawn_dag):
    """From an output's path to the command that writes it."""
    return {
        "extract": lambda out: ["extract", few_drawn, "--backbone", "pixels", "--out", out],
        "train": lambda out: ["train", *tiny.train_arguments(few_drawn, out, epochs=2, checkpoint_seconds=0)],
        "predict": lambda out: [
            "predict",
            drawn,
            "--split",
            "train",
            "--model",
            drawn_dag,
            "--out",
            out,
            "--top-k",
            3,
        ],
    }[command]


def content(out):
    if (out / "store.json").exists():
        store = FeatureStore(out)
        return {key: [tensor.numpy().tobytes() for tensor in store[key]] for key in store._places}
    return out.read_bytes() if out.is_file() else {file.name: file.read_bytes() for file in out.iterdir()}


def leftovers(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".partial", ".earlier", ".unfinished")]


@pytest.fixture(scope="module")
def start():
    """Starts a command in a process that is forked from one with the imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["hf_vqa.training.run", "hf_vqa.inference.prediction", "torch._dynamo"])

    def started(*arguments):
        process = context.Process(target=tiny.run_alone, args=arguments)
        process.start()
        return process

    started("train", "--help").join()
    return started


@every_command
def test_a_rerun_after_kills_gives_what_an_unbroken_run_gives(command, arguments, start, tmp_path):
    unbroken, broken = tmp_path / "unbroken" / "out", tmp_path / "broken" / "out"
    began, process = time.monotonic(), start(*arguments(unbroken))
    process.join()
    seconds, expected, rng = time.monotonic() - began, content(unbroken), random.Random(0)
    for share in sorted(rng.uniform(0.2, 0.9) for _ in range(int(os.environ.get("KILLS", 4)))):
        process = start(*arguments(broken))
        process.join(share * seconds)
        process.kill()
        process.join()
        if command != "extract" and broken.exists():
            assert content(broken) == expected
    process = start(*arguments(broken))
    process.join()
    assert process.exitcode == 0 and content(broken) == expected and not leftovers(tmp_path)


def run_with_room_for(size, *arguments):
    """A limit on the size of a file stands in for a full disk."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        return tiny.run(*arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@every_command
def test_a_full_disk_is_one_message_and_a_rerun_is_whole(command, arguments, tmp_path, capsys):
    unbroken, broken = tmp_path / "unbroken" / "out", tmp_path / "broken" / "out"
    assert tiny.run(*arguments(unbroken)) == 0
    assert run_with_room_for(50_000, *arguments(broken)) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert message.startswith(f"hf-vqa: error: {broken}") and "Make room" in message
    assert tiny.run(*arguments(broken)) == 0
    assert content(broken) == content(unbroken) and not leftovers(tmp_path)


def test_an_earlier_model_survives_a_disk_that_fills_while_the_weights_are_saved(few_drawn, tmp_path, capsys):
    model = tiny.train(few_drawn, tmp_path / "model")
    before = content(model)
    assert run_with_room_for(50_000, "train", *tiny.train_arguments(few_drawn, model, "--overwrite", seed=1)) == 1
    assert f"{model}: cannot be written" in capsys.readouterr().err
    assert content(model) == before and list(tmp_path.iterdir()) == [model]
