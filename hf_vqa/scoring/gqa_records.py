"""The fields of GQA's files that scoring reads. All but the answer may be absent; other fields are skipped."""

from typing import Annotated

from msgspec import Meta, Struct, field


class QuestionTypes(Struct, frozen=True, gc=False):
    """A question's `types`, such as `query`, `attr` and `directOf`."""

    structural: str | None = None
    semantic: str | None = None
    detailed: str = ""


class Groups(Struct, frozen=True, gc=False):
    """A question's `groups`. The distribution metric compares answers within a global one, such as `color`."""

    global_group: str | None = field(default=None, name="global")


class SemanticStep(Struct, gc=False):
    """One step of a question's program, such as `SemanticStep("select", "cup")`."""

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
    """A balanced question of GQA (Hudson and Manning 2019). The least is `GqaQuestion(answer="cup")`."""

    question: str | None = None
    image_id: str | int | None = None
    types: QuestionTypes = QuestionTypes()
    groups: Groups = Groups()
    entailed: tuple[str, ...] = ()
    semantic: tuple[SemanticStep, ...] | None = None
    annotations: Mentions | None = None


class Choices(Struct, gc=False):
    """The answers that count as valid, and as plausible, for one question."""

    valid: list[str]
    plausible: list[str]


class GqaObject(Struct, gc=False):
    """An object's box in pixels, from its top left corner."""

    x: float
    y: float
    w: float
    h: float


class GqaSceneGraph(Struct, gc=False):
    """A photo's size and its objects by id: `GqaSceneGraph(200, 100, {"7": GqaObject(100, 0, 100, 100)})`."""

    width: Annotated[float, Meta(gt=0)]
    height: Annotated[float, Meta(gt=0)]
    objects: dict[str, GqaObject]


class Attention(Struct, rename="camel", gc=False):
    """Where a model looked for one question: a square map, or rows of x0, y0, x1, y1 and weight."""

    question_id: str
    attention: list[list[float]]
