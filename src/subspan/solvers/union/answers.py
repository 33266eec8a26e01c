"""What the answers to "same cluster?" imply, and labels that contradict none of them."""

from collections import defaultdict

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csr_array

from subspan._typing import Array

_TIE = 2.0
_CUT = 1e-6  # Not zero, or a row could be left with no edge at all.


class Answers:
    """Rows joined by yes form a group, and a no keeps two groups apart.

    A group goes by the name of one of its rows. Groups keep the order in which they came up.
    """

    def __init__(self) -> None:
        self.given: list[tuple[int, int, bool | None]] = []
        self.groups: dict[int, list[int]] = {}
        self.apart: dict[int, set[int]] = defaultdict(set)
        self.unsure: dict[int, set[int]] = defaultdict(set)
        self._group_of: dict[int, int] = {}

    def group_of(self, row: int) -> int:
        return self._group_of.get(row, row)

    def implied(self, first: int, second: int) -> bool | None:
        """The answer that follows from those given, if one does."""
        a, b = self.group_of(first), self.group_of(second)
        return True if a == b else False if b in self.apart.get(a, ()) else None

    def add(self, first: int, second: int, same: bool | None) -> None:
        """Record an answer that does not contradict the implied one. None is "don't know"."""
        self.given.append((first, second, same))
        if same is None:
            self.unsure[first].add(second)
            self.unsure[second].add(first)
            return
        for row in second, first:
            if row not in self._group_of:
                self._group_of[row], self.groups[row] = row, [row]
        a, b = self._group_of[first], self._group_of[second]
        if not same:
            self.apart[a].add(b)
            self.apart[b].add(a)
        elif a != b:
            self._join(*(name for name in self.groups if name in (a, b)))

    def _join(self, older: int, newer: int) -> None:
        self._group_of |= dict.fromkeys(self.groups[newer], older)
        self.groups[older] += self.groups.pop(newer)
        for other in self.apart.pop(newer, ()):
            self.apart[other] = self.apart[other] - {newer} | {older}
            self.apart[older].add(other)

    @property
    def rows(self) -> Array:
        """Those with a yes or a no."""
        return np.fromiter(self._group_of, np.intp)

    def certain_sets(self) -> list[int]:
        """Groups that are each known to be apart from all the others, largest first."""
        found: list[int] = []
        for name in sorted(self.groups, key=lambda name: -len(self.groups[name])):
            if self.apart[name].issuperset(found):
                found.append(name)
        return found

    def are_contradicted(self, labels: Array) -> bool:
        return any(same == (labels[a] != labels[b]) for a, b, same in self.given)

    def imposed(self, labels: Array) -> Array:
        """The labels, changed where need be. Answers that need more clusters get new labels.

        The certain sets are matched to the clusters one to one, by how many rows they share. The
        other groups follow, those with the fewest choices left first.
        """
        certain, count = self.certain_sets(), int(labels.max()) + 1
        suits = {g: np.bincount(labels[rows], minlength=count) for g, rows in self.groups.items()}
        matrix = np.reshape([suits[name] for name in certain], (-1, count))
        matched = {certain[i]: int(k) for i, k in zip(*linear_sum_assignment(-matrix), strict=True)}
        barred: dict[int, set[int]] = {name: set() for name in self.groups}
        labels, first = labels.copy(), list(matched)
        while barred:
            name = first.pop() if first else max(barred, key=lambda each: len(barred[each]))
            taken = barred.pop(name)
            choices = (
                [matched[name]]
                if name in matched
                else np.argsort(-suits[name], kind="stable").tolist()
            )
            label = next(
                k for k in (*choices, *range(count, count + len(taken) + 1)) if k not in taken
            )
            labels[self.groups[name]] = label
            for other in self.apart[name] & barred.keys():
                barred[other].add(label)
        return labels

    def edited(self, graph: csr_array, nodes: Array) -> csr_array:
        """The graph of these rows with each group tied together, and groups that are apart cut.

        A row shares its new weight among a few of its group, which keeps the graph sparse.
        """
        node_of = {int(row): node for node, row in enumerate(nodes)}
        names = np.array([self.group_of(row) for row in node_of])
        edges, is_known = graph.tocoo(copy=True), np.isin(nodes, self.rows)
        for edge in np.flatnonzero(is_known[edges.row] & is_known[edges.col]):
            if names[edges.col[edge]] in self.apart[names[edges.row[edge]]]:
                edges.data[edge] *= _CUT
        ties = []
        for rows in self.groups.values():
            own = [node_of[row] for row in rows if row in node_of]
            steps = [2**k for k in range((len(own) - 1).bit_length()) if 2**k < len(own)]
            ties += [
                (a, own[(i + s) % len(own)], _TIE / len(steps))
                for i, a in enumerate(own)
                for s in steps
            ]
        starts, ends, weights = np.reshape(ties, (-1, 3)).T
        added = coo_array((weights, (starts.astype(np.int32), ends.astype(np.int32))), graph.shape)
        return csr_array(edges + added + added.T)
