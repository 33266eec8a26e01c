"""A stream's memory: how it starts, and the upkeep between runs of the tracking kernel."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from subspan._kernels.jit import frozen
from subspan._kernels.memory import (
    AGE,
    BLOCK,
    ENERGY,
    N_TOTALS,
    NOISE,
    OPENING,
    STRAYS,
    USUAL_MISFIT,
    Memory,
    workspace,
)
from subspan._kernels.rows import aligned_zeros
from subspan._kernels.tracking import follow
from subspan._typing import Array
from subspan.linalg.cells import MOST_DENSE_CELLS
from subspan.linalg.svd import orthonormal
from subspan.linalg.threads import threads

FIRST_RANK, LARGEST_RANK = 10, 40
_PERIOD = 512  # The most rows between two rounds of upkeep.
_SETTLED = 128  # Rows before the rank may grow.
_CLEAR = 2.0  # A component stands out once it is this many times as strong as noise.
_STRONG = 2.5  # The rank grows while even the weakest component is this strong.
_MOST_LOADING = 2.0  # In standard deviations of its sensor. A long outage could inflate it.


class Settings(NamedTuple):
    """A ``forgetting`` of None adapts. With ``grows``, the rank may rise."""

    forgetting: float | None
    robust: bool
    grows: bool


@dataclass
class Stream:
    """What has been learnt from ``n_rows`` rows. ``plain`` runs the method as it was published.

    Upkeep happens at fixed row numbers and draws its random numbers from ``seed`` and the row
    number. So it does not matter how the rows are batched, or whether the stream is saved between.
    """

    memory: Memory
    plain: bool
    seed: int
    n_rows: int = 0

    @classmethod
    def start(
        cls, n_columns: int, rank: int, rng: np.random.Generator, *, recursive: bool, plain: bool
    ) -> Self:
        """A stream that has seen nothing. It is tracked by PETRELS if ``recursive``."""
        memory = _blank(n_columns, rank, recursive, 100.0 if plain else 1.0)
        if plain:
            memory.basis[:] = orthonormal(rng.standard_normal((n_columns, rank))).T
        return cls(memory, plain, int(rng.integers(2**63)))

    def prime(self, mean: Array, loadings: Array, noise: Array, ends: Array, counts: Array) -> None:
        """Start from a batch fit, ``mean + w @ loadings`` with ``w`` of unit covariance.

        Each column has its ``noise`` variance, its two ``ends`` and its count of readings.
        """
        memory, known = self.memory, counts >= OPENING
        variance = np.square(loadings).sum(axis=0) + noise
        for field, values in (
            (memory.basis[: len(loadings)], loadings), (memory.mean, mean),
            (memory.variance, variance), (memory.noise, noise), (memory.low, ends[0]),
            (memory.high, ends[1]), (memory.readings, counts),
        ):  # fmt: skip
            field[:] = np.where(known, values, 0)
        if (varies := memory.variance > 0).any():
            memory.totals[NOISE] = np.mean(noise[varies] / variance[varies])
        memory.totals[AGE], memory.lag_square[:] = counts.mean(), memory.noise
        memory.totals[ENERGY] = np.square(self._standardised(memory.basis)).sum()
        memory.totals[USUAL_MISFIT] = memory.totals[NOISE]
        self.keep_up(grows=False)

    def check(self) -> None:
        """The kernel trusts these shapes."""
        (rank, n_columns), recursive = self.memory.basis.shape, bool(len(self.memory.inverses))
        for found, wanted in zip(self.memory, _blank(n_columns, rank, recursive), strict=True):
            if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
                raise ValueError("the parts of the stream's memory do not match.")
        if not (rank and self.n_rows >= 0 and (self.memory.readings >= 0).all()):
            raise ValueError("the stream's counts are wrong.")
        self.__setstate__({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays may come back read-only or off a vector boundary."""
        vars(self).update(state)
        self.memory = _aligned(self.memory)

    @property
    def rank(self) -> int:
        return len(self.memory.basis)

    @property
    def n_strays(self) -> int:
        return int(self.memory.totals[STRAYS])

    def follow(
        self, rows: Array, filled: Array, scores: Array, settings: Settings, learn: bool
    ) -> None:
        """Write the rows' completions and scores to those of the two outputs that have room."""
        start, work = 0, workspace(*self.memory.basis.shape)
        # Upkeep holds BLAS to one thread, which is slow to arrange anew each time.
        with threads(1) if len(rows) > _PERIOD else nullcontext():
            while start < len(rows):
                lengths = self._lengths(settings.forgetting)
                period = max(min(self.n_rows / 2, 2 * lengths[1], _PERIOD), OPENING)
                period = 2 ** int(np.log2(period))
                part = slice(start, min(start + period - self.n_rows % period * learn, len(rows)))
                if work.w.size != self.rank:
                    work = workspace(*self.memory.basis.shape)
                follow(
                    self.memory, work, frozen(np.ascontiguousarray(rows[part])), filled[part],
                    scores[part], *lengths, self.plain, settings.robust, learn,
                )  # fmt: skip
                self.n_rows, start = self.n_rows + learn * (part.stop - start), part.stop
                self._require_finite()
                if learn and not self.plain and self.n_rows % period == 0:
                    self.keep_up(settings.grows)

    def _require_finite(self) -> None:
        if not np.isfinite(self.memory.basis).all():
            raise ValueError(
                f"The tracker has diverged by row {self.n_rows:,}. Start again with forgetting "
                "nearer to 1, or with fewer components."
            )

    def _lengths(self, forgetting: float | None) -> tuple[float, float]:
        """The shortest and the longest memory, in readings of a sensor."""
        if forgetting is None:
            return 2.0 * max(self.rank, FIRST_RANK), self._longest
        length = 1 / (1 - forgetting) if forgetting < 1 else np.inf
        length = length if self.plain else max(length, 2.0 * self.rank, 10.0)
        return length, length

    @property
    def _longest(self) -> float:
        return 30.0 * max(self.rank, FIRST_RANK)

    def keep_up(self, grows: bool) -> None:
        """Turn to principal axes on which ``w`` has unit covariance, and revive dead components.

        A component that had shrunk to nothing could never learn again, so each is raised to the
        level of the noise. That is also how the first components come to life.
        """
        with threads(1):
            self._carry_the_silent()
            if grows and self.n_rows >= _SETTLED and self._strengths()[-1] > _STRONG:
                self._widen(min(self.rank + FIRST_RANK, LARGEST_RANK, self.memory.mean.size - 1))
            memory, rng = self.memory, np.random.default_rng([self.seed, self.n_rows])
            turn, strengths, axes = self._principal(rng)
            if len(memory.inverses):
                _turn_inverses(memory, turn)
            elif strengths[-1] < _CLEAR * self._noise_edge():
                _lean_weakest(axes, self._standardised(memory.carry))
            loadings = np.maximum(strengths, np.sqrt(memory.totals[NOISE]))[:, None] * axes
            loadings /= np.maximum(np.linalg.norm(loadings, axis=0) / _MOST_LOADING, 1)
            memory.basis[:] = loadings * self._spreads()
            memory.covariance[:] = np.eye(self.rank)
            memory.state[:] = np.linalg.solve(turn, memory.state)
            memory.earlier[:] = np.vstack([memory.basis, memory.mean, memory.readings])

    def _carry_the_silent(self) -> None:
        """Keep a sensor with no new reading the same regression on the others.

        The basis also drifts within its span, and a sensor that stayed behind would be filled ever
        worse. The regression shrinks a little each time, so its fills fade toward the mean instead.
        """
        memory = self.memory
        basis, (mean, readings) = memory.earlier[:-2], memory.earlier[-2:]
        silent, noise = (memory.readings == readings) & (memory.variance > 0), memory.totals[NOISE]
        if not silent.any() or (memory.readings == readings).all():
            return
        before, own = (self._standardised(basis)[:, part] for part in (~silent, silent))
        now = self._standardised(np.vstack([memory.basis, memory.mean - mean]))[:, ~silent]
        solved = np.linalg.solve(before @ before.T + noise * np.eye(self.rank), basis[:, silent])
        implied = now @ before.T @ solved
        # What the others cannot see is kept, in the components that the silent clearly share.
        shared = np.square(own).sum(axis=1) - np.square(own).max(axis=1)
        implied[:-1] += (shared > _CLEAR**2 * noise)[:, None] * noise * solved
        memory.basis[:, silent], memory.mean[silent] = implied[:-1], mean[silent] + implied[-1]

    def _standardised(self, values: Array) -> Array:
        return np.asarray(values / np.where(self.memory.variance > 0, self._spreads(), np.inf))

    def _strengths(self) -> Array:
        """Of each component, largest first, over what noise alone would give it.

        A component's largest sensor is left out, for one that a single sensor holds is its noise.
        """
        _, strengths, axes = self._principal()
        shares = np.maximum(1 - np.square(axes).max(axis=1), 0)
        return np.asarray(strengths * np.sqrt(shares) / self._noise_edge())

    def _spreads(self) -> Array:
        return np.asarray(np.sqrt(self.memory.variance))

    def _principal(self, rng: np.random.Generator | None = None) -> tuple[Array, Array, Array]:
        """``T``, ``s`` and ``V`` with ``w = T z`` and standardised ``w @ basis = (z * s) @ V``."""
        memory, spreads = self.memory, self._spreads()
        values, vectors = np.linalg.eigh(memory.covariance)
        root = vectors * np.sqrt(np.maximum(values, 1e-12)) @ vectors.T
        signal = root @ self._standardised(memory.basis)
        if rng is not None:  # Chance, and not rounding, should pick the directions of dead ones.
            size = 1e-3 * np.sqrt(memory.totals[NOISE] / spreads.size)
            signal += size * rng.standard_normal(signal.shape)
        right, strengths, turn = np.linalg.svd(signal.T, full_matrices=False)  # Tall is quicker.
        left, axes = turn.T, np.ascontiguousarray(right.T)
        signs = np.copysign(1, axes @ np.cos(np.arange(spreads.size)))
        return root @ left * signs, strengths, axes * signs[:, None]

    def _noise_edge(self) -> float:
        """About the strength that noise alone gives a component."""
        totals = self.memory.totals
        length = min(1 + totals[AGE], self._longest)
        return float(np.sqrt(totals[NOISE] * (1 + self.memory.mean.size / length)))

    def _widen(self, rank: int) -> None:
        old, k = self.memory, self.rank
        new = _blank(old.mean.size, max(rank, k), bool(len(old.inverses)))
        for wider, narrower in zip(new, old, strict=True):
            wider[tuple(map(slice, narrower.shape))] = narrower
        new.totals[AGE] = min(new.totals[AGE], _SETTLED)  # New components need long steps.
        self.memory = new

    def components(self) -> Array:
        """Orthonormal rows in the data's units. The first ``r`` span the ``r`` strongest."""
        axes = self.memory.basis if self.plain else self._principal()[2] * self._spreads()
        return orthonormal(axes.T).T

    def strong_rank(self) -> int:
        """How many components stand out from the noise."""
        return self.rank if self.plain else int(np.sum(self._strengths() > _CLEAR))


