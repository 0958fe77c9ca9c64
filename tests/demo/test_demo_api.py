from itertools import cycle
from pathlib import Path
from unittest.mock import Mock

import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image

from hf_vqa.demo.answering import AUTOMATIC, EDITED_COPIES
from hf_vqa.demo.suggestions import examples, follow_ups
from hf_vqa.limits import MAX_DEMO_BATCH, MAX_DEMO_EDITS, MAX_UPLOAD_BYTES
from hf_vqa.vision.photos import load_photo
from tests import tiny

QUESTION = "What color is the circle?"


@pytest.fixture(scope="module")
def client(address):
    client = Client(address, token=False, analytics_enabled=False, verbose=False)
    yield client
    client.close()


def test_the_api_gives_the_pipelines_list_and_nothing_else(client, answerer, photo):
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/answer", "/answer_batch"]
    answers = client.predict(handle_file(photo), QUESTION, api_name="/answer")
    assert answers == answerer.pipelines["dag"](photo, QUESTION)
    assert answers[0]["box"][2] <= 40


def test_the_api_takes_choices_and_its_first_arguments_by_place(client, photo):
    answers = client.predict(handle_file(photo), QUESTION, "dag", [], [], choices=["Teal", "Rust"], api_name="/answer")
    assert {answer["answer"] for answer in answers} == {"Teal", "Rust"}


def test_a_batch_gives_each_questions_answers_in_order(client, answerer, photo, tmp_path):
    Image.new("RGB", (50, 30), "blue").save(other := tmp_path / "other.png")
    questions = [QUESTION, "What is the cup on?", "Is there a square?"]
    for photos in ([photo], [photo, other, other]):
        batch = client.predict([*map(handle_file, photos)], questions, api_name="/answer_batch")
        pairs = zip(cycle(photos), questions)
        assert batch == tiny.nearly([answerer(str(one), text, AUTOMATIC, [], [])[1] for one, text in pairs], 1e-4)


def test_a_bad_batch_gets_a_plain_message(client, photo, tmp_path):
    (notes := tmp_path / "notes.jpg").write_text("not a photo")
    for photos, questions, message in [
        ([photo, notes], [QUESTION], "^File 2 cannot be read as a photo"),
        ([photo, photo], [QUESTION] * 3, "2 photos and 3 questions"),
        ([photo], [QUESTION] * (MAX_DEMO_BATCH + 1), "from 1 to 64 questions"),
        ([photo], [3], "must be text"),
        ([], [QUESTION], "Choose a photo"),
    ]:
        with pytest.raises(AppError, match=message):
            client.predict([*map(handle_file, photos)], questions, api_name="/answer_batch")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"question": " "}, "The question is empty"),
        ({"question": "a" * 1001}, "the limit is 1,000"),
        ({"facts": [["a", "", "c"]]}, "row 1 needs each of subject, relation, object"),
        ({"facts": [["a", "b", "c"]] * (MAX_DEMO_EDITS + 1)}, "at most 100 rows"),
        ({"facts": [["a" * 1000, "b", "c"]]}, "row 1 is longer than"),
        ({"choices": {"a": "b"}}, "Choices must be a list"),
        ({"concepts": {"color": "teal"}}, "must be a list"),
        ({"concepts": [["<b>hue</b>", "teal"]]}, "no group '&lt;b&gt;hue"),
    ],
)
def test_bad_input_gets_a_plain_message(client, photo, options, message):
    with pytest.raises(AppError, match=message):
        client.predict(**{"photo": handle_file(photo), "question": QUESTION} | options, api_name="/answer")


def test_a_file_that_is_no_photo_is_refused_without_the_servers_path(client, tmp_path):
    (tmp_path / "notes.jpg").write_text("not a photo")
    with pytest.raises(AppError, match="The file cannot be read as a photo") as refusal:
        client.predict(handle_file(tmp_path / "notes.jpg"), QUESTION, api_name="/answer")
    assert "uploads" not in str(refusal.value)


def test_an_upload_past_the_limit_is_refused(client, tmp_path):
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)
    with pytest.raises(ValueError, match="exceeds the maximum file size"):
        client.predict(handle_file(tmp_path / "huge.png"), QUESTION, api_name="/answer")


def test_edits_change_copies_of_which_few_are_kept(answerer, photo):
    def answers(concepts):
        return answerer(str(photo), QUESTION, "dag", [], concepts)[1]

    before = answers([])
    for number in range(EDITED_COPIES + 1):
        assert answers([[before[0]["group"].replace("yes/no", "color"), f"new{number}"], ["", ""]]) != before
    assert answers([]) == before
    assert answerer._edited.cache_info().currsize == EDITED_COPIES


def test_the_automatic_choice_asks_kmnet_with_the_visitors_facts(answerer, photo):
    tables = [["zither", "tuned by", "Ada"]], []
    answered = [answerer(str(photo), "Who is the zither tuned by?", AUTOMATIC, facts, []) for facts in tables]
    assert [name for name, _ in answered] == ["kmnet", "dag"] and answered[0][1][0]["answer"] == "Ada"


def test_suggestions_use_photos_that_are_installed_and_never_repeat_the_question():
    for path, _ in examples(can_see=True, has_facts=True):
        assert min(load_photo(Path(path))[1]) >= 300
    best, sure = {"facts": [["cup", "UsedFor", "drinking"]]}, {"answer": "shelf", "score": 0.9}
    suggested = follow_ups("what is the cup used for?", best, lambda questions: [sure] * len(questions))
    assert suggested == ["Where can the cup be found?", "What can the cup do?", "What is in the picture?"]


def test_a_question_that_the_model_declines_or_doubts_is_not_suggested():
    answers = [{"answer": None, "score": 0.9}, {"answer": "shelf", "score": 0.2}, {"answer": "hold", "score": 0.8}]
    best = {"facts": [["cup", "IsA", "cup"]]}
    suggested = follow_ups("Why?", best, lambda questions: answers + answers[:1] * (len(questions) - 3))
    assert suggested == ["What can the cup do?"]


@pytest.mark.parametrize(
    ("arguments", "name", "is_open"),
    [([], "127.0.0.1", False), (["--host", "::1"], "[::1]", False), (["--host", "0.0.0.0"], "0.0.0.0", True)],
)
def test_the_host_is_loopback_unless_another_is_named(tiny_model, monkeypatch, capsys, arguments, name, is_open):
    launch = Mock(return_value=(None, "the address", None))  # nothing is bound
    monkeypatch.setattr("hf_vqa.demo.app.launch", launch)
    monkeypatch.setattr("hf_vqa.demo.app.build_app", Mock())
    monkeypatch.setenv("GRADIO_SERVER_NAME", "0.0.0.0")
    assert tiny.run("demo", "--model", tiny_model("dag"), *arguments) == 0
    assert launch.call_args.kwargs["server_name"] == name
    assert ("Anyone who can reach" in capsys.readouterr().err) == is_open


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--public"], "needs --publish"),
        (["--port", 70000], "from 1 to 65535"),
        (["--host", "a..b"], "is not an address"),
        (["--facts", "f.csv"], "needs a kmnet"),
    ],
)
def test_bad_options_stop_the_command(tiny_model, capsys, arguments, message):
    assert tiny.run("demo", "--model", tiny_model("dag"), *arguments) == 1
    assert message in capsys.readouterr().err
