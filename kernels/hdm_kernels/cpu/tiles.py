"""Tiles: small matrices of float32 vectors that live in registers, as a value type for Numba.

A tile has a fixed number of rows, columns and lanes. Arithmetic broadcasts over rows and columns as NumPy's does, and
takes plain numbers too. Memory is addressed by flat offsets: the vector in row `i` and column `j` starts at
`rows[i] + columns[j]`, where each of the two is a tuple or one integer. Counts and lanes are compile-time constants.

These functions run when a kernel is compiled: each returns its signature and a function that emits LLVM code. The code
names no instruction set, so LLVM turns it into AVX2, AVX-512 or NEON.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from hdm_kernels.cpu.memory import SLACK

LANE_NUMBERS = np.arange(16, dtype=np.float32)
_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)


class Tile(types.Type):
    def __init__(self, rows: int, columns: int, lanes: int) -> None:
        self.rows, self.columns, self.lanes = rows, columns, lanes
        super().__init__(f"Tile({rows}, {columns}, {lanes})")

    def cells(self) -> Iterator[tuple[int, int]]:
        return ((row, column) for row in range(self.rows) for column in range(self.columns))


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(ir.VectorType(_FLOAT, tile.lanes), tile.rows * tile.columns))


class _Emitter:
    """Reads the arguments of one call, by their position, and builds its result."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.types, self.values = context, builder, signature.args, values

    def tile(self, vectors: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, vectors)

    def shuffle(self, first: Any, second: Any, lanes: Any) -> Any:
        lanes = list(lanes)
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))

    def vector(self, argument: int, row: int, column: int, lanes: int) -> Any:
        kind, value = self.types[argument], self.values[argument]
        if isinstance(kind, Tile):
            return self.builder.extract_value(value, row % kind.rows * kind.columns + column % kind.columns)
        number = self.context.cast(self.builder, value, kind, types.float32)
        single = self.builder.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), None), number, _INT32(0))
        return self.shuffle(single, single, [0] * lanes)

    def address(self, row: int, column: int, lanes: int, checked: bool = True) -> Any:
        """Point at a vector, given the arguments (array, rows, columns)."""
        builder, array = (
            self.builder,
            self.context.make_array(self.types[0])(self.context, self.builder, self.values[0]),
        )
        steps: list[Any] = []
        for kind, value, position in zip(self.types[1:3], self.values[1:3], (row, column), strict=True):
            if isinstance(kind, types.BaseTuple):  # first, so that a loop over the integer keeps its base addresses
                steps.insert(0, builder.extract_value(value, position))
            else:
                steps.append(self.context.cast(builder, value, kind, types.intp))
        if checked and config.BOUNDSCHECK:
            limit = builder.add(array.nitems, array.nitems.type(SLACK - lanes + 1))
            cgutils.do_boundscheck(self.context, builder, builder.add(*steps), limit)
        pointer = builder.gep(builder.gep(array.data, steps[:1]), steps[1:])
        return builder.bitcast(
            pointer, ir.VectorType(self.context.get_data_type(self.types[0].dtype), lanes).as_pointer()
        )

    def merge(self, first: Any, second: Any) -> Any:
        """Add neighbouring lanes of two vectors into one, in the order of `merged_lanes`."""
        order = merged_lanes(first.type.count)
        return self.builder.fadd(*(self.shuffle(first, second, [2 * i + odd for i in order]) for odd in (0, 1)))

    def load(self, row: int, column: int, lanes: int) -> Any:
        return self.builder.load(self.address(row, column, lanes), align=4)


def _emits(body: Callable[[_Emitter], Any]) -> Callable[..., Any]:
    return lambda *call: body(_Emitter(*call))


def _length(offsets: Any) -> int:
    return len(offsets) if isinstance(offsets, types.BaseTuple) else 1


