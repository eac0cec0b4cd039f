import numpy as np


def found(points):
    """Returns the `x` and `y` of a set's valid points, in their order."""
    return np.asarray(points.xy)[np.asarray(points.valid)]
