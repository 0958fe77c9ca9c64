"""Things to ask: examples on the public-domain photos that scikit-image carries, and follow-up questions."""

from collections.abc import Callable
from importlib.resources import files

from hf_vqa.models.base import Answer
from hf_vqa.report.evidence import certainty

FOLLOW_UPS = 3
_EXAMPLES = [  # photo, question, whether it needs facts
    ("coffee.png", "What utensil is on the saucer?", False),
    ("chelsea.png", "How many eyes does the cat have?", False),
    ("astronaut.png", "What color is her suit?", False),
    ("rocket.jpg", "What color is the dog?", False),  # which it declines
    ("coffee.png", "Which object here is used for drinking?", True),
    ("chelsea.png", "Which animal here can purr?", True),
]
_ABOUT_THE_PHOTO = [
    "What is in the picture?",
    "Is there a person?",
    "What is the main color?",
    "Is this indoors or outdoors?",
]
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
    candidates = [template.format(things[0]) for template in _ABOUT_A_THING] if things else []
    candidates = [text for text in candidates + _ABOUT_THE_PHOTO if text.lower() != question.strip().lower()]
    answered = zip(candidates, ask(candidates), strict=True)
    return [text for text, answer in answered if certainty(answer) == "sure"][:FOLLOW_UPS]
