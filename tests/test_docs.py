"""The manual's examples run, on tiny files and with short training, and its links lead somewhere."""

import ast
import re
import shlex
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest
from PIL import Image
from skimage import data

from hf_vqa import limits
from hf_vqa.cli.main import build_parser, main
from tests import official_files, tiny

PAGES = [tiny.ROOT / "README.md", *sorted(tiny.ROOT.glob("docs/*.md")), *sorted(tiny.ROOT.glob("metrics/*/README.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(?:hf-vqa|accelerate launch .*?(?:--module hf_vqa|(train)\.py)) (.*)", re.MULTILINE)
# These need a server, a Hub, a GPU or downloads that are not imitated here, so they are only parsed.
OUT_OF_REACH = re.compile(
    r"hf-vqa demo|my-blip|gradio_client|USER/|--multi_gpu|--import|--features|conceptnet|score (?!.*downloads/)"
)
MEASUREMENTS = ("results.md", "performance.md")  # as are these pages' commands, which need the real data
NEEDS_BACKBONES = re.compile(r"starter-|hf-vqa (?:ask|predict) (?!.*--model)")
QUICK = ["--backbone", "pixels", "--set", "epochs=1", "hidden_size=16", "precision=fp32"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(tiny.ROOT)))


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def write_photo(path):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(data.chelsea() if "cat" in str(path) else data.coffee()).save(path)


def write_table(path):
    """The manual's own."""
    Path(path).write_text(dict(blocks_of(tiny.ROOT / "docs" / "own-data.md"))["csv"])
    write_photo("photos/kitchen.jpg")
    official_files.write_photo(Path("photos/desk.jpg"), 1)


def write_dataset(path):
    write_table("questions.csv")
    assert tiny.run("prepare", "table", "questions.csv", "--out", path) == 0


def write_model(path):
    write_dataset("my-data")
    tiny.train("my-data", path)


def write_downloads(path):
    gqa = official_files.write_gqa(Path(path))
    shutil.copy(gqa / "test_all_questions.json", gqa / "submission_all_questions.json")
    with ZipFile(gqa / "questions1.2.zip", "w") as archive:
        for file in gqa.glob("*_questions.json"):
            archive.write(file, file.name)
            file.unlink()
    official_files.write_hvqr(gqa)
    official_files.write_fvqa(gqa)


WRITERS = {
    "questions.csv": write_table,
    "splits.csv": lambda path: Path(path).write_text("image,split\nCOCO_val2014_000000000001.jpg,test\n"),
    "my-data": write_dataset,
    "my-model": write_model,
    "downloads": write_downloads,
    "shapes": lambda path: tiny.run(*shortened(["prepare", "drawn", "--out", path])),
    "more-photos": lambda path: write_photo(f"{path}/more.jpg"),
    "my-photos": lambda path: [write_photo(f"{path}/{name}.jpg") for name in ("kitchen", "cat")],
    "asks.csv": lambda path: Path(path).write_text(dict(blocks_of(tiny.ROOT / "docs" / "sheets.md"))["csv"]),
    "sheet.csv": write_table,
    "recipes": lambda path: Path(path).symlink_to(tiny.ROOT / path),
    "metrics": lambda path: Path(path).symlink_to(tiny.ROOT / path),
}


def provide_inputs(example):
    """Writes the files that an example takes for granted."""
    for name in re.findall(r"[\w.-]+", re.sub(r"--out \S+", "", example)):
        if (name in WRITERS or name.endswith(".jpg")) and not Path(name).exists():
            WRITERS.get(name, write_photo)(name)


def shortened(arguments):
    if arguments[:2] == ["prepare", "drawn"]:
        return [*arguments, "--photos", "30"]
    if arguments[0] == "train":
        return [*arguments, *(["--set", "epochs=1"] if "--from" in arguments else QUICK)]
    return [*arguments, *QUICK[:2]] if arguments[0] == "extract" else arguments


def examples_of(page):
    """Each Python block, and each command, with its arguments. Files that the page shows are written on the way."""
    for language, text in blocks_of(page):
        if language == "python" and (module := re.match(r"# (\w+\.py)\n", text)):
            Path(module[1]).write_text(text)
        elif language in ("python", "py"):
            yield text, None
        elif language == "csv" and text.startswith("subject"):
            Path("facts.csv").write_text(text)
        elif language in ("bash", "sh", "console"):
            for content, name in re.findall(r"^echo '(.*)' > (\S+)$", text, re.MULTILINE):
                Path(name).write_text(content)
            for found in COMMAND.finditer(text.replace("\\\n", "")):
                yield found[0], shlex.split(" ".join(found.groups("")), comments=True)


@each_page
def test_the_examples_run(page, has_backbones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, is_whole = {}, True
    for example, arguments in examples_of(page):
        parsed = build_parser(arguments[0]).parse_args(arguments) if arguments else compile(example, page, "exec")
        if OUT_OF_REACH.search(example) or page.name in MEASUREMENTS:
            continue
        if NEEDS_BACKBONES.search(example) and not has_backbones():
            is_whole = False
            continue
        provide_inputs(example)
        if arguments:
            assert main(shortened(arguments)) == 0, example
        else:
            exec(parsed, names)
    if not is_whole:
        pytest.skip("the examples that use a starter need BLIP and MiniLM")


@pytest.mark.parametrize("page", [*PAGES, *tiny.ROOT.glob("C*.md")], ids=lambda page: str(page.relative_to(tiny.ROOT)))
def test_links_lead_somewhere(page):
    def exists(path, heading):
        target = page.parent / path if path else page
        if not target.exists() or not heading:
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
        return heading in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [link for link in links if not exists(*link)] == []


def test_each_equation_is_where_the_map_says():
    text = (tiny.ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    places = re.findall(r"\| `(\S+\.py)` \| (.*) \|", text)
    assert places
    for file, names in places:
        tree = ast.parse((tiny.ROOT / "hf_vqa" / file).read_text(encoding="utf-8"))
        assert set(re.findall(r"\w+", names)) <= {getattr(node, "name", None) for node in ast.walk(tree)}, file


def test_the_reference_states_every_limit():
    text = (tiny.ROOT / "docs" / "reference.md").read_text(encoding="utf-8").partition("## Limits")[2]
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            assert f"| {value // 2**20 if name.endswith('BYTES') else value:,} " in text, name
