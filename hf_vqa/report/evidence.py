"""An answer's evidence, laid out in the same way for the report, the plot and the demo."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from hf_vqa.choosing import EVEN_ODDS
from hf_vqa.models.base import Answer
from hf_vqa.vision.photos import Photo, load_photo

COLOURS = ("#1d4ed8", "#c2410c", "#047857", "#7e22ce")  # white text is legible on each
CERTAINTY_COLOURS = {"sure": COLOURS[0], "doubtful": "#b45309", "declined": "#4b5563"}
SMALL_BOX = 0.2  # of the photo's side

# Escaping is always on: questions, answers and facts are anyone's text.
templates = Environment(
    loader=PackageLoader("hf_vqa.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def certainty(answer: Answer) -> str:
    """One of `CERTAINTY_COLOURS`. An answer is doubtful if it is more likely wrong than right, or was forced."""
    if answer["answer"] is None:
        return "declined"
    return "doubtful" if answer["score"] < EVEN_ODDS or answer.get("note") else "sure"


def caveat(answer: Answer) -> str:
    """Why the answer should not be taken on trust, or "" for a sure one."""
    if answer.get("note") or certainty(answer) == "sure":
        return answer.get("note") or ""
    if answer["answer"] is None:
        return "The best guess is below the threshold."
    return f"The model is only {answer['score']:.0%} sure."


templates.globals |= {"colours": COLOURS, "certainty": certainty, "caveat": caveat}


class Mark(NamedTuple):
    """A labelled box, in fractions of the photo's width and height."""

    label: str
    colour: str
    left: float
    top: float
    width: float
    height: float
    is_dashed: bool = False

    def label_place(self, number: int) -> str:
        """Marks take turns at the top and the bottom, since they often share a corner. A small one is not covered."""
        is_low = number % 2 == 1
        if min(self.width, self.height) >= SMALL_BOX:
            return "low" if is_low else "high"
        has_room_above, has_room_below = self.top > SMALL_BOX / 2, self.top + self.height < 1 - SMALL_BOX / 2
        if has_room_below and (is_low or not has_room_above):
            return "below"
        return "above" if has_room_above else "high"

    @classmethod
    def around(cls, box: Sequence[float], label: str, colour: str, size: tuple[int, int] = (1, 1)) -> "Mark":
        left, top, right, bottom = (edge / side for edge, side in zip(box, size * 2, strict=True))
        return cls(label, colour, left, top, right - left, bottom - top)


def answer_marks(answer: Answer, size: tuple[int, int] = (1, 1)) -> list[Mark]:
    """The box of each reasoning step, or else the answer's own. `size` is the photo's, in the boxes' unit."""
    steps = answer.get("steps")
    if not steps:
        return _instance_marks(answer, size)
    numbers: dict[tuple[float, ...], list[int]] = {}  # steps often share a box
    for number, step in enumerate(steps, 1):
        if step["box"]:
            numbers.setdefault(tuple(step["box"]), []).append(number)
    marks = [
        Mark.around(box, ", ".join(map(str, shared)), COLOURS[(shared[0] - 1) % len(COLOURS)], size)
        for box, shared in numbers.items()
    ]
    return sorted(marks, key=lambda mark: -mark.width * mark.height)  # a small box is drawn over a large one


def _instance_marks(answer: Answer, size: tuple[int, int]) -> list[Mark]:
    """A count's instances are numbered. Otherwise the main box bears the answer, and is drawn last."""
    text, main, boxes = answer["answer"] or answer.get("best_guess", ""), answer.get("box"), answer.get("boxes") or []
    level = certainty(answer)
    if text == str(len(boxes)):
        labelled = [(box, str(number)) for number, box in enumerate(sorted(boxes), 1)]
    else:
        labelled = [(box, "") for box in boxes if box != main]
        labelled += [(main, text if level == "sure" else f"{text}?")] if main else []
    marks = (Mark.around(box, label, CERTAINTY_COLOURS[level], size) for box, label in labelled)
    return [mark._replace(is_dashed=level != "sure") for mark in marks]


def reduced_photo(photo: Photo, side: int) -> tuple[Image.Image, tuple[int, int]]:
    """The upright photo, no longer than `side`, and its full size."""
    picture, size = load_photo(photo, at_least=side)
    picture.thumbnail((side, side))
    picture.info.clear()  # a page may be passed on, and a photo's comments are not part of it
    return picture, size


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def picture_uri(picture: Image.Image) -> str:
    picture.save(buffer := BytesIO(), "JPEG", quality=82)
    return data_uri(buffer.getvalue(), "image/jpeg")
