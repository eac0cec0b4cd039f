"""Groups and runs of rows that share integer keys, in NumPy, which is faster than pandas for these."""

import numpy as np
import pandas as pd


def factorize_keys(*keys: np.ndarray) -> np.ndarray:
    """Numbers each row's combination of keys from 0, in the order of first appearance."""
    codes = pd.factorize(keys[0])[0]
    for key in keys[1:]:
        key_codes, values = pd.factorize(key)
        if len(values) > 1:
            codes = pd.factorize(codes * len(values) + key_codes)[0]
    return codes


def mark_run_starts(*keys: np.ndarray) -> np.ndarray:
    """Returns a mask of the rows whose keys differ from those of the previous row."""
    mask = np.zeros(len(keys[0]), bool)
    mask[:1] = True
    for key in keys:
        mask[1:] |= key[1:] != key[:-1]
    return mask


def find_previous_marked(mask: np.ndarray) -> np.ndarray:
    """Returns, for each row, the index of the last row at or before it where `mask` is true, or 0."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), 0))


def count_since_marked(mask: np.ndarray) -> np.ndarray:
    """Counts the rows from 0, restarting wherever `mask` is true."""
    return np.arange(len(mask)) - find_previous_marked(mask)


def count_previous_occurrences(key: np.ndarray) -> np.ndarray:
    """Counts how many earlier rows have each row's key."""
    order = np.argsort(key, kind="stable")
    counts = np.empty(len(key), np.int64)
    counts[order] = count_since_marked(mark_run_starts(key[order]))
    return counts


def argsort_groups(key: np.ndarray) -> np.ndarray | slice:
    """Returns an index that sorts `key` stably. It is a slice, which copies nothing, if `key` is sorted."""
    return slice(None) if (key[1:] >= key[:-1]).all() else np.argsort(key, kind="stable")
