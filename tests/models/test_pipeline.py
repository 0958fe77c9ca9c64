import json
import random
import shutil
from collections.abc import Iterator

import numpy as np
import pytest
from PIL import ExifTags, Image

import hf_vqa
from hf_vqa import InputError
from hf_vqa.data.prepared import PreparedDataset
from hf_vqa.limits import MAX_QUESTION_CHARACTERS
from hf_vqa.training.run import train
from hf_vqa.vision.backbones import PixelBackbone
from hf_vqa.vision.text_anchors import TextAnchors, text_anchors
from tests import tiny

QUESTION = "What color is the shape at the top left?"


@pytest.fixture(scope="module")
def vqa(drawn_dag):
    return hf_vqa.pipeline(drawn_dag)


@pytest.fixture(scope="module")
def rows(drawn):
    dataset = PreparedDataset.open(drawn)
    return [
        {"image": str(dataset.photo_root / row["image"]), "question": row["question"], "answer": row["answer"]}
        for row in dataset.rows("test")
    ]


def best(results):
    return [answers[0]["answer"] for answers in results]


def test_shuffling_the_photos_makes_accuracy_collapse(vqa, rows):
    photos = [row["image"] for row in rows]
    questions, truths = [row["question"] for row in rows], [row["answer"] for row in rows]
    seen, shuffled = (
        sum(map(str.__eq__, best(vqa(images, questions)), truths)) / len(rows)
        for images in (photos, random.Random(0).sample(photos, len(photos)))
    )
    assert seen > 0.6 and shuffled < 0.45  # guessing within the right group gives 0.35


def test_the_pipeline_and_evaluate_agree(vqa, rows, drawn, drawn_dag, capsys):
    assert tiny.run("evaluate", "--model", drawn_dag, "--data", drawn, "--split", "test", "--json") == 0
    right = sum(answer == row["answer"] for answer, row in zip(best(vqa(rows)), rows, strict=True))
    assert json.loads(capsys.readouterr().out)["accuracy"] == pytest.approx(100 * right / len(rows), abs=1)


def test_answers_are_ranked_and_carry_their_evidence(vqa, rows):
    answers = vqa(image=rows[0]["image"], question=QUESTION, top_k=3)
    scores = [answer["score"] for answer in answers]
    assert len({answer["answer"] for answer in answers}) == 3
    assert scores == sorted(scores, reverse=True) and 0 < sum(scores) <= 1
    assert answers[0].keys() == {"answer", "score", "group", "box"} and answers[0]["group"] == "color"


def test_every_form_of_input_gives_the_same_answers(vqa, rows):
    import datasets

    rows = rows[:21:3]
    paths, questions = [row["image"] for row in rows], [row["question"] for row in rows]
    expected = [vqa(path, question)[0]["answer"] for path, question in zip(paths, questions, strict=True)]
    dataset = datasets.Dataset.from_list(rows)
    assert len(set(expected)) > 1
    assert best(vqa(paths, questions, batch_size=2)) == expected
    assert best(vqa([Image.open(path) for path in paths], questions)) == expected
    assert best(vqa(row) for row in rows) == best(vqa(rows)) == best(vqa(dataset)) == expected
    assert best(vqa(dataset.cast_column("image", datasets.Image()))) == expected
    assert best(vqa(dataset.cast_column("image", datasets.Image(decode=False)))) == expected
    assert best(vqa(dataset.to_iterable_dataset())) == expected
    assert best(vqa(paths[0], questions[:3])) == expected[:3]
    assert best(vqa(paths, questions[0]))[0] == expected[0]
    assert vqa([]) == []


def test_a_stream_is_answered_as_it_comes(vqa, rows):
    stream = iter(rows)
    results = vqa(stream, batch_size=4)
    assert isinstance(results, Iterator) and next(results)
    assert len(list(stream)) == len(rows) - 4


