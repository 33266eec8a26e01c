"""Blind calibration of a sensor network."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from subspan._parameters import check_count, check_positive
from subspan._typing import Array
from subspan.linalg.threads import Threads, threads
from subspan.observations import Axis, Observations
from subspan.observations.features import FeaturesInMixin
from subspan.observations.labels import as_labels
from subspan.observations.tables import as_table, without_times
from subspan.scaling import Scaling
from subspan.solvers.calibration.judging import Calibration, Evidence, Subspace, without_block
from subspan.solvers.calibration.trusted import Trusted

_MOST_SENSORS = 2000
_GOOD_FIT = 3.0  # With a misfit below this, no lower rank is tried.
_REASONS = {
    "unrelated": "the readings do not tie the gains to the subspace, for they are too few, "
    "constant, mostly noise or far from it",
    "no gain": "the readings do not tie the gains to the others, or not within max_error",
    "no offset": "the offsets are open, or not within max_error. A drift that lies in the subspace "
    "looks like signal, so they need {rank} reference sensors or more, the signal's mean, or most "
    "sensors to be unchanged",
}


class CalibrationWarning(UserWarning):
    """The readings do not determine some gains or offsets, which are therefore NaN."""


class BlindCalibration(
    FeaturesInMixin,
    OneToOneFeatureMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Find the gains and offsets of sensors that have drifted, with no test signal.

    This is the method of Balzano and Nowak (2007). There are more sensors than the signal has
    dimensions, so the true rows ``x = gains * y + offsets`` lie in a subspace. With ``P`` the
    projector off it, on a row's observed sensors, the fit minimises ::

        sum over rows of |P (gains * y + offsets)|^2

    by total least squares, with each sensor weighed by its noise, which is learnt. With gaps, ``n``
    rows of ``m`` sensors at rank ``r`` cost about ``50 n m^2 r`` multiply-adds.

    The readings fix the gains only up to a common factor, and leave open any drift of the offsets
    that lies in the subspace. A gain or an offset that nothing fixes is NaN, with a warning.

    Parameters
    ----------
    subspace : (r, n_sensors) array or frame, optional
        Rows that span the true signal, as ``components_`` do.
    trusted : array, frame or int, optional
        In place of ``subspace``, readings from a period when the sensors were right, which may
        have gaps. A number says that so many first rows of ``X`` are that period.
    n_components : int, optional
        The rank to learn from the trusted period. By default, that which gives the least errors.
    reference : list of columns or dict, optional
        Sensors that are still right. A dict gives ``(gain, offset)`` for each, with None for what
        is unknown. One gain fixes the common factor, and ``r`` offsets fix the others. With no
        known gain, the median gain is taken to be 1.
    signal_mean : (n_sensors,) array or "trusted", optional
        The true signal's mean over the rows of ``X``, or "trusted" if it is that of the trusted
        period. This fixes the offsets.
    most_unchanged : bool
        Fix the offsets by assuming that most sensors have not drifted. It is used only if over
        ``(n_sensors + r) / 2`` of them do agree to within their noise.
    max_error : float
        A gain is withheld if its standard error is a larger share of it than this, and an offset if
        its error is a larger share of the signal's standard deviation.

    Attributes
    ----------
    gains_, offsets_ : (n_sensors,) arrays
        The true value is ``gains_ * reading + offsets_``.
    gain_errors_, offset_errors_ : (n_sensors,) arrays
        Standard errors of the gain, and of the corrected value at the sensor's mean reading.
    status_ : (n_sensors,) array
        "calibrated", "reference", "no offset", "no gain", or "unrelated" for a sensor left out.
    gains_are_relative_ : bool
        Whether no gain was known, so that the median gain was set to 1.
    projected_offsets_ : (n_sensors,) array
        The part of the offsets that is orthogonal to the subspace, which needs no assumption.
    n_components_, rank_ : int
        The rank of the subspace.

    Examples
    --------
    >>> from subspan.datasets import make_low_rank
    >>> X, _ = make_low_rank(600, 12, rank=2, noise=0.01, observed=0.9, random_state=0)
    >>> X[300:, 5] = (X[300:, 5] - 3) / 1.5
    >>> model = BlindCalibration(trusted=X[:300], most_unchanged=True).fit(X[300:])
    >>> print(model.gains_[5].round(1), model.offsets_[5].round(1))
    1.5 3.0
    """

    def __init__(
        self,
        subspace: Any = None,
        *,
        trusted: Any = None,
        n_components: int | None = None,
        reference: Any = None,
        signal_mean: Any = None,
        most_unchanged: bool = False,
        max_error: float = 0.1,
    ) -> None:
        self.subspace = subspace
        self.trusted = trusted
        self.n_components = n_components
        self.reference = reference
        self.signal_mean = signal_mean
        self.most_unchanged = most_unchanged
        self.max_error = max_error

    def fit(self, X: Any, y: None = None) -> Self:
        """Calibrate from the readings of the drifted sensors: an array or frame, with any gaps."""
        limit = check_positive("max_error", self.max_error)
        table, _, columns = _as_table(X)
        Observations(X)  # This names an infinite value.
        self._check_setting(columns.size)
        trusted = None
        if isinstance(self.trusted, Integral):
            count = check_count("trusted", self.trusted, 1)
            if len(table) < count + 2:
                raise ValueError(
                    f"With n_samples={len(table)} rows, of which {count} are trusted, too few are "
                    "left to calibrate."
                )
            trusted, table = table[:count], table[count:]
        elif self.trusted is not None:
            trusted = _on_columns(self.trusted, columns, "The trusted period")
        evidence = self._evidence(table, columns)

        with threads(1) as pool:
            best = None
            for rank, subspace in self._subspaces(trusted, columns, pool):
                found = evidence.calibrate(subspace)
                loss = np.minimum(found.gain_errors, 3 * limit).mean()
                best = (loss, rank, found) if best is None or loss < best[0] else best
                if found.misfit < _GOOD_FIT and (found.gain_errors[found.is_used] <= limit).all():
                    break
        assert best is not None
        self._columns, self.n_components_, self.rank_ = columns, best[1], best[1]
        self._keep(best[2], evidence, limit)
        if reason := self._reasons():
            warnings.warn(reason, CalibrationWarning, stacklevel=2)
        return self

    def _check_setting(self, n_sensors: int) -> None:
        if (self.subspace is None) == (self.trusted is None):
            raise ValueError(
                "Give either the signal's subspace or a trusted period. A subspace that is learnt "
                "from the drifted readings fits them as they are, and so reveals nothing."
            )
        if self.subspace is not None and self.n_components is not None:
            raise ValueError("n_components is for a trusted period; a subspace has its own rank.")
        is_word = isinstance(self.signal_mean, str)
        if is_word and (self.signal_mean != "trusted" or self.trusted is None):
            raise ValueError(
                'signal_mean holds numbers, or is "trusted" if there is such a period.'
            )
        if self.signal_mean is not None and self.most_unchanged:
            raise ValueError(
                "Either the signal's mean or most sensors may fix the offsets, not both."
            )
        if not 2 <= n_sensors <= _MOST_SENSORS:
            raise ValueError(
                f"Calibration takes 2 to {_MOST_SENSORS:,} sensors, got n_features={n_sensors}."
            )

    def _evidence(self, table: Array, columns: Axis) -> Evidence:
        """Gross outliers and empty rows are left out."""
        if not len(cells := Observations(table).cells):
            raise ValueError("The rows to calibrate have no readings.")
        scaling, outliers = Scaling.fit(cells, True, "columns")
        cells, rows = cells.split(outliers)[0], np.full(table.shape, np.nan)
        rows[cells.rows, cells.columns] = scaling.standardise(cells)
        return Evidence(
            rows[~np.isnan(rows).all(axis=1)], scaling.centres[:-1], scaling.scales[:-1],
            *self._known(columns), self.signal_mean is not None, bool(self.most_unchanged),
        )  # fmt: skip

    def _known(self, columns: Axis) -> tuple[Array, Array]:
        """The gains and the offsets of the reference sensors, and NaN for the others."""
        given = [] if self.reference is None else self.reference
        if not isinstance(given, Mapping):
            given = dict.fromkeys(as_labels(given).tolist(), (1.0, 0.0))
        known = np.full((columns.size, 2), np.nan)
        for label, pair in given.items():
            if (position := columns.locate([label])[0]) == columns.size:
                raise ValueError(f"The reference {label!r} is not among the sensors.")
            pair = np.array(pair, float)
            if pair.shape != (2,) or np.isinf(pair).any() or pair[0] == 0:
                raise ValueError(
                    f"The reference {label!r} needs (gain, offset), with a gain not 0."
                )
            known[position] = pair
        return known[:, 0], known[:, 1]

    def _subspaces(
        self, table: Array | None, columns: Axis, pool: Threads
    ) -> Iterator[tuple[int, Subspace]]:
        """Each subspace that is worth a try, and its rank."""
        mean = None
        if self.signal_mean is not None and not isinstance(self.signal_mean, str):
            is_named = isinstance(self.signal_mean, pd.Series)
            row = self.signal_mean.to_frame().T if is_named else [self.signal_mean]
            mean = _on_columns(row, columns, "signal_mean", gaps=False)[0]
        if table is None:
            basis = _on_columns(self.subspace, columns, "The subspace", gaps=False).T
            _check_rank(rank := int(np.linalg.matrix_rank(basis)), columns.size)
            yield rank, lambda _: (np.zeros(columns.size) if mean is None else mean, basis)
            return
        given = self.n_components
        if given is not None:
            _check_rank(check_count("n_components", given, 1), columns.size)
        trusted = Trusted.of(table, given, pool)
        while True:

            def subspace(block: int | None, period: Trusted = trusted) -> tuple[Array, Array]:
                own, basis = period.subspace(without_block(len(period.rows), block))
                return own if mean is None else mean, basis

            yield trusted.rank, subspace
            if given is not None or trusted.rank == 1:
                return
            trusted = replace(trusted, rank=trusted.rank * 2 // 3)

    def _keep(self, found: Calibration, evidence: Evidence, limit: float) -> None:
        """Withhold what is not determined. What was given stays as it was given."""
        gives_gain, gives_offset = ~np.isnan(evidence.gains), ~np.isnan(evidence.offsets)
        has_gain = found.gain_errors <= limit
        if not gives_gain.any() and has_gain.sum() < 2:  # A lone relative gain says nothing.
            has_gain[:] = False
        has_offset = has_gain & (found.level_errors <= limit)
        self.gains_ = np.where(has_gain & ~gives_gain, found.gains, evidence.gains)
        self.offsets_ = np.where(has_offset & ~gives_offset, found.offsets, evidence.offsets)
        sizes = np.where(np.isfinite(found.gain_errors), np.abs(found.gains), np.inf)
        self.gain_errors_ = np.where(gives_gain, 0, sizes * found.gain_errors)
        deviations = sizes * np.where(found.is_used, evidence.scales, 1)
        self.offset_errors_ = np.where(gives_offset, 0, deviations * found.level_errors)
        self.projected_offsets_ = np.where(has_gain, found.projected_offsets, np.nan)
        self.gains_are_relative_ = not gives_gain.any()
        cases = gives_gain & gives_offset, ~np.isnan(self.gains_ + self.offsets_)
        self.status_ = np.select(
            [*cases, ~np.isnan(self.gains_), found.is_used],
            ["reference", "calibrated", "no offset", "no gain"],
            "unrelated",
        )

    def _reasons(self) -> str:
        sentences = []
        for status, reason in _REASONS.items():
            if (which := np.flatnonzero(self.status_ == status)).size:
                names = ", ".join(map(repr, self._columns.ids(which[:5]).tolist()))
                more = f" and {which.size - 5} more" if which.size > 5 else ""
                sentences.append(f"For {names}{more}, {reason.format(rank=self.n_components_)}.")
        return " ".join(sentences)

    def transform(self, X: Any) -> Array:
        """The corrected readings. Gaps stay, and a sensor that could not be calibrated is NaN."""
        check_is_fitted(self)
        table, _, columns = _as_table(X)
        self._columns.require_width(columns, self)
        self._columns.require_same(columns)
        if np.isnan(self.gains_ + self.offsets_).all():
            raise ValueError(f"No sensor could be calibrated. {self._reasons()}")
        return np.asarray(self.gains_ * table + self.offsets_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _as_table(data: Any) -> tuple[Array, Axis, Axis]:
    """The readings, less any column of dates."""
    if isinstance(data, Observations):
        return data.to_dense(), data.row_axis, data.column_axis
    return as_table(without_times(data)[0])


def _on_columns(data: Any, columns: Axis, name: str, gaps: bool = True) -> Array:
    """A table over the same sensors. Named columns may come in any order."""
    try:
        table, _, own = _as_table(data)
        if own.labels is not None and columns.labels is not None:
            if own.labels.is_unique and set(own.labels) == set(columns.labels):
                table, own = table[:, own.locate(columns.labels)], columns
            columns.require_same(own)
        columns.require_same(Axis("column", own.size))
    except ValueError as error:
        raise ValueError(f"{name} needs a column for each sensor of X. {error}") from None
    if np.isinf(table).any() or (not gaps and np.isnan(table).any()):
        raise ValueError(f"{name} must hold finite numbers{' or NaN' * gaps}.")
    return table


def _check_rank(rank: int, n_sensors: int) -> None:
    if not 0 < rank < n_sensors:
        raise ValueError(
            f"The subspace has rank {rank}, and {n_sensors} sensors allow 1 to {n_sensors - 1}: "
            "they can check each other only if they outnumber the signal's dimensions."
        )
