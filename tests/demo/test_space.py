import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from huggingface_hub import SpaceCard
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import hf_vqa
from hf_vqa.demo.space import publish_space, space_files
from hf_vqa.errors import InputError
from hf_vqa.starters import STARTERS
from tests import tiny
from tests.stored_samples import FOLDER, PHOTO

MODEL = FOLDER / "dag_v1"
ASK = """
import sys, app, hf_vqa
from gradio_client import Client, handle_file
from importlib.util import find_spec

assert not find_spec("pytest"), "only the requirements are installed"
_, address, _ = app.launch(app.demo, server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
answers = Client(address, verbose=False).predict(photo=handle_file(sys.argv[1]), question="Why?", api_name="/answer")
print(hf_vqa.__file__)
print(answers[0]["answer"])
"""


def environment_with(requirements, folder):
    """The Python of a new environment that has these and what they need, linked from this one and not installed."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    waiting, seen = [*map(Requirement, requirements)], set()
    while waiting:
        wanted = waiting.pop()
        installed = distribution(wanted.name)
        assert wanted.specifier.contains(installed.version, prereleases=True), wanted
        for extra in {"", *wanted.extras}:
            if (key := (canonicalize_name(wanted.name), extra)) not in seen:
                seen.add(key)
                needs = map(Requirement, installed.requires or ())
                waiting += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    for name in {name for name, _ in seen}:
        installed = distribution(name)
        for top in {line.split(",")[0].split("/")[0] for line in installed.read_text("RECORD").splitlines()}:
            if top not in ("..", "__pycache__") and not (packages / top).is_symlink():
                (packages / top).symlink_to(installed.locate_file(top))
    return folder / "bin" / "python"


@pytest.mark.skipif(sys.platform == "win32", reason="a Space runs on Linux")
def test_a_published_space_answers_with_only_its_own_files_and_requirements(hub, tmp_path):
    assert tiny.run("demo", "--publish", "me/space", "--model", MODEL) == 0
    space, folder = hub.repos["space", "me/space"], tmp_path / "space"
    assert space.private
    for name, content in space.files.items():
        assert bytes(tiny.ROOT) not in content, name
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    lines = [line for line in (folder / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    python = environment_with([*lines, SpaceCard.load(folder / "README.md").data.sdk], tmp_path / "environment")
    settings = os.environ | {"PYTHONPATH": "", "GRADIO_TEMP_DIR": str(tmp_path / "uploads")}
    done = subprocess.run([python, "-c", ASK, PHOTO], cwd=folder, env=settings, capture_output=True, text=True)
    answer = hf_vqa.pipeline(MODEL)(PHOTO, "Why?")[0]["answer"]
    assert done.stdout.splitlines() == [str(folder / "hf_vqa" / "__init__.py"), answer], done.stderr


def test_a_free_account_is_told_why_it_gets_no_space(hub):
    hub.has_paid_plan = False
    with pytest.raises(InputError, match=r"^me/space: the Hub makes a Gradio Space only on a paid plan"):
        publish_space("me/space", ["me/mine"])
    assert not hub.repos


def test_starters_and_hub_models_are_listed_by_name():
    files = space_files([STARTERS[0], "me/mine"])
    assert files["models.txt"] == b"starter-dag\nme/mine\n"
    assert not any(STARTERS[1] in name or name.endswith(".pyc") for name in files)


def test_the_space_installs_what_the_package_needs():
    project = tomllib.loads((tiny.ROOT / "pyproject.toml").read_text())["project"]
    gradio, *others = project["optional-dependencies"]["demo"]
    lines = (tiny.ROOT / "spaces" / "requirements.txt").read_text().splitlines()
    assert {line for line in lines if not line.startswith("#")} == {*project["dependencies"], *others}
    card = SpaceCard.load(tiny.ROOT / "spaces" / "README.md").data
    assert card.sdk == "gradio" and card.sdk_version in Requirement(gradio).specifier
