import gzip
import json
import shutil
from collections import Counter
from zipfile import ZipFile

import pytest
from datasets import get_dataset_config_names, load_dataset

from hf_vqa.cli.main import main
from hf_vqa.concepts.label_space import LabelSpace
from hf_vqa.data.builders import visual_genome
from hf_vqa.data.builders.fvqa import asked_part
from hf_vqa.data.builders.registry import KINDS, prepare_source
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.errors import InputError
from hf_vqa.knowledge.facts import Fact
from tests import official_files as official

THING, TABLE = [0.25, 0.25, 0.5, 0.5], [0, 0.5, 1, 1]
MAIN_FILES = {
    "gqa": "val_balanced_questions.json",
    "vqa-v2": "v2_mscoco_val2014_annotations.json",
    "vqa-cp": "vqacp_v2_test_questions.json",
    "visual-genome": "relationships.json",
    "hvqr": "question_answer_reason.json",
    "fvqa": "new_dataset_release/all_fact_triples_release.json",
}


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


@pytest.fixture
def prepare(tmp_path, raw):
    return lambda kind, source=raw, **options: prepare_source(kind, source, tmp_path / kind, **options)


def rows_of(dataset):
    return [row | {"split": split} for split in dataset.splits for row in dataset.rows(split)]


def by_id(dataset):
    return {row["question_id"]: row for row in rows_of(dataset)}


def sizes(dataset):
    return {split: dataset.num_rows(split) for split in dataset.splits}


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    official.write_json(path, content)


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_a_zip_and_gzipped_files_give_the_same_rows(kind, raw, prepare, tmp_path):
    def contents(dataset):
        rows = rows_of(dataset)
        photos = [(dataset.photo_root / row.pop("image")).read_bytes() for row in rows]
        return rows, photos, list(dataset.facts()), list(dataset.scene_graphs())

    expected = contents(prepare(kind, official.WRITERS[kind](raw)))
    assert contents(prepare(kind, shutil.make_archive(tmp_path / "download", "zip", raw))) == expected
    for path in [*raw.rglob("*.json")]:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert contents(prepare(kind)) == expected
    assert not [*tmp_path.glob(".*")]


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_json_leaves_nothing(kind, raw, tmp_path, capsys):
    path = official.WRITERS[kind](raw) / MAIN_FILES[kind]
    path.write_bytes(path.read_bytes()[:-40])
    assert main(["prepare", kind, str(raw), "--out", str(tmp_path / "out")]) == 1
    assert f"{path}: the JSON ends early" in capsys.readouterr().err
    assert [*tmp_path.iterdir()] == [raw]


@pytest.mark.parametrize(
    ("kind", "file", "old", "new"),
    [
        ("gqa", "train_balanced_questions.json", '"011": {', '"010": {'),
        ("vqa-v2", "v2_mscoco_train2014_annotations.json", ": 1001,", ": 1000,"),
        ("vqa-cp", "vqacp_v2_test_questions.json", ": 17001,", ": 17000,"),
        ("hvqr", "question_answer_reason.json", '"question_id": 1,', '"question_id": 0,'),
        ("hvqr", "splits.json", '"test": [', '"test": [0, '),
        ("fvqa", "new_dataset_release/all_qs_dict_release.json", '"2": {', '"0": {'),
    ],
)
def test_repeated_ids_leave_nothing(kind, file, old, new, raw, prepare, tmp_path):
    path = official.WRITERS[kind](raw) / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"question id \S+ is repeated"):
        prepare(kind)
    assert [*tmp_path.iterdir()] == [raw]


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_file_is_named(kind, raw, prepare):
    raw.mkdir()
    with pytest.raises(InputError, match=r"raw: has no \S+\.json"):
        prepare(kind)


def test_bad_records_are_reported_together(raw, prepare):
    def spoil(questions):
        del questions["010"]["question"]
        questions["021"]["answer"] = ["no"]

    edit(official.write_gqa(raw) / "train_balanced_questions.json", spoil)
    with pytest.raises(InputError, match=r"(?s)2 problems.*record 010.*question.*record 021.*answer"):
        prepare("gqa")


