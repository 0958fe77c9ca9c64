"""The app in real Chromium, as visitors use it."""

from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pytest
from PIL import Image
from playwright.sync_api import expect

from hf_vqa.demo import suggestions

MARKUP = "<b id=ours>x</b> ${1 + 1} {{value}}"
FACT_QUESTION = "Where is the thing that the cup is on found?"


@pytest.fixture
def page(visit, address, photo):
    """With a photo uploaded."""
    page = visit(address)
    upload(page, photo)
    return page


@pytest.fixture(autouse=True)
def every_follow_up_is_offered(monkeypatch):
    monkeypatch.setattr(suggestions, "certainty", lambda answer: "sure")


@pytest.fixture
def credulous_kmnet(answerer, monkeypatch):
    """It would rightly decline a question about the blank photo."""
    ranker = answerer.pipelines["kmnet"].model.ranker
    monkeypatch.setattr(ranker, "forward", lambda clues, forward=ranker.forward: forward(clues) + 30)


@pytest.fixture
def slow_model(answerer, monkeypatch):
    """A block in which questions wait unanswered."""

    @contextmanager
    def held():
        released, batch = Event(), answerer.batch

        def waiting(*arguments, **options):
            released.wait()
            return batch(*arguments, **options)

        monkeypatch.setattr(answerer, "batch", waiting)
        try:
            yield
        finally:
            released.set()

    return held


def upload(page, file, is_photo=True):
    page.locator(".image-container input[type=file]").set_input_files(file)
    if is_photo:
        expect(page.locator(f".image-frame img[src$='{file.name}']")).to_be_visible()


