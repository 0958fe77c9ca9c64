"""The review page in real Chromium."""

import re
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

import hf_vqa
from hf_vqa.demo.review.progress import PAGE_ROWS
from hf_vqa.files.sheet_writing import write_records
from hf_vqa.files.sheets import SHEET_COLUMNS, Sheet
from hf_vqa.training.plan import TEACHING_DEFAULTS
from tests import tiny

MARKUP = "<b id=ours>'x\"</b> {{value}}"
QUESTION = "What is the paint called?"
PAINTS = {"ember": (220, 30, 30), "lagoon": (30, 30, 220)}


def test_from_a_folder_to_a_taught_model(visit, serve_review, tiny_blip, few_drawn, tmp_path, monkeypatch):
    monkeypatch.setitem(TEACHING_DEFAULTS, "learning_rate", 0.03)  # so narrow a network learns slowly
    start = tiny.train(few_drawn, tmp_path / "start", backbone=tiny_blip, resolution=64)
    for name, color in PAINTS.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(PAGE_ROWS // 2):
            Image.new("RGB", (64 + number, 64), color).save(tmp_path / "photos" / name / f"{number}.png")
    sheet = tmp_path / "sheet.csv"
    assert tiny.run("predict", tmp_path / "photos", "--question", QUESTION, "--model", start, "--out", sheet) == 0

    page = visit(serve_review(sheet, str(start)).address)
    page.get_by_role("button", name="Teach the model").click()
    expect(page.get_by_role("alert")).to_contain_text("check some answers first")
    expect(page.locator("article")).to_have_count(PAGE_ROWS)
    page.locator("article").first.focus()
    for path in page.locator("article > a").all_inner_texts():
        page.keyboard.type(f"{Path(path).parent.name}\n")
    expect(page.locator("article.checked")).to_have_count(PAGE_ROWS)
    page.get_by_role("button", name="Teach the model").click()
    expect(page.locator("#teaching")).to_contain_text(re.compile("The taught model is in|failed"))
    expect(page.locator("#teaching")).to_contain_text(
        re.compile(r"Before: 0\.0%.*After: +100\.0%", re.DOTALL), timeout=1
    )
    taught = hf_vqa.pipeline(tmp_path / "sheet-model-1")
    for name, color in PAINTS.items():
        assert taught(Image.new("RGB", (50, 90), color), QUESTION, force_answer=True)[0]["answer"] == name


def test_keys_pages_reloading_and_a_lost_connection(visit, serve_review, sheet):
    rows = Sheet(sheet).rows
    rows[26] |= {"question": MARKUP, "answer": MARKUP, "note": MARKUP}
    rows[25] |= {"image": "photos/gone.png"}
    write_records(sheet, ".csv", SHEET_COLUMNS, rows)
    page = visit(serve_review(sheet).address, 390, 720)
    cards = page.locator("article")
    expect(cards.first).to_be_focused()
    expect(cards.first).to_contain_text(MARKUP)
    expect(page.get_by_text("'photos/gone.png' was not found")).to_have_count(1)
    expect(cards.nth(1).locator("img")).to_have_js_property("naturalWidth", 480)
    photo, mark = (cards.nth(1).locator(part).bounding_box() for part in ("img", ".vqa-mark"))
    assert round(mark["width"] / photo["width"], 2) == 0.5 and round(mark["height"] / photo["height"], 2) == 0.25
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    page.keyboard.type("\n2dark red\n")
    expect(page.locator("article.checked")).to_have_count(3)
    page.reload()
    expect(cards.nth(3)).to_be_focused()
    saved = Sheet(sheet).rows
    assert [saved[at]["answer"] for at in (26, 29, 28)] == [MARKUP, "red", "dark red"]
    assert [at for at, row in enumerate(saved) if row["checked"]] == [26, 28, 29]
    assert page.locator("#ours").count() == 0

    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Delete")
    expect(page.locator("#count")).to_have_text("2 of 30 checked")
    expect(cards.nth(2).locator(".vqa-answer")).to_have_text("red")
    page.keyboard.type("\n" * (PAGE_ROWS - 2))
    expect(cards).to_have_count(30 - PAGE_ROWS)
    expect(page.locator("#count")).to_have_text(f"{PAGE_ROWS} of 30 checked")

    page.context.set_offline(True)
    page.keyboard.type("teal\n")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    page.context.set_offline(False)
    page.locator("article.unsaved").get_by_role("button", name="Accept").click()
    expect(cards.first.locator(".vqa-answer")).to_have_text("✓ teal")
    expect(page.get_by_role("alert")).to_be_empty()
