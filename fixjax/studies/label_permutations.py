"""Random reassignments of two groups' labels that preserve a study's design."""

import numpy as np


class LabelPermutations:
    """Permutes whole viewers, because one viewer's fixations and trials are not independent.

    A unit is one viewer in one group on one image. A viewer with both labels on an image has them swapped, or not, on
    all images at once. Each other viewer takes a donor's label on every image, which preserves the group sizes and the
    lists of a counterbalanced design. Permutation 0 is the identity.

    Args:
        images: int `[U]`, each unit's image, numbered from 0.
        viewers: int `[U]`, each unit's viewer, numbered from 0.
        signs: int8 `[U]`, +1 for the first group and −1 for the second.
        count: the number of random permutations, which follow the identity.
        rng: their source.
    """

    def __init__(
        self, images: np.ndarray, viewers: np.ndarray, signs: np.ndarray, count: int, rng: np.random.Generator
    ) -> None:
        self.images, self.viewers, self._signs = images, viewers, signs
        self.count = count + 1
        viewer_count = viewers.max() + 1
        identity = np.arange(viewer_count, dtype=np.int32)
        cells, unit_counts = np.unique(images * viewer_count + viewers, return_counts=True)
        self._is_paired = np.isin(identity, cells[unit_counts > 1] % viewer_count)

        flips = rng.choice(np.array([-1, 1], np.int8), (self.count, viewer_count))
        self._flips = np.where(self._is_paired, flips, 1)
        self._donors = np.tile(identity, (self.count, 1))
        self._donors[:, ~self._is_paired] = rng.permuted(self._donors[:, ~self._is_paired], axis=1)
        self._flips[0], self._donors[0] = 1, identity

        # A donor who missed an image gives their only label, or 0 if their label varies between images.
        constant_signs = np.trunc(np.bincount(viewers, signs) / np.bincount(viewers)).astype(np.int8)
        self._donor_signs = np.tile(constant_signs, (images.max() + 1, 1))
        self._donor_signs[images, viewers] = signs

    def get_signs(self, units: np.ndarray, permutations: slice = slice(None)) -> np.ndarray:
        """Returns int8 `[P, len(units)]`: the signs of the units with these indices under some `permutations`."""
        images, viewers = self.images[units], self.viewers[units]
        donated = self._donor_signs[images, self._donors[permutations][:, viewers]]
        flipped = self._signs[units] * self._flips[permutations][:, viewers]
        return np.where(self._is_paired[viewers] | (donated == 0), flipped, donated)
