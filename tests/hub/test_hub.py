import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants
from transformers import AutoModel

import hf_vqa
from hf_vqa.data import photo_shards
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.writing import write_dataset
from hf_vqa.errors import InputError
from hf_vqa.files.outputs import edited_files, files_in
from hf_vqa.hub import push_model, upload
from hf_vqa.knowledge.scene_graphs import SceneGraph, SceneObject
from tests import tiny
from tests.stand_in_hub import READER, WRITER, Repo

ROW = {"question_id": "1", "image_id": "a.jpg", "image": "a.jpg", "question": "Q", "answer": "x"}
QUESTION = "What color is the circle?"
LOAD_BY_ID = """
import json, sys
import datasets, hf_vqa
from transformers import AutoModel, AutoProcessor
from hf_vqa.data.prepared import PreparedDataset

datasets.config.USE_PARQUET_EXPORT = False  # that service has an address of its own, whatever HF_ENDPOINT says
photo, question = sys.argv[1:]
model = AutoModel.from_pretrained("me/dag", trust_remote_code=True)
inputs = AutoProcessor.from_pretrained("me/dag")(photo, question)
print(json.dumps({
    "auto": model.config.id2label[int(model(**inputs).logits.argmax())],
    "dag": hf_vqa.pipeline("me/dag")(photo, question),
    "facts": list(hf_vqa.pipeline("me/kmnet").model.facts),
    "loaded": datasets.load_dataset("me/data")["test"]["question"][:],
    "prepared": [row["question"] for row in PreparedDataset.open("me/data").rows("test")],
}))
"""


@pytest.fixture(scope="module")
def model(few_drawn, tmp_path_factory):
    return tiny.train(few_drawn, tmp_path_factory.mktemp("models") / "mine")


@pytest.fixture(scope="module")
def kmnet(few_hvqr, tmp_path_factory):
    return tiny.train(few_hvqr, tmp_path_factory.mktemp("models") / "kmnet", model="kmnet")


