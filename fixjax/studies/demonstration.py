"""All that fixjax finds in one picture: saliency maps, and interest points with their similarities."""

from collections.abc import Callable, Mapping
from concurrent import futures

import jax
import numpy as np

from fixjax.catalog.models import find_models
from fixjax.catalog.predictor import Predict
from fixjax.catalog.sources import find_sources
from fixjax.data import Dataset
from fixjax.engine import buckets
from fixjax.engine.batch import Batch
from fixjax.engine.run import Run
from fixjax.ops.compiling import brief, on_cpu
from fixjax.studies.compare import Comparison


class Demonstration(Comparison):
    command, tables = "demo", ()
    maps: dict[str, np.ndarray]

    def __init__(self, run: Run, data: Dataset) -> None:
        super().__init__(run, data, find_sources("resnet50,sift,harris"), pairs=True, seed=0)
        self._models = find_models("readout,deepfeat,deepfeat/bu,deepfeat/td")

    def _predict(self, prepared: Mapping[Callable[[], Predict], Predict]) -> dict[str, np.ndarray]:
        (picture,), (height, width) = self.data.pictures, self.data.pictures[0].size
        batch = Batch([picture], buckets.bucket(picture.size), jax.local_device_count())
        with brief(on_cpu()):
            maps = {prepare: predict(batch) for prepare, predict in prepared.items()}
        padded = {name: maps[model.prepare][model.output].values for name, model in self._models.items()}
        return {name: np.asarray(values)[0, :height, :width] for name, values in padded.items()}

    def finish(self) -> None:
        # The weights are fetched here, once; then the saliency models compile while the points are found.
        prepared = {prepare: prepare() for prepare in dict.fromkeys(one.prepare for one in self._models.values())}
        with futures.ThreadPoolExecutor(1) as pool:
            pending = pool.submit(self._predict, prepared)
            super().finish()
            self.maps = pending.result()
