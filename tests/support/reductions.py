"""What docs/spots.md defines, in NumPy and float64, one frame at a time.

A pixel that crosses a limit changes a result by a step, so rounding may decide it. The references
therefore say which bins and peaks are `doubtful`. Those are not compared, and must be rare.
"""

from dataclasses import dataclass

import numpy as np
import scipy.stats
from numpy.lib.stride_tricks import sliding_window_view

RTOL = 5e-6
CLOSEST_APPROACH = 1e-5
MOST_DOUBTFUL = 0.02


@dataclass
class Pattern:
    outputs: dict
    magnitude: np.ndarray  # The sum of the absolute terms of sum_signal, which may cancel.
    noise: np.ndarray  # What rounding may add to sum_variance.
    doubtful: np.ndarray
    tied: np.ndarray  # Equal values lie at a quantile, and pyFAI takes any of them.

    def __getitem__(self, name):
        return self.outputs[name]


class Entries:
    """The matrix entries of a frame's valid pixels. `keep` is the share of each that counts."""

    def __init__(self, matrix, frame, valid, normalization=1.0, dark=0.0):
        matrix = matrix.tocoo()
        usable = valid.ravel()[matrix.col] & (matrix.data != 0)
        self.bins, self.bin, pixel = matrix.shape[0], matrix.row[usable], matrix.col[usable]
        self.reached = np.bincount(matrix.row, matrix.data != 0, self.bins) > 0
        self.c = matrix.data[usable].astype(np.float64)
        self.raw, self.n, dark = (
            np.broadcast_to(image, frame.shape).ravel()[pixel].astype(np.float64)
            for image in (frame, normalization, dark)
        )
        self.s = self.raw - dark
        self.x = self.s / self.n

    def total(self, terms):
        return np.bincount(self.bin, terms, self.bins)

    @np.errstate(invalid="ignore")
    def mean(self, keep):
        return self.total(keep * self.c * self.s) / self.total(keep * self.c * self.n)

    def variance(self, keep, model):
        if model == "azimuthal":
            each = (self.s - np.nan_to_num(self.mean(keep))[self.bin] * self.n) ** 2
        else:
            each = np.maximum(self.raw, 0 if model == "poisson_counts" else 1)
        return self.total(keep * self.c**2 * each)

    @np.errstate(invalid="ignore")
    def std(self, keep, model):
        """With no model, or poisson_counts, it is the safe spread."""
        if model in (None, "poisson_counts"):
            photons = self.total(keep * np.maximum(self.s, 1)) / self.total(keep * self.n**2)
            return np.maximum(self.std(keep, "azimuthal"), np.sqrt(photons))
        return np.sqrt(self.variance(keep, model) / self.total(keep * (self.c * self.n) ** 2))

    @np.errstate(invalid="ignore")
    def pattern(self, keep=1.0, model=None, monitor=1.0):
        weight = self.c * self.n * monitor
        outputs = {
            "sum_signal": self.total(keep * self.c * self.s),
            "sum_normalization": self.total(keep * weight),
            "sum_normalization2": self.total(keep * weight**2),
            "count": self.total(keep * self.c),
            "clipped": np.zeros(self.bins),
        }
        ratios = {"intensity": outputs["sum_signal"] / outputs["sum_normalization"]}
        if model:
            variance = outputs["sum_variance"] = self.variance(keep, model)
            ratios["sigma"] = np.sqrt(variance) / outputs["sum_normalization"]
            ratios["std"] = np.sqrt(variance / outputs["sum_normalization2"])
        outputs |= {name: np.where(self.reached, ratio, 0) for name, ratio in ratios.items()}
        size = np.abs(self.raw) + np.abs(self.raw - self.s)
        noise = 1e-14 * self.total(keep * (self.c * size) ** 2) * (model == "azimuthal")
        nowhere = np.zeros(self.bins, bool)
        return Pattern(outputs, self.total(keep * self.c * size), noise, nowhere, nowhere)


@np.errstate(invalid="ignore", divide="ignore")
def survivors(entries, model=None, threshold=5, rounds=5):
    """Which entries outlast the clipping, and the bins in which one came close to a limit."""
    keep, doubtful = np.ones(len(entries.x), bool), np.zeros(entries.bins, bool)
    for _ in range(rounds):
        count = np.maximum(entries.total(keep * entries.c), 3)
        chauvenet = np.sqrt(2 * np.log(count / np.sqrt(2 * np.pi)))
        spread = entries.std(keep, "azimuthal" if model == "hybrid" else model)
        limit = (np.maximum(threshold, chauvenet) * spread)[entries.bin]
        distance = np.abs(entries.x - entries.mean(keep)[entries.bin])
        doubtful |= entries.total(keep & (np.abs(distance / limit - 1) < CLOSEST_APPROACH)) > 0
        outliers = keep & (distance > limit)
        if not outliers.any():
            break
        keep &= ~outliers
    return keep, doubtful


