import json
from collections import Counter
from random import Random

import pytest

from hf_vqa.cli.main import main
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.knowledge.executor import Scene, execute
from hf_vqa.knowledge.knowledge_base import KnowledgeBase
from hf_vqa.knowledge.layouts import parse_layout

NAMES = ["man", "cup", "desk", "dog", "lamp", "book", "bike", "bicycle"]


def write_graphs(path, image_ids):
    graphs = {}
    for image_id in image_ids:
        random = Random(image_id)
        objects = {
            str(at): {"name": name, "x": at, "y": 0, "w": 1, "h": 1, "relations": []}
            for at, name in enumerate(random.sample(NAMES, 4))
        }
        for at in range(3):
            objects[str(at)]["relations"].append({"name": random.choice(["on", "near", "hold"]), "object": at + 1})
        graphs[image_id] = {"width": 4, "height": 1, "objects": objects}
    path.write_text(json.dumps(graphs))
    return path


@pytest.fixture
def generate(tmp_path):
    facts = tmp_path / "facts.csv"
    relations = ["UsedFor", "MadeOf", "stored in", "costs"]
    lines = [
        f"{name},{relation},item {at}{place}"
        for at, name in enumerate(NAMES[:7])
        for place, relation in enumerate(relations)
    ]
    facts.write_text("\n".join(["subject,relation,object", *lines]))

    def run(*arguments, out="out"):
        status = main(
            ["generate", "--facts", str(facts), "--out", str(tmp_path / out), "--scene-graphs", *map(str, arguments)]
        )
        return None if status else PreparedDataset.open(tmp_path / out)

    return run


def all_rows(dataset):
    return [row | {"split": split} for split in dataset.splits for row in dataset.rows(split)]


def assert_full_is_perfect(dataset):
    knowledge = KnowledgeBase(dataset.facts())
    scenes = {graph.image_id: Scene(graph) for graph in dataset.scene_graphs()}
    for row in all_rows(dataset):
        layout = parse_layout(row["layout"])
        execution = execute(layout, scenes[row["image_id"]], knowledge)
        assert execution.step_answers == [[answer] for answer in row["step_answers"]]
        assert sorted(map(list, execution.support[row["answer"]])) == sorted(row["facts"])
        assert layout.uses_knowledge == row["uses_knowledge"]
        for step in layout.steps():
            named = [entry for part, entry in zip(step.kind, (step.left, step.right), strict=True) if part != "r"]
            assert all(entry in row["question"] for entry in named if isinstance(entry, str))


def test_a_benchmark_has_every_type_and_a_seeded_split(tmp_path, generate):
    graphs = write_graphs(tmp_path / "contest.json", [f"{number:03}" for number in range(20)])
    dataset = generate(graphs)
    rows = all_rows(dataset)
    assert_full_is_perfect(dataset)
    assert len({(row["qtype"], row["uses_knowledge"]) for row in rows}) == 14
    images = Counter(split for split, _ in {(row["split"], row["image_id"]) for row in rows})
    assert images == {"train": 12, "validation": 4, "test": 4}
    assert {row["split"] for row in rows if row["question_type"] == "unseen template"} == {"validation", "test"}
    assert {"bike", "bicycle"} & {row["answer"] for row in rows} == {"bike"}
    assert f"| Question-answer pairs | {len(rows):,} |" in (dataset.folder / "README.md").read_text()
    assert all_rows(generate(graphs, out="again")) == rows
    assert all_rows(generate(graphs, "--seed", 1, out="other")) != rows
    assert max(Counter(row["image_id"] for row in all_rows(generate(graphs, "--per-image", 3))).values()) == 3


def test_files_keep_their_splits_and_find_their_photos(tmp_path, generate):
    for photo in ("phone/a.JPG", "camera/2024/b.png"):
        (tmp_path / photo).parent.mkdir(parents=True)
        (tmp_path / photo).touch()
    train, val = write_graphs(tmp_path / "Train_graphs.json", "a"), write_graphs(tmp_path / "val2014.json", "bc")
    dataset = generate(train, val, "--images", tmp_path / "phone", tmp_path / "camera")
    found = {(row["split"], row["image_id"], row["image"]) for row in all_rows(dataset)}
    assert found == {
        ("train", "a", "phone/a.JPG"),
        ("validation", "b", "camera/2024/b.png"),
        ("validation", "c", None),
    }


def test_unusable_input_is_refused_and_nothing_is_written(tmp_path, generate, capsys):
    train, test = write_graphs(tmp_path / "train.json", "a"), write_graphs(tmp_path / "test.json", "a")
    for photo in ("photos/1/a.jpg", "photos/2/a.jpg", "others/z.jpg"):
        (tmp_path / photo).parent.mkdir(parents=True)
        (tmp_path / photo).touch()
    for arguments, cause in [
        ([train, test], "image a is in both"),
        ([train, "--images", tmp_path / "photos"], "could be 1/a.jpg or 2/a.jpg"),
        ([train, "--images", tmp_path / "others"], "holds no photo named for an image id"),
        ([write_graphs(tmp_path / "none.json", "")], "No question can be made from 0 scene graphs"),
        ([train, "--per-image", 0], "at least 1"),
    ]:
        assert generate(*arguments) is None
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_full_is_perfect_on_real_graphs_and_facts(shared_data, generate):
    graphs = [shared_data / source / "validation_sceneGraphs.json" for source in ("coco", "vrd")]
    dataset = generate(*graphs, "--facts", shared_data / "fvqa" / "all_fact_triples_release.json")
    assert dataset.num_rows("validation") > 3000
    assert_full_is_perfect(dataset)
