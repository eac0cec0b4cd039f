"""The effective settings of a study: those that decided its result, defaults included."""

from collections.abc import Collection, Mapping, Sized
from typing import Any

from fixjax.catalog.levels import LEVELS
from fixjax.catalog.models import MODELS, SCANPATH
from fixjax.catalog.predictors import DeepFeatOptions
from fixjax.catalog.sources import HUMAN
from fixjax.data.dataset import SigmaSource
from fixjax.studies.compare import Comparison
from fixjax.studies.evaluate import Evaluation
from fixjax.studies.fit import Fit
from fixjax.studies.gaze import GazeStudy
from fixjax.studies.skeleton import Study
from fixjax.weights.readouts import SHIPPED

# Every map of DeepFeat depends on `backbone` and `resolution`, and on these options too.
_DEEPFEAT_OPTIONS_BY_OUTPUT = {
    "bu": (),
    "td": ("ten_crop",),
    "ncb": ("ten_crop", "alpha"),
    "wcb": ("ten_crop", "alpha", "beta"),
}


def parse_named_paths(value: Mapping[str, Any] | Collection[str] | None) -> dict[str, Any]:
    """Returns paths by name, from the library's mapping or the command line's list of `NAME=PATH`."""
    if isinstance(value, Mapping):
        return dict(value)
    return {name: path for name, _, path in (entry.partition("=") for entry in value or ())}


def list_deepfeat_models(names: Collection[str]) -> list[str]:
    """Returns the elements of `names` that are maps of the built-in DeepFeat."""
    return [name for name in names if name in MODELS and MODELS[name].build is MODELS["deepfeat"].build]


def get_deepfeat_settings(names: Collection[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the DeepFeat options that the models in `names` depend on, from `options` or else their defaults."""
    used_options: set[str] = set()
    for name in list_deepfeat_models(names):
        used_options |= {"backbone", "resolution", *_DEEPFEAT_OPTIONS_BY_OUTPUT[MODELS[name].output]}
    defaults = vars(DeepFeatOptions())
    return {option: options.get(option, default) for option, default in defaults.items() if option in used_options}


def _get_model_settings(names: Collection[str], options: Mapping[str, Any]) -> dict[str, Any]:
    settings = get_deepfeat_settings(names, options)
    if "readout" in names or SCANPATH in names:
        settings["readout"] = options.get("readout") or "shipped"
    return settings


def _get_evaluation_settings(study: Evaluation, options: Mapping[str, Any]) -> dict[str, Any]:
    supplied = {option: parse_named_paths(options.get(option)) for option in ("maps", "densities")}
    excluded_names = {*LEVELS, *supplied["maps"], *supplied["densities"]}
    names = [name for name in study.models if name not in excluded_names]
    return {"models": names, **supplied, **_get_model_settings(names, options), "seed": study.seed}


def _get_fit_settings(study: Fit) -> dict[str, Any]:
    start = "scratch"
    if study.start:
        start = "shipped" if study.start.folder == SHIPPED else str(study.start.folder)
    return {"start": start, "backbone": study.design.backbones, "seed": study.seed}


def _get_comparison_settings(study: Comparison) -> dict[str, Any]:
    return {
        "sources": [name for name in study.sources if name != HUMAN],
        "pairs": any(reference != HUMAN for _, reference in study.pairs),
        "seed": study.seed if HUMAN in study.sources else None,
    }


def _get_gaze_settings(study: GazeStudy, options: Mapping[str, Any]) -> dict[str, Any]:
    model_settings = _get_model_settings([study.model_name], options)
    return {"areas": options.get("areas"), "model": study.model_name or None, **model_settings}


def _get_network_settings(study: Study, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the weight files of the networks that ran, and their precision."""
    digests, networks = study.digests(), study.networks()
    files = parse_named_paths(options.get("weights"))
    return {
        "weights": {name: file for name, file in files.items() if name.lower() in digests},
        "bfloat16": any(network.bfloat16 for network in networks) if networks else None,
    }


def _is_set(value: Any) -> bool:
    """Returns whether `value` is neither None nor empty. Zero and False are values."""
    return len(value) > 0 if isinstance(value, Sized) else value is not None


def get_effective_settings(study: Study, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that decided the result of a finished `study`, by option name.

    The values come from the study and its data set, so the command line and the library give the same ones.

    Args:
        study: The study, after `finish`.
        options: The arguments as given. They supply what the study does not keep, such as the paths of `maps`.
    """
    data = study.data
    settings = {**data.settings, "every": data.step if data.step > 1 else None}
    match study:
        case Fit():
            settings |= _get_fit_settings(study)
        case Evaluation():
            settings |= _get_evaluation_settings(study, options)
        case Comparison():
            settings |= _get_comparison_settings(study)
            if data.sigma_source is not SigmaSource.USER:  # no score uses it, but a user's scales fixation detection
                settings.pop("sigma", None)
        case GazeStudy():
            settings |= _get_gaze_settings(study, options)
    if isinstance(study, Evaluation | Comparison | GazeStudy) and study.grouping:
        groups = study.grouping
        settings |= {
            "by": groups.column,
            "design": groups.design,
            "permutations": groups.permutations,
            "seed": groups.seed,
        }
    settings |= _get_network_settings(study, options)
    return {name: value for name, value in settings.items() if _is_set(value)}
