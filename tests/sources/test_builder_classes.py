import runpy
import shutil
import sys
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import datasets
import pytest
from huggingface_hub import constants, file_download

from hf_vqa.cli.main import main
from hf_vqa.data.builders.classes import GqaBuilder, HvqrBuilder
from hf_vqa.data.builders.download import download
from hf_vqa.data.builders.registry import KINDS, prepare_source
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from tests import official_files as official

SCRIPTS = Path(__file__).resolve().parents[2] / "dataset_scripts"


@pytest.fixture(autouse=True)
def no_real_addresses(monkeypatch, tmp_path):
    for benchmark in KINDS.values():
        monkeypatch.setattr(benchmark, "downloads", ())
    monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", tmp_path / "downloads")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and its address on loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # offline mode refuses loopback too
    folder = tmp_path / "served"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def built(builder):
    builder.download_and_prepare()
    return {split: rows.to_list() for split, rows in builder.as_dataset().items()}


@pytest.mark.parametrize("kind", KINDS)
def test_each_script_runs_and_its_builder_gives_the_same_rows(kind, tmp_path, monkeypatch):
    raw, out, name = official.WRITERS[kind](tmp_path / "raw"), tmp_path / "out", kind.replace("-", "_")
    script = str(SCRIPTS / name / f"{name}.py")
    monkeypatch.setattr(sys, "argv", [script, str(raw), "--out", str(out)])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(script, run_name="__main__")
    exposed = runpy.run_path(script)
    builder_class = exposed[exposed["__all__"][0]]
    dataset = PreparedDataset.open(out)
    assert built(builder_class(data_dir=raw)) == {split: [*dataset.rows(split)] for split in dataset.splits}
    assert builder_class(data_dir=raw).label_space == dataset.label_space()


@pytest.mark.parametrize("config", ["questions", "facts", "scene_graphs"])
def test_configs_stream(config, tmp_path):
    raw = official.write_hvqr(tmp_path / "raw")
    expected = datasets.load_dataset(str(prepare_source("hvqr", raw, tmp_path / "out").folder), config)["train"]
    assert [*HvqrBuilder(config_name=config, data_dir=raw).as_streaming_dataset("train")] == expected.to_list()


def test_changed_files_are_read_again_and_checked(tmp_path):
    path = official.write_gqa(tmp_path / "raw") / "train_balanced_questions.json"
    assert len(built(GqaBuilder(data_dir=path.parent))["train"]) == 36
    path.write_text(path.read_text().replace('"011": {', '"010": {'))
    with pytest.raises(datasets.exceptions.DatasetGenerationError) as raised:
        built(GqaBuilder(data_dir=path.parent))
    assert "'010' is repeated" in str(raised.value.__cause__)


def test_download(served, tmp_path, monkeypatch):
    folder, address = served
    shutil.make_archive(folder / "release", "zip", official.write_fvqa(tmp_path / "raw"))
    monkeypatch.setattr(KINDS["fvqa"], "downloads", (f"{address}/release.zip?dl=1",))
    assert main(["prepare", "fvqa", "--out", str(tmp_path / "out")]) == 0
    dataset = PreparedDataset.open(tmp_path / "out")
    assert [(dataset.photo_root / row["image"]).is_file() for row in dataset.rows("test")] == [True] * 8


def test_a_builder_downloads(served, tmp_path, monkeypatch):
    folder, address = served
    shutil.make_archive(folder / "questions", "zip", official.write_gqa(tmp_path / "raw"))
    monkeypatch.setattr(KINDS["gqa"], "downloads", (f"{address}/questions.zip",))
    assert len(built(GqaBuilder(config_name="all"))["train"]) == 48


def test_a_download_outlasts_its_timeout_and_resumes_after_silence(served, monkeypatch):
    content, starts, state = b"[" + b"1," * 500 + b"1]", [], SimpleNamespace(falls_silent_at=300)

    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(content) - start)
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
            self.end_headers()
            for at in range(start, len(content), 100):
                if at == state.falls_silent_at:
                    self.rfile.read(1)  # until the client gives up
                    return
                self.wfile.write(content[at : at + 100])
                time.sleep(0.02)

    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.1)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 100)
    monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda _: None))
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(KINDS["gqa"], "downloads", (f"http://127.0.0.1:{server.server_port}/a.json",))
        with pytest.raises(InputError, match="Timeout"):
            download(KINDS["gqa"])
        state.falls_silent_at = None
        starts.clear()
        assert (download(KINDS["gqa"]) / "a.json").read_bytes() == content and starts[0] == 300
        server.shutdown()


def test_dead_addresses_say_which_file_to_put_where(served, tmp_path, monkeypatch):
    folder, address = served
    raw = official.write_vqa_cp(tmp_path / "raw")
    alive, gone, web_page = "train_questions", "train_annotations", "test_questions"
    names = {part: f"vqacp_v2_{part}.json" for part in (alive, gone, web_page)}
    shutil.copy(raw / names[alive], folder)
    (folder / names[web_page]).write_text("<html>Moved</html>")
    monkeypatch.setattr(KINDS["vqa-cp"], "downloads", tuple(f"{address}/{name}" for name in names.values()))
    with pytest.raises(InputError) as raised:
        prepare_source("vqa-cp", None, tmp_path / "out")
    message, place = str(raised.value), tmp_path / "downloads" / "hf_vqa" / "vqa-cp"
    assert [name in message for name in names.values()] == [False, True, True]
    assert f"put it in {place}," in message and "changing-priors" in message and not (tmp_path / "out").exists()
    for part in (gone, web_page):
        shutil.copy(raw / names[part], place)
    assert prepare_source("vqa-cp", None, tmp_path / "out").num_rows("test") == 12