def clipped(entries, model=None, monitor=1.0, **options):
    keep, doubtful = survivors(entries, model, **options)
    pattern = entries.pattern(keep, model, monitor)
    pattern.outputs["clipped"], pattern.doubtful = entries.total(~keep), doubtful
    return pattern


def _shares(x, weights, low, high):
    """For the entries of one bin: the share of each, and whether a tie lies at a limit."""
    _, group, sizes = np.unique(x.astype(np.float32), return_inverse=True, return_counts=True)
    weights = np.bincount(group, weights)
    after = np.cumsum(weights)
    before = np.r_[0, after[:-1]]
    a, b = low * after[-1], high * after[-1]
    contains = (before <= a) & (b <= after)
    within = (a <= before) & (after <= b)
    overlap = np.clip((np.minimum(after, b) - np.maximum(before, a)) / weights, 0, 1)
    if contains.any() and not within.any():
        shares = np.maximum(overlap, contains / sizes)  # One pixel at least.
    else:
        shares = np.where(within, 1, overlap * (sizes > 1))
        shares = shares if shares.any() else overlap
    at_limit = (contains | (overlap > 0)) & ~within
    return shares[group], (at_limit & (sizes > 1)).any()


def _variance_ratio(low, high):
    """Of a mean between quantiles to the plain mean, for normal noise."""
    normal = scipy.stats.norm()
    a, b = normal.ppf([low, high])
    if low == high:
        return low * (1 - low) / normal.pdf(a) ** 2
    mean = normal.expect(lambda z: np.clip(z, a, b), points=[a, b], lb=-9, ub=9)
    variance = normal.expect(lambda z: (np.clip(z, a, b) - mean) ** 2, points=[a, b], lb=-9, ub=9)
    return variance / (high - low) ** 2


@np.errstate(invalid="ignore", divide="ignore")
def _narrow_errors(kept, plain, low, high):
    def pixels(sums):
        return sums["sum_normalization"] ** 2 / sums["sum_normalization2"]

    factor = np.fmin(1, _variance_ratio(low, high) * pixels(kept) / pixels(plain))
    kept["sum_variance"] = kept["sum_variance"] * factor
    kept["sum_normalization2"] = kept["sum_normalization2"] * factor
    kept["sigma"] = kept["sigma"] * np.sqrt(factor)


def quantile_mean(entries, low=0.5, high=0.5, model=None, monitor=1.0):
    keep, tied = np.zeros(len(entries.x)), np.zeros(entries.bins, bool)
    weights = entries.c * entries.n
    order = np.argsort(entries.bin, kind="stable")
    order = order[weights[order] > 0]  # Full splitting gives a few that are not.
    for members in np.split(order, np.flatnonzero(np.diff(entries.bin[order])) + 1):
        index = entries.bin[members[0]]
        keep[members], tied[index] = _shares(entries.x[members], weights[members], low, high)
    pattern = entries.pattern(keep, model, monitor)
    pattern.outputs["count"], pattern.tied = entries.total(keep), tied
    if model == "poisson_counts":
        _narrow_errors(pattern.outputs, entries.pattern(monitor=monitor), low, high)
    return pattern


@np.errstate(invalid="ignore", divide="ignore")
def assert_pattern(found, expected, rtol=RTOL, where=True, label=""):
    """`found` has one frame's outputs by name."""
    slack = {
        "sum_signal": rtol * expected.magnitude,
        "intensity": rtol * expected.magnitude / expected["sum_normalization"],
        "sum_variance": expected.noise,
        "sigma": np.sqrt(expected.noise) / expected["sum_normalization"],
        "std": np.sqrt(expected.noise / expected["sum_normalization2"]),
    }
    for name in sorted(found, key=lambda name: name not in ("clipped", "count")):
        ours, theirs = found[name], expected[name]
        allowed = np.fmax(rtol * np.abs(theirs) * (name != "clipped"), slack.get(name, 0))
        right = (np.abs(ours - theirs) <= allowed) | (np.isnan(ours) & np.isnan(theirs))
        wrong = np.flatnonzero(~right & ~expected.doubtful & where)
        assert not len(wrong), (
            f"{label} {name} differs in {len(wrong)} of {len(ours)} bins; in bin {wrong[0]} "
            f"it is {ours[wrong[0]]!r} and not {theirs[wrong[0]]!r}"
        )


def assert_patterns(result, patterns, rtol=RTOL):
    """`result` is a Reduced, with a row for each Pattern."""
    assert not result.errors
    assert np.mean([pattern.doubtful for pattern in patterns]) <= MOST_DOUBTFUL
    for row, pattern in enumerate(patterns):
        found = {name: array[row] for name, array in result.outputs.items()}
        assert_pattern(found, pattern, rtol, label=f"frame {row}:")


