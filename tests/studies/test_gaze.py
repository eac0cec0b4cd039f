import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import fixjax
from fixjax.studies.fixation_scores import at_fixations

SIZE, SIGMA = (96, 128), 8
PICTURES = {name: np.zeros((*SIZE, 3), np.uint8) for name in ("cat", "dog")}
BOXES = {"left": (0, 0, 64, 96), "spot": (40, 30, 30, 24)}
AREAS = pd.DataFrame(
    [("*", name, *box) for name, box in BOXES.items()], columns=["image", "area", "x", "y", "width", "height"]
)


def recording(groups_of, seed=0, viewers=8):
    """Fixations at pixels' centres, in a trial for each of the letters that `groups_of` gives a viewer on a picture."""
    draw, rows = np.random.default_rng(seed), []
    for viewer, (number, image) in itertools.product(range(viewers), enumerate(PICTURES)):
        for repeat, group in enumerate(groups_of(viewer, image)):
            for order in range(draw.integers(3, 8)):
                x, y = draw.integers(SIZE[::-1]) + 0.5
                rows.append(
                    (image, f"v{viewer}", 2 * number + repeat, group, x, y, 400 * order, draw.integers(90, 390))
                )
    return pd.DataFrame(rows, columns=["image", "viewer", "trial", "group", "x", "y", "onset", "duration"])


def between(viewer, _):
    return "ab"[viewer >= 3]


def gaze(table, max_side=None, **options):
    data = fixjax.load_images(PICTURES, table, sigma=SIGMA, max_side=max_side)
    return fixjax.gaze(data, AREAS, **{"model": None, "progress": False, **options})


@pytest.mark.parametrize(("seed", "max_side"), [(0, None), (1, 64)])
def test_areas_are_measured_as_by_hand(seed, max_side):
    table, expected = recording(lambda viewer, _: "aa"[viewer % 2 :], seed), {}
    for (image, viewer, trial), rows in table.groupby(["image", "viewer", "trial"]):
        for name, (x, y, width, height) in BOXES.items():
            inside = [x <= row.x < x + width and y <= row.y < y + height for row in rows.itertuples()]
            visits = sum(within for within, _ in itertools.groupby(inside))
            hits = rows[inside]
            expected[image, name, viewer, trial] = [len(hits), hits["duration"].sum(), hits["onset"].min(), visits]
    found = gaze(table, max_side)
    areas = found.areas.set_index(["image", "area", "viewer", "trial"])
    assert list(areas) == ["fixations", "dwell", "first_onset", "visits"]
    assert len(areas) == len(expected)
    np.testing.assert_allclose(areas.loc[list(expected)], list(expected.values()), equal_nan=True)
    assert sorted(found.fixations["x"]) == sorted(table["x"])


def test_those_who_never_looked_count_in_all_but_the_first_onset():
    rows = [("al", 1, 50, 300, 200), ("al", 2, 100, 0, 100), ("bo", 1, 50, 100, 400), ("cy", 1, 100, 0, 90)]
    table = pd.DataFrame([*rows, ("di", 1, 500, 0, 90)], columns=["viewer", "trial", "x", "onset", "duration"])
    table = table.assign(image="cat", y=40)
    spot = gaze(table, model="center").area_summary.set_index("area").loc["spot"]
    center = np.asarray(fixjax.saliency.center(SIZE))
    assert spot.drop(["image", "group"]).to_dict() == pytest.approx({
        "viewers": 4, "looked": 2 / 4, "fixations": 1.5 / 4, "dwell": (100 + 400) / 4, "first_onset": 200,
        "visits": 1.5 / 4, "share": 2 / 4, "predicted": center[30:54, 40:70].sum() / center.sum(),
        "size": 30 * 24 / center.size,
    }, rel=1e-5)  # fmt: skip
    assert gaze(table.drop(columns="duration")).area_summary["dwell"].isna().all()  # not the 0 of those who never did


def test_a_bad_recording_stands_out():
    table = recording(between)
    table.loc[table["viewer"] == "v5", "x"] += 128
    viewers = gaze(table).viewers.set_index("viewer")
    assert viewers["note"][viewers["note"] != ""].to_dict() == {"v5": "few fixations, many empty trials"}
    assert viewers.loc["v0", "duration"] == pytest.approx(table[table["viewer"] == "v0"]["duration"].mean())


def test_the_scores_of_single_fixations_average_to_the_pictures():
    picture = fixjax.load_images(PICTURES, recording(between)).pictures[0]
    values = np.random.default_rng(0).integers(9, size=SIZE).astype(np.float32)
    at = values[tuple(picture.fixations.astype(int).T[::-1])]
    auc = scipy.stats.mannwhitneyu(at, values.ravel()).statistic / at.size / values.size
    assert at_fixations(values, picture).mean(1) == pytest.approx(
        [auc, (at.mean() - values.mean()) / values.std()], 1e-4
    )
