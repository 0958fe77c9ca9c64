"""Learning from answers alone: a correction to the routes' scores, and the paper's output module."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.models.kmnet.encoder import WordEncoder
from hf_vqa.models.kmnet.knowledge import CLOSED_ANSWERS
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.ranker import CLUES, LOWEST
from hf_vqa.models.kmnet.reader import FactUse
from hf_vqa.models.kmnet.routes import NEEDS_FACTS, Candidates
from hf_vqa.models.kmnet.steps import Route
from hf_vqa.models.kmnet.visual import fuse
from hf_vqa.models.layers.photos import IMPOSSIBLE, SharedDropout, Standardising
from hf_vqa.models.layers.questions import INPUT_LENGTH
from hf_vqa.models.layers.zero import ZeroEmbedding
from hf_vqa.text.normalisation import lenient_answer
from hf_vqa.vision.regions import Regions

RECALLED = 1 + 4 * 2 * len(FactUse)  # the last of the layouts' numbers; 0 is padding
UNTAUGHT = LOWEST / 2  # the first log-odds of a plain answer or a recalled fact
ROUTE_NUMBERS = 4
GLIMPSES = 2
OF_THE_OBJECT = [*map(CLUES.index, ("reading", "meaning", "echoed"))]
MISSING_FACT_WEIGHT = 0.25


def route_numbers(route: Route, lexicon: Lexicon) -> list[int]:
    """Its layout, its last relation, the taught thing that it looks for, and whether that must be absent."""
    first, last = route.steps[0], route.steps[-1]
    start = 3 if len(route.steps) > 1 else 2 if first.clues.get("deictic") else int(bool(first.sought))
    things = (lexicon.taught_things.ids.get(entity_key(name), 0) for step in route.steps for name in step.sought)
    relation = lexicon.taught_relations.ids.get(relation_key(last.fact.relation), 0)
    layout = RECALLED if last.is_recalled else 1 + (start * 2 + last.is_denial) * len(FactUse) + last.use
    return [layout, relation, next(things, 0), last.is_denial]


def reaching(found: Candidates, answer: str) -> list[bool]:
    """A route that the question's words do not bear out gets no credit, or chance would choose the cited facts.

    Some fact says "yes" or "no" to almost anything, so those count only for a question that calls for a fact.
    """
    wanted = lenient_answer(answer)
    return [
        lenient_answer(route.steps[-1].answer) == wanted
        and all(step.is_read for step in route.steps)
        and (route.steps[-1].use not in CLOSED_ANSWERS or found.needs_facts >= NEEDS_FACTS)
        for route in found.routes
    ]


def steady_clues(found: Candidates, numbers: Sequence[Sequence[int]]) -> np.ndarray:
    """A taught fact about the thing in the photo loses the clues that an edit of its object would sway."""
    clues = found.clues.copy()
    for of_route, route, (_, relation, thing, _) in zip(clues, found.routes, numbers, strict=False):
        last = route.steps[-1]
        if relation and thing and last.use is FactUse.OBJECT and last.is_read and last.clues.get("deictic"):
            of_route[OF_THE_OBJECT] = 0
    return clues


def route_columns(found: Sequence[Candidates], lexicon: Lexicon) -> dict[str, list[np.ndarray]]:
    """Each question's routes, flattened, and one of padding so that there is never none."""
    numbers = [[route_numbers(route, lexicon) for route in it.routes] + [[0] * ROUTE_NUMBERS] for it in found]
    return {
        "route_numbers": [np.ravel(of_question) for of_question in numbers],
        "route_clues": [np.pad(clues, ((0, 1), (0, 0))).ravel() for clues in map(steady_clues, found, numbers)],
    }


