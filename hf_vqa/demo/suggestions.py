"""Things to ask: examples on the public-domain photos that scikit-image carries, and follow-up questions."""

from collections.abc import Callable
from importlib.resources import files

from hf_vqa.models.base import Answer
from hf_vqa.report.evidence import certainty

FOLLOW_UPS = 3
_EXAMPLES = [  # photo, question, whether it needs facts
    ("chelsea.png", "What animal is this?", False),
    ("coffee.png", "What color is the cup?", False),
    ("rocket.jpg", "What color is the sky?", False),
    ("astronaut.png", "What is the woman wearing?", False),
    ("coffee.png", "Which object is used for drinking?", True),
    ("chelsea.png", "Which animal here can purr?", True),
]
_ABOUT_THE_PHOTO = ["What is in the picture?", "Where is this?", "Is there a person?", "What color is it?"]
_ABOUT_A_THING = ["What is the {} used for?", "Where can the {} be found?", "What can the {} do?"]


def examples(can_see: bool, has_facts: bool) -> list[list[str]]:
    return [
        [str(files("skimage") / "data" / photo), question]
        for photo, question, needs_facts in _EXAMPLES
        if (has_facts if needs_facts else can_see)
    ]


def follow_ups(question: str, best: Answer, ask: Callable[[list[str]], list[Answer]]) -> list[str]:
    """Up to three that the model is sure of on this photo. `ask` gives its best answer to each of some questions."""
    things = [fact[0] for fact in best.get("facts", ())]
    candidates = [template.format(things[0]) for template in _ABOUT_A_THING] if things else _ABOUT_THE_PHOTO
    candidates = [text for text in candidates if text.lower() != question.strip().lower()]
    answered = zip(candidates, ask(candidates), strict=True)
    return [text for text, answer in answered if certainty(answer) == "sure"][:FOLLOW_UPS]
