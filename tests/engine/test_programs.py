import jax
import numpy as np
import pytest

import fixjax
from fixjax.engine.programs import call_kept
from fixjax.ops.compiling import brief
from fixjax.ops.masks import inside


@pytest.fixture
def traces(tmp_path):
    """Returns a function that calls a program as a new process would, and says whether it had to be traced."""

    def call(factor=2, rows=3, made_from=inside):
        ran, xy = [], np.ones((rows, 2), np.float32)

        def program(xy):
            ran.append(True)
            return {"moved": fixjax.PointSet.from_xy(factor * xy, (9, 9))}

        found = jax.jit(lambda xy: call_kept(program, (xy,), made_from=made_from, context=factor))(xy)
        np.testing.assert_array_equal(found["moved"].xy, factor * xy)
        return bool(ran)

    before = jax.config.jax_compilation_cache_dir
    jax.numpy.sin(0.5)  # JAX opens its own cache once, and should do so in the usual folder
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield call
    jax.config.update("jax_compilation_cache_dir", before)


def test_a_program_is_traced_once_for_whatever_decides_it(traces):
    assert [traces(), traces(), traces(factor=3), traces(rows=4), traces(rows=4)] == [True, False, True, True, False]
    for setting in (brief(True), jax.default_matmul_precision("bfloat16")):
        with setting:
            assert traces()
    assert not traces()


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-20], lambda data: data[:99] + b"x" + data[100:]]
)
def test_a_damaged_program_is_replaced(traces, tmp_path, damage):
    traces()
    (file,) = tmp_path.glob("*-traced")
    file.write_bytes(damage(file.read_bytes()))
    assert [traces(), traces()] == [True, False]


def test_a_users_own_function_is_never_kept(traces):
    assert [traces(made_from=np.roll), traces(made_from=np.roll)] == [True, True]


def test_nothing_is_kept_by_a_process_that_is_older_than_its_code(traces, tmp_path, monkeypatch):
    monkeypatch.setattr(fixjax, "LOADED_AT", 0)
    assert traces()
    assert not list(tmp_path.glob("*-traced"))
