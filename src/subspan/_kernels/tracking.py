"""Subspace tracking: fit a row to the basis, fill it, and move the basis toward it.

The model is ``row = mean + w @ basis + noise``. The basis is ``k x m``, so every long loop runs
along the sensors and vectorises. A gap is a cell of weight zero. Nothing is standardised: each
sensor's weight carries its units. With ``plain``, the mean is 0, all weights are 1 and ``w`` has no
prior, which leaves the published methods.
"""

import numpy as np

from subspan._kernels.basis import add_outer, combine_both, invert, weighted_moments
from subspan._kernels.jit import kernel, step
from subspan._kernels.memory import (
    AGE,
    BLOCK,
    ENERGY,
    LAG_PRODUCT,
    LAG_SQUARE,
    NOISE,
    RECENT_MISFIT,
    USUAL_MISFIT,
    Memory,
    Work,
    admit,
)
from subspan._kernels.simd import lanes, load, load_first, maximum, splat, store, store_first
from subspan._kernels.steps import dot
from subspan._typing import Array

_COMMON = 0.3  # The common noise level's part in a sensor's weight, so that none takes over.
_JUMP = 3.0  # The subspace has jumped when rows fit this many times worse than usual.
_SUSPECT = 6.0  # A squared residual of this many noise variances halves a robust weight.
_REWEIGHTINGS = 4
_LEAST_NOISE = 1e-12
_LEAST_DECAY = 1e-4  # The least share of its moments that a sensor keeps through an outage.
_MOST_TRACE = 1e6  # Forgetting pauses while a sensor's inverse moments are this large.
_TINY = 1e-300


@step
def _over(value: float) -> float:
    """``1 / value`` for a weight with no units. Single precision divides thrice as fast."""
    return float(np.float32(1) / np.float32(value))


@step
def _weigh(memory: Memory, work: Work, rate: float, plain: bool) -> float:
    """Set the weights of the readings and the prior of ``w``, and count the readings."""
    m, k, own, n = work.seen.size, work.w.size, (1 - _COMMON) / memory.totals[NOISE], 0.0
    for j in range(m):
        seen, deviation, noise = work.seen[j], work.deviation[j], memory.noise[j]
        share = seen * max(rate, _over(memory.readings[j] + 1))
        # The reading itself and the range keep a sensor that has been quiet from outweighing all.
        variance = max(memory.variance[j], share * deviation * deviation)
        variance += 1e-12 * (memory.high[j] - memory.low[j]) ** 2
        metric = 1 / variance if variance > _TINY else 0.0
        weight = seen * metric * _over(_COMMON + own * (noise * metric))
        slope = memory.lag_product[j] / (memory.lag_square[j] + _TINY)
        work.kept[j] = memory.carry[j] * min(max(slope, 0.0), 0.99)
        work.rate[j], work.metric[j] = share, 1.0 if plain else metric
        work.weight[j] = seen if plain else weight
        n += seen
    for a in range(k):
        for b in range(k):
            work.prior[a, b] = 0.0 if plain else memory.covariance[a, b] / memory.totals[NOISE]
    invert(work.prior, work.others)
    return n


