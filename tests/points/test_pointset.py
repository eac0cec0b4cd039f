import numpy as np
import pytest

from fixjax import PointSet, points
from tests.points.listing import found


def test_points_outside_the_image_are_dropped_not_moved():
    xy = [[0, 0], [19.5, 9.5], [20, 5], [5, 10], [-0.1, 3], [np.nan, 3], [-512, 1]]
    assert found(PointSet.from_xy(xy, (10, 20), capacity=16)).tolist() == xy[:2]


def test_capacity_never_truncates():
    with pytest.raises(ValueError, match="3 points"):
        PointSet.from_xy(np.ones((3, 2)), (10, 10), capacity=2)


def test_a_union_has_each_pixel_once():
    first, second = np.random.default_rng(0).uniform(0, 6, (2, 40, 2))
    joined = found(points.union(PointSet.from_xy(first, (6, 6)), PointSet.from_xy(second, (6, 6)))).astype(int)
    assert sorted(joined.tolist()) == np.unique(np.r_[first, second].astype(int), axis=0).tolist()