def _elementwise(operands: tuple[Any, ...], operation: Callable[..., Any]) -> Any:
    tiles = [operand for operand in operands if isinstance(operand, Tile)]
    result = Tile(max(tile.rows for tile in tiles), max(tile.columns for tile in tiles), tiles[0].lanes)

    def body(emit: _Emitter) -> Any:
        # The longer side is the outer loop, so only the shorter side's operands need registers beside the result.
        order = sorted(result.cells(), key=lambda cell: cell[::-1] if result.columns > result.rows else cell)
        vectors = {
            cell: operation(emit.builder, *(emit.vector(i, *cell, result.lanes) for i in range(len(operands))))
            for cell in order
        }
        return emit.tile([vectors[cell] for cell in result.cells()])

    return result(*operands), _emits(body)


_constant = intrinsic(prefer_literal=True)


@_constant
def offsets(_: Any, table: Any, start: Any, count: Any) -> Any:
    """Return `table[start : start + count]` as a tuple; an index past the table's end takes its last entry."""

    def body(emit: _Emitter) -> Any:
        builder, array = emit.builder, emit.context.make_array(table)(emit.context, emit.builder, emit.values[0])
        first, last = emit.values[1], builder.sub(array.nitems, array.nitems.type(1))
        indices = [builder.add(first, first.type(i)) for i in range(count.literal_value)]
        indices = [builder.select(builder.icmp_signed("<", index, last), index, last) for index in indices]
        return emit.tile([builder.load(builder.gep(array.data, [index])) for index in indices])

    return types.UniTuple(types.int64, count.literal_value)(table, types.int64, count), _emits(body)


@_constant
def spaced(_: Any, step: Any, count: Any) -> Any:
    """Return the tuple (0, step, 2 * step, ...)."""

    def body(emit: _Emitter) -> Any:
        return emit.tile([emit.builder.mul(emit.values[0], emit.values[0].type(i)) for i in range(count.literal_value)])

    return types.UniTuple(types.int64, count.literal_value)(types.int64, count), _emits(body)


@_constant
def full(_: Any, value: Any, rows: Any, columns: Any, lanes: Any) -> Any:
    tile = Tile(rows.literal_value, columns.literal_value, lanes.literal_value)
    body = _emits(lambda emit: emit.tile([emit.vector(0, *cell, tile.lanes) for cell in tile.cells()]))
    return tile(value, rows, columns, lanes), body


@_constant
def load(_: Any, array: Any, rows: Any, columns: Any, lanes: Any) -> Any:
    tile = Tile(_length(rows), _length(columns), lanes.literal_value)
    body = _emits(lambda emit: emit.tile([emit.load(*cell, tile.lanes) for cell in tile.cells()]))
    return tile(array, rows, columns, lanes), body