def test_the_model_abstains_below_the_threshold(vqa, rows):
    first, second, *_ = vqa(rows[0])
    assert vqa(rows[0], threshold=(first["score"] + second["score"]) / 2) == [first]
    assert vqa(rows[0], threshold=1) == [first | {"answer": None, "best_guess": first["answer"]}]


def test_boxes_fit_the_photo_as_its_owner_sees_it(vqa, rows, tmp_path):
    upright = Image.open(rows[0]["image"]).resize((1200, 600))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.jpg", exif=exif, quality=100, subsampling=0)
    square = vqa(rows[0])[0]["box"]
    expected = [edge / 224 * side for edge, side in zip(square, upright.size * 2, strict=True)]
    for photo in (upright, tmp_path / "phone.jpg", Image.open(tmp_path / "phone.jpg")):
        assert vqa(photo, rows[0]["question"])[0]["box"] == pytest.approx(expected, abs=4)


def test_a_follow_up_skips_the_backbone_until_the_photo_changes(vqa, tmp_path, monkeypatch):
    passes, real = [], PixelBackbone.patches
    monkeypatch.setattr(PixelBackbone, "patches", lambda self, pixels: passes.append(1) or real(self, pixels))
    picture = Image.new("RGB", (50, 50))
    for colour in ((220, 30, 31), (30, 70, 221)):
        picture.paste(colour, (0, 0, 50, 50))
        picture.save(tmp_path / "photo.bmp")
        for photo in (picture, tmp_path / "photo.bmp"):
            passes.clear()
            vqa(photo, QUESTION), vqa(photo, "How many shapes are there?")
            assert len(passes) == 1


@pytest.mark.parametrize("question", ["???", "[PAD]", "这是什么颜色", "\ud800 color", "a " * 500])
def test_odd_questions_are_answered(vqa, tiny_model, rows, question):
    for pipeline in (vqa, hf_vqa.pipeline(tiny_model("dag"))):
        assert 0 < pipeline(rows[0]["image"], question)[0]["score"] <= 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question": " "}, "the question is empty"),
        ({"question": 7}, "must be text"),
        ({"question": "a" * (MAX_QUESTION_CHARACTERS + 1)}, "the limit is"),
        ({"question": None}, "give an image and a question"),
        ({"image": "absent.jpg"}, "absent.jpg: no such photo"),
        ({"image": __file__}, "cannot be read as a photo"),
        ({"image": 3}, "a path or a PIL image"),
        ({"image": [__file__] * 2, "question": ["a", "b", "c"]}, "2 photos and 3 questions"),
        ({"image": "http://127.0.0.1/cat.jpg"}, "not downloaded"),
        ({"image": np.zeros((4, 4, 3))}, "fromarray"),
        ({"top_k": 0}, "top_k"),
        ({"batch_size": -1}, "batch_size"),
        ({"threshold": "high"}, "between 0 and 1"),
        ({"threshold": 50}, "between 0 and 1"),
        ({"topk": 2}, "no option 'topk'"),
    ],
)
def test_bad_input_gets_a_clear_message(vqa, rows, change, message):
    with pytest.raises(InputError, match=message):
        vqa(**{"image": rows[0]["image"], "question": QUESTION} | change)


def test_a_saved_pipeline_loads_again(vqa, rows, tmp_path):
    vqa.save_pretrained(tmp_path)
    assert hf_vqa.pipeline(tmp_path)(rows[0]) == tiny.nearly(vqa(rows[0]))


def test_new_words_are_told_apart_only_by_an_anchored_model(vqa, tiny_model, rows):
    def scores(pipeline):
        return [pipeline(rows[0]["image"], f"Is there a {word}?")[0]["score"] for word in ("forklift", "kiwi")]

    assert len(set(scores(vqa))) == 1
    anchored = hf_vqa.pipeline(tiny_model("dag"))
    together = anchored(rows[0]["image"], ["Is there a forklift?", "Is there a kiwi?"])
    assert len(set(scores(anchored))) == 2
    assert [answers[0]["score"] for answers in together] == pytest.approx(scores(anchored), abs=1e-5)


