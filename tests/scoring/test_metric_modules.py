import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import evaluate
import numpy as np
import pytest

from hf_vqa.errors import InputError
from hf_vqa.scoring.modules import METRICS, load_metric

ROOT = Path(__file__).resolve().parents[2]
RIDES, IS_A = ["man", "rides", "horse"], ["horse", "IsA", "animal"]
INPUTS = {
    "vqa_accuracy": (["Yes", "c", "cat", None], [["yes"] * 10, "cat", "cat", ["no"]]),
    "gqa": (["red", "no", "a", "b"], [{"answer": "red", "imageId": "1", "entailed": ["5"]}, "yes", "b", "a"]),
    "triplet_recall": ([[], [RIDES], None, [IS_A]], [[RIDES], [RIDES], [IS_A], [RIDES]]),
}


@pytest.fixture
def load(tmp_path):
    return lambda name, **options: load_metric(name, cache_dir=str(tmp_path), **options)


@pytest.mark.parametrize("name", METRICS)
def test_every_way_in_gives_the_same_result(name, load, tmp_path):
    predictions, references = INPUTS[name]
    direct = load(name).compute(predictions=predictions, references=references)
    assert direct.get("accuracy", direct.get("recall")) == 0.25
    metric = evaluate.load(str(ROOT / "metrics" / name), cache_dir=str(tmp_path))
    for _ in range(2):  # a module is empty again after each `compute`
        metric.add_batch(predictions=[], references=[])
        metric.add(prediction=predictions[0], reference=references[0])
        metric.add_batch(predictions=predictions[1:3], references=references[1:3])
        assert metric.compute(predictions=predictions[3:], references=references[3:]) == direct
    assert metric.compute(predictions=predictions, references=references) == direct


def test_two_processes_are_gathered(load):
    def compute(rank):
        metric = load("vqa_accuracy", num_process=2, process_id=rank, experiment_id="pair", timeout=20)
        return metric.compute(predictions=["a"], references=["ab"[rank]])

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(compute, range(2))
    assert (first["accuracy"], first["count"], second) == (0.5, 2, None)


@pytest.mark.parametrize("name", METRICS)
def test_bad_input_is_named(name, load):
    predictions, references = INPUTS[name]
    for inputs, cause in [
        ({}, "no predictions"),
        ({"predictions": [], "references": []}, "no predictions"),
        ({"predictions": predictions, "references": references[:1]}, "4 predictions but 1 references"),
        ({"predictions": "four", "references": references}, "predictions: Expected `array`"),
        ({"predictions": predictions, "references": [*references[:3], 7]}, r"references: .*\$\[3\]"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(name).compute(**inputs)


def test_vqa_accuracy_takes_columns_and_arrays(load):
    table = datasets.Dataset.from_dict(
        {"answers": [["yes"] * 10, ["2"] * 3 + ["3"] * 7], "type": ["yes/no", "number"]}
    )
    result = load("vqa_accuracy").compute(
        predictions=np.array(["Yes", "two"]),
        references=table["answers"],
        answer_types=table["type"],
        image_ids=np.array([4, 5]),
        per_question=True,
    )
    assert (result["accuracy"], result["normalised_accuracy"], result["per_question"]) == (0.45, 0.95, [0, 0.9])
    assert result["per_answer_type"] == {"number": 0.9, "yes/no": 0}


def test_gqa_module_matches_the_golden_scores(load, shared_data):
    files = {path.stem: json.loads(path.read_text()) for path in (shared_data / "golden" / "gqa_madeup").iterdir()}
    ids = [item["questionId"] for item in files["val_predictions"]]
    attentions = {item["questionId"]: item["attention"] for item in files["val_attentions"]}
    result = load("gqa").compute(
        predictions=[item["prediction"] for item in files["val_predictions"]],
        references=[files["val_all_questions"][key] for key in ids],
        question_ids=ids,
        choices=files["val_choices"],
        scene_graphs=files["val_sceneGraphs"],
        attentions=np.array([attentions.get(key, np.zeros((7, 7))) for key in ids]),
    )
    for name, expected in files["expected_scores"].items():
        if isinstance(expected, float):
            assert result[name] == pytest.approx(expected if name == "distribution" else expected / 100), name


def test_triplets_split_by_knowledge_and_type(load):
    result = load("triplet_recall").compute(
        predictions=[[RIDES], [RIDES]], references=[[RIDES, IS_A], [RIDES]], uses_knowledge=[1, 0], qtypes=[3, 0]
    )
    assert (result["precision"], result["recall"]) == (1, 0.75)
    assert result["by_knowledge"]["knowledge"]["recall"] == result["by_qtype"]["3"]["recall"] == 0.5
    assert result["by_qtype_and_knowledge"]["0, no knowledge"]["f1"] == 1


@pytest.mark.parametrize("page", ["docs/metrics.md", *(f"metrics/{name}/README.md" for name in METRICS)])
def test_the_examples_print_what_they_say(page, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL))
    exec(code, {})
    stated = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert stated and capsys.readouterr().out.splitlines() == stated
