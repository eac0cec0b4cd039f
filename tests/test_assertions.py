"""`conftest.py` makes NaN unequal to NaN in the assertions of NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("assertion", "convert"),
    [
        (np.testing.assert_allclose, np.array),
        (np.testing.assert_array_equal, list),
        (np.testing.assert_equal, lambda values: {"name": ("text", np.array(values))}),
        (pd.testing.assert_series_equal, pd.Series),
        (pd.testing.assert_frame_equal, lambda values: pd.DataFrame({"name": "text", "value": values})),
    ],
)
def test_assertion_accepts_nan_only_with_equal_nan(assertion, convert):
    finite, missing = convert([1.0, 2.0]), convert([1.0, np.nan])
    assertion(finite, finite)
    assertion(missing, missing, equal_nan=True)
    with pytest.raises(AssertionError, match="both sides hold NaN"):
        assertion(missing, missing)
    with pytest.raises(AssertionError):
        assertion(finite, missing, equal_nan=True)
