"""Recipes, and every official format from its files to a score."""

import json
from functools import cache

import pytest

from hf_vqa import InputError
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.models import MODELS
from hf_vqa.training.recipe import Recipe, make_recipe, read_options
from tests import official_files, tiny

RECIPES = {  # with the benchmark that each is for
    "dag-gqa": "gqa",
    "dag-vqa-v2": "vqa-v2",
    "dag-vqa-cp": "vqa-cp",
    "dag-concepts": "visual-genome",
    "mac-gqa": "gqa",
    "bottom-up-vqa-v2": "vqa-v2",
    "kmnet-hvqr": "hvqr",
    "drawn": "fvqa",
}


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
    @cache
    def prepared(kind, photos=True):
        folder = tmp_path_factory.mktemp(kind)
        official_files.WRITERS[kind](folder / "raw")
        for photo in [] if photos else list(folder.rglob("*.jpg")):
            photo.unlink()
        assert tiny.run("prepare", kind, folder / "raw", "--out", folder / kind) == 0
        return folder / kind

    return prepared


def scored(capsys, model, data, *arguments):
    capsys.readouterr()
    assert tiny.run("evaluate", "--model", model, "--data", data, "--json", *arguments) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["count"] == PreparedDataset.open(data).num_rows("validation")
    assert result["accuracy"] == pytest.approx(tiny.record_of(model)["validation"]["accuracy"])
    return result


@pytest.mark.parametrize("path", sorted((tiny.ROOT / "recipes").iterdir()), ids=lambda path: path.stem)
def test_every_shipped_recipe_is_valid(path):
    recipe = make_recipe(read_options(path), {})
    MODELS[recipe.model].config_class.from_settings(recipe.settings)
    assert path.stem in RECIPES or path.stem in ("light", "gqa-small")  # these need a download


@pytest.mark.parametrize(("name", "kind"), RECIPES.items())
def test_a_recipe_trains_at_its_own_size_on_photos(name, kind, benchmark, tmp_path, capsys):
    recipe, model = tiny.ROOT / "recipes" / f"{name}.yaml", tmp_path / "model"
    stages = [stage | {"epochs": 1} for stage in read_options(recipe).get("stages", [])]
    shortened = [
        f"stages={json.dumps(stages)}" if stages else "epochs=1",
        *["min_answer_count=1"] * ("bottom" in name),
    ]
    arguments = "--recipe", recipe, "--data", benchmark(kind), "--out", model, "--backbone", "pixels"
    assert tiny.run("train", *arguments, "--set", *shortened) == 0
    result = scored(capsys, model, benchmark(kind), "--diagnose")
    assert "recognition" in result["diagnosis"] or not name.startswith("dag")


def test_a_model_that_is_given_the_group_answers_within_it(benchmark, tmp_path):
    data = benchmark("visual-genome")
    model = tiny.train(data, tmp_path / "model", given_group=True)
    assert tiny.run("predict", data, "--split", "train", "--model", model, "--out", tmp_path / "answers") == 0
    groups = [row["group"] for row in PreparedDataset.open(data).rows("train")]
    assert [line["group"] for line in tiny.lines_of(tmp_path / "answers")] == groups and len(set(groups)) > 1


@pytest.mark.parametrize(
    ("kind", "form"),
    [("vqa-v2", "tsv"), ("vqa-cp", "lxmert"), ("gqa", "objects"), ("gqa", "spatial"), ("hvqr", "tsv")],
)
def test_published_features_stand_in_for_photos(kind, form, benchmark, tmp_path, capsys):
    if kind == "gqa":
        official_files.write_gqa_hdf5(tmp_path / "published", form, size=24)
    else:
        official_files.write_feature_tsv(tmp_path / "published", lxmert=form == "lxmert", size=24)
    data, features = benchmark(kind, photos=False), ("--features", tmp_path / "store")
    assert tiny.run("extract", "--import", tmp_path / "published", "--out", tmp_path / "store") == 0
    options = {"model": "kmnet"} if kind == "hvqr" else {"word_vectors": "none"}
    model = tiny.train(data, tmp_path / "model", *features, backbone=None, **options)
    scored(capsys, model, data, *features)
    assert tiny.run("evaluate", "--model", model, "--data", data) == 1
    assert "give their store with --features" in capsys.readouterr().err
    assert tiny.run("ask", next(benchmark("gqa").parent.rglob("*.jpg")), "What?", "--model", model) == 1
    assert "cannot be made from a photo" in capsys.readouterr().err


