"""Reads any TensorFlow Datasets data set of images, without TensorFlow."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fixjax.data.dataset import Dataset, Picture
from fixjax.data.datasets.published import PUBLISHED
from fixjax.data.gaze import Gaze
from fixjax.data.pictures.decoding import image_size, read_image
from fixjax.errors import FixjaxError


def load_tfds(spec: str, data_dir: Path | None) -> tuple[Dataset, Gaze | None]:
    """Loads `NAME` or `NAME@SPLIT`, preparing it in TFDS's `data_dir` if it is not there."""
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise FixjaxError("a data set of TFDS needs the tfds extra: pip install 'fixjax[tfds]'") from error
    import fixjax.data.tfds_builders  # noqa: F401

    name, _, split = spec.partition("@")
    with _reporting(spec), contextlib.redirect_stdout(sys.stderr):
        builder = tfds.builder(name, data_dir=data_dir)
        features = builder.info.features
        keys = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
        if not keys:
            raise FixjaxError(f"tfds:{name} has no images, only {', '.join(features)}")
        key = "image" if "image" in keys else keys[0]
        if not builder.is_prepared():
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config, file_format="array_record")
        decoders = {image: tfds.decode.SkipDecoding() for image in keys}
        splits = [split] if split else builder.info.splits
        sources = {split: builder.as_data_source(split, decoders=decoders) for split in splits}
        found, unreadable = _scan(sources, key)

    citation = PUBLISHED[builder.name].citation if builder.name in PUBLISHED else None
    dataset = Dataset(f"tfds:{spec}", tuple(picture for picture, _, _ in found), unreadable, citation=citation)
    trials = [
        (index, viewer, values[viewers == viewer])
        for index, (_, values, viewers) in enumerate(found)
        for viewer in np.unique(viewers).tolist()
    ]
    if not trials:
        return dataset, None
    return dataset, Gaze.of_scanpaths(*zip(*trials, strict=True), has_viewer_ids="viewers" in features)


@contextlib.contextmanager
def _reporting(spec: str) -> Iterator[None]:
    try:
        yield
    except FixjaxError:
        raise
    except Exception as error:  # each data set brings its own code, which may raise anything
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise FixjaxError(f"cannot load tfds:{spec}: {cause}") from error


def _scan(sources: dict[str, Any], key: str) -> tuple[list[tuple[Picture, np.ndarray, np.ndarray]], dict[str, str]]:
    """Returns each picture, in name order, with its `[N, 4]` fixations and their viewers; and the unreadable ones."""
    found, unreadable = {}, {}
    for split, source in sources.items():
        for index in range(len(source)):
            example = source[index]
            name = _file_stem(example)
            if not name or name in found or name in unreadable:
                name = f"{split.partition('[')[0]}_{index:0{len(str(len(source) - 1))}}"
            try:
                size = image_size(example[key])
            except FixjaxError as error:
                unreadable[name] = str(error)
                continue
            digest = hashlib.sha256(example[key]).hexdigest()
            picture = Picture(name, size, functools.partial(_read, source, index, key), functools.partial(str, digest))
            xy = np.reshape(example.get("fixations", ()), (-1, 2))
            times = (example.get(feature, np.full(len(xy), np.nan)) for feature in ("onsets", "durations"))
            values = np.column_stack([xy, *times]).astype(np.float64)
            found[name] = picture, values, np.asarray(example.get("viewers", np.zeros(len(xy), np.int32)))
    return [found[name] for name in sorted(found)], unreadable


def _file_stem(example: dict[str, Any]) -> str:
    name = example.get("image/filename") or example.get("file_name") or ""
    return Path(name.decode() if isinstance(name, bytes) else name).stem


def _read(source: Any, index: int, key: str) -> np.ndarray:
    return read_image(source[index][key])
