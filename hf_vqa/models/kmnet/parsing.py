"""One layout from a question's words alone, for the QUERY setting and for questions that get no answer."""

from operator import itemgetter

from hf_vqa.knowledge.entries import entity_key
from hf_vqa.knowledge.layouts import Query
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import Memory
from hf_vqa.models.kmnet.plans import MARGIN, LayoutParse, Plan, Task

_UNNAMED = "?"


def best_layout(parse: LayoutParse, lexicon: Lexicon, memory: Memory) -> Query:
    """Prefers spans that name a thing of the scenes, or an entity that has the right sort of fact."""

    def is_linked(task: Task, text: str, relation: str) -> bool:
        if task.node.source == "I":
            return lexicon.is_scene_thing(entity_key(text))
        if task.node.kind == "ab":
            return any(layer.base.link(text) for layer in memory.layers)
        return any(relation in layer.base.edges(task.node.kind, entity_key(text)) for layer in memory.layers)

    def settled(plan: Plan) -> tuple[float, Query]:
        total, queries = plan.score, list[Query]()
        for task in plan.tasks:
            parts, relation = {}, ""
            if "r" in task.node.kind:
                relation, score = next(iter(task.relations.items()), ("", -MARGIN))
                total, parts["r"] = total + score, _relation_name(task, relation, lexicon, memory)
            for end, mention in task.mentions.items():
                spans = [
                    (score - MARGIN * (not is_linked(task, x, relation)), x) for x, score in mention.spans.items()
                ]
                score, parts[end] = max([*spans, (mention.unnamed - MARGIN, _UNNAMED)])
                total += score
            queries.append(task.node.query(parts, queries[-1] if queries else None))
        return total, queries[-1]

    return max(map(settled, parse.plans), key=itemgetter(0))[1]


def _relation_name(task: Task, key: str, lexicon: Lexicon, memory: Memory) -> str:
    listed = lexicon.relations[task.node.source]
    names = [listed.names[listed.ids.get(key, 0)], *(layer.base.link_relation(key) for layer in memory.layers), key]
    return next(filter(None, names), _UNNAMED)
