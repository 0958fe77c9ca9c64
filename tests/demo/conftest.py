import pytest
from PIL import Image

from hf_vqa.demo.answering import Answerer
from hf_vqa.demo.app import build_app, launch
from tests import tiny


@pytest.fixture(scope="package")
def answerer(tiny_model, few_hvqr, tiny_siglip, tmp_path_factory):
    """Its KM-net has learnt enough to follow a question to a fact."""
    settings = {"model": "kmnet", "backbone": tiny_siglip, "epochs": 25, "learning_rate": 0.02, "hidden_size": 32}
    kmnet = tiny.train(few_hvqr, tmp_path_factory.mktemp("models") / "kmnet", **settings)
    return Answerer([str(tiny_model("dag")), str(kmnet)])


@pytest.fixture(scope="package")
def address(answerer, tmp_path_factory):
    """Of the app, served on loopback."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("uploads")))
        patch.setenv("no_proxy", "127.0.0.1")
        app = build_app(answerer)
        yield launch(app, server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)[1]
        app.close(verbose=False)


@pytest.fixture
def photo(tmp_path):
    """Stored 60 wide and 40 high, and turned upright by EXIF."""
    exif = Image.Exif()
    exif[274] = 6
    Image.new("CMYK", (60, 40), "red").save(tmp_path / "photo.jpg", exif=exif)
    return tmp_path / "photo.jpg"
