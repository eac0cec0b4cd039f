"""A methods paragraph for what was actually run, with its references."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fixjax import density
from fixjax.catalog.detectors import Detector
from fixjax.catalog.levels import LEVELS
from fixjax.catalog.models import DEEPFEAT, MODELS, SCANPATH
from fixjax.catalog.sources import HUMAN, finders
from fixjax.citations import Citation
from fixjax.data import Dataset, Picture
from fixjax.data.account import ACCOUNT
from fixjax.data.dataset import SigmaSource
from fixjax.report.labels import counted, listed
from fixjax.report.rendering import escape_latex
from fixjax.report.settings import get_deepfeat_settings, list_deepfeat_models
from fixjax.saliency import saccades
from fixjax.studies.compare import RANDOM_DRAWS, Comparison
from fixjax.studies.evaluate import Evaluation
from fixjax.studies.fit import BEFORE
from fixjax.studies.levels import GRID, Levels
from fixjax.studies.skeleton import Study

_STUDY = Citation(
    "Cadoni, M. and Lagorio, A. and Khellat-Kihel, S. and Grosso, E.",
    2021,
    "On the correlation between human fixations, handcrafted and CNN features",
    "Neural Computing and Applications",
    "33",
    "11905–11922",
    "10.1007/s00521-021-05863-5",
)
_DIFFUSION = Citation(
    "Botev, Z. I. and Grotowski, J. F. and Kroese, D. P.",
    2010,
    "Kernel density estimation via diffusion",
    "The Annals of Statistics",
    "38(5)",
    "2916–2957",
    "10.1214/10-AOS799",
)
_BENCHMARK = Citation(
    "Kümmerer, M. and Wallis, T. S. A. and Bethge, M.",
    2018,
    "Saliency benchmarking made easy: separating models, maps and metrics",
    "European Conference on Computer Vision",
    pages="798–814",
    doi="10.1007/978-3-030-01270-0_47",
)
HOLM = Citation(
    "Holm, S.",
    1979,
    "A simple sequentially rejective multiple test procedure",
    "Scandinavian Journal of Statistics",
    "6(2)",
    "65–70",
)
_SIGMA_SOURCES = {
    SigmaSource.USER: "a value that we chose",
    SigmaSource.BENCHMARK: "the MIT/Tübingen benchmark's value for this data set",
    SigmaSource.SCREEN_SIZE: "estimated from the screen's size, in the proportion of MIT1003's 24 pixels to 1,280",
    SigmaSource.IMAGE_SIZE: "estimated from each image's size, in the proportion of MIT1003's 24 pixels to 1,024",
}
# Unicode reserves this noncharacter for internal use, so a name such as "model [1]" is never read as a citation.
_CITATION_DELIMITER = "\ufdd0"
_CITATION_PATTERN = re.compile(rf" {_CITATION_DELIMITER}(\d+){_CITATION_DELIMITER}")


class Methods:
    """Sentences with citation markers, which `format_text` turns into numbers and `format_latex` into keys."""

    def __init__(self, study: Study, version: str, pictures: Sequence[Picture] | None = None) -> None:
        """Describes the data. `pictures` are those that the results cover: by default, all that could be read."""
        data = study.data
        pictures = study.run.sound(data.pictures) if pictures is None else pictures
        self.references: list[Citation] = []
        fixation_count = sum(len(picture.fixations) for picture in pictures)
        fixations = f", with {counted(fixation_count, 'fixation')}" if fixation_count else ""
        self.sentences = [
            f"We used fixjax {version} on {counted(len(pictures), 'image')} of the data set “{data.name}”"
            f"{self.cite(data.citation)}{fixations}."
        ]
        if excluded_count := len(data.pictures) + len(data.unreadable) - len(pictures):
            self.sentences.append(
                f"That count excludes {counted(excluded_count, 'image')} that could not be read or scored."
            )
        if data.step > 1:
            self.sentences.append(
                f"We selected one in every {data.step} of the data set's {counted(len(data.all_pictures), 'image')}, "
                "in name order."
            )
        for note in data.notes:
            if note.startswith(ACCOUNT):
                self.sentences.append(f"The whole data set's fixations numbered {note.removeprefix(ACCOUNT)}")
        if any(min(picture.scale) < 1 for picture in pictures):
            side_length = max(max(picture.size) for picture in pictures)
            self.sentences.append(f"Images were shrunk to at most {side_length} pixels a side.")
        for network in study.networks():
            if network.file:
                self.sentences.append(f"The weights of {network.record.title} were read from a file of our own.")
            if network.bfloat16:
                self.sentences.append(f"The weights of {network.record.title} were rounded to bfloat16.")

    def cite(self, citation: Citation | None) -> str:
        """Adds `citation` to `references`, and returns a space and its marker; or an empty string for None."""
        if citation is None:
            return ""
        if citation not in self.references:
            self.references.append(citation)
        return f" {_CITATION_DELIMITER}{self.references.index(citation)}{_CITATION_DELIMITER}"

    def titled(self, name: str) -> str:
        record = MODELS.get(name) or finders().get(name)
        return record.title + self.cite(record.citation) if record else name

    def format_text(self) -> str:
        """Returns the paragraph as plain text that cites `references` by their positions, from 1."""
        return _CITATION_PATTERN.sub(lambda match: f" [{int(match[1]) + 1}]", " ".join(self.sentences))

    def format_latex(self) -> str:
        """Returns the paragraph as LaTeX source that cites the keys of `bibtex`."""
        lines = []
        for sentence in self.sentences:
            parts = _CITATION_PATTERN.split(sentence)
            parts[::2] = map(escape_latex, parts[::2])
            parts[1::2] = (rf"~\cite{{{self.references[int(index)].key}}}" for index in parts[1::2])
            lines.append("".join(parts) + "\n")
        return "".join(lines)

    def bibtex(self) -> str:
        return "\n".join(citation.bibtex() for citation in self.references)


def _describe_tests(methods: Methods, names: Sequence[str], noun: str) -> str:
    """Describes the intervals, and the paired tests of the `names` that are not baselines, if there are any."""
    intervals = "Intervals are uncorrected 95% t-intervals over images."
    tested_names = [name for name in names if name not in (*LEVELS, HUMAN)]
    if not tested_names:
        return intervals
    if len(tested_names) == 1:
        return (
            f"We compared {tested_names[0]} with the centre bias by a two-sided paired t-test over images. {intervals}"
        )
    return (
        f"Every two {noun}, and each against the centre bias, were compared with a two-sided paired t-test over "
        f"images, corrected by Holm's method{methods.cite(HOLM)} within each score. {intervals}"
    )


def _center_bias(levels: Levels) -> str:
    if not (kernel := levels.center_kernel):
        return "that of MIT1003, as this study is too small to give its own"
    return (
        f"a Gaussian kernel estimate of the fixations on the data set's other images (width {kernel.width:.3f} of "
        "each side) mixed with a uniform density, fitted with one image left out"
    )


def _entrances(titles: Mapping[Detector, str]) -> str:
    return listed(
        f"{listed(title for one, title in titles.items() if one.entry == entry)} {entry}"
        for entry in dict.fromkeys(one.entry for one in titles)
    )


def comparison_methods(study: Comparison, version: str, pictures: Sequence[Picture] | None = None) -> Methods:
    methods = Methods(study, version, pictures)
    say, cite = methods.sentences.append, methods.cite
    detectors = dict.fromkeys(source.detector for source in study.sources.values() if source.detector)
    say(f"The analysis follows Cadoni et al.{cite(_STUDY)}.")
    if networks := {one: one.title or methods.titled(one.name) for one in detectors if one.outputs != ("",)}:
        say(
            f"Each image entered {_entrances(networks)}, and at the end of each block (a tap) every channel that was "
            "not constant gave one point, where its activation was greatest."
        )
    if levelled := [title for one, title in networks.items() if one.levelled]:
        say(f"In {listed(levelled)}, each cell was first standardised over its channels, as a few have very high norm.")
    if others := [one.name for one in detectors if one.outputs == ("",)]:
        say(f"Points were {'also ' if networks else ''}found with {listed(map(methods.titled, others))}.")
    say(
        "A source's points on the same pixel were merged. "
        f"Each set of points became a density on a {density.GRID} × {density.GRID} grid by diffusion"
        f"{cite(_DIFFUSION)}. Two sets were compared by the Bray-Curtis and Jensen-Shannon similarities and "
        "Spearman's correlation of their densities, and by the ROC area of each density on the other's points."
    )
    if HUMAN in study.sources:
        say(
            "All viewers of an image were pooled. Fixations on the same pixel each added to the density, but counted "
            f"once for its bandwidth and in the ROC areas. The random baseline is the mean score of {RANDOM_DRAWS} "
            "sets of uniformly drawn points, each as large as the set of fixations. The split-half level compares a "
            f"random half of the viewers with the rest (seed {study.seed}). A second baseline drew the points from the "
            f"centre bias, {_center_bias(study.levels)}. Each source's mean is over the images on which that source "
            "has a score."
        )
        say(_describe_tests(methods, list(study.sources), "sources"))
    return methods


def describe_sigma(data: Dataset) -> str:
    """Returns the value and the origin of sigma, as a phrase that completes "blurred by a Gaussian of"."""
    minimum, maximum = (f"{extreme(picture.sigma for picture in data.pictures):.4g}" for extreme in (min, max))
    phrase = f"σ = {minimum if minimum == maximum else f'{minimum} to {maximum}'} pixels"
    if any(min(picture.scale) < 1 for picture in data.pictures):
        phrase += " before shrinking"
    return f"{phrase}, {_SIGMA_SOURCES[data.sigma_source]}" if data.sigma_source else phrase


def _describe_fixation_maps(data: Dataset, pictures: Sequence[Picture]) -> str:
    blurred = f"the fixations blurred by a Gaussian of {describe_sigma(data)}"
    official_count = sum(picture.fixation_map is not None for picture in pictures)
    if not official_count:
        return f"Fixation maps were {blurred}."
    if official_count < len(pictures):
        return f"Fixation maps were those of the data set or, where it has none, {blurred}."
    return f"Fixation maps were those of the data set, which match {blurred}."


def evaluation_methods(
    study: Evaluation, version: str, options: Mapping[str, Any], pictures: Sequence[Picture]
) -> Methods:
    methods = Methods(study, version, pictures)
    say, cite = methods.sentences.append, methods.cite
    if variants := list_deepfeat_models(study.models):
        (network,) = study.models[variants[0]].networks
        settings = get_deepfeat_settings(variants, options)
        values = ", ".join(f"{name} {value}" for name, value in settings.items() if name != "backbone")
        say(
            f"The maps of {listed(variants)} came from DeepFeat{cite(DEEPFEAT)} on {methods.titled(network.name)} "
            f"({values})."
        )
    built_in = [name for name, model in study.models.items() if model.sees_picture]
    if fitted := [name for name in ("readout", SCANPATH, BEFORE) if name in built_in]:
        backbones = listed(methods.titled(network.name) for network in study.models[fitted[0]].networks)
        quoted_names = listed(f"“{name}”" for name in fitted)
        say(
            f"The predictions of {quoted_names} came from fixjax's own model, a small network on features of "
            f"{backbones}, fitted to fixations. An image that it was fitted on was predicted only by the "
            "cross-validation fold that had held it out."
        )
    if SCANPATH in fitted:
        say(
            "With scanpath, each fixation was predicted from the earlier ones of its trial, which was taken to start "
            f"at the image's centre, and scored on a {saccades.GRID} × {saccades.GRID} grid."
        )
    if others := [name for name in built_in if name not in (*variants, *fitted)]:
        say(f"We ran {listed(map(methods.titled, others))}.")
    if supplied := [name for name in study.models if name not in (*built_in, *LEVELS)]:
        say(f"The maps of {listed(supplied)} were read from files, and resized where their size differed.")
    say(f"Maps were scored at the image's size as in the MIT/Tübingen benchmark{cite(_BENCHMARK)}.")
    say(_describe_fixation_maps(study.data, pictures))
    if densities := [name for name in study.densities if name not in study.sequences]:
        say(
            f"As densities, the maps of {listed(densities)} were blurred by σ for CC, SIM and KL, and divided by the "
            "centre bias for the shuffled AUC."
        )
    say(
        f"The centre bias was {_center_bias(study.levels)}. It was the baseline of the information gain. The negatives "
        "of the shuffled AUC were the fixations on all the data set's other images."
    )
    if kernel := study.levels.viewer_kernel:
        say(
            f"The ceiling predicted each viewer by a kernel estimate of the others (width {kernel.width:.2f} σ), mixed "
            "with the centre bias and a uniform density; the split-half level is such an estimate from a random half "
            f"of the viewers, scored on the rest (seed {study.seed}). Both were scored on a {GRID} × {GRID} grid."
        )
    say("Means are over the images on which every scored model has a map.")
    say(_describe_tests(methods, list(study.models), "models"))
    return methods
