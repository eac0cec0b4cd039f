"""Keeps traced programs beside the compiled code, which JAX would otherwise trace again in order to find it."""

import contextlib
import gzip
import inspect
import pkgutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax import export

from fixjax.engine.store import key
from fixjax.files import replacing
from fixjax.ops.compiling import brief
from fixjax.versions import is_code_modified


def _path(function: Callable[..., Any], context: Any, arguments: Any) -> Path | None:
    """Returns the file for a program, unless something decides it that no other process could tell."""
    folder, plain = jax.config.jax_compilation_cache_dir, inspect.unwrap(function)
    is_own = plain.__module__.startswith("fixjax.") and not plain.__closure__
    if not (is_own and folder and "://" not in folder and jax.config.jax_enable_compilation_cache):
        return None
    leaves, structure = jax.tree.flatten(arguments)
    call = repr((plain.__module__, plain.__code__.co_firstlineno, context, structure, list(map(jax.typeof, leaves))))
    if " at 0x" in call or is_code_modified():
        return None
    setting = jax.config.values, brief.value, jax.local_devices(), jax.default_backend()
    return Path(folder) / f"{key(call, repr(setting)).hex()}-traced"


def _anonymous(tree: Any) -> Any:
    """Turns each named tuple into a dictionary, since JAX would store one only once its type is registered."""

    def is_named(node: Any) -> bool:
        return hasattr(node, "_fields")

    def convert(node: Any) -> Any:
        return {f"{type(node).__module__}:{type(node).__name__}": _anonymous(list(node))} if is_named(node) else node

    return jax.tree.map(convert, tree, is_leaf=is_named)


def _named(tree: Any) -> Any:
    def is_named(node: Any) -> bool:
        return isinstance(node, dict) and any(str(name).startswith("fixjax.") for name in node)

    def convert(node: Any) -> Any:
        if not is_named(node):
            return node
        ((name, fields),) = node.items()
        return pkgutil.resolve_name(name)._make(_named(fields))

    return jax.tree.map(convert, tree, is_leaf=is_named)


def call_kept(program: Callable[..., Any], arguments: Any, *, made_from: Callable[..., Any], context: Any) -> Any:
    """Returns `program(*arguments)` under `jit`, without running its Python if an earlier process has.

    The program must depend on nothing but the function that it is `made_from`, and what `context` prints as.
    """
    if not (path := _path(made_from, context, arguments)):
        return program(*arguments)
    leaves, structure = jax.tree.flatten(arguments)
    try:
        stored = gzip.decompress(path.read_bytes())  # for its checksum
    except OSError, EOFError, zlib.error:
        stored = b""
    if not stored:
        flat = jax.jit(lambda *leaves: _anonymous(program(*jax.tree.unflatten(structure, leaves))))
        try:
            stored = bytes(export.export(flat)(*map(jax.typeof, leaves)).serialize())
        except ValueError:  # its result is a module, or JAX does not promise to read one of its operations again
            return program(*arguments)
        with contextlib.suppress(OSError), replacing(path) as partial:
            partial.write_bytes(gzip.compress(stored, 1))
    return _named(export.deserialize(bytearray(stored)).call(*leaves))
