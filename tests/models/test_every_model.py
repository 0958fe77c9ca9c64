"""One battery that every model must pass."""

import json
import shutil
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForVisualQuestionAnswering, AutoProcessor

import hf_vqa
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.models import MODELS
from hf_vqa.models.loading import load_model
from hf_vqa.training.building import grown_model
from hf_vqa.training.data import TrainingData
from hf_vqa.training.plan import TrainingPlan
from hf_vqa.vision.regions import Regions
from tests import tiny

PHOTO_INDEX = np.array([2, 0, 2, 1, 0, 2])
REGION_COUNTS = (5, 36, 1)


class Case(NamedTuple):
    folder: object
    model: object
    processor: object
    rows: list
    photos: list
    photo: object

    def answers(self, model, processor):
        with torch.no_grad():
            return model.answer(processor, Regions.stack(self.photos), PHOTO_INDEX, self.rows, 3)

    def loss(self, rows, photos, photo_index):
        columns = self.processor.pad(self.model.training_columns(self.processor, rows))
        return self.model(**self.model.collate(Regions.stack(photos), photo_index, columns)).loss


def random_photo(regions, size):
    corners = torch.rand(regions, 2) / 2
    return torch.randn(regions, size).half(), torch.cat([corners, corners + 0.4], 1)


@pytest.fixture(params=tiny.MODEL_NAMES)
def case(request, tiny_model, data_for):
    """A model, and questions of several lengths on photos with several numbers of regions."""
    folder, dataset = tiny_model(request.param), PreparedDataset.open(data_for(request.param))
    plan = TrainingPlan([dataset], {}, start=folder)
    corpus = TrainingData(plan).corpus()
    model, processor = grown_model(*plan.earlier, corpus)  # this processor knows the labels
    rows = list(corpus.rows())[: len(PHOTO_INDEX)]
    assert len({len(row["question"].split()) for row in rows}) > 1
    torch.manual_seed(0)
    photos = [random_photo(count, model.config.feature_size) for count in REGION_COUNTS]
    return Case(folder, model.eval(), processor, rows, photos, dataset.photo_root / rows[0]["image"])


def test_the_battery_covers_every_model():
    assert set(tiny.MODEL_NAMES) == set(MODELS)


def test_the_loss_has_finite_gradients_that_lower_it(case):
    before = case.loss(case.rows, case.photos, PHOTO_INDEX)
    before.backward()
    learnt = [parameter for parameter in case.model.parameters() if parameter.grad is not None]
    assert learnt and all(parameter.grad.isfinite().all() for parameter in learnt)
    torch.optim.SGD(learnt, 1e-3).step()
    assert case.loss(case.rows, case.photos, PHOTO_INDEX) < before


def test_a_padded_batch_answers_as_its_single_examples_do(case):
    for row, at, together in zip(case.rows, PHOTO_INDEX, case.answers(case.model, case.processor), strict=True):
        with torch.no_grad():
            [alone] = case.model.answer(case.processor, Regions.stack([case.photos[at]]), np.array([0]), [row], 3)
        assert [item["score"] for item in together] == pytest.approx([item["score"] for item in alone], abs=1e-5)
        assert (together[0]["answer"], together[0].get("box")) == (alone[0]["answer"], alone[0].get("box"))


def test_a_padded_batchs_loss_is_the_mean_of_its_single_examples(case):
    alone = [
        case.loss([row], [case.photos[at]], np.array([0])) for row, at in zip(case.rows, PHOTO_INDEX, strict=True)
    ]
    torch.testing.assert_close(case.loss(case.rows, case.photos, PHOTO_INDEX), torch.stack(alone).mean())


@pytest.mark.parametrize("auto_class", [AutoModel, AutoModelForVisualQuestionAnswering])
def test_saving_and_loading_change_nothing(case, auto_class, tmp_path):
    case.model.save_pretrained(tmp_path)
    case.processor.save_pretrained(tmp_path)
    model, processor = auto_class.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    assert type(model) is type(case.model)
    assert case.answers(model, processor) == tiny.nearly(case.answers(case.model, case.processor))


