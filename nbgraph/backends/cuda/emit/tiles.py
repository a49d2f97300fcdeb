"""The kernels whose blocks pass squares through shared memory. A spare column keeps its banks from colliding."""

from nbgraph.backends.cuda.emit.instructions import Variables, type_name
from nbgraph.backends.cuda.emit.scope import Point, Scope
from nbgraph.backends.cuda.strategy.kernel import PRODUCT_SIDE, WARP, ProductKernel, TransposeKernel
from nbgraph.loops import formulas
from nbgraph.loops.numbers import BOOL, Number, where


class _Square:
    """The part of two row axes that this block covers, and the place of this thread in a block `columns` wide."""

    def __init__(self, scope: Scope, down: int, across: int, side: int, columns: int) -> None:
        self._scope, let = scope, scope.code.let
        batch = [axis for axis in range(scope.template.rows) if axis not in (down, across)]
        counts = [let(f"({scope.extent(axis)} + {side - 1}) >> {side.bit_length() - 1}") for axis in (down, across)]
        *outer, top, left = scope.unravel(scope.block, [*map(scope.extent, batch), *counts])
        self._batch = dict(zip(batch, outer, strict=True))
        self._corner = {down: let(f"{top} * {side}"), across: let(f"{left} * {side}")}
        self.x, self.y = let(f"{scope.thread} & {columns - 1}"), let(f"{scope.thread} >> {columns.bit_length() - 1}")

    def _index(self, axis: int, offset: str) -> str:
        return self._scope.code.let(f"{self._corner[axis]} + {offset}")

    def point(self, offsets: dict[int, str]) -> Point:
        """Past an edge, it is the point at the edge."""
        scope = self._scope
        own = {axis: scope.clamped(self._index(axis, offset), scope.extent(axis)) for axis, offset in offsets.items()}
        return Point({**self._batch, **own})

    def finish(self, points: list[tuple[dict[int, str], dict[int, Number]]], wanted: list[int]) -> None:
        """Computes and stores the results at these offsets, from the values that are known at each."""
        scope = self._scope
        located = [Point(self.point(offsets).indices, values=known) for offsets, known in points]
        scope.compute(wanted, located)
        for (offsets, _), point in zip(points, located, strict=True):
            inside = [f"({self._index(axis, offset)} < {scope.extent(axis)})" for axis, offset in offsets.items()]
            with scope.code.when(*inside):
                for store in scope.template.stores:
                    scope.store(store, [point])


def emit_transpose(kernel: TransposeKernel, scope: Scope) -> None:
    code, down, across = scope.code, kernel.down, kernel.across
    square = _Square(scope, down, across, WARP, WARP)
    x, ys = square.x, [code.let(f"{square.y} + {row}") for row in range(0, WARP, kernel.threads // WARP)]
    loads = {index: scope.template.load(index) for index in kernel.staged}
    tiles = {index: code.shared((WARP, WARP + 1), type_name(load.dtype)) for index, load in loads.items()}
    for index, load in loads.items():
        for y, element in [(y, scope.load(load, square.point({down: x, across: y}))) for y in ys]:
            code.line(f"{tiles[index]}[{y}, {x}] = {element.raw}")
    code.barrier()

    def turned(y: str) -> dict[int, Number]:
        return {index: scope.machine.number(f"{tile}[{x}, {y}]", loads[index].dtype) for index, tile in tiles.items()}

    square.finish([({down: y, across: x}, turned(y)) for y in ys], list(range(len(scope.template.body))))


def emit_product(kernel: ProductKernel, scope: Scope) -> None:
    code, machine, product, side = scope.code, scope.machine, kernel.product, kernel.reach * PRODUCT_SIDE
    square = _Square(scope, product.m, product.n, side, PRODUCT_SIDE)
    dtype, length = scope.template.body[product.result].dtype, scope.extent(product.k)
    left, right = (code.shared((PRODUCT_SIDE, side + 1), type_name(dtype)) for _ in range(2))
    zero = Number.constant(machine, 0, dtype)

    def spread(first: str) -> list[str]:
        return [code.let(f"{first} + {offset}") for offset in range(0, side, PRODUCT_SIDE)]

    def stage(tile: str, factor: int, axis: int, is_dense_in_k: bool, start: str) -> None:
        """Terms past the end are zero in both factors."""
        term, first = (square.x, square.y) if is_dense_in_k else (square.y, square.x)
        k = code.let(f"{start} + {term}")
        for offset in spread(first):
            point = Point({**square.point({axis: offset}).indices, product.k: scope.clamped(k, length)})
            element = where(
                machine.number(f"{k} < {length}", BOOL), scope.load(scope.template.load(factor), point), zero
            )
            code.line(f"{tile}[{term}, {offset}] = {element.raw}")

    places = [(row, column) for row in spread(square.y) for column in spread(square.x)]
    totals = Variables(machine, (zero,) * len(places))
    with code.loop(0, length, PRODUCT_SIDE) as start:
        stage(left, product.left, product.m, kernel.is_dense_in_k[0], start)
        stage(right, product.right, product.n, kernel.is_dense_in_k[1], start)
        code.barrier()
        sums = Variables(machine, (zero,) * len(places))  # summing in two levels loses fewer bits
        with code.loop(0, PRODUCT_SIDE, 1) as term:
            lefts = [machine.number(f"{left}[{term}, {row}]", dtype) for row, _ in places]
            rights = [machine.number(f"{right}[{term}, {column}]", dtype) for _, column in places]
            sums.write(tuple(map(formulas.multiply_add, lefts, rights, sums.read())))
        totals.write(tuple(map(formulas.add, totals.read(), sums.read())))
        code.barrier()

    epilogue = [index for index, axes in enumerate(scope.template.dependence) if product.k not in axes]
    ends = zip(places, totals.read(), strict=True)
    square.finish([({product.m: m, product.n: n}, {product.result: total}) for (m, n), total in ends], epilogue)