@dataclass
class Background:
    """Of each bin. The mean is NaN where a bin is empty."""

    centers: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    doubtful: np.ndarray

    @classmethod
    def of(cls, entries, centers, model=None, **options):
        keep, doubtful = survivors(entries, model, **options)
        return cls(centers, entries.mean(keep), entries.std(keep, model), doubtful)

    def at(self, radius):
        """The mean, the spread, the mean's change over a bin, and the doubt, at each radius."""
        place = np.interp(radius, self.centers, np.arange(len(self.centers)))
        below, above = np.floor(place).astype(int), np.ceil(place).astype(int)
        below = np.where(np.isnan(self.mean[below]), above, below)
        above = np.where(np.isnan(self.mean[above]), below, above)
        mean, spread = (
            each[below] + place % 1 * (each[above] - each[below])
            for each in (self.mean, self.spread)
        )
        slope = np.abs(self.mean[above] - self.mean[below])
        return mean, spread, slope, self.doubtful[below] | self.doubtful[above]


@dataclass
class Peaks:
    index: np.ndarray
    values: dict  # Row, column, intensity and sigma.
    slack: dict  # How far float32 may move each.
    doubtful: np.ndarray  # Indices of pixels that may or may not be peaks.
    doubtful_bins: np.ndarray
    close_calls: int  # How many of `doubtful` are not due to those bins.


def find_peaks(x, valid, radius, background, snr=3, noise=1, patch=3, connected=2, monitor=1.0):
    """`x` is the corrected frame, without the monitor."""
    mean, spread, slope, unsure_background = background.at(radius)
    valid = valid & np.isfinite(mean)
    d = np.where(valid, x - mean, 0)
    u = np.where(valid, np.hypot(spread, noise), noise)
    radius_error = 2**-22 * len(background.centers)  # In bins, for a float32.
    slack = np.where(valid, 1e-6 * (np.abs(x) + np.abs(mean)) + radius_error * slope, 0)
    strong = (d > 0) & (d >= snr * u)
    close = (np.abs(d) < slack) | (np.abs(d - snr * u) < slack + 1e-5 * u)
    doubt = valid & (unsure_background | close)

    half, middle = patch // 2, patch**2 // 2
    inner = np.s_[half:-half, half:-half]
    rows, columns = np.nonzero((strong | (doubt & (d > 0.9 * snr * u)))[inner])
    d, u, slack, strong, doubt, unsure_background = (
        sliding_window_view(image, (patch, patch))[rows, columns].reshape(len(rows), patch**2)
        for image in (d, u, slack, strong, doubt, unsure_background)
    )
    rows, columns = rows + half, columns + half
    is_peak = strong[:, middle] & (d.argmax(1) == middle) & (strong.sum(1) >= connected)
    lead = np.delete(d[:, [middle]] - d, middle, 1).min(1)
    near_tie = np.abs(lead) < 2 * slack[:, middle]
    doubtful = ((lead > 0) | near_tie) & ((strong | doubt).sum(1) >= connected)
    doubtful &= near_tie | doubt.any(1)

    index, sure = rows * x.shape[1] + columns, is_peak & ~doubtful
    d, u, slack = np.maximum(d[sure], 0), u[sure], slack[sure].sum(1)
    intensity, sigma = d.sum(1), np.sqrt((u**2 * (d > 0)).sum(1))
    down, across = np.indices((patch, patch)).reshape(2, -1) - half
    values = {
        "row": rows[sure] + d @ down / intensity,
        "column": columns[sure] + d @ across / intensity,
        "intensity": intensity / monitor,
        "sigma": sigma / monitor,
    }
    shift = 2 * half * slack / intensity + 2**-22 * max(x.shape)
    slack = {"row": shift, "column": shift, "intensity": slack / monitor}
    slack["sigma"] = 1e-4 * values["sigma"]
    close_calls = np.count_nonzero(doubtful & ~unsure_background.any(1))
    return Peaks(index[sure], values, slack, index[doubtful], background.doubtful, close_calls)


def assert_peaks(lists, expected):
    """`lists` has each frame's peaks in the order of the pixels, and `expected` its Peaks."""
    assert np.mean([peaks.doubtful_bins for peaks in expected]) <= MOST_DOUBTFUL
    sure = sum(len(peaks.index) for peaks in expected)
    assert sum(peaks.close_calls for peaks in expected) <= MOST_DOUBTFUL * sure
    for row, (found, peaks) in enumerate(zip(lists, expected, strict=True)):
        assert (np.diff(found["index"].astype(np.int64)) > 0).all()
        ours = found[~np.isin(found["index"], peaks.doubtful)]
        extra, missed = (
            np.setdiff1d(ours["index"], peaks.index),
            np.setdiff1d(peaks.index, ours["index"]),
        )
        assert len(extra) == len(missed) == 0, (
            f"frame {row}: {extra=}, {missed=} of {len(peaks.index)}"
        )
        for name, theirs in peaks.values.items():
            wrong = np.flatnonzero(~(np.abs(ours[name] - theirs) <= peaks.slack[name]))
            assert not len(wrong), (
                f"frame {row}: {name} differs in {len(wrong)} of {len(ours)} peaks; "
                f"the first is {ours[wrong[0]]}, and should have {theirs[wrong[0]]!r}"
            )