def test_a_model_refuses_features_that_were_made_differently(tiny_model, few_drawn, tmp_path, capsys):
    assert tiny.run("extract", few_drawn, "--backbone", "pixels", "--out", tmp_path) == 0
    assert tiny.run("evaluate", "--model", tiny_model("dag"), "--data", few_drawn, "--features", tmp_path) == 1
    assert "holds features made with pixels" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "features", "message"), [("gqa", False, "has no training photos"), ("visual-genome", True, "about a box")]
)
def test_training_says_when_it_needs_photos(kind, features, message, benchmark, tmp_path, capsys):
    official_files.write_feature_tsv(tmp_path / "published.tsv", size=8)
    assert tiny.run("extract", "--import", tmp_path / "published.tsv", "--out", tmp_path / "store") == 0
    arguments = ["--features", tmp_path / "store"] * features
    data, backbone = benchmark(kind, photos=features), None if features else "pixels"
    assert tiny.run("train", *tiny.train_arguments(data, tmp_path / "model", *arguments, backbone=backbone)) == 1
    assert message in capsys.readouterr().err


def test_questions_without_photos_join_those_with_them_and_are_counted(benchmark, few_drawn, tmp_path, capsys):
    model = tiny.train(few_drawn, tmp_path / "model", "--data", benchmark("vqa-v2", photos=False))
    assert "With no photo:" in capsys.readouterr().err
    assert [source["name"] for source in tiny.record_of(model)["data"]] == ["drawn", "vqa-v2"]
    scored(capsys, model, few_drawn)


@pytest.mark.parametrize(
    ("kind", "form", "id_key", "id_type"), [("vqa-v2", "vqa", "question_id", int), ("gqa", "gqa", "questionId", str)]
)
def test_predict_writes_a_submission_that_covers_the_official_questions(
    kind, form, id_key, id_type, benchmark, tmp_path, capsys
):
    data, out = benchmark(kind), tmp_path / "submission.json"
    arguments = "predict", data, "--model", tiny.train(data, tmp_path / "model"), "--out", out, "--submission", form
    questions = next(data.parent.rglob("*_test2015_questions.json" if form == "vqa" else "test_balanced*"))
    assert tiny.run(*arguments, "--questions", questions) == tiny.run(*arguments) == 0
    written = json.loads(out.read_text())
    ids = [id_type(row["question_id"]) for row in PreparedDataset.open(data).rows("test")]
    assert [item[id_key] for item in written] == ids
    assert tiny.run(*arguments, "--questions", questions, "--split", "validation") == 1
    assert str(out) in capsys.readouterr().err.partition("error: ")[2] and json.loads(out.read_text()) == written


@pytest.mark.parametrize(
    "text",
    [
        "learning_rate: 5e-5\nsettings:\n  group_loss_weight: 0.1\n",
        "\ufeffLearning Rate: 0.00005\r\nSettings:\r\n\tgroup-loss-weight: 1e-1\r\n",
        "---\n# a comment\nlearning_rate: '5e-5'\ngroup_loss_weight: .1\nsettings:\n",
        '{"learning_rate": 5E-5, "settings": {"group_loss_weight": 0.1}}',
    ],
)
def test_a_recipe_means_the_same_however_it_is_typed(text, tmp_path):
    (tmp_path / "recipe.yaml").write_bytes(text.encode())
    recipe = make_recipe(read_options(tmp_path / "recipe.yaml"), {})
    assert recipe == Recipe(learning_rate=5e-5, settings={"group_loss_weight": 0.1})


def test_the_command_line_overrules_the_file_and_the_file_the_models_defaults(tmp_path):
    (tmp_path / "recipe.yaml").write_text("epochs: 2\nseed: 3\nsettings: {dropout: 0.5, hidden_size: 8}")
    recipe = make_recipe(
        read_options(tmp_path / "recipe.yaml", ["epochs=4", "dropout=0"]), {"seed": 9, "min_steps": 7}
    )
    assert recipe == Recipe(epochs=4, seed=3, min_steps=7, settings={"dropout": 0, "hidden_size": 8})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"epochs: 1\nepochs: 2", "line 2.*given twice"),
        (b"dropout: 0\nsettings: {Dropout: 0.1}", "dropout is given twice"),
        (b"", "holds no options"),
        (b"- epochs", "name: value"),
        (b"settings: 3", "name: value"),
        (b"epochs: [", "not valid YAML"),
        (b"settings: &loop {settings: *loop}", "name: value"),
        (b"epochs: !!python/name:os.getcwd", "not valid YAML"),
        ("epochs: 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_recipe_file_is_named(content, message, tmp_path):
    (tmp_path / "recipe.yaml").write_bytes(content)
    with pytest.raises(InputError, match=f"recipe.yaml.*{message}"):
        read_options(tmp_path / "recipe.yaml")


def test_the_manual_describes_every_option_and_setting():
    manual = (tiny.ROOT / "docs" / "training.md").read_text()
    with pytest.raises(InputError) as refusal:
        MODELS["dag"].config_class.from_settings({"?": 0})
    settings = set(str(refusal.value).partition("It has: ")[2].rstrip(".").split(", "))
    measured = {
        "vocab_size",
        "group_names",
        "group_sizes",
        "text_config",
        "anchor_size",
        "corrections",
        "taught_detectors",
        "memory_rows",
        "added_concepts",
        "name_tokens",
        "evidence",
    }
    assert [name for name in {*Recipe.__struct_fields__, *settings} - measured if f"`{name}`" not in manual] == []
