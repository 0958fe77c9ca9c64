"""What a trained KM-net promises its users."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hf_vqa
from hf_vqa import InputError
from hf_vqa.inference.photos import GivenPhotos
from hf_vqa.knowledge.layouts import parse_layout
from tests import tiny

ROLLING = "Which thing in this image is used for rolling?"


def best(vqa, photo, question):
    return vqa(image=photo, question=question)[0]


def without(world, facts):
    return hf_vqa.pipelines.VqaPipeline(world.vqa.model.without_facts(facts), processor=world.vqa.processor)


@pytest.mark.parametrize("options", [(), ("--given-layout",)])
def test_it_learns_the_benchmark(world, options, capsys):
    data = "--data", world.dataset.folder, "--split", "test"
    assert tiny.run("evaluate", "--model", world.folder, *data, "--json", "--diagnose", *options) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["accuracy"] > 60 and result["triplets"]["precision"] > 60
    assert result["diagnosis"]["layout"]["accuracy"] > 70


def test_the_evidence_is_the_execution_that_gave_the_answer(world):
    rows = list(world.dataset.rows("test"))
    results = world.vqa([world.dataset.photo_root / row["image"] for row in rows], [row["question"] for row in rows])
    answers = [answer for answers in results for answer in answers if answer["answer"]]
    known = set(world.vqa.model.facts)
    assert {len(answer["steps"]) for answer in answers} == {1, 2}
    for answer in answers:
        assert answer["facts"] == [step["fact"] for step in answer["steps"]]
        assert answer["answer"] == answer["steps"][-1]["answer"]
        assert answer["box"] in [step["box"] for step in answer["steps"]]
        for query, step in zip(parse_layout(answer["layout"]).steps(), answer["steps"], strict=True):
            assert step["answer"] in step["fact"] and parse_layout(step["query"]).symbol == query.symbol
            assert query.source == "I" or tuple(step["fact"]) in known
            assert step["sentence"].startswith("The photo shows" if query.source == "I" else "The facts say")
        if len(answer["steps"]) == 2:
            assert answer["steps"][0]["answer"] in answer["facts"][1]


def test_deleting_the_cited_fact_withdraws_the_answer_and_leaves_the_original(world):
    photo = world.photo("circle")
    answer = best(world.vqa, photo, ROLLING)
    assert (answer["answer"], answer["facts"]) == ("circle", [["circle", "UsedFor", "rolling"]])
    withdrawn = best(without(world, [("Circles", "used for", "rolling")]), photo, ROLLING)
    assert (withdrawn["answer"], withdrawn["facts"]) == (None, []) and "No known fact" in withdrawn["note"]
    assert best(world.vqa, photo, ROLLING) == answer


@pytest.mark.parametrize(
    ("fact", "question", "expected"),
    [
        (("Squares", "used for", "zorbing"), "Which thing here is used for zorbing?", "square"),
        (("square", "UsedFor", "zorb"), "Which thing here is used for zorbing?", "square"),
        (("square", "afraid of", "the Jabberwock"), "What is the square afraid of?", "the Jabberwock"),
        (("square", "afraid of", "the Jabberwock"), "Which thing is afraid of the Jabberwock?", "square"),
        (("square", "used for", "chess"), "What is the square used for?", "chess"),
    ],
)
def test_an_added_fact_is_used_at_once(world, fact, question, expected):
    photo, informed = world.photo("square"), world.vqa.with_facts([fact])
    answer = best(informed, photo, question)
    assert (answer["answer"], answer["facts"]) == (expected, [list(fact)])
    assert best(world.vqa, photo, question)["facts"] != [list(fact)]
    assert informed.model.visual is world.vqa.model.visual


def test_the_photo_chooses_between_facts(world):
    vqa = world.vqa.with_facts([("circle", "used for", "zorbing"), ("cross", "used for", "zorbing")])
    for has, lacks in [("circle", "cross"), ("cross", "circle")]:
        assert best(vqa, world.photo(has, lacks), "Which thing here is used for zorbing?")["answer"] == has


def test_facts_are_saved_with_the_model_and_added_ones_stay_first(world, tmp_path):
    world.vqa.with_facts([("square", "used for", 'a "game", or two')]).save_pretrained(tmp_path)
    assert "circle,UsedFor,rolling" in (tmp_path / "facts.csv").read_text()
    answer = best(hf_vqa.pipeline(tmp_path), world.photo("square"), "What is the square used for?")
    assert answer["answer"] == 'a "game", or two'
    world.vqa.save_pretrained(tmp_path)
    assert list(hf_vqa.pipeline(tmp_path).model.facts) == list(world.vqa.model.facts)


@pytest.mark.parametrize("facts", [("cat", "has", "fur"), [("cat", "has")], [("cat", " ", "fur")], [(1, 2, 3)], None])
def test_what_is_not_a_list_of_triplets_is_refused(world, facts):
    with pytest.raises(InputError, match=r"three texts|list of triplets"):
        world.vqa.with_facts(facts)


@given(
    st.text(min_size=1, max_size=60)
    | st.lists(st.sampled_from([*ROLLING.split(), "circle", '"', "above", "İ"])).map(" ".join)
)
def test_any_text_gives_an_answer_or_a_message(world, question):
    if not question.strip():
        with pytest.raises(InputError, match="empty"):
            best(world.vqa, world.photo("circle"), question)
        return
    answer = best(world.vqa, world.photo("circle"), question)
    assert answer["answer"] or answer["note"]
    assert 0 <= answer["score"] <= 1 and (answer["answer"] is None or parse_layout(answer["layout"]))
    assert world.vqa.model.parse(world.vqa.processor, [question])


def test_a_given_layout_replaces_the_questions(world):
    model = world.vqa.model
    photos = GivenPhotos([{"image": world.photo("circle")}], model.config.feature_spec, model.device)
    regions = photos.regions(np.array([0]), model.device)
    layouts = ["(Q_ar_K wheel AtLocation)", "(Q_ab_K (Q_rb_K UsedFor rolling) round)", "(Q_ar_K wheel UsedFor)"]
    layouts.append("(Q_ab_I (Q_rb_K UsedFor rolling) (Q_rb_K UsedFor adding))")
    rows = [{"question": ROLLING, "layout": layout} for layout in layouts]
    answers = [found[0] for found in model.answer(world.vqa.processor, regions, np.zeros(4, int), rows)]
    assert [answer["answer"] for answer in answers] == ["garage", "HasProperty", None, None]


def test_a_route_through_the_photo_does_not_come_back_to_its_start(world):
    model = world.vqa.model
    photos = GivenPhotos([{"image": world.photo("circle")}], model.config.feature_spec, model.device)
    rows = [{"question": ROLLING, "layout": "(Q_rb_I above (Q_ar_I circle above))"}]
    (answers,) = model.answer(
        world.vqa.processor, photos.regions(np.array([0]), model.device), np.zeros(1, int), rows, 9
    )
    assert {answer["answer"] for answer in answers} == {"square", "triangle", "cross"}


def test_forward_answers_as_the_pipeline_does(world):
    photo = world.photo("circle")
    output = world.vqa.model(**world.vqa.processor(photo, ROLLING))
    assert output.answers[0][0]["facts"] == best(world.vqa, photo, ROLLING)["facts"] != []


def test_a_score_does_not_depend_on_how_many_answers_are_asked_for(world):
    rows = list(world.dataset.rows("test"))[:30]
    asked = [world.dataset.photo_root / row["image"] for row in rows], [row["question"] for row in rows]
    for few, many in zip(world.vqa(*asked, top_k=1), world.vqa(*asked, top_k=9), strict=True):
        assert few[0] == many[0]


def test_a_thing_that_the_photo_lacks_is_no_answer(world):
    photos = [path for path, names in world.shapes.items() if "circle" not in names]
    assert np.mean([answers[0]["answer"] is None for answers in world.vqa(photos, ROLLING)]) > 0.8


def test_choices_keep_to_the_facts(world):
    photo = world.photo("circle")
    assert world.vqa(photo, ROLLING, choices=["Circles", "Squares"])[0]["answer"] == "Circles"
    assert "choices" in world.vqa(photo, ROLLING, choices=["tea", "coffee"])[0]["note"]


def test_growing_adds_the_new_datas_things_and_facts(world, few_hvqr, tmp_path):
    arguments = "--from", world.folder, "--data", few_hvqr, "--out", tmp_path / "grown"
    assert tiny.run("train", *arguments, "--set", "epochs=1", "learning_rate=1e-6") == 0
    grown, before = hf_vqa.pipeline(tmp_path / "grown"), world.vqa.model
    assert set(grown.model.facts) > set(before.facts)
    assert set(grown.model.config.scene_things) > set(before.config.scene_things)
    assert best(grown, world.photo("circle"), ROLLING)["answer"] == "circle"
