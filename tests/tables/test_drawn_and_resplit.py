from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hf_vqa.cli.main import main
from hf_vqa.data.drawn import COLORS, prepare_drawn
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.data.resplit import change_priors, choose_test_groups, mean_total_variation
from hf_vqa.data.writing import write_dataset


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return prepare_drawn(tmp_path_factory.mktemp("drawn") / "world", 420)


def test_drawn_graphs_and_answers_match_the_pixels(drawn):
    assert drawn.photo_root.is_relative_to(drawn.folder)
    graphs = {graph.image_id: graph for graph in drawn.scene_graphs()}
    for row in drawn.rows("test"):
        for thing in graphs[row["image_id"]].objects:
            if row["question"] == f"What color is the {thing.name}?":
                centre = 112 * (thing.box[0] + thing.box[2]), 112 * (thing.box[1] + thing.box[3])
                with Image.open(drawn.photo_root / row["image"]) as photo:
                    assert photo.getpixel(tuple(map(int, centre))) == COLORS[row["answer"]]


def test_drawn_questions_do_not_give_their_answers_away(drawn):
    answers = defaultdict(Counter)
    for row in drawn.rows("train"):
        answers[row["question"]][row["answer"]] += 1
    rows = [*drawn.rows("validation"), *drawn.rows("test")]
    chance = sum(1 / len(answers[row["question"]]) for row in rows)
    right = sum(answers[row["question"]].most_common(1)[0][0] == row["answer"] for row in rows)
    assert abs(right - chance) / len(rows) < 0.05


def test_total_variation_by_hand():
    train = Counter({("is", "yes"): 3, ("is", "no"): 1, ("what", "cat"): 5})
    test = Counter({("is", "yes"): 1, ("is", "no"): 1, ("what", "cat"): 1, ("who", "me"): 1})
    assert mean_total_variation(train, test) == pytest.approx((2 * 0.25 + 1 * 0 + 1 * 1) / 4)


@given(st.dictionaries(st.tuples(st.sampled_from("abcd"), st.sampled_from("abxyz")), st.integers(1, 50), min_size=1))
def test_train_covers_every_test_concept(sizes):
    test = choose_test_groups(Counter(sizes))
    train = sizes.keys() - test
    assert {kind for kind, _ in test} <= {kind for kind, _ in train}
    assert {answer for _, answer in test} <= {answer for _, answer in train}
    assert sum(sizes[group] for group in test) <= sum(sizes.values()) / 3


def test_changing_priors_moves_whole_groups_and_leaves_the_source_test_alone(tmp_path):
    def rows(split):
        for number in range(300):
            question = f"{['Is there', 'Are these', 'Does it'][number % 3]} thing{split}{number}?"
            answer = ["yes", "no"][number // 3 % 2]
            yield {
                "question_id": f"{split}{number}",
                "image_id": f"{split}{number // 2}",
                "question": question,
                "answer": answer,
            }

    splits = {split: rows(split) for split in ("train", "validation", "test")}
    source = write_dataset(tmp_path / "source", splits, kind="table", facts=[("a", "IsA", "b")])
    dataset, shift = change_priors(source, tmp_path / "changed")
    train, validation, test = (list(dataset.rows(split)) for split in splits)
    expected = [row["question_id"] for split in ("train", "validation") for row in rows(split)]
    assert sorted(row["question_id"] for row in train + validation + test) == sorted(expected)
    groups = [{(row["question_type"], row["answer"]) for row in part} for part in (train + validation, test)]
    assert groups[0].isdisjoint(groups[1])
    assert {kind for kind, _ in groups[0]} == {"is there", "are these", "does it"}
    photos = [{row["image_id"] for row in part} for part in (train, validation, test)]
    assert photos[0].isdisjoint(photos[1])
    assert (shift.before, shift.after, shift.shared_photos) == (0, 1, len(photos[0] & photos[2]))
    assert list(dataset.facts()) == [("a", "IsA", "b")]


def test_changing_priors_keeps_photos_and_never_replaces_its_source(drawn, tmp_path, capsys):
    command = ["prepare", "changing-priors", str(drawn.folder), "--overwrite", "--out"]
    assert main([*command, str(drawn.folder)]) == 1
    assert main([*command, str(tmp_path / "changed")]) == 0
    assert "total variation" in capsys.readouterr().out
    changed = PreparedDataset.open(tmp_path / "changed")
    assert all((changed.photo_root / row["image"]).is_file() for row in changed.rows("test"))
