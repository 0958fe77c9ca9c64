import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from hf_vqa.data.opening import open_dataset, open_datasets
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.resplit import change_priors
from hf_vqa.data.table import read_questions
from hf_vqa.data.table_dataset import prepare_tables
from hf_vqa.errors import InputError
from tests.stand_in_hub import Repo

PHOTOS = 40


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    paint(tmp_path / "project" / "photos", range(PHOTOS))
    monkeypatch.chdir(tmp_path / "project")


def paint(folder, numbers, green=0):
    """A photo's red value is its number, so that a test can tell which one a row got."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        # Its bytes decide its split, so they must not depend on Pillow's compressor.
        Image.new("RGB", (4, 4), (number, green, 0)).save(Path(folder, f"{number}.png"), compress_level=0)


def table(lines, header="image,question,answer", name="q.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join([header, *lines]), encoding="utf-8")
    return Path(name)


def numbered(numbers=range(PHOTOS), folder="photos/", name="q.csv"):
    return table([f"{folder}{number}.png,Which?,{number}" for number in numbers], name=name)


def seen(dataset):
    """By split, the numbers of the photos, each checked against its row's answer."""
    found = {}
    for split in dataset.splits:
        for row in dataset.rows(split):
            with Image.open(row.photo_root / row["image"]) as photo:
                assert photo.getpixel((0, 0)) == (int(row["answer"]), 0, 0)
            found.setdefault(split, set()).add(int(row["answer"]))
    return found


def test_a_table_is_prepared_once_and_again_after_an_edit():
    first = open_dataset(numbered())
    assert first.name == "q.csv" and first.validation_is_held_out and set(seen(first)) == {"train", "validation"}
    written = (first.folder / "hf_vqa_dataset.json").stat().st_mtime_ns
    assert (open_dataset("q.csv").folder / "hf_vqa_dataset.json").stat().st_mtime_ns == written
    assert open_dataset(first.folder).fingerprint == first.fingerprint
    assert seen(open_dataset(numbered([3, 4]), purpose="evaluate")) == {"test": {3, 4}}


def test_a_table_needs_neither_datasets_nor_torch():
    script = "import sys; from hf_vqa.data.opening import *; open_dataset(sys.argv[1]); print(*sys.modules)"
    assert not {"datasets", "torch"} & set(python(script, numbered().resolve()).split())


def test_tables_given_together_keep_their_splits():
    (dataset,) = open_datasets(
        [numbered([1], name="a.csv"), numbered([2], name="dev.csv"), numbered([3], name="testset.csv")]
    )
    assert seen(dataset) == {"train": {1}, "validation": {2}, "test": {3}} and not dataset.validation_is_held_out


def test_an_imagefolder_keeps_its_splits_whether_it_has_one_table_or_several():
    expected = {"train": {1}, "validation": {2}, "test": {3}}
    for split, numbers in expected.items():
        paint(f"set/{split}", numbers)
        numbered(numbers, "", f"set/{split}/metadata.csv")
    assert seen(open_dataset("set")) == expected
    one = table([f"set/{split}/{number}.png,Which?,{number}" for split, (number,) in expected.items()])
    assert seen(open_dataset(one)) == expected


def test_a_dataset_gives_its_photos_and_label_names_however_it_is_stored():
    import datasets

    features = {"image": datasets.Image(), "query": datasets.Value("string")}
    features = datasets.Features(features | {"label": datasets.ClassLabel(names=["7", "5"])})
    photos = [{"bytes": Path("photos/5.png").read_bytes()}, {"path": "photos/7.png"}]
    rows = datasets.Dataset.from_dict({"image": photos, "query": ["Which?"] * 2, "label": [1, 0]}, features)
    both = datasets.DatasetDict(train=rows.select([0]), testdev=rows.select([1]))
    both.save_to_disk("saved")
    rows.select([0]).to_parquet("shards/train-00000-of-00001.parquet")
    for source, expected in [
        (both, {"train": {5}, "testdev": {7}}),
        (both["testdev"], {"train": {7}}),
        ("saved", {"train": {5}, "testdev": {7}}),
        ("shards", {"train": {5}}),
        ("shards/train-00000-of-00001.parquet", {"train": {5}}),
    ]:
        assert seen(open_dataset(source, columns={"answer": "label"})) == expected


