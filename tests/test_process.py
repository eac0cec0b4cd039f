import os
import subprocess
import sys

import pytest

STUDY = """
import gc, jax, fixjax.process
from fixjax.engine.run import Run
fixjax.process._MOST_COMPILED_BYTES = 25
settings = lambda: (gc.get_threshold(), jax.config.jax_compilation_cache_dir)
before = settings()
with Run():
    jax.numpy.sin(1.0)
assert settings() == before
jax.numpy.cos(1.0)
"""


@pytest.mark.parametrize("users_own", [False, True])
def test_a_run_keeps_compiled_code_and_trims_only_its_own_folder(tmp_path, users_own):
    (folder := tmp_path / "compiled").mkdir()
    for name, read in {"a": 3, "b": 1, "c": 2}.items():
        (folder / name).write_bytes(bytes(10))
        os.utime(folder / name, (read, 0))
    environment = os.environ | {"FIXJAX_CACHE": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": str(folder)}
    if not users_own:
        del environment["JAX_COMPILATION_CACHE_DIR"]
    subprocess.run([sys.executable, "-c", STUDY], env=environment, check=True)
    assert {file.name for file in folder.glob("?")} == set("abc" if users_own else "ac")
    assert list(folder.glob("jit_sin*"))
    assert not list(folder.glob("jit_cos*"))  # the caller's own, afterwards
