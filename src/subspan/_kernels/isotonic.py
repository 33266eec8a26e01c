"""Isotonic regression with bounded increments, by dynamic programming on a splay tree.

Let ``F(f)`` be the least cost of the points so far when the last is fitted by ``f``. Its derivative
is increasing and piecewise linear. The next point cuts it at its zero, puts a flat piece as wide as
the allowed increment in the cut, and adds ``weight * (f - y)`` everywhere. So a piece's slope is
the weight that has arrived since its birth, and nothing stored about a piece ever goes stale.

The pieces on each side of the zero are a splay tree, whose sums let a search cross a whole subtree
at once. A point costs ``O(log n)``, amortised, and less when the zero moves past few pieces.
"""

import numpy as np

from subspan._kernels.jit import kernel, step
from subspan._typing import Array

# A piece's width and the total weight at its birth; over its subtree, the sums of the width and of
# width * birth. Piece 0 is the empty tree.
WIDTH, BIRTH, SPAN, MOMENT = range(4)
LEFT, RIGHT = np.uint32(0), np.uint32(1)
EMPTY, ONE = np.uint32(0), np.uint32(1)


@step
def _attach(
    pieces: Array, children: Array, node: np.uint32, side: np.uint32, a: np.uint32, b: np.uint32
) -> None:
    """Give a node the subtree ``a`` on one side and ``b`` on the other."""
    children[node, side], children[node, side ^ ONE] = a, b
    width = pieces[node, WIDTH]
    pieces[node, SPAN] = width + pieces[a, SPAN] + pieces[b, SPAN]
    pieces[node, MOMENT] = width * pieces[node, BIRTH] + pieces[a, MOMENT] + pieces[b, MOMENT]


@kernel
def add_to_bins(z: Array, y: Array, low: float, scale: float, sums: Array) -> None:
    """Add ``1, z, y`` to row ``(z - low) * scale`` of ``sums``, or to its last row."""
    last = np.uintp(len(sums) - 1)
    for t in range(z.size):
        row = min(np.uintp((z[t] - low) * scale), last)
        sums[row, 0] += 1
        sums[row, 1] += z[t]
        sums[row, 2] += y[t]


@kernel
def fit_bounded_increments(y: Array, weights: Array, bounds: Array, out: Array) -> None:
    """Minimise ``sum weights (out - y)^2`` subject to ``0 <= diff(out) <= bounds``.

    ``y`` and ``bounds`` lie in [0, 1], and no weight is lost in rounding when added to the total.
    """
    n = y.size
    pieces = np.empty((2 * n + 1, 4))
    children = np.empty((2 * n + 1, 2), np.uint32)
    path, turns = np.empty(2 * n, np.uint32), np.empty(2 * n, np.uint32)
    trees = np.array([1, 2], np.uint32)  # The pieces to the left and to the right of the zero.
    pieces[:3] = 0
    for end in trees:  # The zero stays in [0, 1], so it never gets past these.
        pieces[end, WIDTH] = 2
        _attach(pieces, children, end, LEFT, EMPTY, EMPTY)
    out[0] = zero = y[0]
    total = weights[0]

    for i in range(1, n):
        node, half = np.uint32(2 * i + 1), np.uint32(2 * i + 2)
        pieces[node, WIDTH], pieces[node, BIRTH] = bounds[i - 1], total
        children[node, LEFT], children[node, RIGHT] = trees[LEFT], trees[RIGHT]
        total += weights[i]

        # Enter the new piece from behind, and go ahead until the derivative has made up its gap.
        ahead = RIGHT if y[i] > zero else LEFT
        behind = np.uint32(ahead ^ ONE)
        start = zero if ahead else zero + bounds[i - 1]
        gap, distance, depth = weights[i] * abs(y[i] - start), 0.0, 0
        near = EMPTY
        while True:
            rise = total * pieces[near, SPAN] - pieces[near, MOMENT]
            if rise > gap:
                turn = behind
            else:
                gap -= rise
                distance += pieces[near, SPAN]
                rise = (total - pieces[node, BIRTH]) * pieces[node, WIDTH]
                if rise >= gap or children[node, ahead] == EMPTY:
                    break
                gap -= rise
                distance += pieces[node, WIDTH]
                turn = ahead
            path[depth], turns[depth] = node, turn
            depth += 1
            node = children[node, turn]
            near = children[node, behind]

        # Splay: deal the path out to the two sides, rotating wherever it went straight on.
        trees[LEFT], trees[RIGHT] = children[node, LEFT], children[node, RIGHT]
        while depth:
            depth -= 1
            parent, turn = path[depth], turns[depth]
            side = np.uint32(turn ^ ONE)
            outer = children[parent, side]
            if depth and turns[depth - 1] == turn:
                depth -= 1
                above = path[depth]
                _attach(pieces, children, above, turn, outer, children[above, side])
                outer = above
            _attach(pieces, children, parent, turn, trees[side], outer)
            trees[side] = parent

        # Cut the piece at the zero. Each part becomes the root on its side.
        crossed = min(gap / (total - pieces[node, BIRTH]), pieces[node, WIDTH])
        pieces[half, WIDTH], pieces[half, BIRTH] = crossed, pieces[node, BIRTH]
        pieces[node, WIDTH] -= crossed
        _attach(pieces, children, half, behind, trees[behind], EMPTY)
        _attach(pieces, children, node, ahead, trees[ahead], EMPTY)
        trees[behind], trees[ahead] = half, node
        out[i] = zero = start + (distance + crossed if ahead else -distance - crossed)

    for i in range(n - 2, -1, -1):
        out[i] = min(max(out[i], out[i + 1] - bounds[i]), out[i + 1])
