import json
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import expect

import fixjax
from fixjax.cli import main
from fixjax.report import gaze_figures, scanpaths

GROUPS, AREA = ("=1+1", "</script><b>x"), "<img src=x onerror=alert(1)>"
TRIANGLE = {"label": AREA, "shape_type": "polygon", "points": [[0, 0], [230, 0], [0, 260]]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """On a green picture, five viewers look to the left and five to the right."""
    root, draw = tmp_path_factory.mktemp("gaze"), np.random.default_rng(0)
    Image.new("RGB", (400, 200), (0, 160, 0)).save(root / "lawn.png")
    rows = [
        (
            "lawn",
            f"v{viewer}",
            GROUPS[viewer % 2],
            *draw.normal((100 + viewer % 2 * 200, 100), 14),
            400 * order,
            duration,
        )
        for viewer in range(10)
        for order, duration in enumerate(draw.integers(100, 380, 6))
    ]
    pd.DataFrame(rows, columns=["image", "viewer", "group", "x", "y", "onset", "duration"]).to_csv(root / "gaze.csv")
    (root / "lawn.json").write_text(json.dumps({"shapes": [TRIANGLE]}))
    return root


def command(root, name, *flags, out="out"):
    return main(
        [name, f"--images={root / 'lawn.png'}", f"--fixations={root / 'gaze.csv'}", f"--out={root / out}", *flags]
    )


@pytest.fixture(scope="module")
def out(root):
    assert (
        command(root, "gaze", f"--areas={root / 'lawn.json'}", "--by=group", "--model=center", "--window=0-2000") == 0
    )
    return root / "out"


@pytest.fixture(scope="module")
def lawn(root):
    return fixjax.load_images(root / "lawn.png", root / "gaze.csv").window(0, 2000)


def test_the_tables_have_their_columns_and_no_formulas(out):
    assert [
        (out / f"{name}.csv").read_text("utf-8").partition("\n")[0] for name in ("fixations", "areas", "groups")
    ] == [
        "image,viewer,trial,order,x,y,onset,duration,group",
        "image,area,viewer,trial,fixations,dwell,first_onset,visits",
        "image,first,second,metric,value,p_value,corrected_p_value",
    ]
    assert set(pd.read_csv(out / "groups.csv")["second"]) == {"'=1+1"}


def test_the_page_answers_and_keeps_names_as_text(out, root):
    page = BeautifulSoup((out / "report.html").read_text("utf-8"), "html.parser")
    assert f"{GROUPS[1]} and {GROUPS[0]} looked at different places" in page.select_one("#answer").get_text()
    assert "10 that did not begin in the window from 0 to 2000 ms" in page.select_one("#methods").get_text()
    assert AREA in page.select_one("#areas-table").get_text()
    assert not page.select("b, [onerror]")
    assert str(root) not in str(page)


def test_pictures_keep_their_colours_where_no_one_looked(out):
    heat, difference = (np.asarray(Image.open(next(out.glob(f"{one}/lawn.jpg")))) for one in ("heat", "groups/1*-2*"))
    assert heat.shape[1] == 400 and len(heat) > 200
    np.testing.assert_allclose(heat[[5, 190], 200], [(0, 160, 0)] * 2, atol=3)
    assert heat[90:110, 90:110, 0].mean() > 120
    redness = difference[..., 0].astype(int) - difference[..., 2]
    assert redness[90:110, 290:310].mean() > 30 > -30 > redness[90:110, 90:110].mean()


def test_a_discs_area_follows_its_duration():
    path = np.array([(200, 200, 200), (700, 200, 800)])
    drawn = scanpaths.scanpaths(np.zeros((400, 1000, 3), np.uint8), {"": path})[..., 0] > 100
    short, long = (np.ptp(np.flatnonzero(drawn[:, x])) for x in (200, 700))
    assert long / short == pytest.approx(2, rel=0.06)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_a_drawn_area_has_the_commands_numbers_and_is_saved(out, lawn, page, tmp_path, suffix):
    page.goto((out / "report.html").as_uri())
    expect(stage := page.locator("#stage")).to_have_attribute("aria-label", "lawn")
    if suffix == "csv":  # without the triangle, all are rectangles
        page.get_by_role("button", name="Remove").click()
    stage.scroll_into_view_if_needed()
    box = stage.bounding_box()
    for (x, y), press in (((310, 110), page.mouse.down), ((95, 92), page.mouse.up)):
        page.mouse.move(box["x"] + x * box["width"] / 400, box["y"] + y * box["height"] / 200)
        press()
    page.locator("#drawn input").last.fill('=a, "b"')
    with page.expect_download() as download:
        page.locator("#save").click()
    download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    assert saved.suffix == f".{suffix}"
    assert fixjax.load_areas(saved, lawn).by_picture["lawn"][-1].shape.bounds == (95, 92, 310, 110)
    summary = fixjax.gaze(lawn, saved, model=None).area_summary
    assert summary["area"].tolist() == [AREA, '=a, "b"'][suffix == "csv" :]
    for row, expected in zip(page.locator("#drawn tbody tr").all(), summary.itertuples(), strict=True):
        looked, *numbers = row.locator("td").all_text_contents()[1:7]
        assert looked == f"{round(10 * expected.looked)} of 10"
        wanted = expected.fixations, expected.dwell, expected.first_onset, expected.visits, 100 * expected.share
        assert (abs(np.array([float(one.strip("%")) for one in numbers]) - wanted) <= (0.01, 0.5, 0.5, 0.01, 0.5)).all()


def test_figures_fill_the_axes_given(lawn):
    heat, paths, difference = Figure().subplots(3)
    gaze_figures.draw_heat_map(heat, lawn, "lawn")
    gaze_figures.draw_scanpaths(paths, lawn.where("viewer=v1"), "lawn")
    gaze_figures.draw_difference(difference, lawn.where("viewer=v0"), lawn.where("viewer=v1"), "lawn")
    changed = [(one.images[0].get_array() != (0, 160, 0)).any(2) for one in (heat, paths, difference)]
    assert [(one[:, :200].any(), one[:, 200:].any()) for one in changed] == [(1, 1), (0, 1), (1, 1)]


def test_a_later_run_leaves_nothing_of_what_it_lacks(out, root):
    shutil.copytree(out, root / "again")
    assert command(root, "gaze", out="again") == 0
    left = {path.relative_to(root / "again").parts[0] for path in (root / "again").rglob("*") if path.is_file()}
    assert left & {"heat", "viewers.csv", "areas", "areas.csv", "groups", "groups.csv"} == {"heat", "viewers.csv"}


def test_saliency_gives_the_share_that_gaze_predicts(out, root):
    flags = [f"--areas={root / 'lawn.json'}", "--model=center", f"--out={root / 'maps'}"]
    assert main(["saliency", str(root / "lawn.png"), *flags]) == 0
    (share,) = pd.read_csv(root / "maps/shares.csv")["predicted"]
    assert pd.read_csv(out / "area_summary.csv")["predicted"].tolist() == [share] * 3


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--window=2s", "--window must be like"),
        ("--where=sex=f", "--where names"),
        ("--areas=none.csv", "no areas file"),
    ],
)
def test_bad_flags_get_one_line(root, capsys, flag, message):
    assert command(root, "gaze", flag, out="never") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (root / "never").exists()


