import json
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageColor

from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.writing import write_dataset
from hf_vqa.knowledge.scene_graphs import SceneGraph, SceneObject
from hf_vqa.models.loading import load_model
from hf_vqa.report.box_accuracy import BoxAccuracy, TrueBoxes
from hf_vqa.report.charts import sharing_chart
from hf_vqa.report.coverage import Coverage
from hf_vqa.report.evidence import COLOURS, answer_marks
from hf_vqa.report.findings import EXAMPLES, Findings
from hf_vqa.report.plot import plot_answer
from tests import tiny
from tests.official_files import write_feature_tsv

SPACE = LabelSpace({"color": ["red", "orange"], "fruit": ["orange", "pear"]})
MARKUP = r"<script>x</script> $\bad{$"


def report_of(model, data, folder, *arguments):
    assert tiny.run("evaluate", "--model", model, "--data", data, "--report", folder / "r.html", *arguments) == 0
    return (folder / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", tiny.MODEL_NAMES)
def test_every_model_gets_a_self_contained_page_with_its_scores(tiny_model, data_for, tmp_path, capsys, name):
    model = tiny_model(name)
    capsys.readouterr()
    page = report_of(model, data_for(name), tmp_path, "--json", "--diagnose")
    assert f"<b>{json.loads(capsys.readouterr().out)['accuracy']:.1f}%</b>accuracy" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "data:image/jpeg" in page and "Calibration" in page
    assert ("Sharing weights" in page) == (name == "dag")
    assert ("Group confusion" in page) == (name != "kmnet")
    assert str(tmp_path.parent) not in page


def test_a_model_with_no_networks_that_declines_gets_a_page(few_drawn, tiny_blip, tmp_path, monkeypatch):
    taught = tiny.train(few_drawn, tmp_path / "taught", backbone=tiny_blip, resolution=64)
    page = report_of(taught, few_drawn, tmp_path, "--split", "train")
    assert "Sharing weights" in page and "which flatters it" in page and "would be declined" not in page
    model, processor = load_model(taught)
    model.config.corrections, model.networks = 0, model.networks[:0]
    real = model.answer
    model.answer = lambda *inputs: [[best | {"note": "no <cup>"}] for best, *_ in real(*inputs)]
    monkeypatch.setattr("hf_vqa.cli.evaluate.open_model", lambda *_: (model, processor))
    page = report_of(taught, few_drawn, tmp_path)
    assert "Sharing weights" not in page and "<b>100.0%</b>would be declined" in page
    assert "no &lt;cup&gt;" in page and "Best guess" in page


def test_box_accuracy_counts_misses_and_has_a_control():
    boxes, left, right = BoxAccuracy(), [0, 0, 0.4, 1], [0.6, 0, 1, 1]
    boxes.add({"target_box": left}, {"box": None, "boxes": []})
    assert boxes.result() is None
    boxes.add({"target_box": left}, {"box": [0, 0, 0.4, 0.51]})
    boxes.add({"target_box": left}, {"box": [0, 0, 0.4, 0.49]})
    boxes.add({"target_box": [0, 0, 1, 1]}, {"box": left, "boxes": [left, right]})
    boxes.add({"target_box": None}, {"box": left})
    boxes.add({"target_box": left, "box": left}, {"box": left})
    assert boxes.result() == {"boxed": 75, "accuracy": 50, "whole_photo": 25, "count": 4}


def test_scene_graphs_give_the_true_boxes_that_rows_lack(tmp_path):
    asked = [("What color is the cup?", "red"), ("Is there a blue cup?", "no"), ("Is it day?", "yes")]
    rows = [{"question_id": text, "image_id": "1", "question": text, "answer": answer} for text, answer in asked]
    graph = SceneGraph("1", 10, 10, (SceneObject("cup", (0, 0, 0.5, 0.5)),), ())
    dataset = write_dataset(tmp_path / "data", {"test": rows}, kind="table", scene_graphs=[graph])
    assert list(map(TrueBoxes(dataset, "test").of, dataset.rows("test"))) == [(0, 0, 0.5, 0.5), None, None]


def test_each_point_of_the_coverage_curve_is_what_its_threshold_gives():
    rng, coverage = np.random.default_rng(0), Coverage()
    scores, right, declined = np.append(rng.random(199), 1), rng.random(200) < 0.6, rng.random(200) < 0.1
    for score, is_right, is_declined in zip(scores, right, declined, strict=True):
        coverage.add({"answer": "a", "score": score} | ({"note": "no"} if is_declined else {}), float(is_right))
    assert coverage.curve()[-1].threshold is None
    for threshold, answered, accuracy in coverage.curve():
        kept = scores >= 0 if threshold is None else (scores >= threshold) & ~declined
        assert (answered, accuracy) == pytest.approx((100 * kept.mean(), 100 * right[kept].mean()))


def test_imported_features_need_no_photos_and_text_is_never_markup(tmp_path):
    rows = [{"question_id": f"{n}", "image_id": f"{n}", "question": MARKUP, "answer": f"<i>{n % 2}"} for n in range(4)]
    write_dataset(tmp_path / "data", {"train": rows[:2], "validation": rows[2:]}, kind="table")
    features = write_feature_tsv(tmp_path / "features.tsv", range(4), size=8)
    store = ("--features", tmp_path / "store")
    assert tiny.run("extract", "--import", features, "--out", tmp_path / "store") == 0
    tiny.train(tmp_path / "data", tmp_path / "model", *store, backbone=None, word_vectors="none")
    page = report_of(tmp_path / "model", tmp_path / "data", tmp_path, *store)
    assert "No photo of image 2" in page and "&lt;script&gt;" in page
    assert "<script" not in page and "<i>0" not in page


@pytest.mark.parametrize(
    ("truth", "answer", "group", "score", "outcome", "true_group"),
    [
        ("Orange", "orange", "fruit", 1, "Right", "fruit"),
        ("red", "orange", "color", 0.3, "Partly right", "color"),
        ("red", "pear", "fruit", 0, "Wrong group", "color"),
        ("orange", "pear", "fruit", 0, "Wrong concept", "fruit"),
        ("teal", "red", "color", 0, "Unknown answer", None),
    ],
)
def test_errors_are_sorted_by_the_models_own_groups(truth, answer, group, score, outcome, true_group):
    findings = Findings(SPACE)
    findings.add({"answer": truth, "group": "the dataset's"}, {"answer": answer, "group": group}, score)
    assert findings.outcomes == {outcome: 1}
    assert findings.confusion == ({true_group: {group: 1}} if true_group else {})


def test_kmnet_errors_are_sorted_by_their_facts():
    findings, true = Findings(None), [["cat", "IsA", "pet"]]
    for answer, facts in [(None, []), ("dog", [["dog", "IsA", "pet"]]), ("pet", true)]:
        findings.add({"answer": "cat", "facts": true}, {"answer": answer, "facts": facts}, 0)
    assert list(findings.outcomes) == ["No answer", "Wrong facts", "Wrong answer"]


def test_few_examples_are_kept_from_all_through_the_split():
    findings = Findings(None)
    for number in range(1000):
        findings.add({"answer": "cat", "number": number}, {"answer": "cat"}, 1)
    numbers = [row["number"] for row, _ in findings.examples["Right"]]
    assert len(numbers) == EXAMPLES and min(numbers) < 500 < max(numbers)


def test_the_map_writes_names_as_they_are():
    names = [r"$\bad{$", "<b>", "颜色"]
    chart = ElementTree.fromstring(b64decode(sharing_chart(names, np.eye(3)).partition(",")[2]))
    assert [text.text for text in chart.iterfind(".//{*}text")] == names


def test_steps_that_share_a_box_share_a_mark():
    steps = [{"box": [0, 10, 50, 20]}, {"box": None}, {"box": [0, 10, 50, 20]}]
    assert answer_marks({"steps": steps}, (100, 20)) == [("1, 3", COLOURS[0], 0, 0.5, 0.5, 0.5, False)]


def test_the_plot_draws_the_box_where_the_answer_puts_it(tmp_path):
    answers = [{"answer": MARKUP, "score": 0.5, "box": [100, 50, 200, 100]}]
    plot_answer(tmp_path / "plot.png", Image.new("RGB", (200, 100), "lime"), MARKUP, answers)
    pixels = np.asarray(Image.open(tmp_path / "plot.png").convert("RGB"))
    rows, columns = np.nonzero((pixels == (0, 255, 0)).all(-1))
    photo = pixels[rows.min() : rows.max(), columns.min() : columns.max()]
    box_corner = np.argwhere((photo == ImageColor.getrgb(COLOURS[0])).all(-1)).min(0)
    assert box_corner / photo.shape[:2] == pytest.approx([0.5, 0.5], abs=0.02)


@pytest.mark.parametrize(("name", "threshold"), [("dag", 0), ("dag", 1), ("kmnet", 0), ("question-only", 0)])
def test_ask_plots_answers_and_abstentions_and_spares_the_photo(tiny_model, few_drawn, tmp_path, name, threshold):
    dataset = PreparedDataset.open(few_drawn)
    photo = dataset.photo_root / next(dataset.rows("test"))["image"]
    ask = ["ask", photo, "What is it?", "--model", tiny_model(name), "--threshold", threshold, "--plot"]
    assert tiny.run(*ask, tmp_path / "new" / "plot.PNG") == 0
    assert Image.open(tmp_path / "new" / "plot.PNG").format == "PNG"
    assert tiny.run(*ask, photo) == 1


def test_a_wrong_ending_is_refused_at_once(capsys):
    with pytest.raises(SystemExit):
        tiny.run("evaluate", "--model", "none", "--data", "none", "--report", "questions.csv")
    assert "ends in .html" in capsys.readouterr().err