OPEN_BY_ID = """
import datasets
from hf_vqa.data.opening import open_dataset

datasets.config.USE_PARQUET_EXPORT = False  # that service has an address of its own, whatever HF_ENDPOINT says
print(open_dataset("me/plain").folder)
"""


def python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_hub_dataset_that_is_not_prepared_is_read_by_its_id(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    repo = hub.repos["dataset", "me/plain"] = Repo(False)
    for split, number in {"train": 5, "test": 7}.items():
        photo = {"bytes": Path(f"photos/{number}.png").read_bytes()}
        pq.write_table(pa.table({"image": [photo], "question": ["Which?"], "answer": [number]}), "part.parquet")
        repo.files[f"data/{split}-00000-of-00001.parquet"] = Path("part.parquet").read_bytes()
    assert seen(open_dataset(python(OPEN_BY_ID))) == {"train": {5}, "test": {7}}
    with pytest.raises(InputError, match="me/absent: is neither"):
        open_dataset("me/absent")


@pytest.mark.parametrize(
    ("source", "message"),
    [("photos/q.csv", "no such dataset folder or table"), ("gone", "no such dataset folder or table"), (3, "not int")],
)
def test_what_is_no_dataset_is_named(source, message):
    with pytest.raises(InputError, match=message):
        open_dataset(source)


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("q.csv", "img_id,Img Name,question,answer\n9,5.png,Which?,5", None),
        ("q.csv", "scan,photo,ask,truth\n5,me,Which?,5", ["image=scan", "question=ask", "answer=truth"]),
        ("q.txt", "5|count|Which, if any?|5", ["image", "type", "question", "answer"]),
        ("q.json", '[["Which?", 5, 5]]', ["question", "answer", "image"]),
        ("q.json", '{"900": {"imageId": "5", "question": "Which?", "answer": "5"}}', None),
        ("q.jsonl", '{"image": "5.png", "text": "Which?", "answer": 5}', None),
        ("q.tsv", "image\tquestion\tanswer\nPHOTO\tWhich?\t5", None),
        ("q.csv", 'image,question,answer\n"data:image/png;base64,PHOTO",Which?,5', None),
    ],
)
def test_columns_and_photos_come_in_many_forms(name, text, columns):
    padded = Path("photos/5.png").read_bytes() + bytes(200_000)  # longer than the csv module takes by default
    Path(name).write_text(text.replace("PHOTO", base64.b64encode(padded).decode()))
    assert seen(open_dataset(name, "photos", columns)) == {"train": {5}}
    (row,) = read_questions(name, "photos", columns=columns)
    assert Path("photos", row["image"]).is_file() and "/" not in row["image_id"]
    if columns:
        with pytest.raises(InputError, match="--columns"):
            open_dataset(name, "photos")


def test_a_conversation_gives_a_row_for_each_question():
    said = ["<image>\nWhich?", "5", "Sure?", "yes"]
    turns = [{"from": speaker, "value": text} for speaker, text in zip(["human", "gpt"] * 2, said, strict=True)]
    Path("chats.json").write_text(json.dumps([{"image": "photos/5.png", "conversations": turns}]))
    rows = open_dataset("chats.json").rows("train", ["question_id", "question", "answer"])
    assert [tuple(row.values()) for row in rows] == [("q1-1", "Which?", "5"), ("q1-2", "Sure?", "yes")]


SHEET = "image,question,answer,checked,best_guess,group,box,choices"