def test_growing_for_the_same_data_changes_nothing(case):
    assert case.answers(case.model, case.processor) == tiny.nearly(case.answers(*load_model(case.folder)))


def test_the_processors_output_is_the_models_input(case):
    inputs = case.processor(images=case.photo, text=[row["question"] for row in case.rows])
    assert len(inputs["region_features"]) == 1
    output = case.model(**inputs)
    assert output.loss is None and any(len(value) == len(case.rows) for value in output.values())


def test_a_saved_model_holds_no_pickle_and_everyone_who_can_read_its_card_can_read_it(case):
    files = list(case.folder.iterdir())
    assert {file.suffix for file in files} <= {".json", ".md", ".py", ".safetensors", ".parquet", ".csv", ".gz"}
    assert {file.stat().st_mode for file in files} == {(case.folder / "README.md").stat().st_mode}


FRESH_PROCESS = """
import json, sys
import transformers

results = []
for folder, photo, question in json.loads(sys.argv[1]):
    for source in (folder, folder + "-again"):
        classes = transformers.AutoModel, transformers.AutoModelForVisualQuestionAnswering, transformers.AutoProcessor
        vqa = transformers.pipeline("visual-question-answering", source, trust_remote_code=True)
        model, same, processor = (kind.from_pretrained(source, trust_remote_code=True) for kind in classes)
        assert type(model) is type(same) is type(vqa.model)
        model(**processor(images=photo, text=question))
        results.append(vqa(image=photo, question=question))
        model.save_pretrained(folder + "-again")
        processor.save_pretrained(folder + "-again")
print(json.dumps(results))
"""


def test_a_fresh_process_loads_every_model_without_importing_the_package(tiny_model, data_for, tmp_path, monkeypatch):
    jobs, expected = [], []
    for name in tiny.MODEL_NAMES:
        dataset = PreparedDataset.open(data_for(name))
        row = next(dataset.rows("test"))
        folder = shutil.copytree(tiny_model(name), tmp_path / name)
        jobs.append([str(folder), str(dataset.photo_root / row["image"]), row["question"]])
        expected.append(hf_vqa.pipeline(folder)(*jobs[-1][1:])[0])
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    done = subprocess.run([sys.executable, "-c", FRESH_PROCESS, json.dumps(jobs)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert results[::2] == tiny.nearly(results[1::2])
    for name, answers, best in zip(tiny.MODEL_NAMES, results[::2], expected, strict=True):
        assert (answers[0]["answer"], answers[0]["score"]) == (best["answer"], pytest.approx(best["score"], abs=1e-4))
        first, second = tmp_path / name, tmp_path / f"{name}-again"
        assert [file.name for file in second.glob("*.py")] == ["load_hf_vqa.py"]
        for file in ("load_hf_vqa.py", "config.json", "processor_config.json"):
            assert (second / file).read_text() == (first / file).read_text()


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: shutil.rmtree(folder), "no such model"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot be loaded"),
        (lambda folder: (folder / "config.json").write_text("[]"), "not an hf_vqa model"),
        (lambda folder: edit_config(folder, model_type="bert"), "not an hf_vqa model"),
        (lambda folder: edit_config(folder, format_version=99), "format version 99.*Upgrade"),
        (lambda folder: edit_config(folder, hidden_size=20), "do not fit"),
        (lambda folder: edit_config(folder, hidden_size="wide"), "hidden_size"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "cannot be loaded"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "cannot be loaded"),
        (lambda folder: (folder / "processor_config.json").unlink(), "cannot be loaded"),
    ],
)
def test_a_wrong_model_folder_gets_a_clear_message(damage, message, tiny_model, tmp_path):
    damage(shutil.copytree(tiny_model("dag"), tmp_path / "model"))
    with pytest.raises(hf_vqa.InputError, match=message):
        load_model(tmp_path / "model")
