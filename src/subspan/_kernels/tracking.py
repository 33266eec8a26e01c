"""Subspace tracking: fit a row to the basis, fill it, and move the basis toward it.

The model is ``row = mean + w @ basis + noise``. The basis is ``k x m``, so every long loop runs
along the sensors and vectorises. A gap is a cell of weight zero. Nothing is standardised: each
sensor's weight carries its units. With ``plain``, the mean is 0, all weights are 1 and ``w`` has no
prior, which leaves the published methods.
"""

from typing import NamedTuple

import numpy as np

from subspan._kernels.jit import kernel, step
from subspan._kernels.rows import aligned_zeros
from subspan._kernels.simd import lanes, load, load_first, maximum, splat, store, store_first
from subspan._kernels.steps import add, combine, dot, gram, invert, multiply
from subspan._typing import Array

OPENING = 8  # A sensor joins the model after this many readings.
BLOCK = 8  # Sensors whose inverse moments lie side by side, to fill the widest vectors.

# Places in ``Memory.totals``. The age counts whole rows' worth of readings since the last jump.
NOISE, AGE, STRAYS, ENERGY, LAG_PRODUCT, LAG_SQUARE, RECENT_MISFIT, USUAL_MISFIT = range(8)
N_TOTALS = 8

_FENCE = 2.0  # A stray reading lies this many times the range of the others beyond them.
_LONE = 25.0  # Stands in for the range of equal readings, as a multiple of their size or of 1.
_COMMON = 0.3  # The common noise level's part in a sensor's weight, so that none takes over.
_JUMP = 3.0  # The subspace has jumped when rows fit this many times worse than usual.
_SUSPECT = 6.0  # A squared residual of this many noise variances halves a robust weight.
_REWEIGHTINGS = 4
_LEAST_NOISE = 1e-12
_LEAST_DECAY = 1e-4  # The least share of its moments that a sensor keeps through an outage.
_MOST_TRACE = 1e6  # Forgetting pauses while a sensor's inverse moments are this large.
_TINY = 1e-300


class Memory(NamedTuple):
    """All that a tracker remembers. Fields from ``readings`` on have an entry per sensor."""

    basis: Array
    covariance: Array  # Of w.
    state: Array  # The w of the last row, given the rows before it too.
    totals: Array
    inverses: Array  # For PETRELS, the lower triangle of each R^-1: blocks x entries x BLOCK.
    earlier: Array  # The basis, the mean and the count of readings at the last upkeep.
    opening: Array  # The first readings of each sensor, sorted.
    readings: Array  # How many were used.
    mean: Array
    variance: Array
    noise: Array  # The mean squared residual.
    low: Array
    high: Array
    stray: Array  # The last reading if it was a stray, else NaN.
    decay: Array  # The forgetting that is owed since the last reading.
    trace: Array  # Of the inverse moments.
    carry: Array  # What ``state`` left of the last row.
    lag_product: Array
    lag_square: Array


class Work(NamedTuple):
    """Scratch space for one row. Fields up to ``spare`` have an entry per sensor."""

    seen: Array  # 1 for a reading that is used, else 0.
    deviation: Array  # From the mean.
    rate: Array  # The reading's share of its sensor's memory.
    metric: Array  # The inverse variance.
    weight: Array  # The inverse noise variance, times the common noise level.
    credit: Array  # How far a robust fit believes the reading, from 0 to 1.
    fitted: Array
    residual: Array
    estimate: Array
    kept: Array
    spare: Array
    gram: Array
    prior: Array  # The precision of w, times the common noise level.
    posterior: Array  # Its covariance given the row, over the common noise level.
    w: Array
    pull: Array
    gains: Array


def workspace(k: int, m: int) -> Work:
    sizes = (11, m), (3, k, k), (2, k), (1, k, BLOCK)
    return Work(*(array for size in sizes for array in aligned_zeros(size, float)))


@step
def _is_stray(value: float, low: float, high: float, fence: float) -> bool:
    span = high - low if high > low else _LONE * max(abs(high), 1.0)
    return max(value - high, low - value) > fence * span


