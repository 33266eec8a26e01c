"""What the estimators for very long lists share: shards and checkpoints."""

import hashlib
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from subspan._base import CompletionEstimator
from subspan.linalg.fingerprints import fingerprints
from subspan.linalg.shards import ShardedCells
from subspan.linalg.shuffle import LONG_LIST
from subspan.linalg.sites import Site
from subspan.observations import Observations
from subspan.observations.sharded import ShardedObservations
from subspan.solvers.outcome import AnyProblem, Checkpoints, Outcome
from subspan.storage.checkpoints import CheckpointFile, is_checkpoint

CheckpointPath = str | os.PathLike[str] | None


class ScalableEstimator(CompletionEstimator):
    """A completion estimator whose solver takes cells in shards, and can stop and resume."""

    @abstractmethod
    def _solve(self, problem: AnyProblem, checkpoints: Checkpoints | None = None) -> Outcome:
        """Fit standardised cells."""

    def fit(self, X: Any, y: None = None, *, checkpoint: CheckpointPath = None) -> Self:
        """Learn from an array or frame with gaps, a sparse array, or ``Observations``.

        NaN, null and masked cells are missing. In a sparse array an unstored cell is missing and a
        stored zero is an observation. ``y`` is ignored.

        A long fit keeps its state in the file ``checkpoint`` about once a minute, and deletes it at
        the end. If it is stopped, the same call goes on from there, to the same result.
        """
        with self._fitting(X, None, checkpoint) as arguments:
            return self._fit(*arguments)

    @contextmanager
    def _fitting(
        self, X: Any, weights: Any, checkpoint: CheckpointPath
    ) -> Iterator[tuple[Observations | ShardedObservations, Callable[[AnyProblem], Outcome]]]:
        """The arguments of ``_fit``. The checkpoint is deleted if that succeeds."""
        if checkpoint is not None:
            is_checkpoint(Path(checkpoint))
        data = (
            X
            if isinstance(X, ShardedObservations) and weights is None
            else Observations(X, weights)
        )
        if isinstance(data, Observations) and _suits_shards(data):
            data = ShardedObservations.of(data, Site(self.n_jobs))
        yield data, self._solve if checkpoint is None else partial(self._solve_with, checkpoint)
        if checkpoint is not None:
            Path(checkpoint).unlink(missing_ok=True)

    def _solve_with(self, path: str | os.PathLike[str], problem: AnyProblem) -> Outcome:
        outside: list[object] = [problem.threads]
        if isinstance(cells := problem.cells, ShardedCells):
            outside += [cells.rows.store, cells.columns.store]
        seed = None if self.random_state is None else problem.rng.bit_generator.state
        identify = partial(self._identify, problem, seed)
        return self._solve(problem, CheckpointFile(path, identify, outside))

    def _identify(self, problem: AnyProblem, seed: object) -> str:
        """A digest of all that the answer depends on."""
        cells, settings = problem.cells, self._saved_parameters() | {"n_jobs": None}
        facts = version("subspan"), type(self), settings, seed, type(cells), cells.shape
        digest = hashlib.sha256(repr(facts).encode())
        for array in cells.for_rows(fingerprints), cells.roots, problem.units:
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()


def fit_and_save(model: CompletionEstimator, X: Any, path: Path, checkpoint: Path | None) -> None:
    """Any checkpoint outlives the fit until the model is safe in its file."""
    if not isinstance(model, ScalableEstimator):
        model.fit(X).save(path)
        return
    with model._fitting(X, None, checkpoint) as arguments:
        model._fit(*arguments).save(path)


def _suits_shards(data: Observations) -> bool:
    is_plain = not data.is_table and data.cells.roots is None
    return len(data) > LONG_LIST and is_plain and data.times is None
