"""Maps and points drawn over their picture, as uint8 RGB arrays."""

import functools
from pathlib import Path

import cv2
import matplotlib
import numpy as np

from fixjax.report import keys
from fixjax.report.writing import write_bytes

_POINT_COLOUR, _OUTLINE = (255, 214, 10), (0, 0, 0)
_CAPTION_HEIGHT = 26
_OPACITY = 0.75
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 92, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


@functools.cache
def colour_scale(signed: bool = False) -> np.ndarray:
    """Returns uint8 `[256, 4]` RGBA, clear at nothing: through purple and red to yellow, or else blue to red."""
    levels = np.linspace(-1 if signed else 0, 1, 256)
    places = 0.5 + np.sign(levels) * (0.4 + 0.1 * abs(levels)) if signed else 0.3 + 0.66 * levels
    alpha = _OPACITY * np.minimum((2.5 if signed else 4) * abs(levels), 1)
    return matplotlib.colormaps["bwr" if signed else "inferno"](places, alpha=alpha, bytes=True)


def shrunk(image: np.ndarray, side: int) -> np.ndarray:
    """Returns the picture with no side over `side`."""
    scale = side / max(image.shape[:2])
    size = [max(round(length * scale), 1) for length in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if scale < 1 else image


def _painted(image: np.ndarray, levels: np.ndarray, scale: np.ndarray) -> np.ndarray:
    alpha = scale[:, None, 3:] / 255
    tables = (255 * (1 - alpha.repeat(3, 2)), scale[:, None, :3] * alpha)
    kept, paint = (cv2.applyColorMap(levels, table.round().astype(np.uint8)) for table in tables)
    return cv2.add(cv2.multiply(image, kept, scale=1 / 255), paint)


def _enlarged(values: np.ndarray, image: np.ndarray) -> np.ndarray:
    return cv2.resize(np.nan_to_num(np.asarray(values, np.float32)), image.shape[1::-1])


def heat(image: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Overlays a map of any size on `image`, from transparent at its minimum to yellow at its maximum.

    A constant or non-finite map has no such range, and gives a copy of `image`.
    """
    if not 0 < float(np.max(values)) - float(np.min(values)) < np.inf:
        return np.array(image)
    levels = cv2.normalize(_enlarged(values, image), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return _painted(image, levels, colour_scale())


def difference(image: np.ndarray, values: np.ndarray, limit: float) -> np.ndarray:
    """Lays a signed map over a picture: clear at 0, and fully red at `limit` and blue at its negative."""
    levels = (_enlarged(values, image) * (127.5 / (limit or 1)) + 128).clip(0, 255).astype(np.uint8)
    return _painted(image, levels, colour_scale(signed=True))


def colour_bar(image: np.ndarray, *, signed: bool = False) -> np.ndarray:
    """Returns the scale as a symbol for a picture's key."""
    height = keys.text_height(image)
    levels = np.tile(np.linspace(0, 255, 10 * height).round().astype(np.uint8), (height, 1))
    return _painted(np.full((*levels.shape, 3), 235, np.uint8), levels, colour_scale(signed))


def heat_with_key(image: np.ndarray, values: np.ndarray, title: str) -> np.ndarray:
    return keys.with_key(heat(image, values), [[title], ["least", colour_bar(image), "most"]])


def dots(image: np.ndarray, xy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Marks points of a picture of `size` on `image`, which may be a smaller copy of it."""
    marked = np.array(image)
    radius = max(image.shape[:2]) / (130 if len(xy) < 300 else 260)
    sixteenths = ((xy * np.divide(image.shape[1::-1], size[::-1]) - 0.5) * 16).round().astype(int).tolist()
    for colour, extra in ((_OUTLINE, 0.8), (_POINT_COLOUR, 0)):
        for centre in sixteenths:
            cv2.circle(marked, centre, round(16 * (radius + extra)), colour, cv2.FILLED, cv2.LINE_AA, shift=4)
    return marked


def sheet(panels: dict[str, np.ndarray], columns: int = 3) -> np.ndarray:
    """Sets pictures of one size in a grid, each under its caption."""
    height, width = next(iter(panels.values())).shape[:2]
    columns, cell = min(columns, len(panels)), (height + _CAPTION_HEIGHT, max(width, 260) + 4)
    page = np.full((-(-len(panels) // columns) * cell[0], columns * cell[1], 3), 255, np.uint8)
    for index, (caption, panel) in enumerate(panels.items()):
        top, left = index // columns * cell[0] + _CAPTION_HEIGHT, index % columns * cell[1] + 2
        page[top : top + height, left : left + width] = panel
        cv2.putText(page, caption, (left + 2, top - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _OUTLINE, 1, cv2.LINE_AA)
    return page


def write_heat(image: np.ndarray, values: np.ndarray, path: Path) -> None:
    write_png(heat_with_key(image, values, "Predicted attention"), path)


def write_png(image: np.ndarray, path: Path) -> None:
    write_bytes(cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes(), path)


def write_jpeg(image: np.ndarray, path: Path) -> None:
    write_bytes(cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes(), path)
