"""A vector register type for Numba, and the register tiles built on it.

Everything here is generic LLVM vector code, so it runs on any instruction set. Offsets count
scalars from the start of a C-contiguous array and are not checked.

Numba's cache does not notice edits to this file: delete ``__pycache__`` after changing it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_WIDE = "+avx512f" in _FEATURES

VECTOR_BYTES = 64 if _WIDE else 32
GRAM_TILE = 8  # Rows per Gram tile: enough independent sums to hide the latency of two FMA units.
PANEL = 4  # Columns per Cholesky panel.

_I32 = ir.IntType(32)
_FUSE = ("contract",)
Typed = tuple[Any, Callable[..., Any]]


class Vector(types.Type):  # type: ignore[misc]
    """One register of floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype} x {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        scalar = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(scalar, vector.count))


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(empty, value, _I32(0))
    return _shuffle(builder, first, first, [0] * count)


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def _call(builder: Any, name: str, vector: Any, result: Any, *args: Any) -> Any:
    """Call an LLVM intrinsic whose name has a ``{}`` for the vector type."""
    bits = 32 if vector.element == ir.FloatType() else 64
    signature = ir.FunctionType(result, [arg.type for arg in args])
    name = name.format(f"v{vector.count}f{bits}")
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


class _Memory:
    """Emits vector loads and stores on one array."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array: Any) -> None:
        self.builder = builder
        self.data = context.make_array(array_type)(context, builder, array).data
        self.type = context.get_value_type(Vector(array_type.dtype))
        self.count = self.type.count
        self.align = array_type.dtype.bitwidth // 8

    def offset(self, base: Any, stride: Any, steps: int, extra: int = 0) -> Any:
        moved = self.builder.add(base, self.builder.mul(stride, base.type(steps)))
        return self.builder.add(moved, base.type(extra))

    def pointer(self, offset: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(self.data, [offset]), self.type.as_pointer())

    def load(self, offset: Any) -> Any:
        return self.builder.load(self.pointer(offset), align=self.align)

    def store(self, offset: Any, value: Any) -> None:
        self.builder.store(value, self.pointer(offset), align=self.align)

    def splat(self, offset: Any) -> Any:
        scalar = self.builder.load(self.builder.gep(self.data, [offset]))
        return _broadcast(self.builder, scalar, self.count)

    def mask(self, length: Any) -> Any:
        lane = ir.Constant(ir.VectorType(length.type, self.count), list(range(self.count)))
        return self.builder.icmp_signed("<", lane, _broadcast(self.builder, length, self.count))

    def sum_products(self, count: Any, size: int, pairs: Callable[[Any], list[Any]]) -> list[Any]:
        """Sum ``size`` products over ``count`` steps, with every sum held in a register."""
        builder = self.builder
        sums = [cgutils.alloca_once_value(builder, self.type(None)) for _ in range(size)]
        with cgutils.for_range(builder, count) as loop:
            for total, (a, b) in zip(sums, pairs(loop.index), strict=True):
                product = builder.fmul(a, b, flags=_FUSE)
                builder.store(builder.fadd(builder.load(total), product, flags=_FUSE), total)
        return [builder.load(total) for total in sums]


def _define_operator(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(function)
    def _type(context: Any) -> Callable[[Any, Any], Any]:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(function, Vector, Vector)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=_FUSE)


for _instruction, _functions in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
}.items():
    for _function in _functions:
        _define_operator(_function, _instruction)


@intrinsic
def lanes(_: Any, array: Any) -> Typed:
    """The number of the array's scalars in one vector, as a compile-time constant."""
    count = Vector(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Typed:
    """``value`` in every lane of a vector of the scalar type of the array ``like``."""
    vector = Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, args[1], vector.count)

    return vector(like, like.dtype), emit


@intrinsic
def inverse_root(_: Any, vector: Any) -> Typed:
    """``1 / sqrt(vector)``, correctly rounded in both steps."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        root = _call(builder, "llvm.sqrt.{}", kind, kind, args[0])
        return builder.fdiv(ir.Constant(kind, [1.0] * kind.count), root)

    return vector(vector), emit


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Typed:
    """The larger value in each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return a(a, b), emit


