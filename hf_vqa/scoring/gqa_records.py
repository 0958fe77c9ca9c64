"""The fields of GQA's files that scoring reads. All but the answer may be absent; other fields are skipped."""

from typing import Annotated

from msgspec import Meta, Struct, field


class QuestionTypes(Struct, frozen=True, gc=False):
    structural: str | None = None
    semantic: str | None = None
    detailed: str = ""


class Groups(Struct, frozen=True, gc=False):
    global_group: str | None = field(default=None, name="global")


class SemanticStep(Struct, gc=False):
    operation: str
    argument: str


class Mentions(Struct, rename="camel", gc=False):
    """The scene-graph object that each word position refers to."""

    question: dict[str, str] = {}
    full_answer: dict[str, str] = {}


class BriefQuestion(Struct, rename="camel", gc=False):
    """All that is needed of an unbalanced question, of which the *all* files hold millions."""

    answer: str | None = None
    is_balanced: bool = True


class GqaQuestion(BriefQuestion, rename="camel", gc=False):
    question: str | None = None
    image_id: str | int | None = None
    types: QuestionTypes = QuestionTypes()
    groups: Groups = Groups()
    entailed: tuple[str, ...] = ()
    semantic: tuple[SemanticStep, ...] | None = None
    annotations: Mentions | None = None


class Choices(Struct, gc=False):
    valid: list[str]
    plausible: list[str]


class GqaObject(Struct, gc=False):
    x: float
    y: float
    w: float
    h: float


class GqaSceneGraph(Struct, gc=False):
    width: Annotated[float, Meta(gt=0)]
    height: Annotated[float, Meta(gt=0)]
    objects: dict[str, GqaObject]


class Attention(Struct, rename="camel", gc=False):
    question_id: str
    attention: list[list[float]]
