"""The English of the templates. A template is a frame filled with a relation's predicate, or is written whole.

In every list, the fourth line of each five is for validation only and the fifth is for test only. Those lines use no
word that the training lines lack. `{a}` and `{b}` are a triplet's subject and object, as names or as descriptions.
"""

from dataclasses import dataclass, field
from typing import Literal

# What a piece of text does: ask for a part of a triplet, or describe one inside a longer question.
Role = Literal["subject", "object", "seen object", "subject phrase", "object phrase"]

# With the predicate "does usually have": {says} is "usually has", {aux} is "does" and {rest} is "usually have".
FRAMES: dict[Role, str] = {
    "subject": """
        {what} {says} {b}?
        Which {thing} in this image {says} {b}?
        {what} in the picture {says} {b}?
        In this photo, which {thing} {says} {b}?
        Tell me which {thing} in the picture {says} {b}.
        Which {thing} {says} {b}?
        Name the {thing} in this photo that {says} {b}.
        Can you tell me {what} {says} {b}?
        Which of the things shown here {says} {b}?
        What is the name of the {thing} here that {says} {b}?
        What is the {thing} that {says} {b}?
        In this scene, {what} {says} {b}?
        Which {thing} shown here {says} {b}?
        Can you name the {thing} that {says} {b}?
        Identify the {thing} in the scene which {says} {b}.
        Identify the {thing} which {says} {b} in the photo.
        Of the things that you can see, which {says} {b}?
        Something here {says} {b}. What is it?
    """,
    "object": """
        What {aux} {a} {rest}?
        Tell me what {a} {says}.
        What {aux} {a} {rest}?
        Can you name what {a} {says}?
        Can you tell me what {a} {says}?
        Do you know what {a} {says}?
        Name what {a} {says}.
    """,
    "seen object": """
        What {aux} {a} {rest} in this picture?
        Which {thing} in the image {aux} {a} {rest}?
        Name the {thing} shown here that {a} {says}.
        In this photo, which {thing} {aux} {a} {rest}?
        Tell me the name of the {thing} in the picture that {a} {says}.
        In this scene, what {aux} {a} {rest}?
        What is the {thing} in this photo that {a} {says}?
        Can you tell me what {a} {says} here?
        Which of the things in this image {aux} {a} {rest}?
        Identify the {thing} here which {a} {says}.
    """,
    "subject phrase": """
        the {thing} that {says} {b}
        the {thing} {reduced} {b}
        the {thing} which {says} {b}
        the {thing} here that {says} {b}
        the {thing} shown which {says} {b}
        the {thing} in the picture that {says} {b}
    """,
    "object phrase": """
        the {thing} that {a} {says}
        the {thing} {a} {says}
        the {thing} which {a} {says}
        the {thing} in this photo which {a} {says}
        the {thing} shown here that {a} {says}
        the {thing} in the picture that {a} {says}
    """,
}
# A description may come first, in a sentence of its own, which spares the reader a nested clause.
LEAD_INS = """
    Look at {it}.
    Find {it}.
    First look for {it}.
    First find {it}.
    Look for {it}.
    Consider {it}.
"""
SCENE_RELATION_QUESTIONS = """
    What is the relationship between {a} and {b}?
    How {is} {a} related to {b} in this picture?
    What is the relation of {a} to {b} in the image?
    In this photo, what is the relation between {a} and {b}?
    Describe how {a} {is} related to {b} here.
    Describe the relationship of {a} and {b} in this scene.
    How {does} {a} relate to {b} here?
    In the photo, what connects {a} to {b}?
    Can you tell me the relationship of {a} to {b} in the picture?
    What relation {does} {a} have to {b} in this image?
"""
FACT_RELATION_QUESTIONS = """
    In general, what is the relationship between {a} and {b}?
    How {is} {a} usually related to {b}?
    According to common knowledge, what is the relation of {a} to {b}?
    What is the relation between {a} and {b}, in general?
    According to common knowledge, how {is} {a} related to {b}?
    What {does} {a} generally have to do with {b}?
    How {does} {a} relate to {b} in general?
    What kind of fact connects {a} to {b}?
    Tell me what usually connects {a} and {b}.
    What relationship {does} {a} generally have with {b}?
"""


@dataclass(frozen=True)
class Wording:
    """How one relation is said. A predicate starts with "is", "can" or "does"; `{r}` is the relation's own words.

    `Wording("is {r}; can be seen {r}")` words "on" as "is on" and as "can be seen on".
    """

    predicates: str
    action_predicates: str = ""  # for an object that starts with a verb
    presumes_action: bool = False  # whether an object usually does
    whole: dict[Role, str] = field(default_factory=dict)  # templates beyond those that the frames give
    framed_object: bool = True  # whether the predicates read well with their object left out
    counted_object: bool = False  # whether the object takes "a" or "an"
    object_is_thing: bool = True  # if not, "orange" or "train" as the object is never the one in the photo


SCENE_STATE = Wording("is {r}; is {r}; is seen {r}; can be seen {r}; is shown {r}; is {r}; is {r}")
SCENE_ACTION = Wording("is {r}; does {verb}; is seen {r}; can be seen {r}; is shown {r}; is {r}; is {r}")
SCENE_VERB = Wording("does {verb}")
SCENE_OTHER = Wording('does have the relation "{r}" to')
FACT_STATE = Wording(
    "is usually {r}; is known to be {r}; is generally {r}; is typically {r}; is known to usually be {r}; is often {r}",
    counted_object=True,
)
FACT_VERB = Wording(
    "does usually {verb}; is known to {verb}; does generally {verb}; does typically {verb}; is known to often {verb}",
    counted_object=True,
)
FACT_OTHER = Wording('does generally have the relation "{r}" to; is known to have the relation "{r}" to')

# Relations that scene graphs spell in ways that no sentence would.
SCENE_STATES = {
    "attachto": "attached to",
    "infrontof": "in front of",
    "ontopof": "on top of",
    "parkbehind": "parked behind",
    "parknextto": "parked next to",
    "parkon": "parked on",
    "across": "across from",
    "talk": "talking with",
    "lookat": "looking at",
}
