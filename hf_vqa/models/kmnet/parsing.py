"""One layout from a question's words alone: the paper's QUERY setting."""

from operator import itemgetter

import numpy as np

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.layouts import Query
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.plans import UNLIKELY, LayoutParse, Plan, Task
from hf_vqa.models.kmnet.retrieval import Library
from hf_vqa.models.kmnet.wording import question_stems, relation_stems, share

UNNAMED = "?"


def best_layout(parse: LayoutParse, lexicon: Lexicon, library: Library) -> Query:
    """Shape, relations and spans are chosen together. A span that no scene or fact of that sort has is unlikely."""
    words = question_stems(parse.question)

    def is_linked(task: Task, end: str, text: str, relation: str) -> bool:
        if task.node.source == "I":
            return lexicon.is_scene_thing(entity_key(text))
        return library.has(text, 2 * (end == "b"), relation)

    def spelt_relation() -> str:
        found = (it.fact.relation for it in library.search(parse.question).relevant())
        return max(found, key=lambda it: share(relation_stems(it), words), default=UNNAMED)

    def settled(plan: Plan) -> tuple[float, Query]:
        total, query = plan.score, None
        for task in plan.tasks:
            parts, relation = {}, ""
            if "r" in task.node.kind:
                relation = lexicon.relations[task.node.source].names[int(np.argmax(task.relations))]
                total, parts["r"] = total + max(task.relations), relation or spelt_relation()
            for end, mention in task.mentions.items():
                spans = [
                    (score + 2 * UNLIKELY * (not is_linked(task, end, text, relation)), text)
                    for text, score in mention.spans.items()
                ]
                score, parts[end] = max(spans, default=(2 * UNLIKELY, UNNAMED))
                total += score
            query = task.node.query(parts, query)
        assert query is not None
        return total, query

    return max(map(settled, parse.plans), key=itemgetter(0))[1]
