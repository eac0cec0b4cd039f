"""Reads the `fixations.mat` of MIT1003 and OSIE."""

import dataclasses
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fixjax.data.dataset import Picture
from fixjax.data.gaze import NO_PICTURE, Gaze, extents
from fixjax.errors import FixjaxError


def read_fixations(path: Path, pictures: Sequence[Picture]) -> Gaze:
    """Returns every trial. A viewer's name is their place in each picture's list, from 1."""
    import scipy.io

    index = {picture.name: index for index, picture in enumerate(pictures)}
    try:
        entries = scipy.io.loadmat(str(path), squeeze_me=True, struct_as_record=False)["fixations"]
        image_scanpaths = [
            (index.get(Path(entry.img).stem, NO_PICTURE), number, _scanpath(viewer))
            for entry in np.atleast_1d(entries)
            for number, viewer in enumerate(np.atleast_1d(entry.subjects), 1)
        ]
    except (scipy.io.matlab.MatReadError, zlib.error, OSError, ValueError, TypeError, LookupError, AttributeError,
            NotImplementedError) as error:  # fmt: skip
        raise FixjaxError(f"{path} is damaged, or is not the data set's fixations.mat: {error}") from error
    if all(picture == NO_PICTURE for picture, _, _ in image_scanpaths):
        raise FixjaxError(f"{path} has no fixations for these pictures; check the data set's name and `data_dir`")
    # A list index identifies a viewer only if no image's list omits one.
    viewer_counts = {np.size(entry.subjects) for entry in np.atleast_1d(entries)}
    gaze = Gaze.of_scanpaths(*zip(*image_scanpaths, strict=True), has_viewer_ids=len(viewer_counts) == 1)
    # Rescaling left a few of the authors' points just over the border.
    xy, extent = gaze.xy, extents(pictures)[gaze.trials.picture[gaze.trial]]
    xy = np.where((xy >= -1) & (xy <= extent + 1), np.clip(xy, 0, np.nextafter(extent, 0)), xy)
    return dataclasses.replace(gaze, xy=xy)


def _scanpath(viewer: Any) -> np.ndarray:
    values = np.full((np.size(viewer.fix_x), 4), np.nan)
    values[:, 0], values[:, 1], values[:, 3] = viewer.fix_x, viewer.fix_y, getattr(viewer, "fix_duration", np.nan)
    return values - (1, 1, 0, 0)
