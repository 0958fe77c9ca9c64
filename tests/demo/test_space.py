import subprocess
import sys
import tomllib

from huggingface_hub import SpaceCard
from packaging.requirements import Requirement

from hf_vqa.demo.space import space_files
from hf_vqa.starters import STARTERS
from tests import tiny

START = """
import app, hf_vqa
print(hf_vqa.__file__)
print(*(event.api_name for event in app.demo.fns.values() if event.api_visibility == "public"))
"""


def test_a_published_space_starts_from_its_own_files(hub, few_drawn, tmp_path):
    model = tiny.train(few_drawn, tmp_path / "mine")
    assert tiny.run("demo", "--publish", "me/space", "--model", model) == 0
    space = hub.repos["space", "me/space"]
    assert space.private
    for name, content in space.files.items():
        assert bytes(tiny.ROOT) not in content and bytes(model) not in content, name
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    done = subprocess.run([sys.executable, "-c", START], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [str(tmp_path / "hf_vqa" / "__init__.py"), "answer"], done.stderr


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
