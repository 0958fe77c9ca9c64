"""Nothing is replaced but what hf_vqa wrote and nobody has edited."""

import csv
import json
import shutil

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hf_vqa import InputError, pipeline
from hf_vqa.files.cells import from_spreadsheet_safe, spreadsheet_safe
from hf_vqa.files.outputs import OutputFile
from hf_vqa.knowledge.facts import Fact, read_facts
from hf_vqa.models.kmnet.memory import FactMemory, Layer
from hf_vqa.models.loading import load_model
from tests import tiny
from tests.stored_samples import DATA, FOLDER, PHOTO

MODEL = FOLDER / "dag_v1"
CUP, PEN = Fact("cup", "used for", "tea"), Fact("pen", "used for", "writing")


@pytest.fixture(autouse=True)
def own_folder_and_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path / "cache"))


def write(output, text):
    with output.writing() as partial:
        partial.write_text(text)


@pytest.mark.parametrize(
    ("name", "command", "variation"),
    [
        ("a.png", ["ask", PHOTO, "Why?", "--model", MODEL, "--plot"], ["--top-k", 1]),
        ("a.json", ["cluster", "answers.json", "--out"], ["--random"]),
        ("a.html", ["evaluate", "--model", MODEL, "--data", DATA, "--report"], ["--split", "test"]),
        ("a.jsonl", ["predict", DATA, "--model", MODEL, "--out"], ["--top-k", 2]),
        ("a.json", ["predict", DATA, "--model", MODEL, "--submission", "gqa", "--out"], ["--split", "train"]),
    ],
    ids=["ask", "cluster", "evaluate", "predict", "submission"],
)
def test_a_command_replaces_only_its_own_unedited_file(name, command, variation, tmp_path, capsys):
    (tmp_path / "answers.json").write_text('["red", "blue", "green", "cat", "dog", "horse"]')
    out = tmp_path / name
    out.write_text("My thesis")
    assert tiny.run(*command, out) == 1 and out.read_text() == "My thesis"
    assert "--overwrite" in capsys.readouterr().err
    assert tiny.run(*command, out, "--overwrite") == 0
    first = out.read_bytes()
    assert tiny.run(*command, out, *variation) == 0 and out.read_bytes() != first
    out.write_bytes(edited := out.read_bytes() + b" ")
    assert tiny.run(*command, out) == 1 and out.read_bytes() == edited


@pytest.mark.parametrize(
    ("name", "command"),
    [("a.html", ["evaluate", "--data", DATA, "--report"]), ("a.jsonl", ["predict", DATA, "--out"])],
)
def test_a_result_from_elsewhere_is_replaced_and_kept(name, command, tmp_path):
    assert tiny.run(*command, name, "--model", MODEL) == 0
    shutil.rmtree(tmp_path / "cache")
    earlier = (tmp_path / name).read_bytes()
    (tmp_path / f"{name}.bak").write_text("mine")
    assert tiny.run(*command, name, "--model", MODEL, "--split", "train") == 0
    assert (tmp_path / f"{name}.bak2").read_bytes() == earlier != (tmp_path / name).read_bytes()
    assert (tmp_path / f"{name}.bak").read_text() == "mine"


def test_a_file_that_arrives_during_the_work_or_is_of_another_kind_stays(tmp_path):
    out = tmp_path / "out"
    with pytest.raises(InputError, match="did not write"), OutputFile(out, "plot").writing():
        out.write_text("mine")
    write(OutputFile(out, "plot", overwrite=True), "a plot")
    with pytest.raises(InputError, match="did not write"):
        write(OutputFile(out, "report"), "a report")
    assert out.read_text() == "a plot"


def test_a_repeat_needs_no_cache(tmp_path):
    (tmp_path / "cache").touch()
    for _ in range(2):
        write(OutputFile(tmp_path / "out", "plot"), "a plot")
    assert (tmp_path / "out").read_text() == "a plot"


def test_a_label_space_grown_in_place_stays_the_users(tmp_path):
    (tmp_path / "answers.json").write_text('["teal"]')
    (tmp_path / "groups.json").write_text('{"paint": ["red", "blue"]}')
    command = "cluster", "answers.json", "--out", "groups.json"
    assert tiny.run(*command, "--base", "groups.json") == 0 and tiny.run(*command) == 1
    assert json.loads((tmp_path / "groups.json").read_text()) == {"paint": ["red", "blue", "teal"]}


def test_training_again_never_discards_an_edit(tmp_path, capsys):
    model = tiny.train(DATA, tmp_path / "model")
    (model / "label_space.json").write_text("mine")
    assert tiny.run("train", *tiny.train_arguments(DATA, model, "--overwrite")) == 1
    assert "label_space.json was edited" in capsys.readouterr().err
    assert (model / "label_space.json").read_text() == "mine"


