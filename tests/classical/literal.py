"""BMS, GBVS and CovSal written step by step in float64, slowly, with nothing shared with the library."""

import itertools

import numpy as np
from scipy import linalg, ndimage


def unit(values):
    return (values - values.min()) / (np.ptp(values) or 1)


def triangle(x):
    return np.maximum(1 - x, 0)


def keys(x):
    return np.select([x < 1, x < 2], [1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2])


def mix(plane, down, across):
    return (down / down.sum(1, keepdims=True)) @ plane @ (across / across.sum(1, keepdims=True)).T


def resize(plane, shape, kernel):
    def weights(old, new):
        centres = (np.arange(new)[:, None] + 0.5) * old / new
        return kernel(np.abs(np.arange(old) + 0.5 - centres) / max(old / new, 1))

    return mix(plane, *map(weights, plane.shape, shape, strict=False))


def area_average(plane, shape):
    def overlaps(old, new):
        edges, pixels = np.arange(new + 1)[:, None] * old / new, np.arange(old)
        return np.maximum(np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels), 0)

    return mix(plane, *map(overlaps, plane.shape, shape, strict=False))


def cielab(linear):
    matrix = [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
    xyz = np.tensordot(matrix, linear, 1) / np.reshape([0.950456, 1, 1.088754], (3, 1, 1))
    x, y, z = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz / (3 * (6 / 29) ** 2) + 4 / 29)
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def planes(image):
    return np.moveaxis(image, -1, 0).astype(float)


def maximum(values, side):
    return ndimage.maximum_filter(values, side, mode="nearest")


def minimum(values, side):
    return ndimage.minimum_filter(values, side, mode="nearest")


def surrounded(regions):
    labels, _ = ndimage.label(regions, np.ones((3, 3)))
    return regions & ~np.isin(labels, np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]])


def bms_channels(image):
    shape = 600 * image.shape[0] // image.shape[1], 600
    small = [ndimage.gaussian_filter(area_average(p, shape), 1, radius=1, mode="mirror") for p in planes(image)]
    srgb = np.array(small[::-1]) / 255
    lightness, a, b = cielab(np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92))
    return np.round([2.55 * lightness, a + 128, b + 128])


def bms_attention(channels):
    total = np.zeros(channels.shape[1:])
    for channel in channels:
        for smooth in minimum(maximum(channel, 5), 5), maximum(minimum(channel, 5), 5):
            for threshold in np.arange(channel.min(), channel.max(), 8):
                mask = maximum(surrounded(smooth > threshold) | surrounded(smooth <= threshold), 7)
                if mask.any():
                    total += mask / np.sqrt(mask.sum())
    return total


def bms(image):
    levels = np.round(255 * unit(bms_attention(bms_channels(image))))
    spread = ndimage.gaussian_filter(maximum(levels, 23), 20, radius=25, mode="mirror")
    return unit(resize(spread, image.shape[:2], triangle))


