"""A long accumulation with few rows, as nests that have work for many threads.

Each chunk accumulates by itself. The chunks' last elements are then accumulated, in the same way, and the others take
in the element before their chunk. It all works in place, and needs no identity, which -0.0 would not survive.
"""

from nbgraph.backends.cuda.strategy.kernel import Target
from nbgraph.backends.cuda.strategy.serial import carried_load, following_from_destination, other_axes
from nbgraph.loops.nest import Access, Apply, Load, Move, Nest, NestBuilder

_CHUNK = 32
_LONGEST_LONE_SCAN = 256
_ASSOCIATIVE = {"add", "multiply", "maximum", "minimum", "fmax", "fmin"} | {
    f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")
}


def split_scan(nest: Nest, target: Target) -> list[Nest]:
    (store,), carried = nest.stores, carried_load(nest)
    step = nest.body[store.value]
    if carried is None or not isinstance(step, Apply) or step.function not in _ASSOCIATIVE:
        return [nest]
    (axis,), (first, term) = nest.serial, step.operands
    is_in_place = nest.body[term] == Load(step.dtype, store.access)
    is_plain = first == carried and (is_in_place or term not in following_from_destination(nest))
    if not is_plain or nest.extents[axis] <= _LONGEST_LONE_SCAN or target.is_busy_with(nest.volume(other_axes(nest))):
        return [nest]
    chunks, rest = divmod(nest.extents[axis], _CHUNK)

    def over(chunks: int, length: int, *serial: int) -> NestBuilder:
        return NestBuilder((*nest.extents[:axis], chunks, length, *nest.extents[axis + 1 :]), nest.rows + 1, serial)

    def starting_at(start: int, step: int = 1) -> Move:
        def move(access: Access) -> Access:
            stride = access.strides[axis]
            strides = (*access.strides[:axis], stride * _CHUNK, stride * step, *access.strides[axis + 1 :])
            return Access(access.buffer, access.offset + start * stride, strides)

        return move

    def continued(builder: NestBuilder, start: int) -> Nest:
        builder.copy_stores(nest, starting_at(start))
        return builder.finish()

    def joined(builder: NestBuilder, start: int) -> Nest:
        own, before = starting_at(start)(nest.destination), starting_at(-1, step=0)(nest.destination)
        operands = builder.load(step.dtype, before), builder.load(step.dtype, own)
        builder.store(own, builder.add(Apply(step.dtype, step.function, operands)))
        return builder.finish()

    heads = over(chunks, 1)
    heads.store(starting_at(0)(nest.destination), heads.copy(nest, [term], starting_at(0))[term])
    return [
        *([] if is_in_place else [heads.finish()]),
        continued(over(chunks, _CHUNK - 1, axis + 1), 1),
        *split_scan(joined(over(chunks, 1, axis), _CHUNK - 1), target),
        joined(over(chunks, _CHUNK - 1), 0),
        *([continued(over(1, rest, axis + 1), chunks * _CHUNK)] if rest else []),
    ]
