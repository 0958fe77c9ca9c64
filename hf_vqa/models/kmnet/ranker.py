"""Scoring a route against "no answer", from the clues that its steps gathered."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import initialization

FIRST_WEIGHTS = Path(__file__).with_name("first_ranker.safetensors")
HIDDEN = 24
LOWEST = -12.0  # clues are kept within this of zero, so that none can overrule all the others
LOG_PROBABILITIES = (
    "shape",  # the estimator's, of the layout's shape
    "entity",  # the estimator's, of the spans that name the entities
    "relation",  # the estimator's, of the relations
    "reading",  # the reader's, of what each fact does for the question
    "visual",  # of the answers to queries on the photo
    "presence",  # that the photo shows what it must
    "meant",  # that a thing which the question does not name is the one meant
)
CLUES = (
    *LOG_PROBABILITIES,
    "likeness",  # the log-odds of presence by DAG's detector, or by the names' text anchors alone
    "meaning",  # the cosine of the question and the fact, by the sentence encoder
    "unnamed",  # shares of text: of the entities that the question starts from, which it lacks
    "uncovered",  # of its mentions, which the entities lack
    "spelt",  # of the relation, which it has
    "echoed",  # of the answer, which it has
    "strange",  # how many of its words are new to the model and not in the route
    "unlisted",  # counts of steps: whose relation the estimator has no class for
    "added",  # whose fact is the user's
    "novel",  # whose thing no training scene has
    "deictic",  # whose entity the photo supplies
    "on the photo",
    "on the facts",
    "seen subject",  # by the last step
    "seen object",
    "asks subject",
    "asks relation",
    "confirms",
    "denies",
    "guessed",  # how strongly DAG gives the seen answer when it is asked the question itself
    "beside own",  # how many of its facts came with the model, when the user has given others
)
_PLACES = {name: at for at, name in enumerate(CLUES)}
Clues = Mapping[str, float]


def clue_vector(of_steps: Iterable[Clues]) -> np.ndarray:
    """(clues,): their sums over a route's steps."""
    sums = [0.0] * len(CLUES)
    for clues in of_steps:
        for name, value in clues.items():
            sums[_PLACES[name]] += value
    return np.array(sums, np.float32).clip(LOWEST, -LOWEST)


class RouteRanker(nn.Module):
    """Gives a route's log-odds against "no answer". A model with no reader starts from weights in the package.

    Example:
        log_odds = RouteRanker()(torch.from_numpy(clue_vector([{"shape": -0.1}, {"presence": -2.0}])))
    """

    def __init__(self) -> None:
        super().__init__()
        self.direct = nn.Parameter(torch.empty(len(CLUES)))
        self.hidden = nn.Parameter(torch.empty(HIDDEN, len(CLUES)))
        self.biases = nn.Parameter(torch.empty(HIDDEN + 1))
        self.output = nn.Parameter(torch.empty(HIDDEN))

    def reset_parameters(self) -> None:
        for name, weights in _first_weights().items():
            initialization.copy_(self.get_parameter(name), weights)

    def forward(self, clues: Tensor) -> Tensor:
        """(..., clues) to (...)."""
        clues = clues.to(self.direct)
        return clues @ self.direct + (clues @ self.hidden.T + self.biases[1:]).tanh() @ self.output + self.biases[0]


@cache
def _first_weights() -> dict[str, Tensor]:
    return load_file(FIRST_WEIGHTS)
