"""Two real processes under `accelerate launch`, against one."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from hf_vqa.vision.store import FeatureStore
from tests import tiny

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="joins the processes through Linux's loopback device")

# Imports take most of a launch's time, so one launch runs every command. `train` goes through train.py.
COMMANDS = """
import json, runpy, sys
import pytest
from tests import tiny

data, interrupted, options, commands = json.loads(sys.argv[1])
tiny.train_until_interrupted(pytest.MonkeyPatch(), 4, data, interrupted, **options)
for name, *arguments in commands:
    sys.argv[1:] = arguments if name == "train" else [name, *arguments]
    try:
        runpy.run_path("train.py" if name == "train" else "hf_vqa/__main__.py", run_name="__main__")
    except SystemExit as stop:
        assert stop.code == 0
"""
# The last batch has one question, which leaves a process with none.
STEADY = {"dropout": 0, "feature_dropout": 0, "derived_questions": 0, "batch_size": 23, "epochs": 2}
NOISY = {"derived_questions": 0, "batch_size": 23, "epochs": 3}


@pytest.fixture(scope="module")
def launched(few_drawn, drawn, drawn_dag, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launched")
    commands = [
        ["extract", few_drawn, "--backbone", "pixels", "--out", folder / "store"],
        ["train", *tiny.train_arguments(few_drawn, folder / "two", **STEADY)],
        ["train", *tiny.train_arguments(few_drawn, folder / "accumulated", gradient_accumulation=2, **STEADY)],
        ["train", *tiny.train_arguments(few_drawn, folder / "unbroken", **NOISY)],
        ["train", *tiny.train_arguments(few_drawn, folder / "resumed", **NOISY)],
        ["predict", drawn, "--split", "train", "--model", drawn_dag, "--out", folder / "answers.jsonl"],
        ["evaluate", "--data", drawn, "--split", "train", "--model", drawn_dag, "--json"],
    ]
    (folder / "commands.py").write_text(COMMANDS)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}".split()
    jobs = json.dumps([few_drawn, folder / "resumed", NOISY, commands], default=str)
    on_cpu = {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *launch, folder / "commands.py", jobs],
        env=os.environ | on_cpu | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(tiny.ROOT)},
        cwd=tiny.ROOT,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return folder, done


@pytest.mark.parametrize("name", ["two", "accumulated"])
def test_two_processes_train_as_one_does(name, launched, few_drawn, tmp_path):
    one, two = tiny.train(few_drawn, tmp_path / "one", **STEADY), launched[0] / name
    assert tiny.record_of(two)["hardware"].startswith("2 x CPU")
    assert tiny.record_of(two)["history"] == [
        pytest.approx(epoch, rel=1e-3) for epoch in tiny.record_of(one)["history"]
    ]
    torch.testing.assert_close(tiny.weights_of(two), tiny.weights_of(one), rtol=0, atol=2e-4)


def test_two_processes_resume_exactly(launched):
    folder, done = launched
    assert done.stderr.count("Resuming at step 4") == 1
    assert tiny.record_of(folder / "resumed")["history"] == tiny.record_of(folder / "unbroken")["history"]
    torch.testing.assert_close(*(tiny.weights_of(folder / name) for name in ("resumed", "unbroken")), rtol=0, atol=0)
    assert not list(folder.glob("*.unfinished"))


def test_each_process_extracts_its_own_share(launched):
    store = FeatureStore(launched[0] / "store")
    shards = [len(load_file(path)["offsets"]) - 1 for path in store.folder.glob("*.safetensors")]
    assert len(shards) == 2 and sum(shards) == len(store) == 14


def test_each_question_is_answered_and_counted_once(launched, drawn, drawn_dag, tmp_path, capsys):
    folder, done = launched
    assert tiny.run("evaluate", "--data", drawn, "--split", "train", "--model", drawn_dag, "--json") == 0
    one, two = json.loads(capsys.readouterr().out), json.loads(done.stdout[done.stdout.index("{") :])
    assert (two["count"], two["accuracy"]) == (1050, pytest.approx(one["accuracy"], abs=0.2))
    assert tiny.run("predict", drawn, "--split", "train", "--model", drawn_dag, "--out", tmp_path / "one.jsonl") == 0
    one, two = tiny.lines_of(tmp_path / "one.jsonl"), tiny.lines_of(folder / "answers.jsonl")
    assert [line["question_id"] for line in two] == [line["question_id"] for line in one]
    assert [line["score"] for line in two] == pytest.approx([line["score"] for line in one], abs=0.01)