def _turn_inverses(memory: Memory, turn: Array) -> None:
    """Take each ``R^-1`` to the new axes, and keep it positive definite and bounded."""
    (a, b), t, inverses = np.tril_indices(len(turn)), turn.T, memory.inverses
    inverses[:] = (t[a][:, a] * t[b][:, b] + (a != b) * t[a][:, b] * t[b][:, a]) @ inverses
    diagonal = inverses[:, a == b]
    traces = np.abs(diagonal).sum(axis=1, keepdims=True)
    spoilt, excess = (diagonal <= 0).any(axis=1, keepdims=True), traces / (4 * len(turn))
    if spoilt.any() or (excess > 1).any():
        inverses *= ~spoilt / np.maximum(excess, 1)
    inverses[:, a == b] += np.where(spoilt, 1, 1e-5)


def _lean_weakest(axes: Array, residual: Array) -> None:
    """GROUSE is slow to find a direction that it lacks entirely, and a residual points to it."""
    residual = residual - (axes[:-1] @ residual) @ axes[:-1]
    if (size := np.linalg.norm(residual)) > 1e-9:
        axes[-1] += np.copysign(2 / size, axes[-1] @ residual) * residual
        axes[-1] /= np.linalg.norm(axes[-1])


def _blank(m: int, k: int, recursive: bool, inverse: float = 1.0) -> Memory:
    (a, b), n_blocks = np.tril_indices(k), -(-m // BLOCK) * recursive
    if (size := n_blocks * BLOCK * a.size + m * (2 * k + 32)) > MOST_DENSE_CELLS:
        raise ValueError(
            f"Tracking {k} components of {m:,} columns would take {8 * size / 1e9:,.1f} GB. "
            f"Track fewer components{', or use GROUSE' * recursive}."
        )
    inverses, totals = np.zeros((n_blocks, a.size, BLOCK)), np.zeros(N_TOTALS)
    inverses[:, a == b], totals[[NOISE, USUAL_MISFIT]] = inverse, 1
    parts = [np.zeros((k, m)), np.eye(k), np.zeros(k), totals, inverses]
    parts += [np.zeros((k + 2, m)), np.zeros((m, OPENING))]
    memory = Memory(*parts, *(np.zeros(m) for _ in Memory._fields[len(parts) :]))
    memory.stray[:], memory.decay[:] = np.nan, 1
    return _aligned(memory)


def _aligned(memory: Memory) -> Memory:
    copy = Memory(*(aligned_zeros(part.shape, float) for part in memory))
    for new, old in zip(copy, memory, strict=True):
        new[...] = old
    return copy
