import csv
import shutil
from itertools import pairwise

import pytest
import torch
from accelerate import tracking
from filelock import FileLock
from huggingface_hub import ModelCard
from pyarrow import parquet

import hf_vqa
from hf_vqa.data.drawn import draw_world
from hf_vqa.data.manifest import split_file
from hf_vqa.models.loading import load_model
from hf_vqa.training import accelerators, loop
from hf_vqa.training.checkpoints import copy_of_weights
from hf_vqa.training.fitting import Run
from tests import tiny

exact_on_a_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA's sums vary; test_gpu.py covers it")
STAGES = "[{part: groups, epochs: 1, learning_rate: 1e-2}, {part: recognizer, epochs: 1, learning_rate: 1e-2}]"


def prepared(folder, change, **options):
    """A drawn world of 14 photos whose table went through `change`."""
    table = draw_world(folder / "raw", 14, **options) / "questions.csv"
    with table.open(newline="") as file:
        rows = change(list(csv.DictReader(file)))
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    assert tiny.run("prepare", "table", table, "--out", folder / "data") == 0
    return folder / "data"


def answer_everything_with_yes(data):
    table = parquet.read_table(file := data / split_file("train"))
    rows = [row | {"answer": "yes", "answers": ["yes"]} for row in table.to_pylist()]
    parquet.write_table(table.from_pylist(rows, table.schema), file)


def rename_a_group(data):
    file = data / "label_space.json"
    file.write_text(file.read_text().replace('"color"', '"hue"'))


@pytest.fixture
def refusal(capsys):
    """Trains, expecting a failure, and returns its one message."""

    def refused(*arguments, **options):
        capsys.readouterr()
        assert tiny.run("train", *tiny.train_arguments(*arguments, **options)) == 1
        return capsys.readouterr().err.partition("hf-vqa: error: ")[2]

    return refused


@exact_on_a_cpu
@pytest.mark.parametrize(
    "options",
    [
        *({"model": name} for name in tiny.MODEL_NAMES),
        {"optimizer": "rmsprop", "stages": STAGES, "epochs": None},
        {"optimizer": "adamax", "gradient_accumulation": 2},
    ],
    ids=str,
)
def test_resuming_gives_exactly_an_unbroken_run(options, data_for, tmp_path, monkeypatch, capsys):
    data, options = data_for(options.get("model")), {"epochs": 2} | options
    unbroken = tiny.train(data, tmp_path / "unbroken", **options)
    for steps in (2, 4):
        tiny.train_until_interrupted(monkeypatch, steps, data, tmp_path / "resumed", **options)
    assert not (tmp_path / "resumed").exists()
    resumed = tiny.train(data, tmp_path / "resumed", **options)
    assert "Resuming at step 4" in capsys.readouterr().err
    assert tiny.record_of(resumed) | {"digests": {}} == tiny.record_of(unbroken) | {"digests": {}}
    torch.testing.assert_close(tiny.weights_of(resumed), tiny.weights_of(unbroken), rtol=0, atol=0)
    assert sorted(tmp_path.iterdir()) == [resumed, unbroken]


@pytest.mark.parametrize("name", ["dag", "bottom-up"])
def test_accumulating_gradients_changes_nothing(name, few_drawn, tmp_path, monkeypatch):
    # Plain descent shows a gradient of the wrong size, which Adam would hide.
    descent = lambda model, *_: torch.optim.SGD([{"params": model.parameters(), "factor": 10}])  # noqa: E731
    monkeypatch.setattr(loop, "_optimizer", descent)
    options = {"model": name, "dropout": 0, "max_grad_norm": 0, "derived_questions": 0, "batch_size": 34}
    options |= {} if name == "kmnet" else {"feature_dropout": 0}
    whole, pieces = (  # the last batch has two questions, so one of its three pieces is empty
        tiny.weights_of(tiny.train(few_drawn, tmp_path / str(count), gradient_accumulation=count, **options))
        for count in (1, 3)
    )
    torch.testing.assert_close(pieces, whole, rtol=0, atol=1e-5)


def test_the_epoch_that_validates_best_is_kept(few_drawn, tmp_path, monkeypatch):
    accuracies, weights = iter([20.0, 50.0, 30.0]), []
    validate = lambda run: weights.append(copy_of_weights(run.model)) or next(accuracies)  # noqa: E731
    monkeypatch.setattr(Run, "validation_accuracy", validate)
    saved = tiny.weights_of(tiny.train(few_drawn, tmp_path / "model", epochs=3))
    torch.testing.assert_close(saved, weights[1], rtol=0, atol=0)


