"""The page in a real browser, with 50 rows."""

import shlex
import shutil
from itertools import combinations
from pathlib import Path

import pytest
from helpers import cli, copy_of, rows, trained

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

ROWS = "table.ranking tbody tr:visible"


@pytest.fixture(scope="module")
def opened(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (source,) = rows(runs, "--where", "author=lab")
    for i in range(43):
        valid = source["valid"] | {"bits_per_byte": source["valid"]["bits_per_byte"] + 0.01 * i}
        fields = {
            "valid": valid,
            "parameters": 1000 * (1 + i % 5),
            "train_seconds": 0.002 * (i + 1),
        }
        copy_of(source["runs"][0], folder / str(i), str(i), {"model.order": 10 + i}, **fields)
    file = folder / "board.html"
    assert cli("leaderboard", runs, folder, "--where", "seeds>0", "--output", file).status == 0
    with playwright.sync_playwright() as driver:
        flags = ["--disable-quic", "--disable-background-networking"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        context = browser.new_context(
            offline=True, permissions=["clipboard-read", "clipboard-write"]
        )
        yield context.new_page(), file


@pytest.fixture
def page(opened):
    (page, file), errors = opened, []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_viewport_size({"width": 1280, "height": 720})
    page.emulate_media(media="screen")
    page.goto(file.as_uri())
    expect(page.locator(".chart svg")).to_have_count(3)
    yield page
    assert not errors and page.title() == "Language model leaderboard"


def column(page, heading):
    return page.locator(f'td[data-label="{heading}"]').all_text_contents()


def test_rows_are_told_apart_filtered_and_sorted(page):
    names = page.locator("td.name").all_inner_texts()
    assert len({*names}) == 50 and any("<img src=x>" in name for name in names)
    expect(page.locator("header")).to_contain_text("--where seeds>0")
    assert "0.0" not in column(page, "seconds")
    for _ in "up", "down":
        page.get_by_role("button", name="FLOPs").click()
        assert [bool(text) for text in column(page, "FLOPs")] == [True] * 2 + [False] * 48
    for query, count in [
        ("order=1", 1),
        ("model.order=3 -add_k", 1),
        ("GRU", 1),
        ("order=1,10 parameters<0.5k", 1),
        ("zzz", 0),
    ]:
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(ROWS)).to_have_count(count)
    expect(page.get_by_text("No row matches")).to_be_visible()


def test_the_keyboard_picks_rows_and_copies_settings_that_train_the_same_run(
    page, runs, text_file, monkeypatch
):
    page.get_by_role("searchbox").fill("-ngram")
    page.locator(f"{ROWS} input").first.focus()
    for key in "Space", "ArrowDown", "Space":
        page.keyboard.press(key)
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    expect(page.locator(".comparison tr", has_text="model").first).to_contain_text("gru")
    expect(page.locator(".comparison code")).to_contain_text("lmresearch compare ")

    page.get_by_role("searchbox").fill("gru")
    page.locator(f"{ROWS} button").press("Enter")
    copied = []
    for name in "Copy folder", "Copy settings":
        page.get_by_role("button", name=name).press("Enter")
        expect(page.get_by_role("button", name=name)).to_have_count(0)
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    monkeypatch.chdir(text_file.parent)
    again = trained(*shlex.split(copied[1]), "trainer.device=cpu", f"output_dir={runs}")
    assert again.folder == Path(copied[0])


def test_points_and_curves_lead_to_their_rows_and_are_saved(page):
    curves, _, sizes = page.locator("figure").all()
    assert curves.locator(".ends_marks path").count() == 2  # though both rank below the n-grams
    assert (
        sum(
            t[:1].isdigit()
            for t in sizes.locator(".role-axis-label").first.locator("text").all_text_contents()
        )
        >= 3
    )
    points = sizes.locator(".ends_marks path")
    points.last.hover(force=True)
    expect(page.locator("#tooltip")).to_contain_text("1. ")
    expect(page.locator("tr.pointed .badge")).to_have_text("1")
    boxes = points.evaluate_all("all => all.map(p => p.getBoundingClientRect().toJSON())")
    pairs = combinations([complex(box["x"], box["y"]) for box in boxes], 2)
    assert len(boxes) == 49 and sum(abs(a - b) < 3 for a, b in pairs) <= 3
    page.mouse.down(), page.mouse.up()
    expect(page.get_by_label("Pick row 1", exact=True)).to_be_checked()
    with page.expect_download() as saved:
        curves.get_by_role("button", name="SVG").click()
    assert "gru" in Path(saved.value.path()).read_text()


def test_nothing_is_out_of_view_on_a_laptop_paper_or_a_phone(page):
    def overflows():
        boxes = page.locator("html, .scroll")
        return boxes.evaluate_all("all => all.some(box => box.scrollWidth > box.clientWidth)")

    assert not overflows()
    page.locator(ROWS).last.scroll_into_view_if_needed()
    expect(page.get_by_role("button", name="seconds")).to_be_in_viewport()

    page.set_viewport_size({"width": 390, "height": 800})
    name, score = (page.locator(cell).first.bounding_box() for cell in ("td.name", "td.score"))
    assert not overflows() and name["y"] == score["y"] and score["x"] + score["width"] <= 390

    page.set_viewport_size({"width": 703, "height": 1000})  # A4, inside the margins
    page.emulate_media(media="print")
    assert not overflows()
