"""Whether a link pays, and which kind: quick low-rank fits, judged on held-out cells.

Linear data costs one short run of alternating least squares. Skewed values add two more, on
shifted logs. A chain that learns a curve is run only if the values bend against their estimates,
or are far from Gaussian.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from subspan._typing import Array
from subspan.linalg.cells import Cells
from subspan.linalg.compressed import count_cells
from subspan.linalg.threads import Threads
from subspan.progress import listen, report
from subspan.scaling import Summary
from subspan.solvers.alternating import alternate
from subspan.solvers.bayes.bends import LEAST_CELLS, bends, possible_sharings, staircase
from subspan.solvers.bayes.chain import Chain, can_saturate
from subspan.solvers.bayes.curves import (
    as_link,
    exponentials,
    symmetrising_shifts,
)
from subspan.solvers.bayes.linked import LEARNING_SWEEPS, LinkedChain, Sharing
from subspan.solvers.bayes.response import Response, blurred
from subspan.solvers.bayes.trials import advantage
from subspan.solvers.limits import FIRST_RANK
from subspan.solvers.outcome import AnyProblem, Problem

_SAMPLE, _SAMPLE_PER_LINE, _LARGEST_SAMPLE = 40_000, 200, 2_000_000
_MILDER = 5.0
_DRAWS = 6
# A link's error must be at most these shares of its rival's. A curve rules out later refinements,
# which gain much unless the rank is exact.
_LOG_MARGIN, _EXACT_RANK_MARGIN, _CURVE_MARGIN = 0.99, 0.96, 0.85**2
_FAR_MARGIN = 0.85  # Where a log gains this much, a curve may gain more.
_LONG_TAILED = 15.0  # A kurtosis. The linear estimates are then too poor to show a bend.
_EXACT = 1e-3  # The variance along an exact relation, relative to the median direction.
_TYPICAL = 2.0  # The ratio of median errors that counts as far smaller.
_CAP = 6.0  # In mean absolute errors.


def choose_link(problem: AnyProblem) -> Response | Sharing | None:
    """A fixed link, or how a chain should learn one, or None for the identity."""
    cells, units, _, _, threads = problem
    if len(cells) < LEAST_CELLS or min(cells.shape) < 3 or problem.rank == 0:
        return None
    report("looking for a link", 0)
    rng = problem.rng.spawn(1)[0]  # What is tried here must not move the rest of the fit.
    size = min(max(_SAMPLE, _SAMPLE_PER_LINE * cells.shape[1]), _LARGEST_SAMPLE)
    stride, ends = max(len(cells) // size, 1), Cells.none(cells.shape)
    if stride > 1:
        whole, columns = Summary.of(cells), np.tile(np.arange(cells.shape[1], dtype=np.int32), 2)
        ends = Cells(0 * columns, columns, np.append(whole.low, whole.high), cells.shape)
    screen = partial(_screen, ends, units, rng)
    return cells.consult(screen, partial(_some_rows, stride), threads)


def _screen(
    ends: Cells, units: Array | None, rng: np.random.Generator, sample: Cells, threads: Threads
) -> Response | Sharing | None:
    """``ends`` holds each column's least and greatest value, if the sample may lack them."""
    if _has_exact_relation(sample):
        return None
    stride = len(sample) // max(_SAMPLE, _SAMPLE_PER_LINE * sample.shape[0])
    some, some_ends = (
        _some_rows(stride, each.transposed()).transposed() for each in (sample, ends)
    )
    some_units = units if units is None else units[:, :: max(stride, 1)]
    logs = _logs(some, some_ends, Sharing(units is None))
    best = _contest(some, logs, some_units, rng, threads)
    if stride < 2 or best is None:
        return best
    # Some columns of a wide table have chosen the kind of link for all.
    if isinstance(best, Sharing):
        return next((x for x in possible_sharings(sample, units) if x.shared == best.shared), None)
    whole = _logs(sample, ends, Sharing(units is None))
    return whole[0 if best is logs[0] else 1] if whole else None