def test_a_stage_trains_only_its_part(few_drawn, tmp_path, monkeypatch):
    snapshots, real = [], loop.Loop.order
    snapshot = lambda model: {part: [one.clone() for one in members] for part, members in model.parts().items()}  # noqa: E731
    monkeypatch.setattr(loop.Loop, "order", lambda self, at: snapshots.append(snapshot(self.model)) or real(self, at))
    tiny.train(few_drawn, tmp_path / "model", epochs=None, stages=STAGES[:-1] + ", {epochs: 1, learning_rate: 1e-3}]")
    changed = [
        [part for part in ("groups", "recognizer") if not all(map(torch.equal, before[part], after[part]))]
        for before, after in pairwise(snapshots)
    ]
    assert changed == [["groups"], ["recognizer"]]


@pytest.mark.parametrize("name", tiny.MODEL_NAMES)
def test_one_process_trains_at_several_precisions(name, data_for, tiny_siglip, tmp_path, monkeypatch):
    monkeypatch.setattr(accelerators, "fast_precision", lambda device: "bf16")
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # so that any CPU emulates bf16
    for precision in ("bf16", "fp32"):
        model = tiny.train(data_for(name), tmp_path / precision, model=name, backbone=tiny_siglip, precision=precision)
        assert precision in tiny.record_of(model)["hardware"]


def test_trackers_get_the_recipe_and_every_epoch(few_drawn, tmp_path, monkeypatch):
    events = []

    class Listening(tracking.GeneralTracker):
        name, requires_logging_directory, tracker = "tensorboard", True, None

        def __init__(self, run_name, logging_dir):
            events.append(logging_dir)

        def store_init_configuration(self, values):
            events.append(values["epochs"])

        def log(self, values, step):
            events.append(values)

        def finish(self):
            events.append("finished")

    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "tensorboard", Listening)
    monkeypatch.setattr(tracking, "get_available_trackers", lambda: [tracking.LoggerType.TENSORBOARD])
    model = tiny.train(few_drawn, tmp_path / "model", epochs=2, trackers="[tensorboard]")
    assert events == [tmp_path / "model.logs", "2", *tiny.record_of(model)["history"], "finished"]


@exact_on_a_cpu
@pytest.mark.parametrize("options", [{}, {"stages": STAGES, "epochs": None}], ids=["plain", "stages"])
def test_the_cards_recipe_trains_the_same_model_again(options, few_drawn, tmp_path):
    first = tiny.train(few_drawn, tmp_path / "first", **options)
    card = ModelCard.load(first / "README.md")
    assert card.data.eval_results[0].metric_value == round(tiny.record_of(first)["validation"]["accuracy"], 2)
    assert "Shapes drawn by hf_vqa" in card.text and str(tmp_path.parent) not in card.text
    (tmp_path / "recipe.yaml").write_text(card.text.partition("```yaml")[2].partition("```")[0])
    assert (
        tiny.run("train", "--data", few_drawn, "--out", tmp_path / "again", "--recipe", tmp_path / "recipe.yaml") == 0
    )
    torch.testing.assert_close(tiny.weights_of(tmp_path / "again"), tiny.weights_of(first), rtol=0, atol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"grounding": "mac"},
        {"recognizer": "unshared"},
        {"recognizer": "single-label"},
        {"recognizer": "multi-label"},
        {"recognizer": "single-label", "objective": "paper"},
        {"recognizer": "multi-label", "objective": "paper"},
        {"objective": "paper", "recognizer_sees_question": False, "question_shortcut": False},
        {"model": "bottom-up", "sigmoid_loss": True},
    ],
    ids=str,
)
def test_every_variant_learns_and_answers(options, few_drawn, tiny_siglip, tmp_path):
    model = tiny.train(few_drawn, tmp_path / "model", backbone=tiny_siglip, epochs=3, **options)
    first, *_, last = tiny.record_of(model)["history"]
    assert last["loss"] < first["loss"]
    assert 0 < hf_vqa.pipeline(model)(next(few_drawn.rglob("*.png")), "What color is it?")[0]["score"] <= 1


