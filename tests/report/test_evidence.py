import numpy as np
import pytest
from PIL import Image, ImageColor

from hf_vqa.report.evidence import CERTAINTY_COLOURS, answer_marks, certainty, templates
from hf_vqa.report.plot import plot_answer

LEFT, RIGHT = [10, 10, 40, 60], [50, 20, 90, 80]
SURE = {"answer": "red", "score": 0.9, "box": RIGHT, "boxes": [RIGHT]}
DECLINED = {"answer": None, "score": 0.9, "box": None, "boxes": [], "best_guess": "<red>", "note": "No <cup> is seen."}
ANSWERS = [
    ("sure", SURE),
    ("doubtful", SURE | {"score": 0.03}),
    ("doubtful", SURE | {"note": "No cup is seen."}),
    ("declined", DECLINED),
]


@pytest.mark.parametrize(
    ("answer", "labels"),
    [
        (SURE | {"answer": "2", "boxes": [RIGHT, LEFT]}, [("1", 0.1), ("2", 0.5)]),
        (SURE | {"boxes": [RIGHT, LEFT]}, [("", 0.1), ("red", 0.5)]),
        ({"answer": "2", "score": 0.1, "box": LEFT}, [("2?", 0.1)]),
        (SURE | {"answer": "0", "box": None, "boxes": []}, []),
        (DECLINED, []),
    ],
)
def test_every_instance_is_marked_and_nothing_else(answer, labels):
    assert [(mark.label, mark.left) for mark in answer_marks(answer, (100, 100))] == labels


def test_a_label_does_not_cover_a_small_box():
    boxes = [RIGHT, [40, 40, 45, 50], [40, 0, 45, 10], [40, 90, 45, 100]]
    marks = [answer_marks(SURE | {"box": box, "boxes": [box]}, (100, 100))[0] for box in boxes]
    assert [mark.label_place(0) for mark in marks] == ["high", "above", "below", "above"]
    assert [mark.label_place(1) for mark in marks] == ["low", "below", "below", "above"]


@pytest.mark.parametrize(("level", "answer"), ANSWERS)
def test_the_panel_and_the_plot_show_how_far_to_trust_an_answer(tmp_path, level, answer):
    assert certainty(answer) == level
    panel = templates.get_template("evidence.html").module.answer_panel
    page = str(panel("What?", [answer], "m", "", answer_marks(answer, (100, 100))))
    assert f"vqa-{level}" in page and ("dashed" in page) == (level == "doubtful")
    assert ("No &lt;cup&gt; is seen." in page and "&lt;red&gt;" in page) == (level == "declined")
    plot_answer(tmp_path / "plot.png", Image.new("RGB", (100, 100), "lime"), "What?", [answer])
    pixels = np.asarray(Image.open(tmp_path / "plot.png").convert("RGB"))
    used = [name for name, colour in CERTAINTY_COLOURS.items() if (pixels == ImageColor.getrgb(colour)).all(-1).any()]
    assert used == [level]
