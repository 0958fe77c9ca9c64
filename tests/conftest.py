import json
import os
from functools import cache
from hashlib import sha256
from pathlib import Path
from shutil import rmtree
from threading import Thread
from urllib.parse import urlsplit

# Before any library reads them: no telemetry, and no login, so that the real Hub can only be read.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0", GRADIO_ANALYTICS_ENABLED="False")
os.environ.update(ORT_DISABLE_TELEMETRY="1")
os.environ.update(HF_TOKEN="", HUGGING_FACE_HUB_TOKEN="", HF_TOKEN_PATH=os.devnull)

import pytest
from hypothesis import settings

from hf_vqa.starters import starter_folder
from hf_vqa.vision.compiled import compiled_folder
from tests import tiny

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory, pytestconfig):
    """Keeps features and loaded datasets out of the user's own caches."""
    os.environ["HF_VQA_CACHE"] = str(tmp_path_factory.mktemp("features"))
    os.environ["HF_DATASETS_CACHE"] = str(tmp_path_factory.mktemp("datasets"))
    # ONNX files take most of a minute to make, so later runs use them for as long as their sources stay the same.
    sources = ["vision/blip*", "vision/quantising", "vision/onnx*", "models/dag/[bdep]*"]
    files = [file for source in sources for file in sorted((tiny.ROOT / "hf_vqa").glob(f"{source}.py"))]
    kept = pytestconfig.cache.mkdir("onnx") / sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]
    for stale in set(kept.parent.iterdir()) - {kept}:
        rmtree(stale, ignore_errors=True)
    kept.mkdir(exist_ok=True)
    compiled_folder("any").parent.symlink_to(kept, target_is_directory=True)


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A prepared drawn world of 210 photos. Like every fixture below it is shared, so copy it before changing it."""
    return _prepared_drawn(tmp_path_factory, 210)


@pytest.fixture(scope="session")
def few_drawn(tmp_path_factory):
    """Fourteen photos, for tests in which nothing needs to be learnt."""
    return _prepared_drawn(tmp_path_factory, 14)


def _prepared_drawn(tmp_path_factory, photos):
    folder = tmp_path_factory.mktemp("data") / "drawn"
    assert tiny.run("prepare", "drawn", "--photos", photos, "--out", folder) == 0
    return folder


@pytest.fixture(scope="session")
def few_hvqr(tmp_path_factory):
    """A small dataset with layouts, facts and scene graphs."""
    from tests.official_files import write_hvqr

    folder = tmp_path_factory.mktemp("data")
    write_hvqr(folder / "raw")
    assert tiny.run("prepare", "hvqr", folder / "raw", "--out", folder / "hvqr") == 0
    return folder / "hvqr"


@pytest.fixture(scope="session")
def drawn_dag(drawn, tmp_path_factory):
    """The folder of a DAG that has learnt the drawn world from the pixel backbone."""
    out = tmp_path_factory.mktemp("models") / "drawn-dag"
    return tiny.train(drawn, out, epochs=8, hidden_size=64, word_size=32, candidate_size=32, learning_rate=0.005)


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    """A backbone folder with random image and text towers."""
    return tiny.write_network(tmp_path_factory.mktemp("backbones") / "tiny-siglip", "siglip")


@pytest.fixture(scope="session")
def tiny_blip(tmp_path_factory):
    """A backbone folder with a random image encoder, fusion encoder and decoder."""
    return tiny.write_network(tmp_path_factory.mktemp("backbones") / "tiny-blip", "blip")


@pytest.fixture(scope="session")
def has_backbones():
    """A function that tells whether the starters' backbones are cached or can be downloaded."""

    @cache
    def is_available():
        from huggingface_hub import hf_hub_download

        config = json.loads((starter_folder("starter-kmnet") / "config.json").read_text())
        sources = [(config[part]["name"], config[part]["revision"]) for part in ("reader", "sentence_encoder")]
        sources.append((config["features"]["backbone"], config["features"]["version"]))
        try:
            return all(hf_hub_download(name, "model.safetensors", revision=commit) for name, commit in sources)
        except OSError:
            return False

    return is_available


@pytest.fixture(scope="session")
def data_for(few_drawn, few_hvqr):
    """From a model's name to a small dataset that it can learn from."""
    return lambda name: few_hvqr if name == "kmnet" else few_drawn


@pytest.fixture(scope="session")
def tiny_model(data_for, tiny_siglip, tmp_path_factory):
    """From a model's name to the folder of one trained for a few steps, anchored to `tiny_siglip`."""

    @cache
    def trained(name):
        return tiny.train(data_for(name), tmp_path_factory.mktemp("models") / name, model=name, backbone=tiny_siglip)

    return trained


def refuse_writing_beyond_loopback(request):
    if request.method not in ("GET", "HEAD") and urlsplit(str(request.url)).hostname != "127.0.0.1":
        pytest.fail(f"a test that uploads needs the `hub` fixture: {request.method} {request.url}")


@pytest.fixture(autouse=True)
def real_hub_is_only_read():
    """Some tests download public models by name, so the Hub's address cannot be loopback for all."""
    from huggingface_hub import get_session

    if refuse_writing_beyond_loopback not in (hooks := get_session().event_hooks["request"]):
        hooks.append(refuse_writing_beyond_loopback)


@pytest.fixture
def hub(monkeypatch):
    """A stand-in Hub on loopback, to which uploads go, with the user "me" logged in.

    Child processes get its address before any import. Here, it replaces the copies that the imports have made.
    """
    from huggingface_hub import constants, hf_api

    from tests.stand_in_hub import WRITER, StandInHub

    with StandInHub() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.address)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        monkeypatch.setattr(hf_api.api, "endpoint", server.address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # offline mode refuses loopback too
        monkeypatch.setenv("HF_TOKEN", WRITER)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()