def send(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask", exact=True).click()


def ask(page, question):
    send(page, question)
    expect(page.locator("#reply")).to_contain_text(question)


def add_fact(page, *cells):
    for label, text in zip(("Subject", "Relation", "Object"), cells, strict=True):
        page.get_by_role("textbox", name=label).fill(text)
    page.get_by_role("button", name="Add fact").click()
    expect(page.locator("#facts")).to_contain_text(cells[-1])


def shown_size(page):
    return page.locator("#reply img").evaluate("image => image.decode().then(() => [image.width, image.height])")


def test_asking_with_follow_ups_choices_and_concepts(page, answerer):
    expect(page.get_by_text("DAG answers from what it sees")).to_be_visible()
    expect(page.get_by_text("KM-net answers questions that need knowledge")).to_be_visible()
    page.get_by_label("dag", exact=True).check()
    ask(page, f"What color is {MARKUP}?")
    expect(page.locator("#result")).to_contain_text("Concept group")
    expect(page.locator("#result .vqa-mark")).to_have_count(1)
    assert shown_size(page) == [40, 60]
    expect(page.locator("#result").get_by_role("status")).to_contain_text(page.locator(".vqa-answer").inner_text())

    page.get_by_label("Choices").fill("Teal, Rust")
    ask(page, "Which color is it?")
    assert page.locator(".vqa-answer").inner_text() in ("Teal", "Rust")
    suggested = page.locator("#follow-ups button").first.inner_text()
    page.locator("#follow-ups button").first.click()
    expect(page.locator(".vqa-panel")).to_contain_text(suggested)
    expect(page.locator(".vqa-panel")).not_to_contain_text("Teal")

    group = page.get_by_label("Group")
    page.add_style_tag(content=".options, .option-list { max-height: 20px !important; }")  # so that it scrolls
    for name in (answerer.groups[0], "breed"):
        group.fill(name)
        group.press("Tab")
        expect(page.get_by_role("textbox", name="Concept")).to_be_focused()
        page.get_by_role("textbox", name="Concept").fill(f"new {name}")
        page.get_by_role("button", name="Add concept").click()
        expect(page.locator("#concepts li")).to_have_count(1)
    expect(page.get_by_text("There is no group 'breed'")).to_be_visible()
    expect(page.locator("#concepts")).not_to_contain_text("breed")
    assert page.locator("#ours").count() == 0


@pytest.mark.usefixtures("credulous_kmnet")
def test_facts_are_one_visitors_own_and_each_can_be_removed(page, visit, address, photo):
    page.get_by_label("kmnet", exact=True).check()
    ask(page, FACT_QUESTION)
    expect(page.locator(".vqa-answer")).to_have_text("kitchen")
    add_fact(page, "zither", "IsA", "instrument")
    add_fact(page, "table", "AtLocation", MARKUP)
    expect(page.locator("#result .vqa-step").last).to_contain_text(MARKUP)
    assert page.locator("#ours").count() == 0

    other = visit(address)
    upload(other, photo)
    other.get_by_label("kmnet", exact=True).check()
    ask(other, FACT_QUESTION)
    expect(other.locator(".vqa-answer")).to_have_text("kitchen")
    expect(other.locator("body")).not_to_contain_text(MARKUP)

    page.get_by_role("button", name="Remove table AtLocation").click()
    expect(page.locator("body")).not_to_contain_text(MARKUP)
    expect(page.locator("#facts li")).to_have_count(1)
    page.get_by_role("button", name="Clear facts").click()
    expect(page.locator("#facts li")).to_have_count(0)


def test_an_answer_belongs_to_the_photo_and_the_question_now_shown(page, slow_model, tmp_path):
    Image.new("RGB", (50, 30), "blue").save(other := tmp_path / "other.png")
    ask(page, "What shape is it?")
    with slow_model():
        send(page, "What is on the first photo?")
        expect(page.locator("#result").get_by_role("status")).to_have_text("Looking…")
        page.get_by_label("Remove Image").click()
        upload(page, other)
        expect(page.locator("#reply")).to_be_empty()
        page.evaluate("""() => {
            window.everShown = "";
            new MutationObserver(() => everShown += reply.textContent).observe(reply, { childList: true });
        }""")
        send(page, "What is on the second photo?")
    expect(page.locator("#reply")).to_contain_text("second photo")
    assert shown_size(page) == [50, 30] and "first photo" not in page.evaluate("everShown")


@pytest.mark.usefixtures("credulous_kmnet")
def test_a_lost_connection_loses_nothing_and_an_expired_photo_is_explained(page):
    add_fact(page, "table", "AtLocation", "attic")
    page.get_by_label("kmnet", exact=True).check()
    page.context.set_offline(True)
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    with page.expect_event("requestfailed", lambda request: "queue/join" in request.url):
        send(page, FACT_QUESTION)
    with page.expect_event("load"):
        page.context.set_offline(False)
    expect(page.locator("#result .vqa-step").last).to_contain_text("attic")
    expect(page.get_by_label("Question")).to_have_value(FACT_QUESTION)
    expect(page.locator("#facts")).to_contain_text("attic")

    Path(page.locator(".image-frame img").get_attribute("src").partition("file=")[2]).unlink()
    send(page, "What is it?")
    expect(page.locator("#result").get_by_role("status")).to_contain_text("This photo has expired")
    expect(page.get_by_text("Error", exact=True)).to_have_count(0)


def test_on_a_phone_in_dark_mode(visit, address, slow_model, tmp_path):
    page = visit(address, 390, 720, color_scheme="dark")
    (tmp_path / "notes.jpg").write_text("not a photo")
    upload(page, tmp_path / "notes.jpg", is_photo=False)
    expect(page.get_by_text("That file cannot be read as a photo")).to_be_visible()
    with slow_model():
        page.locator("#examples button").first.click()
        expect(page.get_by_text("Looking…")).to_be_in_viewport(ratio=1)
    expect(page.locator(".vqa-answer")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.get_by_label("Question").focus()
    for _ in range(5):
        page.keyboard.press("Tab")
        style, color = page.evaluate(
            "(s => [s.outlineStyle, s.outlineColor])(getComputedStyle(document.activeElement))"
        )
        assert style == "solid" and min(map(int, color[4:-1].split(","))) > 200
