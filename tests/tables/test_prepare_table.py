import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from hf_vqa.cli.main import main
from hf_vqa.data.holdout import validation_photos
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.table import read_questions
from hf_vqa.errors import InputError

HEADER = "image,question,answer,split"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ["photos/a.jpg", "photos/b.jpg", "photos/C.JPG", "other/a.jpg"]:
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(tmp_path / "project" / name)
    monkeypatch.chdir(tmp_path / "project")


def table(*lines, name="q.csv", header=HEADER):
    Path(name).write_text("\n".join([header, *lines]), encoding="utf-8")
    return name


def prepare(*arguments, out="data"):
    return main(["prepare", "table", *map(str, arguments), "--out", out])


def column(name, folder="data"):
    dataset = PreparedDataset.open(folder)
    return {split: [row[name] for row in dataset.rows(split)] for split in dataset.splits}


def test_paths_and_splits_from_another_computer_are_understood():
    rows = [
        r"photos\a.jpg,Q,x,Train",
        r"C:\Users\me\other\a.jpg,Q,x,dev",
        "./Photos/c.jpg,Q,,\uff34EST",
        "other/a,Q,x,",
    ]
    assert prepare(table(*rows)) == 0
    assert column("image_id") == {
        "train": ["photos/a.jpg"],
        "validation": ["other/a.jpg"] * 2,
        "test": ["photos/C.JPG"],
    }


def test_two_foreign_paths_never_become_one_photo(capsys):
    assert prepare(table("D:/2023/a.jpg,Q,x,train", "D:/2024/a.jpg,Q,x,train"), "--images", "photos") == 1
    assert "already stands for another photo" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("red, white", ["red, white"]),
        ('["no", "Yes", "yes."]', ["no", "Yes", "yes."]),
        ("""['a' "it's"]""", ["a", "it's"]),
        ("[007, 1.0]", ["007", "1.0"]),
        ("[blank]", ["[blank]"]),
        ("red; red; pink", ["red", "red", "pink"]),
        ("[red, dark red]", ["red", "dark red"]),
        ([{"answer": "a", "answer_id": 1}, {"answer": "b"}], ["a", "b"]),
    ],
)
def test_only_a_list_holds_several_answers(cell, answers):
    Path("q.json").write_text(json.dumps([{"image": "photos/a.jpg", "question": "Q", "answers": cell}]))
    (row,) = read_questions("q.json")
    assert row["answers"] == answers
    assert row["answer"] == ("Yes" if "Yes" in answers else answers[0])


def test_bad_rows_are_reported_together_and_skipped_only_on_request(capsys):
    Path("empty.jpg").touch()
    Path("text.jpg").write_text("not a photo")
    faults = {
        "gone.jpg,Q,x,train": "was not found",
        "empty.jpg,Q,x,train": "is an empty file",
        "text.jpg,Q,x,train": "not a readable picture",
        "photos/a.jpg, ,x,train": "question is empty",
        "photos/a.jpg,Q,,train": "answer is empty",
        "photos/a.jpg,Q,x,trian": "split 'trian'",
        f"photos/a.jpg,{'Q' * 1001},x,train": "the limit is 1,000",
        "photos/a.jpg,Q,x,train,extra": "more cells",
    }
    assert prepare(table(*faults, "photos/b.jpg,Q,x,train")) == 1
    lines = capsys.readouterr().err.splitlines()[1:]
    for number, cause in enumerate(faults.values(), 2):
        assert f"row {number}:" in lines[number - 2] and cause in lines[number - 2]
    assert not Path("data").exists()
    with pytest.raises(InputError, match="6 problems"):  # answers and splits do not matter for prediction
        read_questions("q.csv")

    assert prepare("q.csv", "--skip-bad-rows") == 0
    assert "Skipped 8 bad rows" in capsys.readouterr().err
    assert column("image") == {"train": ["photos/b.jpg"]}


def test_file_names_give_the_splits_of_merged_tables_and_validation_comes_from_train(capsys):
    header = "image,question,answer"
    train = table("photos/a.jpg,Q,x", "photos/b.jpg,Q,x", name="my_train.csv", header=header)
    assert prepare(train, table("other/a.jpg,Q,x", name="test.csv", header=header)) == 0
    images = column("image")
    assert sorted(images["train"] + images["validation"]) == ["photos/a.jpg", "photos/b.jpg"]
    assert images["test"] == ["other/a.jpg"]


def test_validation_photos_stay_put_when_more_arrive():
    photos = [f"{number}.jpg" for number in range(2000)]
    chosen = validation_photos(photos)
    assert 150 < len(chosen) < 250
    assert validation_photos(photos[999::-1]) == chosen & set(photos[:1000])


def test_shared_photos_and_repeated_ids_are_reported(capsys):
    assert prepare(table("photos/a.jpg,Q,x,train", "photos/a.jpg,R,x,test")) == 0
    assert "1 of the 1 photos in test are also in train" in capsys.readouterr().err
    assert prepare(table(*["photos/a.jpg,Q,x,train,007"] * 2, header=HEADER + ",Question ID")) == 1
    assert "'007' is repeated" in capsys.readouterr().err


