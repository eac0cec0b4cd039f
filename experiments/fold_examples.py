"""One example a picture, kept in the run's store, and the fold that holds it out."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fixjax.classical.folds import views
from fixjax.classical.planes import rgb_planes
from fixjax.data import Dataset, Picture
from fixjax.engine.batch import Batch
from fixjax.engine.devices import Footprint
from fixjax.engine.fixation_maps import fixation_maps, gaze_recipe, has_official_map
from fixjax.engine.run import Run
from fixjax.engine.store import Result, key
from fixjax.errors import FixjaxError
from fixjax.files import file_digest
from fixjax.fitting.folds import assign_folds
from fixjax.saliency.fitted import FOLDS, Known

Extract = Callable[[Picture, np.ndarray, np.ndarray], Sequence[np.ndarray]]
"""Returns an example's parts, from a picture, its planes and its fixation map."""


class FoldExamples:
    def __init__(self, run: Run, data: Dataset, name: str, extract: Extract) -> None:
        self._run, self._extract = run, extract
        seen = [picture for picture in data.pictures if len(picture.fixations)]
        # `extract` is defined in this directory, which the fingerprint in `key` does not cover.
        source_digests = [file_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
        self._recipes = {
            picture: key(name, source_digests, picture.digest, gaze_recipe(picture)).hex() for picture in seen
        }
        missing = [picture for picture in seen if key(self._recipes[picture], "views") not in run.store]
        run.each(name, missing, self._work, Footprint(60), group=has_official_map)
        # In the order of their contents, so that renaming files changes nothing.
        self.recipes = [self._recipes[one] for one in sorted(run.sound(seen), key=lambda one: one.digest)]
        found = np.array([self.read(index, "views").reshape(2, -1) for index in range(len(self.recipes))])
        held_out = assign_folds(found, found[:, 0], np.empty(0, np.int32)) if len(found) >= FOLDS else np.empty(0)
        if len(np.unique(held_out)) < FOLDS:
            raise FixjaxError(f"a fit needs at least {FOLDS} different readable pictures with fixations")
        self.known = Known(found[:, 0], held_out)

    def _work(self, batch: Batch) -> Iterator[tuple[bytes, Result]]:
        for picture, image, gaze in zip(batch.pictures, batch.pixels, np.asarray(fixation_maps(batch)), strict=False):
            planes = rgb_planes(image)
            parts = enumerate(self._extract(picture, planes, gaze[: picture.size[0], : picture.size[1]]))
            for part, values in (*parts, ("views", views(planes))):
                yield key(self._recipes[picture], part), Result(values)

    def read(self, index: int, part: int | str) -> np.ndarray:
        """Returns it flat."""
        return self._run.store[key(self.recipes[index], part)].values
