"""ONNX exports: they answer as the pipeline does, with none of this package's heavy dependencies."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
from PIL import Image
from skimage import data

import hf_vqa
from hf_vqa.runtime import exported
from hf_vqa.runtime.exported import ExportedDag
from hf_vqa.vision import decoding, recent
from hf_vqa.vision.sessions import OnnxNetwork
from tests import tiny

ASKED = [
    {"question": "What color is the cup?"},
    {"question": "How many cups are there?"},
    {"question": "What is on the saucer?"},
    {"question": "What is the man holding?"},
    {"question": "Is the spoon on the left or on the right?"},
    {"question": "Who owns this?"},
    {"question": "What drink is this?", "choices": ["Green tea", "coffee"]},
    {"question": "What animal is this?"},
    {"question": "?"},
]
ALONE = """
import json, sys
from importlib.abc import MetaPathFinder

class OnlyFour(MetaPathFinder):
    def find_spec(self, name, path, target=None):
        allowed = {"hf_vqa_onnx", "onnxruntime", "tokenizers", "numpy", "PIL", *sys.stdlib_module_names}
        if path is None and name not in allowed and not name.startswith("_"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, OnlyFour())
folder, photo, asked = sys.argv[1:]
sys.path.insert(0, folder)
from hf_vqa_onnx import ExportedDag

vqa = ExportedDag(folder)
print(json.dumps([vqa(photo, **row) for row in json.loads(asked)]))
"""


@pytest.fixture(scope="module")
def folder(has_backbones, tmp_path_factory):
    """With a model that was taught from the starter and then given a concept, and its export."""
    if not has_backbones():
        pytest.skip("needs BLIP")
    folder, lines = tmp_path_factory.mktemp("export"), ["image,question,answer"]
    for at, (photo, owner) in enumerate([(data.coffee(), "Ana"), (data.chelsea(), "Ben")] * 2):
        Image.fromarray(photo[at:]).save(folder / f"{at}.jpg")
        lines.append(f"{at}.jpg,Who owns this?,{owner}")
    (folder / "owners.csv").write_text("\n".join(lines))
    assert tiny.run("train", "--data", folder / "owners.csv", "--out", folder / "taught") == 0
    hf_vqa.pipeline(folder / "taught").with_concepts({"animal": ["tabby kitten"]}).save_pretrained(folder / "model")
    subprocess.run(
        [sys.executable, "-m", "hf_vqa", "export", folder / "model", "--out", folder / "export"], check=True
    )
    return folder


def test_an_export_answers_as_the_pipeline_does_with_four_libraries_alone(folder):
    expected = hf_vqa.pipeline(folder / "model", device="cpu")([row | {"image": folder / "0.jpg"} for row in ASKED])
    assert expected[0][0]["box"] and expected[3][0]["answer"] is None and expected[5][0]["answer"] == "ana"
    command = [sys.executable, "-c", ALONE, folder / "export", folder / "0.jpg", json.dumps(ASKED)]
    assert json.loads(subprocess.check_output(command)) == tiny.nearly(expected, 1e-3)


def test_the_pipeline_answers_from_an_exports_own_files(folder, monkeypatch):
    expected = ExportedDag(folder / "export")(folder / "1.jpg", "What animal is this?", top_k=3)
    vqa = hf_vqa.pipeline(folder / "export")
    monkeypatch.setattr(type(vqa.model), "answer", None)
    assert vqa(folder / "1.jpg", "What animal is this?", top_k=3) == expected


def test_an_export_decodes_a_file_once_until_it_changes(folder, tmp_path, monkeypatch):
    vqa, decoding_spy = ExportedDag(folder / "export"), Mock(wraps=exported.photo_pixels)
    monkeypatch.setattr(exported, "photo_pixels", decoding_spy)
    found = []
    for name in ("0.jpg", "0.jpg", "1.jpg"):
        found.append(vqa(shutil.copyfile(folder / name, tmp_path / "photo.jpg"), "Is there a cat?")[0]["answer"])
    assert (found, decoding_spy.call_count) == (["no", "no", "yes"], 2)


def test_a_score_in_8_bits_does_not_depend_on_the_batch(folder):
    vqa = hf_vqa.pipeline("starter-dag", device="cpu")
    rows = [row | {"image": folder / f"{at % 2}.jpg"} for at, row in enumerate(ASKED)]
    assert vqa(rows) == tiny.nearly([vqa(row) for row in rows], 1e-3)


def test_an_export_holds_no_path_of_this_machine(folder):
    paths = str(tiny.ROOT).encode(), sys.prefix.encode(), str(folder).encode()
    files = [file for file in (folder / "export").rglob("*") if file.is_file() and file.suffix != ".pyc"]
    assert not [file for file in files if any(map(file.read_bytes().__contains__, paths))]


def test_an_export_never_replaces_other_files(folder, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt", folder / "model"):
        assert tiny.run("export", folder / "model", "--out", out) == 1
        assert str(out) in capsys.readouterr().err
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_other_models_are_refused_with_the_reason(drawn_dag, tmp_path, capsys):
    assert tiny.run("export", drawn_dag, "--out", tmp_path / "out") == 1
    assert "only starter-dag" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_work_side_by_side_gives_the_same_answers(folder, monkeypatch):
    rows = [row | {"image": Image.fromarray(data.coffee()[at:])} for at, row in enumerate(ASKED[:6])]
    results = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        recent._recent.clear()
        results.append(hf_vqa.pipeline("starter-dag", device="cpu")(rows))
    assert results[0] == tiny.nearly(results[1], 1e-3)


def test_ask_imports_neither_torch_nor_transformers_once_its_files_are_made(folder):
    script = "import sys; from hf_vqa.cli.main import main; main(sys.argv[1:]); print('torch' in sys.modules)"
    asked = ["ask", str(folder / "0.jpg"), "How many cups are there?"]
    assert tiny.run(*asked, "--model", "starter-dag") == 0
    for model in ([], ["--model", str(folder / "export")]):
        printed = subprocess.check_output([sys.executable, "-c", script, *asked, *model], text=True)
        assert printed.startswith("1  (") and printed.endswith("False\n")


def linked_copy(folder, to):
    """BLIP's large files are shared with the original."""
    return shutil.copytree(
        folder, to, copy_function=lambda a, b: (os.link if a.endswith(".onnx") else shutil.copy)(a, b)
    )


