"""Holds every public function of an image to the same rules: pixels in range, and any mesh. Then sets and densities."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from PIL import Image

import fixjax
from checkpoints_convert.random_weights import write_random_checkpoint
from fixjax import PointSet, classical, density, opencv, points, saliency, similarity

SIZE = (60, 56)
PICTURE = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
GOOD = PICTURE / np.float32(255)
BAD = {
    "0–255": PICTURE.astype(np.float32),
    "normalised": (GOOD - 0.45) / 0.225,
    "−1 to 1": 2 * GOOD - 1,
    "NaN": np.where(PICTURE[0, 0, 0] == PICTURE, np.nan, GOOD),
}
PURE = {
    "net": lambda net, image, size: net(image, size=size),
    "max_response": lambda net, image, size: points.max_response(net, image, size=size),
    "own network": lambda _, image, size: points.max_response(lambda rgb: {"a": rgb}, image[: SIZE[0], : SIZE[1]]),
    "harris": lambda _, image, size: points.harris(image, capacity=64, size=size),
    "surf": lambda _, image, size: points.surf(image, capacity=64, size=size),
    "deepfeat": lambda net, image, size: saliency.deepfeat(net, image, resolution=64, size=size),
    "readout": lambda model, image, size: saliency.readout(model, image, size=size),
    "cnn_fixations": lambda vgg, image, size: points.cnn_fixations(vgg, image, size=size),
}
ON_HOST = [opencv.sift, classical.bms, classical.gbvs, classical.covsal]
SET = PointSet.from_xy([[10, 10], [20, 31], [40, 12], [33, 33]], SIZE)
UNIFORM = np.full((8, 8), 1 / 64, np.float32)


@pytest.fixture
def model(name, request):
    return request.getfixturevalue("shipped" if name == "readout" else "resnet50")


@pytest.fixture
def mesh():
    """One device is enough for JAX to demand shardings. `JAX_NUM_CPU_DEVICES` gives more."""
    return jax.make_mesh((jax.device_count(),), ("x",))


def assert_spoiled(result):
    floats = [leaf for leaf in jax.tree.leaves(result) if leaf.dtype.kind == "f"]
    assert floats
    assert all(np.isnan(leaf).all() for leaf in floats)
    assert not any(leaf.any() for leaf in jax.tree.leaves(result) if leaf.dtype == bool)


@pytest.mark.parametrize("name", PURE)
@pytest.mark.parametrize("kind", BAD)
def test_a_float_image_outside_0_to_1_is_refused(name, kind, model):
    for image in (BAD[kind], jax.numpy.asarray(BAD[kind])):
        with pytest.raises(ValueError, match="must lie in 0–1"):
            PURE[name](model, image, SIZE)


@pytest.mark.parametrize("name", PURE)
def test_in_a_sharded_batch_only_the_refused_image_is_nan(name, model, mesh, tmp_path):
    if name == "cnn_fixations":
        model = fixjax.load_backbone("vgg16", weights=(checkpoint := write_random_checkpoint("vgg16", tmp_path)))
        checkpoint.unlink()
    junk = np.pad(GOOD[: SIZE[0], : SIZE[1]], ((0, 4), (0, 8), (0, 0)), constant_values=999)
    images = np.repeat([junk, BAD["0–255"]], mesh.size, axis=0)
    with jax.set_mesh(mesh):
        function = jax.jit(jax.vmap(PURE[name], in_axes=(None, 0, None)))
        batch = function(model, jax.device_put(images, PartitionSpec("x")), np.array(SIZE))
    assert jax.tree.leaves(batch)[0].sharding.spec[0] == "x"
    good, bad = (jax.tree.map(lambda leaf, index=index: np.asarray(leaf)[index], batch) for index in (0, -1))
    assert_spoiled(bad)
    assert all(np.isfinite(leaf.flat[0]) for leaf in jax.tree.leaves(good))  # an activation's padding may hold anything


def test_a_sharded_batch_needs_no_mesh_context(mesh):
    images = jax.device_put(np.stack([PICTURE] * mesh.size), jax.NamedSharding(mesh, PartitionSpec("x")))
    found = jax.jit(jax.vmap(lambda image: points.surf(image, capacity=64)))(images)
    np.testing.assert_allclose(np.asarray(found.xy)[-1], points.surf(PICTURE, capacity=64).xy, atol=1e-3)


def test_junk_in_the_padding_and_resampling_overshoot_are_allowed():
    junk = np.pad(GOOD, ((0, 3), (0, 5), (0, 0)), constant_values=np.nan)
    found, expected = points.harris(junk, capacity=64, size=(64, 64)), points.harris(PICTURE, capacity=64)
    np.testing.assert_array_equal(found.xy[found.valid], expected.xy[expected.valid])
    ringing = np.asarray(Image.fromarray(GOOD[..., 0].round()).resize((150, 150), Image.Resampling.LANCZOS))
    assert ringing.max() > 1.15
    assert points.harris(ringing, capacity=64).valid.any()


def test_known_pixels_are_refused_inside_jit_too():
    with pytest.raises(ValueError, match="must lie in 0–1"):
        jax.jit(lambda: points.harris(BAD["0–255"], capacity=64))()


def test_uint8_pixels_are_not_checked():
    traced = jax.make_jaxpr(lambda image: points.harris(image, capacity=64))(PICTURE)
    assert len(traced.eqns) == 1


def test_the_gradient_reaches_an_image_and_is_nan_for_a_refused_one(resnet50):
    slope = jax.jit(jax.grad(lambda image, net: net(image).taps["C1"].values.sum()))
    assert 0 < np.abs(slope(GOOD, resnet50)).max() < np.inf
    assert np.isnan(slope(BAD["0–255"], resnet50)).all()


def test_all_that_follows_from_a_refused_image_is_nan():
    refused = jax.jit(lambda image: points.harris(image, capacity=64, size=SIZE))(BAD["0–255"])
    assert_spoiled([points.union(SET, refused), density.diffusion(refused, grid=8), similarity.auc(UNIFORM, refused)])


@pytest.mark.parametrize("function", ON_HOST)
def test_host_models_take_floats_in_0_to_1_only(function):
    np.testing.assert_array_equal(function(GOOD), function(PICTURE))
    for image in BAD.values():
        with pytest.raises(ValueError, match="must lie in 0–1"):
            function(image)
    with pytest.raises(ValueError, match="not int64"):
        function(PICTURE.astype(np.int64))


@pytest.mark.parametrize("xy", [np.ones((4, 2)), [[1, 2], [3, 4]]])
@pytest.mark.parametrize(
    "function",
    [density.diffusion, density.histogram, lambda xy: similarity.auc(UNIFORM, xy), lambda xy: points.union(SET, xy)],
)
def test_bare_coordinates_are_refused(function, xy):
    with pytest.raises(TypeError, match=r"PointSet\.from_xy"):
        function(xy)


def test_a_union_is_of_one_image():
    other = SET.rescaled((100, 100))
    with pytest.raises(ValueError, match="different sizes"):
        points.union(SET, other)
    assert_spoiled(jax.jit(points.union)(SET, other))


def test_a_viewer_whose_gaze_was_lost_leaves_a_union_as_it_was():
    assert points.union(SET, PointSet.from_xy([[np.nan, np.nan]], SIZE)).valid.sum() == 4


@pytest.mark.parametrize("score", [similarity.bray_curtis, similarity.jensen_shannon, similarity.spearman])
def test_densities_must_share_a_grid(score):
    with pytest.raises(ValueError, match="one shape"):
        score(UNIFORM, UNIFORM[:1])
    with pytest.raises(TypeError, match="not a PointSet"):
        score(UNIFORM, SET)


def test_auc_needs_a_square_grid():
    with pytest.raises(ValueError, match="square grid"):
        similarity.auc(np.ones((8, 6)), SET)


@pytest.mark.parametrize("score", [similarity.bray_curtis, similarity.jensen_shannon])
def test_a_uniform_density_has_a_gradient_that_leads_uphill(score):
    target = np.eye(8, dtype=np.float32) / 8
    assert np.isfinite(jax.grad(score)(UNIFORM, UNIFORM)).all()
    slope = jax.grad(score)(UNIFORM, target)
    assert np.abs(slope).max() < 10
    assert score(UNIFORM + 1e-3 * slope, target) > score(UNIFORM, target)


def test_studies_ignore_the_callers_mesh(study, mesh):
    data = fixjax.load_images(*study)
    for run in (lambda: fixjax.compare(data, "harris"), lambda: fixjax.evaluate(data, "bms")):
        with jax.set_mesh(mesh):
            inside = run()
            assert jax.sharding.get_abstract_mesh() == mesh.abstract_mesh
        np.testing.assert_array_equal(inside["value"], run()["value"])


def test_every_public_name_is_there_after_a_lazy_import():
    check = "import sys, fixjax; assert 'jax' not in sys.modules; fixjax.opencv.sift, fixjax.classical.bms, fixjax.data"
    check += "; [getattr(fixjax, name) for name in fixjax.__all__]"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
