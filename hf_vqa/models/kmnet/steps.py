"""Routes: ways through a plan, each of which keeps the triplets that gave its answer."""

from typing import NamedTuple

from hf_vqa.knowledge.facts import Fact
from hf_vqa.models.kmnet.grammar import Node
from hf_vqa.models.kmnet.plans import Plan, Task
from hf_vqa.models.kmnet.ranker import LOG_PROBABILITIES, Clues
from hf_vqa.models.kmnet.reader import READ_WELL, FactUse


class Step(NamedTuple):
    """One query with one of its results."""

    node: Node
    fact: Fact  # from the facts, or seen in the photo
    answer: str
    clues: Clues
    use: FactUse = FactUse.NOTHING  # of a fact
    sought: tuple[str, ...] = ()  # the things that the photo must show; the first gets the box
    box: list[float] | None = None
    missing: str | None = None  # one of those things, which failed the presence check
    is_read: bool = True  # whether the question's words bear it out, whatever the photo shows
    is_recalled: bool = False  # whether it is offered only because a table taught its subject and relation

    @property
    def likelihood(self) -> float:
        """Before any weighing. It only bounds the search."""
        return sum(self.clues.get(name, 0) for name in LOG_PROBABILITIES)

    @property
    def is_meant(self) -> bool:
        """Whether the question's words also bear out which end it looks for."""
        return self.is_read and self.clues.get("reading", 0) > READ_WELL

    @property
    def is_denial(self) -> bool:
        """Whether it answers "no" because the photo lacks its thing."""
        return self.use is FactUse.ANY and self.answer == "no"


class Route(NamedTuple):
    question: int
    plan: Plan
    steps: tuple[Step, ...] = ()
    likelihood: float = 0.0  # of its shape and its steps

    @property
    def task(self) -> Task:
        return self.plan.tasks[len(self.steps)]

    @property
    def tasks_left(self) -> int:
        return len(self.plan.tasks) - len(self.steps)

    def then(self, step: Step) -> "Route":
        return Route(self.question, self.plan, (*self.steps, step), self.likelihood + step.likelihood)

    def with_last(self, step: Step) -> "Route":
        earlier = self.likelihood - self.steps[-1].likelihood
        return Route(self.question, self.plan, self.steps[:-1], earlier).then(step)