def test_the_editable_files_of_a_model_without_digests_are_kept(tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "model", ignore=shutil.ignore_patterns("expected.json"))
    (model / "label_space.json").write_text("mine")
    tiny.train(DATA, model, "--overwrite")
    assert (tmp_path / "model.bak" / "label_space.json").read_text() == "mine"


def test_saving_a_model_spares_an_edited_label_space(tmp_path):
    model, _ = load_model(MODEL)
    for _ in range(2):
        model.save_pretrained(tmp_path / "saved")
    (tmp_path / "saved" / "label_space.json").write_text("mine")
    with pytest.raises(InputError, match=r"label_space\.json"):
        model.save_pretrained(tmp_path / "saved")
    assert (tmp_path / "saved" / "label_space.json").read_text() == "mine"


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json", "processor_config.json"])
def test_saving_a_model_spares_another_models_files_and_writes_nothing(name, tmp_path):
    vqa = pipeline(MODEL)
    (tmp_path / name).write_text("{}")
    for saved in (vqa, vqa.model if name.startswith(("config", "model")) else vqa.processor):
        with pytest.raises(InputError, match=name):
            saved.save_pretrained(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "{}"}


@pytest.mark.parametrize("name", ["config.json", "tokenizer_config.json"])
def test_saving_a_model_again_keeps_a_copy_of_edited_settings_alone(name, tmp_path):
    vqa, saved = pipeline(MODEL), tmp_path / "saved"
    for _ in range(2):
        vqa.save_pretrained(saved)
    (saved / name).write_text(edited := json.dumps(json.loads((saved / name).read_text()) | {"note": "mine"}))
    vqa.save_pretrained(saved)
    assert {path.name: path.read_text() for path in tmp_path.glob("saved.bak*/*")} == {name: edited}
    assert (saved / "model.safetensors").stat().st_mode == (saved / "config.json").stat().st_mode


@pytest.mark.parametrize("name", ["facts.csv", "added_facts.csv"])
def test_saving_facts_spares_the_users_tables(name, tmp_path):
    (tmp_path / name).write_text(text := "subject,relation,object\nmug,is,mine\n")
    with pytest.raises(InputError, match=name):
        FactMemory(Layer([CUP], False)).save(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.csv")} == {name: text}


def test_saved_facts_can_be_changed_and_saved_again(tmp_path):
    memory = FactMemory(Layer([CUP], False))
    memory.with_facts([PEN]).save(tmp_path)
    memory.save(tmp_path)
    assert not (tmp_path / "added_facts.csv").exists()
    (tmp_path / "facts.csv").write_text("subject,relation,object\ncup,used for,tea\npen,used for,writing\n")
    FactMemory.load(tmp_path / "facts.csv", None).without_facts([CUP]).save(tmp_path)
    assert list(read_facts(tmp_path / "facts.csv")) == [PEN]


def test_a_column_of_notes_beside_the_facts_is_not_lost(tmp_path):
    table = tmp_path / "facts.csv"
    table.write_text(text := "subject,relation,object,note\ncup,used for,tea,checked\npen,used for,writing,\n")
    memory = FactMemory.load(table, None)
    memory.with_facts([("mug", "is", "mine")]).save(tmp_path)
    with pytest.raises(InputError, match="edited"):
        memory.without_facts([PEN]).save(tmp_path)
    assert table.read_text() == text


@given(st.text("'=+-@ \t\r15.a(", max_size=6))
@example("-1+1")
def test_a_safe_cell_gives_its_text_back_and_starts_no_formula(text):
    cell = spreadsheet_safe(text)
    assert from_spreadsheet_safe(cell) == text
    assert not cell.strip().startswith(("=", "+", "-", "@")) or not set(cell.strip()[1:]) & set("=+-@a(")


def test_saved_facts_hold_no_formula_and_load_as_they_were(tmp_path):
    objects = ["=1+1", "@SUM(A1)", "-2+3", "'=quoted", "'tis", "-5", "+44", "a\r=1"]
    facts = [Fact(f"thing{'s' * number}x", "is", text) for number, text in enumerate(objects)]
    FactMemory(Layer(facts, False)).save(tmp_path)
    with (tmp_path / "facts.csv").open(newline="") as file:
        cells = [row["object"] for row in csv.DictReader(file)]
    assert cells == ["'=1+1", "'@SUM(A1)", "'-2+3", "''=quoted", "'tis", "-5", "+44", "a\r=1"]
    assert list(FactMemory.load(tmp_path / "facts.csv", None)) == facts
