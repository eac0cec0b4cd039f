"""The published data sets that fixjax knows by name."""

import dataclasses
from pathlib import Path

from fixjax.citations import Citation
from fixjax.data.dataset import Dataset
from fixjax.data.datasets.matlab import read_fixations
from fixjax.data.gaze import Gaze
from fixjax.data.pictures.finding import find_pictures, open_named
from fixjax.download import Download, fetch
from fixjax.errors import FixjaxError
from fixjax.files import cache_dir


@dataclasses.dataclass(frozen=True)
class Published:
    description: str
    citation: Citation
    downloads: tuple[Download, ...]
    pictures: str
    fixations: str
    maps: str | None = None
    first: int = 0
    """How many of each viewer's fixations its papers use; 0 is all."""


PUBLISHED_SIGMA = 24.0
"""The benchmark's sigma in pixels on both data sets. One degree of visual angle is about 35 pixels on MIT1003."""

JUDD = Citation(
    "Judd, T. and Ehinger, K. and Durand, F. and Torralba, A.",
    2009,
    "Learning to predict where humans look",
    "IEEE International Conference on Computer Vision",
    pages="2106–2113",
)
_JUDD = "https://people.csail.mit.edu/tjudd/WherePeopleLook"
_KSVD = "https://raw.githubusercontent.com/NUS-VIP/ksvd-saliency/32732fed96959c053b802e46433e58eef00535f6"
_OSIE = "https://github.com/NUS-VIP/predicting-human-gaze-beyond-pixels"

PUBLISHED = {
    "mit1003": Published(
        description="1,003 photographs, each viewed freely by 15 people (Judd et al., 2009)",
        citation=JUDD,
        downloads=(
            Download(f"{_JUDD}/ALLSTIMULI.zip", "md5:0d7df8b954ecba69b6796e77b9afe4b6", "ALLSTIMULI"),
            Download(f"{_JUDD}/ALLFIXATIONMAPS.zip", None, "ALLFIXATIONMAPS"),
            Download(f"{_KSVD}/data/mit/eye/fixations.mat", "md5:eaa584c02ae2305d1eaf338ca367b938", "fixations.mat"),
        ),
        pictures="ALLSTIMULI",
        fixations="fixations.mat",
        maps="ALLFIXATIONMAPS",
        first=5,
    ),
    "osie": Published(
        description="700 scenes with several objects each, viewed freely (Xu et al., 2014)",
        citation=Citation(
            "Xu, J. and Jiang, M. and Wang, S. and Kankanhalli, M. S. and Zhao, Q.",
            2014,
            "Predicting human gaze beyond pixels",
            "Journal of Vision",
            "14(1)",
            "28",
        ),
        downloads=(
            Download(f"{_OSIE}/archive/master.zip", None, "stimuli"),
            Download(
                f"{_OSIE}/raw/master/data/eye/fixations.mat",
                "md5:8efdf6fe66f38b6e70f854c7ff45aa70",
                "eye/fixations.mat",
            ),
        ),
        pictures="stimuli",
        fixations="eye/fixations.mat",
    ),
}


def load_published(name: str, data_dir: Path | None, first: int | None, sigma: float | None) -> tuple[Dataset, Gaze]:
    published = PUBLISHED[name]
    if data_dir is None:
        data_dir = cache_dir() / "datasets" / name
        for download in published.downloads:
            fetch(download, data_dir, "give a copy with `data_dir`")
    for part in (published.pictures, published.fixations):
        if not (data_dir / part).exists():
            raise FixjaxError(
                f"there is no {data_dir / part}: for {name}, `data_dir` holds {published.pictures}/ and "
                f"{published.fixations}"
            )
    pictures, unreadable = open_named(find_pictures(data_dir / published.pictures))
    gaze, notes = read_fixations(data_dir / published.fixations, pictures), []
    # The official maps show the papers' choice of fixations and of blur, and no other.
    if published.maps and first == published.first and sigma == PUBLISHED_SIGMA:
        maps = [data_dir / published.maps / f"{picture.name}_fixMap.jpg" for picture in pictures]
        pictures = [
            dataclasses.replace(picture, fixation_map=file) if file.exists() else picture
            for picture, file in zip(pictures, maps, strict=True)
        ]
        if missing := sum(picture.fixation_map is None for picture in pictures):
            notes.append(f"{missing:,} official maps are not in {published.maps}/: those are made from the fixations.")
    inputs = (data_dir / published.fixations,)
    return Dataset(name, tuple(pictures), unreadable, tuple(notes), inputs, published.citation), gaze
