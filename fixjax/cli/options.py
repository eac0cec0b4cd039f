"""Flags that several commands share."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags as absl_flags
from absl.flags import FlagValues

from fixjax.errors import FixjaxError

if TYPE_CHECKING:
    from fixjax.catalog.backbones import Networks
    from fixjax.catalog.predictor import Predictor
    from fixjax.catalog.sources import Source
    from fixjax.data import Dataset
    from fixjax.engine.run import Run


def add(flags: FlagValues, kind: str, name: str, default: Any, description: str, **options: Any) -> None:
    """Defines an absl flag of a `kind` such as "string" or "boolean"."""
    getattr(absl_flags, f"DEFINE_{kind}")(name, default, description, flag_values=flags, **options)


def define_out(flags: FlagValues) -> None:
    add(flags, "string", "out", None, "The folder for the results. The same command resumes in it.")
    absl_flags.register_validator("out", bool, "name a folder for the results with --out=DIR", flags)


def define_hosts(flags: FlagValues) -> None:
    add(flags, "boolean", "distributed", False, "Share the pictures among the hosts of a Slurm job or a TPU pod.")
    add(flags, "string", "coordinator", None, "HOST:PORT of host 0, to share them outside such a cluster.")
    add(flags, "integer", "hosts", None, "How many hosts there are then.", lower_bound=1)
    add(flags, "integer", "host", None, "Which of them this is, from 0.", lower_bound=0)


def new_run(flags: FlagValues) -> Run:
    """Returns a run in `--out`, having joined any other hosts."""
    from fixjax.engine import hosts
    from fixjax.engine.run import Run

    named = flags.coordinator, flags.hosts, flags.host
    if flags.coordinator and not re.fullmatch(r".+:\d+", flags.coordinator):
        raise FixjaxError(f"--coordinator must be like HOST:PORT, not {flags.coordinator!r}")
    return Run(path(flags.out), hosts=hosts.join(*named) if flags.distributed or named != (None,) * 3 else None)


def define_seed(flags: FlagValues) -> None:
    add(flags, "integer", "seed", 0, "Seeds whatever is drawn: baselines, halves, permutations or scanpaths.")


def path(value: str) -> Path:
    return Path(value).expanduser()  # shells leave the ~ of --flag=~/folder alone


def named_paths(flags: FlagValues, flag: str) -> dict[str, Path]:
    """Reads a repeated `--flag=NAME=PATH`."""
    paths = {}
    for entry in getattr(flags, flag):
        name, _, value = entry.partition("=")
        if not name or not value:
            raise FixjaxError(f"--{flag} must be like --{flag}=NAME=PATH, not {entry!r}")
        if name in paths:
            raise FixjaxError(f"--{flag} names {name} twice")
        paths[name] = path(value)
    return paths


def define_maps(flags: FlagValues) -> None:
    add(flags, "multi_string", "maps", [], "NAME=DIR: another model's maps, each with its picture's stem")
    add(flags, "multi_string", "densities", [], "NAME=DIR: the same, if they are probabilities or their logarithms")


def supplied(flags: FlagValues, data: Dataset) -> dict[str, Predictor]:
    from fixjax.catalog.supplied import supplied_models

    return supplied_models(data, named_paths(flags, "maps"), named_paths(flags, "densities"))


def define_weights(flags: FlagValues) -> None:
    add(flags, "multi_string", "weights", [], "BACKBONE=FILE: a .safetensors, .pth or .mat file, not the download")


def networks(flags: FlagValues) -> Networks:
    from fixjax.catalog.backbones import Networks

    return Networks(named_paths(flags, "weights"), bfloat16=getattr(flags, "bfloat16", False))


def _define_networks(flags: FlagValues) -> None:
    define_weights(flags)
    add(flags, "boolean", "bfloat16", False, "Multiply in bfloat16: faster on some machines, and a little less exact.")


def define_sources(flags: FlagValues, default: str) -> None:
    add(flags, "list", "sources", default, "Sources of points, from `fixjax list`.")
    _define_networks(flags)


def sources(flags: FlagValues) -> list[Source]:
    from fixjax.catalog.sources import find_sources

    return find_sources(flags.sources, networks(flags))


def define_models(flags: FlagValues) -> None:
    add(
        flags, "string", "readout", None, "A folder that `fixjax fit` wrote, for the model readout; else MIT1003's fit."
    )
    add(flags, "string", "backbone", "resnet50", "The network that DeepFeat uses.")
    add(flags, "integer", "resolution", 448, "The side of the square that it sees.")
    add(flags, "float", "alpha", 0.5, "The weight of DeepFeat's bottom-up map against its top-down one.")
    add(flags, "float", "beta", 0.5, "The weight of its centre bias.")
    add(flags, "boolean", "ten_crop", False, "Average its top-down map over ten crops, as its authors did at 224.")
    _define_networks(flags)


def models(flags: FlagValues, names: list[str], known: Collection[str] = ()) -> dict[str, Predictor]:
    from fixjax.catalog.models import find_models
    from fixjax.catalog.predictors import DeepFeatOptions, Settings

    deepfeat = DeepFeatOptions(flags.backbone.lower(), flags.resolution, flags.alpha, flags.beta, flags.ten_crop)
    return find_models(
        names, Settings(networks(flags), deepfeat, flags.readout, getattr(flags, "seed", 0)), known=known
    )
