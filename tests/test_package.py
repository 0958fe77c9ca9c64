"""The package's shape: what imports what, what it depends on, and the starters that it ships."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from PIL import Image
from skimage import data

import hf_vqa
from hf_vqa.starters import STARTERS, starter_folder
from tests import official_files, tiny

PACKAGE = tiny.ROOT / "hf_vqa"
ORDER = [
    "files",
    "text",
    "scoring",
    "concepts",
    "knowledge",
    "data",
    "vision",
    "runtime",
    "models",
    "inference",
    "training",
    "pipelines",
    "report",
    "demo",
    "cli",
]


def imports():
    """Each file with each name that it imports, at any depth."""
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and file.name != "load_hf_vqa.py":
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((file.relative_to(PACKAGE), prefix + alias.name) for alias in node.names)


def test_imports_point_one_way():
    rank = {part: at for at, part in enumerate(ORDER, 1)} | {"hub": 1, "__init__": len(ORDER), "__main__": len(ORDER)}
    assert not [
        (file, name)
        for file, name in imports()
        if name.startswith("hf_vqa.") and rank.get(name.split(".")[1], 0) > rank.get(file.with_suffix("").parts[0], 0)
    ]


def test_every_import_is_a_declared_dependency():
    def plain(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((tiny.ROOT / "pyproject.toml").read_text())["project"]
    core, extras = set(map(plain, project["dependencies"])), project["optional-dependencies"]
    providers = packages_distributions()
    for file, name in imports():
        if (top := name.partition(".")[0]) not in {"hf_vqa", *sys.stdlib_module_names}:
            extra = "demo" if "demo" in str(file) else "tune" if file.stem == "tuning" else None
            declared = core | set(map(plain, extras.get(extra, ())))
            assert declared & set(map(plain, providers[top])), (file, name)


def test_importing_help_and_scoring_load_no_torch(tmp_path):
    questions = official_files.write_json(tmp_path / "q.json", {"1": official_files.gqa_question(1, "What?", "cup")})
    predictions = official_files.write_json(tmp_path / "p.json", [{"questionId": "1", "prediction": "cup"}])
    script = """
import contextlib, sys
from hf_vqa.cli.main import COMMANDS, main
for command in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
assert main(sys.argv[1:]) == 0 and not {"torch", "transformers"} & sys.modules.keys()
"""
    score = ["score", "gqa", "--questions", questions, "--predictions", predictions]
    subprocess.run([sys.executable, "-c", script, *score], check=True)


def test_the_starters_total_at_most_40_mb():
    assert sum(file.stat().st_size for name in STARTERS for file in starter_folder(name).iterdir()) <= 40e6


@pytest.mark.parametrize(
    ("name", "photo", "question", "answer"),
    [
        ("starter-dag", data.chelsea, "What animal is this?", "cat"),
        ("starter-kmnet", data.coffee, "Which object here is used for stirring?", "spoon"),
    ],
    ids=STARTERS,
)
def test_a_starter_answers_about_a_real_photo(name, photo, question, answer, has_backbones):
    vqa = hf_vqa.pipeline(name)
    if not has_backbones():
        pytest.skip("needs BLIP and MiniLM")
    assert vqa(Image.fromarray(photo()), question)[0]["answer"] == answer