def test_a_pretrained_text_encoder_is_saved_with_the_model(few_drawn, tiny_siglip, tmp_path):
    bert = tiny.write_network(tmp_path / "bert", "bert", seed=5)
    model = tiny.train(few_drawn, tmp_path / "model", backbone=tiny_siglip, text_encoder=bert)
    name = "embeddings.word_embeddings.weight"
    before, after = (
        tiny.weights_of(bert)[name],
        tiny.weights_of(model)[f"networks.0.grounding.question_encoder.pretrained.{name}"],
    )
    assert 0 < (after - before).abs().max() < 0.005
    shutil.rmtree(bert)
    assert hf_vqa.pipeline(model)(next(few_drawn.rglob("*.png")), "Is there a forklift?")


def test_words_start_from_a_glove_file(few_drawn, tmp_path):
    (tmp_path / "glove.txt").write_text("color 1 2 3 4\nzebra 9 9 9 9\n")
    folder = tiny.train(few_drawn, tmp_path / "model", word_vectors=tmp_path / "glove.txt")
    model, processor = load_model(folder)
    vector = model.question_encoders[0].embedding.weight[processor.tokenizer.get_vocab()["color"]]
    assert vector.tolist() == pytest.approx([1, 2, 3, 4], abs=0.05)
    assert not any(str(tmp_path) in file.read_text() for file in folder.glob("*.json"))


@pytest.mark.parametrize("name", ["dag", "bottom-up"])
def test_training_on_adds_answers_and_words_and_keeps_the_old_odds(
    name, tiny_model, tiny_siglip, tmp_path, monkeypatch
):
    new = [{"question": "Which hue has the kiwi?", "answer": answer} for answer in ("Orange", "zebra")]
    data = prepared(tmp_path, lambda rows: [*rows, *(rows[0] | row for row in new)], seed=1)
    monkeypatch.chdir(tiny_siglip.parent)
    options = {"backbone": tiny_siglip.name, "learning_rate": 1e-9}
    grown = tiny.train(data, tmp_path / "grown", "--from", tiny_model(name), **options)
    before, after = hf_vqa.pipeline(tiny_model(name)), hf_vqa.pipeline(grown)
    assert after.model.label_space.groups_of("orange")[0] == "color" and "zebra" in after.model.config.label2id
    assert "kiwi" in after.processor.tokenizer.get_vocab().keys() - before.processor.tokenizer.get_vocab().keys()
    assert tiny.record_of(grown)["started_from"] == name

    def odds(vqa):
        vqa.model.config.calibration = None
        answers = vqa(next((tmp_path / "raw").rglob("*.png")), "What color is the circle?", top_k=99)
        scores = {answer["answer"]: answer["score"] for answer in answers}
        return [scores[colour] / scores["red"] for colour in ("green", "blue", "yellow")]

    assert odds(after) == pytest.approx(odds(before), rel=1e-3)


def test_training_on_keeps_the_models_kind_settings_and_features(
    tiny_model, tiny_siglip, few_drawn, tmp_path, refusal
):
    arguments = few_drawn, tmp_path / "model", "--from", tiny_model("dag")
    assert "has model dag" in refusal(*arguments, backbone=tiny_siglip, model="mac")
    assert "has hidden_size 16" in refusal(*arguments, backbone=tiny_siglip, hidden_size=32)
    assert "cannot go on with pixels" in refusal(*arguments)


def test_photos_shared_with_validation_are_reported_even_as_copies(tmp_path, capsys):
    data = prepared(tmp_path, list)
    shutil.copy(tmp_path / "raw/images/drawn_00000.png", tmp_path / "raw/images/drawn_00001.png")
    tiny.train(data, tmp_path / "model")
    assert "1 validation photos are also training photos" in capsys.readouterr().err


def test_a_finished_run_is_repeated_only_when_something_changed(tmp_path, refusal, capsys):
    data = prepared(tmp_path, list)
    model = tiny.train(data, tmp_path / "model")
    (model / ".DS_Store").touch()
    tiny.train(data, model)
    assert "already trained" in capsys.readouterr().err
    assert "add --overwrite" in refusal(data, model, seed=1)
    shutil.copy(tmp_path / "raw/images/drawn_00003.png", tmp_path / "raw/images/drawn_00000.png")
    assert "add --overwrite" in refusal(data, model)
    tiny.train(data, model, "--overwrite")
    (model / "model.safetensors").unlink()
    assert "incomplete model" in refusal(data, model)


