import base64
import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from fixjax.report import browser, galleries, overlays


def parsed(report):
    return BeautifulSoup(report.html, "html.parser")


def rows(page, selector):
    return [[cell.get_text().strip() for cell in row.find_all(["th", "td"])] for row in page.select(f"{selector} tr")]


def texts(page, selector):
    return [element.get_text() for element in page.select(selector)]


def pictures(page):
    return json.loads(page.select_one("#pictures").string)


def test_a_page_needs_no_other_file(report):
    page = parsed(report)
    links = [element[name] for name in ("src", "href", "xlink:href") for element in page.find_all(attrs={name: True})]
    assert links
    assert all(link.startswith("data:") or page.find(id=link[1:]) for link in links)


def test_a_page_opens_with_its_answer(report):
    answer = parsed(report).select_one("header #answer").get_text()
    assert answer.startswith(report.verdict.leader)
    assert "runner-up" in answer
    assert "centre bias" in answer


def test_the_header_counts_the_selected_pictures(compare, data):
    page = parsed(compare("sift", every=4))
    assert page.select_one("#counts").get_text() == "2 images, with 48 fixations."
    assert "120" not in "".join(texts(page, "header > p"))


def test_page_names_input_files_without_their_directories(report):
    assert "gaze.csv" in texts(parsed(report), "#run dd")
    assert "private notes" not in report.html


def test_header_and_methods_count_only_scored_images(evaluation):
    page = parsed(evaluation)
    assert page.select_one("#counts").get_text() == "3 images, with 72 fixations."
    assert "1 image with missing scores" in page.select_one("#unscored").get_text()
    methods = texts(page, "#methods p")[0]
    assert "on 3 images of the data set “pictures”, with 72 fixations. That count excludes 2 images" in methods


def test_comparison_header_excludes_image_without_fixations(compare, data):
    first, second = data.pictures[:2]
    unviewed = dataclasses.replace(second, fixations=second.fixations[:0], viewers=second.viewers[:0])
    page = parsed(compare("sift", pictures=[first, unviewed]))
    assert page.select_one("#counts").get_text() == "1 image, with 24 fixations."


def test_unusable_maps_have_a_note_and_no_overlay(evaluate, data, tmp_path):
    images = [picture for picture in data.pictures if picture.name != "cut short"]
    gradient = np.indices(images[0].size, np.float32).sum(0)
    maps = [gradient, np.full_like(gradient, 0.3), np.where(gradient > 0, gradient, np.inf)]
    for picture, values in zip(images, maps, strict=False):
        np.save(tmp_path / f"{picture.name}.npy", values)
    report = evaluate([], {"mine": tmp_path}, pictures=images)
    page = parsed(report)
    notes = [entry["notes"] for entry in pictures(page)["pictures"]]
    assert notes == [["", ""], ["", "constant map"], ["", "the map is not finite"], ["", "missing map"]]
    assert [report.study.preview(picture, "mine") is None for picture in images] == [False, False, True, True]
    assert "mine · constant map" in texts(page, "#gallery figcaption")


@pytest.mark.parametrize("value", [0.0, 0.3, np.nan, np.inf])
def test_heat_draws_nothing_for_a_constant_or_non_finite_map(value):
    image = np.random.default_rng(0).integers(256, size=(45, 70, 3), dtype=np.uint8)
    np.testing.assert_array_equal(overlays.heat(image, np.full((16, 16), value, np.float32)), image)


def test_comparison_gallery_marks_a_source_without_a_density(comparison):
    ranked = pd.Series({comparison.study.data.pictures[0].name: 0.5})
    (row,) = galleries.comparison_gallery(comparison.study, ranked, ("empty", "human"))
    assert list(row.panels) == ["human over empty · no density", "empty over human"]


def test_names_stay_text_in_tables_and_figures(report, hostile):
    page = parsed(report)
    assert not page.select("b, [onerror]")
    assert set(hostile.sources) <= set(texts(page, "table.sortable tbody th"))
    assert set(hostile.sources) <= set(texts(page, "#depth-figure text, #roc-figure text"))


def test_a_failed_picture_is_named_with_its_reason_and_not_shown(report, hostile):
    page = parsed(report)
    ((name, reason),) = rows(page, "#failures tbody")
    assert name == "cut short"
    assert reason.startswith("cannot read cut short.jpg")
    assert {one["name"] for one in pictures(page)["pictures"]} == set(hostile.pictures) - {"cut short"}


def test_the_table_holds_the_summary_with_baselines_apart(comparison):
    page = parsed(comparison)
    table = {row[0]: row[1:] for row in rows(page, "#scores-table tbody")}
    expected = next(comparison.summary.query("source == 'sift' and reference == 'human'").itertuples())
    assert table["sift"][0].rstrip("*") == f"{expected.mean:.3f} ± {expected.high - expected.mean:.3f}"
    assert table["sift"][-1] == "4"
    assert table["empty"] == [*"–––––", "0"]
    assert texts(page, "#scores-table .baselines th") == ["split_half", "center_bias", "random"]
    assert len(rows(page, "#pairs-table tbody")) == 55


