"""Where images were on the screen, and so how a tracker's coordinates map to their pixels."""

import dataclasses
import enum
import math

import numpy as np

from fixjax.errors import FixjaxError

# MIT1003's images were 1,024 pixels long on a screen of 1,280. Its sigma of 24 pixels is about 0.7 degrees there.
_SIGMA_PER_SCREEN_PIXEL, _SIGMA_PER_IMAGE_PIXEL = 24 / 1280, 24 / 1024
_MAX_VISIBLE_ASPECT_RATIO = 2  # a longer image was scrolled, not seen whole


class CoordinateSystem(enum.StrEnum):
    """What x and y measure: the values of the option `coordinates`."""

    PICTURE = "picture"
    PICTURE_FRACTION = "picture_fraction"
    PICTURE_PERCENT = "picture_percent"
    SCREEN = "screen"
    SCREEN_FRACTION = "screen_fraction"
    SCREEN_PERCENT = "screen_percent"
    SHOWN = "shown"
    """Pixels of the image at the displayed size that the export states."""

    @property
    def is_on_screen(self) -> bool:
        return self.startswith("screen")

    @property
    def full_scale(self) -> int | None:
        """The coordinate of the far edge, or None for pixels."""
        return {"fraction": 1, "percent": 100}.get(self.partition("_")[2])


@dataclasses.dataclass(frozen=True)
class Display:
    """The arguments of `load_images` of the same names. `sizes` is always `[N, 2]` of image widths and heights."""

    screen: tuple[int, int] | None = None
    fit: bool = False
    scale: float | None = None
    place: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.screen and (len(self.screen) != 2 or min(self.screen) < 1):
            raise FixjaxError(f"`screen` is a width and a height in pixels, not {self.screen}")
        if self.scale is not None and not 0 < self.scale < math.inf:
            raise FixjaxError(f"`scale` must be a number above 0, not {self.scale}")
        if self.place and (len(self.place) not in (2, 4) or 0 in self.place[2:] or not np.isfinite(self.place).all()):
            raise FixjaxError(f"`place` is a left and a top, with or without a width and a height, not {self.place}")
        if self.scale and (self.fit or (self.place or ())[2:]):
            raise FixjaxError(f"`scale` and `{'fit' if self.fit else 'place'}` both give the size shown: leave one out")
        if self.fit and self.place and len(self.place) == 2:
            raise FixjaxError("`fit=True` needs the whole box that was fitted: `place=(LEFT, TOP, W, H)`")

    def get_zoom(self, sizes: np.ndarray) -> np.ndarray:
        """Returns `[N, 2]` screen pixels per image pixel. It is negative along a reversed axis."""
        box = (self.place or ())[2:]
        if self.fit and (bounds := box or self.screen):
            return np.sign(bounds) * (np.abs(bounds) / sizes).min(axis=1, keepdims=True)
        return np.array(box) / sizes if box else np.full(sizes.shape, self.scale or 1.0)

    def get_rects(self, sizes: np.ndarray) -> np.ndarray:
        """Returns `[N, 4]`: each image's left, top, width and height on the screen. It needs `screen` or `place`."""
        displayed, box = sizes * self.get_zoom(sizes), np.array(self.place or (0, 0, *(self.screen or ())), np.float64)
        corner = box if len(box) == 2 else box[:2] + (box[2:] - displayed) / 2
        return np.hstack(np.broadcast_arrays(corner, displayed))

    def to_image_pixels(self, system: CoordinateSystem, xy: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Converts `[N, 2]` points from `system` to the pixels of their images."""
        if not system.is_on_screen:
            return xy * sizes / system.full_scale if system.full_scale else xy / self.get_zoom(sizes)
        screen_xy = xy * np.array(self.screen) / system.full_scale if system.full_scale else xy
        return (screen_xy - self.get_rects(sizes)[:, :2]) / self.get_zoom(sizes)

    def estimate_sigma(self, sizes: np.ndarray, stated_zoom: np.ndarray | float = np.nan) -> np.ndarray:
        """Returns the default sigma of a fixation map in each image's pixels, scaled from that of MIT1003.

        `stated_zoom` replaces `get_zoom` where it is not NaN.
        """
        if self.screen is None:
            return _SIGMA_PER_IMAGE_PIXEL * np.minimum(sizes.max(axis=1), _MAX_VISIBLE_ASPECT_RATIO * sizes.min(axis=1))
        zoom = np.where(np.isnan(stated_zoom), abs(self.get_zoom(sizes)).mean(axis=1), stated_zoom)
        return _SIGMA_PER_SCREEN_PIXEL * max(self.screen) / zoom
