"""The notes that say how many fixations a data set kept, and why it dropped the rest."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fixjax.data.dataset import Dataset, Picture
from fixjax.data.fixations import Tables
from fixjax.data.gaze import some_of

ACCOUNT, _BARE, _LOST = "Fixations: ", "No fixations ", "Samples lost"
"""How the notes begin."""


def accounted(dataset: Dataset, pictures: Sequence[Picture], tables: Tables, dropped: Mapping[str, int]) -> Dataset:
    """Returns the data set with other fixations, and notes that are true of them."""

    def others(notes: Sequence[str]) -> list[str]:
        return [note for note in notes if not note.startswith((ACCOUNT, _BARE, _LOST))]

    public, private = _losses(tables.trials)
    has_fixations = np.bincount(tables.trial, minlength=len(tables.trials)) > 0
    viewers = tables.trials["viewer"]
    if not has_fixations.all() and (absent := sorted(set(viewers[~has_fixations]) - set(viewers[has_fixations]))):
        public.append(f"{_BARE}from {len(absent):,} of {viewers.nunique():,} viewers.")
        private.append(f"{_BARE}from {some_of(absent, 10)}.")
    return dataclasses.replace(
        dataset,
        all_pictures=tuple(pictures),
        notes=(*_account(pictures, len(tables.points), dropped), *others(dataset.notes), *public),
        private_notes=(*others(dataset.private_notes), *private),
        dropped=dropped,
        _tables=tables,
    )


def _account(pictures: Sequence[Picture], kept: int, dropped: Mapping[str, int]) -> list[str]:
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    total = sum(dropped.values())
    lines = [f"{ACCOUNT}{kept + total:,} read, {kept:,} kept, {total:,} dropped{f' ({reasons})' if total else ''}."]
    if bare := [picture.name for picture in pictures if not len(picture.fixations)]:
        lines.append(f"{_BARE}on {len(bare):,} of {len(pictures):,} pictures: {some_of(bare)}.")
    return lines


def _losses(trials: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Returns a line on lost samples that names no one, and one that names each viewer."""
    lost = trials.dropna(subset="lost").groupby("viewer")["lost"].mean().sort_values(ascending=False, kind="stable")
    if lost.empty:
        return [], []
    each = ", ".join(f"{viewer or 'unnamed'} {share:.0%}" for viewer, share in lost.items())
    return (
        [f"{_LOST}: {lost.median():.0%} for the median viewer, {lost.max():.0%} at most."],
        [f"{_LOST} by viewer: {each}."],
    )
