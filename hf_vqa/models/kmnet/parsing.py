"""One layout from a question's words alone: the paper's QUERY setting."""

import numpy as np

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.layouts import Query
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.plans import LayoutParse, Task
from hf_vqa.models.kmnet.retrieval import Library
from hf_vqa.models.kmnet.wording import question_stems, relation_stems, share

UNNAMED = "?"


def best_layout(parse: LayoutParse, lexicon: Lexicon, library: Library) -> Query:
    """Of the likeliest shape. It prefers spans that name a thing of the scenes, or an entity of the facts."""
    query, words = None, question_stems(parse.question)

    def facts_of(task: Task, text: str, end: str) -> list:
        return library.with_entity(text, 2 * (end == "b"), 1) if task.node.source == "K" else []

    for task in max(parse.plans, key=lambda plan: plan.score).tasks:
        parts = {}
        for end, mention in task.mentions.items():
            linked = (it for it in mention.spans if facts_of(task, it, end) or lexicon.is_scene_thing(entity_key(it)))
            parts[end] = next(linked, next(iter(mention.spans), UNNAMED))
        parts["r"] = lexicon.relations[task.node.source].names[int(np.argmax(task.relations))]
        if not parts["r"]:  # the question spells it out
            found = (it.fact.relation for it in library.search(parse.question).relevant())
            parts["r"] = max(found, key=lambda it: share(relation_stems(it), words), default=UNNAMED)
        query = task.node.query(parts, query)
    assert query is not None
    return query
