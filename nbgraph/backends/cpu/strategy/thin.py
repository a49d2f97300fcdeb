"""A matrix times one vector or a few. Memory bounds it, so the matrix is read in its own order, in several streams."""

from collections.abc import Sequence

from nbgraph.backends.cpu.strategy.kernel import TASK_WORK, THIN_BYTES, Launch, ThinKernel, Width
from nbgraph.backends.cpu.strategy.tasks import batch_sizes, even_part, tiled
from nbgraph.backends.cpu.target import Target
from nbgraph.loops.nest import Nest
from nbgraph.loops.product import find_thin_product
from nbgraph.loops.template import Arguments, generalise

_DEEPEST_ACROSS = 2048  # beyond it, plain sums would drift
_SUMS = 8  # vectors of them hide the latency
_LONG_RUN_BYTES = 2048
_TASKS_OF_A_THREAD = 4


def thin_launch(nest: Nest, homes: Sequence[tuple[int, int]], target: Target, threads: int) -> Launch | None:
    """`None` if a row kernel does as well: its registers hold all sums, or neither can read whole vectors."""
    if (product := find_thin_product(nest)) is None:
        return None
    left, right = (nest.source_of(factor).strides for factor in (product.left, product.right))
    itemsize, n, k = nest.body[product.result].dtype.itemsize, nest.extents[product.n], nest.extents[product.k]
    lanes, vectors = target.vector_bytes // itemsize, 1 if product.m is None else nest.extents[product.m]
    is_across = right[product.n] == itemsize and n * vectors > _SUMS * lanes and k <= _DEEPEST_ACROSS
    has_dots = left[product.k] == right[product.k] == itemsize and k * vectors >= _SUMS * lanes and n >= _SUMS
    if not (is_across or has_dots):
        return None
    if vectors == 1 and (is_across or k * itemsize >= _LONG_RUN_BYTES):
        streams = _SUMS
    else:
        streams = 4 if is_across or 5 * vectors < target.vector_registers else 2

    work = nest.size * itemsize
    batches = nest.row_count // (n * vectors)
    wanted = 1 if threads == 1 else min(threads * _TASKS_OF_A_THREAD, work / TASK_WORK)
    share = max(n * batches / wanted, _LONG_RUN_BYTES // 2 // itemsize if is_across else 1)
    sizes = batch_sizes(nest, (product.m, product.n), batches / wanted)
    sizes[product.n] = even_part(n, min(share, THIN_BYTES // itemsize), lanes)

    arguments = Arguments()
    template = generalise(nest, homes, arguments)
    tiles, tasks = tiled(nest, sizes, arguments)
    reading = Width(lanes, lanes, has_body=True, has_tail=(n if is_across else k) % lanes != 0)
    epilogue = reading if is_across else Width(lanes, lanes, has_body=False, has_tail=True)
    has_odd_rows = is_across and k % streams != 0
    kernel = ThinKernel(template, tiles, product, vectors, is_across, streams, has_odd_rows, reading, epilogue)
    return Launch(kernel, tuple(arguments), tasks, work)