def test_report_page_counts_and_saves_masks_with_holes(tmp_path, page):
    mask = np.zeros((100, 200), bool)
    mask[10:90, 10:110] = True
    mask[30:70, 30:90] = False
    mask[45:55, 50:70] = True
    mask[:, 180:] = True
    (tmp_path / "cat").mkdir()
    Image.fromarray(mask).save(tmp_path / "cat" / "ear.png")
    x, y = np.random.default_rng(0).integers(1, (20, 10), (60, 2)).T * 10  # many lie on edges
    fixations = pd.DataFrame({"image": "cat", "viewer": "v", "x": x, "y": y, "duration": 200})
    data = fixjax.load_images({"cat": np.zeros((100, 200, 3), np.uint8)}, fixations)
    tables = fixjax.gaze(data, tmp_path / "cat", model=None, out=tmp_path / "out", report=True)
    assert tables.areas["fixations"].tolist() == [mask[y, x].sum()]
    page.goto((tmp_path / "out" / "report.html").as_uri())
    page.locator("#drawn tbody tr").wait_for()
    assert float(page.locator("#drawn tbody td").nth(2).text_content()) == mask[y, x].sum()
    with page.expect_download() as download:
        page.locator("#save").click()
    download.value.save_as(tmp_path / "saved.json")
    (area,) = fixjax.load_areas(tmp_path / "saved.json", data).by_picture["cat"]
    pixels = np.indices(mask.shape).reshape(2, -1).T[:, ::-1]
    np.testing.assert_array_equal(area.holds(pixels), mask.ravel())