def test_gqa(raw, prepare):
    dataset = prepare("gqa", official.write_gqa(raw))
    assert sizes(dataset) == {"train": 36, "validation": 12, "testdev": 6, "test": 6}
    rows = by_id(dataset)
    assert (rows["010"]["answer"], rows["010"]["group"], rows["010"]["target_box"]) == ("blue", "color", THING)
    assert (rows["0170"]["group"], rows["0170"]["target_box"], rows["0190"]["answer"]) == ("color", None, None)
    assert len([*dataset.scene_graphs()]) == 16
    assert sizes(prepare("gqa", config="all")) == {"train": 48, "validation": 16, "testdev": 8, "test": 8}
    with pytest.raises(InputError, match="It has: balanced, all"):
        prepare("gqa", config="full")


def test_one_named_file_finds_its_companions(raw, prepare):
    dataset = prepare("gqa", official.write_gqa(raw) / "val_balanced_questions.json")
    assert (sizes(dataset), by_id(dataset)["0130"]["target_box"]) == ({"validation": 12}, THING)
    assert by_id(prepare("gqa", raw / "testdev_balanced_questions.json"))["0170"]["group"] == "color"


def test_photos_given_apart(raw, prepare, tmp_path, caplog):
    photos = (official.write_gqa(raw) / "images").rename(tmp_path / "photos")
    assert prepare("gqa").photo_root is None
    (photos / "1.jpg").write_bytes(b"")
    rows = by_id(prepare("gqa", images=photos))
    assert (rows["010"]["image"], rows["020"]["image"]) == (None, "2.jpg")
    assert "1 of 20 photos are not in" in caplog.text
    (raw / "linked").symlink_to(photos)
    assert by_id(prepare("gqa"))["020"]["image"] == "linked/2.jpg"
    official.write_photo(photos / "more" / "2.jpg", 3)
    with pytest.raises(InputError, match="different photos with one name"):
        prepare("gqa", images=photos)
    with pytest.raises(InputError, match="holds none of the 20 photos"):
        prepare("gqa", images=official.write_vqa_v2(tmp_path / "coco"))


def test_zipped_photos_stay_inside_the_dataset(raw, tmp_path):
    photos = (official.write_gqa(raw) / "images").rename(tmp_path / "photos")
    with ZipFile(raw / "images.zip", "w") as archive:
        archive.writestr("../../1.jpg", (photos / "1.jpg").read_bytes())
    for _ in range(2):  # the second run must not take the first one's copies for its source
        prepare_source("gqa", raw, raw / "out")
    assert {*tmp_path.rglob("1.jpg")} == {photos / "1.jpg", raw / "out" / "photos" / "1.jpg"}


def test_vqa_v2_joins_on_ids(raw, prepare):
    edit(official.write_vqa_v2(raw) / "v2_mscoco_train2014_annotations.json", lambda file: file["annotations"].pop(0))
    dataset = prepare("vqa-v2")
    assert sizes(dataset) == {"train": 36, "validation": 12, "testdev": 6, "test": 12}
    rows = by_id(dataset)
    assert (rows["1000"]["answers"], rows["1000"]["group"]) == (["blue"] * 9 + ["odd 1"], "color")
    assert (rows["12002"]["answer"], rows["17000"]["answer"]) == (None, None)
    assert next(dataset.rows("testdev"))["image"] == "test2015/COCO_test2015_000000000017.jpg"
    (raw / "v2_mscoco_val2014_annotations.json").replace(raw / "v2_mscoco_train2014_annotations.json")
    with pytest.raises(InputError, match="answers none of the questions"):
        prepare("vqa-v2")


def test_vqa_clusters_only_frequent_answers(raw):
    benchmark = KINDS["vqa-v2"](official.write_vqa_v2(raw))
    assert set(benchmark.label_space(Counter(red=600_000, blue=9, green=8)).concepts) == {"red", "blue"}


def test_vqa_cp_holds_validation_out_of_train_by_photo(raw, prepare):
    dataset = prepare("vqa-cp", official.write_vqa_cp(raw))
    photos = {split: {int(row["image_id"]) for row in dataset.rows(split)} for split in dataset.splits}
    assert photos["validation"] and photos["test"] == {*official.TEST}
    assert sorted([*photos["train"], *photos["validation"]]) == [*official.TRAIN, *official.VALIDATION]
    assert {row["image"].partition("/")[0] for row in dataset.rows("test")} == {"train2014", "val2014"}


