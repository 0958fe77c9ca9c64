from typing import NamedTuple

import pytest

import hf_vqa
from hf_vqa.data.drawn import draw_world
from hf_vqa.data.prepared import PreparedDataset
from tests import tiny


class World(NamedTuple):
    folder: object
    dataset: PreparedDataset
    vqa: object
    shapes: dict  # each test photo's path -> the names of its shapes

    def photo(self, has, lacks=None):
        return next(path for path, names in self.shapes.items() if has in names and lacks not in names)


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A KM-net that has learnt a benchmark generated from the drawn world, through the pixel backbone."""
    folder = tmp_path_factory.mktemp("kmnet")
    drawn = draw_world(folder / "drawn", 300)
    # The generator asks about a fact only a few times, so the world's own few would teach the estimator little.
    words = [first + second for first in ("bl", "dr", "fl", "gr", "sn", "tw") for second in ("ax", "ib", "om", "ulp")]
    relations = ("UsedFor", "RelatedTo", "HasProperty", "IsA")
    with (drawn / "facts.csv").open("a") as file:
        for at, word in enumerate(word + end for word in words for end in ("", "o", "et", "ik", "un", "ar", "ow")):
            file.write(f"{('circle', 'square', 'triangle', 'cross')[at % 4]},{relations[at // 4 % 4]},{word}\n")
    inputs = "--scene-graphs", drawn / "sceneGraphs.json", "--facts", drawn / "facts.csv", "--images", drawn / "images"
    assert tiny.run("generate", *inputs, "--per-image", 8, "--out", folder / "data") == 0
    sizes = {"hidden_size": 48, "word_size": 24, "encoder_layers": 1, "dropout": 0, "learning_rate": 0.015}
    model = tiny.train(folder / "data", folder / "model", model="kmnet", epochs=10, **sizes)
    dataset = PreparedDataset.open(folder / "data")
    paths = {row["image_id"]: dataset.photo_root / row["image"] for row in dataset.rows("test")}
    shapes = {
        paths[graph.image_id]: {thing.name for thing in graph.objects}
        for graph in dataset.scene_graphs()
        if graph.image_id in paths
    }
    return World(model, dataset, hf_vqa.pipeline(model), shapes)
