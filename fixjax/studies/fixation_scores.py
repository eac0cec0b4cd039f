"""Scores that are means over fixations. Unlike those of a pooled map, they can be compared between unequal groups."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from fixjax.data import Dataset, Picture
from fixjax.studies.groups import Groups
from fixjax.studies.permutation_tests import WHOLE_TRIAL, compare_groups


def at_fixations(values: np.ndarray, picture: Picture) -> np.ndarray:
    """Returns each fixation's AUC and NSS, as `[2, N]`, on a map of any size that spans the picture."""
    if not np.isfinite(values).all():
        return np.full((2, len(picture.fixations)), np.nan, np.float32)
    rows, columns = (picture.fixations[:, ::-1].astype(float) * values.shape / picture.size).astype(np.intp).T
    found, ascending = values[rows, columns], np.sort(values, axis=None)
    auc = (ascending.searchsorted(found, "left") + ascending.searchsorted(found, "right")) / (2 * values.size)
    return np.array([auc, (found - values.mean(dtype=float)) / (values.std(dtype=float) or 1)], np.float32)


def tests_of_scores(
    groups: Groups, data: Dataset, pictures: Sequence[Picture], scores: Callable[[Picture], dict[str, np.ndarray]]
) -> pd.DataFrame:
    """Tests whether groups differ in `scores`, which gives each of a picture's fixations a value for each metric."""
    fixations = data.fixations[["image", "viewer"]].assign(group=groups.get_labels(data.fixations))
    rows = fixations.groupby("image").indices
    scored = [fixations.iloc[rows[one.name]].assign(**scores(one)) for one in pictures if one.name in rows]
    units = pd.concat(scored or [fixations[:0]]).groupby(list(fixations), sort=False, as_index=False).mean()
    return compare_groups(groups, units.melt(list(fixations), var_name="metric").assign(area=WHOLE_TRIAL))