def test_onnx_files_are_not_used_for_another_model_in_their_folder(folder, tmp_path):
    copy = linked_copy(folder / "export", tmp_path / "copy")
    assert pickle.loads(pickle.dumps(hf_vqa.pipeline(copy).exported))
    shutil.copytree(folder / "taught", copy, dirs_exist_ok=True)
    assert hf_vqa.pipeline(copy).exported is None


@pytest.mark.parametrize("name", ["dag.json", "evidence.npz", "blip/blip.json", "blip/word_embeddings.npy"])
def test_a_damaged_file_gets_a_message(name, folder, tmp_path):
    (linked_copy(folder / "export", tmp_path / "copy") / "onnx" / name).write_bytes(b"")
    with pytest.raises(hf_vqa.InputError, match="Export the model again"):
        ExportedDag(tmp_path / "copy")


@pytest.mark.parametrize("options", [{"top_k": 0}, {"top_k": None}, {"threshold": 50}])
def test_an_export_checks_its_options(options, folder):
    with pytest.raises(hf_vqa.InputError, match=min(options)):
        ExportedDag(folder / "export")(folder / "0.jpg", "Why?", **options)


def test_a_pruned_network_is_made_again_and_reports_to_nobody(folder, tmp_path):
    file, source = tmp_path / "gates.onnx", folder / "export" / "onnx" / "gates.onnx"
    assert OnnxNetwork(file, lambda: shutil.copy(source, file))([[0] * 768])[0].shape == (1, 2, 1)
    script = "import os, hf_vqa.runtime.exported; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    unset = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=unset, text=True) == "1\n"


def test_many_choices_are_read_a_few_at_a_time(folder, monkeypatch):
    vqa, choices = hf_vqa.pipeline("starter-dag"), ["a dog", "a cup of coffee", "a red bus", "a cup of tea"]
    expected = vqa(folder / "0.jpg", "What is this?", choices=choices)
    monkeypatch.setattr(decoding, "NODES_AT_ONCE", 2)
    assert vqa(folder / "0.jpg", "What is this?", choices=choices) == tiny.nearly(expected, 0.05)
