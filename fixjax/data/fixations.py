"""The table of fixations, and that of their trials."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from fixjax.data.dataset import Picture
from fixjax.data.runs import count_since_marked, factorize_keys, mark_run_starts

KEY = ["image", "viewer", "trial"]
"""The columns that together name a trial."""
COLUMNS = [*KEY, "order", "x", "y", "onset", "duration"]

Test = Callable[[pd.DataFrame], pd.Series]


@dataclasses.dataclass(frozen=True, eq=False)
class Tables:
    """Both tables, in the order of the pictures, then of the viewers' names, then of the recording."""

    trials: pd.DataFrame
    points: pd.DataFrame
    """`x, y, onset, duration`."""
    trial: np.ndarray
    """Each point's row in `trials`."""

    @classmethod
    def empty(cls) -> Tables:
        trials = pd.DataFrame(columns=[*KEY, "lost"]).astype({"image": str, "viewer": str, "trial": int, "lost": float})
        return cls(trials, pd.DataFrame(columns=COLUMNS[4:], dtype=float), np.empty(0, int))

    @property
    def fixations(self) -> pd.DataFrame:
        described = self.trials.drop(columns="lost").take(self.trial).reset_index(drop=True)
        points = self.points.assign(order=count_since_marked(mark_run_starts(self.trial)))
        return pd.concat([described[KEY], points[COLUMNS[3:]], described.drop(columns=KEY)], axis=1)

    def on(self, pictures: Sequence[Picture]) -> Tables:
        return self.filtered(lambda trials: trials["image"].isin([picture.name for picture in pictures]), None)

    def filtered(self, trials: Test | None, fixations: Test | None) -> Tables:
        stays = np.asarray(trials(self.trials) if trials else np.ones(len(self.trials)), bool)
        kept = stays[self.trial] & np.asarray(fixations(self.fixations) if fixations else True, bool)
        return Tables(
            self.trials[stays].reset_index(drop=True),
            self.points[kept].reset_index(drop=True),
            (np.cumsum(stays) - 1)[self.trial[kept]],
        )

    def rename_viewers(self, viewers: pd.Series) -> Tables:
        """Returns the tables with `viewers` as the `viewer` of each trial, sorted again by image and viewer."""
        trials = self.trials.assign(viewer=viewers)
        trial_order = np.lexsort((pd.factorize(viewers, sort=True)[0], pd.factorize(trials["image"])[0]))
        trial_index = np.argsort(trial_order)[self.trial]
        point_order = np.argsort(trial_index, kind="stable")
        return Tables(
            trials.take(trial_order).reset_index(drop=True),
            self.points.take(point_order).reset_index(drop=True),
            trial_index[point_order],
        )

    def handed_to(self, pictures: Sequence[Picture]) -> list[Picture]:
        """Returns the pictures, each with its part of the table as arrays."""
        image = self.trials["image"].to_numpy()
        viewing = factorize_keys(image, self.trials["viewer"].to_numpy())[self.trial]
        begins = mark_run_starts(factorize_keys(image)[self.trial])
        bounds = [*np.flatnonzero(begins).tolist(), len(begins)]
        rows = dict(zip(image[self.trial[begins]], map(slice, bounds, bounds[1:], strict=False), strict=True))
        xy = np.ascontiguousarray(self.points[["x", "y"]], np.float32)
        viewer, trial = (np.cumsum(mark_run_starts(key), dtype=np.int32) for key in (viewing, self.trial))

        def with_its_rows(picture: Picture) -> Picture:
            own = rows.get(picture.name, slice(0))
            viewers, trials = viewer[own] - viewer[own][:1], trial[own] - trial[own][:1]
            return dataclasses.replace(picture, fixations=xy[own], viewers=viewers, trials=trials)

        return [with_its_rows(picture) for picture in pictures]