def test_a_concept_is_added_without_training(tiny_model, rows, tmp_path):
    before = hf_vqa.pipeline(tiny_model("dag"))
    before.model.config.calibration = None
    after = before.with_concepts({"color": ["Teal"]})
    old, new = ({item["answer"]: item for item in vqa(rows[0], top_k=99)} for vqa in (before, after))
    assert new.keys() - old.keys() == {"teal"} and new["teal"]["group"] == "color"
    for first, second in [("red", "blue"), ("circle", "cross"), ("yes", "no")]:  # rivals keep their odds
        assert new[first]["score"] / new[second]["score"] == pytest.approx(
            old[first]["score"] / old[second]["score"], rel=1e-4
        )
    after.save_pretrained(tmp_path)
    assert hf_vqa.pipeline(tmp_path)(rows[0], top_k=99) == tiny.nearly(after(rows[0], top_k=99))


def test_concepts_that_cannot_be_added_get_a_clear_message(vqa, tiny_model):
    for pipeline, concepts, message in [
        (vqa, {"color": ["teal"]}, "no text tower"),
        (hf_vqa.pipeline(tiny_model("dag")), {"colour": ["teal"]}, "The groups are: .*color"),
        (hf_vqa.pipeline(tiny_model("mac")), {"color": ["teal"]}, "only to a dag model"),
    ]:
        with pytest.raises(InputError, match=message):
            pipeline.with_concepts(concepts)


def test_nothing_asked_gives_nothing(vqa, rows):
    assert vqa([]) == vqa([], []) == vqa(rows[0]["image"], []) == []
    with pytest.raises(InputError, match="at least one"):
        vqa.processor([], [])


def test_none_means_the_default_and_a_tilde_means_home(vqa, rows, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copy(rows[0]["image"], tmp_path / "a.png")
    assert vqa("~/a.png", QUESTION, top_k=None, threshold=None) == vqa(rows[0]["image"], QUESTION)


def test_a_lazy_picture_is_read_unless_its_file_is_closed(vqa, rows):
    with Image.open(rows[0]["image"]) as lazy, Image.open(rows[0]["image"]) as closed:
        assert vqa(lazy, QUESTION) == vqa(rows[0]["image"], QUESTION)
    with pytest.raises(InputError, match="closed before it was loaded"):
        vqa(closed, QUESTION)


def test_answering_needs_no_cache_and_training_says_how_to_move_it(tiny_model, few_drawn, rows, tmp_path, monkeypatch):
    def answers():
        text_anchors.cache_clear()
        return hf_vqa.pipeline(tiny_model("dag"))(rows[0]["image"], "Which zebra?")

    expected = answers()
    (tmp_path / "file").touch()
    monkeypatch.setenv("HF_VQA_CACHE", str(tmp_path / "file" / "cache"))
    assert answers() == tiny.nearly(expected)
    text_anchors.cache_clear()
    with pytest.raises(InputError, match="Set HF_VQA_CACHE"):
        train(few_drawn, tmp_path / "model", tiny.QUICK)


def test_training_on_embeds_only_what_is_new(tiny_model, rows, tmp_path, monkeypatch):
    table = tmp_path / "questions.csv"
    table.write_text(f"image,question,answer\n{rows[0]['image']},What color is the zebra?,teal\n")
    assert tiny.run("prepare", "table", table, "--out", tmp_path / "data") == 0
    start, embedded, embed = tiny_model("dag"), [], TextAnchors.__call__
    monkeypatch.setattr(TextAnchors, "__call__", lambda self, texts, _: embedded.extend(texts) or embed(self, texts))
    train(tmp_path / "data", tmp_path / "model", {"epochs": 1}, start=start)
    assert sorted(embedded) == ["teal", "zebra"]
