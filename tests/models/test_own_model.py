"""The model of docs/own-model.md, and what a config may and may not make us import."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from transformers import AutoConfig, AutoModel, AutoModelForVisualQuestionAnswering, AutoProcessor

import hf_vqa
from hf_vqa.models.loading import load_model
from tests import tiny
from tests.models.test_every_model import edit_config

SOURCE = re.search(r"```python\n(.*?)```", (tiny.ROOT / "docs" / "own-model.md").read_text(), re.DOTALL)[1]
LEAVES_A_MARK = "\nopen('ran', 'w').close()\n"
QUESTION = "What color is the circle?"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def forget_own_modules():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("my_models", "lab", "model")]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def trained(few_drawn, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("own"))
        write({"my_models.py": SOURCE})
        tiny.train(few_drawn, "model", "--model", "my_models:Glance", temperature=2.0)
    return folder


@pytest.fixture(autouse=True)
def workplace(trained, tmp_path, monkeypatch):
    """A working directory with the module and its model, which this process has not imported."""
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "work"))
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])
    forget_own_modules()
    yield
    forget_own_modules()


@pytest.fixture
def photo(few_drawn):
    return str(min(few_drawn.rglob("*.png")))


def test_the_page_shows_it_in_under_40_lines():
    assert len(SOURCE.splitlines()) < 40


def test_every_command_finds_the_class(few_drawn, photo):
    for command in (
        ("evaluate", "--model", "model", "--data", few_drawn),
        ("predict", few_drawn, "--split", "test", "--model", "model", "--out", "answers.jsonl"),
        ("ask", photo, QUESTION, "--model", "model"),
        ("train", "--from", "model", "--data", few_drawn, "--out", "next", "--set", "epochs=1"),
    ):
        forget_own_modules()
        assert tiny.run(*command) == 0
    model = hf_vqa.pipeline("next").model
    assert (type(model).__name__, model.config.temperature) == ("Glance", 2)
    assert str(Path.cwd()) not in sys.path


@pytest.mark.parametrize("auto_class", [AutoModel, AutoModelForVisualQuestionAnswering])
def test_the_auto_classes_need_no_flag(auto_class, photo):
    processor, model = AutoProcessor.from_pretrained("model"), auto_class.from_pretrained("model")
    best = model(**processor(images=photo, text=QUESTION)).logits.argmax().item()
    assert model.config.id2label[best] == hf_vqa.pipeline("model")(photo, QUESTION)[0]["answer"]
    model.save_pretrained("again")
    assert Path("again/config.json").read_text() == Path("model/config.json").read_text()
    torch.testing.assert_close(type(model).from_pretrained("again").state_dict(), model.state_dict())


def test_a_fresh_process_loads_it_through_its_shim(photo, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(Path("modules").resolve()))
    monkeypatch.setenv("PYTHONPATH", str(tiny.ROOT))
    script = "import sys, transformers as t; print(t.pipeline(*sys.argv[1:3], trust_remote_code=True)(*sys.argv[3:]))"
    arguments = [sys.executable, "-P", "-c", script, "visual-question-answering", "model", photo, QUESTION]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.stdout.startswith(f"[{{'answer': {hf_vqa.pipeline('model')(photo, QUESTION)[0]['answer']!r}"), done


def test_a_subclass_of_a_baseline_does_not_displace_it(few_drawn, tiny_model):
    write({"lab/nets.py": "import hf_vqa.models as shipped\nclass Mine(shipped.MacModel): ..."})
    tiny.train(few_drawn, "mine", "--model", "lab.nets:Mine")
    forget_own_modules()
    assert [type(load_model(name)[0]).__name__ for name in ("mine", tiny_model("mac"))] == ["Mine", "MacModel"]


def test_a_class_may_derive_through_the_users_other_modules():
    write({"lab/__init__.py": "from .base import Glance as Base", "lab/base.py": SOURCE})
    write({"lab/nets.py": "from . import Base\nclass Middle(Base): ...\nclass Mine(Middle): ..."})
    edit_config(Path("model"), model_class="lab.nets:Mine")
    assert type(load_model("model")[0]).__name__ == "Mine"


def test_an_edit_to_the_class_makes_another_run(few_drawn, capsys):
    arguments = tiny.train_arguments(few_drawn, "model", "--model", "my_models:Glance", temperature=2.0)
    assert tiny.run("train", *arguments) == 0 and "already trained" in capsys.readouterr().err
    write({"my_models.py": SOURCE.replace("relu", "tanh")})
    assert tiny.run("train", *arguments) == 1 and "add --overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("recorded", "files"),
    [
        ("lab:Glance", {}),
        ("lab:Glance", {"lab.py": "class Glance: ..."}),
        ("lab:Glance", {"lab.py": "import hf_vqa\nclass Glance(hf_vqa.InputError): ..."}),
        ("lab:Glance", {"lab.py": "class Glance(Glance): ..."}),
        ("lab:Other", {"lab.py": SOURCE}),
        ("lab.missing:Glance", {"lab/__init__.py": SOURCE}),
        ("model.nets:Glance", {"model/nets.py": SOURCE}),
        ("model:Glance", {"model/__init__.py": SOURCE}),
        ("lab:Mine", {"lab.py": "from model.nets import Glance\nclass Mine(Glance): ...", "model/nets.py": SOURCE}),
        ("lab.nets:Glance", {"lab/nets.py": SOURCE}),  # where the Hub's downloads are kept, in this test
    ],
)
def test_a_config_cannot_have_other_code_run(recorded, files, monkeypatch):
    if "lab/nets.py" in files:
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("lab").resolve()))
    write({name: text + LEAVES_A_MARK for name, text in files.items()})
    edit_config(Path("model"), model_class=recorded)
    for load in (
        load_model,
        AutoModel.from_pretrained,
        lambda name: AutoConfig.from_pretrained(f"{name}/config.json"),
    ):
        with pytest.raises(hf_vqa.InputError, match=f"`import {recorded.partition(':')[0]}` first"):
            load("model")
    assert not Path("ran").exists()


@pytest.mark.parametrize("is_on_the_path", [False, True])
def test_no_code_is_run_from_the_models_folder_while_working_in_it(is_on_the_path, monkeypatch):
    monkeypatch.chdir("model")
    write({"my_models.py": SOURCE + LEAVES_A_MARK})
    if is_on_the_path:
        monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(hf_vqa.InputError, match="needs the class Glance from the module my_models"):
        load_model(".")
    assert not Path("ran").exists()


def test_a_class_that_was_imported_is_accepted(monkeypatch):
    write({"lab.py": f"{SOURCE}\nMade = type('Made', (Glance,), {{}})"})
    edit_config(Path("model"), model_class="lab:Made")
    with pytest.raises(hf_vqa.InputError, match="import lab"):
        load_model("model")
    monkeypatch.syspath_prepend(Path.cwd())
    assert __import__("lab").Made is type(load_model("model")[0])


def test_an_upload_holds_the_name_and_not_the_code(hub):
    hf_vqa.pipeline("model").push_to_hub("me/glance")
    files = hub.repos["model", "me/glance"].files
    assert json.loads(files["config.json"])["model_class"] == "my_models:Glance" and "my_models.py" not in files


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lab.nets:Glance", "there is no module lab.nets"),
        ("my_models:GlanceConfig", "my_models.py has no subclass of VqaModel named GlanceConfig"),
        ("./my_models.py:Glance", "as package.module:Class"),
    ],
)
def test_a_wrong_name_gets_one_line(name, message, few_drawn, capsys):
    assert tiny.run("train", *tiny.train_arguments(few_drawn, "other", "--model", name)) == 1
    assert message in capsys.readouterr().err