def fade(plane, border):
    border = min(border, min(plane.shape) // 2)
    ramps = ([min(1, (i + 1) / (border + 1), (n - i) / (border + 1)) for i in range(n)] for n in plane.shape)
    return plane * np.outer(*ramps)


def halve(plane):
    def weights(length):
        matrix = np.zeros((length // 2, length))
        for output in range(length // 2):
            for source, weight in enumerate([1, 5, 10, 10, 5, 1], 2 * output - 2):
                if 0 <= source < length:
                    matrix[output, source] = weight
        return matrix

    return mix(plane, *map(weights, plane.shape))


def gbvs_features(red, green, blue, intensity):
    knots = [0, 32, 64, 96, 128, 160, 192, 224, 255]
    red = np.interp(255 * red, knots, [0.025, 0.029, 0.055, 0.135, 0.288, 0.487, 0.649, 0.788, 0.991])
    green = np.interp(255 * green, knots, [0.008, 0.012, 0.042, 0.131, 0.293, 0.495, 0.661, 0.797, 0.992])
    blue = np.interp(255 * blue, knots, [0.042, 0.047, 0.081, 0.174, 0.339, 0.524, 0.673, 0.811, 0.993])
    yield intensity
    yield 0.4134 * red + 1.3425 * green + 0.2604 * blue
    yield 0.6334 * red - 0.3702 * green - 0.2656 * blue
    yield -0.1708 * red - 0.5278 * green + 0.6956 * blue
    x, y = np.meshgrid(np.arange(-13, 14), np.arange(-13, 14))
    for theta in np.arange(4) * np.pi / 4:
        p, q = y * np.cos(theta) - x * np.sin(theta), y * np.sin(theta) + x * np.cos(theta)
        energy = 0
        for wave in np.cos, np.sin:
            kernel = wave(2 * p) * np.exp(-(p**2) / 8 - q**2 / 32)
            kernel -= kernel.mean()
            energy += np.abs(ndimage.correlate(intensity, kernel / np.linalg.norm(kernel), mode="nearest"))
        yield fade(energy, 13)


def stationary_distribution(feature):
    """Solves the walk's balance equations, with no use of their symmetry."""
    y, x = np.indices(feature.shape).reshape(2, -1)
    sigma, values = 0.15 * sum(feature.shape) / 2, feature.ravel()
    nearness = np.exp(-((y[:, None] - y) ** 2 + (x[:, None] - x) ** 2) / (2 * sigma**2))
    weights = np.abs(values[:, None] - values) * nearness
    balance = weights / weights.sum(0) - np.eye(len(values))
    return np.linalg.solve(balance + 1, np.ones(len(values))).reshape(feature.shape)


def gbvs(image):
    size = np.array(image.shape[:2])
    grid = np.floor(32 * size / size.max() + 0.5).astype(int)
    level, total = [*planes(image) / 255, image.max(-1) / 255], np.zeros(grid)
    for halvings in range(1, 5):
        level = [halve(plane) for plane in level]
        for feature in gbvs_features(*level) if halvings > 1 else ():
            cells = resize(feature, grid, keys)
            if np.ptp(cells) > 1e-12:
                total += stationary_distribution(cells) ** 1.5
    return unit(resize(ndimage.gaussian_filter(unit(fade(total, 4)), 0.64, radius=1, mode="nearest"), size, keys))


def covariance_distance(first, second):
    return np.linalg.norm(np.log(linalg.eigvalsh(first, second)))


def covsal_blocks(features, size):
    count = 512 // size
    tiles = features.reshape(7, count, size, count, size)
    places = list(itertools.product(range(count), repeat=2))
    covariances = np.reshape(
        [np.cov(tiles[:, i, :, j].reshape(7, -1), bias=True) for i, j in places], (count, -1, 7, 7)
    )
    values = np.zeros((count, count))
    for i, j in places:
        rows, columns = np.mgrid[max(i - 3, 0) : min(i + 4, count), max(j - 3, 0) : min(j + 4, count)]
        others = (rows != i) | (columns != j)
        rows, columns = rows[others], columns[others]
        whiten = np.linalg.inv(np.linalg.cholesky(covariances[i, j]))
        distances = np.linalg.norm(np.log(np.linalg.eigvalsh(whiten @ covariances[rows, columns] @ whiten.T)), axis=1)
        nearest = np.sort(distances / (1 + size * np.hypot(rows - i, columns - j)))[: len(rows) // 10]
        from_centre = np.hypot((i + 0.5) * size - 255, (j + 0.5) * size - 255)
        values[i, j] = nearest.mean() * (1 - from_centre / (255 * np.sqrt(2)))
    return values


def covsal_product(image):
    rgb = np.clip([resize(plane, (512, 512), keys) for plane in planes(image)], 0, 255)
    rgb += np.random.RandomState(0).normal(0, 2, rgb.shape)
    slopes = [np.abs(ndimage.correlate1d(rgb.mean(0), [-1, 0, 1], axis, mode="nearest")) for axis in (0, 1)]
    features = np.array([*cielab(rgb / 255), *slopes, *np.indices((512, 512))])
    return np.prod([resize(covsal_blocks(features, size), (512, 512), keys) for size in (8, 16, 32, 64, 128)], 0)


def covsal(image):
    sigma, product = 0.02 * image.shape[1], resize(covsal_product(image), image.shape[:2], triangle)
    return unit(ndimage.gaussian_filter(product, sigma, radius=int(2 * sigma + 0.5), mode="constant"))
