"""What a KM-net keeps: in a checkpoint of format 1, in a copy, and in the cache."""

import copy
import pickle

import torch

from hf_vqa.demo.answering import Answerer
from hf_vqa.knowledge.index import BLOCK, CACHE
from hf_vqa.models.loading import load_model
from hf_vqa.training import checkpoints
from tests.stored_samples import FOLDER, PHOTO

RELEASED = FOLDER / "kmnet_v1"


def test_a_checkpoint_from_before_the_ranker_loads(tmp_path, monkeypatch):
    model, earlier = load_model(RELEASED)[0], load_model(RELEASED)[0]
    del earlier.ranker
    progress = checkpoints.Progress(3, best_weights=checkpoints.copy_of_weights(earlier))
    optimizer = torch.optim.AdamW(model.parts()["all"])
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 1)
        checkpoints.save_checkpoint(tmp_path / "run", "", progress, earlier, optimizer, None)
    resumed = checkpoints.load_checkpoint(tmp_path / "run", model, optimizer, None)
    assert resumed.step == 3 and resumed.best_weights.keys() == model.state_dict().keys()


def test_it_can_be_copied_and_pickled():
    model = load_model(RELEASED)[0]
    assert list(copy.deepcopy(model).facts) == list(pickle.loads(pickle.dumps(model)).facts) == list(model.facts)


def test_a_visitors_facts_leave_nothing_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path))
    table = tmp_path / "facts.csv"
    table.write_text("subject,relation,object\n" + "".join(f"box {at},holds,{at}\n" for at in range(2 * BLOCK)))
    answerer = Answerer([str(RELEASED)], [table])
    before = (tmp_path / CACHE).read_bytes()
    answerer(str(PHOTO), "What is the circle used for?", RELEASED.name, [["circle", "used for", "a secret"]], [])
    assert (tmp_path / CACHE).read_bytes() == before