@step
def _open(memory: Memory, j: int, value: float) -> None:
    """Take one of a sensor's first readings. They are judged together, as any may be a stray."""
    first, n = memory.opening[j], int(memory.readings[j])
    at = n
    while at and first[at - 1] > value:
        first[at] = first[at - 1]
        at -= 1
    first[at], memory.readings[j] = value, n + 1
    low = high = median = (first[n // 2] + first[(n + 1) // 2]) / 2
    square = 0.0
    for at in range(OPENING if n + 1 == OPENING else 0):
        if not _is_stray(first[at], first[2], first[n - 2], 10 * _FENCE):
            low, high = min(low, first[at]), max(high, first[at])
            square += (first[at] - median) ** 2 / OPENING
    memory.mean[j], memory.low[j], memory.high[j] = median, low, high
    memory.variance[j] = memory.noise[j] = square


@step
def _admit(memory: Memory, work: Work, row: Array, plain: bool, learn: bool) -> None:
    """Decide which readings to use.

    A stray is believed if it follows another of its sensor, or if its row is full of strays. One
    that repeats exactly is a code or a fault, and bears out nothing.
    """
    low, high, stray, unusual = memory.low, memory.high, memory.stray, 0
    for j in range(row.size):
        value, deviation = row[j], row[j] - memory.mean[j]
        work.seen[j], work.deviation[j] = value == value, deviation if value == value else 0.0
    for j in range(0 if plain else row.size):
        is_young, after_stray = memory.readings[j] < OPENING, stray[j] == stray[j]
        is_outside = (row[j] < low[j]) | (row[j] > high[j])
        work.spare[j] = work.seen[j] * (is_young | after_stray | is_outside)
        unusual += work.spare[j] > 0
    n_strays, last = 0, np.nan
    for j in range(row.size if unusual > 2 else 0):
        is_old = work.spare[j] and memory.readings[j] >= OPENING
        if is_old and row[j] != last and _is_stray(row[j], low[j], high[j], _FENCE):
            n_strays, last = n_strays + 1, row[j]
    is_extreme = n_strays > 2 and 3 * n_strays > dot(work.seen, work.seen)
    for j in range(row.size if unusual else 0):
        if work.spare[j] and memory.readings[j] < OPENING:
            work.seen[j] = 0
            if learn:
                _open(memory, j, row[j])
        elif work.spare[j]:
            is_stray = _is_stray(row[j], low[j], high[j], _FENCE)
            work.seen[j] = is_extreme or not is_stray or (learn and abs(row[j] - stray[j]) > 0)
            if learn:
                stray[j] = row[j] if is_stray else np.nan
                memory.totals[STRAYS] += 1 - work.seen[j]
            if learn and work.seen[j]:
                low[j], high[j] = min(low[j], row[j]), max(high[j], row[j])


@step
def _weigh(memory: Memory, work: Work, rate: float, plain: bool) -> None:
    """Set the weights of the readings and the prior of ``w``."""
    m, k, own = work.seen.size, work.w.size, (1 - _COMMON) / memory.totals[NOISE]
    for j in range(m):
        work.rate[j] = work.seen[j] * max(rate, 1 / (memory.readings[j] + 1))
    for j in range(m):
        # The reading itself and the range keep a sensor that has been quiet from outweighing all.
        variance = max(memory.variance[j], work.rate[j] * work.deviation[j] * work.deviation[j])
        variance += 1e-12 * (memory.high[j] - memory.low[j]) ** 2
        work.metric[j] = 1.0 if plain else 1 / variance if variance > _TINY else 0.0
    for j in range(m):
        level = _COMMON + own * (memory.noise[j] * work.metric[j])
        work.weight[j] = work.seen[j] * (1.0 if plain else work.metric[j] / level)
    for a in range(k):
        for b in range(k):
            work.prior[a, b] = 0.0 if plain else memory.covariance[a, b] / memory.totals[NOISE]
    invert(work.prior)


@step
def _pull(basis: Array, target: Array, weight: Array, work: Work) -> None:
    """``pull = basis @ (weight * target)``."""
    multiply(target, weight, work.spare)
    for a in range(len(basis)):
        work.pull[a] = dot(work.spare, basis[a])


@step
def _fit(basis: Array, work: Work) -> None:
    """The posterior of ``w``, and the residual at its mean."""
    gram(basis, work.weight, work.gram)
    for a in range(len(basis)):
        for b in range(len(basis)):
            work.posterior[a, b] = work.gram[a, b] + work.prior[a, b]
    invert(work.posterior)
    _pull(basis, work.deviation, work.weight, work)
    for a in range(len(basis)):
        work.w[a] = dot(work.posterior[a], work.pull)
    combine(work.w, basis, work.fitted)
    for j in range(work.seen.size):
        work.residual[j] = work.seen[j] * (work.deviation[j] - work.fitted[j])


@step
def _reweigh(memory: Memory, work: Work) -> float:
    """Give suspect readings less weight, and return how much noisier than usual the row is."""
    ratios, credit, spread = work.spare, work.credit, np.inf
    for j in range(ratios.size):
        ratios[j] = work.residual[j] ** 2 / memory.noise[j] if memory.noise[j] > 0 else 0.0
    for _ in range(6):
        for j in range(ratios.size):
            credit[j] = work.seen[j] / (1 + (ratios[j] / (_SUSPECT * spread)) ** 2)
        spread = max(dot(credit, ratios) / (dot(credit, work.seen) + _TINY), 1.0)
    multiply(credit, work.kept, work.weight)
    return spread


@step
def _score(memory: Memory, work: Work, row: Array) -> float:
    """The root mean square of the residuals, strays included, each over its usual size."""
    total, n = 0.0, 0
    for j in range(row.size):
        counts = (row[j] == row[j]) & (memory.noise[j] > 0)
        ratio = (work.deviation[j] - work.fitted[j]) ** 2 / memory.noise[j]
        total += ratio if counts else 0.0
        n += counts
    return float(np.sqrt(total / n))


@step
def _learn_noise(memory: Memory, work: Work, spread: float, robust: bool) -> None:
    """Update each sensor's noise. If ``robust``, then draw suspect readings in to the fit."""
    for j in range(work.seen.size):
        noise, square = memory.noise[j], work.residual[j] ** 2
        square = min(square, 4 * spread * noise) if robust & (noise > 0) else square
        rate = min(work.rate[j], max(0.05, 1 / (memory.readings[j] + 1)))
        memory.noise[j] = noise + rate * (square - noise)
    for j in range(work.seen.size if robust else 0):
        work.residual[j] *= work.credit[j]
        work.deviation[j] = work.fitted[j] + work.residual[j]


@step
def _persist(memory: Memory, work: Work, share: float) -> None:
    """Estimate the row from the last one too: ``w`` and each residual are autoregressive."""
    totals, state, carry, estimate = memory.totals, memory.state, memory.carry, work.estimate
    keep, m = min(max(totals[LAG_PRODUCT] / (totals[LAG_SQUARE] + _TINY), 0.0), 1.0), carry.size
    totals[LAG_PRODUCT] += share * (dot(state, work.pull) - totals[LAG_PRODUCT])
    for j in range(m):
        slope = memory.lag_product[j] / (memory.lag_square[j] + _TINY)
        work.kept[j] = carry[j] * min(max(slope, 0.0), 0.99)
    _pull(memory.basis, work.kept, work.weight, work)
    square = 0.0
    for a in range(state.size):
        square += state[a] * dot(work.gram[a], state)
        work.pull[a] = keep * dot(work.prior[a], state) - work.pull[a]
    totals[LAG_SQUARE] += share * (square - totals[LAG_SQUARE])
    for a in range(state.size):
        state[a] = work.w[a] + dot(work.posterior[a], work.pull)
    combine(memory.state, memory.basis, estimate)
    for j in range(m):
        work.spare[j] = work.deviation[j] - estimate[j] if work.seen[j] else work.kept[j]
    for j in range(m):
        memory.lag_product[j] += work.rate[j] * (work.spare[j] * carry[j] - memory.lag_product[j])
    for j in range(m):
        memory.lag_square[j] += work.rate[j] * (carry[j] * carry[j] - memory.lag_square[j])
    for j in range(m):
        estimate[j] += work.spare[j]
        carry[j] = work.spare[j] - work.rate[j] * work.residual[j]  # The mean takes the rest.


@step
def _fill(memory: Memory, estimate: Array, row: Array, out: Array, plain: bool) -> None:
    """A sensor that has kept one sign is held to it, and one never heard from stays missing."""
    for j in range(row.size):
        value = memory.mean[j] + estimate[j]
        crosses = ((memory.low[j] >= 0) & (value < 0)) | ((memory.high[j] < 0) & (value > 0))
        value = 0.0 if crosses and not plain else value
        out[j] = row[j] if row[j] == row[j] else value if memory.readings[j] else np.nan


@step
def _learn_totals(memory: Memory, work: Work, n: float, share: float) -> None:
    """An online EM step for the covariance of ``w`` and the noise, and the test for a jump."""
    totals, noise, k = memory.totals, memory.totals[NOISE], work.w.size
    freedom = float(k)
    for a in range(k):
        freedom -= dot(work.prior[a], work.posterior[a])
        for b in range(a + 1):
            moment = work.w[a] * work.w[b] + noise * work.posterior[a, b]
            memory.covariance[a, b] += share * (moment - memory.covariance[a, b])
            memory.covariance[b, a] = memory.covariance[a, b]
    misfit = energy = 0.0
    for j in range(work.seen.size):
        misfit += (work.metric[j] * work.residual[j]) * work.residual[j]
        energy += (work.metric[j] * work.seen[j] * work.deviation[j]) * work.deviation[j]
    totals[NOISE] = max(noise + share * ((misfit + noise * freedom) / n - noise), _LEAST_NOISE)
    ratio = min(misfit / (energy + _TINY), 1.0)
    totals[RECENT_MISFIT] += 0.1 * (ratio - totals[RECENT_MISFIT])
    totals[USUAL_MISFIT] += share * (ratio - totals[USUAL_MISFIT])
    totals[AGE] += n / work.seen.size
    if totals[RECENT_MISFIT] > _JUMP * totals[USUAL_MISFIT]:
        totals[AGE] = min(totals[AGE], 10.0)


@step
def _grouse(memory: Memory, work: Work, share: float) -> None:
    """Turn the fitted vector toward the row, along a geodesic in the sensors' metric."""
    basis, turn, totals = memory.basis, work.kept, memory.totals
    _pull(basis, work.fitted, work.metric, work)
    energy = dot(work.spare, work.fitted)
    if not energy > _TINY:
        return
    totals[ENERGY] += share * (energy - totals[ENERGY])
    boost, rise = len(basis) * energy / totals[ENERGY], 0.0
    for j in range(turn.size):
        turn[j] = min(boost * work.rate[j], 1.0) * work.residual[j]
        rise += (work.metric[j] * turn[j]) * turn[j]
    cosine = 1 / np.sqrt(1 + rise / energy)
    for j in range(turn.size):
        turn[j] = cosine * turn[j] + (cosine - 1) * work.fitted[j]
    for a in range(len(basis)):
        add(work.pull[a] / energy, turn, basis[a])


@step
def _petrels(memory: Memory, work: Work, forgetting: float, plain: bool) -> None:
    """A step of recursive least squares for each sensor with a reading, one sensor to a lane."""
    inverses, basis, gains, w, growths = (
        memory.inverses,
        memory.basis,
        work.gains,
        work.w,
        work.kept,
    )
    (k, m), most = basis.shape, _MOST_TRACE if plain else 2.0 * w.size
    for j in range(m):
        is_seen, decay = work.seen[j] > 0, memory.decay[j]
        owed = max(decay * forgetting, _LEAST_DECAY) if plain | is_seen else decay
        memory.decay[j] = 1.0 if is_seen else owed
        growth = 1 / owed if is_seen & (memory.trace[j] < most) else 1.0
        # Only rounding can take a trace so far. Zeros stop the harm, and upkeep mends them.
        growths[j] = growth if plain | (memory.trace[j] < 100 * most) else 0.0
    zero, one, noise = splat(w, 0), splat(w, 1), 0.0 if plain else memory.totals[NOISE]
    for j in range(0, m, lanes(w)):
        at = first = j // BLOCK * inverses.shape[1] * BLOCK + j % BLOCK
        for a in range(k):  # gains = R^-1 w
            own, total = splat(w, w[a]), zero
            for b in range(a):
                entry = load(inverses, at + b * BLOCK)
                total += entry * splat(w, w[b])
                store(gains, b * BLOCK, load(gains, b * BLOCK) + entry * own)
            store(gains, a * BLOCK, total + load(inverses, at + a * BLOCK) * own)
            at += (a + 1) * BLOCK
        leverage = trace = zero
        for a in range(k):
            leverage += load(gains, a * BLOCK) * splat(w, w[a])
        grown, residual = load_first(growths, j, m - j), load_first(work.residual, j, m - j)
        scale = load_first(work.seen, j, m - j) * grown / (one + grown * maximum(leverage, zero))
        at, least = first, zero - load_first(work.rate, j, m - j)
        for a in range(k):
            gain = load(gains, a * BLOCK) * scale
            for b in range(a + 1):
                entry = (load(inverses, at) - gain * load(gains, b * BLOCK)) * grown
                store(inverses, at, entry)
                at += BLOCK
            entry = maximum(entry, zero - entry)
            trace += entry
            # As in EM, the uncertainty of w shrinks the basis, so spare components stay small.
            shrink = maximum(entry * splat(w, -noise * work.posterior[a, a]), least)
            line = load_first(basis, a * m + j, m - j)
            store_first(basis, a * m + j, m - j, line + residual * gain + shrink * line)
        store_first(memory.trace, j, m - j, trace)


@kernel
def follow(
    memory: Memory, work: Work, rows: Array, filled: Array, scores: Array,
    shortest: float, longest: float, plain: bool, robust: bool, learn: bool,
) -> None:  # fmt: skip
    """Score each row, fill it unless ``filled`` is empty, and learn from it if ``learn``.

    The memory, in readings of a sensor, grows with the age from ``shortest`` to ``longest``.
    """
    totals, k, m = memory.totals, work.w.size, work.seen.size
    for i in range(len(rows)):
        rate, spread = 1 / min(shortest + totals[AGE] / 3, longest), np.inf
        _admit(memory, work, rows[i], plain, learn)
        _weigh(memory, work, rate, plain)
        for j in range(m if robust else 0):
            work.kept[j] = work.weight[j]
        for attempt in range(1 + _REWEIGHTINGS * robust):
            if attempt:
                spread = _reweigh(memory, work)
            _fit(memory.basis, work)
        scores[i] = _score(memory, work, rows[i])

        n = dot(work.seen, work.seen)
        share = max(rate, 1 / (totals[AGE] + 2)) if n else 0.0
        if learn:
            _learn_noise(memory, work, spread, robust)
        if learn and not plain:
            _persist(memory, work, share)
        if len(filled):
            estimate = work.estimate if learn and not plain else work.fitted
            _fill(memory, estimate, rows[i], filled[i], plain)
        if not (learn and n):
            continue

        _learn_totals(memory, work, n, share)
        if len(memory.inverses):
            _petrels(memory, work, 1 - rate, plain)
        elif n > k or not plain:
            _grouse(memory, work, share)
        add(1.0, work.seen, memory.readings)
        for j in range(0 if plain else m):
            change = work.rate[j] * work.deviation[j]
            memory.variance[j] += change * work.deviation[j] - work.rate[j] * memory.variance[j]
        for j in range(0 if plain else m):
            memory.mean[j] += share * work.fitted[j] + work.rate[j] * work.residual[j]
