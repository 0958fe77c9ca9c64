"""Telling a question that calls for knowledge from one that only asks what the photo shows.

The estimator cannot: it has only met questions that have layouts, so it gives one to "Is it raining?" too.
"""

import math
import re

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.models.kmnet.knowledge import CONVINCING, KnowledgeModule
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import Memory
from hf_vqa.models.kmnet.plans import LayoutParse, Task

_YES_NO_OR_COUNT = re.compile(
    r"\W*(?:is|are|was|were|does|did|do(?! you know)|has|have|can(?! you (?:tell|name))|could|would|will|should"
    r"|how many|what colou?r)\b"
)
_GENERAL = re.compile(
    r"""\b(?: can(?!\ (?:you\ |be\ )?(?:see|seen|tell|name)) | able | capable | used | use | useful | for\W*$
        | purpose | function | found | find | usually | typically | often | normally | generally | likely | known
        | category | belongs? | made\ (?:of|from|by) | part\ of | related | associated | than | property
        | likes?\ to | wants? | desires? | is\ an?\ (?:kind|type|sort)\ of
    )(?!\w)""",
    re.VERBOSE,
)
_PICKS_OUT = re.compile(r"\b(?:which|what) (?:\w+ ){0,3}(?:here|in (?:this|the) (?:image|photo|picture))\b ?\w")


def calls_for_knowledge(question: str, parse: LayoutParse, lexicon: Lexicon, memory: Memory) -> bool:
    text = " ".join(question.lower().split())
    if _YES_NO_OR_COUNT.match(text):
        return False
    module = KnowledgeModule(memory, lexicon, parse)
    is_general = bool(_GENERAL.search(text)) or parse.has_own_relation
    tasks = [task for plan in parse.plans[: 2 if is_general else 1] for task in plan.tasks if task.node.source == "K"]
    if is_general:
        return any(_has_facts(task, module) for task in tasks)
    # With no word that generalises, only "Which animal here has a long neck?" and its like ask for a fact.
    return bool(_PICKS_OUT.search(text)) and any(
        match.score > 2 * CONVINCING and not lexicon.is_scene_thing(entity_key(match.fact.object))
        for task in tasks
        if task.node.kind == "rb" and not task.node.fed
        for match in module.run(task, None, True)
    )


def _has_facts(task: Task, module: KnowledgeModule) -> bool:
    """Where the photo supplies the entity, it is enough that some fact has a likely relation."""
    if not task.node.fed and module.run(task, None, True):
        return True
    if not task.node.fed and all(mention.unnamed < math.log(0.2) for mention in task.mentions.values()):
        return False
    likely = [relation for relation, score in task.relations.items() if score > CONVINCING]
    layers = module.memory.layers
    return task.node.kind == "ab" or any(layer.base.link_relation(relation) for layer in layers for relation in likely)