def test_nans_are_counted_by_reason(comparison):
    assert ["empty", "too few points", "20", "0"] in [row[:4] for row in rows(parsed(comparison), "#remarks")]


def test_missing_maps_are_named(evaluation):
    page = parsed(evaluation)
    assert ["=1+1", "missing map", "11", "0", "1 imageplain"] in rows(page, "#remarks")
    assert "<b>x</b>=maps" in page.select_one("#run").get_text()
    assert "over the 3 images" in page.select_one("#scores").get_text()
    assert "plain" not in page.select_one("#gallery").get_text()


def test_the_methods_cite_only_what_was_run(comparison, evaluation):
    for report, cited, absent in ((comparison, "Lowe", "Harris"), (evaluation, "Sclaroff", "DeepFeat")):
        page = parsed(report)
        references, numbers = texts(page, "#methods li"), re.findall(r"\[(\d+)]", texts(page, "#methods p")[0])
        assert cited in "".join(references)
        assert absent not in page.select_one("#methods").get_text()
        assert sorted(set(map(int, numbers))) == list(range(1, len(references) + 1))


def test_the_methods_say_how_the_fixations_and_points_were_treated(compare, evaluation):
    methods = texts(parsed(compare("sift", every=4)), "#methods p")[0]
    assert all(part in methods for part in ("one in every 4", "120 read, 120 kept", "same pixel were merged"))
    assert "σ = 6 pixels" in texts(parsed(evaluation), "#methods p")[0]


def test_the_browser_holds_the_points_to_a_256th(comparison):
    held, picture = pictures(parsed(comparison)), comparison.study.data.pictures[0]
    points = base64.b64decode(held["pictures"][0]["points"][held["layers"].index("human")])
    cells = np.frombuffer(points, np.uint8).reshape(-1, 2)
    np.testing.assert_allclose((cells + 0.5) / 256 * picture.size[::-1], picture.fixations, atol=0.26)


def test_without_people_there_are_only_pairs(compare, data):
    unseen = [dataclasses.replace(one, fixations=one.fixations[:0], viewers=one.viewers[:0]) for one in data.pictures]
    page = parsed(compare("sift", ("dots", ("",), 20), pictures=unseen[:2]))
    assert not page.select("#people")
    assert page.select_one("header #answer").get_text().startswith("sift and dots have a Bray-Curtis similarity of 0.")
    assert texts(page, "#gallery h3") == ["sift and dots"]
    assert "1. sift · dots" in texts(page, "#auc_pairs-figure text")
    assert "t-test" not in page.get_text()


def test_one_picture_and_only_a_detector(compare, data):
    page = parsed(compare("sift", pictures=data.pictures[:1]))
    assert "±" not in page.select_one("#scores-table table").get_text()
    assert "sift" in texts(page, "#ranking-figure text")
    assert len(page.select("#gallery .pick")) == 1


def test_no_source_has_a_score(compare):
    page = parsed(compare(("void", ("a", "all"), 0), pairs=True))
    assert rows(page, "#pairs-table tbody") == [["void/a · void/all", *"–––––", "0"]]
    assert not page.select("#gallery, #auc_pairs-figure")


def test_every_picture_failed(compare, evaluate, data):
    broken = [picture for picture in data.pictures if picture.name == "cut short"]
    for report in compare("sift", pictures=broken, pairs=True), evaluate("bms", pictures=broken):
        assert "No picture could be read" in report.html
        assert not parsed(report).select("svg")
        assert texts(parsed(report), "#counts, #answer strong") == ["No image has a score.", "0 images."]


def test_an_evaluation_of_baselines_alone(evaluate, data):
    page = parsed(evaluate("center", pictures=data.pictures[:1]))
    assert texts(page, "#gallery figcaption") == ["the picture", "human", "center"]
    answer = page.select_one("#answer").get_text()
    assert answer.startswith("Only baselines have a score: ")
    assert "center has an AUC of 0." in answer
    assert "t-test" not in page.select_one("#methods").get_text()


def test_a_large_study_is_thinned_to_its_budget_and_says_so(compare, monkeypatch):
    limits = {"MOST_PICTURES": 2, "MOST_OVERLAYS": 24, "THUMBNAIL_BYTES": 6000, "OVERLAY_BYTES": 1200}
    for name, limit in limits.items():
        monkeypatch.setattr(browser, name, limit)
    page = parsed(compare(*((f"net{index}", (*"abcde", "all"), 30) for index in range(10))))
    held = pictures(page)
    assert len(rows(page, "#scores-table tbody")) == 63
    assert "2 of the 4 pictures" in page.select_one("#browser .warning").get_text()
    assert "12 of each picture's 61 overlays" in page.select_one("#browser .warning").get_text()
    assert {name.split("/")[0] for name in held["layers"]} == {"human", *(f"net{index}" for index in range(10))}
    assert sum(len(one["image"]) for one in held["pictures"]) <= 6000
    assert 1000 < sum(len(points) for one in held["pictures"] for points in one["points"]) <= 1200