@pytest.mark.parametrize(
    ("marks", "labels"),
    [(["x", "", "TRUE"], ["=a"]), (["", "", ""], ["=a", "b"]), (["no", "", ""], ["b"]), (["0", "✔", ""], ["b"])],
)
def test_a_reviewed_sheet_gives_only_labels_and_none_of_the_model_outputs(marks, labels):
    answers = ["'=a", "b", ""]
    lines = (
        f'photos/1.png,Q,{answer},{mark},,hue,"[0,0,1,1]","[""=a"",""b""]"'
        for answer, mark in zip(answers, marks, strict=True)
    )
    rows = list(open_dataset(table(lines, SHEET)).rows("train"))
    assert [row["answer"] for row in rows] == labels
    assert all((row["box"], row["group"], row["choices"]) == (None, None, ["=a", "b"]) for row in rows)
    assert open_dataset("q.csv", purpose="predict").num_rows("test") == len(list(read_questions("q.csv"))) == 3


def test_a_doubtful_mark_is_refused_unless_the_column_is_set_aside():
    table(["photos/1.png,Q,a,maybe"], "image,question,answer,checked")
    with pytest.raises(InputError, match="row 2: 'maybe' under checked"):
        open_dataset("q.csv")
    assert open_dataset("q.csv", columns=["checked="]).num_rows("train") == 1


def test_validation_stays_put_when_rows_are_added_and_folders_change():
    before = seen(open_dataset(numbered()))["validation"]
    assert 1 < len(before) < PHOTOS / 3
    assert seen(open_dataset(numbered(folder=""), "photos"))["validation"] == before
    paint("../outside", [99])
    lines = [f"photos/{number}.png,Which?,{number}" for number in range(PHOTOS)]
    assert seen(open_dataset(table(["../outside/99.png,Which?,99", *lines])))["validation"] - {99} == before


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_copy_beside_other_photos_with_the_same_names_keeps_its_own(has_digests):
    expected = seen(prepare_tables([numbered()], Path("data")))
    paint("../other/photos", range(PHOTOS), green=9)
    manifest = Path(shutil.copytree("data", "../other/data"), "hf_vqa_dataset.json")
    if not has_digests:
        manifest.write_text(manifest.read_text().replace('"digests"', '"unknown"'))
    assert seen(PreparedDataset.open("../other/data")) == expected


def test_renamed_photos_are_found_with_images_and_others_are_not_taken_for_them(caplog):
    expected = seen(prepare_tables([numbered()], Path("data")))
    paint("../other/photos", range(PHOTOS), green=9)
    shutil.copytree("data", "../other/data")
    Path("photos").rename("pictures")
    assert seen(PreparedDataset.open("data", "pictures")) == expected and "not the photo" not in caplog.text
    assert PreparedDataset.open("../other/data").photo_root == Path.cwd() and "other photos" in caplog.text
    assert PreparedDataset.open("data", "../other/photos").photo_root and "not the photo" in caplog.text


def test_the_fingerprint_and_counts_follow_edits():
    Path("groups.json").write_text('{"number": ["1", "2"]}')
    dataset = prepare_tables([numbered()], Path("data"), label_space=Path("groups.json"))
    fingerprints = {dataset.fingerprint}
    pq.write_table(pq.read_table("data/questions/train.parquet")[:3], "data/questions/train.parquet")
    fingerprints.add(dataset.fingerprint)
    shutil.copy("groups.json", "data/label_space.json")
    assert len(fingerprints | {dataset.fingerprint}) == 3 and dataset.num_rows("train") == 3


def test_photos_on_two_drives_put_no_home_folder_in_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home" / "alice")
    places = {1: "home/alice/Pictures", 2: "home/alice/Desktop", 3: "media/alice/stick"}
    for number, place in places.items():
        paint(tmp_path / place, [number])
    pairs = [(number, question) for number in places for question in ("Which?", "What?", "Who?")]
    lines = [f"{tmp_path / places[number]}/{number}.png,{question},{number}" for number, question in pairs]
    dataset = prepare_tables([table(lines)], Path("data"))
    for made in (dataset, change_priors(dataset, "changed")[0]):
        assert set().union(*seen(made).values()) == set(places)
        assert all("alice" not in str(pq.read_table(file).to_pylist()) for file in made.folder.rglob("*.parquet"))
