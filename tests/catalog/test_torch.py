"""PyTorch networks as sources, against fixjax's own backbones and against peaks that are put in known places."""

import json
import os
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from PIL import Image

import fixjax
from fixjax.catalog.backbones import Networks
from fixjax.catalog.sources import find_sources
from fixjax.cli import main
from fixjax.engine.run import Run
from fixjax.report import selection
from fixjax.report.methods import comparison_methods
from fixjax.studies.compare import Comparison
from fixjax.studies.detection import Detection

PLAIN = {"mean": (0, 0, 0), "std": (1, 1, 1)}


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)  # its threads spin while other tests have the cores
    return torch


@pytest.fixture(scope="module")
def timm(torch):
    return pytest.importorskip("timm")


def points(image, sources, weights=None, out=None):
    found = find_sources(sources, Networks(weights))
    study = Detection(Run(out), fixjax.load_images({"picture": image}), found)
    with study.finished():
        table = pd.concat(study.points)
    return {name: set(zip(rows["x"], rows["y"], strict=True)) for name, rows in table.groupby("source", sort=False)}


def peaks(grid, size):
    rows, columns = np.unravel_index(grid.reshape(-1, grid.shape[2]).argmax(0), grid.shape[:2])
    xy = (np.c_[columns, rows] + 0.5) * size[::-1] / grid.shape[1::-1]
    return np.unique(xy, axis=0)


def spots(height=96, width=160):
    """Red, green and blue each peak in one block of 16 pixels."""
    image = np.zeros((height, width, 3), np.uint8)
    image[16:32, 32:48, 0] = image[64:80, 0:16, 1] = image[0:16, 48:64, 2] = 255
    return image


SPOTS = {(40, 24), (8, 72), (56, 8)}


@pytest.fixture
def blocks(torch):
    """Returns a function that builds a network whose layer `out` is each block's colour, arranged by a function."""

    class Blocks(torch.nn.Module):
        def __init__(self, arrange=lambda maps: maps):
            super().__init__()
            self.arrange, self.patches = arrange, torch.nn.Conv2d(3, 3, 16, 16, bias=False)
            self.patches.weight.data = torch.eye(3)[..., None, None].repeat(1, 1, 16, 16)
            self.drop, self.out, self.head = torch.nn.Dropout(0.9), torch.nn.Identity(), torch.nn.Linear(7, 1)

        def forward(self, pixels):
            maps = self.drop(self.patches(pixels))
            self.out(self.arrange(maps))
            return self.head(maps.flatten(1))  # fits no picture here

    return Blocks


def tokens(maps, prefix=0):
    grid = maps.flatten(2).transpose(1, 2)
    padded = grid.new_full((1, prefix + grid.shape[1], 3), 1e6)
    padded[:, prefix:] = grid
    return padded


@pytest.mark.parametrize(
    "arrange",
    [
        lambda maps: maps,
        lambda maps: maps.permute(0, 2, 3, 1),
        tokens,
        lambda maps: tokens(maps, prefix=5),
        lambda maps: (tokens(maps, prefix=1).transpose(0, 1), None),
    ],
    ids=["channels first", "channels last", "tokens", "class and register tokens", "sequence first, in a tuple"],
)
def test_every_layout_gives_the_same_places(blocks, arrange):
    network = fixjax.TorchNetwork(blocks(arrange), ["out"], **PLAIN)
    for image in (spots(), spots(160, 96), spots(80, 64)):
        assert points(image, network)["Blocks/out"] == SPOTS


def test_a_network_of_one_size_has_its_points_in_the_pictures_own_pixels(blocks):
    module = blocks(lambda maps: maps.reshape(1, 3, 6, 10))
    with pytest.raises(fixjax.FixjaxError, match=r"^Blocks: the network fails on .*`size=\(H, W\)`"):
        find_sources(fixjax.TorchNetwork(module, ["out"]))
    image = spots().repeat(3, 0).repeat(2, 1)
    found = points(image, {"mine": fixjax.TorchNetwork(module, ["out"], size=(96, 160))})
    assert found["mine/out"] == {(2 * x, 3 * y) for x, y in SPOTS}