def _contest(
    sample: Cells,
    logs: list[Response],
    units: Array | None,
    rng: np.random.Generator,
    threads: Threads,
) -> Response | Sharing | None:
    train, probe = sample.split(rng.choice(len(sample), min(len(sample) // 6, 20_000), False))
    rank = min(FIRST_RANK, min(sample.shape) - 1)

    def index(targets: Cells) -> Array:
        quick = Problem(targets, None, rank, np.random.default_rng(0), threads)
        with listen(lambda *_: None):  # These sweeps say nothing of how long the fit will take.
            fit = alternate(quick, alpha=None, tol=1e-3, max_iter=8)
        return fit.solution.factors.at(probe.rows, probe.columns)

    linear = estimate = index(train)
    log = None
    for response in logs:
        logged = index(response.targets(train))
        spread = np.std(response.targets(probe).values - logged)
        rival = blurred(response.link, spread)[0](logged, probe.columns)
        margin = _LOG_MARGIN if log is None else 1
        if _beats(rival, estimate, probe, margin) or _is_closer(rival, estimate, probe):
            log, estimate = response, rival

    sharings = possible_sharings(sample, units)
    if not any(bends(linear, probe, sharing) for sharing in sharings):
        long_tailed = np.mean(np.square(np.square(sample.values))) > _LONG_TAILED
        far_from_linear = long_tailed or _beats(estimate, linear, probe, _FAR_MARGIN)
        sharings = [sharing for sharing in sharings if sharing.shared and far_from_linear]
    best: Response | Sharing | None = log
    if sharings:
        estimate = _try(Chain(train, rng, threads, log), rank, probe, units)
    for sharing in sharings:
        if isinstance(best, Sharing) and not bends(estimate, probe, sharing):
            break
        chain = LinkedChain(train, sharing, rng, threads)
        curved = _try(chain, rank, probe, units)
        if _beats(
            curved, estimate, probe, _EXACT_RANK_MARGIN if chain.ends_in_cliff() else _CURVE_MARGIN
        ):
            best, estimate = sharing, curved
    return best


def _has_exact_relation(cells: Cells) -> bool:
    """Whether the complete rows show one column to be a sum of others, which a link would spoil."""
    n, m = cells.shape
    complete = count_cells(cells.rows, n) == m
    if not can_saturate(cells.shape) or complete.sum() < 2 * m:
        return False
    table = cells.values[complete[cells.rows]].reshape(-1, m)  # The cells are in reading order.
    variances, axes = np.linalg.eigh(np.cov(table.T))
    involved = np.square(axes[:, variances < _EXACT * np.median(variances)]).sum(axis=1) > 0.01
    return bool(involved.sum() > 2)  # A column and its copy stay copies under a link.


def _beats(estimate: Array, rival: Array, probe: Cells, margin: float) -> bool:
    """Whether an estimate's error is below a share of the rival's, and not by chance.

    Errors are capped for this, or a few wild cells would speak for all. Uncapped, they need only
    not be clearly larger.
    """
    errors = probe.values - np.array([estimate, rival])
    cap = max(_CAP * np.abs(errors[1]).mean(), 1e-12)
    ours, theirs = np.clip(errors, -cap, cap)
    wins = ours @ ours < margin**2 * (theirs @ theirs) and advantage(ours, theirs) > 1
    return bool(wins) and advantage(*errors) > -1 and not _is_closer(rival, estimate, probe)


def _is_closer(estimate: Array, rival: Array, probe: Cells) -> bool:
    """Whether the typical error is far smaller, and the squared error not clearly larger.

    Over many decades, a few cells make up the squared error and it can decide nothing.
    """
    ours, theirs = probe.values - estimate, probe.values - rival
    typical = _TYPICAL * np.median(np.abs(ours)) < np.median(np.abs(theirs))
    return bool(typical) and advantage(ours, theirs) > -2


def _some_rows(stride: int, cells: Cells) -> Cells:
    if stride < 2:
        return cells
    kept = cells[cells.rows % stride == 0]
    shape = -(-cells.shape[0] // stride), cells.shape[1]
    return replace(kept, rows=kept.rows // stride, shape=shape)


def _logs(sample: Cells, ends: Cells, sharing: Sharing) -> list[Response]:
    """The logs that make skewed values symmetric, and milder ones first."""
    shifts = symmetrising_shifts(sample.values, *sharing.groups(sample))
    if np.isinf(shifts).all():
        return []
    cells = Cells.join([sample, ends])
    groups, no_noise = sharing.groups(cells)[0], np.zeros(cells.shape[1] + 1)
    tables = (exponentials(cells.values, groups, times * shifts) for times in (_MILDER, 1))
    return [Response(as_link(table, sharing.shared), None, 1.0, no_noise) for table in tables]


def _try(chain: Chain, rank: int, probe: Cells, units: Array | None) -> Array:
    """The mean estimate of the probe's cells after a short run."""
    chain.widen(rank)
    if isinstance(chain, LinkedChain):
        chain.learn(chain.sweep)
    else:
        chain.sharp = True
        for _ in range(LEARNING_SWEEPS):
            chain.sweep()
    chain.overrelaxed, estimate = True, np.zeros(len(probe))
    for _ in range(_DRAWS):
        chain.sweep()
        estimate += chain.predict(probe) / _DRAWS
    stairs = staircase(estimate, probe, units)
    return stairs(estimate, probe.columns) if stairs else estimate