def test_models_and_datasets_load_by_id_as_they_were(hub, few_drawn, kmnet, tmp_path):
    assert tiny.run("prepare", "drawn", "--photos", 14, "--out", tmp_path / "my data", "--push-to-hub", "me/data") == 0
    tiny.train(tmp_path / "my data", tmp_path / "dag", "--push-to-hub", "me/dag")
    taught = hf_vqa.pipeline(kmnet).with_facts([("circle", "UsedFor", "juggling")])
    taught.push_to_hub("me/kmnet")
    assert [repo.private for repo in hub.repos.values()] == [True] * 3
    everything = b"".join(content for repo in hub.repos.values() for content in repo.files.values())
    assert bytes(tmp_path.parent) not in everything and WRITER.encode() not in everything
    card = ModelCard(hub.repos["model", "me/dag"].files["README.md"].decode())
    assert card.data.eval_results[0].metric_value == round(
        tiny.record_of(tmp_path / "dag")["validation"]["accuracy"], 2
    )
    assert 'hf_vqa.pipeline("me/dag")\n' in card.text

    dataset = PreparedDataset.open(few_drawn)
    photo = dataset.photo_root / next(dataset.rows("test"))["image"]
    settings = {"HF_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        [sys.executable, "-c", LOAD_BY_ID, photo, QUESTION], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found, answers = json.loads(done.stdout), hf_vqa.pipeline(tmp_path / "dag")(photo, QUESTION)
    assert found["dag"] == [answer | {"score": pytest.approx(answer["score"], abs=1e-4)} for answer in answers]
    assert found["auto"] == answers[0]["answer"]
    assert found["facts"] == [list(fact) for fact in taught.model.facts]
    assert found["loaded"] == found["prepared"] == [row["question"] for row in dataset.rows("test")]


@pytest.mark.parametrize("load", [hf_vqa.pipeline, AutoModel.from_pretrained])
def test_push_to_hub_uploads_a_complete_private_checkpoint(hub, model, load):
    assert load(model).push_to_hub("mine") == f"{hub.address}/me/mine"
    repo = hub.repos["model", "me/mine"]
    assert repo.private and sorted(repo.files) == tiny.record_of(model)["files"]
    assert b"Validation accuracy" in repo.files["README.md"]
    assert not any(bytes(model.parent) in content for content in repo.files.values())


def test_a_model_with_no_card_gets_one_and_stray_files_stay(hub, model, tmp_path):
    hf_vqa.pipeline(model).save_pretrained(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    push_model(tmp_path, "my-team/mine", private=False)
    repo = hub.repos["model", "my-team/mine"]
    assert not repo.private and "notes.txt" not in repo.files
    assert ModelCard(repo.files["README.md"].decode()).data.pipeline_tag == "visual-question-answering"


def test_facts_of_an_earlier_upload_do_not_linger(hub, kmnet):
    hf_vqa.pipeline(kmnet).with_facts([("a", "b", "c")]).push_to_hub("me/kmnet")
    files = hub.repos["model", "me/kmnet"].files
    files["LICENSE"] = b"added on the Hub"
    assert "added_facts.csv" in files
    push_model(kmnet, "me/kmnet")
    assert "added_facts.csv" not in files and "LICENSE" in files


@pytest.mark.parametrize("kind", ["model", "dataset"])
def test_a_public_repository_takes_an_upload_only_when_told(hub, model, few_drawn, kind):
    repo = hub.repos[kind, "me/open"] = Repo(private=False)
    thing = hf_vqa.pipeline(model) if kind == "model" else PreparedDataset.open(few_drawn)
    with pytest.raises(InputError, match="already exists and is public"):
        thing.push_to_hub("open")
    assert not repo.files
    thing.push_to_hub("open", private=False)
    assert repo.files


def test_a_dataset_leaves_its_outside_photos_and_their_path_at_home(hub, tmp_path):
    dataset = write_dataset(tmp_path / "data", {"train": [ROW]}, kind="table", photo_root=tmp_path / "private_photos")
    (dataset.folder / "notes.txt").write_text("mine")
    dataset.push_to_hub("me/data")
    files = hub.repos["dataset", "me/data"].files
    assert set(files) == {"README.md", "hf_vqa_dataset.json", "questions/train.parquet"}
    assert not any(b"private_photos" in content for content in files.values())


@pytest.mark.parametrize(("text", "cause"), [("hf_" + "x" * 34, "access token"), (Path.home() / "a", "home folder")])
def test_a_token_or_a_path_in_a_card_stops_the_upload(hub, tmp_path, text, cause):
    dataset = write_dataset(tmp_path / "data", {"train": [ROW]}, kind="table", credit=f"From {text}")
    with pytest.raises(InputError, match=cause):
        dataset.push_to_hub("me/data")
    assert not hub.repos


@pytest.mark.parametrize(
    "text",
    [
        "hf_" + "x" * 34,
        r"C:\Users\José\Pictures\a.jpg",
        "d:/users/ann/a.jpg",
        "C/Users/ann/a.jpg",
        "see\n/home/ann/a.jpg",
        "file:///Users/ann/a.jpg",
        "net/people/ann/a.jpg",
    ],
)
def test_personal_text_stops_an_upload_wherever_it_is(hub, tmp_path, monkeypatch, text):
    monkeypatch.setattr(Path, "home", lambda: Path("/net/people/ann"))
    rows = [ROW, ROW | {"question_id": "2"}]
    places = {
        "the image of row 2": {"splits": {"train": [ROW, rows[1] | {"image": text}]}},
        "the answers of row 2": {"splits": {"train": [ROW, rows[1] | {"answer": "x", "answers": ["x", text]}]}},
        "the objects of row 1": {"scene_graphs": [SceneGraph("1", 1, 1, (SceneObject("a", None, (text,)),), ())]},
    }
    for place, parts in places.items():
        with pytest.raises(InputError, match=place):
            write_dataset(tmp_path / "data", **{"splits": {"train": rows}} | parts, kind="table").push_to_hub("me/a")
    table = f"a,b,c\n{text},b,c"
    for content in [table.encode(), table.encode("utf-16"), json.dumps([0, text], indent=0).encode()]:
        with pytest.raises(InputError, match=r"facts\.csv: line [23] holds"):
            upload({"facts.csv": content}, "me/a", "model", True, replacing=())
    assert not hub.repos


@pytest.mark.parametrize("home", ["/root", "/home/ann"])
def test_ordinary_text_is_uploaded(hub, tmp_path, monkeypatch, home):
    monkeypatch.setattr(Path, "home", lambda: Path(home))
    texts = ["https://example.org/home/news/", "root/stem/leaf", "/c/en/root/n", "home/away", "home/annex/a.jpg"]
    rows = [ROW | {"question_id": text, "question": text} for text in texts]
    write_dataset(tmp_path / "data", {"train": rows}, kind="table", credit=" ".join(texts)).push_to_hub("me/data")
    assert "questions/train.parquet" in hub.repos["dataset", "me/data"].files


def test_a_large_upload_keeps_within_the_hubs_limits(hub):
    repo = hub.repos["dataset", "me/data"] = Repo(True, {"parts/old": b"old"})
    files = {"index": b"all"} | {f"parts/{number}": b"%d" % number for number in range(150)}
    upload(files, "me/data", "dataset", True, replacing=["parts/*"])
    assert repo.files == files and [len(commit) for commit in repo.commits] == [100, 52]
    assert "index" in repo.commits[-1]
    with pytest.raises(InputError, match="10,001 files"):
        upload({f"parts/{number}": b"" for number in range(10_001)}, "me/more", "dataset", True, replacing=())


def test_many_photos_travel_packed_and_come_back_whole(hub, drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(photo_shards, "SHARD_BYTES", sum(path.stat().st_size for path in drawn.rglob("*.png")) * 0.4)
    PreparedDataset.open(drawn).push_to_hub("me/data")
    repo = hub.repos["dataset", "me/data"]
    assert len(repo.commits) == 1 and sum("photos/" in name for name in repo.files) == 3
    found = PreparedDataset.open("me/data")
    assert found.photo_root == found.folder / "photos"
    assert files_in(found.folder) == files_in(drawn) and not edited_files(found.folder, found.manifest.files)


def test_a_local_backbone_is_refused(hub, tiny_model, tiny_siglip, few_drawn, tmp_path, capsys):
    with pytest.raises(InputError, match="the backbone is the local folder"):
        hf_vqa.pipeline(tiny_model("dag")).push_to_hub("me/dag")
    arguments = tiny.train_arguments(few_drawn, tmp_path / "out", "--push-to-hub", "me/dag", backbone=tiny_siglip)
    assert tiny.run("train", *arguments) == 1
    assert "the backbone is the local folder" in capsys.readouterr().err
    assert not hub.repos and not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["train", "prepare"])
@pytest.mark.parametrize(
    ("repo", "token", "cause"),
    [
        ("me/my model", WRITER, "is not a repository name"),
        ("you/mine", WRITER, "only under me, my-team"),
        ("me/mine", "", "needs a login"),
        ("me/mine", "expired", "did not accept the login"),
        ("me/mine", READER, "may only read"),
    ],
)
def test_a_bad_destination_is_found_before_the_work(
    hub, few_drawn, tmp_path, monkeypatch, capsys, command, repo, token, cause
):
    monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    source = ["--data", few_drawn, "--backbone", "pixels"] if command == "train" else ["drawn"]
    assert tiny.run(command, *source, "--out", tmp_path / "out", "--push-to-hub", repo) == 1
    assert cause in capsys.readouterr().err
    assert not hub.repos and not (tmp_path / "out").exists()


def test_failures_say_what_to_do(hub, model, tmp_path):
    loaded = AutoModel.from_pretrained(model)
    with pytest.raises(InputError, match="call its push_to_hub"):
        loaded.save_pretrained(tmp_path, push_to_hub=True)
    loaded.name_or_path = ""
    with pytest.raises(InputError, match="processor="):
        loaded.push_to_hub("me/mine")
    shutil.copytree(model, tmp_path / "half", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(InputError, match="is not a complete model"):
        push_model(tmp_path / "half", "me/mine")
    hub.is_full = True
    with pytest.raises(InputError, match=r"the upload failed.*Storage limit"):
        push_model(model, "me/mine")


def test_a_processor_alone_is_uploaded_privately(hub, model):
    hf_vqa.pipeline(model).processor.push_to_hub("me/words")
    repo = hub.repos["model", "me/words"]
    assert repo.private and "tokenizer.json" in repo.files