def test_a_network_that_needs_round_sides_gets_the_nearest(blocks):
    def halved(maps):
        return maps.unflatten(2, (-1, 2)).unflatten(4, (-1, 2)).sum((3, 5))

    image = np.asarray(Image.fromarray(spots()).resize((150, 90)))
    found = points(image, fixjax.TorchNetwork(blocks(halved), ["out"], step=32))
    assert found["Blocks/out"] == {(45, 15), (15, 75)}


def test_layers_come_in_their_order_unharmed_and_the_module_is_left_as_it_was(blocks):
    module = blocks(lambda maps: maps.neg_())
    module.head.eval()
    found = points(spots(), fixjax.TorchNetwork(module, ["out", "patches"]))
    assert list(found) == ["Blocks/patches", "Blocks/out", "Blocks/all"]
    assert found["Blocks/patches"] == SPOTS != found["Blocks/out"]
    assert (module.training, module.drop.training, module.head.training) == (True, True, False)
    assert not any(layer._forward_hooks for layer in module.modules())


def test_results_are_reused_until_the_weights_or_the_code_change(blocks, tmp_path):
    sizes = []
    module = blocks(lambda maps: sizes.append(maps.shape[2:]) or maps)

    def passes():
        sizes.clear()
        points(spots(), fixjax.TorchNetwork(module, ["out"]), out=tmp_path)
        return sizes.count((6, 10))

    assert [passes(), passes()] == [1, 0]
    module.patches.weight.data *= 2  # which moves no peak
    assert [passes(), passes()] == [1, 0]
    module.arrange = lambda maps: sizes.append(maps.shape[2:]) or -maps
    assert passes() == 1


def test_what_is_wrong_with_a_module_is_said(blocks):
    module = blocks(lambda maps: maps.mean((2, 3)))
    for build, message in (
        (lambda: module, r"pass it as fixjax\.TorchNetwork"),
        (lambda: fixjax.TorchNetwork(module, ["patchs"]), "did you mean patches"),
        (lambda: fixjax.TorchNetwork(module, []), "`layers` names none"),
        (lambda: fixjax.TorchNetwork(module, ["out"]), r"out gives \[1, 3\], which is neither"),
    ):
        with pytest.raises(fixjax.FixjaxError, match=message):
            find_sources(build())


def test_a_picture_too_small_says_so(blocks):
    data = fixjax.load_images({"sliver": spots()[:15]})
    scores = fixjax.compare(data, [fixjax.TorchNetwork(blocks(), ["out"])])
    assert set(scores["note"]) == {"too small: Blocks needs 16 pixels a side"}


def test_timms_resnet_has_the_points_of_our_own(timm, real_weights, photograph):
    real_weights("resnet50")
    found = points(photograph[:121, 150:277], "resnet50,TIMM:ResNet50.tv_in1k")
    taps = dict(zip(["C1", "b1", "b2", "b3", "b4"], ["act1", "layer1", "layer2", "layer3", "layer4"], strict=True))
    for ours, theirs in taps.items():
        assert found[f"timm:resnet50.tv_in1k/{theirs}"] == found[f"resnet50/{ours}"]


@pytest.fixture
def untrained(torch, timm, tmp_path):
    """Returns a function that gives one of timm's models and a checkpoint of it, with a head for three classes."""

    def build(name, **options):
        torch.manual_seed(0)
        model = timm.create_model(name, num_classes=3, **options).eval()
        torch.save({"epoch": 1, "state_dict": model.state_dict()}, tmp_path / f"{name}.pth")
        return model, {f"timm:{name}": tmp_path / f"{name}.pth"}

    return build


