from pathlib import Path

import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from hf_vqa.demo.answering import AUTOMATIC, EDITED_COPIES
from hf_vqa.demo.suggestions import examples, follow_ups
from hf_vqa.limits import MAX_DEMO_EDITS, MAX_UPLOAD_BYTES
from hf_vqa.vision.photos import load_photo
from tests import tiny

QUESTION = "What color is the circle?"


@pytest.fixture(scope="module")
def client(address):
    client = Client(address, token=False, analytics_enabled=False, verbose=False)
    yield client
    client.close()


def test_the_api_gives_the_pipelines_list_and_nothing_else(client, answerer, photo):
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/answer"]
    answers = client.predict(handle_file(photo), QUESTION, api_name="/answer")
    assert answers == answerer.pipelines["dag"](photo, QUESTION)
    assert answers[0]["box"][2] <= 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"question": " "}, "The question is empty"),
        ({"question": "a" * 1001}, "the limit is 1,000"),
        ({"facts": [["a", "", "c"]]}, "row 1 needs each of subject, relation, object"),
        ({"facts": [["a", "b", "c"]] * (MAX_DEMO_EDITS + 1)}, "at most 100 rows"),
        ({"facts": [["a" * 1000, "b", "c"]]}, "row 1 is longer than"),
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


def test_the_automatic_choice_asks_kmnet_with_the_visitors_facts(answerer, photo, monkeypatch):
    def knows_about(model, processor, question):
        return any(fact.subject in question for fact in model.facts)

    monkeypatch.setattr(type(answerer.pipelines["kmnet"].model), "knows_about", knows_about)
    chosen = [answerer(str(photo), "Zither?", AUTOMATIC, facts, [])[0] for facts in ([["Zither", "IsA", "toy"]], [])]
    assert chosen == ["kmnet", "dag"]


def test_suggestions_use_photos_that_are_installed_and_never_repeat_the_question():
    for path, _ in examples(can_see=True, has_facts=True):
        assert min(load_photo(Path(path))[1]) >= 300
    suggested = follow_ups("what is the cup used for?", {"facts": [["cup", "UsedFor", "drinking"]]}, can_see=True)
    assert suggested[0] == "Where can the cup be found?" and len(suggested) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--public"], "needs --publish"),
        (["--port", 70000], "from 1 to 65535"),
        (["--facts", "f.csv"], "needs a kmnet"),
    ],
)
def test_bad_options_stop_the_command(tiny_model, capsys, arguments, message):
    assert tiny.run("demo", "--model", tiny_model("dag"), *arguments) == 1
    assert message in capsys.readouterr().err
