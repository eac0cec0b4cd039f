import numpy as np
import pandas as pd
import pytest

from fixjax.data import load_images
from fixjax.data.eyetracking import detection

PICTURES = {"scene": np.zeros((768, 1024), np.uint8)}
HALF_A_DEGREE = 12


def simulate(rate, count=10, noise=3.0):
    """Returns fixations of 300 ms, and their samples with saccades of 30 ms between them."""
    draw = np.random.default_rng(rate)
    targets = np.column_stack([np.resize([300, 700], count), draw.uniform(150, 600, count)])
    time = np.arange(0, 330 * count - 30, 1000 / rate)
    knots = (330 * np.arange(count)[:, None] + (0, 300)).ravel()
    x, y = (np.interp(time, knots, axis.repeat(2)) + draw.normal(0, noise, len(time)) for axis in targets.T)
    return targets, pd.DataFrame({"image": "scene", "viewer": "al", "time": time, "x": x, "y": y})


def assert_finds(dataset, targets):
    np.testing.assert_allclose(dataset.pictures[0].fixations, targets, atol=HALF_A_DEGREE / 2)
    np.testing.assert_allclose(dataset.fixations["onset"], 330 * np.arange(len(targets)), atol=70)
    np.testing.assert_allclose(dataset.fixations["duration"], 300, atol=70)


@pytest.mark.parametrize(("rate", "unit", "noise"), [(30, 1e-3, 3), (60, 1e6, 0), (250, 1e3, 8), (1000, 1, 1)])
def test_fixations_are_found_at_any_rate_and_in_any_unit(rate, unit, noise):
    targets, table = simulate(rate, noise=noise)
    dataset = load_images(PICTURES, table.assign(time=(table["time"] + 5e6) * unit))
    assert_finds(dataset, targets)
    assert f"at {rate:,} Hz, by I2MC" in " ".join(dataset.notes)


def test_a_long_trial_loses_no_fixation_between_its_pieces(monkeypatch):
    monkeypatch.setattr(detection, "_CHUNK_SECONDS", 2)
    targets, table = simulate(60, count=20)
    np.random.seed(1)
    assert_finds(load_images(PICTURES, table), targets)
    assert np.random.random() == np.random.RandomState(1).random()


@pytest.mark.parametrize("marks", [{"x": 0, "y": 0}, {"x": np.nan}, {"validity": 4, "x": 500}])
def test_lost_samples_make_no_fixation_and_are_reported(marks):
    targets, table = simulate(100)
    table["validity"], is_lost = 0, table["time"].between(1300, 1649)
    table.loc[is_lost, list(marks)] = list(marks.values())
    dataset = load_images(PICTURES, table)
    np.testing.assert_allclose(dataset.pictures[0].fixations, np.delete(targets, 4, 0), atol=HALF_A_DEGREE / 2)
    assert dataset.trials["lost"].tolist() == [is_lost.mean()]
    assert dataset.private_notes == ("Samples lost by viewer: al 11%.",)


def test_a_gap_in_time_parts_two_looks_at_one_place():
    _, table = simulate(100)
    first = table[table["time"] < 640]
    later = table[table["time"] >= 330].assign(time=lambda rows: rows["time"] + 1000)
    assert len(load_images(PICTURES, pd.concat([first, later])).fixations) == 11


def test_either_eye_stands_in_for_the_other():
    targets, table = simulate(60)
    eyes = {
        f"{eye}_{axis}": table[axis].where((table["time"] < 1500) == (eye == "left"))
        for eye in ("left", "right")
        for axis in "xy"
    }
    assert_finds(load_images(PICTURES, table.drop(columns=["x", "y"]).assign(**eyes)), targets)


def test_samples_beside_their_fixations_add_nothing(tmp_path):
    targets, table = simulate(60, count=4)
    table.to_csv(tmp_path / "samples.csv", index=False)
    pd.DataFrame(targets, columns=["x", "y"]).assign(image="scene").to_csv(tmp_path / "fixations.csv", index=False)
    np.testing.assert_array_equal(load_images(PICTURES, tmp_path).pictures[0].fixations, np.float32(targets))


def test_every_row_may_be_kept():
    _, table = simulate(60, count=2)
    assert len(load_images(PICTURES, table, gaze_samples=True).fixations) == len(table)
