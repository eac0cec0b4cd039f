import numpy as np
import pandas as pd
import pytest

from fixjax.data import load_dataset, load_images
from fixjax.errors import FixjaxError

SIZE, SCREEN = np.array([1024, 768]), np.array([1920, 1080])
FITTED = 1080 / 768


def study(xy, size=SIZE, count=30, **options):
    pictures = {f"p{number:02}": np.broadcast_to(np.uint8(0), size[::-1]) for number in range(count)}
    table = pd.DataFrame({"image": np.repeat(list(pictures), len(xy) // count), "x": xy[:, 0], "y": xy[:, 1]})
    return load_images(pictures, table, **options)


@pytest.fixture(scope="module")
def gaze():
    return np.random.default_rng(0).beta(3, 3, (1500, 2)) * SIZE


@pytest.mark.parametrize(
    ("record", "size", "given", "advice", "remedy"),
    [
        (lambda xy: xy + 128, SIZE, {}, r"`screen=\(1280, 1024\)`", {"screen": (1280, 1024)}),
        (lambda xy: 100 * xy / SIZE, SIZE, {}, "picture_percent", {"coordinates": "picture_percent"}),
        (lambda xy: xy, 2 * SIZE, {}, "`scale=0.5`", {"scale": 0.5}),
        (lambda xy: (xy - SIZE / 2) * FITTED + SCREEN / 2, SIZE, {"screen": (1920, 1080)}, "`fit=True`", {"fit": True}),
        (lambda xy: xy, SIZE, {"screen": (1920, 1080)}, 'coordinates="picture"', {"coordinates": "picture"}),
    ],
)
def test_a_wrong_frame_stops_the_run_and_the_advice_mends_it(gaze, record, size, given, advice, remedy):
    with pytest.raises(FixjaxError, match=advice):
        study(record(gaze), size, **given)
    np.testing.assert_allclose(
        study(record(gaze), size, **given, **remedy).fixations[["x", "y"]], gaze * size / SIZE, atol=1e-3
    )


def test_stated_coordinates_overrule_that(gaze):
    assert len(study(gaze, 2 * SIZE, coordinates="picture").fixations) == len(gaze)


@pytest.mark.parametrize("size", [(1920, 1080), (800, 600), (1280, 4000)])
@pytest.mark.parametrize("shape", [(2, 5), (1.5, 4), (1, 5), (1, 1)])
def test_gaze_may_lean_to_the_top_left_or_nowhere(size, shape):
    assert len(study(np.random.default_rng(0).beta(*shape, (1500, 2)) * size, size).fixations) == 1500


def test_no_part_of_mit1003_is_refused(shared):
    dataset, draw = load_dataset("mit1003", shared("mit1003")), np.random.default_rng(0)
    for count in (*[1] * 12, 2, 2, 3, 5, 10, 40):
        chosen = [dataset.pictures[index] for index in draw.choice(1003, count, replace=False)]
        pictures = {one.name: np.broadcast_to(np.uint8(0), one.size) for one in chosen}
        table = dataset.fixations[dataset.fixations["image"].isin(list(pictures))]
        assert len(load_images(pictures, table).fixations) == len(table)


@pytest.mark.parametrize(
    ("xy", "options"),
    [
        ("17,29", {"place": (7, 9)}),
        ("37,19", {"place": (7, 9, 300, 40)}),
        ("-40,20", {"place": (-50, 40, 100, -80)}),
        ("127,49", {"place": (7, 9, 400, 160), "fit": True}),
        ("80,40", {"screen": (200, 100), "scale": 0.5}),
        ("30,30", {"screen": (200, 100), "coordinates": "screen_percent"}),
    ],
)
def test_a_picture_may_have_been_off_centre_stretched_or_scaled(load, points, xy, options):
    assert points(load(f"image,x,y\ncat,{xy}", **options)) == {"cat": [(0, 10, 20)]}


@pytest.mark.parametrize(
    ("size", "message", "xy"),
    [("80,100", "was 80x100, but its file is 100x80.*EXIF", (50, 16)), ("200,80", "stretched", (20, 20))],
)
def test_a_stated_size_that_contradicts_the_picture_stops_the_run(load, points, size, message, xy):
    media = ",".join(f"Presented Media {word}" for word in ("name", "position X", "position Y", "width", "height"))
    table = f"{media},Fixation point X,Fixation point Y\ncat,0,0,{size},40,20"
    with pytest.raises(FixjaxError, match=message):
        load(table)
    assert points(load(table, coordinates="screen")) == {"cat": [(0, *xy)]}