def _on_array(signature: Any, body: Callable[..., Any]) -> Typed:
    """An intrinsic whose first argument is an array, which ``body`` receives as ``_Memory``."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = body(_Memory(context, builder, signature.args[0], args[0]), *args[1:])
        return context.get_dummy_value() if signature.return_type == types.void else result

    return signature, emit


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Typed:
    """The vector at ``offset``."""
    return _on_array(Vector(array.dtype)(array, types.intp), _Memory.load)


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Typed:
    """Write a vector at ``offset``."""
    return _on_array(types.void(array, types.intp, Vector(array.dtype)), _Memory.store)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Typed:
    """Ask for the cache line at ``offset``, which will soon be read."""

    def body(memory: _Memory, offset: Any) -> None:
        address = memory.builder.bitcast(memory.pointer(offset), cgutils.voidptr_t)
        args = address, _I32(0), _I32(2), _I32(1)  # For reading, fairly local, data.
        _call(memory.builder, "llvm.prefetch.p0", memory.type, ir.VoidType(), *args)

    return _on_array(types.void(array, types.intp), body)


@intrinsic
def load_first(_: Any, array: Any, offset: Any, length: Any) -> Typed:
    """Up to ``length`` scalars from ``offset``, and zero in the other lanes."""

    def body(memory: _Memory, offset: Any, length: Any) -> Any:
        args = memory.pointer(offset), _I32(memory.align), memory.mask(length), memory.type(None)
        return _call(memory.builder, "llvm.masked.load.{}.p0", memory.type, memory.type, *args)

    return _on_array(Vector(array.dtype)(array, types.intp, types.intp), body)


@intrinsic
def store_first(_: Any, array: Any, offset: Any, length: Any, value: Any) -> Typed:
    """Write up to ``length`` lanes of a vector at ``offset``."""

    def body(memory: _Memory, offset: Any, length: Any, value: Any) -> None:
        args = value, memory.pointer(offset), _I32(memory.align), memory.mask(length)
        _call(memory.builder, "llvm.masked.store.{}.p0", memory.type, ir.VoidType(), *args)

    return _on_array(types.void(array, types.intp, types.intp, Vector(array.dtype)), body)


@intrinsic
def transpose(_: Any, array: Any, offset: Any) -> Typed:
    """Transpose, in place, the square block of ``lanes`` vectors at ``offset``."""

    def body(memory: _Memory, offset: Any) -> None:
        n = memory.count
        offsets = [memory.offset(offset, offset.type(n), i) for i in range(n)]
        rows = [memory.load(at) for at in offsets]
        low = [half + i for i in range(n // 2) for half in (0, n)]
        high = [pick + n // 2 for pick in low]
        for _ in range(n.bit_length() - 1):  # log2(n) perfect shuffles make a transpose.
            halves = zip(rows[: n // 2], rows[n // 2 :], strict=True)
            rows = [_shuffle(memory.builder, a, b, p) for a, b in halves for p in (low, high)]
        for at, row in zip(offsets, rows, strict=True):
            memory.store(at, row)

    return _on_array(types.void(array, types.intp), body)


@intrinsic
def gram_tile(
    _: Any, work: Any, cells: Any, count: Any, width: Any, i: Any, j: Any, out: Any, pitch: Any,
    add: Any,
) -> Typed:  # fmt: skip
    """One tile of ``Z'Z``, for the ``count x width`` matrix ``Z`` that starts at offset ``cells``.

    The tile has rows ``i`` to ``i + GRAM_TILE`` and one vector of columns from ``j``. Its rows
    are written, or added if ``add``, at offsets ``out``, ``out + pitch`` and so on.
    """

    def body(memory: _Memory, *args: Any) -> None:
        cells, count, width, i, j, out, pitch, add = args
        builder = memory.builder

        def pairs(t: Any) -> list[Any]:
            cell = builder.add(cells, builder.mul(t, width))
            columns = memory.load(builder.add(cell, j))
            at = [memory.offset(cell, i, 1, r) for r in range(GRAM_TILE)]
            return [(memory.splat(offset), columns) for offset in at]

        sums = memory.sum_products(count, GRAM_TILE, pairs)
        targets = [memory.offset(out, pitch, r) for r in range(GRAM_TILE)]
        with builder.if_else(add) as (adding, writing):
            with adding:
                for at, total in zip(targets, sums, strict=True):
                    memory.store(at, builder.fadd(memory.load(at), total))
            with writing:
                for at, total in zip(targets, sums, strict=True):
                    memory.store(at, total)

    return _on_array(types.void(work, *[types.intp] * 7, types.boolean), body)


@intrinsic
def cholesky_tile(_: Any, work: Any, i: Any, j: Any, pitch: Any) -> Typed:
    """``A[i:i+PANEL, j:j+PANEL] -= A[i:i+PANEL, :j] A[j:j+PANEL, :j]'``, in every lane.

    Element ``(r, c)`` of ``A`` is the vector at offset ``r * pitch + c * lanes``.
    """
    columns_at_once = PANEL if _WIDE else PANEL // 2  # The sums must fit in the registers.

    def body(memory: _Memory, i: Any, j: Any, pitch: Any) -> None:
        builder, n = memory.builder, memory.count
        upper, lower = builder.mul(j, pitch), builder.mul(i, pitch)
        corner = memory.offset(lower, j, n)
        for first in range(0, PANEL, columns_at_once):
            columns = range(first, first + columns_at_once)

            def pairs(t: Any, columns: range = columns) -> list[Any]:
                left, right = memory.offset(lower, t, n), memory.offset(upper, t, n)
                a = [memory.load(memory.offset(left, pitch, r)) for r in range(PANEL)]
                b = [memory.load(memory.offset(right, pitch, c)) for c in columns]
                return [(x, y) for x in a for y in b]

            sums = memory.sum_products(j, PANEL * columns_at_once, pairs)
            at = [memory.offset(corner, pitch, r, c * n) for r in range(PANEL) for c in columns]
            for offset, total in zip(at, sums, strict=True):
                memory.store(offset, builder.fsub(memory.load(offset), total))

    return _on_array(types.void(work, types.intp, types.intp, types.intp), body)