@_constant
def spread(_: Any, array: Any, rows: Any, columns: Any, run: Any, lanes: Any) -> Any:
    """Load `run` adjacent values for each vector, and repeat them across its lanes."""
    tile, pattern = Tile(_length(rows), _length(columns), lanes.literal_value), range(run.literal_value)

    def body(emit: _Emitter) -> Any:
        runs = [emit.load(*cell, len(pattern)) for cell in tile.cells()]
        return emit.tile([emit.shuffle(values, values, [*pattern] * (tile.lanes // len(pattern))) for values in runs])

    return tile(array, rows, columns, run, lanes), _emits(body)


@intrinsic
def gather_bytes(_: Any, array: Any, start: Any, places: Any) -> Any:
    """Return the byte at `start + places` and the byte after it, for one vector of whole numbers; one load a lane."""

    def body(emit: _Emitter) -> Any:
        builder, source = emit.builder, emit.context.make_array(array)(emit.context, emit.builder, emit.values[0])
        whole, short = ir.VectorType(_INT32, places.lanes), ir.IntType(16)
        indices = builder.fptosi(emit.vector(2, 0, 0, places.lanes), whole)
        base, pairs = builder.gep(source.data, [emit.values[1]]), ir.Constant(ir.VectorType(short, places.lanes), None)
        for lane in map(_INT32, range(places.lanes)):
            index = builder.zext(builder.extract_element(indices, lane), ir.IntType(64))
            if config.BOUNDSCHECK:
                last = builder.add(builder.add(index, emit.values[1]), index.type(1))
                cgutils.do_boundscheck(emit.context, builder, last, source.nitems)
            pair = builder.load(builder.bitcast(builder.gep(base, [index]), short.as_pointer()), align=1)
            pairs = builder.insert_element(pairs, pair, lane)
        pairs = builder.zext(pairs, whole)
        halves = builder.and_(pairs, whole([255] * places.lanes)), builder.lshr(pairs, whole([8] * places.lanes))
        return emit.tile([emit.tile([builder.sitofp(half, ir.VectorType(_FLOAT, places.lanes))]) for half in halves])

    return types.UniTuple(places, 2)(array, types.int64, places), _emits(body)


@intrinsic
def prefetch(_: Any, array: Any, rows: Any, column: Any) -> Any:
    """Ask for the cache line at each of `rows`, into the second cache. A place outside the array does no harm."""

    def body(emit: _Emitter) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[_INT32] * 3])
        function = cgutils.get_or_insert_function(emit.builder.module, kind, "llvm.prefetch.p0")
        for row in range(_length(rows)):
            pointer = emit.builder.bitcast(emit.address(row, 0, 1, checked=False), cgutils.voidptr_t)
            emit.builder.call(function, [pointer, _INT32(0), _INT32(2), _INT32(1)])

    return types.void(array, rows, column), _emits(body)


@intrinsic
def store(_: Any, array: Any, rows: Any, columns: Any, tile: Any) -> Any:
    """Store row by row, so that a later vector overwrites an earlier one. An integer array takes whole numbers."""

    def body(emit: _Emitter) -> None:
        for row, column in tile.cells():
            vector = emit.vector(3, row, column, tile.lanes)
            if isinstance(array.dtype, types.Integer):
                vector = emit.builder.fptosi(vector, ir.VectorType(_INT32, tile.lanes))
                vector = emit.builder.trunc(vector, ir.VectorType(ir.IntType(array.dtype.bitwidth), tile.lanes))
            emit.builder.store(vector, emit.address(row, column, tile.lanes), align=1)

    return types.void(array, rows, columns, tile), _emits(body)


@intrinsic
def accumulate(_: Any, array: Any, rows: Any, columns: Any, tile: Any, count: Any) -> Any:
    """Add the first `count` rows of a tile to memory, vector by vector, so the places may overlap.

    A tile of one row is added at each of `rows`.
    """

    def body(emit: _Emitter) -> None:
        builder, limit = emit.builder, emit.values[4]
        for row in range(_length(rows)):
            with builder.if_then(builder.icmp_signed(">", limit, limit.type(row)), likely=True):
                for column in range(tile.columns):
                    total = builder.fadd(emit.load(row, column, tile.lanes), emit.vector(3, row, column, tile.lanes))
                    builder.store(total, emit.address(row, column, tile.lanes), align=4)

    return types.void(array, rows, columns, tile, types.int64), _emits(body)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _elementwise((a, b), lambda builder, *vectors: builder.fadd(*vectors))


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return _elementwise((a, b), lambda builder, *vectors: builder.fsub(*vectors))


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _elementwise((a, b), lambda builder, *vectors: builder.fmul(*vectors))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c. With a column `a` and a row `b`, this is one step of a matrix product."""

    def operation(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        name = f"llvm.fmuladd.v{kind.count}f32"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name), vectors
        )

    return _elementwise((a, b, c), operation)


@intrinsic
def truncate(_: Any, a: Any) -> Any:
    """Round towards zero, for values that fit 32 bits."""
    whole = ir.VectorType(_INT32, a.lanes)
    return _elementwise((a,), lambda builder, vector: builder.sitofp(builder.fptosi(vector, whole), vector.type))


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` where a > b. So `where_greater(a, b, a, b)` is a maximum that passes on a NaN in `b`."""

    def operation(builder: Any, *vectors: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *vectors[:2]), *vectors[2:])

    return _elementwise((a, b, then, otherwise), operation)


@_constant
def sum_runs(_: Any, tile: Any, run: Any) -> Any:
    """Sum each `run` adjacent lanes into one; `run` is a power of two.

    The sums of two columns share one vector, in the order that `merged_lanes` gives.
    """
    merge = tile.columns == 2 and run.literal_value > 1
    result = Tile(tile.rows, tile.columns // (1 + merge), tile.lanes * (1 + merge) // run.literal_value)

    def reduce(emit: _Emitter, row: int, column: int) -> Any:
        vector = emit.vector(0, row, column, tile.lanes)
        if merge:
            vector = emit.merge(vector, emit.vector(0, row, 1, tile.lanes))
        while (lanes := vector.type.count) > result.lanes:
            vector = emit.builder.fadd(*(emit.shuffle(vector, vector, range(odd, lanes, 2)) for odd in (0, 1)))
        return vector

    return result(tile, run), _emits(lambda emit: emit.tile([reduce(emit, *cell) for cell in result.cells()]))


@intrinsic
def sum_lanes(_: Any, tile: Any) -> Any:
    """Sum each vector of a tile of four columns; a row's four sums are one vector."""

    def reduce(emit: _Emitter, row: int) -> Any:
        a, b, c, d = (emit.vector(0, row, column, tile.lanes) for column in range(4))
        vector = emit.merge(emit.merge(a, b), emit.merge(c, d))
        while (half := vector.type.count // 2) >= 4:
            vector = emit.builder.fadd(*(emit.shuffle(vector, vector, range(i, i + half)) for i in (0, half)))
        return vector

    return Tile(tile.rows, 1, 4)(tile), _emits(lambda emit: emit.tile([reduce(emit, row) for row in range(tile.rows)]))


def merged_lanes(lanes: int) -> list[int]:
    """Return which pair of lanes, counting through two columns, `sum_runs` puts in each lane.

    No value leaves its group of four lanes, which makes it one cheap shuffle on x86.
    """
    return [lane // 4 * 2 + lane % 2 + lane % 4 // 2 * (lanes // 2) for lane in range(lanes)]


@intrinsic
def transpose(_: Any, tile: Any) -> Any:
    """Swap rows with lanes, in a tile of one column that has as many of each."""
    lanes = tile.lanes

    def body(emit: _Emitter) -> Any:
        vectors = [emit.vector(0, row, 0, lanes) for row in range(lanes)]
        for bit in (1 << power for power in range(lanes.bit_length() - 1)):  # swap this bit of the row and the lane
            low = [lanes + (lane ^ bit) if lane & bit else lane for lane in range(lanes)]
            high = [lanes + lane if lane & bit else lane ^ bit for lane in range(lanes)]
            vectors = [
                emit.shuffle(vectors[row & ~bit], vectors[row | bit], high if row & bit else low)
                for row in range(lanes)
            ]
        return emit.tile(vectors)

    return tile(tile), _emits(body)


@intrinsic
def exchange(_: Any, tiles: Any) -> Any:
    """Given a tuple of tiles of one column, return a tuple whose tile `i` has row `i` of each. It costs nothing."""
    count, rows = len(tiles), tiles.dtype.rows

    def body(emit: _Emitter) -> Any:
        pick = emit.builder.extract_value
        return emit.tile([emit.tile([pick(emit.values[0], [i, row]) for i in range(count)]) for row in range(rows)])

    return types.UniTuple(Tile(count, 1, tiles.dtype.lanes), rows)(tiles), _emits(body)
