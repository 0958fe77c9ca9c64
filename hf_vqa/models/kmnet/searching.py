"""From questions and photos to routes: a model's parts, run in order, a few questions at a time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from hf_vqa.knowledge.layouts import parse_layout
from hf_vqa.knowledge.sentences import MOST_TOKENS
from hf_vqa.models.kmnet.dag_sight import DagSight, shared_dag
from hf_vqa.models.kmnet.estimator import Estimate
from hf_vqa.models.kmnet.plans import LayoutParse, estimated_parses, given_parse, open_parse
from hf_vqa.models.kmnet.reader import pieces_of
from hf_vqa.models.kmnet.region_sight import RegionSight
from hf_vqa.models.kmnet.routes import Candidates, Router
from hf_vqa.models.kmnet.seeing import Sight
from hf_vqa.models.processing import Row
from hf_vqa.text.stems import TOKEN, split
from hf_vqa.text.word_ids import UNKNOWN_ID
from hf_vqa.vision.regions import Regions

if TYPE_CHECKING:
    from hf_vqa.models.kmnet.modeling import KmNetModel

SEARCHED_AT_ONCE = 64  # questions, each of which holds a score for every fact


def search(
    model: "KmNetModel", ids: Tensor, regions: Regions, photo_index: np.ndarray, rows: Sequence[Row]
) -> list[Candidates]:
    """`ids` are the rows' words. A row that has a `layout` is searched by that layout."""
    questions = [row["question"] for row in rows]
    estimate = estimate_of(model, ids, questions)
    sight: Sight | None = None
    if model.config.dag:
        sight = DagSight(*shared_dag(model.config.dag, model.device), regions, photo_index, rows)
    elif estimate:
        photos, own_index = np.unique(photo_index, return_inverse=True)
        own = Regions(*(tensor[photos] for tensor in regions))
        parts = model.entry_attention, model.visual, own, own_index, estimate.summary
        sight = RegionSight(*parts, model.lexicon, model.config)
    parses = []
    for row, parse, of_words in zip(rows, parses_of(model, estimate, questions), ids.tolist(), strict=True):
        if row.get("layout"):
            parses.append(given_parse(parse.question, parse_layout(row["layout"]), model.lexicon))
        else:
            words = () if model.reader else zip(split(parse.question), of_words, strict=False)
            parses.append(parse._replace(strange=[word for word, it in words if it == UNKNOWN_ID]))
    return Router(model.library, model.reader, sight, model.lexicon).run(parses)


def estimate_of(model: "KmNetModel", ids: Tensor, questions: Sequence[str]) -> Estimate | None:
    if model.reader is None:
        return model.estimator(ids) if model.estimator else None
    tokens = model.reader.question_tokens(questions)
    return model.estimator(tokens[..., 0], model.reader.states(tokens))


def parses_of(model: "KmNetModel", estimate: Estimate | None, questions: Sequence[str]) -> list[LayoutParse]:
    if estimate is None:
        return [*map(open_parse, questions)]
    if model.reader is None:
        offsets = [[token.span() for token in TOKEN.finditer(question)] for question in questions]
    else:
        offsets = [[(0, 0), *pieces_of(model.reader.source, it, MOST_TOKENS).offsets] for it in questions]
    return estimated_parses(questions, offsets, estimate)
