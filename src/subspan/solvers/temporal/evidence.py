"""What surrounds a gap: other guesses at its value, and signs of how far to trust them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from subspan._typing import Array
from subspan.solvers.temporal.network import closest
from subspan.solvers.temporal.process import Smoothed

_FRIENDS = 6
_LAGS = np.array([1, 2, 3, 5, 8, 12, 20, 40, 100, 300, 1000])
_MOST_TIMES = 4000
_WHOLE, _OWN = range(2)
NEARNESS = 1  # The sign that is one over the steps to the series' nearest reading.


class Evidence(NamedTuple):
    """For each gap, in columns: ``guesses`` less the estimate, and ``signs``.

    The first sign is the log of a rough standard deviation of the estimate.
    """

    guesses: Array
    signs: Array


@dataclass(frozen=True)
class Habits:
    """Each series' closest ``friends``, the ``slopes`` that match them to it, and how it wanders.

    ``variograms`` has half the mean squared change over some lags, of the series itself and of what
    its friends do not explain.
    """

    friends: Array
    slopes: Array
    variograms: Array

    @classmethod
    def fit(cls, x: Array) -> Self:
        """From complete series."""
        friends, n = closest(x, _FRIENDS), x.shape[1]
        times = np.arange(0, n, 1 + n // _MOST_TIMES)
        slopes, variograms = np.empty(friends.shape), np.empty((2, len(x), _LAGS.size))
        later = np.minimum(times + np.minimum(_LAGS, n // 3)[:, None], n - 1)
        for j, group in enumerate(friends):
            own, others = x[j].astype(float), x[group] * (group != j)[:, None].astype(float)
            gram, cross = others @ others.T, others @ own
            slopes[j] = np.sign(cross) * np.sqrt(own @ own / (gram.diagonal() + 1e-9))
            ridge = np.diag(1e-3 * gram.diagonal() + 1e-9)
            pair = np.array([own, own - np.linalg.solve(gram + ridge, cross) @ others])
            variograms[:, j] = (
                np.square(pair.take(later, 1) - pair[:, None, times]).mean(axis=2) / 2
            )
        return cls(
            friends, slopes.astype(np.float32), np.maximum.accumulate(variograms, axis=2) + 1e-6
        )

    @property
    def reach(self) -> Array:
        """More than any series is likely to be missed by, on average."""
        return np.asarray(4 * np.sqrt(self.variograms[_WHOLE, :, -1]))

    def survey(self, smoothed: Smoothed) -> "Surroundings":
        x, gaps = smoothed.series, smoothed.gaps
        nodes, known = np.arange(x.shape[1], dtype=np.int32), (~gaps).astype(np.float32)
        before = np.maximum.accumulate(np.where(gaps, 0, nodes), axis=1)
        after = np.minimum.accumulate(np.where(gaps, nodes[-1], nodes)[:, ::-1], axis=1)[:, ::-1]
        elapsed = np.cumsum(1 / smoothed.grid.weights)
        changes = np.abs(np.diff(x, prepend=x[:, :1])) * known
        changes /= np.sqrt(self.variograms[_WHOLE, :, :1])
        unrest = _local_mean(changes, known, 9, 1), _local_mean(changes, known, 61, 2)
        stir = _local_mean(changes.mean(axis=0), known.mean(axis=0), 3, 0.05)
        silence = elapsed - elapsed[before.max(axis=0)], elapsed[after.min(axis=0)] - elapsed
        return Surroundings(self, x, known, before, after, elapsed, silence, unrest, stir)

    def bridge(self, view: int, series: Array, lags: tuple[Array, Array]) -> Array:
        """The variance between readings so far away, were the series Markov with its variogram."""
        table, sills = self.variograms[view], self.variograms[view, series, -1]
        squares = []
        for lag in lags:
            place = np.interp(np.log(lag + 1e-9), np.log(_LAGS), np.arange(_LAGS.size))
            below = np.minimum(place.astype(np.intp), _LAGS.size - 2)
            low, high = table[series, below], table[series, below + 1]
            squares.append(
                np.square(1 - (lag > 0) * (low + (place - below) * (high - low)) / sills)
            )
        first, second = squares
        return np.asarray(sills * (1 - first) * (1 - second) / (1 - first * second + 1e-12) + 1e-9)


class Surroundings(NamedTuple):
    """Smoothed series, with the nearest readings on either side of each node.

    ``silence`` is the time back and ahead to a reading of any series. ``unrest`` says how much each
    series is moving, over a short and a long window, and ``stir`` how much all of them are.
    """

    habits: Habits
    x: Array
    known: Array
    before: Array
    after: Array
    elapsed: Array
    silence: tuple[Array, Array]
    unrest: tuple[Array, Array]
    stir: Array

    def at(self, j: Array, t: Array, slopes: Array) -> Evidence:
        """On the gaps of series ``j`` at nodes ``t``, where the link has ``slopes``."""
        x, n, habits = self.x, self.x.shape[1], self.habits
        a, b = self.before[j, t], self.after[j, t]
        has_before, has_after = self.known[j, a] > 0, self.known[j, b] > 0
        back = np.where(has_before, self.elapsed[t] - self.elapsed[a], np.inf)
        ahead = np.where(has_after, self.elapsed[b] - self.elapsed[t], np.inf)
        near = np.minimum(1 / np.minimum(back, ahead), 1).astype(np.float32)
        way = np.where(has_before, has_after * (t - a) / np.maximum(b - a, 1), 1).astype(np.float32)

        # The series itself, at the readings on either side and at two more nodes beyond each.
        around, estimate = np.clip([a, b, a - 1, b + 1, a - 2, b + 2], 0, n - 1), x[j, t]
        own = x.take(j * n + around) - estimate
        line, into, out_of = own[0] + way * (own[1] - own[0]), own[0] - own[2], own[3] - own[1]

        # Each friend as it is now, and moved to run parallel to the series across the gap.
        k, gains = habits.friends[j].T, habits.slopes[j].T
        level = gains * x.take(k * n + t) - estimate
        apart = own[:, None] + estimate - gains * x.take(k * n + around[:, None])
        parallel = level + apart[0] + way * (apart[1] - apart[0])
        present = self.known.take(k * n + t)
        floor = (0.05 * habits.variograms[_OWN, j, 0]).astype(np.float32)
        steady = present / (apart.var(axis=0) + floor) + 1e-9
        close = present / (np.square(apart).mean(axis=0) + floor) + 1e-9
        company = np.average(present, axis=0, weights=1 / np.arange(1, len(k) + 1, dtype="f4"))

        alone = habits.bridge(_WHOLE, j, (back, ahead))
        unheard = habits.bridge(_WHOLE, j, (self.silence[0][t], self.silence[1][t]))
        helped = habits.bridge(_OWN, j, (back, ahead))
        unit = np.sqrt(np.minimum(helped, alone) + np.minimum(unheard, alone)).astype(np.float32)

        def size(values: Array) -> Array:
            return np.asarray(np.log(np.abs(values) / unit + 0.2))

        guesses = [
            line * near, np.clip(line, -unit, unit) * near, own[0] * near * (1 - way),
            into * near * (1 - way), out_of * near * way, own[2:].mean(axis=0) * near,
            parallel[0] * present[0], level[0] * present[0],
            np.average(parallel, 0, steady) * company, np.average(parallel, 0, close) * company,
            np.average(level, 0, close) * company, _median(parallel), _median(level), unit,
        ]  # fmt: skip
        signs = [
            np.log(unit), near, company, np.log(np.sqrt(alone) / unit), np.log(slopes),
            *(np.log(each[j, t]) for each in self.unrest), np.log(self.stir[t]),
            size(own[1] - own[0]) * near, size(np.abs(into) + np.abs(out_of)) * near,
            size(line) * near, size(np.ptp(parallel, axis=0)), size(np.abs(level).min(axis=0)),
            size((steady.sum(axis=0) + 0.01 / unit**2) ** -0.5),
        ]  # fmt: skip
        return Evidence(np.array(guesses, np.float32), np.array(signs, np.float32))


def _median(lines: Array) -> Array:
    ordered = np.sort(lines, axis=0)
    return np.asarray((ordered[len(lines) // 2] + ordered[(len(lines) - 1) // 2]) / 2)


def _local_mean(sums: Array, counts: Array, width: int, prior: float) -> Array:
    """Over a window, shrunk toward 1."""
    total, count = (uniform_filter1d(part, width, mode="constant") for part in (sums, counts))
    return np.asarray(
        (np.maximum(total, 0) + prior / width) / (np.maximum(count, 0) + prior / width)
    )
