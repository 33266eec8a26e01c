"""Operations between the lanes of a vector.

Numba's cache does not notice edits to this file: delete ``__pycache__`` after changing it.
"""
# mypy: disallow-untyped-decorators=False

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from subspan._kernels.simd import Typed

_FUSE = ("contract",)


def _pick(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    """Some of the lanes of ``a`` and ``b``, which are numbered in a row."""
    places = ir.Constant(ir.VectorType(ir.IntType(32), a.type.count), list(lanes))
    return builder.shuffle_vector(a, b, places)


def _moved_up(builder: Any, before: Any, vector: Any, steps: int) -> Any:
    count = vector.type.count
    return _pick(builder, before, vector, range(count - steps, 2 * count - steps))


@intrinsic
def flipped(_: Any, vector: Any) -> Typed:
    """The lanes in reverse order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pick(builder, args[0], args[0], reversed(range(vector.count)))

    return vector(vector), emit


@intrinsic
def delayed(_: Any, before: Any, vector: Any) -> Typed:
    """Each lane moved up by one, with the last lane of ``before`` in the first."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _moved_up(builder, args[0], args[1], 1)

    return vector(before, vector), emit


@intrinsic
def fading_sum(_: Any, before: Any, vector: Any, keep: Any) -> Typed:
    """``y[t] = keep * y[t - 1] + vector[t]``, going on from the last lane of ``before``.

    ``keep`` is the same in every lane. Each step doubles the number of lanes that a sum covers.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (last, sums, factor), count = args, vector.count
        zero, powers = sums.type(None), factor
        for steps in (2**level for level in range(count.bit_length() - 1)):
            earlier = builder.fmul(factor, _moved_up(builder, zero, sums, steps), flags=_FUSE)
            sums = builder.fadd(sums, earlier, flags=_FUSE)
            ones = ir.Constant(sums.type, [1.0] * count)
            powers = builder.fmul(powers, _moved_up(builder, ones, powers, steps))
            factor = builder.fmul(factor, factor)
        carried = builder.fmul(powers, _pick(builder, last, last, [count - 1] * count), flags=_FUSE)
        return builder.fadd(sums, carried, flags=_FUSE)

    return vector(before, vector, keep), emit


@intrinsic
def total(_: Any, vector: Any) -> Typed:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for level in reversed(range(vector.count.bit_length() - 1)):
            turned = _moved_up(builder, sums, sums, 2**level)
            sums = builder.fadd(sums, turned)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), emit
