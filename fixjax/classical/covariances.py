"""The distance between covariance matrices, for many small pairs at once.

The distance is `√Σ ln² λ` over the generalised eigenvalues of `A` and `B`. An eigensolver takes microseconds a pair
and does not vectorise, so this uses determinants instead:

    Σ ln² λ = 2 ∫₀¹ [ln det((1 − t)A + tB) − (1 − t) ln det A − t ln det B] / (t(1 − t)) dt

In a basis that makes `A` the identity and `B` diagonal, that is the dilogarithm's inversion formula for each `λ`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# The trapezoidal rule in ln(t/(1 − t)), with steps that widen outwards, where only extreme eigenvalues contribute.
_STEP, _WIDENING = 1.3, 6.0
_NODES = (np.arange(18) - 8.5) * _STEP / _WIDENING
_BLENDS = 1 / (1 + np.exp(-_WIDENING * np.sinh(_NODES)))
_WEIGHTS = 2 * _STEP * np.cosh(_NODES)


def distances(covariances: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Returns the distance for each of `[P, 2]` pairs of indices into positive definite `[N, D, D]` matrices."""
    # A CPU is fastest on what fits its first cache; an accelerator needs far more to keep busy.
    batch = 32 if jax.default_backend() == "cpu" else 8192
    batches = np.pad(pairs, ((0, -len(pairs) % batch), (0, 0))).reshape(-1, batch, 2)
    # The integrand is a small difference of large terms, which float32 loses on a block with a sharp edge.
    with jax.enable_x64(True):
        return np.asarray(_batched_distances(covariances, batches)).ravel()[: len(pairs)]


def _log_determinant(matrices: Array) -> Array:
    """Eliminates `[D, D, ...]` entry by entry, so that each operation runs along the batch."""
    size = len(matrices)
    lower = [[matrices[row, column] for column in range(row + 1)] for row in range(size)]
    determinant = lower[0][0]
    for pivot in range(size - 1):
        reciprocal = 1 / lower[pivot][pivot]
        for row in range(pivot + 1, size):
            factor = lower[row][pivot] * reciprocal
            for column in range(pivot + 1, row + 1):
                lower[row][column] -= factor * lower[column][pivot]
        determinant *= lower[pivot + 1][pivot + 1]
    return jnp.log(determinant)


@jax.jit
def _batched_distances(covariances: Array, batches: Array) -> Array:
    log_determinants = _log_determinant(jnp.moveaxis(covariances, 0, -1))
    blend = _BLENDS[:, None]

    def batch_distances(pairs: Array) -> Array:
        def blended(values: Array) -> Array:
            first, second = (jnp.moveaxis(values[index], 0, -1)[..., None, :] for index in pairs.T)
            return first + blend * (second - first)

        gaps = _log_determinant(blended(covariances)) - blended(log_determinants)
        return jnp.sqrt(jnp.maximum((_WEIGHTS[:, None] * gaps).sum(0), 0))

    return lax.map(batch_distances, batches)