@pytest.mark.parametrize("version", ["1.0", "1.2", "1.4", "scene_graphs"])
def test_visual_genome_versions_give_one_task(version, raw, prepare):
    dataset = prepare("visual-genome", official.write_visual_genome(raw, version))
    rows = [row for row in rows_of(dataset) if row["image_id"] == "1"]
    expected = {"book": THING, "blue": THING, "table": TABLE, "on": [0, 0.25, 1, 1]}
    assert {row["answer"]: row["box"] for row in rows} == expected
    assert (rows[1]["question"], rows[1]["group"]) == ("Which color is this?", "color")
    assert all(len(group) > 1 for group in dataset.label_space().groups.values())
    assert set(dataset.splits) == {"train", "validation", "test"} and len([*dataset.scene_graphs()]) == 20


def test_the_forms_of_a_verb_are_one_relation_under_its_commonest_name(raw, prepare, monkeypatch):
    monkeypatch.setattr(visual_genome, "build_label_space", lambda names: LabelSpace({"all": [*names]}))

    def write(split, *names):
        graph = official.gqa_graph(1)
        thing = graph["objects"]["101"] | {"attributes": []}
        objects = {
            str(at): thing | {"x": at, "relations": [{"name": name, "object": str(at)}]}
            for at, name in enumerate(names)
        }
        official.write_json(raw / f"my_{split}_sceneGraphs.json", {split: graph | {"objects": objects}})

    write("train", "wears", "wearing", "wearing", "sits on", "sits on", "sitting on")
    write("test", "wear", "sit on")
    rows = [row for row in rows_of(prepare("visual-genome")) if row["question_type"] == "relation"]
    assert [row["answer"] for row in rows] == [*["wearing"] * 3, *["sits on"] * 3, "wearing", "sits on"]
    assert [row["split"] for row in rows[-2:]] == ["test"] * 2


def test_concepts_keep_named_splits_and_come_from_train_alone(raw, prepare, monkeypatch):
    def write(split, *labels):
        graph = official.gqa_graph(1)
        thing = graph["objects"]["101"] | {"relations": []}
        objects = {str(at): thing | {"name": name, "attributes": [hue]} for at, (name, hue) in enumerate(labels)}
        official.write_json(raw / f"{split}_sceneGraphs.json", {split: graph | {"objects": objects}})

    write("train", *[("orange", "red"), ("apple", "orange")] * 2, ("banana", "blue"))
    write("val", ("orange", "orange"))
    write("test", *[("banana", "red")] * 9)
    monkeypatch.setattr(visual_genome, "CONCEPTS", 3)
    rows = [(row["split"], row["group"], row["answer"]) for row in rows_of(prepare("visual-genome"))]
    assert rows[-3:] == [
        ("validation", "fruit", "orange"),
        ("validation", "color", "orange"),
        ("test", "color", "red"),
    ]


def test_hvqr(raw, prepare, tmp_path, monkeypatch):
    prepare("hvqr", official.write_hvqr(raw))
    monkeypatch.chdir(tmp_path)
    assert get_dataset_config_names("hvqr") == ["questions", "facts", "scene_graphs"]
    rows = load_dataset("hvqr")["train"].take(7).to_list()
    assert [(row["layout"], row["answer"]) for row in rows] == [
        ("(Q_ab_I book table)", "on"),
        ("(Q_ar_I book on)", "table"),
        ("(Q_rb_K UsedFor reading)", "book"),
        ("(Q_ab_K (Q_ar_I book on) kitchen)", "AtLocation"),
        ("(Q_ab_I book (Q_rb_K AtLocation kitchen))", "on"),
        ("(Q_ar_K (Q_ar_I book on) AtLocation)", "kitchen"),
        ("(Q_rb_I on (Q_rb_K AtLocation kitchen))", "book"),
    ]
    assert all(row["step_answers"][-1] == row["answer"] for row in rows)
    assert next(iter(load_dataset("hvqr", split="train", streaming=True))) == rows[0]
    assert {"subject": "cup", "relation": "UsedFor", "object": "drinking"} in load_dataset("hvqr", "facts")["train"]


