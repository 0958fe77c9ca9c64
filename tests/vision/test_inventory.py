"""`extract --list` and `--prune`."""

from hf_vqa.vision.compiled import compiled_folder, made_once
from hf_vqa.vision.result_cache import RESULTS
from tests import tiny


def test_pruning_deletes_only_what_is_named(few_drawn, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path))
    assert tiny.run("extract", few_drawn, "--backbone", "pixels") == 0
    [store] = tmp_path.glob("pixels-*")
    (store / RESULTS).write_bytes(b"results")
    (tmp_path / "notes.txt").write_text("mine")
    capsys.readouterr()
    assert tiny.run("extract", "--list") == 0
    listed = capsys.readouterr().out.splitlines()[1].split()
    assert (listed[0], listed[-1]) == ("14", store.name)

    assert tiny.run("extract", "--prune", "blip") == 1 and (store / RESULTS).exists()
    assert tiny.run("extract", "--prune", "results") == 0
    assert not (store / RESULTS).exists() and any(store.glob("*.safetensors"))
    assert tiny.run("extract", "--prune", "pixels") == 0
    assert not store.exists() and (tmp_path / "notes.txt").exists()


def test_the_onnx_files_are_listed_and_pruned(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path))
    folder = made_once(compiled_folder("parser"), lambda to: (to / "network.onnx").write_bytes(bytes(2_000_000)))
    assert tiny.run("extract", "--list") == 0 and "2 MB" in capsys.readouterr().out
    assert tiny.run("extract", "--prune", "results") == 0 and folder.exists()
    assert tiny.run("extract", "--prune", "onnx") == 0 and not folder.exists()
