"""The app in real Chromium, as two visitors use it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
LOOPBACK_ONLY = ["--no-proxy-server", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
MARKUP = "<b id=ours>x</b> ${1 + 1} {{value}}"
FACT_QUESTION = "Where is the thing that the cup is on found?"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=25_000)


@pytest.fixture
def visit(address, photo):
    """Opens the page as a new visitor, with a photo uploaded."""

    def new_visitor(width):
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.goto(address)
        upload(page, photo)
        expect(page.locator(".image-frame img")).to_be_visible()
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", *LOOPBACK_ONLY])
        yield new_visitor
        browser.close()


def upload(page, file):
    page.locator(".image-container input[type=file]").set_input_files(file)


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask", exact=True).click()
    expect(page.locator("#result")).to_contain_text(question)


def test_two_visitors(visit, tmp_path):
    first = visit(1200)
    first.get_by_label("dag", exact=True).check()
    ask(first, f"What color is {MARKUP}?")
    expect(first.locator("#result")).to_contain_text("Concept group")
    expect(first.locator("#result .vqa-mark")).to_have_count(1)
    assert first.locator("#result img").evaluate("image => [image.naturalWidth, image.naturalHeight]") == [40, 60]
    first.get_by_role("button", name="Where is this?").click()
    expect(first.locator("#result")).to_contain_text("Where is this?")

    first.get_by_label("kmnet", exact=True).check()
    ask(first, FACT_QUESTION)
    expect(first.locator(".vqa-answer")).to_have_text("kitchen")
    for label, text in {"Subject": "table", "Relation": "AtLocation", "Object": MARKUP}.items():
        first.get_by_role("textbox", name=label).fill(text)
    first.get_by_role("button", name="Add fact").click()
    expect(first.locator("#result .vqa-step").last).to_contain_text(MARKUP)
    expect(first.locator("#facts")).to_contain_text(MARKUP)
    assert first.locator("#ours").count() == 0

    second = visit(390)
    second.get_by_label("kmnet", exact=True).check()
    ask(second, FACT_QUESTION)
    expect(second.locator(".vqa-answer")).to_have_text("kitchen")
    expect(second.locator("body")).not_to_contain_text(MARKUP)
    assert second.evaluate("document.documentElement.scrollWidth") == 390

    first.get_by_role("button", name="Clear facts").click()
    expect(first.locator("body")).not_to_contain_text(MARKUP)

    (tmp_path / "notes.jpg").write_text("not a photo")
    second.get_by_label("Remove Image").click()
    upload(second, tmp_path / "notes.jpg")
    expect(second.get_by_text("That file cannot be read as a photo")).to_be_visible()
    second.locator("#examples button").first.click()
    expect(second.locator("#result")).to_contain_text("What animal is this?")
