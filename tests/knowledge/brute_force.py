"""A search with no index and no keys, against which the executor and the generator are checked."""

from hypothesis import strategies as st

from hf_vqa.knowledge.scene_graphs import Relation, SceneGraph, SceneObject

THINGS = ["cup", "desk", "man", "dog", "lamp", "red box"]
ENTITIES = [*THINGS, "kitchen", "wood", "pet"]
SCENE_RELATIONS = ["on", "near", "hold"]
FACT_RELATIONS = ["AtLocation", "MadeOf", "stored with"]

facts = st.lists(st.tuples(*map(st.sampled_from, (ENTITIES, FACT_RELATIONS, ENTITIES))), max_size=25, unique=True)


def graph_of(names, relations, image_id="image"):
    """Every object gets a box of its own."""
    width = 1 / max(len(names), 1)
    objects = [SceneObject(name, (at * width, 0, (at + 1) * width, 1), (), str(at)) for at, name in enumerate(names)]
    return SceneGraph(image_id, 100, 100, tuple(objects), tuple(Relation(*relation) for relation in relations))


@st.composite
def graphs(draw):
    names = draw(st.lists(st.sampled_from(THINGS), min_size=2, max_size=7))
    place = st.integers(0, len(names) - 1)
    return graph_of(names, draw(st.lists(st.tuples(place, st.sampled_from(SCENE_RELATIONS), place), max_size=10)))


def scene_triplets(graph):
    return [(graph.objects[a].name, relation, graph.objects[b].name) for a, relation, b in graph.relations]


def search(query, graph, knowledge, is_last=True):
    if isinstance(query, str):
        return {query}
    left, right = (search(argument, graph, knowledge, False) for argument in (query.left, query.right))
    found = set()
    for triplet in knowledge if query.source == "K" else scene_triplets(graph):
        parts = dict(zip("arb", triplet, strict=True))
        if (parts.pop(query.kind[0]) in left) & (parts.pop(query.kind[1]) in right):
            found.update(parts.values())
    if query.source == "I" or query.kind == "ab":
        return found
    seen = found & {thing.name for thing in graph.objects}
    return seen or (found if is_last and query.kind == "ar" else set())