@pytest.mark.parametrize("edit", [answer_everything_with_yes, rename_a_group])
def test_an_edit_to_a_prepared_dataset_is_learnt(edit, tmp_path, refusal):
    (tmp_path / "groups.json").write_text('{"color": ["red", "green", "blue"]}')
    table, data = draw_world(tmp_path / "raw", 14) / "questions.csv", tmp_path / "data"
    assert tiny.run("prepare", "table", table, "--label-space", tmp_path / "groups.json", "--out", data) == 0
    model = tiny.train(data, tmp_path / "model", derived_questions=0)
    before = load_model(model)[0].label_space.groups
    edit(data)
    assert "from other data" in refusal(data, model, derived_questions=0)
    assert load_model(tiny.train(data, model, "--overwrite", derived_questions=0))[0].label_space.groups != before


@pytest.mark.parametrize("name", ["notes.txt", "training.json"])
def test_a_users_files_are_never_replaced(name, few_drawn, tmp_path, refusal):
    (tmp_path / name).write_text("{}")
    assert name in refusal(few_drawn, tmp_path, "--overwrite")
    assert (tmp_path / name).read_text() == "{}"


def test_the_working_directory_is_never_replaced(few_drawn, tmp_path, refusal, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "in use" in refusal(few_drawn, ".")


def test_an_unfinished_run_is_kept_from_other_runs(few_drawn, tmp_path, refusal, monkeypatch):
    model = tmp_path / "model"
    tiny.train_until_interrupted(monkeypatch, 2, few_drawn, model)
    assert "an unfinished run on other data or options" in refusal(few_drawn, model, seed=1)
    with FileLock(tmp_path / "model.unfinished" / "lock"):
        assert "another run is training" in refusal(few_drawn, model)
    tiny.train(few_drawn, model, "--overwrite", seed=1)
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "blip"}, "there is no model 'blip'"),
        ({"epoch": 2}, "Is it epochs?"),
        ({"colour": 2}, "dag has no setting 'colour'"),
        ({"epochs": 0}, "epochs"),
        ({"optimizer": "sgd"}, "optimizer"),
        ({"dropout": 1}, "dropout must be"),
        ({"dropout": "some"}, "dropout"),
        ({"recognizer": "flat"}, "recognizer must be one of shared"),
        ({"stages": STAGES}, "its own epochs"),
        ({"stages": STAGES, "epochs": None, "model": "mac"}, "a stage's part is one of all"),
        ({"trackers": "[abacus]"}, "abacus"),
        ({"word_vectors": "absent.txt"}, "absent.txt"),
        ({"label_space": "absent.json"}, "absent.json"),
        ({"word_vectors": "anchors"}, "needs a backbone with a text tower"),
        ({"backbone": "no such folder"}, "is not a model folder"),
        ({"learning_rate": 1e30}, "diverged"),
        ({"min_answer_count": 1000}, "min_answer_count"),
        ({"model": "mac", "hidden_size": 15}, "even"),
        ({"model": "mac", "mac_steps": 0}, "mac_steps"),
        ({"model": "bottom-up", "dropout": 0.7}, "dropout"),
        ({"feature_dropout": 2}, "feature_dropout"),
    ],
    ids=str,
)
def test_a_bad_option_gets_one_line_and_leaves_nothing(options, message, few_drawn, tmp_path, refusal):
    error = refusal(few_drawn, tmp_path / "model", **options)
    assert message in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_missing_and_broken_photos_are_named(tmp_path, refusal):
    data = prepared(tmp_path, list)
    photo = tmp_path / "raw/images/drawn_00003.png"
    photo.write_bytes(photo.read_bytes()[:200])
    assert "drawn_00003.png: cannot be read" in refusal(data, tmp_path / "model")
    photo.unlink()
    assert "drawn_00003.png: no such photo" in refusal(data, tmp_path / "model")


@pytest.mark.parametrize("answers", [["yes"], ["yes", "no"], ["cat"]], ids=str)
def test_the_smallest_datasets_train(answers, tmp_path):
    data = prepared(tmp_path, lambda rows: [rows[0] | {"answer": answer} for answer in answers])
    model = tiny.train(data, tmp_path / "model")
    [best] = hf_vqa.pipeline(model)(next((tmp_path / "raw").rglob("*.png")), "What?", top_k=1)
    assert best["answer"] in [*answers, "no"]
