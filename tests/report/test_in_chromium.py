import unicodedata

import pytest
from playwright.sync_api import expect

from fixjax.catalog.metrics import METRICS
from fixjax.report import selection, verdicts


@pytest.fixture
def visit(page, tmp_path):
    """Returns a function that opens a report."""

    def visit(report):
        (tmp_path / "report.html").write_text(report.html, encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return visit


def assert_shown(page, name):
    expect(page.locator("#overlays")).to_have_attribute("aria-label", name)
    assert page.locator("#picture option:checked").text_content() == name


def test_sorting_keeps_gaps_and_levels_last(visit, report):
    table = visit(report).locator("#scores-table table")
    heading, orders = table.locator("thead button").nth(1), []
    for _ in range(2):
        heading.click()
        orders.append(table.evaluate("table => [...table.tBodies[0].rows].map(row => row.cells[1].dataset.value)"))
    gaps, numbers = ["nan"] * orders[0].count("nan"), sorted((one for one in orders[0] if one != "nan"), key=float)
    assert len(set(numbers)) > 1
    assert orders == [numbers[::-1] + gaps, numbers + gaps]
    assert table.locator("tbody th").last.text_content() in ("center", "random", "split_half", "other_viewers")
    assert heading.evaluate("button => getComputedStyle(button, '::after').content") == '"sorted low to high"'


def test_browsing_and_searching_by_a_files_name(visit, report, hostile):
    page = visit(report)
    assert_shown(page, hostile.pictures[0])
    paintings = "canvases => canvases.map(canvas => canvas.toDataURL())"
    first = page.locator("#overlays canvas").evaluate_all(paintings)
    assert len(set(first)) >= 3
    captions = page.locator("#overlays figcaption").all_text_contents()
    assert set(hostile.sources) <= {caption.split(" · ")[0] for caption in captions}
    page.click("#next")
    assert_shown(page, hostile.pictures[1])
    assert page.locator("#overlays canvas").first.evaluate("canvas => canvas.toDataURL()") != first[0]
    for form in ("NFC", "NFD"):
        page.fill("#search", "plain")
        assert_shown(page, "plain")
        page.fill("#search", unicodedata.normalize(form, "ЁЖ.jpg"))
        assert_shown(page, hostile.pictures[-1])
    assert page.locator("b, [onerror]").count() == 0


def test_browser_shows_the_plain_image_for_a_missing_map(visit, evaluation):
    page = visit(evaluation)
    page.select_option("#picture", label="plain")
    assert_shown(page, "plain")
    canvas = page.locator("#overlays figure", has_text="=1+1 · missing map").locator("canvas")
    actual = canvas.evaluate("canvas => canvas.toDataURL()")
    page.locator("#overlays").evaluate("panels => panels.removeAttribute('aria-label')")  # set again by the redraw
    page.locator("#opacity").fill("0")
    assert_shown(page, "plain")
    assert actual == page.locator("#overlays canvas").first.evaluate("canvas => canvas.toDataURL()")


@pytest.mark.parametrize("metric", ["nss", "kl"])
def test_pictures_are_ordered_by_any_metric_from_either_end(visit, evaluation, metric):
    page, ranked = visit(evaluation), selection.by_picture(evaluation.scores, ("bms", "human"), metric)
    page.select_option("#metric", label=METRICS[metric].title)
    for end, names in (("Best", list(ranked.index)), ("Worst", list(ranked.index[::-1]))):
        page.select_option("#order", label=f"{end} first: bms")
        assert page.locator("#picture option").all_text_contents() == names
    assert_shown(page, ranked.index[-1])
    assert f"bms · {ranked.iloc[-1]:.3f}" in page.locator("#overlays").text_content()


def test_back_returns_to_the_same_picture_under_its_own_name(visit, evaluation):
    page = visit(evaluation)
    page.click("nav >> text=Every picture")
    page.select_option("#picture", label="plain")
    page.click("nav >> text=Methods")
    page.select_option("#picture", label="=1+1")
    page.go_back()
    assert_shown(page, "=1+1")
    page.goto("about:blank")
    page.go_back()
    assert_shown(page, "=1+1")


@pytest.mark.parametrize("state", [{"given": "[]"}, ["99", "", "Best 1", "99", "1"]], ids=["of gaze", "more scores"])
def test_a_reload_survives_the_place_that_another_report_kept(visit, evaluation, state):
    page = visit(evaluation)
    page.evaluate("state => addEventListener('beforeunload', () => history.replaceState(state, ''))", state)
    page.reload()
    assert page.evaluate("history.state") == state
    expect(page.locator("#overlays canvas").first).to_be_visible()


def test_a_picture_is_enlarged_beside_a_colour_key(visit, evaluation):
    page = visit(evaluation)
    assert "linear-gradient" in page.locator("#scale").get_attribute("style")
    (panel := page.locator("#overlays canvas").first).click()
    assert page.locator("dialog img").bounding_box()["height"] > 2 * panel.bounding_box()["height"]
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()


@pytest.mark.parametrize("pair", [("bms", "center_bias"), ("center_bias", "bms"), ("</script>", "bms")])
def test_any_two_models_can_be_compared(visit, evaluation, pair):
    page, test = visit(evaluation), verdicts.difference(evaluation.study.tests, *pair, "nss")
    page.select_option("#first", label=pair[0])
    page.select_option("#second", label=pair[1])
    difference, interval, p_value, _ = page.locator("#difference tr", has_text="NSS").locator("td").all_text_contents()
    assert (difference, interval) == (
        f"{test['difference']:z.3f}".replace("-", "−"),
        f"{test['low']:z.3f} to {test['high']:z.3f}".replace("-", "−"),
    )
    assert p_value == f"{test['p_value']:.2g}"


def test_a_button_saves_its_file(visit, evaluation):
    page = visit(evaluation)
    with page.expect_download() as download:
        page.click("#roc-figure >> text=PDF")
    assert download.value.suggested_filename == "roc.pdf"
    assert download.value.path().read_bytes().startswith(b"%PDF")


def test_on_a_phone_charts_can_be_read_and_names_stay_in_view(visit, report):
    (page := visit(report)).set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    pixels = "all => all.map(one => parseFloat(getComputedStyle(one).fontSize) * one.viewportElement.getScreenCTM().a)"
    assert min(page.locator("#ranking-figure text, #roc-figure text, #depth-figure text").evaluate_all(pixels)) > 10
    name = page.locator("#scores-table tbody th").first
    before = name.bounding_box()["x"]
    assert page.locator("#scores-table .scroll").evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 100
    assert name.bounding_box()["x"] == before


def test_tables_print_whole(visit, report):
    (page := visit(report)).set_viewport_size({"width": 680, "height": 800})  # A4 less its margins
    page.emulate_media(media="print")
    overflows = (
        "boxes => boxes.flatMap(box => [box.scrollWidth - box.clientWidth, box.scrollHeight - box.clientHeight])"
    )
    assert set(page.locator(".scroll").evaluate_all(overflows)) == {0}
