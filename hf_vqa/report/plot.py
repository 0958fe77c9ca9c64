"""A picture of the evidence for one answer."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from hf_vqa.files.outputs import OutputFile
from hf_vqa.models.base import Answer
from hf_vqa.report.charts import GREY, chart_style, clipped
from hf_vqa.report.evidence import CERTAINTY_COLOURS, COLOURS, Mark, answer_marks, caveat, certainty, reduced_photo
from hf_vqa.vision.photos import Photo

# Lengths are in points.
PHOTO_SIDE, TEXT_WIDTH, MARGIN = 320, 300, 14
SHOWN_ANSWERS = 8


class TextLine(NamedTuple):
    text: str = ""
    size: float = 6
    colour: str = "#111827"
    weight: str = "normal"
    score: float | None = None  # drawn as a bar


@chart_style()
def plot_answer(
    path: str | Path, photo: Photo, question: str, answers: list[Answer], *, overwrite: bool = False
) -> None:
    """`answers` is the pipeline's list. The ending of `path` chooses the format."""
    picture, size = reduced_photo(photo, 1000)
    width, height = (PHOTO_SIDE * side / max(size) for side in size)
    lines = [part for paragraph in _paragraphs(question, answers) for part in _wrapped(paragraph)]
    page_width = width + TEXT_WIDTH + 3 * MARGIN
    page_height = max(height, sum(map(_height, lines))) + 2 * MARGIN
    figure = Figure((page_width / 72, page_height / 72))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(picture, extent=(0, width, height, 0))
    axes.set(xlim=(-MARGIN, page_width - MARGIN), ylim=(page_height - MARGIN, -MARGIN))
    axes.set_axis_off()
    for number, mark in enumerate(answer_marks(answers[0], size)):
        _draw_mark(axes, mark, width, height, mark.label_place(number))
    top = 0.0
    for line in lines:
        _draw_line(axes, line, width + MARGIN, top + _height(line) / 2)
        top += _height(line)
    with OutputFile(Path(path), "plot", overwrite).writing() as partial:
        figure.savefig(partial, format=Path(path).suffix[1:].lower(), dpi=110)


def _paragraphs(question: str, answers: list[Answer]) -> Iterator[TextLine]:
    best = answers[0]
    yield TextLine(question, 13)
    colour = CERTAINTY_COLOURS[level := certainty(best)]
    if level == "sure":
        yield TextLine(best["answer"], 20, colour, "bold")
    else:
        yield TextLine(f"Doubtful: {best['answer']}" if level == "doubtful" else "No answer", 14, colour)
        yield TextLine(caveat(best), 10, colour)
    if level == "declined" and best.get("best_guess"):
        yield TextLine(f"Best guess: {best['best_guess']}", 10, colour)
    if best.get("group"):
        yield TextLine(f"Concept group: {best['group']}", 10, GREY)
    yield TextLine()
    for answer in answers[:SHOWN_ANSWERS]:
        if answer["answer"]:
            yield TextLine(answer["answer"], 11, score=answer["score"])
    for number, step in enumerate(best.get("steps", ())):
        yield TextLine()
        yield TextLine(f"Step {number + 1}: {step['answer']}", 11, COLOURS[number % len(COLOURS)], "bold")
        yield TextLine(step["sentence"], 10)
        yield TextLine(step["query"], 9, GREY)


def _wrapped(line: TextLine) -> list[TextLine]:
    characters = int(TEXT_WIDTH / (line.size * (0.7 if line.weight == "bold" else 0.58)))
    texts = wrap(clipped(line.text, 6 * characters if line.score is None else characters - 8), characters)
    return [line._replace(text=text) for text in texts or [""]]


def _height(line: TextLine) -> float:
    return line.size * (1.5 if line.score is None else 2)


def _draw_line(axes: Axes, line: TextLine, left: float, middle: float) -> None:
    if line.score is not None:
        for share, colour in [(1, "#f3f4f6"), (line.score, "#bfdbfe")]:
            axes.add_patch(Rectangle((left, middle - 9.5), share * TEXT_WIDTH, 18, facecolor=colour))
        axes.text(left + TEXT_WIDTH - 5, middle, f"{line.score:.0%}", size=line.size, ha="right", va="center")
        left += 5
    axes.text(left, middle, line.text, size=line.size, color=line.colour, weight=line.weight, va="center")


def _draw_mark(axes: Axes, mark: Mark, width: float, height: float, label_place: str) -> None:
    left, top, halo = mark.left * width, mark.top * height, [withStroke(linewidth=4, foreground="white")]
    outline = Rectangle((left, top), mark.width * width, mark.height * height, fill=False, path_effects=halo)
    outline.set(edgecolor=mark.colour, linewidth=2, linestyle="--" if mark.is_dashed else "-")
    axes.add_patch(outline)
    if not mark.label:
        return
    edge = top if label_place in ("high", "above") else top + mark.height * height
    hangs, is_right = label_place in ("high", "below"), mark.left > 0.6
    axes.text(
        left + mark.width * width - 3 if is_right else left + 3,
        edge + 3 if hangs else edge - 3,
        clipped(mark.label, 16),
        color="white",
        size=10,
        ha="right" if is_right else "left",
        va="top" if hangs else "bottom",
        bbox={"facecolor": mark.colour, "linewidth": 0, "pad": 2.5},
    )
