"""The Space's entry point. It serves the models named in models.txt, or else the starters."""

from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path

if not find_spec("hf_vqa"):
    raise SystemExit("The hf_vqa folder must lie beside app.py. `hf-vqa demo --publish USER/SPACE` uploads both.")

from hf_vqa.demo.answering import Answerer
from hf_vqa.demo.app import build_app, launch
from hf_vqa.starters import STARTERS

with chdir(Path(__file__).parent):
    listed = Path("models.txt")
    demo = build_app(Answerer(listed.read_text(encoding="utf-8").splitlines() if listed.exists() else STARTERS))

if __name__ == "__main__":
    launch(demo)