def test_hvqr_from_its_two_files_alone(raw, prepare, tmp_path):
    official.write_hvqr(tmp_path / "all")
    raw.mkdir()
    shutil.copy(tmp_path / "all" / "question_answer_reason.json", raw)
    with pytest.raises(InputError, match=r"has no splits\.json"):
        prepare("hvqr")
    official.write_json(raw / "splits.json", {"train": ["0", "1"], "val": [2], "test": [999]})
    dataset = prepare("hvqr")
    assert sizes(dataset) == {"train": 2, "validation": 1, "unassigned": 137}
    assert len([*dataset.facts()]) == 3
    edit(raw / "question_answer_reason.json", lambda records: records[4]["reason"].pop())
    with pytest.raises(InputError, match=r"record 5: .*found type 4 with 1"):
        prepare("hvqr")


def test_fvqa_follows_the_official_folds(raw, prepare):
    dataset = prepare("fvqa", official.write_fvqa(raw), config="fold-2")
    assert {int(row["image_id"][-2:]) for row in dataset.rows("test")} == {2, 7, 12, 17}
    rows = by_id(dataset)
    assert (rows["0"]["layout"], rows["1"]["layout"]) == ("(Q_rb_K UsedFor reading)", "(Q_ar_K book UsedFor)")
    assert (rows["0"]["answer"], rows["0"]["facts"]) == ("A books", [["book", "UsedFor", "reading"]])
    (raw / "Name_Lists" / "test_list_0.txt").write_text("")
    with pytest.raises(InputError, match=r"test_list_0\.txt: lists none"):
        prepare("fvqa")


def test_fvqa_takes_splits_from_a_table_or_dataset(raw, prepare, tmp_path):
    official.write_fvqa(raw, folds=False)
    next(raw.rglob("*03.jpg")).unlink()
    lines = [f"x\\COCO_val2014_{photo:012d}.jpg,{split}" for photo, split in [(1, "Val"), (2, "test"), (3, "test")]]
    (tmp_path / "splits.csv").write_text("\n".join(["image,split", *lines]))
    options = ["--splits-from", str(tmp_path / "splits.csv"), "--out", str(tmp_path / "first")]
    assert main(["prepare", "fvqa", str(raw), *options]) == 0
    rows = by_id(PreparedDataset.open(tmp_path / "first"))
    assert [rows[key]["split"] for key in "0246"] == ["validation", "test", "train", "train"]
    assert rows["4"]["image"] is None
    assert by_id(prepare("fvqa", splits_from=tmp_path / "first")) == rows
    with pytest.raises(InputError, match=r"fold-1 needs Name_Lists/test_list_1\.txt"):
        prepare("fvqa", config="fold-1")


@pytest.mark.parametrize(
    ("fact", "question", "answer", "visible", "part"),
    [
        (("pet", "RelatedTo", "dog"), "Which thing here is a pet?", "The dogs.", True, 2),
        (("tableware", "BelongsTo", "kitchenware"), "Which thing is kitchenware?", "dishes", True, 0),
        (("tool", "RelatedTo", "mallet"), "Which thing is a tool?", "hammer", True, 2),
        (("knife", "UsedFor", "cut bread"), "What is it for?", "cutting", False, 2),
        (("snail", "more slow than", "hare"), "Is it slower or faster than a hare?", "slower", False, 1),
    ],
)
def test_which_part_of_a_fact_is_the_answer(fact, question, answer, visible, part):
    assert asked_part(Fact(*fact), question, answer, visible) == part


def test_real_records(shared_data, prepare):
    gqa = prepare("gqa", shared_data / "gqa")
    assert sizes(gqa) == {"validation": 1358, "testdev": 5020}
    assert all(row["answer"] in gqa.label_space().groups[row["group"]] for row in gqa.rows("validation"))
    coco = shared_data / "coco"
    fvqa = prepare("fvqa", shared_data / "fvqa", images=coco / "images", splits_from=coco / "questions.csv")
    with_photos = {split: sum(bool(row["image"]) for row in fvqa.rows(split)) for split in fvqa.splits}
    assert with_photos == {"train": 369, "validation": 78, "test": 79}
    assert sizes(fvqa) == {"train": 5569, "validation": 78, "test": 79}
    answers = [row["answers"] for row in KINDS["vqa-v2"](shared_data / "vqa-v2").splits()["train"]]
    assert len(answers) == 60_000 and {*map(len, answers)} == {10}
