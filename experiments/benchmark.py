"""Time fixjax beside the best that a researcher could assemble today, on the same pictures in the same run.

usage: python -m experiments.benchmark --data_dir=MIT1003 [--stages=resnet50,density] [--jobs=saliency] --out=DIR

The peer is timm in inference mode, OpenCV, kde-diffusion, SciPy and NumPy (the `peers` extra). Both sides
use a GPU if they find one. Each side of each row runs in its own process. Cold includes compiling into an empty cache;
a stage's warm time is its best later pass, and a job's is a second process. The peer compiles nothing, and runs a job
once. The exit status is 1 if the two sides' results differ. See docs/speed.md.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from absl.flags import FlagValues
from PIL import Image, ImageFilter, ImageOps

from experiments.peers.checkpoints import random_weights
from fixjax.cli import options, run_command
from fixjax.errors import FixjaxError

BACKBONES = "resnet50,resnetv2_50,vgg16,vgg19,vgg_f,alexnet,densenet201,inception_v3,efficientnet_b7"
STAGES = f"{BACKBONES},vgg16/fixations,sift,harris,surf,deepfeat,density,pairs,scores,readout,bfloat16"
JOBS = "one_picture,saliency,saliency:readout,evaluate,maps,compare:resnet50+sift+harris,library"
_ARRAY_STAGES = ("deepfeat", "density", "pairs", "scores")
_WITHOUT_PEER = {"readout": "deepfeat", "bfloat16": "resnet50"}  # these stand beside another stage of fixjax's
_OF_A_MODEL = ("one_picture", "saliency")
_ON_RESNET = {"deepfeat", "bfloat16", "evaluate", "library"}
_LEAST_SHARED_POINTS, _GREATEST_DIFFERENCE = 0.98, 0.003
_MODELS = "deepfeat,deepfeat/ncb,deepfeat/td,deepfeat/bu"
_LIBRARY = """import fixjax
data = fixjax.load_dataset("mit1003", {!r}).every({})
fixjax.evaluate(data, {!r}, weights={!r}, out={!r}, report=True)"""


class Timing(NamedTuple):
    cold: float
    warm: float
    megabytes: float


def define(flags: FlagValues) -> None:
    options.define_out(flags)
    options.add(flags, "string", "data_dir", None, "Where MIT1003 lies.", required=True)
    options.add(flags, "list", "stages", STAGES, "The stages to time.")
    options.add(flags, "list", "jobs", JOBS, "The whole commands to time. A colon adds sources, or the readout.")
    options.add(flags, "integer", "pictures", 6, "How many pictures a stage takes.", lower_bound=1)
    options.add(flags, "integer", "every", 10, "The jobs take pictures 0, N, 2N…", lower_bound=1)
    options.add(flags, "list", "random_weights", "", "Backbones to time with seeded random weights, and no download.")


def _process(arguments: Sequence[Any], compiled: Path) -> tuple[float, float]:
    """Runs Python, and returns its seconds and peak megabytes."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(compiled)}
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise FixjaxError(f"python {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def _same_points(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> tuple[str, bool]:
    a, b = ({(n, *row) for n, rows in enumerate(side) for row in rows.astype(int).tolist()} for side in (ours, theirs))
    shared = len(a & b) / max(len(a), len(b))
    return f"{shared:.2%} of points", shared >= _LEAST_SHARED_POINTS


def _same_values(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> tuple[str, bool]:
    difference = np.mean([np.abs(a - b).mean() for a, b in zip(ours, theirs, strict=True)])
    return f"mean difference {difference:.0e}", bool(difference < _GREATEST_DIFFERENCE)


def _row(name: str, ours: Timing, theirs: Timing, agreement: tuple[str, bool]) -> dict[str, Any]:
    return {
        "work": name,
        "warm ratio": theirs.warm / ours.warm,
        "cold ratio": theirs.cold / ours.cold,
        "warm s": ours.warm,
        "peer warm s": theirs.warm,
        "cold s": ours.cold,
        "peer cold s": theirs.cold,
        "MB": round(ours.megabytes),
        "peer MB": round(theirs.megabytes),
        "agreement": agreement[0],
        "agrees": agreement[1],
    }


def _random_checkpoint(backbone: str, folder: Path) -> None:
    from checkpoints_convert.random_weights import write_random_checkpoint

    write_random_checkpoint(backbone, folder, seed=0)


def _measure(timer: Callable[..., dict[str, Any]], work: str, flags: FlagValues) -> dict[str, Any]:
    """Times a stage or a job in an empty folder, with the `random_weights` of the backbones that it reads."""
    backbones = {"resnet50" if word in _ON_RESNET else word for word in re.split("[:+/]", work)}
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as weights:
        for backbone in (random := backbones & {*flags.random_weights}):
            # In a process of its own: every later child's peak memory starts from this one's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(_random_checkpoint, backbone, Path(weights)).result()
        return timer(work, flags, Path(scratch), Path(weights)) | {"random weights": bool(random)}


def _time_stage(stage: str, flags: FlagValues, scratch: Path, weights: Path) -> dict[str, Any]:
    timings, outputs, shares = [], [], []
    for side in (("fixjax", stage), ("fixjax", _WITHOUT_PEER[stage]) if stage in _WITHOUT_PEER else ("peer", stage)):
        result = scratch / "result.npz"
        arguments = ["-m", "experiments.stages", *side, flags.data_dir, flags.pictures, result, weights]
        _, megabytes = _process(arguments, scratch / "compiled")
        with np.load(result) as stored:
            timings.append(Timing(float(stored["cold"]), float(stored["warm"]), megabytes))
            outputs.append([stored[f"arr_{index}"] for index in range(flags.pictures)])
            shares.append(float(stored["share"]))
    if stage in _WITHOUT_PEER:
        likeness = _same_points(*outputs)[0] if stage == "bfloat16" else "another model"
        return _row(f"{stage}, beside fixjax's {_WITHOUT_PEER[stage]}", timings[0], timings[1], (likeness, True))
    agreement = (_same_values if stage in _ARRAY_STAGES else _same_points)(*outputs)
    return _row(stage, timings[0], timings[1], agreement) | {"share of peak": shares[0]}


def _job_results(ours: Path, theirs: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    if maps := sorted(ours.glob("*.npy")):
        found, expected = ([np.load(folder / path.name) for path in maps] for folder in (ours, theirs))
        return [one / one.max() for one in found], [one / one.max() for one in expected]
    from experiments.peers.scores import NAMES
    from fixjax.similarity import METRICS

    long = pd.read_csv(ours / "scores.csv").set_index(["image", "source", "reference", "metric"])["value"]
    metrics = NAMES if "auc" in long.index.unique("metric") else METRICS
    wide = pd.read_csv(theirs / "scores.csv", names=[*long.index.names[:3], *metrics], index_col=[0, 1, 2])
    drawn = ["random", "split_half", *["center_bias"] * (metrics is METRICS)]  # each side has its own random numbers
    values = wide.drop(drawn, level=1, errors="ignore").stack().dropna()
    return [long[values.index].to_numpy()], [values.to_numpy()]


def _job(job: str, choice: str, files: Sequence[Path], flags: FlagValues, folder: Path) -> tuple[list, list]:
    """Returns the arguments of fixjax's command and of the peer's, and writes into `folder` what they read."""
    data = ["--dataset=mit1003", f"--data_dir={flags.data_dir}", f"--every={flags.every}"]
    if job == "compare":
        return [job, *data, f"--sources={choice}", "--pairs"], [job, flags.data_dir, flags.every]
    if job in ("evaluate", "library"):
        return ["evaluate", *data, f"--models={_MODELS}"], ["evaluate", flags.data_dir, flags.every]
    folder.mkdir()
    for file in files:
        with Image.open(file) as image:
            if job == "maps":
                edges = ImageOps.expand(ImageOps.crop(image.convert("L").filter(ImageFilter.FIND_EDGES), 24), 24)
                ImageOps.autocontrast(edges.filter(ImageFilter.GaussianBlur(24))).save(folder / f"{file.stem}.png")
            else:  # upside down, since the readout knows MIT1003's pictures
                image.rotate(180).save(folder / file.name, quality=90)
    if job == "maps":
        return ["evaluate", *data, "--models=", f"--maps=own={folder}"], [job, flags.data_dir, flags.every]
    return ["saliency", folder, f"--model={choice}", "--nooverlay"], ["saliency", folder, 1]


def _time_job(job: str, flags: FlagValues, scratch: Path, weights: Path) -> dict[str, Any]:
    job, _, choice = job.replace("+", ",").partition(":")
    files = sorted((Path(flags.data_dir) / "ALLSTIMULI").glob("*.jpeg"))[:: flags.every]
    files, compiled, given = files[:1] if job == "one_picture" else files, scratch / "compiled", random_weights(weights)
    ours, theirs = _job(job, choice, files, flags, scratch / "inputs")
    ours = ["-m", "fixjax", *ours, *(f"--weights={name}={file}" for name, file in given.items())]
    cold = _process([*ours, f"--out={scratch / 'cold'}"], compiled)
    if job == "library":
        paths = {name: str(file) for name, file in given.items()}
        call = _LIBRARY.format(flags.data_dir, flags.every, _MODELS, paths, str(scratch / "peer"))
        seconds, megabytes = _process(["-c", call], compiled)
    else:
        _process(["-m", "experiments.peers.networks"], compiled)  # so that its libraries are in the page cache too
        theirs += [scratch / "peer", weights, scratch / "inputs" if job == "maps" else choice]
        seconds, megabytes = _process(["-m", "experiments.peers.jobs", *theirs], compiled)
    warm = _process([*ours, f"--out={scratch / 'warm'}"], compiled)
    timings = Timing(cold[0], warm[0], max(cold[1], warm[1])), Timing(seconds, seconds, megabytes)
    if job == "library":
        both = ([pd.read_csv(scratch / side / "scores.csv")["value"].to_numpy()] for side in ("warm", "peer"))
        return _row(f"evaluate on {len(files)}, beside the library", *timings, _same_values(*both))
    agreement = _same_values(*_job_results(scratch / "warm", scratch / "peer"))
    return _row(" ".join(f"{job} {choice} on {len(files)}".split()), *timings, agreement)


def run(flags: FlagValues, arguments: list[str]) -> int:
    jobs = {job.partition(":")[0] for job in flags.jobs} - {*re.split("[,:]", JOBS)}
    for name in {*flags.stages} - {*STAGES.split(",")} | jobs:
        raise FixjaxError(f"unknown stage or job {name!r}: --help lists them")
    out, rows = options.path(flags.out), []
    out.mkdir(parents=True, exist_ok=True)
    for timer, names in ((_time_stage, flags.stages), (_time_job, flags.jobs)):
        for name in names:
            rows.append(_measure(timer, f"{name}:deepfeat" if name in _OF_A_MODEL else name, flags))
            print(f"{rows[-1]['work']}: {rows[-1]['warm ratio']:.2f}× the peer", flush=True)
            pd.DataFrame(rows).to_csv(out / "benchmark.csv", index=False)
    print(pd.DataFrame(rows).to_markdown(index=False, floatfmt=".3g"))
    return int(not all(row["agrees"] for row in rows))


if __name__ == "__main__":
    sys.exit(run_command(sys.modules[__name__], sys.argv[1:]))
