"""Whole studies as functions, which do what the commands do."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fixjax.catalog.backbones import Networks, WeightFiles
from fixjax.catalog.models import find_models
from fixjax.catalog.predictors import DeepFeatOptions, Settings
from fixjax.catalog.sources import SourceName, find_sources
from fixjax.catalog.supplied import Folders, supplied_models
from fixjax.data import Dataset
from fixjax.data.areas import Areas, load_areas
from fixjax.engine.run import Run
from fixjax.report.fitting import FitReport
from fixjax.report.gaze import GazeReport
from fixjax.report.inspection import InspectionReport
from fixjax.report.pages import ComparisonReport, EvaluationReport
from fixjax.report.publishing import Report
from fixjax.studies.compare import Comparison
from fixjax.studies.evaluate import Evaluation
from fixjax.studies.fit import Fit
from fixjax.studies.gaze import GazeStudy
from fixjax.studies.groups import assign_groups
from fixjax.studies.inspection import Inspection


def _scores(report: Report, publish: bool) -> pd.DataFrame:
    with report.published() if publish else report.study.finished():
        return report.study.groups if report.study.grouping else report.study.scores


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GazeTables:
    """What `gaze` finds. Each is the command's file of that name, or `None` without `areas` or `by`."""

    fixations: pd.DataFrame
    viewers: pd.DataFrame
    areas: pd.DataFrame | None = None
    area_summary: pd.DataFrame | None = None
    groups: pd.DataFrame | None = None

    def __repr__(self) -> str:
        rows = (f"{name} ({len(table):,} rows)" for name, table in vars(self).items() if table is not None)
        return f"<GazeTables: {', '.join(rows)}>"


def inspect(data: Dataset, out: Path | str | None = None, *, progress: bool = True) -> pd.DataFrame:
    """Lists what was inferred about the fixation files of `data`. It runs no model.

    Args:
        data: from `load_dataset` or `load_images`.
        out: a directory for `run.json`, and for overlays of the fixations on a few images.
        progress: show progress bars on a terminal or in a notebook.

    Returns:
        The columns `layout, subject, value, basis, option`. The last names the argument that overrules the inference.
    """
    study = Inspection(Run(out, progress=progress), data)
    with contextlib.nullcontext() if out is None else InspectionReport(study, {}).published():
        return study.inferences


def gaze(
    data: Dataset,
    areas: Path | str | pd.DataFrame | None = None,
    *,
    by: str | None = None,
    design: str | None = None,
    permutations: int = 1000,
    model: str | None = "readout",
    readout: str | Path | None = None,
    weights: WeightFiles | None = None,
    seed: int = 0,
    out: Path | str | None = None,
    report: bool = False,
    progress: bool = True,
) -> GazeTables:
    """Measures where people looked: each viewer's recording, areas of interest, and differences between groups.

    Args:
        data: from `load_dataset` or `load_images`, perhaps narrowed by its `where` and `window`.
        areas: as for `load_areas`.
        by: a column that sorts the trials into groups or conditions, every two of which are tested.
        design: "within" if a viewer identifier in two groups is one viewer, "between" if identifiers restart in each.
        permutations: how many label permutations each test draws.
        model: a name from `fixjax list`, which predicts each area's share of attention; or None.
        readout: a folder that `fit` wrote, for the model "readout". None is the fit that comes with fixjax.
        weights: a weight file for any backbone, by its name.
        seed: of the permutations.
        out: a folder in which to keep the predictions, so that a later call computes only what is new.
        report: also write the command's files into `out`: the pictures, the tables, `run.json` and `report.html`.
        progress: show progress bars on a terminal or in a notebook.
    """
    models = find_models([model] if model else [], Settings(Networks(weights), readout=readout, seed=seed))
    data, groups = assign_groups(data, by, design=design, permutations=permutations, seed=seed)
    regions = Areas() if areas is None else load_areas(areas, data)
    study = GazeStudy(Run(out, progress=progress), data, regions, groups, models)
    options = {
        "areas": "a data frame" if isinstance(areas, pd.DataFrame) else areas,
        "by": by,
        "permutations": permutations,
        "model": model,
    }
    options |= {"readout": readout, "weights": weights, "seed": seed}
    with GazeReport(study, options).published() if report else study.finished():
        return GazeTables(**{name: getattr(study, name) for name in study.tables})