@pytest.mark.parametrize(
    ("name", "options", "size", "tap"),
    [
        ("test_vit", {"dynamic_img_size": True}, None, "blocks.2"),
        ("swin_tiny_patch4_window7_224", {"strict_img_size": False}, None, "layers.1"),
        ("pit_ti_224", {}, (224, 224), "transformers.0"),
    ],
)
def test_timms_transformers_at_any_size_or_at_their_own(torch, untrained, photograph, name, options, size, tap):
    (model, weights), image = untrained(name, **options), photograph[:160, :224]
    scaling = {key: model.pretrained_cfg[key] for key in ("mean", "std")}
    pixels = torch.tensor((image / 255 - scaling["mean"]) / scaling["std"]).float().permute(2, 0, 1)[None]
    with torch.no_grad():
        pixels = torch.nn.functional.interpolate(pixels, size or image.shape[:2], mode="bilinear")
        (maps,) = model.forward_intermediates(pixels, indices=[int(tap[-1])], intermediates_only=True)
    expected = peaks(scipy.stats.zscore(maps[0].permute(1, 2, 0).numpy(), axis=2), np.array(image.shape[:2]))

    own = {"own": fixjax.TorchNetwork(model, [tap], size=size, **scaling)}
    found = points(image, [f"timm:{name}/{tap}", own], weights)
    assert found[f"timm:{name}/{tap}"] == found[f"own/{tap}"]
    np.testing.assert_allclose(sorted(found[f"own/{tap}"]), expected, atol=1e-3)


def test_the_report_says_what_ran_and_how(untrained, study, tmp_path):
    ((name, file),) = untrained("pit_ti_224")[1].items()
    flags = [f"--images={study[0]}", f"--fixations={study[1]}", "--every=5", f"--out={tmp_path / 'out'}"]
    assert main(["points", *flags, f"--sources={name}/all", f"--weights={name}={file}"]) == 0
    assert list(json.loads((tmp_path / "out/run.json").read_text())["weights"]) == [name]

    study = Comparison(
        Run(), fixjax.load_images(*study), find_sources(name, Networks({name: file})), pairs=False, seed=0
    )
    text = " ".join(comparison_methods(study, "1").sentences)
    assert "timm's pit_ti_224 with weights of our own resized to 224 × 224 pixels" in text
    assert "standardised" in text
    assert set(selection.networks([f"{name}/transformers.0", "sift"]).values()) == {name}


def test_a_checkpoint_must_fit_and_runs_no_code(torch, untrained, tmp_path):
    class Acting:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    state = untrained("test_resnet")[0].state_dict()
    for content, message in (
        ({**state, "bn1.bias": Acting()}, "not a plain state dict"),
        ({**state, "more.weight": torch.ones(1)}, r"more\.weight is unused"),
        ({key: state[key] for key in state if key != "bn1.bias"}, r"bn1\.bias is missing"),
    ):
        torch.save(content, tmp_path / "mine.pth")
        with pytest.raises(fixjax.FixjaxError, match=message):
            find_sources("timm:test_resnet", Networks({"timm:test_resnet": tmp_path / "mine.pth"}))
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def refusal(tmp_path, capsys):
    """Returns a function that runs `points`, and gives its one line of error."""
    Image.fromarray(spots()).save(tmp_path / "spots.png")

    def run(*flags):
        assert main(["points", f"--images={tmp_path}", f"--out={tmp_path / 'out'}", *flags]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


def test_without_the_extra(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    assert "pip install 'fixjax[torch]'" in refusal("--sources=timm:resnet18")


def test_unknown_names_and_weights_that_cannot_be_had(untrained, refusal, monkeypatch):
    ((name, file),) = untrained("test_resnet")[1].items()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(file.parent / "empty"))
    assert "did you mean resnet18.a1_in1k?" in refusal("--sources=timm:resnet18.a1_in1")
    assert "no tap 'b1': choose from act1, layer1" in refusal(f"--sources={name}/b1", f"--weights={name}={file}")
    assert "not among the --sources" in refusal("--sources=sift", f"--weights={name}={file}")
    assert refusal(f"--sources={name}").endswith(f"--weights={name}=FILE")


def test_a_transformer_at_the_pictures_size_has_the_limit_of_our_own(untrained):
    _, weights = untrained("test_vit")
    with pytest.raises(fixjax.FixjaxError, match=r"6\.0 megapixels.* 4\.19.*max_side"):
        points(np.zeros((2000, 3000, 3), np.uint8), ["timm:test_vit"], weights)
