import shutil
from threading import Thread

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from hf_vqa.demo.answering import Answerer
from hf_vqa.demo.app import build_app, launch
from hf_vqa.demo.review.progress import Review
from hf_vqa.demo.review.server import ReviewServer
from hf_vqa.files.sheet_writing import write_records
from hf_vqa.files.sheets import SHEET_COLUMNS
from tests import tiny

LOOPBACK_ONLY = ["--no-proxy-server", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE = 90_000  # milliseconds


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


@pytest.fixture(scope="module")
def browser():
    """Real Chromium. Playwright runs an event loop in this thread, so it is kept no longer than a module needs it."""
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not chromium:
        pytest.skip("needs Chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *LOOPBACK_ONLY])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens an address as a new visitor. A fault in the page's script fails the test."""
    pages, faults = [], []

    def opened(address, width=1200, height=900, **options):
        pages.append(page := browser.new_page(viewport={"width": width, "height": height}, **options))
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(address)
        return page

    yield opened
    for page in pages:
        page.close()
    assert not [fault for fault in faults if "vqa" in fault or "review.js" in fault]


@pytest.fixture
def serve_review():
    """Serves a sheet's review page on loopback, and gives the server."""
    servers = []

    def served(sheet, start=None):
        servers.append(server := ReviewServer(Review(sheet), start))
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield served
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def sheet(tmp_path):
    """Thirty photos with one answer each. The later the photo, the less sure its answer."""
    (tmp_path / "photos").mkdir()
    rows = []
    for number in range(30):
        Image.new("RGB", (600, 400), (8 * number, 0, 0)).save(tmp_path / "photos" / f"{number}.png")
        row = {"image": f"photos/{number}.png", "question": "What color is it?", "answer": ("red", "blue")[number % 2]}
        rows.append(row | {"score": 0.9 - number / 40, "box": [0.25, 0.25, 0.75, 0.5]})
    write_records(tmp_path / "sheet.csv", ".csv", SHEET_COLUMNS, rows)
    return tmp_path / "sheet.csv"