def test_scene_graphs_join_by_stem_unless_it_is_ambiguous(capsys):
    graph = {"width": 8, "height": 8, "objects": {"1": {"name": "cup", "x": 0, "y": 0, "w": 4, "h": 8}}}
    Path("g.json").write_text(json.dumps({"a": graph, "unused": graph}))
    assert prepare(table("photos/a.jpg,Q,x,train"), "--scene-graphs", "g.json") == 0
    (joined,) = PreparedDataset.open("data").scene_graphs()
    assert (joined.image_id, joined.objects[0].box) == ("photos/a.jpg", (0, 0, 0.5, 1))
    assert prepare(table("photos/a.jpg,Q,x,train", "other/a.jpg,Q,x,train"), "--scene-graphs", "g.json") == 1
    assert "fits both" in capsys.readouterr().err


def test_a_label_space_gains_training_answers_and_no_test_answers():
    Path("groups.json").write_text('{"hue": ["red", "green"]}')
    rows = ["photos/a.jpg,Q,Red.,train", "photos/b.jpg,Q,blue,val", "other/a.jpg,Q,pink,test"]
    assert prepare(table(*rows), "--label-space", "groups.json") == 0
    assert PreparedDataset.open("data").label_space().groups == {"hue": ["red", "green", "blue"]}
    assert column("group") == {"train": ["hue"], "validation": ["hue"], "test": [None]}


def test_photos_are_found_after_moving_the_dataset_or_the_whole_project(tmp_path, monkeypatch):
    prepare(table("photos/a.jpg,Q,x,train"))
    monkeypatch.chdir(tmp_path)
    shutil.copytree("project/data", "alone")
    assert PreparedDataset.open("alone").photo_root == tmp_path / "project"
    Path("project").rename("moved")
    assert PreparedDataset.open("moved/data").photo_root == tmp_path / "moved"


def test_photos_outside_the_table_folder_get_ids_without_local_folders():
    Path("tables").mkdir()
    prepare(table(f"{Path.cwd()}/photos/a.jpg,Q,x,train", "../photos/b.jpg,Q,x,val", name="tables/q.csv"))
    assert column("image") == {"train": ["a.jpg"], "validation": ["b.jpg"]}


def test_a_rebuild_never_serves_stale_rows(tmp_path):
    from datasets import load_dataset

    for answer in ["old", "new"]:
        assert prepare(table(f"photos/a.jpg,Q,{answer},train")) == 0
        assert load_dataset("data", cache_dir=str(tmp_path / "cache"))["train"]["answer"][:] == [answer]


@pytest.mark.parametrize("name", ["README.md", "questions/train.parquet"])
def test_an_edited_dataset_is_replaced_only_on_request_and_the_edit_is_kept(capsys, name):
    prepare(table("photos/a.jpg,Q,x,train"))
    Path("data", name).write_text("mine")
    assert prepare("q.csv") == 1
    assert name in capsys.readouterr().err
    assert Path("data", name).read_text() == "mine"
    assert prepare("q.csv", "--overwrite") == prepare("q.csv") == 0
    assert Path("data.bak", name).read_text() == "mine"


@pytest.mark.parametrize("is_dataset", [True, False])
@pytest.mark.parametrize("name", ["notes.txt", ".git/HEAD"])
def test_other_files_are_never_deleted(capsys, name, is_dataset):
    table("photos/a.jpg,Q,x,train")
    if is_dataset:
        prepare("q.csv")
    Path("data", name).parent.mkdir(parents=True, exist_ok=True)
    Path("data", name).write_text("mine")
    assert prepare("q.csv") == prepare("q.csv", "--overwrite") == 1
    message = capsys.readouterr().err
    assert name in message and "--overwrite" not in message
    assert Path("data", name).read_text() == "mine"


@pytest.mark.parametrize("out", [".", "photos", "other", "linked"])
def test_overwrite_never_deletes_sources_or_photos(capsys, out):
    Path("linked").mkdir()
    Path("linked/a.jpg").symlink_to(Path("other/a.jpg").resolve())
    table("photos/a.jpg,Q,x,train", "linked/a.jpg,Q,x,train")
    before = sorted(Path().rglob("*"))
    assert prepare("q.csv", "--overwrite", out=out) == 1
    assert "would delete" in capsys.readouterr().err
    assert sorted(Path().rglob("*")) == before


KILL_AT_THE_CARD = """
import os, signal, hf_vqa.data.writing
hf_vqa.data.writing.dataset_card = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")
@pytest.mark.parametrize("fault", [KILL_AT_THE_CARD, FULL_DISK], ids=["kill", "full disk"])
def test_a_failed_rebuild_keeps_the_earlier_dataset_and_a_rerun_is_whole(fault):
    prepare(table("photos/a.jpg,Q,old,train"))
    command = ["prepare", "table", table("photos/a.jpg,Q,new,train"), "--out", "data"]
    script = f"{fault}\nfrom hf_vqa.cli.main import main\nraise SystemExit(main({command}))"
    result = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert result.returncode == (1 if fault == FULL_DISK else -signal.SIGKILL)
    assert "Traceback" not in result.stderr
    assert column("answer") == {"train": ["old"]}
    assert prepare("q.csv") == prepare("q.csv", out="unbroken") == 0
    assert PreparedDataset.open("data").fingerprint == PreparedDataset.open("unbroken").fingerprint


def test_real_questions_with_ten_answers(shared_data):
    assert prepare(shared_data / "coco" / "ten_answers.json") == 0
    assert [len(answers) for split in column("answers").values() for answers in split] == [10] * 896
