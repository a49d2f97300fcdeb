"""A nest with serial axes: a thread for each index of the others, which runs through those in order."""

from nbgraph.backends.cuda.strategy.kernel import BLOCK, WARP, Homes, Launch, SerialKernel, Target, Walk, parts
from nbgraph.loops.nest import Nest
from nbgraph.loops.template import Arguments, generalise

_TURNS_AT_A_TIME = 4
_LONGEST_REPEATED_BODY = 64


def serial_launch(nest: Nest, homes: Homes, target: Target) -> Launch:
    arguments, axes = Arguments(), other_axes(nest)
    template, volume = generalise(nest, homes, arguments), nest.volume(axes)
    taken = _TURNS_AT_A_TIME if len(nest.body) <= _LONGEST_REPEATED_BODY else 1
    rows = Walk(axes, 1, (), arguments.add(volume), (True,))
    turns = Walk(nest.serial, 1, (), arguments.add(nest.volume(nest.serial)), (True,) * taken)
    threads = BLOCK if volume >= target.capacity else WARP  # small blocks spread few threads over the whole card
    early = tuple(sorted(set(range(len(nest.body))) - following_from_destination(nest)))
    kernel = SerialKernel(template, rows, turns, early, carried_load(nest), threads)
    return Launch(kernel, tuple(arguments), parts(volume, threads))


def other_axes(nest: Nest) -> tuple[int, ...]:
    return tuple(axis for axis in range(nest.rows) if axis not in nest.serial)


def following_from_destination(nest: Nest) -> set[int]:
    """The values that a store of this nest might change."""
    found = {load for load in nest.loads if nest.source_of(load).buffer == nest.destination.buffer}
    for index, op in enumerate(nest.body):
        if found.intersection(op.operands):
            found.add(index)
    return found


def carried_load(nest: Nest) -> int | None:
    """The load that reads just what the turn before has stored."""
    return next((load for load, _ in nest.carried()), None)