@step
def _fit(memory: Memory, work: Work) -> None:
    """The posterior of ``w`` given the row, and its mean given the last row too, as ``state``.

    For that, ``w`` and each sensor's residual are taken to be autoregressive.
    """
    totals, k, products = memory.totals, work.w.size, work.moments
    weighted_moments(memory.basis, work.weight, work.deviation, work.kept, products)
    keep = min(max(totals[LAG_PRODUCT] / (totals[LAG_SQUARE] + _TINY), 0.0), 1.0)
    for a in range(k):
        work.pull[a] = keep * dot(memory.state, work.prior[a]) - products[-1, a]
        for b in range(k):
            products[a, b] = products[max(a, b), min(a, b)]
            work.posterior[a, b] = products[a, b] + work.prior[a, b]
    invert(work.posterior, work.others)
    for a in range(k):
        work.w[a] = dot(products[-2, :k], work.posterior[a])
        work.state[a] = work.w[a] + dot(work.pull, work.posterior[a])
    combine_both(work.w, work.state, memory.basis, work.fitted, work.estimate)
    for j in range(work.seen.size):
        work.residual[j] = work.seen[j] * (work.deviation[j] - work.fitted[j])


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
def _reweigh(memory: Memory, work: Work) -> float:
    """Give suspect readings less weight, and return how much noisier than usual the row is.

    ``turn`` holds the full weights.
    """
    ratios, credit, spread = work.spare, work.credit, np.inf
    for j in range(ratios.size):
        ratios[j] = work.residual[j] ** 2 / memory.noise[j] if memory.noise[j] > 0 else 0.0
    for _ in range(6):
        for j in range(ratios.size):
            credit[j] = work.seen[j] / (1 + (ratios[j] / (_SUSPECT * spread)) ** 2)
        spread = max(dot(credit, ratios) / (dot(credit, work.seen) + _TINY), 1.0)
    for j in range(ratios.size):
        work.weight[j] = credit[j] * work.turn[j]
    return spread


@step
def _fill(memory: Memory, work: Work, row: Array, out: Array, plain: bool, recalls: bool) -> None:
    """A sensor that has kept one sign is held to it, and one never heard from stays missing."""
    for j in range(row.size):
        value = memory.mean[j] + (work.estimate[j] + work.kept[j] if recalls else work.fitted[j])
        crosses = ((memory.low[j] >= 0) & (value < 0)) | ((memory.high[j] < 0) & (value > 0))
        value = 0.0 if crosses and not plain else value
        out[j] = row[j] if row[j] == row[j] else value if memory.readings[j] else np.nan


@step
def _learn_noise(memory: Memory, work: Work, spread: float, robust: bool) -> tuple[float, float]:
    """Update each sensor's noise and count. If ``robust``, draw suspect readings in to the fit.

    Returns the sums of squares of the residuals and of the deviations, in the sensors' metric.
    """
    most, misfit, energy = 4 * spread, 0.0, 0.0
    for j in range(work.seen.size if robust else 0):
        work.deviation[j] = work.fitted[j] + work.residual[j] * work.credit[j]
    for j in range(work.seen.size):
        noise, readings, residual = memory.noise[j], memory.readings[j], work.residual[j]
        seen, metric, deviation = work.seen[j], work.metric[j], work.deviation[j]
        square = min(residual**2, most * noise) if robust & (noise > 0) else residual**2
        rate = min(work.rate[j], max(0.05, _over(readings + 1)))
        memory.noise[j], memory.readings[j] = noise + rate * (square - noise), readings + seen
        if robust:
            work.residual[j] = residual = residual * work.credit[j]
        misfit += (metric * residual) * residual
        energy += (metric * seen * deviation) * deviation
    return misfit, energy


@step
def _learn_levels(memory: Memory, work: Work, share: float) -> None:
    """Update each sensor's mean and variance, and how far ``w`` and the residuals persist."""
    totals, state, product, square = memory.totals, memory.state, 0.0, 0.0
    for a in range(state.size):
        product += state[a] * work.moments[-2, a]
        square += state[a] * dot(state, work.moments[a])
    totals[LAG_PRODUCT] += share * (product - totals[LAG_PRODUCT])
    totals[LAG_SQUARE] += share * (square - totals[LAG_SQUARE])
    for a in range(state.size):
        state[a] = work.state[a]
    for j in range(work.seen.size):
        rate, deviation, carry, kept = (
            work.rate[j],
            work.deviation[j],
            memory.carry[j],
            work.kept[j],
        )
        rest, taken = deviation - work.estimate[j], rate * work.residual[j]
        rest = rest if work.seen[j] else kept
        memory.lag_product[j] += rate * (rest * carry - memory.lag_product[j])
        memory.lag_square[j] += rate * (carry * carry - memory.lag_square[j])
        memory.variance[j] += rate * deviation * deviation - rate * memory.variance[j]
        memory.mean[j] += share * work.fitted[j] + taken
        memory.carry[j] = rest - taken