class AnswerLearner(nn.Module):
    """Learns which layout and relation a question means, and which taught thing a photo shows. It starts at zero.

    It never sees a fact's object, so an answer follows an edit. Its plain answers serve questions that need no fact.

    Example:
        scores = learner(regions, photo_index, input_ids, route_numbers, route_clues, route_scores)
    """

    def __init__(self, config: KmNetConfig, lexicon: Lexicon) -> None:
        super().__init__()
        width = config.taught_size
        self.encoder = WordEncoder(config, width, layers=1)
        self.centring = Standardising(config.feature_size)
        self.feature_dropout = SharedDropout(config.feature_dropout)
        self.regions, self.boxes = nn.Linear(config.feature_size, width), nn.Linear(4, width)
        self.attention, self.question = nn.Linear(width, GLIMPSES * width), nn.Linear(width, width)
        self.glimpses = nn.Parameter(torch.ones(GLIMPSES, width))  # the entries of eq. 1
        self.fusion = nn.Sequential(nn.Linear((2 * GLIMPSES + 1) * width, width), nn.LayerNorm(width))
        self.layouts, self.weights = ZeroEmbedding(RECALLED + 1, width), ZeroEmbedding(RECALLED + 1, 1 + len(CLUES))
        self.relations = ZeroEmbedding(len(lexicon.taught_relations), width)
        self.things, self.presence = (ZeroEmbedding(len(lexicon.taught_things), width) for _ in range(2))
        self.answers = ZeroEmbedding(len(lexicon.plain_answers), width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, regions: Regions, photo_index: Tensor, input_ids: Tensor, numbers: Tensor, clues: Tensor, scores: Tensor
    ) -> Tensor:
        """Takes (questions, routes, ...) `route_numbers`, clues and the ranker's scores.

        Returns (questions, routes + plain answers) log-odds against "no answer".
        """
        features, hidden = self.centring(regions.region_features, INPUT_LENGTH), ~regions.region_mask[..., None]
        keys = self.regions(self.feature_dropout(features)) + self.boxes(regions.region_boxes.to(features) * 4 - 2)
        keys = self.dropout(functional.gelu(keys))  # (photos, regions, hidden)
        words = self.encoder(input_ids).masked_fill((input_ids == 0)[..., None], IMPOSSIBLE).amax(1)
        words = functional.layer_norm(words, words.shape[1:])
        looks = keys[photo_index] @ self.attention(words).unflatten(1, (GLIMPSES, -1)).mT * keys.shape[-1] ** -0.5
        attended = looks.masked_fill(hidden[photo_index], IMPOSSIBLE).softmax(1).mT @ keys[photo_index]
        fused = fuse(self.glimpses, 1 + self.question(words)[:, None], 1 + attended)
        state = self.fusion(self.dropout(torch.cat([fused.flatten(1), attended.flatten(1), words], 1)))
        state = self.dropout(functional.gelu(state))

        layouts, relations, things, is_denial = numbers.unbind(-1)
        shown = (keys @ self.presence.weight.T).masked_fill(hidden, IMPOSSIBLE).amax(1)[photo_index]
        seen = (shown + state @ self.things.weight.T).gather(1, things) * (things > 0) * (1 - 2 * is_denial)
        worded = (words @ self.layouts.weight.T).gather(1, layouts)
        worded = worded + (words @ self.relations.weight.T).gather(1, relations) * (relations > 0)
        weighed = (self.weights(layouts) * torch.cat([scores[..., None], clues], -1).to(words)).sum(-1)
        ranked = (scores + weighed).masked_fill(layouts == RECALLED, UNTAUGHT)  # those have no clues
        routes = (ranked + seen + worded).masked_fill(layouts == 0, IMPOSSIBLE)
        return torch.cat([routes, state @ self.answers.weight[1:].T + UNTAUGHT], 1).float()


def gated(taught: np.ndarray, untaught: np.ndarray, share: float) -> np.ndarray:
    """Mixes two sets of log-odds against "no answer", as probabilities. Only the routes have `untaught` ones."""
    untaught = np.pad(untaught, (0, len(taught) - len(untaught)), constant_values=-np.inf)
    with np.errstate(divide="ignore"):
        weights = np.log([share, 1 - share]) - [np.logaddexp.reduce([0.0, *it]) for it in (taught, untaught)]
    return np.logaddexp(weights[0] + taught, weights[1] + untaught) - np.logaddexp(*weights)


def final_answer_loss(scores: Tensor, reaches: Tensor, plain_answers: Tensor) -> Tensor:
    """The paper's loss on the final answer: minus the log of the summed probability of the routes that reach it.

    `reaches` is (questions, routes). `plain_answers` is (questions,), and counts only where no route does. Each
    question is also asked with those routes taken away, as if its fact were missing, and should then get no answer.
    """
    has_route = reaches.any(1, keepdim=True)
    plain = functional.one_hot(plain_answers, 1 + scores.shape[1] - reaches.shape[1]).bool() & ~has_route
    is_right = torch.cat([reaches, plain[:, 1:], plain[:, :1]], 1)
    scores = functional.pad(scores, (0, 1))  # "no answer"
    loss = scores.logsumexp(1) - scores.masked_fill(~is_right, IMPOSSIBLE).logsumexp(1)
    without_fact = scores.masked_fill(is_right, IMPOSSIBLE).logsumexp(1) * has_route[:, 0]
    return (loss + MISSING_FACT_WEIGHT * without_fact).mean()
