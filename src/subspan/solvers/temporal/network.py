"""Which series each series is regressed on."""

from typing import NamedTuple

import numpy as np

from subspan._typing import Array

_NEIGHBOURS = 16
_CELLS_PER_NEIGHBOUR = 15
_CANDIDATES = 32
_MOST_TIMES = 3000
_BLOCK = 256
_RIDGE = 0.01


class Network(NamedTuple):
    """Each series' sources: itself, the hidden factors, and its neighbours.

    ``present`` marks those that come earlier in the order, and so may give their present values.
    """

    sources: Array
    present: Array


def connect(x: Array, observed: Array, n_factors: int) -> Network:
    """Choose neighbours by forward selection, on the levels and the changes of the series alike.

    The order is the hidden factors, which lead ``x``, and then the series that are most observed
    and most like the others.
    """
    m, views = len(x), _unit_views(x, n_factors)
    blocks = np.array_split(np.arange(m), -(-m // _BLOCK))
    some = views[0, :: 1 + m // _BLOCK]
    centrality = observed * np.square(views[0] @ some.T).sum(axis=1)
    centrality[:n_factors] = np.inf
    place = np.argsort(np.argsort(-centrality, kind="stable"))

    count = np.clip(np.median(observed) // _CELLS_PER_NEIGHBOUR, 4, _NEIGHBOURS)
    count = min(int(count) // (2 if n_factors else 1), m - n_factors - 1)
    leaders = count if count == m - 1 else count // 2 + 1  # Those chosen among earlier series.
    neighbours = np.empty((m, count), np.int32)
    for block in blocks:
        likeness = _likeness(views, block)
        likeness[:, :n_factors] = -np.inf
        is_earlier = place < place[block, None]
        first = _select(views, block, np.where(is_earlier, likeness, -np.inf), leaders)
        np.put_along_axis(likeness, first, -np.inf, axis=1)
        later = _select(views, block, np.where(is_earlier, -np.inf, likeness), count)
        spare = np.argsort(-likeness, axis=1, kind="stable")[:, :count]
        for j, options in zip(block, np.hstack([first, later, spare]), strict=True):
            neighbours[j] = list(dict.fromkeys(options[options != j]))[:count]
    factors = np.broadcast_to(np.arange(n_factors), (m, n_factors))
    sources = np.column_stack([np.arange(m), factors, neighbours]).astype(np.int32)
    return Network(sources, place[sources] < place[:, None])


def _unit_views(x: Array, n_factors: int = 0) -> Array:
    """Changes and levels at a sample of times, of length 1, less what the factors explain."""
    stride = 1 + x.shape[1] // _MOST_TIMES
    views = np.array([x[:, 1::stride] - x[:, :-1:stride], x[:, 1::stride]])
    views -= views.mean(axis=2, keepdims=True)
    for view in views if n_factors else ():
        basis = np.linalg.qr(view[:n_factors].T)[0]
        view -= view @ basis @ basis.T
    return np.asarray(views / (np.linalg.norm(views, axis=2, keepdims=True) + 1e-20))


def _select(views: Array, block: Array, likeness: Array, count: int) -> Array:
    """For each series of a block, the like series that add most, in turn; at last, itself."""
    size, lines = min(_CANDIDATES, likeness.shape[1]), np.arange(block.size)
    pool = np.argsort(-likeness, axis=1, kind="stable")[:, :size]
    is_open = np.take_along_axis(likeness, pool, axis=1) > -np.inf
    members = np.column_stack([pool, block])
    moments = _products(views, members)
    moments += _RIDGE * np.eye(size + 1, dtype=moments.dtype)
    chosen = np.empty((block.size, count), np.intp)
    for k in range(count):
        variances = np.maximum(np.einsum("jvaa->jva", moments), _RIDGE / 2)
        shares = moments[:, :, -1, :-1] ** 2 / (variances[..., :-1] * variances[..., -1:])
        gains = -np.log1p(-np.minimum(shares, 0.999)).sum(axis=1)
        best = np.where(is_open, gains, -1).argmax(axis=1)
        chosen[:, k] = np.where(is_open[lines, best], pool[lines, best], block)
        is_open[lines, best] = False
        column = moments[lines, :, best] / np.sqrt(variances[lines, :, best])[..., None]
        moments -= column[..., :, None] * column[..., None, :]
    return chosen


def _products(views: Array, groups: Array) -> Array:
    """For each group of series, their products in each view. Few series need only one product."""
    if views.shape[1] ** 2 <= 4 * groups.size * groups.shape[1]:
        whole = views @ views.transpose(0, 2, 1)
        return np.ascontiguousarray(whole[:, groups[:, :, None], groups[:, None]].swapaxes(0, 1))
    return np.array([(part := views[:, group]) @ part.transpose(0, 2, 1) for group in groups])


def closest(x: Array, count: int) -> Array:
    """For each series, the others that move most like it; itself, if there are no others."""
    views, m = _unit_views(x), len(x)
    found = []
    for block in np.array_split(np.arange(m), -(-m // _BLOCK)):
        order = np.argsort(-_likeness(views, block), axis=1, kind="stable")
        found.append(order[:, : max(min(count, m - 1), 1)])
    return np.vstack(found).astype(np.int32)


def _likeness(views: Array, block: Array) -> Array:
    likeness = np.square(views[:, block] @ views.transpose(0, 2, 1)).sum(axis=0)
    likeness[np.arange(block.size), block] = -np.inf
    return np.asarray(likeness)
