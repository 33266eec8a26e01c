"""``ActiveSubspaceClustering``."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from subspan._parameters import check_count
from subspan.cluster.subspaces import SubspaceClustering, known_positions
from subspan.linalg.threads import threads
from subspan.solvers.union.answers import Answers
from subspan.solvers.union.mixture import refine
from subspan.solvers.union.questions import next_question, reclustered
from subspan.solvers.union.solution import Placed

Oracle = Callable[[Any, Any], bool | None]

_PATIENCE = 0.2  # Surprises to wait for before the next refit, for each refit made so far.


class ActiveSubspaceClustering(SubspaceClustering):
    """Subspace clustering that improves by asking whether two rows belong together.

    It follows SUPERPAC. *Certain sets* hold rows known to be together, and apart from all other
    sets. The clearest row of each cluster is placed first, and after that the row of least margin.
    A row is asked about against one member of each set, nearest first, until the answer is yes; if
    it never is, the row starts a new set. So ``K`` clusters cost at least ``K (K - 1) / 2``
    questions to tell apart, and most later rows cost one. The answers edit the graph of
    neighbours, which is partitioned again.

    Unlike the paper's, the result never contradicts an answer, even if that takes more clusters
    than ``n_clusters``. It depends on the answers alone, so they can be told again in a later run.
    The graph is partitioned again only after answers that the clusters did not predict.

    Parameters and attributes are those of ``SubspaceClustering``, and follow every answer. Rows go
    by their labels if the data had them, and else by position.

    Attributes
    ----------
    answers_ : DataFrame
        The ``first`` row, the ``second`` and whether they are the ``same``, in the order told.

    References
    ----------
    Lipor and Balzano (2017), Leveraging union of subspace structure to improve constrained
    clustering.

    Examples
    --------
    >>> from subspan.datasets import make_union
    >>> X, _, truth = make_union([40, 40], 6, dimension=2, noise=0.3, random_state=0)
    >>> model = ActiveSubspaceClustering(2, random_state=0).fit(X)
    >>> first, second = model.ask()
    >>> labels = model.tell(first, second, True).labels_
    >>> bool(labels[first] == labels[second])
    True
    """

    def fit(
        self, X: Any, y: None = None, *, oracle: Oracle | None = None, n_queries: int = 100
    ) -> Self:
        """Cluster, forget any earlier answers, and ``query`` the oracle if there is one."""
        check_count("n_queries", n_queries, 0)
        self._start = self._cluster(X)
        self._adopt(self._start)
        self._answers, self._guide = Answers(), self._start.mixture
        self._n_adopted = self._n_surprises = self._n_refits = 0
        return self if oracle is None else self.query(oracle, n_queries)

    def query(self, oracle: Oracle, n_queries: int) -> Self:
        """Call ``oracle(first, second)`` up to this often. It gives True, False or None.

        If it raises an error, the answers so far are kept.
        """
        for _ in range(check_count("n_queries", n_queries, 0)):
            if (pair := self.ask()) is None:
                break
            self.tell(*pair, oracle(*pair))
        return self

    def ask(self) -> tuple[Any, Any] | None:
        """The two rows to compare next, or None if nothing is left to ask.

        The question stays the same until it is answered, and the model can be pickled meanwhile.
        """
        super()._fitted()
        answers = self._answers
        if self._n_surprises > _PATIENCE * self._n_refits and self._has_placed_its_row():
            with threads(self.n_jobs) as pool:
                self._guide = reclustered(self._start, answers, pool)
            self._n_surprises, self._n_refits = 0, self._n_refits + 1
        if (pair := next_question(self._start, self._guide, answers)) is None:
            return None
        first, second = self._ids(list(pair))
        return first, second

    def _has_placed_its_row(self) -> bool:
        answers = self._answers
        row, _, same = answers.given[-1]
        return same is None or answers.group_of(row) in answers.certain_sets()

    def tell(self, first: Any, second: Any, same: bool | None) -> Self:
        """Say whether any two rows belong together. None, for "don't know", binds nothing.

        An answer that contradicts earlier ones raises a ``ValueError`` and is not kept.
        """
        super()._fitted()
        same = None if isinstance(same, type(pd.NA)) else same  # As ``answers_`` holds it.
        if same is not None and not isinstance(same, bool | np.bool_):
            raise ValueError(f"An answer is True, False, or None for don't know; got {same!r}.")
        same = None if same is None else bool(same)
        a, b = self._slot(first), self._slot(second)
        if same is not None and self._answers.implied(a, b) == (not same):
            raise ValueError(
                f"Rows {first!r} and {second!r} cannot be {'together' if same else 'apart'}: "
                f"{'they are one row' if a == b else 'earlier answers say otherwise'}."
            )
        self._answers.add(a, b, same)
        self._n_surprises += same == (self._guide.labels[a] != self._guide.labels[b])
        return self

    def _slot(self, row: Any) -> int:
        positions, [position] = self._start.data.positions, known_positions(self._rows, [row])
        if (slot := int(positions.searchsorted(position))) == positions.size or positions[
            slot
        ] != position:
            raise ValueError(f"Row {row!r} is empty or all zeros, so it belongs to no cluster.")
        return slot

    def _ids(self, slots: list[int]) -> list[Any]:
        positions, labels = self._start.data.positions[slots], self._rows.labels
        return list((positions if labels is None else labels[positions]).tolist())

    def _fitted(self) -> Placed:
        """Answers are worked in when a result is wanted, and not one by one."""
        super()._fitted()
        start, answers = self._start, self._answers
        if self._n_adopted < len(answers.given):
            with threads(self.n_jobs) as pool:
                mixture = reclustered(start, answers, pool)
                settings = start.settings._replace(
                    n_clusters=len(mixture.subspaces), rng=np.random.default_rng(0), threads=pool
                )
                rows, near = start.data.rows, mixture.subspaces
                mixture = refine(rows, mixture.labels, settings, near, answers.rows)
                self._adopt(start._replace(mixture=mixture.in_order_of_appearance()))
            self._n_adopted = len(answers.given)
        return self._placed

    @property
    def answers_(self) -> pd.DataFrame:
        super()._fitted()
        given = self._answers.given
        return pd.DataFrame(
            {
                "first": self._ids([first for first, _, _ in given]),
                "second": self._ids([second for _, second, _ in given]),
                "same": pd.Series([same for _, _, same in given], dtype="boolean"),
            }
        )
