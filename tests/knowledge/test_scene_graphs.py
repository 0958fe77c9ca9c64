import json
from collections import Counter
from zipfile import ZipFile

import pytest

from hf_vqa.errors import InputError
from hf_vqa.knowledge.scene_graphs import read_scene_graphs

BOX = {"x": 50, "y": 25, "w": 100, "h": 100}  # it overruns the photo
SIZES = [{"image_id": 8, "width": 10, "height": 10}, {"image_id": 7, "width": 200, "height": 100}]
MAN = {"object_id": 1, "names": ["Guy "], "synsets": ["man.n.01"], **BOX}
BIKE = {"object_id": 2, "names": ["bike"], "synsets": [], **BOX}
OLD_MAN, OLD_BIKE = {"id": 1, "names": ["man"], **BOX}, {"id": 2, "names": ["bike"], **BOX}
RIDES = {"predicate": "RIDES", "subject": {"object_id": 1, "name": "guy", **BOX}, "object": BIKE}
VERSIONS = {
    "scene graphs": {
        "scene_graphs": {
            "objects": [MAN, BIKE | {"attributes": ["Red "]}],
            "relationships": [{"predicate": "rides", "subject_id": 1, "object_id": 2}],
        }
    },
    "1.0": {
        "objects": {"objects": [OLD_MAN, OLD_BIKE]},
        "relationships": {
            "relationships": [{"predicate": "rides", "subject": OLD_MAN | {"id": 5}, "object": OLD_BIKE}]
        },
        "attributes": {
            "attributes": [{"id": id_, "object_names": ["bike"], "attributes": ["red"], **BOX} for id_ in (1, 9)]
        },
    },
    "1.4": {
        "objects": {"objects": [MAN, BIKE | {"merged_object_ids": [9]}]},
        "relationships": {"relationships": [RIDES]},
        "attributes": {"attributes": [MAN, BIKE | {"object_id": 9, "attributes": ["red"]}]},
    },
    "relationships alone": {
        "relationships": {"relationships": [RIDES | {"subject": MAN, "object": BIKE | {"attributes": ["red"]}}]}
    },
}


def assert_man_rides_bike(graphs):
    (graph,) = graphs
    box = (0.25, 0.25, 0.75, 1.0)
    assert graph == ("7", 200, 100, (("man", box, (), "1"), ("bike", box, ("red",), "2")), ((0, "rides", 1),))


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("version", VERSIONS)
def test_every_visual_genome_version_gives_the_same_graph(tmp_path, version, zipped):
    id_key = "id" if version == "1.0" else "image_id"
    files = {stem: [{id_key: 7} | entry] for stem, entry in VERSIONS[version].items()} | {"image_data": SIZES}
    for stem, entries in files.items():
        if zipped:
            with ZipFile(tmp_path / f"{stem}.json.zip", "w") as archive:
                archive.writestr(f"{stem}.json", json.dumps(entries))
        else:
            (tmp_path / f"{stem}.json").write_text(json.dumps(entries))
    assert_man_rides_bike(read_scene_graphs(tmp_path))
    assert_man_rides_bike(read_scene_graphs(tmp_path / f"{next(iter(files))}.json{'.zip' * zipped}"))


@pytest.mark.parametrize("keyed", [False, True])
def test_gqa_counts_what_it_drops(tmp_path, keyed):
    edges = [{"name": "rides", "object": "2"}, {"name": "near", "object": "404"}]
    objects = {
        "1": {"name": "man", "relations": dict(enumerate(edges)) if keyed else edges, **BOX},
        "2": {"name": "bike", "attributes": ["red"], **BOX},
        "3": {"name": " ", **BOX},
    }
    (tmp_path / "graphs.json").write_text(json.dumps({"7": {"width": 200, "height": 100, "objects": objects}}))
    dropped = Counter()
    assert_man_rides_bike(read_scene_graphs(tmp_path / "graphs.json", dropped))
    assert dropped == {"relations to objects that are not listed": 1, "objects with no name": 1}


def test_with_no_photo_size_there_are_no_boxes(tmp_path):
    (tmp_path / "scene_graphs.json").write_text(json.dumps([{"image_id": 7, "objects": [MAN]}]))
    assert [thing.box for graph in read_scene_graphs(tmp_path) for thing in graph.objects] == [None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"1": {"question": "Why?"}, "2": 5}, r"(?s)image 1: .*'objects' is missing.*image 2: .*wrong type"),
        ([{"question": "Why?"}], "entry 1 has no image_id"),
        (SIZES, "'objects' is missing"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    (tmp_path / "graphs.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=cause):
        list(read_scene_graphs(tmp_path / "graphs.json"))