@step
def _learn_totals(
    memory: Memory, work: Work, n: float, share: float, misfit: float, energy: float
) -> None:
    """An online EM step for the covariance of ``w`` and the noise, and the test for a jump."""
    totals, noise, k = memory.totals, memory.totals[NOISE], work.w.size
    freedom = float(k)
    for a in range(k):
        freedom -= dot(work.prior[a, :k], work.posterior[a])
        for b in range(a + 1):
            moment = work.w[a] * work.w[b] + noise * work.posterior[a, b]
            memory.covariance[a, b] += share * (moment - memory.covariance[a, b])
            memory.covariance[b, a] = memory.covariance[a, b]
    totals[NOISE] = max(noise + share * ((misfit + noise * freedom) / n - noise), _LEAST_NOISE)
    ratio = min(misfit / (energy + _TINY), 1.0)
    totals[RECENT_MISFIT] += 0.1 * (ratio - totals[RECENT_MISFIT])
    totals[USUAL_MISFIT] += share * (ratio - totals[USUAL_MISFIT])
    totals[AGE] += n / work.seen.size
    if totals[RECENT_MISFIT] > _JUMP * totals[USUAL_MISFIT]:
        totals[AGE] = min(totals[AGE], 10.0)


@step
def _grouse(memory: Memory, work: Work, share: float, plain: bool) -> None:
    """Turn the fitted vector toward the row, by an angle that is measured in the sensors' metric.

    What is orthogonal to it stays still. A plain basis is orthonormal, and for any other the
    precision of ``w`` says what is orthogonal, which spares a pass over the basis.
    """
    basis, turn, totals, pull, w = memory.basis, work.turn, memory.totals, work.pull, work.w
    energy = rise = 0.0
    for j in range(turn.size):
        energy += (work.metric[j] * work.fitted[j]) * work.fitted[j]
    for a in range(w.size):
        pull[a] = w[a] if plain else work.moments[-2, a]
    length = dot(pull, w)
    if not (energy > _TINY and length > _TINY):
        return
    totals[ENERGY] += share * (energy - totals[ENERGY])
    boost = w.size * energy / totals[ENERGY]
    for j in range(turn.size):
        turn[j] = min(boost * work.rate[j], 1.0) * work.residual[j]
        rise += (work.metric[j] * turn[j]) * turn[j]
    cosine = 1 / np.sqrt(1 + rise / energy)
    add_outer(pull, cosine / length, turn, (cosine - 1) / length, work.fitted, basis)


@step
def _petrels(memory: Memory, work: Work, forgetting: float, plain: bool) -> None:
    """A step of recursive least squares for each sensor with a reading, one sensor to a lane."""
    inverses, basis, gains, w = memory.inverses, memory.basis, work.gains, work.w
    growths = work.spare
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
    """Fill and score each row, unless those outputs are empty, and learn from it if ``learn``.

    The memory, in readings of a sensor, grows with the age from ``shortest`` to ``longest``.
    """
    totals, k, m = memory.totals, work.w.size, work.seen.size
    for i in range(len(rows)):
        rate, spread = 1 / min(shortest + totals[AGE] / 3, longest), np.inf
        admit(memory, work, rows[i], plain, learn)
        n = _weigh(memory, work, rate, plain)
        for j in range(m if robust else 0):
            work.turn[j] = work.weight[j]
        for attempt in range(1 + _REWEIGHTINGS * robust):
            if attempt:
                spread = _reweigh(memory, work)
            _fit(memory, work)
        if len(scores):
            scores[i] = _score(memory, work, rows[i])
        if len(filled):
            _fill(memory, work, rows[i], filled[i], plain, learn and not plain)
        if not learn:
            continue

        share = max(rate, 1 / (totals[AGE] + 2)) if n else 0.0
        misfit, energy = _learn_noise(memory, work, spread, robust)
        if not plain:
            _learn_levels(memory, work, share)
        if not n:
            continue
        _learn_totals(memory, work, n, share, misfit, energy)
        if len(memory.inverses):
            _petrels(memory, work, 1 - rate, plain)
        elif n > k or not plain:
            _grouse(memory, work, share, plain)