def compare(
    data: Dataset,
    sources: SourceName | Sequence[SourceName] = ("resnet50", "sift", "harris"),
    *,
    pairs: bool = False,
    by: str | None = None,
    design: str | None = None,
    permutations: int = 1000,
    weights: WeightFiles | None = None,
    bfloat16: bool = False,
    seed: int = 0,
    out: Path | str | None = None,
    report: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Scores each source's interest points against people's fixations, beside `random`, `center_bias` and `split_half`.

    Args:
        data: from `load_dataset` or `load_images`.
        sources: names from `fixjax list`, and networks of your own as `{name: network}`. Each is a
            `TorchNetwork`, or a JAX function from a float `[H, W, 3]` image in 0–1 to named `[h, w, channels]` arrays.
        pairs: also score the sources against each other. That is all there is to do when `data` has no fixations.
        by: as for `gaze`. The tests between the groups, `groups.csv`, are then returned in place of the scores.
        design: "within" if a viewer identifier in two groups is one viewer, "between" if identifiers restart in each.
        permutations: how many label permutations each test draws.
        weights: a weight file for any backbone or `timm:NAME`, by its name.
        bfloat16: as for `load_backbone`.
        seed: of the two baselines and the split into halves.
        out: a folder in which to keep results, so that a later call computes only what is new.
        report: also write the command's files into `out`: the tables, `run.json` and `report.html`.
        progress: show progress bars on a terminal or in a notebook.

    Returns:
        The columns `image, source, reference, metric, value, note`. `fixjax.summarize` reduces them to means.
    """
    resolved_sources = find_sources(sources, Networks(weights, bfloat16=bfloat16))
    data, groups = assign_groups(data, by, design=design, permutations=permutations, seed=seed)
    study = Comparison(Run(out, progress=progress), data, resolved_sources, pairs=pairs, seed=seed, grouping=groups)
    options = {
        "sources": [source.name for source in resolved_sources],
        "pairs": pairs,
        "by": by,
        "permutations": permutations,
    }
    options |= {"weights": weights, "bfloat16": bfloat16, "seed": seed}
    return _scores(ComparisonReport(study, options), report)


def evaluate(
    data: Dataset,
    models: str | Sequence[str] = ("readout", "deepfeat"),
    *,
    maps: Folders | None = None,
    densities: Folders | None = None,
    by: str | None = None,
    design: str | None = None,
    permutations: int = 1000,
    readout: str | Path | None = None,
    weights: WeightFiles | None = None,
    bfloat16: bool = False,
    seed: int = 0,
    out: Path | str | None = None,
    report: bool = False,
    progress: bool = True,
    **deepfeat: Any,
) -> pd.DataFrame:
    """Scores saliency models against people's fixations, beside the centre bias, the other viewers and chance.

    Args:
        data: from `load_dataset` or `load_images`.
        models: names from `fixjax list`.
        maps: for any other model, by a name of your choice, the folder of its maps.
        densities: the same, for maps that are probability densities or their logarithms.
        by: as for `gaze`. The tests between the groups, `groups.csv`, are then returned in place of the scores.
        design: "within" if a viewer identifier in two groups is one viewer, "between" if identifiers restart in each.
        permutations: how many label permutations each test draws.
        readout: a folder that `fit` wrote, for the model "readout". None is the fit that comes with fixjax.
        weights: a weight file for any backbone, by its name.
        bfloat16: as for `load_backbone`.
        seed: of the random map and the split into halves.
        out: a folder in which to keep results, so that a later call computes only what is new.
        report: also write the command's files into `out`: the tables, `run.json` and `report.html`.
        progress: show progress bars on a terminal or in a notebook.
        **deepfeat: `backbone`, by name, and `resolution`, `alpha`, `beta` and `ten_crop` as for `saliency.deepfeat`.

    Returns:
        The columns `image, source, reference, metric, value, note`. `fixjax.summarize` reduces them to means, and
        `fixjax.paired_tests` tests their differences.
    """
    settings = Settings(Networks(weights, bfloat16=bfloat16), DeepFeatOptions(**deepfeat), readout, seed)
    data, groups = assign_groups(data, by, design=design, permutations=permutations, seed=seed)
    supplied = supplied_models(data, maps, densities)
    resolved_models = find_models(models, settings, known=supplied) | supplied
    study = Evaluation(Run(out, progress=progress), data, resolved_models, seed=seed, grouping=groups)
    named = {
        "models": list(resolved_models),
        "maps": maps,
        "densities": densities,
        "readout": readout,
        "weights": weights,
    }
    options = {**named, "by": by, "permutations": permutations, "bfloat16": bfloat16, "seed": seed, **deepfeat}
    return _scores(EvaluationReport(study, options), report)


def fit(
    data: Dataset,
    out: Path | str,
    *,
    backbone: str | None = None,
    start: str | Path | None = None,
    weights: WeightFiles | None = None,
    seed: int = 0,
    report: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Fits the readout by five-fold cross-validation, and writes the folds to `out`, for `load_readout`.

    Args:
        data: from `load_dataset` or `load_images`.
        out: the folder for the folds. It also keeps the features and a checkpoint, from which a later call goes on.
        backbone: any one backbone to read, from scratch, in place of the two DINOv2s.
        start: "shipped", "scratch" or another fit's folder. By default "shipped", and "scratch" from 500 pictures on.
        weights: a weight file for any of its backbones, by name.
        seed: fixes the result.
        report: also write the command's files into `out`: the tables, `run.json` and `report.html`.
        progress: show progress bars on a terminal or in a notebook.

    Returns:
        Held-out pictures' scores as from `evaluate`, for `readout`, `scanpath` and, given a start, `before fitting`.
    """
    study = Fit(Run(out, progress=progress), data, Networks(weights), backbone=backbone, start=start, seed=seed)
    return _scores(FitReport(study, {"backbone": backbone, "start": start, "weights": weights, "seed": seed}), report)
