"""Every way of asking the starter, with a small and a large request, and the ways in from other libraries."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from shutil import copy
from tempfile import TemporaryDirectory, mkdtemp

import fresh
from inputs import real_data
from PIL import Image
from recording import Comparison, Timed

MODEL = "starter-dag"
QUESTIONS = ["What room is this?", "Is there a chair?", "What color is the wall?", "How many windows are there?"]
LARGE = 8  # photos, each with all the questions
METRIC = """
from hf_vqa.scoring.modules import load_metric
load_metric("vqa_accuracy").compute(predictions=["yes"] * {0}, references=[["yes"] * 6 + ["no"] * 4] * {0})
"""
FROM_PRETRAINED = """
import hf_vqa.models, hf_vqa.starters, transformers
transformers.AutoModel.from_pretrained(hf_vqa.starters.starter_folder("starter-dag"))
"""


class Requests:
    """Gives each request copies of photos that no earlier one had.

    Example:
        photos, questions = Requests(folder).take(2, 4)
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._photos = folder, iter(sorted(real_data("daquar").glob("images/*")))

    def take(self, photos: int, questions: int) -> tuple[list[str], list[str]]:
        """Each of the new photos, in a folder of their own, beside each of the questions."""
        folder = mkdtemp(dir=self.folder)
        paths = [copy(next(self._photos), folder) for _ in range(photos)]
        return [path for path in paths for _ in range(questions)], QUESTIONS[:questions] * photos


def from_a_fresh_process(requests: Requests, sizes: dict[str, tuple[int, int]]) -> Iterator[Comparison]:
    def row(work: str, measured: tuple[float, float], count: int = 1, model: str = MODEL) -> Comparison:
        return Comparison(work, Timed(model, measured[0]), count=count, notes={"peak_gigabytes": measured[1]})

    (photo,), (question,) = requests.take(1, 1)
    fresh.command("ask", photo, question)  # anything that is downloaded or built once
    Image.open(photo).resize((4000, 3000)).save(large := requests.folder / "large.jpg")
    yield row("ask, small", fresh.command("ask", photo, question))
    yield row("ask, 12 megapixels", fresh.command("ask", large, question))
    yield row("ask, with facts", fresh.command("ask", photo, "What here is used for sitting?"), model="starter-kmnet")
    for size, shape in sizes.items():
        photos, questions = requests.take(*shape)
        asked = [part for question in dict.fromkeys(questions) for part in ("--question", question)]
        outputs = ["--features", f"{size}-store", "--out", f"{size}.xlsx"]
        measured = fresh.command("predict", Path(photos[0]).parent, *asked, *outputs, folder=requests.folder)
        yield row(f"predict on a folder, {size}", measured, len(questions))
    yield row("from_pretrained", fresh.python("-c", FROM_PRETRAINED))
    yield row("the vqa_accuracy metric", fresh.python("-c", METRIC.format(200_000)), 200_000, "evaluate")


def once_loaded(requests: Requests, sizes: dict[str, tuple[int, int]]) -> Iterator[Comparison]:
    os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=str(requests.folder / "uploads"))
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", no_proxy="127.0.0.1")
    from gradio_client import Client, handle_file

    import hf_vqa
    from hf_vqa.demo.answering import Answerer
    from hf_vqa.demo.app import build_app, launch

    app = build_app(Answerer([MODEL]))
    address = launch(app, server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)[1]
    client = Client(address, verbose=False, analytics_enabled=False)

    def through_the_demo(photos: list[str], questions: list[str]) -> object:
        return client.predict(photos=list(map(handle_file, photos)), questions=questions, api_name="/answer_batch")

    ways: dict[str, Callable] = {"the pipeline": hf_vqa.pipeline(MODEL), "the demo's API": through_the_demo}
    for name, ask in ways.items():
        ask(*requests.take(1, 1))
        for size, shape in sizes.items():
            (photos, questions), start = requests.take(*shape), time.perf_counter()
            ask(photos, questions)
            yield Comparison(f"{name}, {size}", Timed(MODEL, time.perf_counter() - start), count=len(questions))
    client.close()
    app.close(verbose=False)


def run(quick: bool) -> list[Comparison]:
    sizes = {"small": (1, 1)} | ({} if quick else {"large": (LARGE, len(QUESTIONS))})
    with TemporaryDirectory() as folder:
        requests = Requests(Path(folder))
        return [*from_a_fresh_process(requests, sizes), *once_loaded(requests, sizes)]
