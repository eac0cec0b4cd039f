"""Holds every public function of points and maps to the same rules, inside `jit` and `vmap` and outside them."""

import functools

import jax
import numpy as np
import pytest

from fixjax import PointSet, density, metrics, points, similarity

SIZE = (64, 64)
FUNCTIONS = {
    "union": lambda a, b, p, q: points.union(a, b),
    "harris": lambda a, b, p, q: points.harris(p, capacity=256),
    "max_response": lambda a, b, p, q: points.max_response(lambda image: {"squared": image**2}, p),
    "diffusion": lambda a, b, p, q: density.diffusion(a, grid=64),
    "similarity.auc": lambda a, b, p, q: similarity.auc(p, a),
    "auc_shuffled": lambda a, b, p, q: metrics.auc_shuffled(p, a, b),
    "info_gain": lambda a, b, p, q: metrics.info_gain(p, a, q),
    **{
        score.__name__: functools.partial(lambda score, a, b, p, q: score(p, a), score)
        for score in (metrics.auc, metrics.nss, metrics.log_likelihood, metrics.auc_judd, metrics.auc_borji)
    },
    **{
        score.__name__: functools.partial(lambda score, a, b, p, q: score(p, q), score)
        for score in (
            metrics.cc,
            metrics.sim,
            metrics.kl,
            metrics.auc_density,
            similarity.bray_curtis,
            similarity.jensen_shannon,
            similarity.spearman,
        )
    },
}


def arguments(seed):
    draw = np.random.default_rng(seed)
    sets = [PointSet.from_xy(draw.normal(30, 6, (20 + seed, 2)), SIZE, capacity=32) for _ in range(2)]
    return *sets, *draw.random((2, *SIZE), np.float32)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_batch_gives_each_items_result(name):
    items, function = [arguments(seed) for seed in range(3)], FUNCTIONS[name]
    stack = functools.partial(jax.tree.map, lambda *leaves: np.stack(leaves))
    batched, single = jax.jit(jax.vmap(function))(*stack(*items)), stack(*(function(*item) for item in items))
    for found, expected in zip(jax.tree.leaves(batched), jax.tree.leaves(single), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_batch_may_be_sharded_over_an_explicit_mesh(name):
    mesh = jax.make_mesh((jax.device_count(),), ("x",))
    batch = jax.tree.map(lambda leaf: np.stack([leaf] * mesh.size), arguments(0))
    expected = FUNCTIONS[name](*arguments(0))
    with jax.set_mesh(mesh):
        found = jax.jit(jax.vmap(FUNCTIONS[name]))(*jax.device_put(batch, jax.P("x")))
    for rows, one in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(rows)[-1], one, rtol=1e-4, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_64_bit_types_may_be_switched_on(name):
    expected = jax.eval_shape(FUNCTIONS[name], *arguments(0))
    with jax.enable_x64():
        found = jax.eval_shape(FUNCTIONS[name], *arguments(0))
    assert jax.tree.map(np.shape, found) == jax.tree.map(np.shape, expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_plain_call_compiles_only_the_first_time(name, caplog):
    first, second = arguments(0), arguments(1)
    FUNCTIONS[name](*first)
    with jax.log_compiles():
        FUNCTIONS[name](*second)
        assert "Compiling" not in caplog.text
        jax.jit(lambda: first)()
    assert "Compiling" in caplog.text
